"""The gNMI service: who is calling, whether they may, and how a call ends in an error."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import unquote

import grpc
from grpc import StatusCode

from ddcos.config import DataError, Datastore, Writer
from ddcos.gnmi.errors import APP_TAG_KEY, TAG_KEY, GnmiError, exhausted, invalid
from ddcos.gnmi.extension import check_capabilities_extensions
from ddcos.gnmi.get import get
from ddcos.gnmi.reader import models_of
from ddcos.gnmi.requests import GNMI_VERSION, decode_request
from ddcos.gnmi.set import set_
from ddcos.gnmi.shape import Encoding
from ddcos.gnmi.status import status_of
from ddcos.gnmi.stubs import gnmi_pb2
from ddcos.gnmi.subscribe import Subscriber, SubscribeStream
from ddcos.security.audit import AuditLog
from ddcos.security.users import Authenticator, User

PROTOCOL = "gnmi"
MAX_SUBSCRIPTIONS_PER_USER = 64
MAX_CALLS_PER_USER = 128
FIRST_REQUEST_TIMEOUT_S = 60
VISIT_S = 600
"""gNMI has no sessions, so a call is a login if its user has made none from that address for so long."""
# Clients drop a status whose text passes their limit on metadata, 8 KiB by default, once percent-encoded.
_MAX_STATUS_BYTES = 2000

log = logging.getLogger(__name__)


def _source(context: Any) -> str:
    """The address in a peer such as `ipv4:192.0.2.1:50000` or `ipv6:%5B::1%5D:50000`."""
    return unquote(context.peer()).partition(":")[2].rpartition(":")[0].strip("[]")


def _credential(metadata: dict[str, Any], name: str) -> str:
    return str(metadata.get(name) or metadata.get(f"{name}-bin", b"").decode(errors="replace"))


async def _receive(context: Any, message_type: Any) -> Any:
    encoded = await context.read()
    return None if encoded is grpc.aio.EOF else decode_request(message_type, encoded)


async def _first_request(context: Any, message_type: Any) -> Any:
    try:
        async with asyncio.timeout(FIRST_REQUEST_TIMEOUT_S):
            request = await _receive(context, message_type)
    except TimeoutError:
        raise GnmiError(StatusCode.DEADLINE_EXCEEDED, f"no request in {FIRST_REQUEST_TIMEOUT_S} s") from None
    if request is None:
        raise invalid("the call ended with no request")
    return request


class GnmiService:
    def __init__(
        self, store: Datastore, authenticator: Authenticator, audit: AuditLog | None, leaves_per_message: int
    ) -> None:
        self._store = store
        self._authenticator = authenticator
        self._audit = audit
        self._leaves_per_message = leaves_per_message
        self._open: Counter[tuple[str, str]] = Counter()
        self._called_s: dict[tuple[str, str], float] = {}

    def handler(self) -> Any:
        """Every method takes its request as a stream, so that none is read before its sender is known."""

        def guarded(method: Callable[[Any, User], Awaitable[bytes | None]]) -> Any:
            async def behaviour(_requests: Any, context: Any) -> bytes | None:
                return await self._call(method, context)

            return behaviour

        return grpc.method_handlers_generic_handler(
            "gnmi.gNMI",
            {
                "Capabilities": grpc.stream_unary_rpc_method_handler(guarded(self._capabilities)),
                "Get": grpc.stream_unary_rpc_method_handler(guarded(self._get)),
                "Set": grpc.stream_unary_rpc_method_handler(guarded(self._set)),
                "Subscribe": grpc.stream_stream_rpc_method_handler(guarded(self._subscribe)),
            },
        )

    async def _call(
        self, method: Callable[[Any, User], Awaitable[bytes | None]], context: Any
    ) -> bytes | None:
        try:
            return await method(context, await self._authenticate(context))
        except GnmiError as error:
            failure = error
        except DataError as error:
            failure = status_of(error)
        except (grpc.aio.BaseError, grpc.aio.InternalError):
            # The client went away in the middle of a read or a write.
            raise asyncio.CancelledError from None
        except Exception:
            log.exception("a gNMI call failed")
            failure = GnmiError(StatusCode.INTERNAL, "the server failed; its log has the cause")
        tags = ((TAG_KEY, failure.tag), (APP_TAG_KEY, failure.app_tag))
        trailers = tuple((key, tag) for key, tag in tags if tag and tag.isascii() and tag.isprintable())
        text = str(failure).encode(errors="replace")[:_MAX_STATUS_BYTES].decode(errors="ignore")
        await context.abort(failure.code, text, trailers)
        return None

    async def _authenticate(self, context: Any) -> User:
        metadata = dict(context.invocation_metadata())
        name, password = _credential(metadata, "username"), _credential(metadata, "password")
        user = None
        if password:
            user = await self._authenticator.by_password(
                name, password, _source(context), connection=context.peer(), protocol=PROTOCOL
            )
            problem = "wrong username or password, or too many failed logins from this address"
        elif certificates := context.auth_context().get("x509_pem_cert"):
            holder = self._authenticator.by_certificate(certificates[0])
            user = holder if holder and name in ("", holder.name) else None
            problem = "the client certificate's common name must be a user here, and the username if given"
        else:
            problem = "send username and password as metadata"
        if user is None:
            raise GnmiError(StatusCode.UNAUTHENTICATED, problem)
        self._note_login(user.name, _source(context))
        return user

    def _note_login(self, name: str, source: str) -> None:
        now_s = time.monotonic()
        if self._audit and now_s - self._called_s.get((name, source), -VISIT_S) >= VISIT_S:
            self._called_s = {key: at_s for key, at_s in self._called_s.items() if now_s - at_s < VISIT_S}
            self._audit.logged_in(name, PROTOCOL, source)
        self._called_s[name, source] = now_s

    @contextmanager
    def _counted(self, user: User, kind: str, limit: int) -> Iterator[None]:
        """Limits are each user's own, so that a runaway collector cannot lock the controller out."""
        key = user.name, kind
        if self._open[key] >= limit:
            raise exhausted(f"{user.name} already has {limit} {kind} open, which is the limit")
        self._open[key] += 1
        try:
            yield
        finally:
            self._open -= Counter([key])

    async def _capabilities(self, context: Any, user: User) -> bytes:
        with self._counted(user, "calls", MAX_CALLS_PER_USER):
            request = await _first_request(context, gnmi_pb2.CapabilityRequest)
        check_capabilities_extensions(request.extension)
        response = gnmi_pb2.CapabilityResponse(
            supported_models=models_of(self._store.schema),
            supported_encodings=[encoding.name for encoding in Encoding],
            gNMI_version=GNMI_VERSION,
        )
        return bytes(response.SerializeToString())

    async def _get(self, context: Any, user: User) -> bytes:
        with self._counted(user, "calls", MAX_CALLS_PER_USER):
            return await get(self._store, await _first_request(context, gnmi_pb2.GetRequest), user.is_admin)

    async def _set(self, context: Any, user: User) -> bytes:
        source = _source(context)
        if not user.is_admin:
            if self._audit:
                self._audit.record(user.name, PROTOCOL, "set", result="access-denied", source=source)
            message = f"{user.name} has the role {user.role}; a Set needs admin"
            raise GnmiError(StatusCode.PERMISSION_DENIED, message, "access-denied")
        with self._counted(user, "calls", MAX_CALLS_PER_USER):
            request = await _first_request(context, gnmi_pb2.SetRequest)
            self._check_unchanged(user)
            who = Writer(user=user.name, protocol=PROTOCOL, session=0, host=source)
            return bytes((await set_(self._store, request, who, self._audit)).SerializeToString())

    async def _subscribe(self, context: Any, user: User) -> None:
        with self._counted(user, "subscriptions", MAX_SUBSCRIPTIONS_PER_USER):
            first = await _first_request(context, gnmi_pb2.SubscribeRequest)
            receive = partial(_receive, context, gnmi_pb2.SubscribeRequest)
            stream = SubscribeStream(receive, context.write, partial(self._check_unchanged, user))
            try:
                async with asyncio.timeout(None) as until:
                    forget = self._authenticator.watch(user, lambda _: until.reschedule(0))
                    try:
                        await Subscriber(
                            self._store, first, stream, user.is_admin, self._leaves_per_message
                        ).run()
                    finally:
                        forget()
            except TimeoutError:
                self._check_unchanged(user)
                raise GnmiError(StatusCode.UNAUTHENTICATED, "the login has ended; log in again") from None

    def _check_unchanged(self, user: User) -> None:
        if reason := self._authenticator.ended(user):
            raise GnmiError(StatusCode.UNAUTHENTICATED, reason)
