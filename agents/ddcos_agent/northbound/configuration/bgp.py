"""`ddcos-bgp`, checked against the box's ports."""

import re
from collections.abc import Mapping
from ipaddress import ip_address

from ddcos.config import Path, Segment, Tree, get, revealed
from ddcos_agent.core.bgp.config import DEFAULT_MAX_PREFIXES, MAX_SECRET_BYTES, BgpConfig, BgpPeer
from ddcos_agent.core.ports import PortConfig
from ddcos_agent.northbound.configuration.refusal import refusal
from ddcos_agent.northbound.configuration.routes import BGP, ROUTING, resolve_next_hop

_PATH = (Segment(ROUTING), Segment(BGP))
_SECRET = re.compile(rf"[ !#-~]{{1,{MAX_SECRET_BYTES}}}")
"""BIRD 2.0 can quote no other characters."""


def bgp_config(tree: Tree, ports: Mapping[str, PortConfig]) -> BgpConfig | None:
    bgp = get(tree, _PATH, {})
    entries = sorted(bgp.get("peer", {}).items())
    peers = tuple(_peer((*_PATH, Segment("peer", key)), entry, ports) for key, entry in entries)
    return BgpConfig(bgp["asn"], peers, tuple(sorted(bgp.get("protected", ())))) if peers else None


def _peer(path: Path, entry: Tree, ports: Mapping[str, PortConfig]) -> BgpPeer:
    name, address = entry["port"], ip_address(entry["address"])
    if name not in ports:
        raise refusal(path, f"a peer cannot be on {name}; name one of this box's host ports")
    if resolve_next_hop((ports[name],), address.version, str(address)) is None:
        raise refusal(path, f"the peer {address} is not a host in a subnet of {name}")
    imports, announces = (tuple(sorted(entry.get(key, ()))) for key in ("import", "announce"))
    if other := next(
        (each for each in (*imports, *announces) if (":" in each) != (address.version == 6)), None
    ):
        raise refusal(path, f"a session with {address} cannot carry {other}; add a peer in that family")
    secret = revealed(entry["secret"]) if "secret" in entry else None
    if secret is not None and not _SECRET.fullmatch(secret):
        rule = f"1 to {MAX_SECRET_BYTES} printable ASCII characters, with no double quote"
        raise refusal(path, f"the secret of the peer on {name} must be {rule}")
    limit, key = entry.get("max-prefixes", DEFAULT_MAX_PREFIXES), secret.encode() if secret else None
    bfd, protected = entry.get("bfd", False), tuple(sorted(entry.get("protected", ())))
    return BgpPeer(name, str(address), entry["asn"], imports, announces, limit, key, bfd, protected)
