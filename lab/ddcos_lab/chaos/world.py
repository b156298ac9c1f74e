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
from ddcos.fabric.plan.topology import PlannedLink
from ddcos.packets import ip
from ddcos.sdk.chip import Chip, ChipUnavailable
from ddcos.sdk.tables import Table
from ddcos_agent.box_agent import BoxAgent, BoxChips
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.loop import Agent
from ddcos_agent.northbound.configuration import box_config
from ddcos_controller.intent.compile import compile_box
from ddcos_controller.intent.secrets import made_up_secrets
from ddcos_lab.chaos import invariants
from ddcos_lab.chaos.hosts import ChaosHosts
from ddcos_lab.chaos.trace import WriteTrace
from ddcos_lab.hardware import Rack
from ddcos_lab.hardware.fabric.links import LinkEnd, members
from ddcos_lab.hardware.hosts.ping import Exits, ping
from ddcos_lab.peering.peer import ModelledPeer
from ddcos_lab.peering.speaker import LabSpeaker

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
        self.rack = Rack.from_fabric(fabric, seed=seed, learning=learning)
        self.learning = self.rack.learning
        self.configs = dict(box_configs(fabric))
        self.running: dict[str, BoxAgent] = {}
        self.agents: dict[str, Agent] = {}
        """The cores of those that are running, by chip. A box's only chip has the box's name."""
        self.away_since: dict[str, float] = {}
        self.rx_errors: set[str] = set()
        """Lower ends of links with bit errors, which agents may or may not have isolated."""
        self.erased_until: dict[tuple[str, Table], float] = {}
        """Tables that lost an entry behind their agent's back, and when the audit must have repaired it."""
        self.trace = WriteTrace() if traced else None
        self.chips: dict[str, Chip] = {}
        self.hardware: dict[str, BoxChips] = {}
        self._random = random.Random(seed)

    async def __aenter__(self) -> Self:
        names = list(self.configs)
        self._random.shuffle(names)
        for name in names:
            await self.start_agent(name)
        return self

    async def __aexit__(self, *_: object) -> None:
        for name in self.configs:
            await self.stop_agent(name)
        self.rack.close()

    @cached_property
    def hosts(self) -> ChaosHosts:
        return ChaosHosts(self.fabric)

    @cached_property
    def links(self) -> list[PlannedLink]:
        return list(self.fabric.topology.links())

    def end(self, link: Endpoint) -> LinkEnd:
        return self.rack.boxes[link.box].links[link.link]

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
        box = self.rack.boxes[name]
        names = [chip.name for chip in box.chips]
        sessions = list(map(self.rack.session, names))
        if self.trace:
            sessions = list(map(self.trace.watch, names, sessions))
        chips = self.hardware[name] = BoxChips(sessions, box.chips[0].platform, box.chips[0].describe())
        agent = self.running[name] = BoxAgent(
            chips, random.Random(self._random.getrandbits(64)), LabSpeaker()
        )
        self.chips.update(zip(names, sessions, strict=True))
        self.agents.update(zip(names, agent.chips, strict=True))
        self.away_since.pop(name, None)
        await agent.start(self.configs[name], patient=len(sessions) > 1)

    async def stop_agent(self, name: str) -> None:
        self.running.pop(name, None)
        for chip in (each.name for each in self.rack.boxes[name].chips):
            if agent := self.agents.pop(chip, None):
                agent.stop()
                self.away_since[name] = self.now
                await self.chips.pop(chip).close()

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
        agent = self.running.get(name)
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
        for link in self.fabric.boxes[end.box].layout.links(end.port):
            links[link] = dataclasses.replace(links[link], drained=drained)
        return await self.reconfigure(end.box, links=links)

    async def change_port(self, end: Endpoint, **changes: Any) -> bool:
        ports = dict(self.configs[end.box].ports)
        ports[end.port] = msgspec.structs.replace(ports[end.port], **changes)
        tenants = {port.vrf for port in ports.values()}
        uses = frozenset(pair for pair in self.hosts.uses if pair[0] in tenants)
        return await self.reconfigure(end.box, ports=ports, uses=uses)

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

    def sprays(self, chip: str, ncp: str) -> set[int]:
        links = self.rack.chips[chip].reachability().get(self.fabric.boxes[ncp].switch_id, 0)
        return set(members(links))

    def peer(self, port: str, version: int = 4) -> ModelledPeer:
        """The modelled router for a port's planned BGP session. It connects when it is first asked for."""
        end = Endpoint.parse(port)
        bgp = self.fabric.bgp(end.box)
        for each in bgp.sessions if bgp else ():
            if each.port == end.port and ip.version_of(each.address) == version:
                return ModelledPeer.on(self.rack.host(end), each.address, each.asn)
        raise KeyError(f"{port} has no IPv{version} peer")

    def writes(self) -> int:
        return sum(chip.writes for chip in self.rack.chips.values())

    def problems(self) -> list[str]:
        """How the chips' tables differ from what they must be once the fabric has settled."""
        return [str(violation) for violation in invariants.check_tables(self)]
