"""What the agents of a pod repair, on chips that learn reachability and on chips where they program it.

Agents and chips are in this process, on real time, with no management plane. Each time runs from an event in
a quiet fabric to the last write on any chip, and counts once the chips' tables are right and pings arrive.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from ipaddress import IPv4Address
from typing import Any

from benchmarks.figures import Figure
from benchmarks.routing.loading import border_intent
from benchmarks.routing.table import PEER_ASN
from ddcos.base.errors import DdcosError
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.planner import Fabric
from ddcos.packets.bgp import PathAttributes
from ddcos.sdk.forwarding import Forwarding
from ddcos_agent.core.fabric.health import START_UP_S
from ddcos_lab.chaos.world import ChaosFabric
from ddcos_lab.hardware.hosts.ping import Exits, ping
from ddcos_lab.runtime import gc_tuning

SMALL = {"example": "small.yaml"}
_BORDER, _BACKUP = "ncp-1-1:eth36", "ncp-1-2:eth36"
_OLD_PORT, _NEW_PORT, _SENDER = "ncp-1-2:eth1", "ncp-1-3:eth1", "ncp-1-4:eth1"
_ROUTED = "198.51.100.1"
_PREFIX = int(IPv4Address(_ROUTED)) - 1, 24
_QUIET_S = 1.2
"""An NCP sends its record at most once a second."""
_DEADLINE_S = 120
_NOTE = (
    "A repair runs from the event to the last write on any chip, with all agents on one core and no "
    "management plane. Timers set three of them: a link is isolated at its second report of errors, which "
    "come a second apart; a drained link carries cells for one more second; and where chips learn "
    "reachability, an NCP is given up after three missed echoes."
)


class Trial:
    def __init__(self, world: ChaosFabric, intent: dict[str, Any]) -> None:
        self._world, self._rack, self._intent = world, world.rack, intent

    async def link_with_errors(self) -> float:
        await asyncio.sleep(START_UP_S)  # until then, errors are ignored
        link = self._world.links[0].lower
        end = self._world.end(link)

        async def spoil() -> None:
            self._world.rx_errors.add(str(link))
            self._rack.set_ber(link, 1e-4)

        taken_s = await self._time(spoil, lambda: not end.chip.in_service >> end.index & 1)
        self._check_tables()
        self._rack.cut(link)  # or its errors would keep the agents busy
        return taken_s

    async def drain(self) -> float:
        ncf = self._world.links[-1].upper.box
        chips = self._rack.boxes[ncf].chips
        taken_s = await self._time(
            lambda: self._world.drain(ncf), lambda: not any(chip.in_service for chip in chips)
        )
        self._check_tables()
        return taken_s

    async def host_moves(self) -> float:
        """Two NCPs are given its subnet's new place, and must find the host there."""
        world, old, new = self._world, Endpoint.parse(_OLD_PORT), Endpoint.parse(_NEW_PORT)
        addresses, host = world.configs[old.box].ports[old.port].addresses, self._rack.host(old).address(4)
        ports = [{"select": _OLD_PORT, "ipv4": "none"}, {"select": _NEW_PORT, "ipv4": addresses[0]}]
        self._rack.follow(Fabric(parse_intent(self._intent | {"ports": self._intent["ports"] + ports})))

        async def move() -> None:
            await asyncio.gather(
                world.change_port(old, addresses=()), world.change_port(new, addresses=addresses)
            )

        return await self._time_path(move, host, _NEW_PORT)

    async def route_moves(self) -> float:
        """One BGP peer withdraws it, and another has a longer path."""

        async def withdraw() -> None:
            self._world.peer(_BORDER).withdraw()

        await self._prefer_border()
        return await self._time_path(withdraw, _ROUTED, _BACKUP)

    async def border_lost(self) -> float:
        await self._prefer_border()
        border = Endpoint.parse(_BORDER).box
        return await self._time_path(lambda: self._world.power_off(border), _ROUTED, _BACKUP)

    async def _prefer_border(self) -> None:
        self._world.peer(_BACKUP).announce([_PREFIX], PathAttributes((PEER_ASN, PEER_ASN)))
        self._world.peer(_BORDER).announce([_PREFIX])
        await self._await_quiet(lambda: self._all_send(_ROUTED, _BORDER))

    def _all_send(self, address: str, port: str) -> bool:
        """Whether every NCP's chip sends this address by that port alone, and has the neighbour there."""
        system_port = self._world.fabric.host_port(port).system_port
        for ncp in (box.name for box in self._world.fabric.topology.ncps if box.name in self._world.running):
            forwarding = Forwarding(self._rack.chips[ncp].tables)
            match = forwarding.match("", address)
            ways = forwarding.ways(match.target, address) if match else []
            if [(way.system_port, bool(way.neighbor)) for way in ways] != [(system_port, True)]:
                return False
        return True

    def _check_tables(self) -> None:
        if problems := self._world.problems():
            raise DdcosError(f"the chips' tables are wrong: {problems[:3]}")

    async def _await_quiet(self, done: Callable[[], bool]) -> None:
        """The tables are read only while nothing is being written, so that reading delays no repair."""
        async with asyncio.timeout(_DEADLINE_S):
            await asyncio.sleep(_QUIET_S)
            while self._world.now < self._rack.last_write_at + _QUIET_S or not done():
                await asyncio.sleep(0.1)

    async def _time(self, event: Callable[[], Awaitable[object]], done: Callable[[], bool]) -> float:
        await self._await_quiet(lambda: True)
        if done():
            raise DdcosError("the chips were in their new state before the event")
        started_s = self._world.now
        await event()
        await self._await_quiet(done)
        return self._rack.last_write_at - started_s

    async def _time_path(self, event: Callable[[], Awaitable[object]], address: str, port: str) -> float:
        taken_s = await self._time(event, lambda: self._all_send(address, port))
        wire = self._rack.host(port).wire
        if (await ping(self._rack.host(_SENDER), address, 3, exits=Exits([wire], wire))).received != 3:
            raise DdcosError(f"pings to {address} are not answered by way of {port}")
        return taken_s


async def times_s(example: str, learning: bool) -> dict[str, float]:
    intent = border_intent(example, (_BORDER, _BACKUP))
    async with ChaosFabric(Fabric(parse_intent(intent)), learning=learning) as world:
        await world.settle()
        gc_tuning.sweep()  # as in the lab's process
        trial = Trial(world, intent)
        return {
            "a link with errors is isolated": await trial.link_with_errors(),
            "an NCF is drained": await trial.drain(),
            "a host moves": await trial.host_moves(),
            "a BGP route moves": await trial.route_moves(),
            "a route's NCP loses power": await trial.border_lost(),
        }


def measure(example: str = "pod.yaml") -> Iterator[Figure]:
    for chips, learning in (("learning", True), ("programmed", False)):
        gc_tuning.hold_off()
        for event, taken_s in asyncio.run(times_s(example, learning)).items():
            yield Figure(f"pod, {chips} chips: {event}", 1000 * taken_s, "ms", note=_NOTE)
