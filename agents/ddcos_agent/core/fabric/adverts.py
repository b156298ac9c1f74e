"""What a box tells a neighbour that it reaches."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, NamedTuple

import msgspec

from ddcos.base.masks import SwitchSet
from ddcos_agent.core.inband.wire import Unacceptable

LEAVING = -1
"""The grade of a destination behind a link that is being drained: cells still arrive, but not for long."""

_DECODER = msgspec.msgpack.Decoder(list[tuple[Annotated[int, msgspec.Meta(ge=LEAVING)], bytes]])


class Advert(NamedTuple):
    """A whole snapshot; it replaces the neighbour's last."""

    grades: tuple[tuple[int, SwitchSet], ...]
    """Destinations by the number of links granted towards them, highest first. 0 makes last resorts."""
    reach: SwitchSet
    data: bytes

    def falls_short_of(self, old: "Advert") -> bool:
        """Whether any destination is worse off, which makes this a withdrawal."""
        for old_grade, destinations in old.grades:
            for grade, kept in self.grades:
                if grade >= old_grade:
                    destinations &= ~kept
            if destinations:
                return True
        return False


def make_advert(grades: Mapping[int, SwitchSet]) -> Advert:
    groups = [
        (grade, destinations.to_bytes((destinations.bit_length() + 7) // 8, "little"))
        for grade, destinations in sorted(grades.items(), reverse=True)
        if destinations
    ]
    return read_advert(msgspec.msgpack.encode(groups))


@lru_cache(maxsize=4096)
def read_advert(data: bytes) -> Advert:
    try:
        groups = _DECODER.decode(data)
    except msgspec.DecodeError:
        raise Unacceptable("malformed") from None
    grades, reach = [], 0
    for grade, packed in groups:
        destinations = int.from_bytes(packed, "little")
        if destinations & reach:
            raise Unacceptable("malformed")
        reach |= destinations
        grades.append((grade, destinations))
    return Advert(tuple(grades), reach, data)
