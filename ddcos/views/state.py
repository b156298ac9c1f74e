"""One box's state as typed rows, and how streamed leaves fill them. Fields are named after their leaves."""

import sys
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

from ddcos.base.cache import AgingCache
from ddcos.gnmi.batch import MAX_CACHED_PATHS, Batch, read_path
from ddcos.gnmi.path import Path
from ddcos.sdk.counters import ClassCounters

UP = "up"
UNKNOWN = "unknown"
"""The state of a link or a port that nobody live can see."""

IDENTITY = (
    "/ddcos-fabric:fabric-state/box",
    "/ddcos-fabric:fabric-state/role",
    "/ddcos-system:provenance/revision",
    "/ddcos-chip:chip/platform",
    "/ddcos-chip:chip/serial",
    "/ddcos-chip:chip/capability",
    "/ietf-system:system-state/platform/os-release",
)
LINKS = ("/ddcos-fabric:fabric-state/links",)
ALARMS = ("/ddcos-alarms:alarms",)
PORTS = (
    "/ietf-interfaces:interfaces/interface[name=*]/admin-status",
    "/ietf-interfaces:interfaces/interface[name=*]/oper-status",
    "/ietf-interfaces:interfaces/interface[name=*]/speed",
    "/ietf-interfaces:interfaces/interface[name=*]/ddcos-tenant:tenant",
    "/ddcos-port:hosts/lldp",
)
PORT_TRAFFIC = ("/ietf-interfaces:interfaces/interface[name=*]/statistics",)
PFC = ("/ddcos-qos:qos-state/counters",)
LINK_COUNTERS = ("/ddcos-fabric:fabric-state/link-counters",)
VOQS = ("/ddcos-qos:qos-state/voqs/class", "/ddcos-qos:qos-state/voqs/worst")
EGRESS_VOQS = ("/ddcos-qos:qos-state/voqs/egress",)
USAGE = ("/ddcos-chip:chip/usage",)
DROPS = ("/ddcos-chip:chip/drops", "/ddcos-fabric:fabric-state/statistics/audit-repairs")
CHIP = (*USAGE, *DROPS, "/ddcos-fabric:fabric-state/reachability/destinations")
SENSORS = ("/ietf-hardware:hardware/component[name=*]/sensor-data/value",)
CLOCK = ("/ietf-system:system-state/clock/current-datetime",)


@dataclass(slots=True)
class BoxInfo:
    box: str = ""
    """Empty on a blank box."""
    role: str = ""
    revision: int = 0
    platform: str = ""
    serial: str = ""
    capability: tuple[str, ...] = ()
    os_release: str = ""
    destinations: int = 0
    """NCPs in the reachability table; 0 where chips learn it themselves."""
    audit_repairs: int = 0


@dataclass(slots=True)
class LinkReading:
    state: str = ""
    reason: str = ""
    since: str = ""
    carrier: bool = False
    peer_switch_id: int | None = None
    peer_box: str = ""
    peer_port: str = ""
    peer_link: int | None = None
    """In place of `peer_port`, from a blank box that cannot name it."""
    expected_box: str = ""
    expected_port: str = ""


@dataclass(slots=True)
class LinkCounts:
    in_cells: int = 0
    out_cells: int = 0
    in_bytes: int = 0
    out_bytes: int = 0
    crc_errors: int = 0
    fec_corrected: int = 0
    fec_uncorrectable: int = 0


@dataclass(slots=True)
class PortReading:
    admin_status: str = ""
    oper_status: str = ""
    speed: int = 0
    """Bits per second."""
    tenant: str = ""
    in_octets: int = 0
    in_unicast_pkts: int = 0
    in_discards: int = 0
    in_errors: int = 0
    in_oversize_frames: int = 0
    out_octets: int = 0
    out_unicast_pkts: int = 0
    out_discards: int = 0
    roce_in_lossy_packets: int = 0
    fec_uncorrectable: int = 0
    brief_carrier_losses: int = 0
    discontinuity_time: str = ""
    """Empty while the box gives no counters for the port."""

    @property
    def speed_gbps(self) -> int:
        return self.speed // 10**9


@dataclass(slots=True)
class VoqReading:
    packets: int = 0
    bytes: int = 0
    depth_bytes: int = 0
    watermark_bytes: int = 0
    credit_bytes: int = 0
    drops: int = 0
    ecn_marks: int = 0


@dataclass(slots=True)
class BoxAlarm:
    text: str = ""
    far_box: str = ""
    far_port: str = ""
    raised: str = ""


@dataclass(slots=True)
class LldpNeighbor:
    system_name: str = ""
    port_id: str = ""
    port_description: str = ""


@dataclass(slots=True)
class TableReading:
    used: int = 0
    limit: int = 0


@dataclass(slots=True)
class DropCounter:
    count: int = 0


@dataclass(slots=True)
class Sensor:
    value: int | None = None
    """Fans in rpm, optical power in hundredths of a dBm, temperature and watts in tenths."""


@dataclass(slots=True)
class BoxState:
    """Read the tables with `get` or by iterating: indexing makes a row. All keys are text."""

    about: BoxInfo = field(default_factory=BoxInfo)
    links: dict[str, LinkReading] = field(default_factory=partial(defaultdict, LinkReading))
    link_counts: dict[str, LinkCounts] = field(default_factory=partial(defaultdict, LinkCounts))
    ports: dict[str, PortReading] = field(default_factory=partial(defaultdict, PortReading))
    """`host_ports` leaves out the rows of ports that are gone."""
    classes: dict[tuple[str, str], ClassCounters] = field(default_factory=partial(defaultdict, ClassCounters))
    """By host port and class."""
    voq_classes: dict[str, VoqReading] = field(default_factory=partial(defaultdict, VoqReading))
    worst_voqs: dict[tuple[str, str, str], VoqReading] = field(
        default_factory=partial(defaultdict, VoqReading)
    )
    """By egress box, class and egress port."""
    egress_voqs: dict[tuple[str, str], VoqReading] = field(default_factory=partial(defaultdict, VoqReading))
    """By egress box and port. Read on request, never streamed."""
    alarms: dict[tuple[str, str], BoxAlarm] = field(default_factory=partial(defaultdict, BoxAlarm))
    """By kind and resource."""
    lldp: dict[str, LldpNeighbor] = field(default_factory=partial(defaultdict, LldpNeighbor))
    """Each port's first speaker, which is all that a box of the first release reports. See `speakers`."""
    lldp_speakers: dict[tuple[str, str], LldpNeighbor] = field(
        default_factory=partial(defaultdict, LldpNeighbor)
    )
    """By port and index."""
    usage: dict[str, TableReading] = field(default_factory=partial(defaultdict, TableReading))
    drops: dict[str, DropCounter] = field(default_factory=partial(defaultdict, DropCounter))
    sensors: dict[str, Sensor] = field(default_factory=partial(defaultdict, Sensor))
    """By component: `fan1-speed`, `psu1-power`, `fab3-optic-rx-power`."""

    def host_ports(self) -> dict[str, PortReading]:
        return {name: port for name, port in self.ports.items() if port.oper_status}

    @property
    def sees_chip(self) -> bool:
        """If not, what it says of its links and ports is history."""
        name = self.about.box or self.about.serial
        return ("chip-lost", name) not in self.alarms and ("agent-failed", name) not in self.alarms

    def speakers(self, port: str) -> list[LldpNeighbor]:
        """Everyone who sends LLDP on a port."""
        found: list[LldpNeighbor] = []
        while speaker := self.lldp_speakers.get((port, str(len(found) + 1))):
            found.append(speaker)
        return found or ([self.lldp[port]] if port in self.lldp else [])

    def apply(self, batch: Batch) -> set[str]:
        """Returns what the batch touched: names of this class's fields, or `port_counts`."""
        touched = set(map(self._delete, batch.deleted))
        row, last = None, None
        for (where, name), value in zip(map(_places.__getitem__, batch.paths), batch.values, strict=True):
            if where is None:
                continue
            if where is not last:  # a row's leaves come together
                table, key, topic = last = where
                row = getattr(self, table)[key] if key else self.about
                touched.add(topic)
            # 46,000 links share a few states, reasons and names.
            setattr(row, name, value if (kind := type(value)) is int else _shared(kind, value))
        return touched

    def _delete(self, encoded: bytes) -> str:
        where, name = _places[encoded]
        if where:
            row = getattr(self, where.table).get(where.key) if where.key else self.about
            if row is not None:
                setattr(row, name, _DEFAULTS[where.table][name])
            return where.topic
        path = read_path(encoded)
        if path.names == ("qos-state", "counters", "port"):
            (name,) = path.key_values
            for key in [key for key in self.classes if key[0] == name]:
                del self.classes[key]
            if name in self.ports:
                self.ports[name].roce_in_lossy_packets = 0
            return "classes"
        if path.names == ("hosts", "lldp"):
            for key in [key for key in self.lldp_speakers if key[:1] == path.key_values]:
                del self.lldp_speakers[key]
        if path.names in _TABLES and path.key_values:
            getattr(self, _TABLES[path.names]).pop(_key(path), None)
        return _TABLES.get(path.names, "")


def _shared(kind: type, value: Any) -> Any:
    return sys.intern(value) if kind is str else tuple(value) if kind is list else value


_TABLES = {
    ("fabric-state",): "about",
    ("fabric-state", "reachability"): "about",
    ("fabric-state", "statistics"): "about",
    ("provenance",): "about",
    ("chip",): "about",
    ("system-state", "platform"): "about",
    ("fabric-state", "links", "link"): "links",
    ("fabric-state", "link-counters", "link"): "link_counts",
    ("interfaces", "interface"): "ports",
    ("interfaces", "interface", "statistics"): "ports",
    ("qos-state", "counters", "port"): "ports",
    ("qos-state", "counters", "port", "class"): "classes",
    ("qos-state", "voqs", "class"): "voq_classes",
    ("qos-state", "voqs", "worst"): "worst_voqs",
    ("qos-state", "voqs", "egress"): "egress_voqs",
    ("alarms", "alarm"): "alarms",
    ("hosts", "lldp"): "lldp",
    ("hosts", "lldp", "speaker"): "lldp_speakers",
    ("chip", "usage", "resource"): "usage",
    ("chip", "drops", "drop"): "drops",
    ("hardware", "component", "sensor-data"): "sensors",
}


def _row_defaults() -> dict[str, dict[str, Any]]:
    blank = BoxState()
    rows = {
        name: getattr(getattr(blank, name), "default_factory", BoxInfo)() for name in set(_TABLES.values())
    }
    return {name: {each: getattr(row, each) for each in row.__slots__} for name, row in rows.items()}


_DEFAULTS = _row_defaults()


class _Row(NamedTuple):
    table: str
    key: str | tuple[str, ...]
    topic: str


_shared_row = lru_cache(maxsize=1024)(_Row)
"""A row's leaves are first met together, so few need be remembered."""


def _key(path: Path) -> str | tuple[str, ...]:
    return path.key_values[0] if len(path.key_values) == 1 else path.key_values


def _place_of(encoded: bytes) -> tuple[_Row | None, str]:
    """The row in which a leaf is kept, if any, and its field."""
    path = read_path(encoded)
    table, name = _TABLES.get(path.names[:-1], ""), "".join(path.names[-1:]).replace("-", "_")
    key = _key(path)
    # A fabric port is an interface too, but `links` says more about it.
    if name not in _DEFAULTS.get(table, ()) or (table == "ports" and str(key).startswith("fab")):
        return None, ""
    counted = table == "ports" and name not in ("admin_status", "oper_status", "speed", "tenant")
    return _shared_row(table, key, "port_counts" if counted else table), sys.intern(name)


_places = AgingCache(_place_of, MAX_CACHED_PATHS)
"""A collector meets new paths for as long as the deepest VOQs move about."""
