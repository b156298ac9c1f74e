"""What a box tells a peer that it reaches."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, NamedTuple

import msgspec

from ddcos.base.masks import SwitchSet
from ddcos_agent.core.inband.wire import DecodeError

LEAVING = -1
"""The grant for a destination behind a link that is being drained: cells still arrive, but not for long."""

_DECODER = msgspec.msgpack.Decoder(list[tuple[Annotated[int, msgspec.Meta(ge=LEAVING)], bytes]])


class Advert(NamedTuple):
    """A whole snapshot; it replaces the peer's last."""

    grants: tuple[tuple[int, SwitchSet], ...]
    """Destinations by the number of links granted towards them, highest first. 0 makes last resorts."""
    reach: SwitchSet
    data: bytes

    def falls_short_of(self, old: "Advert") -> bool:
        """Whether any destination is worse off, which makes this a withdrawal."""
        for old_granted_links, destinations in old.grants:
            for granted_links, kept in self.grants:
                if granted_links >= old_granted_links:
                    destinations &= ~kept
            if destinations:
                return True
        return False


def make_advert(grants: Mapping[int, SwitchSet]) -> Advert:
    groups = [
        (granted_links, destinations.to_bytes((destinations.bit_length() + 7) // 8, "little"))
        for granted_links, destinations in sorted(grants.items(), reverse=True)
        if destinations
    ]
    return read_advert(msgspec.msgpack.encode(groups))


@lru_cache(maxsize=4096)
def read_advert(data: bytes) -> Advert:
    try:
        groups = _DECODER.decode(data)
    except msgspec.DecodeError:
        raise DecodeError("malformed") from None
    grants, reach = [], 0
    for granted_links, packed in groups:
        destinations = int.from_bytes(packed, "little")
        if destinations & reach:
            raise DecodeError("malformed")
        reach |= destinations
        grants.append((granted_links, destinations))
    return Advert(tuple(grants), reach, data)
