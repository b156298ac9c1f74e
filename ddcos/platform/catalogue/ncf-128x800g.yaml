# Two Ramon3, in the shape of Arista's 7720R4-128PE. It serves in the first stage or as a spine. Figures are
# from FBOSS's description of the chip and the box, unless they are marked "assumed".
name: ncf-128x800g
kind: ncf
fabric-ports: 128
fabric-lanes: [1, 1, 2, 2, 1, 1, 2, 2]   # each half has two links to each chip; the order is assumed
fabric-speed-gbps: 100           # what a lane of 106.25G carries after FEC
learns-reachability: true
rack-units: 6                    # assumed: that of DriveNets' 9300F, which has the same chips and cages
fans: 12
psus: 4
power-watts: 3848                # assumed: the estimate under load in AMD's MI3XX reference design
switch-ids: 2                    # one for each of a chip's virtual devices
switch-id-limit: 4064
