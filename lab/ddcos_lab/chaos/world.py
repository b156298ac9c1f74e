"""A fabric of real agent cores on virtual hardware, with no servers, so that it runs on virtual time."""

import asyncio
import dataclasses
import random
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, Self

import msgspec

from ddcos.base.errors import Refused
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.sdk.chip import Chip, ChipUnavailable
from ddcos.sdk.tables import Table
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.loop import Agent
from ddcos_agent.northbound.configuration import box_config
from ddcos_controller.intent.compile import compile_box
from ddcos_controller.intent.secrets import made_up_secrets
from ddcos_lab.chaos import invariants
from ddcos_lab.chaos.hosts import ChaosHosts
from ddcos_lab.chaos.trace import WriteTrace
from ddcos_lab.hardware import Rack
from ddcos_lab.hardware.fabric.links import members
from ddcos_lab.hardware.hosts.ping import Exits, ping

KEYS = ((1, b"the key of a simulated fabric..."),)
_POLL_S = 0.05
_ANSWER_S = 0.01
_LATE_ANSWER_S = 2.0
"""Longer than the credit watchdog lets a request and its reply wait."""


class NeverSettles(AssertionError):
    pass


@lru_cache(maxsize=4)
def box_configs(fabric: Fabric) -> Mapping[str, BoxConfig]:
    """What the controller would give each box, by way of its YANG configuration."""
    secrets = made_up_secrets(fabric.intent)
    return {
        name: box_config(compile_box(fabric, KEYS, name, secrets), box.platform)
        for name, box in fabric.boxes.items()
    }


class ChaosFabric:
    def __init__(self, fabric: Fabric, seed: int = 0, learning: bool = False, traced: bool = False) -> None:
        self.fabric = fabric
        self.learning = learning
        self.rack = Rack.from_fabric(fabric, seed=seed, learning=learning)
        self.configs = dict(box_configs(fabric))
        self.agents: dict[str, Agent] = {}
        """Those that are running."""
        self.away_since: dict[str, float] = {}
        self.rx_errors: set[str] = set()
        """Ends of cables with bit errors, which agents may or may not have isolated."""
        self.erased_until: dict[tuple[str, Table], float] = {}
        """Tables that lost an entry behind their agent's back, and when the audit must have repaired it."""
        self.trace = WriteTrace() if traced else None
        self.chips: dict[str, Chip] = {}
        self._random = random.Random(seed)

    async def __aenter__(self) -> Self:
        names = list(self.configs)
        self._random.shuffle(names)
        for name in names:
            await self.start_agent(name)
        return self

    async def __aexit__(self, *_: object) -> None:
        for name in list(self.agents):
            await self.stop_agent(name)
        self.rack.close()

    @cached_property
    def hosts(self) -> ChaosHosts:
        return ChaosHosts(self.fabric)

    @property
    def now(self) -> float:
        return asyncio.get_running_loop().time()

    async def settle(self, timeout_s: float = 600) -> None:
        deadline = self.now + timeout_s
        while True:
            await asyncio.sleep(_POLL_S)
            if self.rack.idle and not any(agent.busy for agent in self.agents.values()):
                return
            if self.now > deadline:
                busy = [name for name, agent in self.agents.items() if agent.busy]
                raise NeverSettles(f"still busy after {timeout_s:g} s: {', '.join(busy) or 'the hardware'}")

    async def start_agent(self, name: str) -> None:
        chip = self.rack.session(name)
        if self.trace:
            chip = self.trace.watch(name, chip)
        self.chips[name] = chip
        self.agents[name] = Agent(chip, random.Random(self._random.getrandbits(64)))
        self.away_since.pop(name, None)
        await self.agents[name].start(self.configs[name])

    async def stop_agent(self, name: str) -> None:
        if agent := self.agents.pop(name, None):
            agent.stop()
            self.away_since[name] = self.now
            await self.chips.pop(name).close()

    async def power_off(self, name: str) -> None:
        await self.stop_agent(name)
        self.rack.power_off(name)

    async def power_on(self, name: str) -> None:
        self.rack.power_on(name)
        await self.start_agent(name)

    async def reconfigure(self, name: str, **changes: Any) -> bool:
        """Commits a change as the datastore would: one that is refused is undone, and gives False."""
        old = self.configs[name]
        new = self.configs[name] = dataclasses.replace(old, **changes)
        agent = self.agents.get(name)
        try:
            if agent:
                await agent.configure(new)
        except (Refused, ChipUnavailable):
            self.configs[name] = old
            assert agent is not None
            with suppress(Refused, ChipUnavailable):  # the agent keeps it all the same, and retries
                await agent.configure(old)
            return False
        return True

    async def drain(self, target: str, drained: bool = True) -> bool:
        if ":" not in target:
            return await self.reconfigure(target, drained=drained)
        end = Endpoint.parse(target)
        links = dict(self.configs[end.box].links)
        links[end.link] = dataclasses.replace(links[end.link], drained=drained)
        return await self.reconfigure(end.box, links=links)

    async def change_port(self, end: Endpoint, **changes: Any) -> bool:
        ports = dict(self.configs[end.box].ports)
        ports[end.port] = msgspec.structs.replace(ports[end.port], **changes)
        return await self.reconfigure(end.box, ports=ports)

    async def ping(self, source: Endpoint, destination: Endpoint, count: int, gap_s: float = 0.0) -> int:
        """How many are answered in time."""
        return len(await self._round_trips_s(source, destination, count, gap_s, _ANSWER_S))

    async def answers_late(self, source: Endpoint, destination: Endpoint, count: int) -> bool:
        """Whether pings wait for delayed credits, so that `ping` misses them though none is lost."""
        times_s = await self._round_trips_s(source, destination, count, 0.0, _LATE_ANSWER_S)
        return len(times_s) == count and max(times_s) > _ANSWER_S

    async def _round_trips_s(
        self, source: Endpoint, destination: Endpoint, count: int, gap_s: float, timeout_s: float
    ) -> tuple[float, ...]:
        """Of those answered by that host: a border router answers for any address."""
        sender, receiver = self.rack.host(source), self.rack.host(destination)
        versions = sender.config.addresses.keys() & receiver.config.addresses.keys()
        address, size = receiver.address(min(versions)), self.hosts.ping_bytes(source, destination)
        exits = Exits([receiver.wire], receiver.wire)
        return (await ping(sender, address, count, size, 0, gap_s, timeout_s, exits)).round_trips_s

    def sprays(self, box: str, ncp: str) -> set[int]:
        links = self.rack.chips[box].reachability().get(self.fabric.boxes[ncp].switch_id, 0)
        return set(members(links))

    def writes(self) -> int:
        return sum(chip.writes for chip in self.rack.chips.values())

    def problems(self) -> list[str]:
        """How the chips' tables differ from what they must be once the fabric has settled."""
        return [str(violation) for violation in invariants.check_tables(self)]
