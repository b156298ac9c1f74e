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

from ddcos.errors import BadInput
from ddcos_controller.problems import Unavailable
from ddcos_controller.store import StoreSettings
from ddcos_controller.store.etcd_loader import load_etcd3

CALL_TIMEOUT_S = 1.5
PATIENCE_S = 6.0
"""Long enough for etcd to elect a new leader of its own."""

REQUIRE_LEADER = (("hasleader", "true"),)
"""Makes a member that has no quorum fail a call at once, and end its watches."""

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
        self._clients = [_client(member, settings) for member in members.split(",")]
        self._current = 0

    @property
    def client(self) -> Any:
        """Of the member that last answered."""
        return self._clients[self._current]

    async def call(self, start: Callable[[Any, dict[str, Any]], Any], patience_s: float = PATIENCE_S) -> Any:
        """The reply to the gRPC future that `start(client, options)` makes; it may be started again."""
        deadline = time.monotonic() + patience_s
        while True:
            tried = self._current
            try:
                return await finished(
                    start(self.client, {"timeout": CALL_TIMEOUT_S, "metadata": REQUIRE_LEADER})
                )
            except grpc.RpcError as error:
                if self._current == tried:
                    self._current = (tried + 1) % len(self._clients)
                if time.monotonic() > deadline:
                    raise Unavailable(
                        f"{self.url} has no quorum or cannot be reached ({error.details()}); changes are "
                        "refused until most of its members run again, and the fabric keeps forwarding"
                    ) from None
            await asyncio.sleep(0.1)

    def close(self) -> None:
        for client in self._clients:
            client.close()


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
