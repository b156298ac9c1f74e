"""Pings between sound hosts throughout a run, and asks for an alarm wherever the loss lasts."""

import asyncio
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.platform.ids import Role
from ddcos.sdk.tables import Table
from ddcos_controller.telemetry.alarms import CELLS_LOST, LINK_ERRORS, PACKET_LOSS, Alarm
from ddcos_controller.telemetry.collector import pace_for
from ddcos_lab.chaos.monitoring import Monitoring
from ddcos_lab.chaos.violations import Invariant, Violation

if TYPE_CHECKING:
    from ddcos_lab.chaos.world import ChaosFabric

_Pair = tuple[Endpoint, Endpoint]

_SAMPLES_TO_ALARM = 15
"""Of counters. The controller takes one a second in a small fabric, and fewer in a large one."""
_BURST = 4
"""Enough cells for every link of an NCP, so that loss on one link shows in each round."""
_BUSY_ROUND_SAMPLES = 2
_CALM_S = 30.0
"""So long after the last fault or repair, pings become this rare."""


class PingMesh:
    def __init__(self, world: "ChaosFabric") -> None:
        self._world = world
        self._pace = pace_for(len(world.fabric.boxes))
        self.limit_s = _SAMPLES_TO_ALARM * self._pace.counters_s
        """For how long pings may be lost with no alarm."""
        self.violations: list[Violation] = []
        self.disturbed_s = 0.0
        self._unexplained_since: dict[_Pair, float] = {}
        """The pairs that are losing pings, each with when that began or last had an alarm."""
        self._tenants: dict[str, list[Endpoint]] = {}
        for end in world.hosts.steady:
            self._tenants.setdefault(world.hosts.tenants[end], []).append(end)

    async def watch(self) -> None:
        """Telemetry is read only while pings are lost. A controller that had watched all along knows more."""
        world, monitoring, rounds, last_round_s = self._world, None, itertools.count(), 0.0
        while not self.violations:
            await asyncio.sleep(self._pace.counters_s)
            calm = world.now - self.disturbed_s > _CALM_S
            gap_s = _CALM_S if calm else _BUSY_ROUND_SAMPLES * self._pace.counters_s
            pairs = list(self._unexplained_since)
            if world.now - last_round_s >= gap_s:
                pairs, last_round_s = list(dict.fromkeys([*pairs, *self._ring(next(rounds))])), world.now
            await asyncio.gather(*map(self._probe, pairs))
            if self._unexplained_since:
                monitoring = monitoring or Monitoring(world, self._pace)
                await self._judge(await monitoring.alarms(), calm)
            if not self._unexplained_since:
                monitoring = None

    def _ring(self, turn: int) -> Iterator[_Pair]:
        """Each host with one other of its tenant, and in the next turn with the next."""
        for ends in self._tenants.values():
            if len(ends) > 1:
                step = turn % (len(ends) - 1) + 1
                yield from {
                    (min(pair), max(pair)): None for pair in zip(ends, ends[step:] + ends[:step], strict=True)
                }

    async def _probe(self, pair: _Pair) -> None:
        world, count = self._world, _BURST if pair in self._unexplained_since else 1
        sound = all(world.rack.lit(end) and not world.configs[end.box].drained for end in pair)
        if sound and await world.ping(*pair, count) < count:
            self._unexplained_since.setdefault(pair, world.now)
        else:
            self._unexplained_since.pop(pair, None)

    async def _judge(self, alarms: list[Alarm], calm: bool) -> None:
        now_s = self._world.now
        for pair, since_s in list(self._unexplained_since.items()):
            if self._awaits_audit(pair) or any(self._bears_on(alarm, pair) for alarm in alarms):
                self._unexplained_since[pair] = now_s
                if calm:
                    del self._unexplained_since[pair]  # until its next turn
            elif now_s - since_s > self.limit_s:
                if await self._world.answers_late(*pair, _BURST):
                    del self._unexplained_since[pair]
                    continue
                text = f"pings from {pair[0]} to {pair[1]} were lost from {since_s:.1f} s to {now_s:.1f} s"
                self.violations.append(Violation(Invariant.ALARMED, f"{text}, with no alarm on their way"))

    def _awaits_audit(self, pair: _Pair) -> bool:
        """No counter tells an erased route from a wrong address, or an erased way from a dead NCP."""
        world, own = self._world, {end.box for end in pair}
        ncp_out = any(not chip.in_service for chip in world.rack.chips.values() if chip.ncp)
        return any(
            box in own and world.now < until_s and (table is not Table.REACHABILITY or ncp_out)
            for (box, table), until_s in world.erased_until.items()
        )

    def _bears_on(self, alarm: Alarm, pair: _Pair) -> bool:
        """An alarm for some other host or NCP explains nothing, unless it is of cells being lost."""
        if alarm.kind in (PACKET_LOSS, LINK_ERRORS, CELLS_LOST):
            return True
        own, boxes = {end.box for end in pair}, self._world.fabric.boxes

        def on_the_way(resource: str) -> bool:
            box, _, port = resource.partition(":")
            if port.startswith("eth"):
                return Endpoint(box, port) in pair
            return box in own or (box in boxes and boxes[box].role is not Role.NCP)

        if alarm.resource.partition(":")[2] and Endpoint.parse(alarm.resource).is_fabric:
            return on_the_way(alarm.resource)
        return any(map(on_the_way, (alarm.resource, *alarm.affects)))
