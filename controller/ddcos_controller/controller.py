"""One replica of the controller: its parts, wired together, and the tasks that it runs."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ddcos.gnmi.client import GnmiClient
from ddcos.models import box_schema
from ddcos_controller.audit import Audit
from ddcos_controller.backup.service import UPLOADS, Backups
from ddcos_controller.box_audit import BoxAudit
from ddcos_controller.inventory import Inventory
from ddcos_controller.jobs import Jobs
from ddcos_controller.leadership import Leadership, Task
from ddcos_controller.revisions import Revisions
from ddcos_controller.rollout.boxes import Boxes
from ddcos_controller.rollout.catchup import CatchUp
from ddcos_controller.rollout.changes import Changes
from ddcos_controller.rollout.drift import Drifts
from ddcos_controller.rollout.machine import Rollouts, RolloutSettings
from ddcos_controller.southbound.arbitration import ArbitratingDriver
from ddcos_controller.southbound.connections import Southbound
from ddcos_controller.southbound.gnmi import GnmiDriver
from ddcos_controller.southbound.netconf import NetconfDriver
from ddcos_controller.store.mirror import Mirror, Rewound
from ddcos_controller.store.sealed import SealedStore
from ddcos_controller.telemetry.service import Telemetry
from ddcos_controller.tokens import Tokens

_TRIM_INTERVAL_S = 3600
_RESTART_S = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Settings:
    folder: Path
    driver: Literal["netconf", "gnmi"] = "netconf"
    name: str = field(default_factory=lambda: f"{socket.gethostname()}/{os.getpid()}")
    rollout: RolloutSettings = field(default_factory=RolloutSettings)


class Controller:
    telemetry: Telemetry
    """Set by `telemetry.part.install`. Read it through `telemetry_of`, which brings it up to date."""

    def __init__(self, store: SealedStore, settings: Settings) -> None:
        self.folder = settings.folder
        self.store = store
        self.mirror = mirror = Mirror(store)
        self.leadership = leadership = Leadership(mirror, settings.name)
        self.tokens = Tokens(mirror, settings.folder)
        self.audit = Audit(store)
        self.inventory = inventory = Inventory(mirror)
        self.revisions = revisions = Revisions(mirror, settings.folder)
        self.jobs = jobs = Jobs(mirror, leadership)
        self.southbound = Southbound(inventory)
        parts = self.southbound, box_schema(), lambda: leadership.epoch
        gnmi = GnmiDriver(*parts)
        self._driver = driver = ArbitratingDriver(
            gnmi if settings.driver == "gnmi" else NetconfDriver(*parts, gnmi), leadership
        )
        self.boxes = boxes = Boxes(driver, box_schema(), revisions)
        self.catch_up = catch_up = CatchUp(mirror, leadership, inventory, revisions, boxes)
        self.rollouts = rollouts = Rollouts(mirror, leadership, revisions, boxes, catch_up, settings.rollout)
        self.drifts = drifts = Drifts(boxes, inventory, self.southbound, self.connect)
        self.changes = Changes(mirror, revisions, jobs, boxes, rollouts, drifts, self.connect)
        self.box_audit = BoxAudit(mirror, inventory, self.southbound, catch_up.check)
        self.backups = Backups(mirror, store.key, leadership, revisions, jobs, drifts, catch_up, rollouts)
        self.health_checks = rollouts.health_checks
        self.background: list[Task] = [mirror.follow, mirror.keep_probing, self._forget_replaced_boxes]
        """Run on every replica. One that fails is started again."""
        self.leader_tasks: list[Task] = [
            jobs.serve,
            catch_up.run,
            catch_up.forget_gone,
            rollouts.keep_time,
            self.box_audit.watch,
            self._keep_house,
        ]
        """Run while this replica leads. One that fails ends the term."""

    def connect(self, box: str) -> AbstractAsyncContextManager[GnmiClient]:
        """For reading a box. One that is known to be silent is given up on soon."""
        return self.telemetry.connect(box)

    async def start(self) -> None:
        """Reads the store. Afterwards the API can be served."""
        await self.mirror.sync()
        await self.revisions.require_ledger(restoring=await self.store.count(UPLOADS) > 0)
        await self.tokens.start()

    async def run(self) -> None:
        """Until cancelled, or until it raises Rewound: then a new Controller must read the store afresh."""
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._end_when_rewound())
                for task in self.background:
                    group.create_task(_keep_running(task))
                group.create_task(self.leadership.run(self._begin_term, self.leader_tasks))
        finally:
            await self.southbound.close()

    async def updates(self) -> AsyncIterator[None]:
        """Yields at once, and then whenever the inventory, the revision or the rollout has changed."""
        seen: object = None

        def state() -> object:
            return self.inventory.boxes.generation, self.revisions.ledger

        while await self.mirror.changed.until(lambda: state() != seen):  # noqa: B023
            seen = state()
            yield

    async def _end_when_rewound(self) -> None:
        await self.mirror.rewound.wait()
        raise Rewound(f"{self.store.name} has gone back to an earlier state")

    async def _begin_term(self) -> None:
        self.southbound.end_sessions()
        self._driver.begin_term()
        went_back = await self.catch_up.doubt_all(self.revisions.latest_seen)
        await self.rollouts.recover()
        if went_back:
            await self.backups.adopt_keys(list(self.revisions.ledger.unsure))

    async def _forget_replaced_boxes(self) -> None:
        async for _ in self.updates():
            self.southbound.forget_changed()

    async def _keep_house(self) -> None:
        try:
            while True:
                await self.audit.trim()
                await asyncio.sleep(_TRIM_INTERVAL_S)
        finally:
            self.southbound.end_sessions()  # frees the locks of a rollout that the term's end cut short


async def _keep_running(task: Task) -> None:
    while True:
        try:
            return await task()
        except Exception:
            log.exception("a background task failed, and starts again in %d s", _RESTART_S)
        await asyncio.sleep(_RESTART_S)
