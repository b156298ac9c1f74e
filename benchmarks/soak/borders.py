"""The lab's modelled BGP peers announce, withdraw and flap.

Each holds a bounded number of prefixes, but keeps moving on to new ones, so that whatever is kept for a
prefix that has gone shows as growth.
"""

from collections import deque
from collections.abc import Coroutine, Iterator

from benchmarks.soak import layout
from benchmarks.soak.ledger import Ledger
from benchmarks.soak.site import Site, deal

_GAP_S = 6
_DOWN_S = 4
_BATCH = 50
_KEPT_BATCHES = 20

_ANNOUNCED = "BGP prefixes announced"
_WITHDRAWN = "BGP prefixes withdrawn"
_MOVED = "BGP prefixes given another path"
_FLAPS = "BGP sessions closed and opened"
_ANSWERED = "pings answered from behind a border"
ACTIVITIES = (_ANNOUNCED, _WITHDRAWN, _MOVED, _FLAPS, _ANSWERED)


class _Border:
    def __init__(self, site: Site, ledger: Ledger, end: str) -> None:
        self._site = site
        self._end = end
        self._dice = site.dice(f"border {end}")
        # The borders draw the same prefixes, each at its own pace, so some have two paths and some have one.
        self._prefixes = site.dice("prefixes")
        self._batches: deque[list[str]] = deque()
        self._held = ledger.announced[end]

    async def work(self) -> None:
        for _ in range(_KEPT_BATCHES):
            await self._announce()
        deck = deal(self._dice, (*[self._move_on] * 6, self._prepend, self._prepend, self._ping, self._flap))
        await self._site.repeat(self._dice, _GAP_S, lambda: next(deck)())

    async def _tell(self, prefixes: list[str], **what: object) -> None:
        plain = {"count": 0, "withdraw": False, "stop": False, "prepend": 0, "med": 0, "address": None}
        await self._site.control("announce", end=self._end, prefixes=prefixes, dry_run=False, **plain | what)

    async def _announce(self) -> None:
        """Neighbouring /24s, as one network's are."""
        first, second = self._prefixes.randrange(11, 100), self._prefixes.randrange(256)
        batch = [f"{first}.{second}.{third}.0/24" for third in self._prefixes.sample(range(256), _BATCH)]
        self._batches.append(batch)
        self._held.update(batch)
        await self._tell(batch)
        self._site.counts[_ANNOUNCED] += len(batch)

    async def _move_on(self) -> None:
        oldest = self._batches.popleft()
        self._held.difference_update(oldest)
        await self._tell(oldest, withdraw=True)
        self._site.counts[_WITHDRAWN] += len(oldest)
        await self._announce()

    async def _prepend(self) -> None:
        batch = self._dice.choice(self._batches)
        self._held.update(batch)
        await self._tell(batch, prepend=self._dice.randrange(4), med=self._dice.randrange(1000))
        self._site.counts[_MOVED] += len(batch)

    async def _flap(self) -> None:
        await self._tell([], stop=True)
        await self._site.pause(self._dice, _DOWN_S)
        await self._tell([])
        self._site.counts[_FLAPS] += 1

    async def _ping(self) -> None:
        site, address = self._site, self._batches[-1][0].replace(".0/24", ".1")
        site.counts[_ANSWERED] += await site.ping(f"{self._dice.choice(site.ncps)}:eth34", address, 1)


def actors(site: Site, ledger: Ledger) -> Iterator[Coroutine[None, None, None]]:
    for end in layout.borders(site.ncps):
        yield _Border(site, ledger, end).work()
