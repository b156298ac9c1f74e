"""`Rack`: all of a lab's hardware, and everything that hands can do to it."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from ipaddress import ip_address
from typing import TypeVar

from ddcos.base.errors import BadInput
from ddcos.base.wording import counted
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.qos.headroom import CABLE_DELAY_S_PER_M
from ddcos.platform.model import Platform
from ddcos.sdk.chip import Chip
from ddcos_lab.hardware.box import VirtualBox
from ddcos_lab.hardware.chip.chip import VirtualChip
from ddcos_lab.hardware.clock import Clock
from ddcos_lab.hardware.fabric.links import UNPLUGGED, LinkEnd, VirtualCable
from ddcos_lab.hardware.faults import BoxFaults
from ddcos_lab.hardware.hosts.host import LabHost
from ddcos_lab.hardware.hosts.ping import PingResult, ping
from ddcos_lab.hardware.hosts.servers import Servers
from ddcos_lab.hardware.hosts.wire import HostCable, Sink, Tap
from ddcos_lab.hardware.optics import MOST_FADE_DB, FadingLaser
from ddcos_lab.hardware.world import FrameCounts, Interference, RackContext

FABRIC_CABLE_M = 30
SLOWEST_RATE_SCALE = 1e-6

End = str | Endpoint
_T = TypeVar("_T")


class _ByName(dict[str, _T]):
    def __missing__(self, name: str) -> _T:
        if f"{name}:chip1" in self:
            raise BadInput(f"{name} has several chips; name one, such as {name}:chip1")
        raise BadInput(f"the lab has no box {name!r}; `ddcos lab inventory` lists its boxes")


class Rack:
    def __init__(
        self,
        seed: int = 0,
        rate_scale: float = 1.0,
        learning: bool = False,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        """`learning` gives chips that learn reachability themselves and have no link messages.

        `rate_scale` slows every port and link and stretches every delay alike, so that thresholds in bytes
        keep their meaning.
        """
        if not SLOWEST_RATE_SCALE <= rate_scale <= 1:
            raise BadInput(f"a rate scale of {rate_scale:g} is out of range; use {SLOWEST_RATE_SCALE:g} to 1")
        self.clock = Clock(loop or asyncio.get_running_loop())
        self.boxes: dict[str, VirtualBox] = _ByName()
        self.chips: dict[str, VirtualChip] = _ByName()
        """A box's only chip has the box's name; others have such names as `ncf-1-1:chip2`."""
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
        rack = cls(
            seed,
            rate_scale,
            learning or any(box.platform.learns_reachability for box in fabric.boxes.values()),
        )
        rack.extend(fabric, serials)
        return rack

    def extend(self, fabric: Fabric, serials: Mapping[str, str] | None = None) -> None:
        """Adds the plan's missing boxes, powered on and blank, with their cables and hosts."""
        new = {name: box for name, box in fabric.boxes.items() if name not in self.boxes}
        for name, box in new.items():
            self.add_box(name, box.platform, (serials or {}).get(name))
        for cable in fabric.topology.cables() if new else ():
            if cable.lower.box in new or cable.upper.box in new:
                sides = ((self.boxes[end.box], end.port) for end in cable)
                lanes = ([box.links[link] for link in box.platform.links(port)] for box, port in sides)
                for lower, upper in zip(*lanes, strict=True):
                    if not (lower.far or upper.far):
                        _join(lower, upper, self._new_cable(FABRIC_CABLE_M))
        self.follow(fabric)

    def follow(self, fabric: Fabric) -> None:
        """Makes the hosts of the boxes that are here match a plan, and disturbs none that already does."""
        self.clock.sync()
        self._servers.follow(fabric, self.chips)

    @property
    def learning(self) -> bool:
        return self._world.learning

    def close(self) -> None:
        for chip in self.chips.values():
            if chip.session:
                chip.session.end("the lab has stopped")
        self.clock.close()

    # Boxes

    def session(self, chip: str) -> Chip:
        """A new session with a chip. It replaces the last one."""
        return self.chips[chip].open_session()

    def sessions(self, box: str) -> list[Chip]:
        return [self.session(chip.name) for chip in self.boxes[box].chips]

    def add_box(self, name: str, platform: Platform, serial: str | None = None) -> VirtualBox:
        if name in self.boxes:
            raise BadInput(f"the lab already has a box {name}; choose another name, or replace that box")
        box = self.boxes[name] = VirtualBox(self._world, name, platform, serial or f"LAB-{name.upper()}")
        self.chips.update({chip.name: chip for chip in box.chips})
        return box

    def remove_box(self, box: str) -> None:
        self._take_out(box)
        for chip in self.boxes.pop(box).chips:
            for end in chip.links:
                _part(end)
            self._servers.remove(chip)
            del self.chips[chip.name]

    def replace_box(self, box: str, serial: str) -> None:
        """Puts a blank, sound box of the same platform on the same cables."""
        self._take_out(box)
        self.boxes[box].serial = serial
        for chip in self.boxes[box].chips:
            chip.faults = BoxFaults(self._world.spoil)
        self.power_on(box)

    def power_off(self, box: str, chip: int | None = None) -> None:
        self._set_power(self.boxes[box], chip, False)

    def power_on(self, box: str, chip: int | None = None) -> None:
        self._set_power(self.boxes[box], chip, True)

    # Cables. A fabric port is a cage, a half or a link, and stands for each of its links.

    def cut(self, end: End) -> None:
        self._set_cut(end, True)

    def mend(self, end: End) -> None:
        """Also cures a one-way failure, bit errors, silent loss and faded lasers."""
        self._set_cut(end, False)

    def check_alike(self, first: End, second: End) -> None:
        """Refuses two fabric ports that do not take the same plug."""
        one, other = self._links(first), self._links(second)
        if len(one) != len(other):
            sizes = f"{first} has {counted(len(one), 'link')} and {second} has {len(other)}"
            raise BadInput(f"{sizes}; name two cages, two halves or two links")

    def plug(self, first: End, second: End, length_m: float = FABRIC_CABLE_M) -> None:
        """Joins any two fabric ports with a new cable, pulling out whatever was in them."""
        pairs = self._pairs(first, second, "plugged into")
        self._disturb()
        for ends in pairs:
            for end in ends:
                _part(end)
            _join(*ends, self._new_cable(length_m))

    def unplug(self, end: End) -> None:
        links = self._links(end)
        self._disturb()
        for link in links:
            _part(link)

    def swap(self, first: End, second: End) -> None:
        """Moves the plug in each of two fabric ports, or of two host ports, to the other."""
        if not _endpoint(first).is_fabric and not _endpoint(second).is_fabric:
            wires = self._wire(first), self._wire(second)
            self._disturb()
            self._servers.swap(*wires)
            return
        pairs = self._pairs(first, second, "swapped with")
        self._disturb()
        for one, other in pairs:
            if one.far is other:
                continue
            moves = (other, one.far, one.cable), (one, other.far, other.cable)
            _part(one)
            _part(other)
            for near, far, cable in moves:
                if far:
                    _join(near, far, cable)

    def fail_one_way(self, sending_end: End) -> None:
        """What this end sends is lost. Both ends keep carrier, and the far one reports no peer."""
        links = self._cabled(sending_end)
        self._disturb()
        for link in links:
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
        links = self._cabled(end)
        self._disturb()
        for link in links:
            link.set_ber(ber, one_way)

    def ber(self, end: End) -> float:
        if not _endpoint(end).is_fabric:
            return self._wire(end).ber
        return max(link.worst_ber for link in self._links(end))

    def age(self, end: End, fade_db: float, over_s: float = 0.0) -> None:
        """The lasers of a fabric port, or of the NIC on a host port, fade to so far below their best."""
        if not 0 <= fade_db <= MOST_FADE_DB:
            raise BadInput(f"a fade of {fade_db:g} dB is out of range; use 0 to {MOST_FADE_DB:g}, such as 4")
        senders = self._links(end) if _endpoint(end).is_fabric else [self._wire(end)]
        self._disturb()
        for sender in senders:
            (self._world.lasers.get(sender) or FadingLaser(sender)).fade(fade_db, over_s)

    def set_silent_loss(self, place: End, share: float) -> None:
        """This share of the data cells vanishes, unreported, in a fabric box or chip, or on a cable."""
        if not 0 <= share <= 1:
            raise BadInput(f"a share of {share:g} is out of range; use 0 to 1, such as 0.1")
        holders: list[BoxFaults] | list[VirtualCable]
        if (name := str(place)) in self.chips:
            holders = [self.chips[name].faults]
        elif ":" in name:
            holders = [link.cable for link in self._cabled(place)]
            self._world.path_cache.suspects.update(self._cabled(place))
        else:
            holders = [chip.faults for chip in self.boxes[name].chips]
        self._disturb()
        self._world.spoil()
        for holder in holders:
            holder.silent_loss = share

    def stay_busy(self, duration_s: float) -> None:
        """Keeps `idle` false for this long, after a fault that agents take time to notice."""
        self._world.hold(duration_s, lambda: None)

    def set_link_up_burst(self, end: End, errors: int) -> None:
        """Both ends of this cable see so many errors each time that it gains carrier."""
        for link in self._cabled(end):
            link.cable.link_up_errors = errors

    def cables(self, ends: Iterable[End]) -> dict[Endpoint, Endpoint]:
        """Where these ports' links lead, in the fewest names: near ends to far ends."""
        runs: dict[tuple[object, ...], list[LinkEnd]] = {}
        for link in (link for end in ends for link in self._links(end)):
            if link.far:
                cages = ((end.chip.box, end.port.partition(".")[0]) for end in (link, link.far))
                runs.setdefault((*cages, link.box_link - link.far.box_link), []).append(link)
        found: dict[Endpoint, Endpoint] = {}
        for links in runs.values():
            nears, fars = _shortest(links), _shortest([link.far for link in links if link.far])
            if [len(self._links(end)) for end in nears] != [len(self._links(end)) for end in fars]:
                nears = [_endpoint(link.name) for link in links]
                fars = [_endpoint(link.far.name) for link in links if link.far]
            found.update(zip(nears, fars, strict=True))
        return found

    def far_end(self, end: End) -> str | None:
        """A split cage has two, with a comma between."""
        return ", ".join(map(str, self.cables([end]).values())) or None

    def lit(self, end: End) -> bool:
        """Whether light could pass both ways on every link, whatever the tables say."""
        if not _endpoint(end).is_fabric:
            wire = self._wire(end)
            return wire.chip.powered and not wire.cut
        return all(map(_is_lit, self._links(end)))

    def links_in_service(self) -> int:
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

    def _set_power(self, box: VirtualBox, chip: int | None, on: bool) -> None:
        chips = box.chips if chip is None else [box.chip(chip)]
        self._disturb()
        box.powered = on or (chip is not None and box.powered)
        for each in chips:
            each.set_power(on)

    def _take_out(self, box: str) -> None:
        self.power_off(box)
        for chip in self.boxes[box].chips:
            if chip.session:
                chip.session.end("the box has been taken out")

    def _set_cut(self, end: End, cut: bool) -> None:
        if not _endpoint(end).is_fabric:
            wire = self._wire(end)
            self._disturb()
            wire.cut = cut
            wire.refresh()
            if not cut:
                self._renew(wire)
                self.set_ber(end, 0)
            return
        links = self._cabled(end)
        self._disturb()
        for link in links:
            link.cable.cut = cut
            if not cut and link.far:
                link.mute = link.far.mute = False
                link.cable.silent_loss = 0.0
                self._renew(link, link.far)
                link.set_ber(0)
            link.refresh()

    def _renew(self, *senders: LinkEnd | HostCable) -> None:
        for laser in filter(None, map(self._world.lasers.get, senders)):
            laser.fade(0, 0)

    def _new_cable(self, length_m: float) -> VirtualCable:
        return VirtualCable(length_m * CABLE_DELAY_S_PER_M * self._world.stretch)

    def _links(self, end: End) -> list[LinkEnd]:
        box, port = _endpoint(end)
        return self.boxes[box].port(port)

    def _cabled(self, end: End) -> list[LinkEnd]:
        if not (links := [link for link in self._links(end) if link.far]):
            raise BadInput(f"no cable is plugged into {end}; name a port that has one")
        return links

    def _pairs(self, first: End, second: End, verb: str) -> list[tuple[LinkEnd, LinkEnd]]:
        self.check_alike(first, second)
        pairs = list(zip(self._links(first), self._links(second), strict=True))
        if pairs[0][0] is pairs[0][1]:
            raise BadInput(f"{first} cannot be {verb} itself; name two ports")
        return pairs

    def _wire(self, end: End) -> HostCable:
        box, port = _endpoint(end)
        wires = self.boxes[box].chips[0].wires
        if port not in wires:
            hint = f"use one such as {box}:{next(iter(wires))}" if wires else "name a port of an NCP"
            raise BadInput(f"{box} has no host port {port!r}; {hint}")
        return wires[port]


def _endpoint(end: End) -> Endpoint:
    return end if isinstance(end, Endpoint) else Endpoint.parse(end)


def _shortest(links: list[LinkEnd]) -> list[Endpoint]:
    """Of links of one box."""
    box = links[0].chip.box
    return [
        Endpoint(box.name, port) for port in box.platform.layout.shortest(link.box_link for link in links)
    ]


def _is_lit(link: LinkEnd) -> bool:
    far = link.far
    if far is None or link.cable.cut or link.mute or far.mute:
        return False
    return link.chip.powered and far.chip.powered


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
