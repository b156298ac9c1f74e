# 6 boxes with 8 chips, 144 host ports of 400G, and 10 cables of 8 links between each NCP and NCF.
name: small-800g
topology:
  ncp: {platform: ncp-18x800g, per-pod: 4}
  ncf: {platform: ncf-128x800g, per-pod: 2}
hosts:
  ipv4-pool: 10.64.0.0/14
  breakout: 2x400g
