"""Shared services: whose routes each of this NCP's tables takes, besides its own.

An NCP's word covers only its own ports. Its tenant gets the routes of those that its configuration says it
uses, and those get the routes that it owns. So a tenant is set up on its own NCPs alone, and an NCP with an
old configuration can open nothing but its own hosts.

A router in a used tenant would hand one user's packets back for another. So each user has a fence: a discard
route for every prefix of the others.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ddcos_agent.core.paths import RoutePage
from ddcos_agent.core.routing.selection import PageSources

Uses = frozenset[tuple[str, str]]
"""Tenants, each with one that it uses."""


class _Partners(NamedTuple):
    used: frozenset[str] = frozenset()
    users: frozenset[tuple[str, int]] = frozenset()
    """Each with an NCP that says so."""
    fenced: frozenset[str] = frozenset()

    def unlike(self, other: "_Partners") -> set[str]:
        users = (tenant for tenant, _ in self.users ^ other.users)
        return {*(self.used ^ other.used), *users, *(self.fenced ^ other.fenced)}


_ALONE = _Partners()


class SharedServices:
    def __init__(self, own: int) -> None:
        self._own = own
        self._local: frozenset[str] = frozenset()
        self._uses: dict[int, Uses] = {}
        self._routers: Counter[str] = Counter()
        """For each tenant, how many pages have a route with a next hop."""
        self._partners: dict[str, _Partners] = {}
        self.readers: dict[str, list[str]] = {}
        """For each tenant, the other tables that its routes matter to."""
        self.stale = False

    def set_local(self, tenants: frozenset[str]) -> None:
        """Only the tables of this NCP's own ports ever look anything up."""
        self.stale |= tenants != self._local
        self._local = tenants

    def set_uses(self, owner: int, uses: Uses) -> None:
        if uses != self._uses.get(owner, frozenset()):
            self.stale = True
            self._uses[owner] = uses

    def count_router(self, tenant: str, change: int) -> None:
        self._routers[tenant] += change
        if self._routers[tenant] == 0:
            del self._routers[tenant]
        self.stale |= self._routers[tenant] in (0, change)

    def refresh(self) -> dict[str, set[str]]:
        """For each tenant, the tables in which its routes now play another part."""
        self.stale = False
        old, self._partners = self._partners, self._work_out()
        self.readers = {}
        for table, partners in self._partners.items():
            for tenant in partners.unlike(_ALONE):
                self.readers.setdefault(tenant, []).append(table)
        changed: defaultdict[str, set[str]] = defaultdict(set)
        for table in old.keys() | self._partners.keys():
            for tenant in old.get(table, _ALONE).unlike(self._partners.get(table, _ALONE)):
                changed[tenant].add(table)
        return changed

    def _work_out(self) -> dict[str, _Partners]:
        joined: defaultdict[str, set[str]] = defaultdict(set)
        users: defaultdict[str, set[tuple[str, int]]] = defaultdict(set)
        for owner, uses in self._uses.items():
            for user, used in uses:
                joined[user].add(used)
                joined[used].add(user)
                users[used].add((user, owner))
        found = {}
        for table in self._local & joined.keys():
            uses_here = {used for user, used in self._uses.get(self._own, ()) if user == table}
            near = uses_here | {user for user, _ in users[table]}
            beyond = {far for tenant in near if tenant in self._routers for far in joined[tenant]}
            fenced = beyond - near - {table}
            found[table] = _Partners(frozenset(uses_here), frozenset(users[table]), frozenset(fenced))
        return found

    def sources(self, table: str, pages: Iterable[RoutePage]) -> PageSources:
        """Of every tenant's pages for some prefixes, those that matter to one table."""
        own = frozenset([page for page in pages if page.key.vrf == table])
        partners = self._partners.get(table)
        if partners is None:
            return PageSources(own)
        used, users, fenced = [], [], 0
        for page in pages:
            tenant = page.key.vrf
            if tenant in partners.used:
                used.append(page)
            elif (tenant, page.owner) in partners.users:
                users.append(page)
            elif tenant in partners.fenced:
                fenced |= page.forwarded
        return PageSources(own, frozenset(used), frozenset(users), fenced)
