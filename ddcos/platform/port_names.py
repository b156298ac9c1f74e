"""Between ports' names and the chip's numbers: `fab1` is link 0, and `eth3/2` is cage 3, channel 2."""

import re
from functools import lru_cache

_FABRIC_PORT = re.compile(r"fab([1-9][0-9]{0,3})")
_HOST_PORT = re.compile(r"eth([1-9][0-9]{0,3})(?:/([1-9]))?")


@lru_cache(maxsize=1024)
def fabric_port_name(link: int) -> str:
    return f"fab{link + 1}"


@lru_cache(maxsize=1024)
def fabric_link(name: str) -> int | None:
    match = _FABRIC_PORT.fullmatch(name)
    return int(match[1]) - 1 if match else None


@lru_cache(maxsize=1024)
def host_lane(name: str) -> tuple[int, int] | None:
    """A host port's cage and channel. A port that is not broken out is channel 1."""
    match = _HOST_PORT.fullmatch(name)
    return (int(match[1]), int(match[2] or 1)) if match else None
