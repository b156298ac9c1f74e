"""One NETCONF session from hello to end, over any byte channel: one request at a time, in order."""

import asyncio
import logging
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Protocol

from ddcos.config import DataError, Writer
from ddcos.config.datastore.offload import LARGE_MESSAGE_BYTES, compute
from ddcos.netconf import library, messages
from ddcos.netconf.events import EventSubscription, session_members
from ddcos.netconf.framing import Deframer, FramingError, Oversize, frame
from ddcos.netconf.messages import protocol_error
from ddcos.netconf.operations import RpcCall, perform
from ddcos.netconf.service import NetconfService
from ddcos.security.users import User

_READ_AHEAD_BYTES = 256 << 10

log = logging.getLogger(__name__)


class SshChannel(Protocol):
    def write(self, data: bytes) -> None: ...
    def pause_reading(self) -> None: ...
    def resume_reading(self) -> None: ...
    def close(self, complaint: str = "") -> None:
        """Sends what is written, then closes. A complaint goes where a person at the client would see it."""

    def abort(self) -> None: ...


class NetconfSession:
    def __init__(self, service: NetconfService, channel: SshChannel, user: User, host: str) -> None:
        self._user = user
        self.who = Writer(user=user.name, protocol="netconf", session=service.store.new_session(), host=host)
        self.login_time = datetime.now(UTC)
        self.counters: Counter[str] = Counter()
        self.finished = asyncio.Event()
        self._service = service
        self._channel = channel
        self._input = Deframer(service.limits.hello_bytes)
        self._wake = asyncio.Event()
        self._at_eof = False
        self._congested = False
        self._unsent_notification_bytes = 0
        self._subscription: EventSubscription | None = None
        self._ending: dict[str, str | int] | None = None
        service.sessions[self.who.session] = self

    def received(self, data: bytes) -> None:
        if self._ending is None:
            self._input.feed(data)
            if self._input.unread_bytes > _READ_AHEAD_BYTES:
                self._channel.pause_reading()
            self._wake.set()

    def received_eof(self) -> None:
        """Requests that have arrived are still answered, as `ssh -s netconf < file` expects."""
        self._at_eof = True
        self._wake.set()

    def set_congested(self, congested: bool) -> None:
        """While the client is not reading, its requests wait and its notifications count against a limit."""
        self._congested = congested
        if not congested:
            self._unsent_notification_bytes = 0
            self._wake.set()

    def end(self, reason: str, killed_by: int | None = None, complaint: str = "") -> None:
        """`reason` is RFC 6470's. An operation under way still completes, so a commit is never cut in two."""
        if self._ending is None:
            self._ending = {"termination-reason": reason} | ({"killed-by": killed_by} if killed_by else {})
            del self._service.sessions[self.who.session]
            if self._subscription:
                self._subscription.end()
            self._channel.close(f"killed by session {killed_by}" if killed_by else complaint)
            self._wake.set()

    async def run(self) -> None:
        service = self._service
        started = False
        try:
            service.counters["in-sessions"] += 1
            self._send(messages.hello(library.capabilities(service.store.schema), self.who.session))
            if started := await self._agree():
                service.stream.announce("netconf-session-start", session_members(self.who))
                while (message := await self._next()) is not None:
                    await self._answer(message)
        except FramingError as error:
            self._count("in-bad-rpcs")
            self.end("other", complaint=f"bad framing: {error}")
        finally:
            self.end("dropped")
            assert self._ending
            try:
                await service.store.end_session(self.who.session)
            finally:
                self.finished.set()
            if self._ending["termination-reason"] not in ("closed", "killed", "bad-hello"):
                service.counters["dropped-sessions"] += 1
            if started:
                service.stream.announce("netconf-session-end", session_members(self.who) | self._ending)

    async def _agree(self) -> bool:
        limits = self._service.limits
        try:
            async with asyncio.timeout(limits.hello_timeout_s):
                hello = await self._next()
            if hello is None:
                return False
            if isinstance(hello, Oversize):
                raise protocol_error("too-big", f"<hello> may have at most {limits.hello_bytes:,} bytes")
            self._input.chunked = messages.speaks_1_1(hello)
        except TimeoutError:
            self.end("timeout", complaint=f"no <hello> within {limits.hello_timeout_s:g} s")
            return False
        except (DataError, FramingError) as error:
            self._service.counters["in-bad-hellos"] += 1
            self.end("bad-hello", complaint=f"bad hello: {error}")
            return False
        self._input.max_bytes = limits.message_bytes
        return True

    async def _next(self) -> bytes | Oversize | None:
        if self._input.unread_bytes:
            await asyncio.sleep(0)  # a client that sends many requests at once must not hold the loop
        while self._ending is None:
            self._wake.clear()
            if not self._congested:
                if (message := self._input.next()) is not None:
                    return message
                if self._at_eof:
                    break
                self._channel.resume_reading()
            await self._wake.wait()
        return None

    async def _answer(self, message: bytes | Oversize) -> None:
        attributes = None
        try:
            if isinstance(message, Oversize):
                limit = f"a message may have at most {self._input.max_bytes:,} bytes"
                raise DataError("too-big", f"{limit}; split the edit, and commit once", type="rpc")
            large = len(message) > LARGE_MESSAGE_BYTES
            rpc = await compute(partial(messages.parse, message, self._service.limits), large)
            attributes = messages.echoed_attributes(rpc)
            request = messages.read_request(rpc)
        except DataError as error:
            self._count("in-bad-rpcs")
            if attributes is None:
                attributes = messages.salvaged_attributes(
                    message if isinstance(message, bytes) else message.head
                )
            self._refuse(attributes, error)
            return
        self._count("in-rpcs")
        if self._ending is None:
            await self._perform(request, attributes, large)

    async def _perform(self, request: messages.RpcRequest, attributes: str, large: bool) -> None:
        user = self._user
        if reason := self._service.users.ended(user):
            self._refuse(attributes, protocol_error("access-denied", reason))
            self.end("other")
            return
        # A read-only user's epoch is ignored: it could otherwise fence off the controller.
        who = replace(self.who, epoch=request.epoch if user.is_admin else None)
        if who.epoch is not None:
            self.who = who
        subscribed = self._subscription is not None and self._subscription.active
        call = RpcCall(self._service, request, large, who, user.is_admin, subscribed, self._notify)
        try:
            body = await perform(call)
        except DataError as error:
            self._refuse(attributes, error)
            return
        except Exception:
            log.exception("<%s> of session %d failed", request.name, who.session)
            self._refuse(
                attributes, DataError("operation-failed", "internal error; the server's log has the cause")
            )
            return
        if call.failed:
            self._count("out-rpc-errors")
        self._send(messages.reply(attributes, body))
        if call.close:
            self.end("closed")
        elif call.subscription and self._ending is None:
            self._subscription = call.subscription
            self._service.stream.subscribe(call.subscription)
            if self._ending is not None:  # the replay alone was too much for it
                call.subscription.end()

    def _refuse(self, attributes: str, error: DataError) -> None:
        self._count("out-rpc-errors")
        body = messages.rpc_error(self._service.store.schema, error, base_1_1=bool(self._input.chunked))
        self._send(messages.reply(attributes, body))

    def _notify(self, message: bytes) -> None:
        if self._congested:
            self._unsent_notification_bytes += len(message)
        if self._unsent_notification_bytes > self._service.limits.unsent_notification_bytes:
            self._channel.abort()
            self.end("other")
        elif reason := self._service.users.ended(self._user):
            self.end("other", complaint=reason)
        else:
            self._count("out-notifications")
            self._send(message)

    def _send(self, message: bytes) -> None:
        if self._ending is None:
            self._channel.write(frame(message, bool(self._input.chunked)))

    def _count(self, name: str) -> None:
        self.counters[name] += 1
        self._service.counters[name] += 1
