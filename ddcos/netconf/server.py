"""NETCONF over SSH (RFC 6242): logins, the `netconf` subsystem and a console. Nothing else may be opened."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Collection, Mapping

import asyncssh
from asyncssh.encryption import get_default_encryption_algs
from asyncssh.kex import get_default_kex_algs

from ddcos.base.errors import BadInput
from ddcos.config import Datastore
from ddcos.netconf.limits import NetconfLimits
from ddcos.netconf.listener import Connection, SshListener
from ddcos.netconf.service import NetconfService
from ddcos.netconf.session import NetconfSession
from ddcos.netconf.terminal import Console, Terminal
from ddcos.security.audit import AuditLog
from ddcos.security.users import Authenticator, User

# Left out: SHA-1; the large finite-field groups, whose arithmetic would stall the loop; and ChaCha20, which
# OpenSSH prefers but which costs asyncssh several times what AES does.
_KEX = [
    name
    for name in map(bytes.decode, get_default_kex_algs())
    if name.startswith(("mlkem", "curve25519", "ecdh-sha2-nistp", "diffie-hellman-group14-sha256"))
]
_CIPHERS = [name for name in map(bytes.decode, get_default_encryption_algs()) if name.startswith("aes")]
_MACS = ["hmac-sha2-256-etm@openssh.com", "hmac-sha2-512-etm@openssh.com", "hmac-sha2-256", "hmac-sha2-512"]
_LAST_REPLY_S = 0.25
"""An admin who changes their own entry still hears that it was done. No further request is served."""

log = logging.getLogger(__name__)


class NetconfServer:
    """Serves `store` to the users of `users`. YANG RPCs need the admin role, except `read_only_rpcs`."""

    def __init__(
        self,
        store: Datastore,
        users: Authenticator,
        *,
        host_key: bytes,
        audit: AuditLog | None = None,
        limits: NetconfLimits | None = None,
        read_only_rpcs: Collection[str] = (),
        console: Console | None = None,
    ) -> None:
        self._console = console
        try:
            self._host_key = asyncssh.import_private_key(host_key)
        except asyncssh.KeyImportError as error:
            raise BadInput(f"the SSH host key is not an unencrypted private key: {error}") from None
        self._service = NetconfService(
            store, users, audit or AuditLog(), limits or NetconfLimits(), read_only_rpcs
        )
        self._running: tuple[SshListener, asyncssh.SSHAcceptor] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self.port = 0

    async def start(self, host: str, port: int = 0) -> int:
        """Listens, and returns the port. Raises OSError if the address cannot be had."""
        listener = SshListener(self._service.limits)
        acceptor = await asyncssh.listen(
            host,
            port,
            tunnel=listener,
            config=None,
            server_factory=lambda: _Login(self._service, listener, self._tasks, self._console),
            server_host_keys=[self._host_key],
            server_version="ddcos",
            kex_algs=_KEX,
            encryption_algs=_CIPHERS,
            mac_algs=_MACS,
            compression_algs=None,
            login_timeout=self._service.limits.login_timeout_s,
            gss_host=None,
            x509_trusted_certs=None,
            agent_forwarding=False,
            line_editor=False,
            encoding=None,
        )
        self._service.attach()
        self._running = listener, acceptor
        self.port = acceptor.get_port()
        return self.port

    async def stop(self) -> None:
        """Drops every connection without a goodbye. Their locks are free when this returns."""
        if self._running is None:
            return
        (listener, acceptor), self._running = self._running, None
        acceptor.close()
        listener.abort()
        for session in list(self._service.sessions.values()):
            session.end("dropped")
        if self._tasks:
            await asyncio.wait(self._tasks)
        self._service.detach()


class _Login(asyncssh.SSHServer):
    _ssh: asyncssh.SSHServerConnection
    _connection: Connection
    _user: User

    def __init__(
        self,
        service: NetconfService,
        listener: SshListener,
        tasks: set[asyncio.Task[None]],
        console: Console | None,
    ) -> None:
        self._console = console
        self._service = service
        self._listener = listener
        self._tasks = tasks
        self._wrong_passwords = 0
        self._forget: Callable[[], object] | None = None

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._ssh = conn
        self._connection = self._listener.by_ssh[conn]

    def password_auth_supported(self) -> bool:
        return True

    def public_key_auth_supported(self) -> bool:
        return True

    async def validate_password(self, username: str, password: str) -> bool:
        source = self._connection.peer[0]
        # A client asks for NETCONF or a console only once it is in.
        if user := await self._service.users.by_password(username, password, source, protocol="ssh"):
            self._user = user
            return True
        self._wrong_passwords += 1
        if self._wrong_passwords >= self._service.limits.password_attempts:
            self._ssh.disconnect(asyncssh.DISC_NO_MORE_AUTH_METHODS_AVAILABLE, "Too many wrong passwords")
        return False

    def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        if user := self._service.users.by_ssh_key(username, key.public_data):
            self._user = user
        return user is not None

    def auth_completed(self) -> None:
        if self._user.name != self._ssh.get_extra_info("username"):  # it had two logins under way at once
            self._ssh.abort()
            return
        self._connection.authenticated = True
        self._forget = self._service.users.watch(self._user, self._end)

    def _end(self, reason: str) -> None:
        loop = asyncio.get_running_loop()
        loop.call_later(_LAST_REPLY_S, self._ssh.disconnect, asyncssh.DISC_BY_APPLICATION, reason)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._forget:
            self._forget()

    def session_requested(self) -> "_Subsystem":
        limit = self._service.limits.sessions
        if len(self._service.sessions) >= limit or len(self._connection.watchers) >= limit:
            reason = f"this server already has its limit of {limit} NETCONF sessions; close one"
            raise asyncssh.ChannelOpenError(asyncssh.OPEN_RESOURCE_SHORTAGE, reason)
        return _Subsystem(self._service, self._connection, self._user, self._tasks, self._console)


class _Subsystem(asyncssh.SSHServerSession[bytes]):
    """An SSH channel, as the `SshChannel` of a session."""

    _channel: asyncssh.SSHServerChannel[bytes]

    def __init__(
        self,
        service: NetconfService,
        connection: Connection,
        user: User,
        tasks: set[asyncio.Task[None]],
        console: Console | None,
    ) -> None:
        self._console = console
        self._service = service
        self._user = user
        self._connection = connection
        self._tasks = tasks
        self._session: NetconfSession | Terminal | None = None
        self._window_full = False
        connection.watchers.append(self._report_congestion)

    def connection_made(self, chan: asyncssh.SSHServerChannel[bytes]) -> None:
        self._channel = chan

    def pty_requested(
        self, term_type: str, term_size: tuple[int, int, int, int], term_modes: Mapping[int, int]
    ) -> bool:
        return True  # scrapli runs `ssh -tt`; the bytes stay untouched all the same

    def subsystem_requested(self, subsystem: str) -> bool:
        return subsystem == "netconf" and len(self._service.sessions) < self._service.limits.sessions

    def shell_requested(self) -> bool:
        return self._console is not None

    def exec_requested(self, command: str) -> bool:
        return self._console is not None

    def session_started(self) -> None:
        source = self._connection.peer[0]
        if self._console and not self._channel.get_subsystem():
            self._session = Terminal(self._channel, self._user, source, self._console)
        else:
            self._session = NetconfSession(self._service, self, self._user, source)
            self._service.audit.logged_in(self._user.name, "netconf", source)
        task = asyncio.create_task(self._session.run())
        self._tasks.add(task)
        task.add_done_callback(self._done)

    def _done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("an SSH session failed", exc_info=task.exception())

    def data_received(self, data: bytes, datatype: asyncssh.DataType) -> None:
        if self._session:
            self._session.received(data)

    def eof_received(self) -> bool:
        if self._session:
            self._session.received_eof()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._connection.watchers.remove(self._report_congestion)
        if self._session:
            self._session.end("dropped")

    def pause_writing(self) -> None:
        self._window_full = True
        self._report_congestion()

    def resume_writing(self) -> None:
        self._window_full = False
        self._report_congestion()

    def _report_congestion(self) -> None:
        if self._session:
            self._session.set_congested(self._window_full or self._connection.congested)

    def write(self, data: bytes) -> None:
        if not self._connection.transport.is_closing():
            with contextlib.suppress(BrokenPipeError):  # the client closed first; connection_lost follows
                self._channel.write(data)

    def pause_reading(self) -> None:
        self._channel.pause_reading()

    def resume_reading(self) -> None:
        self._channel.resume_reading()

    def close(self, complaint: str = "") -> None:
        if not self._connection.transport.is_closing() and not self._channel.is_closing():
            if complaint:
                self._channel.write_stderr(f"{complaint}\n".encode())
            self._channel.exit(1 if complaint else 0)

    def abort(self) -> None:
        self._connection.transport.abort()
