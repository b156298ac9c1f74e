# Two stages of 800G boxes, small enough for tests. 20 links are five half cages, so the cages are split.
name: split-800g
topology:
  pods: 2
  ncp: {platform: ncp-18x800g, per-pod: 2, links-per-ncf: 20}
  ncf: {platform: ncf-128x800g, per-pod: 2}
  spine: {platform: ncf-128x800g, per-plane: 1}
hosts:
  ipv4-pool: 10.64.0.0/14
  breakout: 2x100g
