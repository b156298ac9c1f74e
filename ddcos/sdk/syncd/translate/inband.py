"""In-band ports, after SONiC's recycle port option (doc/voq/voq_hld.md, and NeighOrch::addInbandNeighbor).

A frame sent on the recycle port's netdev is routed to the peer's recycle system port, loops round there,
and is trapped by the peer's own address. Unlike SONiC's, these interfaces have a virtual router to
themselves, so that no host can reach an agent's in-band address.

An echo needs no agent at the far end. Each ordered pair of NCPs has an address, which the first chip routes
to the second and the second routes back. The packet's TTL runs out as it comes home, so it is trapped there.
"""

from ipaddress import IPv4Address

from ddcos.sdk.syncd.features import Feature
from ddcos.sdk.syncd.inventory import CPU_PORT, RECYCLE, system_port_name
from ddcos.sdk.syncd.sai import SaiType
from ddcos.sdk.syncd.sai_objects import DefaultObject, SaiObject, adjust, create
from ddcos.sdk.syncd.translate import routing, traps
from ddcos.sdk.syncd.translate.ports import FRAMING_BYTES
from ddcos.sdk.syncd.translate.view import View

INBAND_MTU = 9100
ECHO_TTL = 3
_ID_BITS = 12
_ECHOES = 10 << 2 * _ID_BITS

_ROUTER = create(SaiType.VIRTUAL_ROUTER, "the in-band router")


def echo_address(sender: int, far: int) -> str:
    return str(IPv4Address(_ECHOES | sender << _ID_BITS | far))


def echo_from(address: str) -> int:
    return int(IPv4Address(address)) % (1 << _ID_BITS)


def inband_port(view: View, switch_id: int) -> list[SaiObject]:
    port = view.tables.inband_ports.get(switch_id)
    if port is None:
        return []
    own, name = switch_id == view.boot.switch_id, system_port_name(port.system_port)
    interface = routing.interface(
        view, port.system_port, DefaultObject(RECYCLE if own else name), _ROUTER, INBAND_MTU
    )
    # The own neighbour only gives the encap index a MAC. With a host route, packets would loop.
    neighbor = routing.neighbor_entry(
        port.address, interface, port.mac, port.encap_index, local=own, routed=not own
    )
    objects = [
        adjust(SaiType.SYSTEM_PORT, name, ADMIN_STATE=view.given(Feature.SYSTEM_PORT_STATE, True)),
        neighbor,
    ]
    if not own:
        there, back = echo_address(view.boot.switch_id, switch_id), echo_address(switch_id, 0)
        prefixes, hop = (f"{there}/32", f"{back}/{32 - _ID_BITS}"), routing.next_hop_to(neighbor)
        return [*objects, *(routing.route_to(prefix, _ROUTER, hop) for prefix in prefixes)]
    return [
        *objects,
        routing.route_to(routing.host_prefix(port.address), _ROUTER, DefaultObject(CPU_PORT)),
        *traps.host_interface(RECYCLE),
        adjust(SaiType.PORT, RECYCLE, MTU=INBAND_MTU + FRAMING_BYTES),
        adjust(SaiType.PORT, f"{RECYCLE} state", ADMIN_STATE=True),
    ]
