"""Real agents on doubles, where two NCPs share a route. Run as a program, it times the loss of one."""

import asyncio
import random
import tempfile
import time
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from ddcos.packets import arp
from ddcos_agent.loop import Agent
from tests.ddcos.sdk.syncd.boards import bench, box_config
from tests.ddcos.sdk.syncd.entries import ways
from tests.lab.hardware.bench import plan
from tests.support import eventually

INSIDE, KEPT, LOST, NCF = "ncp-1-1", "ncp-1-2", "ncp-1-3", "ncf-1-1"
ROUTERS = {KEPT: "02:00:00:00:aa:02", LOST: "02:00:00:00:aa:03"}
FABRIC = plan(ncps=3, routes=[{"prefix": "203.0.113.0/24", "via": [f"{box}:eth1" for box in ROUTERS]}])


class Border:
    def __init__(self, doubles, agents):
        self.doubles, self.agents, self.syncd = doubles, agents, doubles.syncds[INSIDE]

    def routers(self):
        """Those to which the inside NCP's chip sends the route's packets. Each is heard from meanwhile."""
        for box, mac in ROUTERS.items():
            address = FABRIC.host_port(f"{box}:eth1").ipv4
            self.doubles.syncds[box].silicon.receive("eth1", arp.request(mac, address.host, address.ncp))
        found = self.syncd.silicon.interface("eth1") and ways(self.syncd, "eth1", "203.0.113.9")
        return {mac for _, mac, _ in found} if isinstance(found, set) else set()

    async def power_off(self):
        """Returns when the inside NCP's chip has only the other router."""
        gone = asyncio.Event()
        self.syncd.after_request = lambda: self.routers() == {ROUTERS[KEPT]} and gone.set()
        self.agents[LOST].stop()
        for port in self.doubles.syncds[LOST].layout.links:
            self.doubles.cabling.cut(f"{LOST}:{port}")
        await asyncio.wait_for(gone.wait(), 60)


@asynccontextmanager
async def border(folder):
    async with bench(folder, FABRIC) as doubles:
        with ExitStack() as stack:
            agents = {}
            for box in (NCF, INSIDE, *ROUTERS):
                await doubles.start(box, ports=None)
                agents[box] = Agent(await doubles.open(box, poll_s=1), random.Random(1))
                await agents[box].start(box_config(FABRIC, box))
                stack.callback(agents[box].stop)
            made = Border(doubles, agents)
            await eventually(lambda: len(made.routers()) == 2, 120)
            await eventually(lambda: not any(agent.busy for agent in agents.values()))
            yield made


async def _time_loss():
    with tempfile.TemporaryDirectory() as folder:
        async with border(Path(folder)) as made:
            started_s = time.perf_counter()
            await made.power_off()
            print(time.perf_counter() - started_s)


if __name__ == "__main__":
    asyncio.run(_time_loss())
