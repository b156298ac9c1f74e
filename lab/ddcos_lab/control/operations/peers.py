"""The operation that makes a lab host a modelled BGP peer."""

import asyncio
from ipaddress import ip_network

from ddcos.base.errors import BadInput, Refused
from ddcos.base.wording import quoted
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.bgp import PlannedSession
from ddcos.packets import ip
from ddcos.packets.bgp import PathAttributes, Prefix
from ddcos_lab.control.server import LabCaller
from ddcos_lab.peering.peer import ModelledPeer, made_up_prefixes
from ddcos_lab.runtime.lab import Lab

_POLL_S = 0.05


async def announce(
    lab: Lab,
    _caller: LabCaller,
    end: str,
    prefixes: list[str],
    count: int,
    withdraw: bool,
    stop: bool,
    prepend: int,
    med: int,
    address: str | None,
    dry_run: bool,
) -> list[str]:
    work = [
        (port.endpoint, session, routes)
        for port in lab.fabric.names.ports([end])
        for session, routes in _divide(lab, port.endpoint, address, prefixes, count).items()
    ]
    named, actions = bool(prefixes or count), []
    peers: list[ModelledPeer | None] = []
    for endpoint, session, routes in work:
        host = lab.rack.host(endpoint)
        known = host.peers.get(session.address)
        held = known.routes if isinstance(known, ModelledPeer) else {}
        who = f"the modelled peer {session.address} (AS {session.asn}) on {endpoint}"
        if stop:
            actions.append(f"close the session of {who}")
        elif withdraw:
            gone = sum(each in held for each in routes) if named else len(held)
            actions.append(f"withdraw {_prefixes(gone)} from {who}")
        else:
            actions.append(f"announce {_prefixes(len(routes))} from {who}")
        if dry_run or (known is None and (stop or withdraw)):
            peers.append(None)
            continue
        peer = ModelledPeer.on(host, session.address, session.asn)
        peers.append(None if stop else peer)
        lab.rack.last_fault_at = lab.rack.clock.loop.time()  # `lab wait` times the table writes from here
        if stop:
            peer.stop()
        elif withdraw:
            peer.withdraw(routes if named else None)
        else:
            peer.announce(routes, PathAttributes((session.asn,) * (1 + prepend), med=med))
            peer.start()
    while not all(peer.settled for peer in peers if peer):
        await asyncio.sleep(_POLL_S)
    return [action + _outcome(peer) for action, peer in zip(actions, peers, strict=True)]


def _divide(
    lab: Lab, end: Endpoint, address: str | None, prefixes: list[str], count: int
) -> dict[PlannedSession, list[Prefix]]:
    """Gives each prefix to the port's session of its family. With no prefixes, all the sessions are meant."""
    bgp, host = lab.fabric.bgp(end.box), lab.rack.host(end)
    sessions = [each for each in bgp.sessions if each.port == end.port] if bgp else []
    if not sessions:
        raise BadInput(f"{end} has no BGP peer; list it under bgp.peers in the intent, and apply that")
    if address and not (sessions := [each for each in sessions if each.address == address]):
        raise BadInput(f"{end} has no peer {quoted(address)}; 'ddcos show bgp {end.box}' lists its peers")
    if host.wire.sink is not host:
        raise Refused(f"{end} has a real host; end its programs first, or announce from a daemon there")
    by_version = {ip.version_of(each.address): each for each in reversed(sessions)}
    divided: dict[PlannedSession, list[Prefix]] = {}
    if count:
        version = min(by_version)
        divided[by_version[version]] = made_up_prefixes(count, 32 if version == 4 else 128)
    for network in dict.fromkeys(map(ip_network, prefixes)):
        if network.version not in by_version:
            raise BadInput(
                f"{end} has no IPv{network.version} session to carry {network}; see 'ddcos show bgp'"
            )
        prefix = int(network.network_address), network.prefixlen
        divided.setdefault(by_version[network.version], []).append(prefix)
    return divided or {each: [] for each in sessions}


def _prefixes(count: int) -> str:
    return f"{count:,} prefix{'' if count == 1 else 'es'}"


def _outcome(peer: ModelledPeer | None) -> str:
    if peer is None:
        return ""
    if peer.established:
        return f"; its session is up, and it hears {_prefixes(len(peer.heard))}"
    return "; its session is down, and 'ddcos show bgp' says why"
