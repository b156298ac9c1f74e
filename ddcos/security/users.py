"""Who may log in to a box, and as what: by password, SSH key or client certificate."""

import asyncio
import base64
import hmac
import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_public_key
from cryptography.x509.oid import NameOID

from ddcos.base.errors import BadInput
from ddcos.security.central.servers import MAX_NAME_BYTES, LoginAttempt, LoginServer, first_verdict
from ddcos.security.passwords import MAX_PASSWORD_BYTES, verify_password
from ddcos.security.throttle import Throttle, TooManyLogins

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_MAX_REMEMBERED = 1024
VERDICT_KEPT_S = 60
"""How long a connection that sends its password with every request goes without the servers being asked."""
_WRONG = "wrong name or password"
# Checked for an unknown name, so that the time taken does not tell which names exist.
_NOBODY = "$6$nobody$" + "." * 86

# That a password gives a hash is a fact about those two values alone, so a process's boxes share it.
# Only a keyed digest of the pair is kept.
_DIGEST_KEY = secrets.token_bytes(32)
_matching: dict[bytes, None] = {}
_matching_lock = threading.Lock()
_hasher = ThreadPoolExecutor(max_workers=2, thread_name_prefix="password")


class UserRole(StrEnum):
    ADMIN = "admin"
    READ_ONLY = "read-only"


@dataclass(frozen=True, slots=True)
class User:
    name: str
    role: UserRole = UserRole.READ_ONLY
    password_hash: str | None = field(default=None, repr=False)
    ssh_keys: tuple[bytes, ...] = field(default=(), repr=False)
    """Public keys in SSH wire format, which is what `ietf-system`'s `key-data` holds."""

    @property
    def is_admin(self) -> bool:
        return self.role is UserRole.ADMIN


@dataclass(frozen=True, slots=True)
class CentralUser(User):
    """One whom a login server has let in. The box's own list need not have the name."""

    server: str = ""


def ssh_key_data(line: str) -> bytes:
    """The wire format of a line of `authorized_keys` or of a `.pub` file."""
    try:
        kind, data = line.split()[:2]
        if len(line.strip().splitlines()) > 1 or "-cert-" in kind:
            raise ValueError
        load_ssh_public_key(f"{kind} {data}".encode())
        return base64.b64decode(data, validate=True)
    except (ValueError, UnsupportedAlgorithm):
        raise BadInput("an SSH public key must look like 'ssh-ed25519 AAAA…', as in a .pub file") from None


class Authenticator:
    """One box's users and login servers. With neither, nobody can log in."""

    def __init__(self, users: Iterable[User] = (), throttle: Throttle | None = None) -> None:
        self._users = {user.name: user for user in users}
        self._servers: tuple[LoginServer, ...] = ()
        self._always_local: Collection[str] = ()
        self._throttle = throttle or Throttle()
        self._authenticated: dict[tuple[str, str, bytes], tuple[User, float]] = {}
        self._sessions: dict[object, tuple[User, Callable[[str], None]]] = {}
        self.on_failure: Callable[[str, str, str, str], None] | None = None
        """Called with the name, source, protocol and cause of each refused password."""
        self.on_login: Callable[[User, str, str], None] | None = None
        """Called with the user, source and protocol of each password that the servers were asked about."""
        self.on_trouble: Callable[[str], None] | None = None
        """Called for each server that a login got no answer from."""

    def set_users(self, users: Iterable[User]) -> None:
        self._users = {user.name: user for user in users}
        self._end_outdated()

    def set_servers(self, servers: Iterable[LoginServer], always_local: Collection[str] = ()) -> None:
        servers = tuple(servers)
        if (servers, always_local) != (self._servers, self._always_local):
            self._servers, self._always_local = servers, always_local
            self._authenticated.clear()
            self._end_outdated()

    def ended(self, user: User) -> str:
        """Why a login that gave this user no longer holds, or nothing while it does."""
        if isinstance(user, CentralUser):
            return "" if self._is_central(user.name) else f"no login server vouches for {user.name} any more"
        now = self._users.get(user.name)
        if now is None:
            return f"the user {user.name} has been removed"
        same = (now.role, now.password_hash) == (user.role, user.password_hash)
        if now is user or (same and set(user.ssh_keys) <= set(now.ssh_keys)):
            return ""
        return f"the user {user.name} was changed; log in again"

    def watch(self, user: User, end: Callable[[str], None]) -> Callable[[], object]:
        """Calls `end` once, with the reason, when the login no longer holds. Returns what stops that."""
        key = object()
        if reason := self.ended(user):
            end(reason)
        else:
            self._sessions[key] = user, end
        return lambda: self._sessions.pop(key, None)

    def _end_outdated(self) -> None:
        for key, (user, end) in list(self._sessions.items()):
            if reason := self.ended(user):
                del self._sessions[key]
                end(reason)

    def _is_central(self, name: str) -> bool:
        return bool(self._servers) and name not in self._always_local

    async def by_password(
        self,
        name: str,
        password: str,
        source: str,
        *,
        connection: str = "",
        protocol: str = "",
        central: bool = True,
    ) -> User | None:
        """The user, if the password is right. `source` is the client's address, without its port.

        A protocol that sends the password with every request names its `connection`; one that has
        already proven this password is then not slowed by others' failures from the same address.
        """
        central = central and self._is_central(name)
        proof = connection, name, _digest(name, password)
        if user := self._proven(proof):
            return user
        # Those who wait for a server have a queue of their own, so that a dead one holds up nobody else.
        queue = f"{source} central" if central else source
        try:
            async with self._throttle.turn(queue):
                if user := self._proven(proof):
                    return user
                found: User | str = ""
                try:
                    if central:
                        found = await self._ask_servers(name, password, source, protocol)
                    found = found or await self._local(name, password)
                finally:
                    # A login given up mid-check counts too: that it was not instant already told its sender.
                    if isinstance(found, str):
                        self._throttle.failed(queue)
        except TooManyLogins:
            return None
        if isinstance(found, str):
            if self.on_failure:
                self.on_failure(name, source, protocol, found)
            return None
        if self.ended(found):  # while this login waited
            return None
        if connection:
            _remember(self._authenticated, proof, (found, time.monotonic()))
        if central and self.on_login:
            self.on_login(found, source, protocol)
        return found

    def _proven(self, proof: tuple[str, str, bytes]) -> User | None:
        user, since_s = self._authenticated.get(proof, (None, 0.0))
        if user is None or self.ended(user):
            return None
        return None if self._is_central(user.name) and time.monotonic() - since_s > VERDICT_KEPT_S else user

    async def _ask_servers(self, name: str, password: str, source: str, protocol: str) -> User | str:
        """The user; or why not; or nothing, if no server answers."""
        attempt = LoginAttempt(
            name.encode(errors="replace"), password.encode(errors="replace"), source, protocol
        )
        # Servers end a text at a NUL, and would judge another name or password than the one that we record.
        fits = 0 < len(attempt.name) <= MAX_NAME_BYTES and 0 < len(attempt.password) <= MAX_PASSWORD_BYTES
        if not (fits and name.isprintable()) or "\0" in password:
            return _WRONG
        server, verdict, troubles = await first_verdict(self._servers, attempt)
        for trouble in troubles:
            if self.on_trouble:
                self.on_trouble(trouble)
        if server is None:
            return ""
        if verdict.refusal:
            return f"refused by {server}: {verdict.refusal}"
        return CentralUser(name, UserRole.ADMIN if verdict.admin else UserRole.READ_ONLY, server=str(server))

    async def _local(self, name: str, password: str) -> User | str:
        user = self._users.get(name)
        stored = user.password_hash if user and user.password_hash else _NOBODY
        pair, loop = _digest(stored, password), asyncio.get_running_loop()
        matches = pair in _matching or await loop.run_in_executor(_hasher, _check, pair, password, stored)
        return user if user and matches else _WRONG

    def by_ssh_key(self, name: str, key_data: bytes) -> User | None:
        user = self._users.get(name)
        return user if user and key_data in user.ssh_keys else None

    def by_certificate(self, certificate_pem: bytes) -> User | None:
        """The user that a client certificate's common name names. TLS must have verified the certificate."""
        try:
            names = x509.load_pem_x509_certificate(certificate_pem).subject
        except ValueError:
            return None
        common = names.get_attributes_for_oid(NameOID.COMMON_NAME)
        return self._users.get(str(common[0].value)) if len(common) == 1 else None


def _digest(context: str, password: str) -> bytes:
    return hmac.digest(_DIGEST_KEY, f"{context}\0{password}".encode(errors="replace"), "sha256")


def _check(pair: bytes, password: str, stored: str) -> bool:
    """Runs in a hashing thread. When a fabric starts, the same check is queued there for every box."""
    if pair in _matching:
        return True
    if not verify_password(password, stored):
        return False
    with _matching_lock:
        _remember(_matching, pair, None)
    return True


def _remember(memory: dict[_Key, _Value], key: _Key, value: _Value) -> None:
    memory[key] = value
    if len(memory) > _MAX_REMEMBERED:
        del memory[next(iter(memory))]
