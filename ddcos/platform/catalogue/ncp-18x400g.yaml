# The chip and fabric side of the 200G NCP, with 400G host ports. The whole box is an assumption.
name: ncp-18x400g
kind: ncp
fabric-ports: 40
fabric-speed-gbps: 200
host-ports: 18
host-modes: [400g, 200g, 100g, 2x200g, 2x100g, 4x100g]   # the first is the default
rack-units: 2
fans: 4
psus: 2
switch-ids: 2
switch-id-limit: 2047
voqs: 65536
system-ports: 32768
routes: 1048576                  # assumed
neighbors: 131072                # assumed
hbm-bytes: 8000000000
on-chip-buffer-bytes: 67108864   # assumed
headroom-pool-bytes: 33554432    # assumed: half of the on-chip buffer
min-cell-bytes: 64
max-cell-bytes: 256
cell-header-bytes: 16            # assumed: Jericho3's share, 32 B of 512
credit-bytes: 4096
