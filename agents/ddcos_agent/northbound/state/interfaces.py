"""The state of `/ietf-interfaces:interfaces`: each port's status and counters (RFC 8343)."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter

import msgspec

from ddcos.config import Selection, Tree
from ddcos.platform.port_names import HALF_LANES, host_lane
from ddcos.sdk.counters import Counters, LinkCounters, PortCounters
from ddcos_agent.box_agent import BoxAgent
from ddcos_agent.core.views import LinkState
from ddcos_agent.northbound.readings import Readings
from ddcos_agent.northbound.state.trees import TreeCache, WallClock, present

BRIEF_LOSS_S = 0.25
"""A subscriber is sent changes in batches, so it may not see a shorter loss of carrier."""

_FABRIC_INDEXES = 10_000
"""Fabric ports of n links have the indexes from n times this."""
_COUNTER32 = 1 << 32
_link_traffic = attrgetter(
    "in_bytes", "in_cells", "crc_errors", "fec_uncorrectable", "out_bytes", "out_cells"
)
_IDLE_PORT, _IDLE_LINK = PortCounters(), _link_traffic(LinkCounters())


class _Status(msgspec.Struct, frozen=True, gc=False):
    if_index: int
    enabled: bool
    oper: str
    since_s: float | None
    speed_gbps: int | None
    mac: str | None = None


class _Traffic(msgspec.Struct, frozen=True, gc=False):
    cleared_s: float
    in_bytes: int
    in_packets: int
    in_discards: int
    in_errors: int
    out_bytes: int
    out_packets: int
    out_discards: int
    in_oversize_frames: int = 0
    fec_uncorrectable: int = 0
    brief_carrier_losses: int = 0


_port_traffic = attrgetter(*_Traffic.__struct_fields__[1:-1])


class InterfaceState:
    def __init__(
        self,
        agent: BoxAgent,
        readings: Readings,
        clock: WallClock,
        configured: Callable[[], Mapping[tuple[str], Tree]],
    ) -> None:
        """`configured` gives the interface list of the running configuration."""
        self._agent = agent
        self._readings = readings
        self._clock = clock
        self._configured = configured
        self._platform = agent.platform
        self._changed_s: dict[str, float] = {}
        self._cleared_s: dict[str, float] = {}
        self._all_cleared_s = clock.started_s
        ports = agent.config.ports if agent.config else {}
        self._lit_gbps = {name: port.speed_gbps for name, port in ports.items() if agent.first.port_up(name)}
        self._lost_s: dict[str, float] = {}
        self._brief_losses: Counter[str] = Counter()
        self._reuse = TreeCache()

    def ports_changed(self, names: Iterable[str], now_s: float) -> None:
        ports = self._agent.config.ports if self._agent.config else {}
        for name in names:
            self._changed_s[name], port = now_s, ports.get(name)
            was_gbps, lost_s = self._lit_gbps.pop(name, None), self._lost_s.pop(name, None)
            if port and self._agent.first.port_up(name):
                self._lit_gbps[name] = port.speed_gbps
                self._brief_losses[name] += lost_s is not None and now_s - lost_s < BRIEF_LOSS_S
            elif port and port.enabled and port.speed_gbps == was_gbps:
                self._lost_s[name] = now_s

    def holding(self, links: Iterable[int]) -> list[str]:
        """The fabric interfaces that hold any of these links."""
        layout, configured = self._platform.layout, self._configured()
        widths = {1, min(HALF_LANES, layout.links_per_cage), layout.links_per_cage}
        names = dict.fromkeys(layout.name(link, width) for link in links for width in widths)
        return [name for name in names if (name,) in configured]

    def counters_cleared(self, names: Iterable[str], now_s: float) -> None:
        """Of these ports, or with none of all."""
        if cleared := dict.fromkeys(names, now_s):
            self._cleared_s |= cleared
        else:
            self._cleared_s, self._all_cleared_s = {}, now_s
        for name in cleared or list(self._brief_losses):
            del self._brief_losses[name]

    async def __call__(self, wanted: Selection) -> Tree:
        wanted = wanted.child("interface")
        asked = [
            (entry, leaves) for key, entry in self._configured().items() if (leaves := wanted.entry(key))
        ]
        counting = any("statistics" in leaves for _, leaves in asked)
        counters = await self._readings.counters() if counting else None
        interfaces = {}
        for entry, leaves in asked:
            name = entry["name"]
            traffic = self._traffic(name, counters) if counters else None
            if traffic and not leaves.all and leaves.members.keys() == {"statistics"}:  # as collectors sample
                interfaces[name,] = self._reuse(name, (name, traffic), self._counted)
                continue
            source = name, self._status(name, entry.get("enabled", True)), traffic
            interfaces[name,] = self._reuse((name, counting), source, self._interface)
        return present({"interface": interfaces})

    def _status(self, name: str, enabled: bool) -> _Status:
        if links := self._platform.links(name):
            return self._fabric_status(links, enabled)
        cage, channel = host_lane(name) or (0, 0)
        if_index, since_s, config = cage * 10 + channel, self._changed_s.get(name), self._agent.config
        if config is None or name not in config.ports:
            return _Status(if_index, enabled, "down", since_s, None)
        oper = "up" if self._agent.first.port_up(name) else "down"
        return _Status(if_index, enabled, oper, since_s, config.ports[name].speed_gbps, config.router_mac)

    def _fabric_status(self, links: range, enabled: bool) -> _Status:
        """A cage or a half is up while any of its links is, as a LAG would be."""
        views = [self._agent.link(link) for link in links if self._agent.knows(link)]
        if any(view.state is LinkState.UP for view in views):
            oper = "up"
        elif len(views) < len(links):
            oper = "unknown"
        else:
            oper = "dormant" if enabled and any(view.carrier for view in views) else "down"
        since_s = max((view.since_s for view in views), default=None)
        if_index = _FABRIC_INDEXES * len(links) + links[0] + 1
        return _Status(if_index, enabled, oper, since_s, self._platform.fabric_speed_gbps * len(links))

    def _traffic(self, name: str, counters: Counters) -> _Traffic:
        cleared_s = self._cleared_s.get(name, self._all_cleared_s)
        if not (links := self._platform.links(name)):
            port = counters.ports.get(name, _IDLE_PORT)
            return _Traffic(cleared_s, *(*_port_traffic(port), self._brief_losses[name]))
        counted = [_link_traffic(counters.links[link]) for link in links if link in counters.links]
        in_bytes, in_cells, crc, fec, out_bytes, out_cells = map(sum, zip(_IDLE_LINK, *counted, strict=True))
        return _Traffic(cleared_s, in_bytes, in_cells, 0, crc + fec, out_bytes, out_cells, 0)

    def _interface(self, source: tuple[str, _Status, _Traffic | None]) -> Tree:
        name, status, traffic = source
        return present(
            {
                "name": name,
                "admin-status": "up" if status.enabled else "down",
                "oper-status": status.oper,
                "last-change": None if status.since_s is None else self._clock.date(status.since_s),
                "if-index": status.if_index,
                "phys-address": status.mac,
                "speed": status.speed_gbps and status.speed_gbps * 10**9,
                "statistics": traffic and self._statistics(traffic),
            }
        )

    def _counted(self, source: tuple[str, _Traffic]) -> Tree:
        return {"name": source[0], "statistics": self._statistics(source[1])}

    def _statistics(self, traffic: _Traffic) -> Tree:
        statistics = {
            "discontinuity-time": self._clock.date(traffic.cleared_s),
            "in-octets": traffic.in_bytes,
            "in-unicast-pkts": traffic.in_packets,
            "in-discards": traffic.in_discards % _COUNTER32,
            "in-errors": traffic.in_errors % _COUNTER32,
            "out-octets": traffic.out_bytes,
            "out-unicast-pkts": traffic.out_packets,
            "out-discards": traffic.out_discards % _COUNTER32,
        }
        if traffic.in_oversize_frames:
            statistics["ddcos-port:in-oversize-frames"] = traffic.in_oversize_frames % _COUNTER32
        if traffic.fec_uncorrectable:
            statistics["ddcos-port:fec-uncorrectable"] = traffic.fec_uncorrectable
        if traffic.brief_carrier_losses:
            statistics["ddcos-port:brief-carrier-losses"] = traffic.brief_carrier_losses
        return statistics
