"""One replica of the controller: its parts, wired together, and the tasks that it runs."""

import asyncio
import logging
import os
import socket
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from ddcos.models import box_schema
from ddcos_controller.access.audit import Audit
from ddcos_controller.access.oidc import OidcProvider, OidcSettings
from ddcos_controller.access.tokens import Tokens
from ddcos_controller.cluster.jobs import Jobs
from ddcos_controller.cluster.leadership import Leadership, Task
from ddcos_controller.intent.revisions import Revisions
from ddcos_controller.inventory import Inventory
from ddcos_controller.maintenance.backup.service import UPLOADS, Backups
from ddcos_controller.maintenance.drain import Drains, floor_objections
from ddcos_controller.maintenance.restart import Restarts
from ddcos_controller.maintenance.restart.wave import WaveServices
from ddcos_controller.maintenance.upgrade import Upgrades
from ddcos_controller.maintenance.upgrade.boxes import Installer
from ddcos_controller.provisioning.certificates.service import Certificates
from ddcos_controller.provisioning.enrolment import Enrolment
from ddcos_controller.provisioning.registry import Registry
from ddcos_controller.provisioning.replacement import Replacement
from ddcos_controller.provisioning.service_hold import ServiceHolds
from ddcos_controller.provisioning.users import BoxUsers
from ddcos_controller.rollout.box_audit import BoxAudit
from ddcos_controller.rollout.boxes import BoxOps
from ddcos_controller.rollout.catchup import CatchUp
from ddcos_controller.rollout.changes import ChangeQueue
from ddcos_controller.rollout.drift import DriftDetector
from ddcos_controller.rollout.health_check import begin_check
from ddcos_controller.rollout.logins import LOGIN, Spared
from ddcos_controller.rollout.secrets import SecretChanges
from ddcos_controller.rollout.transaction import Rollouts, RolloutSettings
from ddcos_controller.scheduling.allocations import Allocations
from ddcos_controller.scheduling.impact import job_metrics
from ddcos_controller.scheduling.keeper import AllocationKeeper
from ddcos_controller.scheduling.records import AllocationStore
from ddcos_controller.southbound.arbitration import ArbitratingDriver
from ddcos_controller.southbound.connections import Southbound
from ddcos_controller.southbound.gnmi import GnmiDriver
from ddcos_controller.southbound.netconf import NetconfDriver
from ddcos_controller.store.sealed import SealedStore
from ddcos_controller.store.watch_cache import StoreRewound, WatchCache
from ddcos_controller.telemetry.alarms import STORE_FAILING, Alarm
from ddcos_controller.telemetry.box_clocks import BoxClocks
from ddcos_controller.telemetry.service import Telemetry

HISTORY_FILE = "history.db"
_TRIM_INTERVAL_S = 3600
_RESTART_S = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ReplicaSettings:
    folder: Path
    driver: Literal["netconf", "gnmi"] = "gnmi"
    name: str = field(default_factory=lambda: f"{socket.gethostname()}/{os.getpid()}")
    rollout: RolloutSettings = field(default_factory=RolloutSettings)
    oidc: OidcSettings | None = None


class Replica:
    """The one place where services are built and joined. Each is handed only those that it needs."""

    def __init__(self, store: SealedStore, settings: ReplicaSettings) -> None:
        self.folder = settings.folder
        self.store = store
        self.cache = cache = WatchCache(store)
        self.tokens = Tokens(cache, settings.folder)
        self.oidc = OidcProvider(settings.oidc) if settings.oidc else None
        self.audit = audit = Audit(store)
        self.leadership = leadership = Leadership(cache, settings.name)
        self.jobs = jobs = Jobs(cache, leadership)
        self.inventory = inventory = Inventory(cache)
        self.revisions = revisions = Revisions(cache, settings.folder)

        self.southbound = southbound = Southbound(inventory, keeps_sessions=settings.driver == "netconf")
        reach = southbound, box_schema(), lambda: leadership.epoch
        gnmi = GnmiDriver(*reach)
        chosen = gnmi if settings.driver == "gnmi" else NetconfDriver(*reach, gnmi)
        self._driver = ArbitratingDriver(chosen, leadership)
        self.telemetry = telemetry = Telemetry(southbound.new_gnmi, settings.folder / HISTORY_FILE)
        self._followed: object = None

        self.boxes = boxes = BoxOps(self._driver, box_schema(), revisions, self._spared)
        self.catch_up = catch_up = CatchUp(cache, leadership, inventory, revisions, boxes)
        self.rollouts = rollouts = Rollouts(cache, leadership, revisions, boxes, catch_up, settings.rollout)
        self.registry = registry = Registry(cache, inventory, revisions)
        self.drifts = drifts = DriftDetector(
            boxes, inventory, southbound, telemetry.connect, lambda: registry.settings.users
        )
        self.changes = changes = ChangeQueue(
            cache, revisions, jobs, boxes, rollouts, drifts, telemetry.connect
        )
        self.secrets = SecretChanges(leadership, revisions, jobs, rollouts)
        self.box_audit = BoxAudit(cache, inventory, southbound, catch_up.check)

        self.drains = drains = Drains(changes, telemetry, audit)
        waves = WaveServices(changes, drains, telemetry, southbound, leadership)
        self.restarts = Restarts(cache, jobs, audit, waves)
        installer = Installer(store, inventory, southbound, leadership)
        self.upgrades = Upgrades(cache, jobs, audit, waves, installer)

        self.enrolment = Enrolment(cache, inventory, revisions, registry, installer.token)
        self.certificates = certificates = Certificates(
            inventory, southbound, registry, lambda: leadership.is_leader, lambda: revisions.hostnames
        )
        self.box_users = BoxUsers(
            store,
            registry,
            inventory,
            leadership,
            jobs,
            rollouts,
            boxes,
            telemetry.connect,
            revisions,
            changes,
            self.secrets,
        )
        self.backups = Backups(
            cache,
            store.key,
            leadership,
            revisions,
            jobs,
            drifts,
            catch_up,
            rollouts,
            self.box_users.withhold_revived,
        )
        holds = ServiceHolds(cache, registry, revisions, rollouts, boxes, telemetry)
        replacement = Replacement(cache, inventory, revisions, changes, telemetry, holds, jobs, registry)

        allocated = AllocationStore(cache)
        keeper = AllocationKeeper(allocated, leadership, inventory, self._driver, telemetry)
        self.allocations = allocations = Allocations(
            allocated, keeper, leadership, jobs, revisions, telemetry, rollouts.turn
        )
        boxes.before_first.append(keeper.give)
        telemetry.metric_sources.append(partial(job_metrics, allocated, telemetry))

        changes.guards += [partial(floor_objections, telemetry), allocations.objections]
        self.health_checks = rollouts.health_checks
        self.health_checks += [
            partial(begin_check, telemetry),
            replacement.guard_rotation,
            allocations.guard_trial,
        ]
        telemetry.alarm_sources += [self._store_alarm, lambda: certificates.alarms, keeper.alarms]
        telemetry.metric_sources.append(certificates.metrics)
        self.background: list[Task] = [cache.follow, cache.keep_probing, telemetry.run, certificates.run]
        """Run on every replica. One that fails is started again."""
        clocks = BoxClocks(telemetry.connect, lambda: telemetry.view.live, self._has_ntp)
        telemetry.alarm_sources.append(lambda: clocks.alarms)
        self.background.append(clocks.run)
        self._leader_tasks: list[Task] = [
            jobs.serve,
            catch_up.run,
            catch_up.forget_gone,
            rollouts.keep_time,
            self.box_audit.watch,
            keeper.run,
            holds.release_when_cabled,
            self.box_users.keep_settling,
            partial(installer.keep_adopting, telemetry),
            self._keep_house,
        ]
        """Run while this replica leads. One that fails ends the term."""

    async def start(self) -> None:
        """Reads the store. Afterwards the API can be served."""
        await self.cache.sync()
        await self.revisions.require_state(restoring=await self.store.count(UPLOADS) > 0)
        await self.tokens.start()

    async def run(self) -> None:
        """Until cancelled, or until it raises `StoreRewound`: then a new replica must read it afresh."""
        self.cache.followers.append(self._follow)
        try:
            await self._follow()
            async with asyncio.TaskGroup() as group:
                group.create_task(self._end_when_rewound())
                for task in self.background:
                    group.create_task(_keep_running(task))
                group.create_task(self.leadership.run(self._begin_term, self._leader_tasks))
        finally:
            self.cache.followers.remove(self._follow)
            await self.telemetry.close()
            await self.southbound.close()

    async def _follow(self) -> None:
        """Keeps telemetry and the connections in step with the inventory, the intent and the jobs."""
        boxes, state, running = self.inventory.boxes, self.revisions.state, self.revisions.running
        plan = self.allocations.store.over(running.plan) if running else None
        if self._followed != (boxes.generation, state, plan):
            self._followed = boxes.generation, state, plan
            self.southbound.forget_changed()
            logins = {name: box.login for name, box in boxes.items()}
            placed, blank = {} if state.pending else state.placed, not (state.current or state.confirm_by)
            self.telemetry.follow(plan, logins, placed, blank)

    def _has_ntp(self) -> bool:
        return bool((running := self.revisions.running) and running.intent.system.ntp)

    def _spared(self, box: str) -> Spared:
        entry, settings = self.inventory.boxes.get(box), self.registry.settings
        given = {user.name for user in settings.users}.difference(settings.withheld)
        return Spared(entry.username if entry else LOGIN, given)

    def _store_alarm(self) -> Iterator[Alarm]:
        if trouble := self.cache.trouble:
            yield Alarm(STORE_FAILING, "store", trouble)

    async def _end_when_rewound(self) -> None:
        await self.cache.rewound.wait()
        raise StoreRewound(f"{self.store.name} has gone back to an earlier state")

    async def _begin_term(self) -> None:
        self.southbound.end_sessions()
        self._driver.begin_term()
        went_back = await self.catch_up.doubt_all(self.revisions.latest_seen)
        await self.rollouts.recover()
        if went_back:
            await self.backups.adopt_keys(list(self.revisions.state.unsure))
            await self.box_users.withhold_revived()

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
