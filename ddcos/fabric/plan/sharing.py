"""Shared services: which tenants use which, and the overlaps that would make the way back ambiguous.

A table gets the routes of the tenants that it uses and of those that use it, its partners. So two tenants'
prefixes meet in one table if they are partners, or have a partner in common.
"""

import enum
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ddcos.base.wording import quoted, routing_table, suggest
from ddcos.documents.problems import KeyPath, Malformed, Unbuildable
from ddcos.fabric.intent.model import Intent
from ddcos.fabric.plan.bgp import PlannedSession
from ddcos.fabric.plan.ports import PlannedPort
from ddcos.fabric.plan.routing import StaticRouting
from ddcos.packets.ip import address_bytes, address_text
from ddcos.sdk.tables import DEFAULT_TABLE, table_named


class Sharing:
    def __init__(self, intent: Intent) -> None:
        self.uses: dict[str, tuple[str, ...]] = {}
        """For each tenant that uses any, their tables."""
        self._partners: defaultdict[str, set[str]] = defaultdict(set)
        self._positions = {tenant.name: position for position, tenant in enumerate(intent.tenants)}
        for position, tenant in enumerate(intent.tenants):
            for number, name in enumerate(tenant.uses):
                path = ("tenants", position, "uses", number)
                if name == tenant.name:
                    raise Malformed(f"{name} cannot use itself; name the tenants that it should reach", path)
                if name != DEFAULT_TABLE and name not in self._positions:
                    fix = suggest(
                        name, [DEFAULT_TABLE, *(each for each in self._positions if each != tenant.name)]
                    )
                    raise Malformed(
                        f"there is no tenant {quoted(name)} for {tenant.name} to use; {fix}", path
                    )
                self._partners[tenant.name].add(table_named(name))
                self._partners[table_named(name)].add(tenant.name)
            if tenant.uses:
                self.uses[tenant.name] = tuple(sorted({*map(table_named, tenant.uses)}))

    def partners(self, table: str) -> frozenset[str]:
        return frozenset(self._partners.get(table, ()))

    def joins(self, one: str, other: str) -> bool:
        """Whether hosts of these two tables reach each other."""
        return one == other or other in self._partners.get(one, ())

    def check_overlaps(
        self,
        ports: Iterable[PlannedPort],
        static: StaticRouting,
        sessions: Mapping[str, Sequence[PlannedSession]],
    ) -> None:
        for outer, inner in self._nested(_claims(self._partners, ports, static, sessions)):
            if why := self._ambiguity(outer, inner):
                raise self._refusal(outer, inner, why)

    def kept_from_peers(
        self,
        ports: Iterable[PlannedPort],
        static: StaticRouting,
        sessions: Mapping[str, Sequence[PlannedSession]],
    ) -> dict[str, set[str]]:
        """For each table, other tenants' prefixes that its imports cover. A longer route would take them."""
        kept: defaultdict[str, set[str]] = defaultdict(set)
        for outer, inner in self._nested(_claims(self._partners, ports, static, sessions)):
            if outer.kind is _Kind.IMPORT and inner.kind is not _Kind.DISCARD:
                kept[outer.table].add(inner.prefix)
        return kept

    def _nested(self, claims: Iterable["_Claim"]) -> Iterator[tuple["_Claim", "_Claim"]]:
        """Two tenants' claims that meet in a table. The first covers the second, or has the earlier kind."""
        around: list[_Claim] = []
        for claim in sorted(claims) if self.uses else ():
            while around and not around[-1].holds(claim):
                around.pop()
            for outer in around:
                ours, theirs = self._partners[outer.table], self._partners[claim.table]
                if outer.table != claim.table and (claim.table in ours or not ours.isdisjoint(theirs)):
                    yield outer, claim
            if not around or around[-1][:5] != claim[:5]:
                around.append(claim)

    def _ambiguity(self, outer: "_Claim", inner: "_Claim") -> str | None:
        if outer.kind is _Kind.SUBNET:
            return "overlaps"
        if _Kind.DISCARD in (outer.kind, inner.kind):
            return None
        if outer.length == inner.length:
            return "is the same prefix as"
        # A service may give a route that covers others, such as the default route. A user may not.
        is_user = any(self.joins(used, inner.table) for used in self.uses.get(outer.table, ()))
        return (
            "could be taken by"
            if outer.kind is _Kind.IMPORT and inner.kind is not _Kind.SUBNET and is_user
            else None
        )

    def _refusal(self, outer: "_Claim", inner: "_Claim", why: str) -> Unbuildable:
        one, other = inner.table, outer.table
        meeting = next(
            (each for each in (one, other) if self.joins(one, other) and each not in self.uses), None
        )
        if meeting is None:
            meeting = one if self.joins(one, other) else min(self._partners[one] & self._partners[other])
        user = max(
            (each for each in (one, other, meeting) if each in self.uses), key=self._positions.__getitem__
        )
        path: KeyPath = ("tenants", self._positions[user], "uses")
        return Unbuildable(
            f"{inner} {why} {outer}, and {routing_table(meeting)} would hold both, "
            "so the way back is ambiguous; change one of them, or take the tenant out of 'uses'",
            path,
        )


class _Kind(enum.IntEnum):
    SUBNET = 0
    ROUTE = 1
    IMPORT = 2
    DISCARD = 3


class _Claim(NamedTuple):
    """In the order of addresses, with a prefix before those inside it."""

    bits: int
    first: int
    length: int
    kind: _Kind
    table: str
    port: str

    def holds(self, other: "_Claim") -> bool:
        spare = self.bits - self.length
        return self.bits == other.bits and self.first >> spare == other.first >> spare

    @property
    def prefix(self) -> str:
        return f"{address_text(self.first.to_bytes(self.bits // 8))}/{self.length}"

    def __str__(self) -> str:
        what = {_Kind.SUBNET: "the subnet", _Kind.IMPORT: "the BGP import"}.get(self.kind, "the route to")
        return f"{what} {self.prefix} ({self.port + ', ' if self.port else ''}{routing_table(self.table)})"


def _claim(prefix: str, kind: _Kind, table: str, port: str = "") -> _Claim:
    address, _, length = prefix.partition("/")
    packed = address_bytes(address)
    spare = 8 * len(packed) - int(length)
    return _Claim(8 * len(packed), int.from_bytes(packed) >> spare << spare, int(length), kind, table, port)


def _claims(
    tables: Container[str],
    ports: Iterable[PlannedPort],
    static: StaticRouting,
    sessions: Mapping[str, Sequence[PlannedSession]],
) -> Iterator[_Claim]:
    """Of those tables only."""
    for port in ports:
        for subnet in filter(None, (port.ipv4, port.ipv6)) if port.tenant in tables else ():
            yield _claim(subnet.ncp_interface, _Kind.SUBNET, port.tenant, str(port.endpoint))
    for box, routes in static.routes.items():
        for hop, behind in routes.items():
            for prefix in behind if hop.tenant in tables else ():
                yield _claim(prefix, _Kind.ROUTE, hop.tenant, f"{box}:{hop.port}")
    for table, prefixes in static.discards.items():
        for prefix in prefixes if table in tables else ():
            yield _claim(prefix, _Kind.DISCARD, table)
    for box, own in sessions.items():
        for each in own:
            for prefix in each.imports if each.tenant in tables else ():
                yield _claim(prefix, _Kind.IMPORT, each.tenant, f"{box}:{each.port}")
