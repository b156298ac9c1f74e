# What `ddcos lab up` runs when it is given no file.
name: small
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
