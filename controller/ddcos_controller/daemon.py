"""The controller's process: its listening socket, its signals, and its start and end."""

import asyncio
import contextlib
import gc
import ipaddress
import logging
import resource
import signal
import socket
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import uvicorn

from ddcos.base.errors import BadInput, Refused
from ddcos.base.garbage import keep_collecting
from ddcos.fabric.intent.selectors import MAX_SELECTOR_LENGTH
from ddcos.security.files import write_private
from ddcos_controller.api.app import create_app
from ddcos_controller.api.listener import ZtpServer
from ddcos_controller.replica import Replica, ReplicaSettings
from ddcos_controller.store import StoreSettings, open_store
from ddcos_controller.store.watch_cache import StoreRewound

_GOODBYE_S = 2
_MAX_HEAD_BYTES = 16 * MAX_SELECTOR_LENGTH
"""A URL may hold a whole list of hosts, percent-encoded."""
_KEEP_ALIVE_S = 75
"""Longer than clients keep an idle connection. At uvicorn's 5 s, httpx's requests can meet the close."""

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ApiListen:
    address: str
    certificate: Path | None = None
    key: Path | None = None
    insecure_http: bool = False


def bind(listen: ApiListen) -> tuple[socket.socket, str]:
    """The listening socket and its URL. Tokens cross a network only under TLS, unless waived by name."""
    host, _, port = listen.address.rpartition(":")
    if not (host and port.isascii() and port.isdigit() and int(port) < 65536):
        raise BadInput(f"--listen {listen.address}: write HOST:PORT, such as 127.0.0.1:8080")
    if (listen.certificate is None) != (listen.key is None):
        raise BadInput("--tls-cert and --tls-key go together")
    if listen.certificate:
        try:
            ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(
                listen.certificate, listen.key
            )
        except OSError as error:
            raise BadInput(
                f"{listen.certificate} and {listen.key} are not a PEM certificate and its key: {error}"
            ) from None
    try:
        family, _, _, _, address = socket.getaddrinfo(host.strip("[]"), int(port), type=socket.SOCK_STREAM)[0]
        if not (ipaddress.ip_address(address[0]).is_loopback or listen.certificate or listen.insecure_http):
            raise BadInput(
                f"--listen {listen.address} is not loopback, so tokens would cross the network in clear; "
                "give --tls-cert and --tls-key, or --insecure-http behind a proxy that does TLS"
            )
        server = socket.create_server(address, family=family, backlog=1024)
    except OSError as error:
        raise Refused(
            f"cannot listen on {listen.address}: {error.strerror}; choose another --listen"
        ) from None
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server, f"{'https' if listen.certificate else 'http'}://{host}:{server.getsockname()[1]}"


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are `_main`'s: it stops at once, where uvicorn would wait for every request."""
        yield


async def serve(
    replica: Replica,
    listen: ApiListen,
    server_socket: socket.socket,
    url: str,
    store_settings: StoreSettings | None = None,
) -> None:
    """Runs a controller and its API until cancelled. The file `url` in its folder says that it is ready."""
    listening = ZtpServer(replica.cache, replica.enrolment, replica.folder, replica.registry)
    replica.background.append(listening.run)
    app = create_app(replica, listening)
    await replica.start()
    server = _Server(
        uvicorn.Config(
            app,
            http="h11",  # takes any method, QUERY included
            h11_max_incomplete_event_size=_MAX_HEAD_BYTES,
            log_config=None,
            access_log=False,
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_S,
            ssl_certfile=listen.certificate,
            ssl_keyfile=listen.key,
        )
    )
    own = replica.certificates.own
    if store_settings:
        own.reach_etcd_with(store_settings.ca, store_settings.certificate)
    if listen.certificate and listen.key:
        server.config.load()
        assert server.config.ssl
        own.serve_api_from(server.config.ssl, listen.certificate, listen.key)
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(replica.run())
            group.create_task(server.serve([server_socket]))
            write_private(replica.folder / "url", url + "\n")
            log.info("serving %s; the first tokens are in %s", url, replica.folder)
    finally:
        for listener in getattr(server, "servers", ()):
            listener.close()
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        for request in server.server_state.tasks:
            request.cancel()


async def _main(settings: ReplicaSettings, store_settings: StoreSettings, listen: ApiListen) -> None:
    async def serve_store(server_socket: socket.socket, url: str) -> None:
        try:
            settings.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            store = await open_store(store_settings, settings.folder)
        except OSError as error:
            raise Refused(f"{error.filename or f'--state {settings.folder}'}: {error.strerror}") from None
        try:
            await serve(Replica(store, settings), listen, server_socket, url, store_settings)
        finally:
            await store.close()

    async def work() -> None:
        server_socket, url = bind(listen)
        with server_socket:
            while True:
                try:
                    with server_socket.dup() as own:
                        await serve_store(own, url)
                except ExceptionGroup as ending:
                    if not ending.subgroup(StoreRewound):
                        raise
                    log.warning("the store has gone back to an earlier state, and is read afresh")

    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    working, stopping = asyncio.create_task(work()), asyncio.create_task(stop.wait())
    gc.freeze()  # the code stays, so collections need not look at it
    collecting = asyncio.create_task(keep_collecting())
    await asyncio.wait([working, stopping], return_when=asyncio.FIRST_COMPLETED)
    collecting.cancel()
    if working.done():
        return working.result()
    # Being killed is safe at any point, so nothing is finished; the lease is given back if that is quick.
    logging.disable()
    working.cancel()
    await asyncio.wait([working], timeout=_GOODBYE_S)


def run(settings: ReplicaSettings, store_settings: StoreSettings, listen: ApiListen) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("ddcos_controller").setLevel(logging.INFO)
    # `serve` cancels the requests that are under way as it ends, which is no fault.
    logging.getLogger("uvicorn.error").addFilter(
        lambda record: not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)
    )
    # Each box takes two sockets and more.
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    asyncio.run(_main(settings, store_settings, listen))
