"""Calls to an etcd cluster: one etcd3 client for each member, short deadlines, the next member on error.

One gRPC channel over all members would stay stuck on a member that is frozen.
"""

import asyncio
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc

from ddcos.base.errors import BadInput
from ddcos.base.text import to_text
from ddcos_controller.errors import Unavailable
from ddcos_controller.store.etcd_loader import load_etcd3
from ddcos_controller.store.settings import StoreSettings

CALL_TIMEOUT_S = 1.5
PATIENCE_S = 6.0
"""Long enough for etcd to elect a new leader of its own."""

_REQUIRE_LEADER = (("hasleader", "true"),)
"""Makes a member that has no quorum fail a call at once, and end its watches."""

_LOGIN_TIMEOUT_S = 5.0
"""etcd checks a password with bcrypt."""

# By etcd's own words for them. Asking again, or another member, would not help.
_REFUSALS = {
    "database space exceeded": (
        "is full; run 'etcdctl compact', 'etcdctl defrag' and 'etcdctl alarm disarm', "
        "and start etcd with --auto-compaction-retention=1h"
    ),
    "authentication failed": "refuses the login; correct --etcd-user and --etcd-password-file",
    "user name is empty": "requires a login; give --etcd-user and --etcd-password-file",
    "permission denied": (
        "denies this controller its keys; give it --etcd-user and --etcd-password-file of a user whose role "
        "may read and write the prefix {prefix}"
    ),
    "corrupt cluster": "reports that its data is corrupt; see 'etcdctl alarm list', and replace that member",
    "request is too large": "refuses requests of the size that its defaults allow; raise --max-request-bytes",
}
_LOG_IN_AGAIN = re.compile("invalid auth token|user name is empty|auth store is old|permission denied")
_MEMBER = re.compile(r"(\[[0-9a-fA-F:]+\]|[\w.-]+)(?::([0-9]{1,5}))?")
_OPTIONS = (
    ("grpc.max_receive_message_length", 256 << 20),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
)


class Cluster:
    def __init__(self, settings: StoreSettings) -> None:
        members, _, path = settings.url.removeprefix("etcd://").partition("/")
        self.url = settings.url
        self.prefix = f"/{path.strip('/') or 'ddcos'}/"
        if (settings.certificate is None) != (settings.key is None) or (settings.key and not settings.ca):
            raise BadInput("--etcd-cert and --etcd-key go together, and need --etcd-ca")
        if (settings.user is None) != (settings.password_file is None):
            raise BadInput("--etcd-user and --etcd-password-file go together")
        self._login = {"name": settings.user, "password": _password(settings.password_file)}
        self.metadata: tuple[tuple[str, str], ...] = _REQUIRE_LEADER
        self._must_log_in = settings.user is not None
        self._clients = [_client(member, settings) for member in members.split(",")]
        self._current = 0

    @property
    def client(self) -> Any:
        """Of the member that last answered."""
        return self._clients[self._current]

    async def call(self, start: Callable[[Any, dict[str, Any]], Any], patience_s: float = PATIENCE_S) -> Any:
        """The reply to the gRPC future that `start(client, options)` makes; it may be started again."""
        deadline, fresh_login = time.monotonic() + patience_s, False
        while True:
            tried = self._current
            try:
                if self._must_log_in:
                    fresh_login = True
                    await self._log_in()
                return await finished(
                    start(self.client, {"timeout": CALL_TIMEOUT_S, "metadata": self.metadata})
                )
            except grpc.RpcError as error:
                words = error.details() or error.code().name
            if self._login["name"] and not fresh_login and _LOG_IN_AGAIN.search(words):
                self._must_log_in = True
                continue
            for sign, cause in _REFUSALS.items():
                if sign in words:
                    raise Unavailable(f"{self.url} {cause.format(prefix=self.prefix)}")
            if self._current == tried:
                self._current = (tried + 1) % len(self._clients)
            if time.monotonic() > deadline:
                raise Unavailable(f"{self.url} {_why_silent(words)}; meanwhile the fabric keeps forwarding")
            await asyncio.sleep(0.1)

    async def _log_in(self) -> None:
        rpc = load_etcd3().etcdrpc
        request, token = rpc.AuthenticateRequest(**self._login), None
        try:
            login = rpc.AuthStub(self.client.channel).Authenticate.future(request, timeout=_LOGIN_TIMEOUT_S)
            token = (await finished(login)).token
        except grpc.RpcError as error:
            # A controller may be given its login before etcd begins to ask for one.
            if "authentication is not enabled" not in (error.details() or ""):
                raise
        self.metadata = (*_REQUIRE_LEADER, ("token", token)) if token else _REQUIRE_LEADER
        self._must_log_in = False

    def close(self) -> None:
        for client in self._clients:
            client.close()


def _why_silent(words: str) -> str:
    if re.search("(?i)handshake|certificate|ssl|tls", words):
        return f"cannot be reached over TLS ({words}); check --etcd-ca, --etcd-cert and their dates"
    if "no leader" in words:
        return "has no quorum; changes are refused until most of its members run again"
    return f"cannot be reached, or has no quorum ({words}); changes are refused until most members answer"


def _password(path: Path | None) -> str:
    try:
        return to_text(path.read_bytes(), path).strip("\r\n") if path else ""
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


async def finished(call: Any) -> Any:
    """Awaits a future of gRPC's blocking API without holding a thread."""
    loop = asyncio.get_running_loop()
    done = asyncio.Event()
    call.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(done.set))
    try:
        await done.wait()
    finally:
        call.cancel()
    return call.result()


def _client(member: str, settings: StoreSettings) -> Any:
    match = _MEMBER.fullmatch(member)
    if not match:
        raise BadInput(f"--store {settings.url}: '{member}' is not HOST:PORT")
    return load_etcd3().client(
        host=match[1],
        port=int(match[2] or 2379),
        ca_cert=_readable(settings.ca),
        cert_cert=_readable(settings.certificate),
        cert_key=_readable(settings.key),
        grpc_options=_OPTIONS,
    )


def _readable(path: Path | None) -> str | None:
    try:
        if path and b"-----BEGIN" not in path.read_bytes():
            raise BadInput(f"{path} is not a PEM file")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    return str(path) if path else None
