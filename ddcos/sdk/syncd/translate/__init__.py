"""From the shim's tables to the SAI objects that they need: pure functions, a module for each group.

identity      the switch, created isolated; its ports leave the default VLAN and bridge
fabric links  FABRIC_ISOLATE and ADMIN_STATE on each lane
QoS           four maps, one buffer pool, the credit watchdog
ports         speed, FEC, MTU, PFC, headroom, schedulers, a netdev and traps; the port comes up last
system ports  buffer and mark-only WRED profiles on the VOQs, and a router interface
neighbours    entries with encap indexes, and a host route in each tenant that shares the subnet
FIB, groups   the same, written as differences; each tenant is a virtual router
"""
