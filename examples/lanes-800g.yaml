# The smallest fabric with split cages and two-chip boxes, for many chaos runs: 12 links are three half cages.
name: lanes-800g
topology:
  ncp: {platform: ncp-18x800g, per-pod: 3, links-per-ncf: 12}
  ncf: {platform: ncf-128x800g, per-pod: 2}
hosts:
  ipv4-pool: 10.64.0.0/14
  breakout: 400g
