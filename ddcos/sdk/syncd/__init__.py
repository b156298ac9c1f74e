"""The back end for real chips: SAI objects, sent to SONiC's syncd over Redis.

No vendor's library has been run. These ran by hand, on the virtual switch of SONiC 202511 (SAI 1.17.5):
the contract suite; a refused switch and its retry; a refused breakout; spare lanes; 10,000 routes that lose
a next hop; an agent's restart; taking over from 0.1.0; an `ncf-128x800g` on two syncds; and the host ports
of a Nokia IXR7250E and an Arista 7800R3A. SONiC 202411's syncd was refused, and kept running.

Whether a link is active is its port's HOST_TX_READY_STATUS, as FBOSS reads it. If syncd cannot replay its
database, as with over 1,024 system ports, the agent empties that and asks syncd to shut down.
"""
