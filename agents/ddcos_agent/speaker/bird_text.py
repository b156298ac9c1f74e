"""BIRD's configuration, written from a plan, and its report of the sessions, read back.

Each peer has a table of its own, which holds only its routes and those announced to it, so no filter has to
keep one peer's routes from another. A second session on that table, over loopback, is the agent's feed. It
has all paths (RFC 7911), or a prefix that is announced to the peer would hide the peer's own route to it.

No text of the plan is copied: names are made from addresses, and addresses and numbers are parsed and written
again. The one exception is a secret, which `can_quote` checks.
"""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, ip_address, ip_interface, ip_network
from typing import NamedTuple

from ddcos_agent.core.bgp.config import MAX_SECRET_BYTES
from ddcos_agent.core.bgp.speaking import SessionKey, SessionPlan, SpeakerPlan
from ddcos_agent.core.bgp.views import SessionState
from ddcos_agent.speaker.keeper import LOG_FILE

FEED_ADDRESS = "127.0.0.1", 1790
RECOVERY_S = 30
"""How long a restarted BIRD waits for its peers' End-of-RIB (RFC 4724 §4.1)."""
SHOW_SESSIONS = 'show protocols all "peer_*"'

_LONGEST_RESTART_S = 4095
"""The capability's field has twelve bits."""
_SECRET = re.compile(rb"[ !#-~]{1,%d}" % MAX_SECRET_BYTES)
_FIELD = re.compile(r"(?:\d{4}-)? +(BGP state|Last error|Routes|GR recovery): +(.*)")
_STATES = {state.value: state for state in SessionState}

_HEAD = """\
# Written by the ddcos agent, which overwrites any change.
log "{log}" 1000000 "{log}.old" {{ info, remote, warning, error, auth, fatal, bug }};
router id {router_id};
graceful restart wait {recovery_s:d};
protocol device {{ }}
"""
_BFD = 'protocol bfd { accept direct; interface "ports" { interval 300 ms; multiplier 3; }; }\n'
_SESSION = """
{family} table routes_{name};
protocol static announce_{name} {{
  {family} {{ table routes_{name}; }};
{routes}}}
protocol bgp peer_{name} {{
  local {local} as {asn:d};
  neighbor {peer} as {peer_asn:d};
  disabled {disabled};
  bfd {bfd};{password}
  hold time 90;
  connect delay time 1;
  connect retry time 3;
  error wait time 5, 30;
  graceful restart on;
  graceful restart time {restart_s:d};
  long lived graceful restart off;
  {family} {{
    table routes_{name};
    import all;
    import limit {limit:d} action restart;
    export filter {{ if source != RTS_STATIC then reject;{leaving} accept; }};
    next hop self;
  }};
}}
protocol bgp feed_{name} {{
  local {feed_host} port {feed_port:d} as {asn:d};
  neighbor {feed_source} as {asn:d};
  strict bind;
  passive;
  hold time 0;
  error wait time 0, 0;
  interpret communities off;
  {family} {{
    table routes_{name};
    import none;
    export where source = RTS_BGP;
    add paths tx;
    next hop address {local};
  }};
}}
"""


class BirdSession(NamedTuple):
    state: SessionState = SessionState.IDLE
    error: str = ""
    routes: int = 0
    awaiting_routes: bool = False
    """BIRD has restarted, and the peer has not yet sent End-of-RIB."""


def protocol_name(key: SessionKey) -> str:
    return f"peer_{_name(key.peer)}"


def feed_source(plan: SpeakerPlan, key: SessionKey) -> str:
    """The address from which the agent connects tells BIRD whose routes it wants."""
    return str(IPv4Address("127.1.0.1") + sorted(plan.sessions).index(key))


def can_quote(secret: bytes | None) -> bool:
    """BIRD's strings have no escapes."""
    return secret is None or bool(_SECRET.fullmatch(secret))


def configuration(plan: SpeakerPlan) -> str:
    """A session whose secret cannot be written is disabled."""
    head = _HEAD.format(log=LOG_FILE, router_id=IPv4Address(plan.router_id), recovery_s=RECOVERY_S)
    bfd = _BFD if any(each.peer.bfd for each in plan.sessions.values()) else ""
    return head + bfd + "".join(_session(plan, key, each) for key, each in sorted(plan.sessions.items()))


def _session(plan: SpeakerPlan, key: SessionKey, session: SessionPlan) -> str:
    peer, address = session.peer, _plain(session.peer.address)
    version, quotable = ip_address(address).version, can_quote(peer.secret)
    networks = {each for each in map(ip_network, session.announces) if each.version == version}
    routes = (f"  route {_plain(str(each[0]))}/{each.prefixlen:d} blackhole;\n" for each in networks)
    return _SESSION.format(
        name=_name(address),
        family=f"ipv{version:d}",
        routes="".join(sorted(routes)),
        local=_plain(str(ip_interface(session.local).ip)),
        asn=plan.asn,
        peer=address,
        peer_asn=peer.asn,
        disabled="no" if session.enabled and quotable else "yes",
        bfd="on" if peer.bfd else "off",
        password=f'\n  password "{peer.secret.decode()}";' if peer.secret and quotable else "",
        restart_s=min(int(plan.grace_s), _LONGEST_RESTART_S),
        limit=peer.max_prefixes,
        leaving=" bgp_community.add((65535, 0));" if session.leaving else "",
        feed_host=FEED_ADDRESS[0],
        feed_port=FEED_ADDRESS[1],
        feed_source=feed_source(plan, key),
    )


def _plain(address: str) -> str:
    """By way of its bytes, since Python keeps whatever text follows a `%` in an IPv6 address."""
    return str(ip_address(ip_address(address).packed))


def _name(address: str) -> str:
    return ip_address(address).packed.hex()


def read_sessions(lines: Iterable[str]) -> dict[str, BirdSession]:
    """By protocol name, from the reply to `SHOW_SESSIONS`."""
    protocols: dict[str, dict[str, str]] = {}
    fields: dict[str, str] = {}
    for line in lines:
        if line.startswith("1002-"):
            fields = protocols[line[5:].split()[0]] = {}
        elif field := _FIELD.fullmatch(line):
            fields[field[1]] = field[2].strip()
    return {
        name: BirdSession(
            _STATES.get(fields.get("BGP state", "").lower(), SessionState.IDLE),
            fields.get("Last error", ""),
            int(fields.get("Routes", "0").split()[0]),
            "pending" in fields.get("GR recovery", ""),
        )
        for name, fields in protocols.items()
    }
