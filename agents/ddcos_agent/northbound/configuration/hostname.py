"""What a box calls itself and its neighbours."""

from ddcos.base.hostnames import Hostnames
from ddcos.config import Path, Segment, Tree, get

SYSTEM = "ietf-system:system"
HOSTNAME: Path = (Segment(SYSTEM), Segment("hostname"))
_NEIGHBOURS: Path = (Segment(SYSTEM), Segment("ddcos-system:neighbour"))
_SLOT: Path = (Segment("ddcos-fabric:fabric"), Segment("box"))


def configured_hostname(running: Tree) -> str | None:
    """Its host name, or else its slot. A blank box has neither."""
    name: str | None = get(running, HOSTNAME) or get(running, _SLOT)
    return name


def configured_hostnames(running: Tree) -> Hostnames:
    neighbours = get(running, _NEIGHBOURS, {}).values()
    return Hostnames.known_to(get(running, _SLOT), get(running, HOSTNAME), neighbours)
