"""The faults that a chaos run draws from. Each takes the parts that it needs, and says how to heal."""

import asyncio
import inspect
import random
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple, TypeVar

from ddcos.base.wording import routing_table
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.topology import PlannedCable
from ddcos.sdk.tables import DEFAULT_VRF, Table, Write
from ddcos_lab.chaos.hosts import EXTRA_TENANTS
from ddcos_lab.chaos.isolation import IN_FLIGHT_S
from ddcos_lab.chaos.world import ChaosFabric

_T = TypeVar("_T")
Heal = Callable[[], Awaitable[object] | None]

_MESSAGES_PER_CABLE = 500
_PROBES_PER_NCP = 200_000
"""Searches for lost cells are bounded by their back-off, at about a hundred probes a second."""
_FLAP_PERIODS_S = (0.0005, 0.001, 0.002, 0.1, 0.9, 1.0, 1.1, 5.0)
"""Around each of the protocols' timers."""


class Injected(NamedTuple):
    text: str
    parts: tuple[object, ...] = ()
    """What no other fault may touch until this one is healed."""
    heal: Heal | None = None
    may_last: bool = False
    """Whether the fabric must converge even if it is never healed."""

    async def mend(self) -> None:
        if self.heal and inspect.isawaitable(healing := self.heal()):
            await healing


class NothingFree(Exception):
    """Other faults hold every part that this one could use."""


class FaultInjector:
    def __init__(self, world: ChaosFabric, chance: random.Random) -> None:
        self._world = world
        self._rack = world.rack
        self._chance = chance
        self._cables = list(world.fabric.topology.cables())
        self._ncps = [box.name for box in world.fabric.topology.ncps]
        self.held: set[object] = set()
        self._delays: list[Callable[[str, str, list[float]], list[float]]] = []
        self._messages_left = (
            _MESSAGES_PER_CABLE * len(self._cables) + _PROBES_PER_NCP * len(self._ncps) * world.learning
        )
        self._rack.interference = self._interfere
        self.kinds: dict[str, Callable[[], Awaitable[Injected]]] = {
            "cut": self._cut,
            "partition": self._partition,
            "one-way": self._one_way,
            "flap": self._flap,
            "swap": self._swap,
            "errors": self._errors,
            "power": self._power,
            "crash": self._crash,
            "drain": self._drain,
            "lossy-messages": self._lossy_messages,
            "stall": self._stall,
            "failed-write": self._failed_write,
            "corrupt-entry": self._corrupt_entry,
            "record-change": self._record_change,
            "host-down": self._host_down,
            "squeeze": self._squeeze,
            "tenant-change": self._tenant_change,
            "silent-loss": self._silent_loss,
        }
        if world.fabric.topology.links_per_cage > 1:
            self.kinds |= {"lane": self._lane, "cage": self._cage, "chip": self._chip, "laser": self._laser}

    @property
    def flooded(self) -> bool:
        """Whether messages have bred without bound. All are then lost, so that the run can end."""
        return self._messages_left < 0

    def pick(self, candidates: Iterable[_T]) -> _T:
        free = [candidate for candidate in candidates if candidate not in self.held]
        if not free:
            raise NothingFree
        return self._chance.choice(free)

    def _bundle(self) -> list[PlannedCable]:
        """One cable, several that run side by side, or all that do."""
        first = self.pick(self._cables)
        boxes = first.lower.box, first.upper.box
        bundle = [c for c in self._cables if (c.lower.box, c.upper.box) == boxes and c not in self.held]
        return self._chance.sample(
            bundle, self._chance.choice([1, self._chance.randint(1, len(bundle)), len(bundle)])
        )

    def _damage(
        self, verb: str, cables: list[PlannedCable], damage: Callable[[PlannedCable], None]
    ) -> Injected:
        def mend() -> None:
            for cable in cables:
                self._rack.mend(str(cable.lower))

        for cable in cables:
            damage(cable)
        return Injected(f"{verb} {_names(cables)}", tuple(cables), mend, may_last=True)

    async def _cut(self) -> Injected:
        return self._damage("cut", self._bundle(), lambda cable: self._rack.cut(str(cable.lower)))

    async def _partition(self) -> Injected:
        side = {box for box in self._world.fabric.boxes if self._chance.random() < 0.5}
        between = [
            c for c in self._cables if (c.lower.box in side) != (c.upper.box in side) and c not in self.held
        ]
        if not between:
            raise NothingFree
        return self._damage("partition, cutting", between, lambda cable: self._rack.cut(str(cable.lower)))

    async def _one_way(self) -> Injected:
        sender = self._chance.randrange(2)
        return self._damage(
            "one-way", self._bundle(), lambda cable: self._rack.fail_one_way(str(cable[sender]))
        )

    async def _flap(self) -> Injected:
        cable, period_s = self.pick(self._cables), self._chance.choice(_FLAP_PERIODS_S)

        async def flap() -> None:
            for _ in range(20):
                for step in (self._rack.cut, self._rack.mend):
                    step(str(cable.lower))
                    await asyncio.sleep(period_s / 2)

        def heal() -> None:
            task.cancel()
            self._rack.mend(str(cable.lower))

        task = asyncio.create_task(flap())
        return Injected(f"flap {cable.lower} every {period_s:g} s", (cable,), heal)

    async def _swap(self) -> Injected:
        """Any two plugs, so loops and NCP-to-NCP cables arise too."""
        first = self.pick(self._cables)
        width = len(self._lanes(first))
        second = self.pick(
            cable for cable in self._cables if cable != first and len(self._lanes(cable)) == width
        )
        ends = str(self._chance.choice(first)), str(self._chance.choice(second))
        self._rack.swap(*ends)
        return Injected(
            f"swap {ends[0]} and {ends[1]}", (first, second), lambda: self._rack.swap(*ends), True
        )

    def _lanes(self, cable: PlannedCable) -> list[PlannedCable]:
        """Each of its links, as if that were a cable."""
        return list(map(PlannedCable, *map(self._world.fabric.topology.link_ends, cable)))

    async def _lane(self) -> Injected:
        """One to three links of a cable fail, and the rest must not notice."""
        cable, chance = self.pick(self._cables), self._chance
        lanes, sender = chance.sample(self._lanes(cable), chance.choice([1, 1, 2, 3])), chance.randrange(2)
        match chance.randrange(4):
            case 0:
                fault = self._damage("cut", lanes, lambda lane: self._rack.cut(lane.lower))
            case 1:
                fault = self._damage("one-way", lanes, lambda lane: self._rack.fail_one_way(lane[sender]))
            case 2:
                fault = self._spoil(lanes)
            case _:
                fault = await self._drain_one(self.pick([str(lanes[0][sender])]))
        return fault._replace(parts=(*fault.parts, cable))

    async def _cage(self) -> Injected:
        """An optic dies, or has errors on every lane. That takes both cables of a split cage."""
        box, port = self._chance.choice(self.pick(self._cables))
        cage = Endpoint(box, port.partition("/")[0])
        cables = [c for c in self._cables if any((end.box, end.port.partition("/")[0]) == cage for end in c)]
        if not self.held.isdisjoint(cables):
            raise NothingFree
        if self._chance.random() < 0.3:
            return self._spoil(cables)
        return self._damage(
            f"fail the optic in {cage}, for", cables, lambda cable: self._rack.cut(cable.lower)
        )

    async def _chip(self) -> Injected:
        """One chip of a box dies. Its agent and its other chip go on."""
        box = self.pick(name for name, box in self._world.fabric.boxes.items() if box.platform.chips > 1)
        chip = self._chance.choice(self._rack.boxes[box].chips)
        self._rack.power_off(box, chip.number)
        return Injected(f"power off {chip.name}", (box,), lambda: self._rack.power_on(box, chip.number), True)

    async def _laser(self) -> Injected:
        """A laser fades until cells are lost, which only the far end sees."""
        cable = self.pick(self._cables)
        end = self._chance.choice(self._chance.choice([cable, *self._lanes(cable)]))
        self._rack.age(end, fade_db := self._chance.choice([4, 7.5]), self._chance.choice([0, 20]))
        return Injected(f"fade {end} by {fade_db} dB", (cable,), lambda: self._rack.age(end, 0))

    async def _errors(self) -> Injected:
        return self._spoil(self._bundle())

    def _spoil(self, cables: list[PlannedCable]) -> Injected:
        ends = [str(lane.lower) for cable in cables for lane in self._lanes(cable)]

        def set_ber(ber: float) -> None:
            for end in ends:
                self._rack.set_ber(end, ber)
            (self._world.rx_errors.update if ber else self._world.rx_errors.difference_update)(ends)

        set_ber(self._chance.choice([1e-7, 1e-4]))
        return Injected(f"bit errors on {_names(cables)}", tuple(cables), lambda: set_ber(0), may_last=True)

    async def _silent_loss(self) -> Injected:
        """Cells vanish in a chip or on a cable, and no chip reports it."""
        cable = self.pick(self._cables)
        chips = self._world.fabric.boxes[cable.upper.box].chips
        place = self.pick([cable.upper.box, str(cable.lower)])
        share, part = self._chance.choice([0.3, 1.0]), cable if ":" in place else place
        if len(chips) > 1 and ":" not in place:
            place = self._chance.choice([place, *chips])
        self._rack.set_silent_loss(place, share)
        text = f"lose {share:.0%} of the cells at {place}, unreported"
        return Injected(text, (part,), lambda: self._rack.set_silent_loss(place, 0))

    async def _power(self) -> Injected:
        box = self.pick(self._world.fabric.boxes)
        await self._world.power_off(box)
        return Injected(f"power off {box}", (box,), lambda: self._world.power_on(box), may_last=True)

    async def _crash(self) -> Injected:
        """The agent dies part of the way through the writes that a cut cable causes."""
        cable = self.pick(c for c in self._cables if not self.held & {c.lower.box, c.upper.box})
        end, writes = self._chance.choice(self._lanes(cable)[-1]), self._chance.randrange(6)
        box, faults = end.box, self._world.end(end).chip.faults
        faults.stop_after(writes)
        self._rack.cut(str(cable.lower))
        await asyncio.sleep(self._chance.choice([0, 0.0005, 0.01]))
        await self._world.stop_agent(box)
        faults.stop_after(None)
        self._rack.mend(str(cable.lower))
        text = f"crash the agent of {box} within {writes} writes of a flap of {cable.lower}"
        return Injected(text, (box,), lambda: self._world.start_agent(box), may_last=True)

    async def _drain(self) -> Injected:
        end = self._chance.choice(self.pick(self._cables))
        return await self._drain_one(self.pick([end.box if self._chance.random() < 0.4 else str(end)]))

    async def _drain_one(self, target: str) -> Injected:
        async def undrain() -> None:
            while not await self._world.drain(target, False):
                await asyncio.sleep(0.1)

        await self._world.drain(target)
        return Injected(f"drain {target}", (target,), undrain, may_last=True)

    async def _squeeze(self) -> Injected:
        """One of a box's upper neighbours is drained, and most of its other uplinks get errors."""
        lower, upper = (end.box for end in self.pick(c for c in self._cables if c.upper.box not in self.held))
        others = [
            c for c in self._cables if c.lower.box == lower and c.upper.box != upper and c not in self.held
        ]
        if not others:
            raise NothingFree
        drain = await self._drain_one(upper)
        errors = self._spoil(
            self._chance.sample(others, self._chance.randint(len(others) // 2 + 1, len(others)))
        )

        async def heal() -> None:
            await drain.mend()
            await errors.mend()

        return Injected(f"{drain.text}, and {errors.text}", drain.parts + errors.parts, heal, may_last=True)

    def _interfere(self, kind: str, source: str, destination: str) -> list[float]:
        self._messages_left -= kind != "credit"
        if self.flooded:
            return []
        copies = [0.0]
        for rule in self._delays:
            copies = rule(source, destination, copies)
        return copies

    def _with_rule(self, text: str, rule: Callable[[str, str, list[float]], list[float]]) -> Injected:
        self._delays.append(rule)
        return Injected(text, heal=lambda: self._delays.remove(rule))

    async def _lossy_messages(self) -> Injected:
        chance = self._chance
        loss, longest_s = chance.choice([0.05, 0.3, 0.9]), chance.choice([0.002, 0.5, 5.0])

        def rule(_source: str, _destination: str, copies: list[float]) -> list[float]:
            copies = copies + copies[:1] if chance.random() < 0.2 else copies
            return [delay + chance.uniform(0, longest_s) for delay in copies if chance.random() >= loss]

        return self._with_rule(
            f"lose {loss:.0%} of messages, duplicate some, delay up to {longest_s:g} s", rule
        )

    async def _stall(self) -> Injected:
        """One box's messages are held, then released in any order."""
        box = self._chance.choice(list(self._world.fabric.boxes))
        until = self._world.now + self._chance.uniform(1, 30)

        def rule(source: str, destination: str, copies: list[float]) -> list[float]:
            if box not in (source, destination) or self._world.now > until:
                return copies
            return [delay + until - self._world.now + self._chance.random() for delay in copies]

        return self._with_rule(f"stall the messages of {box} until {until:.1f} s", rule)

    async def _failed_write(self) -> Injected:
        box = self._chance.choice(list(self._world.fabric.topology.chips))
        faults = self._rack.chips[box].faults
        faults.fail_write(self._chance.randrange(4), self._chance.randint(1, 5))
        return Injected(f"fail some of the next writes on {box}", heal=lambda: faults.fail_write(0, 0))

    async def _corrupt_entry(self) -> Injected:
        box = self.pick(name for name in self._world.agents if self._rack.chips[name].powered)
        chip = self._rack.chips[box]
        tables = (Table.REACHABILITY, Table.INBAND_PORTS, Table.NEIGHBORS, Table.FIB)
        table, key = self.pick((table, key) for table in tables for key in chip.tables[table])
        chip.corrupt(Write(table, key, None))
        self._world.erased_until[box, table] = (
            self._world.now + self._world.configs[chip.box.name].timers.audit_s
        )
        return Injected(f"erase {table} {key} on {box}")

    async def _record_change(self) -> Injected:
        """Several changes in quick succession, so that old and new records race."""
        box = self.pick(ncp for ncp in self._ncps if ncp in self._world.agents)
        for _ in range(self._chance.randint(1, 3)):
            *_, last = self._world.configs[box].ports.values()
            # A change that is undone would raise the MTU again, and read as an older record.
            self._rack.chips[box].faults.fail_write(0, 0)
            await self._world.change_port(Endpoint(box, last.name), mtu=last.mtu - 1)
            await asyncio.sleep(self._chance.choice([0, 1.1]))
        return Injected(f"change the record of {box}")

    async def _host_down(self) -> Injected:
        end = self.pick(self._world.hosts.unplugged_by_faults)
        self._rack.cut(end)
        return Injected(f"unplug the host on {end}", (end,), lambda: self._rack.mend(end), may_last=True)

    async def _tenant_change(self) -> Injected:
        """Hosts of every tenant then try it, both ways, while the other NCPs still hold the old record."""
        world, hosts = self._world, self._world.hosts
        routed = {
            r.system_port for c in world.configs.values() for part in c.static_routes.values() for r in part
        }
        end = self.pick(
            end
            for end in hosts.moved_by_faults
            if end.box in world.agents and world.configs[end.box].ports[end.port].system_port not in routed
        )
        others = {DEFAULT_VRF, *EXTRA_TENANTS, *(hosts.tenants[each] for each in hosts.steady)}
        tenant = self._chance.choice(sorted(others - {hosts.tenants[end]}))
        self._rack.chips[end.box].faults.fail_write(0, 0)
        if not await world.change_port(end, vrf=tenant):
            raise NothingFree
        hosts.move(end, tenant, world.now)
        await asyncio.sleep(IN_FLIGHT_S)
        pairs = [pair for other in hosts.steady for pair in ((end, other), (other, end))]
        await asyncio.gather(*(world.ping(*pair, 1) for pair in pairs))
        return Injected(f"move {end} to {routing_table(tenant)}")


def _names(cables: list[PlannedCable]) -> str:
    ends = [str(cable.lower) for cable in cables]
    return " ".join(ends) if len(ends) <= 3 else f"{ends[0]} and {len(ends) - 1} more"
