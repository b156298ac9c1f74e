"""BGP: turns each peer into sessions on the NCP that owns its port, one for each address family."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ddcos.documents.problems import Malformed, Unbuildable, at
from ddcos.fabric.intent.bgp import PeerIntent
from ddcos.fabric.intent.model import Intent
from ddcos.fabric.plan.ports import PlannedPort, PortTable
from ddcos.fabric.plan.routing import family_of, far_address


class PlannedSession(NamedTuple):
    """It carries only the family of its address."""

    tenant: str
    port: str
    address: str
    asn: int
    imports: tuple[str, ...]
    announces: tuple[str, ...]
    max_prefixes: int | None
    secret: str | None
    bfd: bool
    protected: tuple[str, ...] = ()
    """Other tenants' prefixes, inside which nothing is imported."""

    def protecting(self, prefixes: Iterable[str]) -> "PlannedSession":
        family = family_of(self.address)
        return self._replace(protected=tuple(sorted(each for each in prefixes if family_of(each) == family)))


class BoxBgp(NamedTuple):
    asn: int
    sessions: tuple[PlannedSession, ...]
    protected: tuple[str, ...]
    """The fabric's address pools, inside which nothing is imported."""


def plan_sessions(intent: Intent, ports: PortTable) -> dict[str, list[PlannedSession]]:
    """By NCP."""
    owned: dict[str, list[PlannedSession]] = {}
    seen: dict[tuple[str, str, str], int] = {}
    for position, peer in enumerate(intent.bgp.peers if intent.bgp else ()):
        with at("bgp", "peers", position):
            if intent.bgp and peer.asn == intent.bgp.asn:
                reason = f"{peer.asn} is the fabric's own number; peers speak eBGP, so give the peer's"
                raise Unbuildable(reason, ("asn",))
            with at("port"):
                named = [ports.port(ports.lane(name)) for name in dict.fromkeys(ports.names([peer.port]))]
                if not named:
                    raise Malformed("name a host port, such as ncp-1-1:eth36")
            for port in named:
                for session in _sessions(peer, port):
                    first = seen.setdefault((port.box, port.name, session.address), position)
                    if first != position:
                        reason = f"{session.address} on {port.endpoint} is also bgp.peers[{first}]"
                        raise Malformed(f"{reason}; merge the two entries", ("port",))
                    owned.setdefault(port.box, []).append(session)
    return owned


def _sessions(peer: PeerIntent, port: PlannedPort) -> Iterator[PlannedSession]:
    named = dict.fromkeys(sorted(map(family_of, (*peer.imports, *peer.announce))))
    families = [family_of(peer.address)] if peer.address else [*named] or ["ipv4" if port.ipv4 else "ipv6"]
    if others := named.keys() - families:
        reason = f"a session with {peer.address} carries no {others.pop()} prefixes"
        raise Unbuildable(
            f"{reason}; give those in an entry of their own, or leave out the address", ("address",)
        )
    for family in families:
        with at("address" if peer.address else "port"):
            address = far_address(port, family, peer.address, "a peer")
        imports, announces = (
            tuple(sorted({prefix for prefix in prefixes if family_of(prefix) == family}))
            for prefixes in (peer.imports, peer.announce)
        )
        limits = peer.max_prefixes, peer.secret, peer.bfd
        yield PlannedSession(port.tenant, port.name, address, peer.asn, imports, announces, *limits)
