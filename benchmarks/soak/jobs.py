"""Schedulers that check servers, start jobs on them and end those. Every job has a new id."""

import itertools
from collections.abc import Coroutine, Iterator, Sequence

import httpx

from benchmarks.soak import layout
from benchmarks.soak.ledger import Ledger
from benchmarks.soak.site import CONTROLLER, Site, deal

_AT_ONCE = 4
_RUN_S = 15
_GAP_S = 5
_MOST_SERVERS = 8
_KINDS: list[dict[str, object]] = [*[{}] * 4, {"isolate": True}, {"isolate": True, "uses": [layout.STORAGE]}]

_PREFLIGHTS = "preflights that proved their servers"
_SHARED = "jobs that were not isolated"
_ISOLATED = "isolated jobs"
_INSIDE = "pings answered within an isolated job"
ACTIVITIES = (_PREFLIGHTS, _SHARED, _ISOLATED, _INSIDE)


class _Scheduler:
    def __init__(self, site: Site, ledger: Ledger, number: int, servers: Sequence[str]) -> None:
        self._site = site
        self._ledger = ledger
        self._servers = servers
        self._dice = site.dice(f"scheduler {number}")
        self._ids = map(str, itertools.count(number + 1, _AT_ONCE))
        self._kinds = deal(self._dice, _KINDS)

    async def work(self) -> None:
        await self._site.repeat(self._dice, _GAP_S, self._run_one)

    async def _run_one(self) -> None:
        site, job, kind = self._site, next(self._ids), next(self._kinds)
        if not site.is_up(CONTROLLER):
            return
        count = self._dice.randint(2, min(_MOST_SERVERS, len(self._servers)))
        hosts = self._dice.sample(self._servers, count)
        with site.asking(CONTROLLER):
            proof = (await site.api.post("preflight", json={"hosts": hosts})).raise_for_status().json()
            site.counts[_PREFLIGHTS if proof["verdict"] == "ok" else "preflights that found a fault"] += 1
            started = await site.api.put(f"allocations/{job}", json={"hosts": hosts, **kind})
            if kind and started.status_code == httpx.codes.CONFLICT:
                site.counts["isolated jobs refused, as for an NCP that is away"] += 1
            else:
                started.raise_for_status()
                site.counts[_ISOLATED if kind else _SHARED] += 1
                if kind:
                    await self._check_isolated(job, hosts)
                await site.pause(self._dice, _RUN_S)
        await self._end(job)

    async def _check_isolated(self, job: str, hosts: Sequence[str]) -> None:
        """Faults lose pings, so only an answer proves anything."""
        site, source = self._site, f"{hosts[0]}:nic0"
        site.counts[_INSIDE] += await site.ping(source, f"{hosts[1]}:nic1", 1)
        if await site.ping(source, outside := f"{self._dice.choice(site.ncps)}:eth34", 1):
            self._ledger.breaches.append(f"{source} of the isolated job {job} reached {outside}")

    async def _end(self, job: str) -> None:
        """Whatever became of its start, and again after an outage, as a scheduler's epilog is."""
        site = self._site
        while True:
            surprises = len(site.surprises)
            with site.asking(CONTROLLER):
                if (
                    reply := await site.api.delete(f"allocations/{job}")
                ).status_code != httpx.codes.NOT_FOUND:
                    reply.raise_for_status()
                return
            if len(site.surprises) > surprises:
                return
            await site.until_up(CONTROLLER)


def actors(site: Site, ledger: Ledger) -> Iterator[Coroutine[None, None, None]]:
    """Each has servers of its own, since an isolated job shares none."""
    servers = list(layout.servers(site.ncps))
    for number in range(_AT_ONCE):
        yield _Scheduler(site, ledger, number, servers[number::_AT_ONCE]).work()
