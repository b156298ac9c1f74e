"""Sends the log to syslog servers: RFC 5424 over UDP (RFC 5426), TCP (RFC 6587) or TLS (RFC 5425).

Nothing is queued for a server. Each has a place in the log, which moves on as it takes events, so a dead
one costs no memory and gets what it missed when it returns.
"""

import asyncio
import contextlib
import fcntl
import os
import re
import socket
import ssl
import termios
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from ddcos.base.backoff import Backoff
from ddcos.base.hostnames import Hostnames
from ddcos.config import Segment, Selection, Tree, get
from ddcos.events import Event, EventKind
from ddcos_agent.northbound.state.trees import keyed, present, timestamp
from ddcos_agent.recorder.log import Recorder

SERVERS = (Segment("ietf-system:system"), Segment("ddcos-log:syslog"), Segment("server"))
TIMEOUT_S = 10.0
FIRST_RETRY_S, LONGEST_RETRY_S = 0.25, 5.0
MAX_DATAGRAM_BYTES = 1180
"""RFC 5426 §3.2: the most that needs no fragments."""
_LOCAL7 = 23
_BATCH = 64
_ANSWER_S = 0.05
"""Time for an acknowledgement, or for the ICMP error that says a UDP port is closed."""

# Not the default pool, which commits use: a dead resolver would fill it.
_resolver = ThreadPoolExecutor(max_workers=2, thread_name_prefix="syslog")
_Send = Callable[[Sequence[bytes]], Awaitable[None]]


class SyslogServer(NamedTuple):
    host: str
    port: int
    transport: str

    def __str__(self) -> str:
        return f"{self.host} port {self.port} over {self.transport}"


@dataclass(slots=True)
class _Feed:
    sent: int
    """The last event that the server took."""
    ca: str = ""
    failure: str = ""
    grown: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task[None] = field(init=False)


def message(event: Event, hostname: str, known: Hostnames) -> bytes:
    """The kind is in the text too, since servers' usual files leave MSGID out."""
    text = known.in_text(f"{event.kind} {event.resource}: {event.text}")
    name = re.sub("[^!-~]", "-", hostname)[:255]
    header = f"<{_LOCAL7 * 8 + event.severity.code}>1 {timestamp(event.time_s)} {name} ddcos - {event.kind}"
    data = f'[meta sequenceId="{(event.sequence - 1) % (2**31 - 1) + 1}"]'
    return f"{header} {data} ".encode() + text.encode("ascii" if text.isascii() else "utf-8-sig")


class Syslog:
    def __init__(
        self,
        recorder: Recorder,
        places: Path,
        names: Callable[[], tuple[str, Hostnames]],
        ca: Callable[[], bytes],
    ) -> None:
        """`places` keeps across a restart how far each server that is behind has got."""
        self._recorder = recorder
        self._places = places
        self._names = names
        self._ca = ca
        self._feeds: dict[SyslogServer, _Feed] = {}
        self._saved: dict[str, int] = {}
        with contextlib.suppress(OSError, msgspec.DecodeError):
            self._saved = msgspec.json.decode(places.read_bytes(), type=dict[str, int])
        recorder.listeners.append(self._grown)

    def configure(self, running: Tree) -> None:
        """A new server gets the events from now on."""
        entries = get(running, SERVERS, {})
        wanted = {SyslogServer(*key): entry.get("ca", "") for key, entry in entries.items()}
        for server in self._feeds.keys() - wanted.keys():
            self._feeds.pop(server).task.cancel()
        last = self._recorder.log.last_sequence
        for server, ca in wanted.items():
            if server not in self._feeds:
                feed = self._feeds[server] = _Feed(min(self._saved.get(str(server), last), last))
                feed.task = asyncio.create_task(self._keep(server, feed))
            self._feeds[server].ca = ca
        self._save()

    def stop(self) -> None:
        for feed in self._feeds.values():
            feed.task.cancel()
        self._save()

    async def state(self, wanted: Selection) -> Tree:
        last = self._recorder.log.last_sequence
        servers = (
            present({**server._asdict(), "unsent": last - feed.sent, "failure": feed.failure})
            for server, feed in self._feeds.items()
        )
        return present({"server": keyed(servers, *SyslogServer._fields)})

    def _grown(self) -> None:
        for feed in self._feeds.values():
            feed.grown.set()

    def _save(self) -> None:
        last = self._recorder.log.last_sequence
        behind = {str(server): feed.sent for server, feed in self._feeds.items() if feed.sent < last}
        if behind != self._saved:
            self._saved = behind
            with contextlib.suppress(OSError):
                self._places.write_bytes(msgspec.json.encode(behind))

    async def _keep(self, server: SyslogServer, feed: _Feed) -> None:
        backoff = Backoff(FIRST_RETRY_S, LONGEST_RETRY_S)
        while True:
            await self._unsent(feed)
            try:
                async with self._connect(server, feed.ca) as send:
                    while True:
                        await self._send_some(feed, send)
                        backoff.reset()
            except (OSError, UnicodeError) as error:
                # A server that restarts closes an idle connection, which is no failure yet.
                if not isinstance(error, _Closed):
                    self._failed(server, feed, _cause(error))
            await asyncio.sleep(backoff.next_s())

    async def _unsent(self, feed: _Feed) -> None:
        while feed.sent >= self._recorder.log.last_sequence:
            feed.grown.clear()
            await feed.grown.wait()

    async def _send_some(self, feed: _Feed, send: _Send) -> None:
        await self._unsent(feed)
        log = self._recorder.log
        until = min(log.last_sequence, feed.sent + (1 if feed.failure else _BATCH))
        events = log.entries(feed.sent, until=until)
        if not events:  # they have left the log
            events = log.entries(feed.sent)[:1]
            until = events[0].sequence if events else log.last_sequence
        names = self._names()
        async with asyncio.timeout(TIMEOUT_S):
            await send([message(event, *names) for event in events])
        feed.sent, feed.failure = until, ""
        if self._saved:
            self._save()

    def _failed(self, server: SyslogServer, feed: _Feed, cause: str) -> None:
        if not feed.failure:
            self._recorder.record(
                EventKind.SYSLOG_FAILING, "", f"{server}: {cause}; its events wait", str(server)
            )
            self._save()
        feed.failure = cause

    @contextlib.asynccontextmanager
    async def _connect(self, server: SyslogServer, ca: str) -> AsyncIterator[_Send]:
        tls = _context(ca or self._ca().decode(), not ca) if server.transport == "tls" else None
        async with asyncio.timeout(TIMEOUT_S):
            sock = await _open(server)
        if server.transport == "udp":
            with sock:
                yield partial(_send_datagrams, sock)
            return
        async with asyncio.timeout(TIMEOUT_S):
            transport, watcher = await asyncio.get_running_loop().create_connection(
                _Watcher, sock=sock, ssl=tls, server_hostname=server.host if tls else None
            )
        try:
            yield partial(_send_frames, transport, watcher, sock)
        finally:
            transport.abort()


class _Closed(OSError):
    pass


class _Watcher(asyncio.Protocol):
    """A syslog server says nothing, so all there is to hear is the end."""

    closed = False
    delivered = False

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed = True


async def _open(server: SyslogServer) -> socket.socket:
    loop = asyncio.get_running_loop()
    kind = socket.SOCK_DGRAM if server.transport == "udp" else socket.SOCK_STREAM
    found = await loop.run_in_executor(_resolver, socket.getaddrinfo, server.host, server.port, 0, kind)
    failure = OSError()
    for family, _, _, _, address in found:
        try:
            with contextlib.ExitStack() as unless_connected:
                sock = unless_connected.enter_context(socket.socket(family, kind))
                sock.setblocking(False)
                await loop.sock_connect(sock, address)
                unless_connected.pop_all()
                return sock
        except OSError as error:
            failure = error
    raise failure


def _context(ca: str, public_too: bool) -> ssl.SSLContext:
    """The system's authorities are given as a folder, which is read only as needed."""
    folder = ssl.get_default_verify_paths().capath if public_too else None
    return ssl.create_default_context(cadata=ca, capath=folder)


async def _send_datagrams(sock: socket.socket, messages: Sequence[bytes]) -> None:
    for each in messages:
        whole_characters = each[:MAX_DATAGRAM_BYTES].decode(errors="ignore").encode()
        await asyncio.get_running_loop().sock_sendall(sock, whole_characters)
    await asyncio.sleep(_ANSWER_S)
    if error := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        raise OSError(error, os.strerror(error))


async def _send_frames(
    transport: asyncio.Transport, watcher: _Watcher, sock: socket.socket, messages: Sequence[bytes]
) -> None:
    """Returns once the server's TCP has acknowledged them."""
    if not watcher.closed:
        transport.write(b"".join(b"%d %b" % (len(each), each) for each in messages))
        await asyncio.sleep(_ANSWER_S)
    while not watcher.closed:
        if not transport.get_write_buffer_size() and not any(fcntl.ioctl(sock, termios.TIOCOUTQ, bytes(4))):
            watcher.delivered = True
            return
        await asyncio.sleep(_ANSWER_S)
    raise (_Closed if watcher.delivered else OSError)("it closed the connection")


def _cause(error: OSError | UnicodeError) -> str:
    match error:
        case TimeoutError():
            return f"no answer in {TIMEOUT_S:g} s"
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted ({error.verify_message})"
        case ssl.SSLError():
            return f"TLS failed ({error.reason or error})"
        case socket.gaierror() | UnicodeError():
            return "its name cannot be resolved"
    return os.strerror(error.errno).lower() if error.errno else str(error) or "it closed the connection"
