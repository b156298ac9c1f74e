"""Takes a fabric's cables from a list, which may be that of a whole site, and counts the rest."""

import re
from collections import defaultdict

from ddcos.base.errors import BadInput
from ddcos.base.wording import counted, quoted, some
from ddcos.documents.problems import Malformed
from ddcos.fabric.cabling.cables import CableList
from ddcos.fabric.cabling.panels import Jack, Panels
from ddcos.fabric.cabling.rows import End, Strand, read_strands
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.places import HostName
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.port_layout import OtherBreakout
from ddcos.fabric.plan.sites import may_be_box, own_site, without_tag
from ddcos.fabric.plan.topology import PlannedBox, PlannedCable
from ddcos.platform.port_names import host_lane, is_fabric_port
from ddcos.sheets import Row, refuse_rows

_DATA_PORT = re.compile(r"fab.*|eth(?!0$)(ernet)?[ -]?[0-9].*", re.IGNORECASE)
_FABRIC_PORT = re.compile(r"fab[0-9]+([/.][0-9]+)?", re.IGNORECASE)
_PASSIVE_KINDS = ("dcim.frontport", "dcim.rearport", "circuits.circuittermination")
_HOST_NAME = re.compile(r"[\w.-]+")
_PANEL_LIKE_PORT = re.compile(r"(port|[a-oq-z])?[ -]?[0-9]+([-/.][0-9]+)?[ab]?", re.IGNORECASE)

_UNFOLLOWED = "the list does not show the far end of {count} into a panel or circuit, at {names}"
_LEFT_TO_INTENT = _UNFOLLOWED + "; the intent stands in for it"
_LEFT_OUT = _UNFOLLOWED + "; that is left out"
_SEEMS_TO_DIFFER = (
    "the list differs from the intent at {names}, if its panels and fan-out cables are wired in order;"
    " the intent stands in for it"
)
_OTHER_HOST = "the list differs from the intent on the host at {names}"
_LOOSE = "left out: {count} with nothing at the other end, at {names}"
_OTHER_BREAKOUT = "left out: {count} at {names}, where the list and the intent differ on the breakout"
_OTHER_BOXES = "left out: the cables of {names}, which the intent lacks"


def read_cables(data: bytes, name: str, fabric: Fabric, site: str | None = None) -> CableList:
    """Raises `BadInput` that names the bad rows. `fabric` says which boxes and ports exist."""
    strands = read_strands(data, name)
    devices = (
        (fabric.hostnames.slot(without_tag(end.device)), end.site) for strand in strands for end in strand[:2]
    )
    reader = _Reader(fabric, strands, own_site(devices, site, fabric.name, name))
    cables = reader.read()
    if not (cables.fabric or cables.hosts):
        example = fabric.hostnames.of(fabric.topology.ncps[0].name)
        why = cables.notes[0] if cables.notes else f"its boxes have names such as {example}"
        raise BadInput(f"{name}: lists no cable of this fabric; {why}")
    return cables


def _jack(end: End) -> Jack:
    return Jack(end.site, end.device.lower(), without_tag(end.port).lower())


class _Reader:
    """What the list says outright comes first. What is inferred from it yields to that and to the intent."""

    def __init__(self, fabric: Fabric, strands: list[Strand], site: str | None) -> None:
        self._fabric = fabric
        self._site = site
        self._rows = {strand.row.place for strand in strands}
        self._strands = [s for s in strands if s.row.cells.get("status", "").lower() != "decommissioning"]
        self._ends = {_jack(end): end for strand in self._strands for end in strand[:2]}
        self._cables = CableList()
        self._taken: dict[object, tuple[str, Row]] = {}
        self._inferred: dict[Endpoint, tuple[End | None, Row]] = {}
        self._notes: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._tags: dict[str, str] = {}
        passive = {_jack(end) for end in self._ends.values() if end.kind in _PASSIVE_KINDS}
        self._patched: set[tuple[str, str]] = set()
        """Each server's NIC that the list cables to something other than a box."""
        for near, far in (pair for a, b, *_ in self._strands for pair in ((a, b), (b, a))):
            if self._box(near) and not self._box(far) and _FABRIC_PORT.fullmatch(without_tag(near.port)):
                passive.add(_jack(far))
            elif not self._box(far):
                self._patched.add(HostName.parse(self._host(near))[::2])
        pairs = ((_jack(strand.a), _jack(strand.b)) for strand in self._strands)
        self._panels = Panels(pairs, passive, self._is_known)

    def read(self) -> CableList:
        problems: dict[str, tuple[Row, str]] = {}
        for strand in self._strands:
            try:
                if self._add(strand):
                    self._rows.discard(strand.row.place)
            except Malformed as problem:
                problems.setdefault(strand.row.place, (strand.row, problem.reason))
        refuse_rows(list(problems.values()))
        for near, (far, row) in self._inferred.items():
            self._settle(near, far, row)
        self._cables.ignored = len(self._rows)
        self._cables.notes = [
            note.format(count=counted(len(names), "cable"), names=some(list(names)))
            for note, names in self._notes.items()
        ]
        return self._cables

    def _box(self, end: End) -> PlannedBox | None:
        is_here = self._site is None or end.site in ("", self._site)
        return self._fabric.topology.find_box(without_tag(end.device)) if is_here else None

    def _is_known(self, device: str) -> bool:
        name = without_tag(device)
        return bool(self._fabric.topology.find_box(name)) or self._fabric.names.has_host(name)

    def _is_ours(self, end: End) -> bool:
        """A fabric or host port of a box, unlike its power, console and management ports."""
        is_data = end.kind in ("", "dcim.interface") and _DATA_PORT.fullmatch(without_tag(end.port))
        return bool(self._box(end) and (is_data or not end.port))

    def _host(self, end: End) -> str:
        written = f"{end.device}:{end.port}".removesuffix(":")
        if "(" not in written or self._fabric.names.has_host(written):
            return written
        return f"{without_tag(end.device)}:{without_tag(end.port)}".removesuffix(":")

    def _endpoint(self, end: End, leg: int | None = None) -> Endpoint:
        """The legs of a fan-out cable in a broken-out cage are its channels."""
        if not end.port:
            raise Malformed("an end lacks its box or its port; fill in both ends")
        name = without_tag(end.device)
        if (
            name != end.device
            and self._tags.setdefault(name.lower(), end.device).lower() != end.device.lower()
        ):
            twins = f"{quoted(end.device)} and {quoted(self._tags[name.lower()])} are two devices"
            raise Malformed(f"{twins}; export one site, or add the columns Site A and Site B")
        box, port = self._fabric.topology.box(name).name, without_tag(end.port).lower()
        if not is_fabric_port(port) and host_lane(port) is None:
            raise Malformed(f"{box} has no port {quoted(end.port)}; write one such as fab1 or eth1")
        text = f"{box}:{port}"
        if is_fabric_port(port):
            return self._cable_end(self._fabric.endpoint(text), leg)
        if leg is None:
            return self._fabric.endpoint(text)
        ends = self._fabric.names.ends([text])
        return ends[leg % len(ends)]

    def _cable_end(self, port: Endpoint, leg: int | None) -> Endpoint:
        """A list may have a row for each link of a cable, or one fan-out for a split cage's two."""
        topology = self._fabric.topology
        ends = list(dict.fromkeys(map(topology.cable_end, topology.link_ends(port))))
        if len(ends) > 1 and leg is None:
            raise Malformed(f"{port} is split, and takes two cables; write {ends[0].port} or {ends[1].port}")
        return ends[(leg or 0) % len(ends)]

    def _add(self, strand: Strand) -> bool:
        """False for a cable that is not the fabric's."""
        a, b, row, leg = strand
        status = row.cells.get("status", "").lower()
        if not status and any(not end.device and _DATA_PORT.fullmatch(end.port) for end in (a, b)):
            raise Malformed("an end lacks its box; fill in both ends")
        near, far = (a, b) if self._is_ours(a) else (b, a)
        lacking = [without_tag(end.device) for end in (a, b) if self._is_lacking(end)]
        if lacking and not status:  # a list that was typed, where it is likelier a slip
            self._fabric.topology.box(lacking[0])
        for box, nic in ((a, b), (b, a)):
            if not status and self._box(box) and nic.port and self._fabric.names.has_host(self._host(nic)):
                self._endpoint(box, leg)  # a planned NIC's cable is ours, however its port is spelt
        if not self._is_ours(near) or (lacking and status == "planned"):
            if status != "planned":
                for name in lacking:
                    self._notes[_OTHER_BOXES][name] = None
            return False
        try:
            port = self._endpoint(near, leg)
        except OtherBreakout:
            if not status:
                raise
            self._notes[_OTHER_BREAKOUT][self._host(near)] = None
            return True
        if not far.device:
            if not status:
                raise Malformed("an end lacks its box or its port; fill in both ends")
            self._notes[_LOOSE][str(port)] = None
        elif self._box(far) and not self._is_ours(far) and not port.is_fabric:
            return False
        elif self._box(far) or lacking or _FABRIC_PORT.fullmatch(without_tag(far.port)):
            self._add_between_boxes(port, far, strand)
        elif port.is_fabric or self._panels.is_panel(_jack(near), _jack(far)):
            last = self._panels.follow(_jack(near), _jack(far))
            self._inferred.setdefault(port, (last and self._ends[last], row))
        elif leg is not None:
            self._inferred.setdefault(port, (far, row))
        else:
            self._add_host(port, far, row)
        return True

    def _is_lacking(self, end: End) -> bool:
        """A box of this site that the intent does not have. Other equipment may be called `spine-1-1` too."""
        name, port = without_tag(end.device).lower(), without_tag(end.port)
        if not may_be_box(name) or self._box(end) or (self._site and end.site not in ("", self._site)):
            return False
        return bool(_FABRIC_PORT.fullmatch(port) or (name.startswith("ncp") and _DATA_PORT.fullmatch(port)))

    def _add_between_boxes(self, port: Endpoint, far: End, strand: Strand) -> None:
        other = self._endpoint(far, strand.leg)
        if not (port.is_fabric and other.is_fabric):
            raise Malformed(
                f"no cable can join {port} to {other}; a fab port goes to a fab port, an eth port to a host"
            )
        if port == other:
            raise Malformed(f"both ends are {port}; correct one")
        if strand.leg is None:
            self._add_fabric(port, other, strand.row)
        else:
            self._inferred.setdefault(port, (far, strand.row))

    def _add_fabric(self, one: Endpoint, other: Endpoint, row: Row) -> None:
        lower, upper = sorted((one, other), key=lambda end: self._fabric.boxes[end.box].switch_id)
        if self._claim(lower, str(upper), row) & self._claim(upper, str(lower), row):
            self._cables.fabric.append(PlannedCable(lower, upper))

    def _add_host(self, port: Endpoint, far: End, row: Row) -> None:
        host, planned = self._host(far), self._planned_host(port)
        if planned and not self._is_known(far.device) and HostName.parse(planned)[::2] in self._patched:
            self._inferred.setdefault(port, (None, row))  # both ends go to other devices, which join them
            return
        if not self._claim(port, host, row):
            return
        if far.port and host != planned:
            self._claim(f"{far.device}:{far.port}".lower(), str(port), row)
        if planned and not self._agrees(host, planned):
            self._notes[_OTHER_HOST][str(port)] = None
        elif planned and not self._fabric.names.has_host(host) and ":" in planned:
            host = planned
        if not planned and (
            _PANEL_LIKE_PORT.fullmatch(far.port) or not _HOST_NAME.fullmatch(host.split(":")[0])
        ):
            self._cables.inferred.add(port)
        self._cables.hosts[port] = host

    def _planned_host(self, port: Endpoint) -> str | None:
        return self._fabric.host_ports(port.box)[port.port].host

    def _agrees(self, host: str, planned: str) -> bool:
        """An inventory may have its own names for a server's NICs, such as `Slot 3 Port 1`."""
        listed, wanted = HostName.parse(host), HostName.parse(planned)
        same_nic = "" in (listed.nic, wanted.nic) or listed.nic == wanted.nic
        return listed.is_on(wanted) and (same_nic or not self._fabric.names.has_host(host))

    def _settle(self, port: Endpoint, far: End | None, row: Row) -> None:
        if port in self._taken:
            return
        if port.is_fabric:
            peer = self._fabric.topology.peer(port)
            if peer is None or peer in self._taken:
                self._notes[_LEFT_OUT][str(port)] = None
                return
            self._add_fabric(port, peer, row)
            box = far and self._box(far)
            agrees = bool(far and box and Endpoint(box.name, _jack(far).port) == peer)
        elif planned := self._planned_host(port):
            self._cables.hosts[port] = planned
            agrees = bool(far and self._agrees(self._host(far), planned))
        else:
            if far and far.device and not self._box(far):
                self._cables.hosts[port] = self._host(far)
                self._cables.inferred.add(port)
            else:
                self._notes[_LEFT_OUT][str(port)] = None
            return
        if not agrees:
            self._notes[_SEEMS_TO_DIFFER if far else _LEFT_TO_INTENT][str(port)] = None

    def _claim(self, end: object, far: str, row: Row) -> bool:
        """False for a cable that is listed twice, as it is in a list that has a row for every port."""
        earlier, first = self._taken.setdefault(end, (far, row))
        if earlier.lower() != far.lower():
            raise Malformed(
                f"{end} already goes to {quoted(earlier)} ({first.place}); correct one of the rows"
            )
        return first is row
