"""Virtual chips, cables and hosts. `Rack` holds them all.

A frame goes this way, and `ddcos.sdk.drops` explains the reason for which each step may discard it:

    receive     for the router's MAC or multicast, and within the port's MTU
    guard       the way back to the source must be this port; no host reaches an in-band address
    punt        discovery, LLDP, the port's own addresses, expired TTLs, no route, too big
    route       the longest prefix in the port's VRF, and a hash over its group's members, dead or alive
    queue       DSCP picks the VOQ; ECN marks by its depth and the egress port's curve
    credit      strict classes, then by weight, and no more than the NCP's links in service carry
    spray       in turn over the links in each chip's reachability table
    reassemble  in order for each VOQ; a missing cell holds later packets back for a time
    send        the egress chip finds the MAC by the encap index

Frames in = frames out + queued + dropped, and `Rack.ledger` gives all four.

Besides what docs/design.md lists, the model simplifies these:

- A bit error rate is that after FEC, in both directions. Silent loss takes data cells only.
- A grey chip that drops cells causes no link errors; one that corrupts them causes CRC errors at the next.
- Messages between agents take no time unless `Rack.interference` delays them.
- A remote neighbour's MAC and a system port's speed play no part at the ingress chip.
- Two ports that claim the same lanes of a cage are not refused.
- A fabric chip with no listed link in service uses those that are isolated but lit, so that cells drain.
"""

from ddcos_lab.hardware.faults import Grey
from ddcos_lab.hardware.hosts.ping import PingResult
from ddcos_lab.hardware.rack import Rack

__all__ = ["Grey", "PingResult", "Rack"]
