"""What a box calls itself."""

from ddcos.config import Path, Segment, Tree, get

HOSTNAME: Path = (Segment("ietf-system:system"), Segment("hostname"))
_SLOT: Path = (Segment("ddcos-fabric:fabric"), Segment("box"))


def configured_hostname(running: Tree) -> str | None:
    """Its host name, or else its slot. A blank box has neither."""
    name: str | None = get(running, HOSTNAME) or get(running, _SLOT)
    return name
