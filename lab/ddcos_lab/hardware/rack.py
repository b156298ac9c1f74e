"""`Rack`: all of a lab's hardware, and everything that hands can do to it."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping
from ipaddress import ip_address

from ddcos.base.errors import BadInput
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.qos.headroom import CABLE_DELAY_S_PER_M
from ddcos.platform.model import Platform
from ddcos.sdk.chip import Chip
from ddcos_lab.hardware.chip.chip import VirtualChip
from ddcos_lab.hardware.clock import Clock
from ddcos_lab.hardware.fabric.links import UNPLUGGED, LinkEnd, VirtualCable
from ddcos_lab.hardware.faults import BoxFaults
from ddcos_lab.hardware.hosts.host import LabHost
from ddcos_lab.hardware.hosts.ping import PingResult, ping
from ddcos_lab.hardware.hosts.servers import Servers
from ddcos_lab.hardware.hosts.wire import HostCable, Sink, Tap
from ddcos_lab.hardware.world import FrameCounts, Interference, RackContext

FABRIC_CABLE_M = 30
SLOWEST_RATE_SCALE = 1e-6

End = str | Endpoint


class _Chips(dict[str, VirtualChip]):
    def __missing__(self, name: str) -> VirtualChip:
        raise BadInput(f"the lab has no box {name!r}; `ddcos lab inventory` lists its boxes")


class Rack:
    def __init__(
        self,
        seed: int = 0,
        rate_scale: float = 1.0,
        learning: bool = False,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        """`learning` gives chips that learn reachability themselves and have no link messages."""
        if not SLOWEST_RATE_SCALE <= rate_scale <= 1:
            raise BadInput(f"a rate scale of {rate_scale:g} is out of range; use {SLOWEST_RATE_SCALE:g} to 1")
        self.clock = Clock(loop or asyncio.get_running_loop())
        self.chips: dict[str, VirtualChip] = _Chips()
        self.last_fault_at = self.clock.loop.time()
        self._world = RackContext(self.clock, seed, rate_scale, learning)
        self._servers = Servers()

    @classmethod
    def from_fabric(
        cls,
        fabric: Fabric,
        seed: int = 0,
        rate_scale: float = 1.0,
        learning: bool = False,
        serials: Mapping[str, str] | None = None,
    ) -> "Rack":
        rack = cls(seed, rate_scale, learning)
        rack.extend(fabric, serials)
        return rack

    def extend(self, fabric: Fabric, serials: Mapping[str, str] | None = None) -> None:
        """Adds the plan's missing boxes, powered on and blank, with their cables and hosts."""
        new = {name: box for name, box in fabric.boxes.items() if name not in self.chips}
        for name, box in new.items():
            self.add_box(name, box.platform, (serials or {}).get(name))
        for lower, upper in fabric.topology.cables() if new else ():
            if lower.box in new or upper.box in new:
                ends = self.chips[lower.box].links[lower.link], self.chips[upper.box].links[upper.link]
                if not (ends[0].far or ends[1].far):
                    _join(*ends, self._new_cable(FABRIC_CABLE_M))
        self.follow(fabric)

    def follow(self, fabric: Fabric) -> None:
        """Makes the hosts of the boxes that are here match a plan, and disturbs none that already does."""
        self.clock.sync()
        self._servers.follow(fabric, self.chips)

    def close(self) -> None:
        for chip in self.chips.values():
            if chip.session:
                chip.session.end("the lab has stopped")
        self.clock.close()

    # Boxes

    def session(self, box: str) -> Chip:
        """A new session with a box's chip. It replaces the last one."""
        return self.chips[box].open_session()

    def add_box(self, name: str, platform: Platform, serial: str | None = None) -> VirtualChip:
        if name in self.chips:
            raise BadInput(f"the lab already has a box {name}; choose another name, or replace that box")
        chip = self.chips[name] = VirtualChip(self._world, name, platform, serial or f"LAB-{name.upper()}")
        return chip

    def remove_box(self, box: str) -> None:
        chip = self.chips[box]
        self._take_out(chip)
        for end in chip.links:
            _part(end)
        self._servers.remove(chip)
        del self.chips[box]

    def replace_box(self, box: str, serial: str) -> None:
        """Puts a blank, sound box of the same platform on the same cables."""
        chip = self.chips[box]
        self._take_out(chip)
        chip.serial, chip.faults = serial, BoxFaults(self._world.spoil)
        chip.set_power(True)

    def power_off(self, box: str) -> None:
        self._disturb()
        self.chips[box].set_power(False)

    def power_on(self, box: str) -> None:
        self._disturb()
        self.chips[box].set_power(True)

    # Cables

    def cut(self, end: End) -> None:
        self._set_cut(end, True)

    def mend(self, end: End) -> None:
        """Also cures a one-way failure, bit errors and silent loss."""
        self._set_cut(end, False)

    def plug(self, first: End, second: End, length_m: float = FABRIC_CABLE_M) -> None:
        """Joins any two fabric ports with a new cable, pulling out whatever was in them."""
        ends = self._link(first), self._link(second)
        if ends[0] is ends[1]:
            raise BadInput(f"{first} cannot be plugged into itself; name two ports")
        self._disturb()
        for end in ends:
            _part(end)
        _join(*ends, self._new_cable(length_m))

    def unplug(self, end: End) -> None:
        link = self._link(end)
        self._disturb()
        _part(link)

    def swap(self, first: End, second: End) -> None:
        """Moves the plug in each of two fabric ports, or of two host ports, to the other."""
        if not _endpoint(first).is_fabric and not _endpoint(second).is_fabric:
            wires = self._wire(first), self._wire(second)
            self._disturb()
            self._servers.swap(*wires)
            return
        one, other = self._link(first), self._link(second)
        if one is other:
            raise BadInput(f"{first} cannot be swapped with itself; name two ports")
        self._disturb()
        if one.far is other:
            return
        moves = (other, one.far, one.cable), (one, other.far, other.cable)
        _part(one)
        _part(other)
        for near, far, cable in moves:
            if far:
                _join(near, far, cable)

    def fail_one_way(self, sending_end: End) -> None:
        """What this end sends is lost. Both ends keep carrier, and the far one reports no peer."""
        link = self._cabled(sending_end)
        self._disturb()
        link.mute = True
        link.refresh()

    def set_ber(self, end: End, ber: float, one_way: bool = False) -> None:
        """On a fabric cable or a host's. `one_way` spoils only what this fabric port sends."""
        if not 0 <= ber <= 1:
            raise BadInput(f"a bit error rate of {ber:g} is out of range; use 0 to 1, such as 1e-6")
        if not _endpoint(end).is_fabric:
            wire = self._wire(end)
            self._disturb()
            if wire.port:
                wire.port.count_codewords()
            wire.ber = ber
            return
        link = self._cabled(end)
        self._disturb()
        link.set_ber(ber, one_way)

    def ber(self, end: End) -> float:
        return self._link(end).worst_ber if _endpoint(end).is_fabric else self._wire(end).ber

    def set_silent_loss(self, place: End, share: float) -> None:
        """This share of the data cells vanishes, unreported, in an NCF or spine, or on a port's cable."""
        if not 0 <= share <= 1:
            raise BadInput(f"a share of {share:g} is out of range; use 0 to 1, such as 0.1")
        holder = self._cabled(place).cable if ":" in str(place) else self.chips[str(place)].faults
        self._disturb()
        self._world.spoil()
        holder.silent_loss = share

    def stay_busy(self, duration_s: float) -> None:
        """Keeps `idle` false for this long, after a fault that agents take time to notice."""
        self._world.hold(duration_s, lambda: None)

    def set_link_up_burst(self, end: End, errors: int) -> None:
        """Both ends of this cable see so many errors each time that it gains carrier."""
        self._cabled(end).cable.link_up_errors = errors

    def far_end(self, end: End) -> str | None:
        far = self._link(end).far
        return far.name if far else None

    def lit(self, end: End) -> bool:
        """Whether light could pass both ways, whatever the tables say."""
        if not _endpoint(end).is_fabric:
            wire = self._wire(end)
            return wire.chip.powered and not wire.cut
        link = self._link(end)
        far = link.far
        if far is None or link.cable.cut or link.mute or far.mute:
            return False
        return link.chip.powered and far.chip.powered

    def cables_in_service(self) -> int:
        return sum(chip.in_service.bit_count() for chip in self.chips.values()) // 2

    # Hosts

    def host(self, end: End) -> LabHost:
        """The lab host on a port, even while something else is attached in its place."""
        return self._servers.host(self._wire(end))

    async def ping(
        self,
        source: End,
        destination: End,
        count: int = 1,
        size: int = 64,
        dscp: int = 0,
        version: int | None = None,
        interval_s: float = 0.0,
        timeout_s: float = 1.0,
    ) -> PingResult:
        """To the host on an endpoint, or to an address; over IPv4 if the source has it."""
        host = self.host(source)
        try:
            address = str(ip_address(str(destination)))
        except ValueError:
            address = self.host(destination).address(version or min(host.config.addresses, default=4))
        return await ping(host, address, count, size, dscp, interval_s, timeout_s)

    def attach(self, end: End, sink: Sink) -> HostCable:
        """Puts a source and sink of frames in the lab host's place, without the port going down."""
        wire = self._wire(end)
        self.clock.sync()
        wire.hand_to(sink)
        return wire

    def detach(self, end: End) -> None:
        self.attach(end, self.host(end))

    def tap(self, end: End, tap: Tap) -> Callable[[], None]:
        """Shows every frame on a host port's cable, until the result is called."""
        wire = self._wire(end)
        wire.taps += (tap,)

        def remove() -> None:
            wire.taps = tuple(each for each in wire.taps if each is not tap)

        return remove

    # Observation

    @property
    def idle(self) -> bool:
        """No message, event or host announcement is pending. Data traffic does not count."""
        return self._world.pending == 0

    @property
    def last_write_at(self) -> float:
        """In the loop's time, like `last_fault_at`; 0 before the first write."""
        return max((chip.last_write_at or 0.0 for chip in self.chips.values()), default=0.0)

    @property
    def messages(self) -> Counter[str]:
        """Link and in-band messages that have been carried."""
        return self._world.messages

    @property
    def interference(self) -> Interference | None:
        return self._world.interference

    @interference.setter
    def interference(self, interference: Interference | None) -> None:
        self._world.interference = interference

    def mishaps(self) -> Counter[str]:
        """Frames that lab hosts found misdelivered, corrupted, duplicated or reordered. None should be."""
        return self._world.mishaps.copy()

    def ledger(self) -> FrameCounts:
        world = self._world
        queued = sum(chip.pipeline.queued_frames for chip in self.chips.values() if chip.pipeline)
        return FrameCounts(
            world.frames_in, world.frames_out, queued + world.frames_in_fabric, dict(world.dropped)
        )

    def _disturb(self) -> None:
        self.clock.sync()
        self._world.changes += 1
        self._world.path_cache.forget()
        self.last_fault_at = self.clock.loop.time()

    def _take_out(self, chip: VirtualChip) -> None:
        self.power_off(chip.name)
        if chip.session:
            chip.session.end("the box has been taken out")

    def _set_cut(self, end: End, cut: bool) -> None:
        if not _endpoint(end).is_fabric:
            wire = self._wire(end)
            self._disturb()
            wire.cut = cut
            wire.refresh()
            if not cut:
                self.set_ber(end, 0)
            return
        link = self._cabled(end)
        self._disturb()
        link.cable.cut = cut
        if not cut and link.far:
            link.mute = link.far.mute = False
            link.cable.silent_loss = 0.0
            link.set_ber(0)
        link.refresh()

    def _new_cable(self, length_m: float) -> VirtualCable:
        return VirtualCable(length_m * CABLE_DELAY_S_PER_M * self._world.stretch)

    def _link(self, end: End) -> LinkEnd:
        box, port = _endpoint(end)
        links, number = self.chips[box].links, port.removeprefix("fab")
        if number == port or not (number.isdecimal() and len(number) < 6 and 1 <= int(number) <= len(links)):
            raise BadInput(f"{box} has no fabric port {port!r}; use fab1 to fab{len(links)}")
        return links[int(number) - 1]

    def _cabled(self, end: End) -> LinkEnd:
        link = self._link(end)
        if link.far is None:
            raise BadInput(f"no cable is plugged into {link.name}; name a port that has one")
        return link

    def _wire(self, end: End) -> HostCable:
        box, port = _endpoint(end)
        wires = self.chips[box].wires
        if port not in wires:
            hint = f"use one such as {box}:{next(iter(wires))}" if wires else "name a port of an NCP"
            raise BadInput(f"{box} has no host port {port!r}; {hint}")
        return wires[port]


def _endpoint(end: End) -> Endpoint:
    return end if isinstance(end, Endpoint) else Endpoint.parse(end)


def _join(first: LinkEnd, second: LinkEnd, cable: VirtualCable) -> None:
    first.far, second.far = second, first
    first.cable = second.cable = cable
    first.refresh()


def _part(link: LinkEnd) -> None:
    if far := link.far:
        link.far = far.far = None
        for end in (link, far):
            end.cable, end.mute = UNPLUGGED, False
            end.refresh()
