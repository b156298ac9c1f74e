# A fabric box of Ramon-class chips, modelled as one chip. It serves in the first stage or as a spine.
name: ncf-96x200g
kind: ncf
fabric-ports: 96
fabric-speed-gbps: 200
rack-units: 4
fans: 8
psus: 4
switch-ids: 1
switch-id-limit: 2047
