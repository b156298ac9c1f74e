"""The allocations in the store: those in force, which every replica has in memory, and those that ended."""

import secrets
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec

from ddcos.allocated import tenant_of
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric, JobTenant
from ddcos_controller.cluster.leadership import Leadership
from ddcos_controller.errors import NotFound
from ddcos_controller.store.base import MAX_WRITES, DamagedRecord
from ddcos_controller.store.watch_cache import WatchCache

KEPT_DAYS = 7
KEPT_RUNS = 20_000
_ENDED = "allocation/run/"
_BY_END = "allocation/end/"
"""Each names a key of `_ENDED`, in the order of their ends."""
_TAG_BYTES = 3


def new_run(scheduler: str | None) -> str:
    return (scheduler or "") + secrets.token_hex(_TAG_BYTES)


class Allocation(msgspec.Struct, frozen=True, omit_defaults=True):
    """One run of a job. A job that is requeued has several, one at a time."""

    id: str
    run: str
    started: datetime
    user: str
    hosts: list[str]
    ports: dict[str, list[str]]
    """By NCP."""
    isolated: bool = False
    uses: list[str] = []
    state: Literal["starting", "running", "ending"] = "running"
    """It stays `ending` until every one of its NCPs has let go of its ports."""
    ended: datetime | None = None

    @property
    def tenant(self) -> str:
        return tenant_of(self.id, self.run)

    @property
    def scheduler(self) -> str | None:
        """It is part of `run`, which the boxes hold too, so a restore does not lose it."""
        return self.run[: -2 * _TAG_BYTES] or None

    def ends(self) -> Iterator[Endpoint]:
        return (Endpoint(box, port) for box, ports in self.ports.items() for port in ports)

    def shares_ports(self, other: "Allocation") -> bool:
        return any(not set(ports).isdisjoint(other.ports.get(box, ())) for box, ports in self.ports.items())


def with_jobs(plan: Fabric, allocations: list[Allocation]) -> Fabric:
    tenants = [JobTenant(each.tenant, each.ports, each.uses) for each in allocations if each.isolated]
    return plan.with_job_tenants(tenants) if tenants else plan


class AllocationStore:
    def __init__(self, cache: WatchCache) -> None:
        self._store = cache.store
        self.table = cache.table("allocation", Allocation)
        """By tenant."""
        self._laid: tuple[Fabric, list[Allocation], Fabric] | None = None

    @property
    def active(self) -> list[Allocation]:
        """Oldest first."""
        found = (each for each in self.table.values() if each.state != "ending")
        return sorted(found, key=lambda each: each.started)

    def named(self, job: str) -> Allocation | None:
        return next((each for each in self.table.values() if each.id == job and each.state != "ending"), None)

    def over(self, plan: Fabric) -> Fabric:
        """What the boxes run: the plan with the jobs' tenants. It is the same object while they are."""
        isolated = [msgspec.structs.replace(each, state="running") for each in self.active if each.isolated]
        if self._laid is None or self._laid[0] is not plan or self._laid[1] != isolated:
            self._laid = plan, isolated, with_jobs(plan, isolated)
        return self._laid[2]

    def stored(self, allocation: Allocation) -> dict[str, bytes | None]:
        return {self.table.key(allocation.tenant): msgspec.json.encode(allocation)}

    def removed(self, allocation: Allocation) -> dict[str, bytes | None]:
        return {self.table.key(allocation.tenant): None}

    def ending(self, allocation: Allocation) -> dict[str, bytes | None]:
        """One that never ran leaves no history."""
        now = max(datetime.now(UTC), allocation.started)
        ended = msgspec.structs.replace(allocation, state="ending", ended=now)
        writes = self.stored(ended) if allocation.isolated else self.removed(ended)
        if allocation.state == "running":
            key = f"{_ENDED}{ended.id}/{_sortable(now)}-{ended.run}"
            writes |= {
                key: msgspec.json.encode(ended),
                f"{_BY_END}{_sortable(now)}-{ended.run}": key.encode(),
            }
        return writes

    async def runs(self, job: str, limit: int = 0) -> list[Allocation]:
        """Those that have ended, the last first."""
        found = await self._store.scan(f"{_ENDED}{job}/", limit=limit, reverse=True)
        return [self._decoded(key, entry.value) for key, entry in found.items()]

    async def find(self, job: str) -> Allocation:
        """A job's present run, or else its last."""
        if found := self.named(job) or next(iter(await self.runs(job, 1)), None):
            return found
        raise NotFound(
            f"there is no allocation {job}; 'ddcos allocation list --ended' has those of the last "
            f"{KEPT_DAYS} days"
        )

    async def last_ended(self, limit: int, since: datetime | None = None) -> list[Allocation]:
        """Oldest first."""
        index = await self._store.scan(
            _BY_END, start=_sortable(since) if since else "", limit=limit, reverse=True
        )
        keys = [entry.value.decode() for entry in reversed(index.values())]
        return [self._decoded(key, entry.value) for key in keys if (entry := await self._store.get(key))]

    def _decoded(self, key: str, value: bytes) -> Allocation:
        try:
            return msgspec.json.decode(value, type=Allocation)
        except msgspec.DecodeError:
            raise DamagedRecord(self._store.name, key) from None

    async def trim(self, leadership: Leadership) -> None:
        oldest_kept = _BY_END + _sortable(datetime.now(UTC) - timedelta(days=KEPT_DAYS))
        while True:
            excess = await self._store.count(_BY_END) - KEPT_RUNS
            first = await self._store.scan(_BY_END, limit=MAX_WRITES // 2)
            old = [key for number, key in enumerate(first) if number < excess or key < oldest_kept]
            if not old:
                return
            await leadership.write(dict.fromkeys([*old, *(first[key].value.decode() for key in old)]))


def _sortable(time: datetime) -> str:
    return f"{time:%Y%m%dT%H%M%S%f}"
