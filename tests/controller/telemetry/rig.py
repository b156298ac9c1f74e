"""Real agents on virtual chips, watched over gNMI by a Telemetry in the same event loop."""

import asyncio
import contextlib
import time

from ddcos.gnmi.client import GnmiClient
from ddcos.views.source import Source
from ddcos_controller.assurance.diagnose import diagnose
from ddcos_controller.assurance.diagnose.scope import find_scope
from ddcos_controller.assurance.verify import verify
from ddcos_controller.telemetry.service import Telemetry
from ddcos_lab.hardware import Rack
from tests.agent.running import RunningBox, RunningFabric, example
from tests.support import eventually


class WatchedFabric(RunningFabric):
    def __init__(self, folder, plan, learning):
        super().__init__(Rack.from_fabric(plan, learning=learning), {})
        self.folder, self.plan, self.stopped = folder, plan, set()

    def client(self, name) -> GnmiClient:
        return self.boxes[name].gnmi(reader=True)

    async def watch(self):
        self.telemetry = Telemetry(self.client, self.folder / "history.db")
        self.telemetry.follow(self.plan, dict.fromkeys(self.boxes, "here"), dict.fromkeys(self.boxes, 0))
        self._task = asyncio.create_task(self.telemetry.run())
        await eventually(lambda: self.telemetry.view.settled)
        self.telemetry.flush()
        self.watched_s = getattr(self, "watched_s", time.time())

    async def unwatch(self):
        self._task.cancel()
        await self.telemetry.close()

    async def converged(self):
        running = [box for name, box in self.boxes.items() if name not in self.stopped]
        await eventually(lambda: self.rack.idle and not any(box.service.busy for box in running))

    async def stop_agent(self, name):
        self.stopped.add(name)
        await self.boxes[name].stop()

    async def power_off(self, name):
        await self.stop_agent(name)
        self.rack.power_off(name)

    async def power_on(self, name):
        self.rack.power_on(name)
        await self.boxes[name].start()
        self.stopped.discard(name)

    @property
    def alarms(self):
        return [(alarm.kind, alarm.resource) for alarm in self.telemetry.alarms() if not alarm.under]

    def source(self, box=None):
        return Source(self.telemetry.connect, [box] if box else list(self.boxes), box is None, self.plan)

    async def verify(self):
        return await verify(self.plan, self.telemetry.connect)

    async def diagnose(self, *ends, hosts=(), tenant=None, since_s=None, until_s=None, sampled=False):
        scope = find_scope(self.telemetry.view, self.plan, ends, hosts, tenant)
        return await diagnose(self.telemetry, self.plan, scope, since_s or self.watched_s, until_s, sampled)

    async def causes(self, *ends, **options):
        return [(str(f.cause), f.resource) for f in (await self.diagnose(*ends, **options)).findings]


@contextlib.asynccontextmanager
async def watched_fabric(folder, plan=None, learning=False):
    """Converged, by default on small.yaml."""
    lab = WatchedFabric(folder, plan or example("small"), learning)
    try:
        for name in lab.plan.boxes:
            box = lab.boxes[name] = RunningBox(folder / name, lab.rack, name)
            await box.start()
            await box.configure(lab.plan)
        await lab.converged()
        await lab.watch()
        try:
            yield lab
        finally:
            await lab.unwatch()
    finally:
        for name in lab.boxes.keys() - lab.stopped:
            await lab.boxes[name].stop()
        lab.rack.close()
