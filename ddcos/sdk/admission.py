"""Whether a chip takes a write: what is well formed, and what fits its tables."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ddcos.packets.ethernet import mac_bytes
from ddcos.packets.ip import address_bytes, interface_address
from ddcos.platform.ids import Role
from ddcos.platform.model import Platform
from ddcos.sdk import tables
from ddcos.sdk.chip import Cause, Failure, Limits
from ddcos.sdk.fib import summaries, whole_page
from ddcos.sdk.forwarding import block_cache, neighbor_keys
from ddcos.sdk.tables import INBAND_VOQS, ROUTING_TABLES, HostPort, Table, ToGroup, ToNextHop, Write

BLOCKS: dict[Table, type] = {
    Table.SYSTEM_PORTS: tables.SystemPort,
    Table.NEIGHBORS: tables.Neighbor,
}
_SHAPES: dict[Table, tuple[Any, Any]] = {
    Table.IDENTITY: (int, tables.Identity),
    Table.QOS: (int, tables.Qos),
    Table.PORTS: (str, HostPort),
    Table.ROUTER_INTERFACES: (str, tables.RouterInterface),
    Table.NEXT_HOPS: (int, tables.NextHop),
    Table.NEXT_HOP_GROUPS: (int, tables.NextHopGroup),
    Table.FIB: (tables.FibKey, tables.FibPage),
    Table.FABRIC_LINKS: (int, tables.FabricLink),
    Table.REACHABILITY: (int, int),
    Table.INBAND_PORTS: (int, tables.InbandPort),
    **dict.fromkeys(BLOCKS, (tuple, tuple)),
}
_FABRIC_TABLES = frozenset({Table.IDENTITY, Table.FABRIC_LINKS, Table.REACHABILITY})

Reference = ToNextHop | ToGroup
_REFERENCES: dict[Table, Callable[[int], Reference]] = {
    Table.NEXT_HOPS: ToNextHop,
    Table.NEXT_HOP_GROUPS: ToGroup,
}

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
            platform.ecmp_groups if platform.host_ports else 0,
            platform.ecmp_members if platform.host_ports else 0,
        )
        self._platform = platform
        self._learning = learning
        self.used: Counter[str] = Counter()
        self._users: dict[Reference, int] = {}
        """Each next hop and group, with the number of entries that name it."""

    def check(self, write: Write, old: Any) -> Failure | None:
        """What `admit` would say, with nothing booked."""
        return self._admit(write, old, book=False)

    def admit(self, write: Write, old: Any) -> Failure | None:
        """Books the write's room in place of the old entry's, unless it is refused."""
        return self._admit(write, old, book=True)

    def _admit(self, write: Write, old: Any, book: bool) -> Failure | None:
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
        freed = dict(held)
        for name, amount in taken:
            needed, limit = self.used[name] - freed.get(name, 0) + amount, getattr(self.limits, name)
            if needed > limit:
                return Failure(
                    Cause.TABLE_FULL, f"{needed} {name.replace('_', ' ')} needed; the chip has {limit}"
                )
        if table in ROUTING_TABLES and (failure := self._follow_references(write, old, book)):
            return failure
        if book and taken != held:
            for name, amount in taken:
                self.used[name] += amount
            for name, amount in held:
                self.used[name] -= amount
        return None

    def _follow_references(self, write: Write, old: Any, book: bool) -> Failure | None:
        """As in SAI, an object must exist before it is named, and cannot go while it is."""
        table, key, value = write
        users, named = self._users, _references(value)
        own = None if table is Table.FIB else _REFERENCES[table](key)
        for reference in named:
            if reference not in users:
                return Failure(
                    Cause.HARDWARE, f"it names a next hop or group, {reference.id}, that is not there"
                )
        if own is not None and value is None and users.get(own):
            return Failure(Cause.HARDWARE, f"{table} {key} is in use")
        if not book:
            return None
        for reference in named:
            users[reference] += 1
        for reference in _references(old):
            users[reference] -= 1
        if own is not None and value is None:
            users.pop(own, None)
        elif own is not None:
            users.setdefault(own, 0)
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
        elif table is Table.FIB:
            summary = summaries[value]
            if not 0 < summary.mask <= whole_page(key) or summary.routes != summary.mask.bit_count():
                raise ValueError("a page must give some of its own prefixes one target each")
        elif table is Table.NEXT_HOP_GROUPS:
            if not value.members:
                raise ValueError("a group must have a member")
        elif table is Table.NEXT_HOPS:
            address_bytes(value.address)
        elif table is Table.ROUTER_INTERFACES:
            for address in value.addresses:
                interface_address(address)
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


def _references(entry: Any) -> Sequence[Reference]:
    if isinstance(entry, tables.FibPage):
        return summaries[entry].references
    return list(map(ToNextHop, entry.members)) if isinstance(entry, tables.NextHopGroup) else ()


def _within(what: str, number: int, count: int) -> None:
    if not 0 <= number < count:
        raise ValueError(f"{what} {number} is not between 0 and {count - 1}")


def _cost(table: Table, value: Any) -> Cost:
    if value is None:
        return ()
    if table is Table.FIB:
        return (("routes", summaries[value].routes),)
    if table is Table.NEXT_HOP_GROUPS:
        return ("ecmp_groups", 1), ("ecmp_members", len(value.members))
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
    if any(len(mac_bytes(neighbor.mac)) != 6 for neighbor in block):
        raise ValueError("a MAC address must have six bytes")
    return (("neighbors", len(neighbor_keys(block))),)
