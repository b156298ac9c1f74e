# 288 host ports of 400G: 36 eight-GPU servers, with classes for mixture-of-experts traffic.
name: gpu-400g
topology:
  pods: 1
  ncp: {platform: ncp-18x400g, per-pod: 16}
  ncf: {platform: ncf-96x200g, per-pod: 8}
hosts:
  ipv4-pool: 10.64.0.0/14
  mtu: 9000
  cable-length-m: 30
qos:
  profile: moe
