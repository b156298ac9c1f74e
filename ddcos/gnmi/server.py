"""Listens for gNMI over TLS on behalf of one datastore. Hundreds of these share an event loop."""

import contextlib
import socket
from dataclasses import dataclass, field, replace
from typing import Any

import grpc

from ddcos.base.errors import BadInput, DdcosError
from ddcos.config import Datastore
from ddcos.gnmi.service import GnmiService
from ddcos.security.audit import AuditLog
from ddcos.security.users import Authenticator

MAX_REQUEST_BYTES = 32 << 20
MAX_CONNECTIONS = 256
MAX_IDLE_S = 30 * 60

_OPTIONS = (
    # Otherwise a second server binds the same port in silence and takes half the clients.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    ("grpc.max_concurrent_streams", 256),
    ("grpc.server_handshake_timeout_ms", 20_000),
    ("grpc.max_connection_idle_ms", MAX_IDLE_S * 1000),
    # Our pings free a dead collector's subscriptions; by default gRPC hangs up on a client that pings.
    ("grpc.keepalive_time_ms", 120_000),
    ("grpc.keepalive_timeout_ms", 30_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 1_000),
)


@dataclass(frozen=True, slots=True)
class GnmiSettings:
    """Certificates and the key are PEM."""

    certificate: bytes
    key: bytes = field(repr=False)
    host: str = "127.0.0.1"
    port: int = 0
    """0 picks a free port."""
    client_ca: bytes | None = None
    """If set, every client must show a certificate from this authority: grpcio cannot make one optional."""
    leaves_per_message: int = 1000
    """1 turns bundling off (gNMI §3.5.2.1)."""
    max_connections: int = MAX_CONNECTIONS

    def __post_init__(self) -> None:
        if min(self.leaves_per_message, self.max_connections) < 1:
            raise BadInput("gNMI's leaves per message and connection limit must each be at least 1")


class GnmiServer:
    def __init__(
        self,
        datastore: Datastore,
        authenticator: Authenticator,
        settings: GnmiSettings,
        audit: AuditLog | None = None,
    ) -> None:
        self._settings = settings
        self._service = GnmiService(datastore, authenticator, audit, settings.leaves_per_message)
        self._server: Any = None
        self._fetched = settings
        self.port = settings.port

    async def start(self) -> int:
        """Listens, and gives the port. After a `stop` it listens on the same port again."""
        if self._server is not None:
            return self.port
        settings = self._settings
        options = [*_OPTIONS, ("grpc.max_allowed_incoming_connections", settings.max_connections)]
        server = grpc.aio.server(handlers=[self._service.handler()], options=options)
        self._fetched = settings
        credentials = grpc.dynamic_ssl_server_credentials(
            _tls(settings), self._fetch_tls, settings.client_ca is not None
        )
        address = f"[{settings.host}]:{self.port}" if ":" in settings.host else f"{settings.host}:{self.port}"
        try:
            with contextlib.ExitStack() as held:
                if settings.host == "0.0.0.0":
                    address = f"0.0.0.0:{_hold_ipv6(held, self.port)}"
                self.port = server.add_secure_port(address, credentials)
        except RuntimeError:
            raise DdcosError(
                f"gNMI cannot listen on {address}; check that the port is free, that the address is this "
                "host's, and that the TLS key belongs to the certificate"
            ) from None
        self._server = server
        await server.start()
        return self.port

    def use(self, certificate: bytes, key: bytes, client_ca: bytes | None) -> None:
        """For connections from now on. Those that are open go on."""
        self._settings = replace(self._settings, certificate=certificate, key=key, client_ca=client_ca)

    def _fetch_tls(self) -> Any:
        """gRPC calls this in a thread of its own before each handshake. None means no change."""
        before, self._fetched = self._fetched, self._settings
        return None if before is self._fetched else _tls(self._fetched)

    async def stop(self) -> None:
        """Drops every client at once. The datastore finishes a commit that it has begun."""
        server, self._server = self._server, None
        if server is not None:
            await server.stop(None)


def _tls(settings: GnmiSettings) -> Any:
    return grpc.ssl_server_certificate_configuration(
        [(settings.key, settings.certificate)], settings.client_ca
    )


def _hold_ipv6(held: contextlib.ExitStack, port: int) -> int:
    """gRPC takes 0.0.0.0 for both families, and keeps to IPv4 only if it finds the IPv6 port taken."""
    if not port:
        with socket.create_server(("0.0.0.0", 0)) as free:
            port = free.getsockname()[1]
    with contextlib.suppress(OSError):  # it is taken already, or there is no IPv6
        held.enter_context(socket.create_server(("::", port), family=socket.AF_INET6))
    return port
