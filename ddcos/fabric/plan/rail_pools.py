"""Deals out the pools that entries of `ports` have of their own, such as one for each rail.

An entry's ports take the pool's subnets in order, and a later entry with the same pool goes on from there.
Channels that a later breakout makes are dealt from the pool's far end, so that it renumbers no other port.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from ipaddress import ip_network

from ddcos.documents.problems import Unbuildable
from ddcos.fabric.plan.places import Lane


class RailPools:
    def __init__(self) -> None:
        self._from_start: Counter[str] = Counter()
        self._from_end: Counter[str] = Counter()

    def deal(self, pool: str, then: Sequence[Lane], later: Sequence[Lane]) -> Iterator[tuple[Lane, str]]:
        """Each lane with the NCP's address on it. `then` are the entry's ports as it found them."""
        network, first, last = ip_network(pool), self._from_start[pool], self._from_end[pool]
        self._from_start[pool] += len(then)
        self._from_end[pool] += len(later)
        needed = 2 * (self._from_start[pool] + self._from_end[pool])
        if needed > network.num_addresses:
            fitting = network.supernet(new_prefix=network.max_prefixlen - (needed - 1).bit_length())
            reason = (
                f"{needed // 2:,} ports need {needed:,} addresses, but {pool} has {network.num_addresses:,}"
            )
            raise Unbuildable(
                f"{reason}; the smallest that fits is a /{fitting.prefixlen}, such as {fitting}"
            )
        places = (*enumerate(then, first), *((-1 - place, lane) for place, lane in enumerate(later, last)))
        return ((lane, f"{network[2 * place]}/{network.max_prefixlen - 1}") for place, lane in places)
