"""Small changes among many routes. The agents and chips are in this process, and the peers are modelled."""

import asyncio
import statistics
import time
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.figures import Figure
from benchmarks.routing import table
from benchmarks.routing.loading import PORT, border_intent
from ddcos.base.errors import DdcosError
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.planner import Fabric
from ddcos.sdk import fib
from ddcos.sdk.tables import Tables
from ddcos_lab import virtual_time
from ddcos_lab.chaos.world import ChaosFabric
from ddcos_lab.peering.peer import ModelledPeer

FEW = 1000
_CHANGES = 41
_SECOND_PORT = "ncp-1-2:eth36"


async def _peer_with(world: ChaosFabric, port: str, count: int) -> ModelledPeer:
    peer = world.peer(port)
    for attributes, some in table.routes(table.SCATTERED, count):
        peer.announce(some, attributes)
    await world.settle()
    return peer


async def _one_more_ms(count: int) -> float:
    async with ChaosFabric(Fabric(parse_intent(border_intent("small.yaml")))) as world:
        peer, far = await _peer_with(world, PORT, count), world.rack.chips["ncp-1-4"]
        before, costs_ms = fib.count(far.tables.fib), []
        for number in range(_CHANGES):
            await asyncio.sleep(2)
            started_s = time.process_time()
            peer.announce([((126 << 24) + (number << 16), 24)])
            await world.settle()
            costs_ms.append(1000 * (time.process_time() - started_s))
        if not count < before == fib.count(far.tables.fib) - _CHANGES:
            raise DdcosError(f"a chip went from {before} routes to {fib.count(far.tables.fib)}")
        return statistics.median(costs_ms)


def one_more_route(routes: int) -> Iterator[Figure]:
    few_ms, many_ms = (virtual_time.run(_one_more_ms(count)) for count in (FEW, routes))
    name = f"one more route among {routes:,} scattered, on 4 chips"
    yield Figure(name, many_ms, "CPU-ms", 2 * few_ms, None, f"among {FEW:,}:", few_ms)


class _Repair(NamedTuple):
    wall_ms: float
    cpu_ms: float
    writes_per_chip: float
    groups: int


async def _repair(pod: str, routes: int) -> _Repair:
    """Until no chip's group has the lost next hop."""
    async with ChaosFabric(Fabric(parse_intent(border_intent(pod, (PORT, _SECOND_PORT))))) as world:
        await world.settle()
        lost = await _peer_with(world, PORT, routes)
        await _peer_with(world, _SECOND_PORT, routes)
        chips = [world.rack.chips[box.name] for box in world.fabric.topology.ncps]

        def uses_it(tables: Tables) -> bool:
            members = (each for group in tables.next_hop_groups.values() for each in group.members)
            return any(tables.next_hops[each].address == lost.address for each in members)

        if not all(uses_it(chip.tables) and fib.count(chip.tables.fib) > routes for chip in chips):
            raise DdcosError("the routes are not on every chip, by both next hops")
        groups, writes, waiting = len(chips[-1].tables.next_hop_groups), world.writes(), chips
        started_s, spent_s = time.monotonic(), time.process_time()
        world.rack.cut(PORT)
        while waiting := [chip for chip in waiting if uses_it(chip.tables)]:
            await asyncio.sleep(0.001)
            if time.monotonic() > started_s + 120:
                raise DdcosError(f"{len(waiting)} chips still use the lost next hop")
        wall_ms, cpu_ms = 1000 * (time.monotonic() - started_s), 1000 * (time.process_time() - spent_s)
        return _Repair(wall_ms, cpu_ms, (world.writes() - writes) / len(chips), groups)


def lost_next_hop(pod: str, routes: int) -> Iterator[Figure]:
    repair_ms, cpu_ms, writes, groups = asyncio.run(_repair(pod, routes))
    name = f"a next hop of {routes:,} scattered routes is lost, pod"
    yield Figure(f"{name}: repair", repair_ms, "ms", at_most=100)
    yield Figure(f"{name}: CPU", cpu_ms, "CPU-ms")
    # Besides the groups: the next hop, and its neighbour.
    yield Figure(f"{name}: writes to a chip", writes, "writes", at_most=groups + 2)
