"""Keeps each NCP's jobs as the store has them: after an end, an absence, a replacement or a restore.

A box lets go of a job only when it is told that this one has ended. A job that a box has and the store has
not, as after a restore, is taken back into the store.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime

import msgspec

from ddcos.allocated import STATE, HeldAllocation, is_job, job_and_run
from ddcos.base.backoff import Backoff
from ddcos.base.signals import Signal
from ddcos.base.wording import some
from ddcos.config import Tree
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.views.reading import ask, bare
from ddcos_controller.access.audit import audited
from ddcos_controller.access.tokens import CONTROLLER
from ddcos_controller.cluster.leadership import Leadership
from ddcos_controller.inventory import Inventory
from ddcos_controller.scheduling.records import Allocation, AllocationStore
from ddcos_controller.southbound.driver import BoxError, Driver, Unreachable
from ddcos_controller.telemetry.alarms import WRONG_TENANT, Alarm
from ddcos_controller.telemetry.host_list import host_list
from ddcos_controller.telemetry.service import Telemetry

_LOOK_S = 0.25
_TRIM_S = 60
_FIRST_RETRY_S = 0.5
_LAST_RETRY_S = 10.0
ALARM_AFTER_S = 10.0

log = logging.getLogger(__name__)


class AllocationKeeper:
    def __init__(
        self,
        store: AllocationStore,
        leadership: Leadership,
        inventory: Inventory,
        driver: Driver,
        telemetry: Telemetry,
    ) -> None:
        self._store = store
        self._leadership = leadership
        self._inventory = inventory
        self._driver = driver
        self._telemetry = telemetry
        self.admitting = asyncio.Lock()
        """Held from checking that ports are free until they are recorded as taken."""
        self.changed = Signal()
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._released: defaultdict[str, set[str]] = defaultdict(set)
        """For each ending tenant, the boxes that have let go of it."""
        self._astray: tuple[object, dict[str, list[str]]] = None, {}
        self._astray_since_s: dict[str, float] = {}

    async def give(self, box: str, release: Collection[str] = ()) -> None:
        """Tells a box of all its jobs. It returns once the box has saved them, and its own chip has them."""
        async with self._turns[box]:
            own = [each for each in self._store.table.values() if each.isolated and box in each.ports]
            ending = [each.tenant for each in own if each.state == "ending"]
            if own or release:
                kept = [each for each in own if each.state != "ending"]
                await self._driver.call(
                    box, "ddcos-tenant:allocate", _arguments(box, kept, {*ending, *release})
                )
            for tenant in ending:
                self._released[tenant].add(box)
        self.changed.fire()

    def holding(self, allocation: Allocation) -> list[str]:
        """The boxes that may still have an ended job's ports."""
        if allocation.tenant not in self._store.table:
            return []
        released = self._released.get(allocation.tenant, ())
        return [box for box in allocation.ports if box in self._inventory.boxes and box not in released]

    def unreleased(self) -> dict[Endpoint, str]:
        """The ports that a box may still keep apart, each with the id of the job that has ended."""
        return {
            Endpoint(box, port): each.id
            for each in self._ending()
            for box in self.holding(each)
            for port in each.ports[box]
        }

    async def run(self) -> None:
        """The leader's task."""
        tending: dict[str, asyncio.Task[None]] = {}
        trimmed_s = -float(_TRIM_S)
        async with asyncio.TaskGroup() as group:
            while True:
                tending = {box: task for box, task in tending.items() if not task.done()}
                for box in self._due() - tending.keys():
                    tending[box] = group.create_task(self._tend(box))
                await self._forget_released()
                if time.monotonic() - trimmed_s > _TRIM_S:
                    trimmed_s = time.monotonic()
                    await self._store.trim(self._leadership)
                await asyncio.sleep(_LOOK_S)

    def _ending(self) -> list[Allocation]:
        return [each for each in self._store.table.values() if each.state == "ending"]

    def _due(self) -> set[str]:
        holding = {box for each in self._ending() for box in self.holding(each)}
        return (holding & self._telemetry.view.live.keys()) | self.astray().keys()

    async def _forget_released(self) -> None:
        for allocation in self._ending():
            if not self.holding(allocation):
                await self._leadership.write(self._store.removed(allocation))
        for tenant in self._released.keys() - self._store.table.keys():
            del self._released[tenant]

    async def _tend(self, box: str) -> None:
        backoff, said = Backoff(_FIRST_RETRY_S, _LAST_RETRY_S), ""
        while box in self._due():
            try:
                await self.mend(box) if box in self.astray() else await self.give(box)
            except BoxError as error:
                if error.reason != said:
                    log.warning("cannot bring its jobs up to date yet: %s", error)
                said = error.reason
            await self._telemetry.changed.until(lambda: box not in self._due(), backoff.next_s())

    async def mend(self, box: str) -> None:
        """As `give`, for a box that may hold jobs which the store does not know."""
        async with self._turns[box]:
            answers = await ask(self._telemetry.connect, [box], lambda _, client: client.get(STATE))
            if box in answers.missing:
                raise Unreachable(box, answers.missing[box])
            entries = bare(answers.found[box] or {}).get("allocation", [])
            held = msgspec.convert(entries, list[HeldAllocation])
            stale = [each.tenant for each in held if not await self._adopt(box, each)]
        await self.give(box, stale)

    async def _adopt(self, box: str, held: HeldAllocation) -> bool:
        """False if it is known to be over: it has ended, or a later job was given its ports or its id."""
        job, run = job_and_run(held.tenant)
        async with self.admitting:
            known = self._store.table.get(held.tenant)
            if known and box in known.ports:
                return known.state != "ending"
            if (known and known.ended) or any(each.run == run for each in await self._store.runs(job)):
                return False
            names = (self._telemetry.view.host_name(Endpoint(box, port)) for port in held.port)
            hosts = [name.partition(":")[0] for name in names if name]
            found = Allocation(
                job,
                run,
                datetime.fromisoformat(held.started),
                CONTROLLER.name,
                list(dict.fromkeys([*(known.hosts if known else ()), *hosts])),
                {**(known.ports if known else {}), box: list(held.port)},
                isolated=True,
                uses=list(held.uses),
            )
            others = (each for each in self._store.active if each.tenant != held.tenant)
            rivals = [
                each for each in others if each.id == job or (each.isolated and each.shares_ports(found))
            ]
            if any(each.started > found.started for each in rivals):
                return False
            for each in rivals:
                await self._leadership.write(self._store.ending(each))
            told = audited(
                CONTROLLER, f"adopt allocation {job}", "ok", f"{box} has it, and the store had not"
            )
            await self._leadership.write({**self._store.stored(found), **told})
            return True

    def astray(self) -> Mapping[str, list[str]]:
        """For each box that says so, its ports that are in a job and should not be, or the reverse."""
        view, table = self._telemetry.view, self._store.table
        if self._astray[0] != (moment := (self._telemetry.version, table.generation)):
            running = (each for each in table.values() if each.isolated and each.state == "running")
            wanted = {end: each.tenant for each in running for end in each.ends()}
            found = defaultdict(list)
            for box, state in view.live.items():
                for name, port in state.ports.items():
                    actual = port.tenant if is_job(port.tenant) else None
                    changing = actual in table and table[actual or ""].state != "running"
                    if port.oper_status and not changing and actual != wanted.get(Endpoint(box, name)):
                        found[box].append(name)
            self._astray = moment, dict(found)
        return self._astray[1]

    def alarms(self) -> Iterator[Alarm]:
        """For boxes that the leader has had time to put right."""
        now_s, astray, view = time.monotonic(), self.astray(), self._telemetry.view
        self._astray_since_s = {box: self._astray_since_s.get(box, now_s) for box in astray}
        for box, ports in astray.items():
            if now_s - self._astray_since_s[box] > ALARM_AFTER_S:
                ends = [Endpoint(box, port) for port in ports]
                text = f"{box} has missed a job's start or end on {some(ports)}; see the leader's log"
                hosts = host_list(map(view.host_name, ends))
                yield Alarm(WRONG_TENANT, box, text, list(map(str, ends)), host=hosts)


def _arguments(box: str, allocations: list[Allocation], release: Collection[str]) -> Tree:
    def present(**members: object) -> Tree:
        return {name: value for name, value in members.items() if value}

    entries = {
        (each.tenant,): present(
            tenant=each.tenant,
            started=each.started.isoformat(),
            port=tuple(each.ports[box]),
            uses=tuple(each.uses),
        )
        for each in allocations
    }
    return present(allocation=entries, release=tuple(release))
