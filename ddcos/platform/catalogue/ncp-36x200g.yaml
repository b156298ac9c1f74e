# A line-card box around a Jericho2-class chip. "Assumed" figures come from no data sheet.
name: ncp-36x200g
kind: ncp
fabric-ports: 40
fabric-speed-gbps: 200
host-ports: 36
host-modes: [200g, 100g, 2x100g, 2x50g, 4x50g, 4x25g]   # the first is the default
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
