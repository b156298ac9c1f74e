"""What the core is told about an NCP's BGP peers."""

from dataclasses import dataclass, field

DEFAULT_MAX_PREFIXES = 200_000
MAX_SECRET_BYTES = 80
"""Linux's limit for a TCP-MD5 key."""


@dataclass(frozen=True, slots=True)
class BgpPeer:
    """One eBGP session, in its port's tenant. It carries the address family of `address` alone."""

    port: str
    address: str
    """In its shortest form, and inside one of the port's subnets."""
    asn: int
    imports: tuple[str, ...] = ()
    """Each covers the longer prefixes inside it."""
    announces: tuple[str, ...] = ()
    max_prefixes: int = DEFAULT_MAX_PREFIXES
    """The session is closed if the peer sends more than this, whether or not they are imported."""
    secret: bytes | None = field(default=None, repr=False)
    """The TCP-MD5 key (RFC 2385)."""
    bfd: bool = False
    protected: tuple[str, ...] = ()
    """Other tenants' prefixes. No route inside one is imported."""


@dataclass(frozen=True, slots=True)
class BgpConfig:
    asn: int
    peers: tuple[BgpPeer, ...]
    """No two have the same port and address."""
    protected: tuple[str, ...] = ()
    """The fabric's own address pools. No route inside one is imported."""
