"""A running lab: the rack, an agent for each box and the controller, started and stopped as asked."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from ddcos.base.errors import BadInput, DdcosError
from ddcos.cli.terminal import Report
from ddcos.fabric.loader import parse_intent, replan
from ddcos.fabric.plan.planner import Fabric
from ddcos_agent.folder import DamagedFolder
from ddcos_agent.service import Listen
from ddcos_agent.speaker.bird import BirdSpeaker
from ddcos_lab.hardware import Rack
from ddcos_lab.runtime import damage
from ddcos_lab.runtime.address_book import AddressBook
from ddcos_lab.runtime.agents import AgentHost, InProcess, OwnProcess
from ddcos_lab.runtime.controller import LabController
from ddcos_lab.runtime.gc_tuning import StoppedBoxes
from ddcos_lab.runtime.provisioning import LabProvisioning
from ddcos_lab.state.credentials import LabCredentials
from ddcos_lab.state.folder import BoxRecord, LabFolder, LabRecord, lab_serial
from ddcos_lab.state.options import LabOptions

if TYPE_CHECKING:
    from ddcos_lab.realhosts.host import RealHost

_POLL_S = 0.02
_BOOTING_TOGETHER = 16
_FOLLOW_S = 1.0
_CONTROLLER_WAIT_S = 5
_TELEMETRY_WAIT_S = 60


def select_boxes(fabric: Fabric, selectors: Sequence[str]) -> list[str]:
    return fabric.names.boxes(selectors)


class Lab:
    def __init__(
        self, folder: LabFolder, record: LabRecord, options: LabOptions, ended: asyncio.Event
    ) -> None:
        self.folder = folder
        self.record = record
        self.options = options
        self.hardware = Fabric(parse_intent(record.intent))
        """The fabric that is racked and cabled."""
        self.fabric = self.hardware
        """The fabric that the controller last put in force."""
        self._apart = set(select_boxes(self.fabric, options.own_process))
        self.credentials = LabCredentials(
            folder, record.password, lambda box: self.hardware.hostnames.of(box)
        )
        self.controller = LabController(folder, record.controller_port, options.driver)
        self.provisioning = LabProvisioning(folder, self.credentials, self.controller)
        self._publishing = False
        self._record_boxes()
        self.rack = Rack.from_fabric(
            self.fabric,
            rate_scale=options.rate_scale,
            learning=options.learning,
            serials={name: box.serial for name, box in record.boxes.items()},
        )
        self.agents: dict[str, AgentHost] = {}
        self.unmanaged: set[str] = set()
        """Boxes whose management network is down."""
        self._turn = asyncio.Lock()
        self.ended = ended
        self._addresses = AddressBook(folder, record, self.credentials, self.controller)
        self._stopped = StoppedBoxes()
        self._background: set[asyncio.Task[None]] = set()
        self._revision: int | None = None
        self._following = asyncio.Lock()
        self._follower: asyncio.Task[None] | None = None
        self._real_hosts: dict[RealHost, asyncio.Task[None]] = {}

    def _record_boxes(self) -> None:
        for name, box in self.hardware.boxes.items():
            self.record.boxes.setdefault(name, BoxRecord(serial=lab_serial(box.switch_id)))

    def set_hardware(self, fabric: Fabric) -> None:
        """Notes that boxes have come or gone, for this run and the next."""
        for name in self.hardware.boxes.keys() - fabric.boxes.keys():
            self.provisioning.remove(name, self.record.boxes.pop(name).serial)
            self._addresses.forget(name)
            self.unmanaged.discard(name)
        self.hardware, self.record.intent = fabric, fabric.intent.document()
        self._record_boxes()

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[None]:
        """Parts are started and stopped by one caller at a time, and their addresses published after."""
        async with self._turn:
            yield
            await self._publish()

    async def start(self, report: Report, note: Callable[[str], None]) -> None:
        """Returns once the fabric is configured and converged, and the controller sees it so."""
        if self.options.repair:
            for text in damage.repair_boxes(self.folder, self.record, self.credentials, self.provisioning):
                note(text)
        else:
            damage.require_folders(self.folder, self.record)
        emptied = self.record.applied and damage.any_starts_blank(self.folder, self.record)
        async with self.changing():
            self.folder.save(self.record)
            controller = asyncio.create_task(self.controller.start())
            try:
                await self._boot(list(self.fabric.boxes), report)
                report("Starting the controller", 0, 0)
                await controller
            finally:
                controller.cancel()
        if self.provisioning.boxes:
            await self.provisioning.await_ready(list(self.fabric.boxes), report)
        elif not self.record.applied:
            was = (await self.controller.get("rollout"))["revision"]
            now = (await self.controller.apply(self.record.intent, report))["revision"]
            if was not in (0, now):
                note(f"The changed file is applied as revision {now}; 'ddcos rollback {was}' undoes that.")
        for name in self.controller.made_up_secrets:
            note(f"The secret {name} has a random value; 'ddcos secret set {name}' gives it yours.")
        self.record.applied = True
        self.folder.save(self.record)
        await self.follow_intent()
        self._follower = asyncio.create_task(self._keep_following())
        if emptied:
            await self._await_configured(report)
        report("Converging", 0, 0)
        await self.settle()
        await self._await_telemetry(report)

    async def _boot(self, names: list[str], report: Report) -> None:
        """Several at a time, since each waits for the disk."""
        for done in range(0, len(names), _BOOTING_TOGETHER):
            report("Booting boxes", done, len(names))
            group = names[done : done + _BOOTING_TOGETHER]
            if not self.options.ztp:
                await self.credentials.prepare_boxes(
                    [n for n in group if not self.provisioning.boots_blank(n)]
                )
            # All end before a failure is passed on, so that none starts after the lab has stopped.
            for failure in await asyncio.gather(*map(self.start_agent, group), return_exceptions=True):
                if isinstance(failure, DamagedFolder):
                    raise BadInput(f"{failure.problem}; {damage.REMEDY}")
                if failure:
                    raise failure

    async def _await_configured(self, report: Report) -> None:
        """The controller gives a repaired box its configuration unasked. If it cannot, `status` says so."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_TELEMETRY_WAIT_S):
                await self._await_telemetry(report)
                while any(a["kind"] == "box-blank" for a in (await self.controller.get("status"))["alarms"]):
                    report("Configuring repaired boxes", 0, 0)
                    await asyncio.sleep(0.1)

    async def _await_telemetry(self, report: Report) -> None:
        """For as long as the controller goes on hearing more boxes."""
        now, heard = asyncio.get_running_loop().time, 0
        deadline = now() + _TELEMETRY_WAIT_S
        while now() < deadline:
            status = await self.controller.get("status")
            if status["boxes_up"] > heard:
                heard, deadline = status["boxes_up"], now() + _TELEMETRY_WAIT_S
            report("Collecting telemetry", status["boxes_up"], status["boxes_total"])
            links = self.fabric.topology.link_count
            healthy = status["links_up"] >= min(self.rack.links_in_service(), links)
            absent = self.provisioning.count_absent(box.serial for box in self.record.boxes.values())
            if status["boxes_up"] + absent >= status["boxes_total"] and healthy:
                return
            await asyncio.sleep(0.1)
        raise DdcosError(f"the controller hears only {status['boxes_up']} boxes; see {self.folder.log}")

    async def stop(self) -> None:
        if self._follower:
            self._follower.cancel()
        for host in list(self._real_hosts):
            host.end()
        await self.controller.stop()
        await asyncio.gather(*map(self.stop_box, self.agents), *self._real_hosts.values())
        self.rack.close()

    async def settle(self) -> None:
        """Waits until nothing is pending, twice running, since an agent apart may hold a message."""
        quiet = 0
        while quiet < 2:
            await asyncio.sleep(_POLL_S)
            quiet = quiet + 1 if await self._idle() else 0
            if quiet == 2 and await self.provisioning.await_controller():
                quiet = 0

    async def _idle(self) -> bool:
        if self._turn.locked() or self._background or not self.rack.idle:
            return False
        for agent in list(self.agents.values()):
            if await agent.busy():
                return False
        return self.rack.idle

    async def follow_intent(self) -> None:
        """Sets up the lab's hosts for the intent in force, as their owners would after a change."""
        if self.controller.pid is None:
            return
        # Lab commands work without a controller, so one that does not answer is no error.
        # The socket has the time-out too, or a frozen controller would in time hold every thread.
        # One that is starting for the first time has no token yet.
        with suppress(DdcosError, TimeoutError, FileNotFoundError):
            async with asyncio.timeout(_CONTROLLER_WAIT_S), self._following:
                revision = (await self.controller.get("rollout", _CONTROLLER_WAIT_S))["revision"]
                if revision and revision != self._revision:
                    intent = await self.controller.intent(_CONTROLLER_WAIT_S)
                    self.fabric = replan(intent, self.fabric)
                    self.rack.follow(self.fabric)
                    self._revision, named = revision, self.hardware.hostnames.by_slot
                    self.hardware = self.hardware.named_like(self.fabric)
                    if named != self.hardware.hostnames.by_slot:
                        with suppress(OSError):
                            self._save()

    async def _keep_following(self) -> None:
        while True:
            await asyncio.sleep(_FOLLOW_S)
            await self.follow_intent()

    def list_real_host(self, host: "RealHost") -> None:
        """Its keeper is one of the lab's processes until it exits."""

        async def unlist() -> None:
            await host.gone()
            del self._real_hosts[host]
            with suppress(OSError):
                self._save()

        if host not in self._real_hosts:
            self._real_hosts[host] = asyncio.create_task(unlist())
            self._save()

    async def start_agent(self, name: str) -> None:
        if name not in self.agents:
            self.agents[name] = self._new_agent(name)
        elif not self.agents[name].running:
            self._stopped.add(len(self.agents))
        if not self.agents[name].running:
            listen = self._addresses.last_ports(name)
            self._addresses.note_ports(
                name, await self.agents[name].start(listen, name not in self.unmanaged)
            )

    def _new_agent(self, name: str) -> AgentHost:
        sessions = [chip.open_session for chip in self.rack.boxes[name].chips]
        restart = partial(self._restart_soon, name)
        agent = (OwnProcess if name in self._apart else InProcess)(self.folder.box(name), sessions, restart)
        serial = self.record.boxes[name].serial
        if self.options.ztp:
            self.provisioning.manufacture(name, serial)
        if not self.provisioning.boots_blank(name):
            self._addresses.host_keys[name] = self.credentials.prepare_box(name)
            return agent
        started = partial(self._publish_soon, name)
        blank = self.provisioning.host(name, serial, agent, sessions, started, partial(restart, False))
        self._addresses.host_keys[name] = blank.client.host_key
        return blank

    def _publish_soon(self, name: str, listen: Listen) -> None:
        """A blank box has started its agent. Those that do so together share one write."""

        async def publish() -> None:
            await asyncio.sleep(_POLL_S * (1 + len(self.agents) // 5))
            self._publishing = False
            self._save()

        self._addresses.note_ports(name, listen)
        if not self._publishing:
            self._publishing = True
            self._in_background(publish())

    async def set_management(self, name: str, up: bool) -> None:
        if up == (name in self.unmanaged):
            self.unmanaged ^= {name}
            if self.agents[name].running:
                self._addresses.note_ports(name, await self.agents[name].set_management(up))

    async def power(self, name: str, on: bool) -> None:
        was_on = self.rack.boxes[name].powered
        if on and not all(chip.powered for chip in self.rack.boxes[name].chips):
            self.rack.power_on(name)
        if on and not was_on:
            await self.start_agent(name)
        elif not on and was_on:
            await self.stop_box(name)
            self.rack.power_off(name)

    async def stop_box(self, name: str) -> None:
        """Ends all that runs on a box: its agent, and the BIRDs that would outlast that."""
        await self.agents[name].stop()
        await BirdSpeaker(self.folder.box(name)).kill()

    def _restart_soon(self, name: str, whole_box: bool) -> None:
        async def restart() -> None:
            async with self.changing():
                await (self.power(name, on=False) if whole_box else self.agents[name].stop())
                await (self.power(name, on=True) if whole_box else self.start_agent(name))

        self._in_background(restart())

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    def summary(self) -> dict[str, Any]:
        ncps = [box.name for box in self.fabric.topology.ncps]
        return {
            "name": self.fabric.name,
            "boxes": len(self.fabric.boxes),
            "host_ports": self.fabric.host_port_count,
            "fabric_cables": self.fabric.topology.cable_count,
            "fabric_links": self.fabric.topology.link_count,
            "url": self.controller.url,
            "read_token": self.controller.token("read"),
            "hosts": [
                f"{ncps[0]}:{list(self.fabric.host_ports(ncps[0]))[-1]}",
                f"{ncps[-1]}:{list(self.fabric.host_ports(ncps[-1]))[-2]}",
            ],
        }

    def _save(self) -> None:
        self._addresses.save(self.agents, self.hardware.hostnames, (host.pid for host in self._real_hosts))

    async def _publish(self) -> None:
        self._save()
        await self.provisioning.meet_controller()
        await self._addresses.register(filter(self._registers, self.agents))
        await self.provisioning.publish(None if self.record.applied else self.record.intent)

    def _registers(self, name: str) -> bool:
        """A blank box enters the inventory by itself, and one that was replaced stays out of it."""
        provisioning = self.provisioning
        return name not in provisioning.boxes and self.record.boxes[name].serial not in provisioning.retired
