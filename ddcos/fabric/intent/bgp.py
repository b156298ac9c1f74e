"""The intent's `bgp`: eBGP peers on host ports."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from ddcos.fabric.intent import values as v
from ddcos.fabric.intent.section import Listed, Section
from ddcos.fabric.intent.system import Address

MAX_LISTED_PREFIXES = 1000
RESERVED_ASNS = {23456: "RFC 6793", 65535: "RFC 7300", 2**32 - 1: "RFC 7300"}


def _without_letters(value: object) -> object:
    if isinstance(value, bool):
        return str(value)
    return value.strip().upper().removeprefix("AS") if isinstance(value, str) else value


def _usable(asn: int) -> int:
    if asn in RESERVED_ASNS:
        raise ValueError(f"AS {asn} is reserved ({RESERVED_ASNS[asn]}); private numbers are 64512 to 65534")
    return asn


Asn = Annotated[int, Field(ge=1, lt=2**32), BeforeValidator(_without_letters), AfterValidator(_usable)]
Prefixes = Annotated[tuple[v.Prefix, ...], Field(max_length=MAX_LISTED_PREFIXES), Listed]


class PeerIntent(Section):
    """A router on a host port. Its routes go into that port's tenant."""

    port: str
    """Such as `ncp-1-3:eth36` or `edge-1:et1`. A range gives a peer on each of its ports."""
    asn: Asn
    address: Address | None = None
    """By default the far end of the port's subnet, in each family that `import` and `announce` name."""
    imports: Prefixes = Field(default=(), alias="import")
    """What is taken from the peer. Each covers the longer prefixes inside it."""
    announce: Prefixes = ()
    """What the peer is told to send to the fabric."""
    max_prefixes: Annotated[int, Field(ge=1, le=100_000_000)] | None = None
    """The session closes if the peer sends more, imported or not. By default 200,000."""
    secret: v.Name | None = None
    """The name of the secret that holds the TCP-MD5 key."""
    bfd: bool = False


class BgpIntent(Section):
    """The whole fabric is one router, in one autonomous system."""

    asn: Asn
    peers: tuple[PeerIntent, ...] = ()
