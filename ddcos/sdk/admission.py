"""Whether a chip takes a write: what is well formed, and what fits its tables."""

from collections import Counter
from typing import Any

from ddcos.packets.ethernet import mac_bytes
from ddcos.packets.ip import interface_address
from ddcos.platform.ids import Role
from ddcos.platform.model import Platform
from ddcos.sdk import tables
from ddcos.sdk.chip import Cause, Failure, Limits
from ddcos.sdk.forwarding import block_cache, neighbor_keys, route_keys
from ddcos.sdk.tables import INBAND_VOQS, HostPort, Table, Write

BLOCKS: dict[Table, type] = {
    Table.SYSTEM_PORTS: tables.SystemPort,
    Table.NEIGHBORS: tables.Neighbor,
    Table.ROUTES: tables.Route,
}
_SHAPES: dict[Table, tuple[Any, Any]] = {
    Table.IDENTITY: (int, tables.Identity),
    Table.QOS: (int, tables.Qos),
    Table.PORTS: (str, HostPort),
    Table.FABRIC_LINKS: (int, tables.FabricLink),
    Table.REACHABILITY: (int, int),
    Table.INBAND_PORTS: (int, tables.InbandPort),
    **dict.fromkeys(BLOCKS, (tuple, tuple)),
}
_FABRIC_TABLES = frozenset({Table.IDENTITY, Table.FABRIC_LINKS, Table.REACHABILITY})

Cost = tuple[tuple[str, int], ...]
"""How much an entry takes of each limit, by the limit's field name."""
_INBAND_COST: Cost = (("system_ports", 1), ("voqs", INBAND_VOQS))


@block_cache
def _known_blocks(key: tuple[Table, int]) -> list[tuple[object, Cost]]:
    """A place for a block and its cost, by the block's identity, which holding it keeps unique.

    All NCPs get the same block, and hashing it is slow.
    """
    return []


class Admission:
    def __init__(self, platform: Platform, learning: bool) -> None:
        self.limits = Limits(
            platform.switch_id_limit,
            platform.system_ports,
            platform.voqs,
            platform.neighbors,
            platform.routes,
        )
        self._platform = platform
        self._learning = learning
        self.used: Counter[str] = Counter()

    def check(self, write: Write, old: Any) -> Failure | None:
        """What `admit` would say, with nothing booked."""
        used = self.used.copy()
        failure, self.used = self.admit(write, old), used
        return failure

    def admit(self, write: Write, old: Any) -> Failure | None:
        """Books the write's room in place of the old entry's, unless it is refused."""
        table, key, value = write
        if table not in _FABRIC_TABLES and not self._platform.host_ports:
            return Failure(Cause.UNSUPPORTED, f"a fabric chip has no {table} table")
        if table is Table.REACHABILITY and self._learning:
            return Failure(Cause.UNSUPPORTED, "this chip learns reachability itself")
        try:
            self._check(table, key, value)
            if table in _FABRIC_TABLES:
                return None
            taken, held = _cost(table, value), _cost(table, old)
        except ValueError as error:
            return Failure(Cause.INVALID, f"{table} {key}: {error}")
        if taken == held:
            return None
        freed = dict(held)
        for name, amount in taken:
            needed, limit = self.used[name] - freed.get(name, 0) + amount, getattr(self.limits, name)
            if needed > limit:
                return Failure(
                    Cause.TABLE_FULL, f"{needed} {name.replace('_', ' ')} needed; the chip has {limit}"
                )
        for name, amount in taken:
            self.used[name] += amount
        for name, amount in freed.items():
            self.used[name] -= amount
        return None

    def _check(self, table: Table, key: Any, value: Any) -> None:
        platform, (key_type, value_type) = self._platform, _SHAPES[table]
        if not isinstance(key, key_type) or not (value is None or isinstance(value, value_type)):
            raise ValueError("the key or the entry is of the wrong type for this table")
        if value_type is tuple:
            return
        if table is Table.FABRIC_LINKS:
            _within("link", key, platform.chip_links)
        elif value is None:
            return
        elif table is Table.REACHABILITY:
            _within("switch id", key, self.limits.switch_ids)
            if not 0 < value < 1 << platform.chip_links:
                raise ValueError(
                    f"a link set must hold some of the chip's {platform.chip_links} links, and no other"
                )
        elif table is Table.INBAND_PORTS:
            _within("switch id", key, self.limits.switch_ids)
        elif table is Table.PORTS:
            self._check_port(key, value)
        elif table is Table.IDENTITY:
            _within("key", key, 1)
            _within("switch id", value.switch_id, self.limits.switch_ids)
            if (value.role is Role.NCP) != bool(platform.host_ports):
                raise ValueError(f"a {platform.name} cannot be an {value.role}")
        elif table is Table.QOS:
            _within("key", key, 1)
            if not platform.min_cell_bytes <= value.cell_bytes <= platform.max_cell_bytes:
                raise ValueError(
                    f"cells must be of {platform.min_cell_bytes} to {platform.max_cell_bytes} bytes"
                )
            for traffic_class in value.classes:
                _within("traffic class", traffic_class.index, 8)

    def _check_port(self, name: str, port: HostPort) -> None:
        platform = self._platform
        if port.name != name:
            raise ValueError(f"the entry is named {port.name}")
        if not 1 <= port.cage <= platform.host_ports or not 1 <= port.channel <= port.channels:
            raise ValueError(f"a {platform.name} has no cage {port.cage} with a channel {port.channel}")
        if (port.channels, port.speed_gbps) not in platform.modes:
            raise ValueError(f"a {platform.name} has no mode {port.channels} × {port.speed_gbps}G")
        _within("system port", port.system_port, self.limits.system_ports)
        for address in port.addresses:
            interface_address(address)


def _within(what: str, number: int, count: int) -> None:
    if not 0 <= number < count:
        raise ValueError(f"{what} {number} is not between 0 and {count - 1}")


def _cost(table: Table, value: Any) -> Cost:
    if value is None:
        return ()
    if table in BLOCKS:
        known = _known_blocks[table, id(value)]
        if not known:
            known.append((value, _block_cost(table, value)))
        return known[0][1]
    return _INBAND_COST if table is Table.INBAND_PORTS else ()


def _block_cost(table: Table, block: tuple[Any, ...]) -> Cost:
    if not block or not all(isinstance(entry, BLOCKS[table]) for entry in block):
        raise ValueError(f"a block must hold one or more entries of type {BLOCKS[table].__name__}")
    if table is Table.SYSTEM_PORTS:
        return ("system_ports", len(block)), ("voqs", sum(port.voqs for port in block))
    if table is Table.ROUTES:
        return (("routes", len(route_keys(block))),)
    if any(len(mac_bytes(neighbor.mac)) != 6 for neighbor in block):
        raise ValueError("a MAC address must have six bytes")
    return (("neighbors", len(neighbor_keys(block))),)
