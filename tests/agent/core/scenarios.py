"""Real agents on virtual hardware and virtual time, for the core's end-to-end tests."""

import asyncio
import functools
import inspect
import json
import re
from collections import Counter

import pytest

from ddcos.fabric.loader import parse_fabric
from ddcos_lab import virtual_time
from ddcos_lab.chaos.world import ChaosFabric

both_modes = pytest.mark.parametrize("learning", [False, True], ids=["programmed", "learned"])


def on_virtual_time(test):
    @functools.wraps(test)
    def run(*arguments, **named):
        virtual_time.run(test(*arguments, **named))

    run.__signature__ = inspect.signature(test)
    del run.__wrapped__
    return run


@functools.cache
def _parsed(text):
    return parse_fabric(text, "test.yaml")


def fabric(ncps=3, ncfs=2, links=4, pods=1, spines=0, floor=0.5, ipv6=False, **more):
    topology = {
        "pods": pods,
        "ncp": {"platform": "ncp-36x200g", "per-pod": ncps, "links-per-ncf": links},
        "ncf": {"platform": "ncf-96x200g", "per-pod": ncfs},
        "min-capacity": floor,
    }
    if spines:
        topology["spine"] = {"platform": "ncf-96x200g", "per-plane": spines}
    hosts = {"ipv4-pool": "10.64.0.0/14", "mtu": 9000, "cable-length-m": 30}
    if ipv6:
        hosts["ipv6-pool"] = "fd00:64::/48"
    intent = {"name": "test", "topology": topology, "hosts": hosts, "qos": {"profile": "roce"}, **more}
    return _parsed(json.dumps(intent))


class Converged(ChaosFabric):
    def __init__(self, plan, seed=0, learning=False, only=None):
        """`only` lists patterns of the boxes to start; the others stay blank."""
        super().__init__(plan, seed, learning)
        self._only = only

    async def __aenter__(self):
        if self._only:
            for box in filter(re.compile("|".join(self._only)).match, self.configs):
                await self.start_agent(box)
            await self.settle()
        else:
            await super().__aenter__()
            await self.converge()
        return self

    def stall(self, seconds):
        """Time passes, and nothing runs."""
        loop = asyncio.get_running_loop()
        stalled_s = loop.time() - type(loop).time(loop) + seconds
        loop.time = lambda: type(loop).time(loop) + stalled_s

    async def converge(self):
        await self.settle()
        assert self.problems() == []

    def switch_id(self, box):
        return self.configs[box].switch_id

    def tables(self, box):
        return self.rack.chips[box].tables

    def writes_by_box(self):
        return Counter({name: chip.writes for name, chip in self.rack.chips.items()})

    def in_service(self, box):
        """Link numbers, from the chip."""
        mask = self.rack.chips[box].in_service
        return {link for link in range(mask.bit_length()) if mask >> link & 1}

    def alarms(self, *boxes):
        agents = [self.agents[box] for box in boxes] or self.agents.values()
        return {(alarm.kind.value, alarm.resource): alarm for agent in agents for alarm in agent.alarms()}

    async def restart(self, box):
        await self.stop_agent(box)
        await self.start_agent(box)

    async def reaches(self, source="ncp-1-1:eth1", destination="ncp-1-2:eth1", count=8, **options):
        return (await self.rack.ping(source, destination, count=count, **options)).received == count

    def steady_ping(self, seconds, source="ncp-1-1:eth1", destination="ncp-1-2:eth1", interval_s=0.02):
        count = round(seconds / interval_s)
        return asyncio.ensure_future(
            self.reaches(source, destination, count, size=600, interval_s=interval_s)
        )
