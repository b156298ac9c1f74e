"""The HTTPS listener that boxes call. TLS itself demands a device certificate, so no route is open."""

import asyncio
import contextlib
import logging
import ssl
import tempfile
from collections.abc import AsyncIterator
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import uvicorn
from cryptography import x509
from fastapi import Depends, FastAPI, Request, Response
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from ddcos.base.errors import BadInput
from ddcos.ztp.messages import CLAIM_PATH, READY_PATH, Claim, Held, Ready
from ddcos_controller.api.problems import install_problems
from ddcos_controller.errors import Forbidden, Unavailable
from ddcos_controller.provisioning.enrolment import Enrolment
from ddcos_controller.provisioning.registry import Registry, ZtpListener
from ddcos_controller.store.base import Conflict
from ddcos_controller.store.watch_cache import WatchCache

_RETRY_S = 5
_T = TypeVar("_T")

log = logging.getLogger(__name__)


def address_of(listener: ZtpListener) -> tuple[str, int]:
    host, _, port = listener.listen.rpartition(":")
    with contextlib.suppress(ValueError):
        if 0 <= int(port) < 65536:
            return str(ip_address(host.strip("[]"))), int(port)
    raise BadInput(f"cannot listen on {listener.listen!r}; write ADDRESS:PORT, such as 0.0.0.0:8444")


def tls_of(listener: ZtpListener, scratch: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # a maker may give its issuing CA, not its root
    try:
        context.load_verify_locations(cadata=listener.device_ca)
    except (ssl.SSLError, ValueError, TypeError):
        raise BadInput("the device CA must be the text of one or more PEM certificates") from None
    # The ssl module reads a key only from a file.
    with tempfile.NamedTemporaryFile("w", dir=scratch, errors="replace") as file:
        file.write(f"{listener.certificate}\n{listener.key}")
        file.flush()
        try:
            context.load_cert_chain(file.name, password="")
        except ssl.SSLError:
            raise BadInput("the listener needs a PEM certificate and its own unencrypted PEM key") from None
    return context


def _public_host(listener: ZtpListener) -> str:
    """What boxes should call: the listening address if the certificate is for it, else its first name."""
    host = address_of(listener)[0]
    with contextlib.suppress(ValueError, x509.ExtensionNotFound):
        extensions = x509.load_pem_x509_certificate(listener.certificate.encode()).extensions
        names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        hosts = [
            *map(str, names.get_values_for_type(x509.IPAddress)),
            *names.get_values_for_type(x509.DNSName),
        ]
        host = host if host in hosts or not hosts else hosts[0]
    return f"[{host}]" if ":" in host else host


class _Connection(H11Protocol):
    """ASGI does not pass on the client's certificate, so its serial goes in each request's state."""

    def connection_made(self, transport: Any) -> None:
        subject = dict(pair for part in transport.get_extra_info("peercert")["subject"] for pair in part)
        # IEEE 802.1AR identities carry it as serialNumber.
        self.app_state = {"serial": subject.get("serialNumber") or subject.get("commonName")}
        super().connection_made(transport)


async def _read(request: Request, kind: type[_T]) -> tuple[str, str, _T]:
    if not request.state.serial:
        raise Forbidden("the device certificate names no serial; put it in the subject's serialNumber or CN")
    assert request.client
    try:
        return request.state.serial, request.client.host, msgspec.json.decode(await request.body(), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(f"the body of {request.url.path} cannot be read: {error}") from None


def _app(enrolment: Enrolment) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    install_problems(app)

    async def reply(work: Any) -> Response:
        try:
            answer = await work
        except Conflict as error:
            raise Unavailable(str(error)) from None  # status 409 would tell the box that it is refused
        status = 202 if isinstance(answer, Held) else 200
        return Response(msgspec.json.encode(answer), status, media_type="application/json")

    @app.post(CLAIM_PATH)
    async def claim(request: Request) -> Response:
        return await reply(enrolment.claim(*await _read(request, Claim), request.is_disconnected))

    @app.post(READY_PATH)
    async def ready(request: Request) -> Response:
        return await reply(enrolment.ready(*await _read(request, Ready)))

    return app


class ZtpServer:
    """Keeps this replica's listener as the stored settings say."""

    def __init__(self, cache: WatchCache, enrolment: Enrolment, scratch: Path, registry: Registry) -> None:
        self._cache = cache
        self._enrolment = enrolment
        self._scratch = scratch
        self._registry = registry
        self._tried: ZtpListener | None = None
        self.url: str | None = None
        self.problem: str | None = None

    async def settled(self) -> None:
        """Returns once `url` and `problem` tell of the present settings."""
        await self._cache.changed.until(lambda: not self._outdated(), _RETRY_S)

    def _outdated(self) -> bool:
        return self._registry.settings.listener != self._tried

    async def run(self) -> None:
        changed = self._cache.changed
        while True:
            async with contextlib.AsyncExitStack() as stack:
                wanted, url, problem = self._registry.settings.listener, None, None
                try:
                    url = await stack.enter_async_context(self._serving(wanted)) if wanted else None
                except OSError as error:
                    problem = f"cannot listen on {wanted and wanted.listen}: {error.strerror}"
                    if problem != self.problem:
                        log.warning("provisioning %s", problem)
                self._tried, self.url, self.problem = wanted, url, problem
                changed.fire()
                await changed.until(self._outdated, _RETRY_S if problem else None)

    @contextlib.asynccontextmanager
    async def _serving(self, listener: ZtpListener) -> AsyncIterator[str]:
        app = _app(self._enrolment)
        config = uvicorn.Config(
            app, http="h11", ws="none", log_config=None, access_log=False, proxy_headers=False
        )
        config.load()
        state = ServerState()
        server = await asyncio.get_running_loop().create_server(
            lambda: _Connection(config, state, {}),
            *address_of(listener),
            ssl=tls_of(listener, self._scratch),
            backlog=1024,
        )
        try:
            yield f"https://{_public_host(listener)}:{server.sockets[0].getsockname()[1]}"
        finally:
            server.close()
            for connection in list(state.connections):
                connection.transport.abort()
            for request in state.tasks:
                request.cancel()


async def _of_request(request: Request) -> ZtpServer:
    listening: ZtpServer = request.app.state.listening
    return listening


OwnListener = Annotated[ZtpServer, Depends(_of_request)]
"""A route's parameter."""
