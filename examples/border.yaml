# small.yaml with two border routers, and storage that two jobs share. See docs/guides/routing.md.
name: border
topology:
  pods: 1
  ncp: {platform: ncp-36x200g, per-pod: 4}
  ncf: {platform: ncf-96x200g, per-pod: 2}
hosts:
  ipv4-pool: 10.64.0.0/14
  mtu: 9000
  cable-length-m: 30
qos:
  profile: roce
ports:
  - {select: "ncp-1-1:eth[1-4]", host: "gpu-[1-4]:nic0"}
  - {select: "ncp-1-2:eth[1-2]", host: "store-[1-2]:p0"}
  - {select: "ncp-1-3:eth36", host: "edge-1:et1", ipv4: 192.0.2.1/31}
  - {select: "ncp-1-4:eth36", host: "edge-2:et1", ipv4: 192.0.2.3/31}
tenants:
  - {name: storage, hosts: "store-[1-2]"}
  - {name: research, hosts: "gpu-[1-2]", uses: [storage, default]}
  - {name: sealed, hosts: "gpu-[3-4]", uses: [storage]}
bgp:
  asn: 65000
  peers:
    - {port: "ncp-1-[3-4]:eth36", asn: 65100, import: 0.0.0.0/0, announce: 10.64.0.0/14}
