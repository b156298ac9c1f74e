# One Jericho3-AI, in the shape of Arista's 7700R4C-38PE. Figures are from FBOSS's description of the
# chip and the box, unless they are marked "assumed".
name: ncp-18x800g
kind: ncp
fabric-ports: 20
fabric-lanes: [1, 1, 1, 1, 1, 1, 1, 1]
fabric-speed-gbps: 100           # what a lane of 106.25G carries after FEC
learns-reachability: true
host-ports: 18
host-modes: [800g, 400g, 2x400g, 2x200g, 2x100g, 8x100g]   # the first is the default
planned-mode: 2x400g
host-cores: [0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 3]   # 5, 4, 4 and 5 cages; the order is assumed
rack-units: 2                    # assumed
fans: 4
psus: 2
power-watts: 1840                # assumed: the estimate under load in AMD's MI3XX reference design
switch-ids: 4
switch-id-limit: 4064
voqs: 65284
system-ports: 32768              # assumed: Jericho2's. FBOSS configures up to 22,136
routes: 1048576                  # assumed
neighbors: 131072                # assumed
ecmp-groups: 64                  # each may be 512 wide
ecmp-members: 32768
hbm-bytes: 12884901888           # the usable half
on-chip-buffer-bytes: 134217728
headroom-pool-bytes: 67108864    # assumed: half of the on-chip buffer
min-cell-bytes: 64               # assumed
max-cell-bytes: 512
cell-header-bytes: 32
credit-bytes: 4096               # assumed: Jericho2's
