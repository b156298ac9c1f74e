"""Who may log in to a box, and as what: by password, SSH key or client certificate."""

import asyncio
import base64
import binascii
import hmac
import secrets
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeVar

from cryptography import x509
from cryptography.x509.oid import NameOID

from ddcos.base.errors import BadInput
from ddcos.security.passwords import verify_password
from ddcos.security.throttle import Throttle, TooManyLogins

_Key = TypeVar("_Key")
_MAX_REMEMBERED = 1024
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


def ssh_key_data(line: str) -> bytes:
    """The wire format of a line of `authorized_keys` or of a `.pub` file."""
    try:
        return base64.b64decode(line.split()[1], validate=True)
    except (IndexError, binascii.Error):
        raise BadInput("an SSH public key must look like 'ssh-ed25519 AAAA…', as in a .pub file") from None


class Authenticator:
    """One box's users. With none, nobody can log in."""

    def __init__(self, users: Iterable[User] = (), throttle: Throttle | None = None) -> None:
        self._users = {user.name: user for user in users}
        self._throttle = throttle or Throttle()
        self._authenticated: dict[tuple[str, str, bytes], None] = {}
        self.on_failure: Callable[[str, str, str], None] | None = None
        """Called with the name, source and protocol of each wrong password."""

    def set_users(self, users: Iterable[User]) -> None:
        self._users = {user.name: user for user in users}

    def user(self, name: str) -> User | None:
        """The user as configured now. Servers ask at each request, so a removal acts at once."""
        return self._users.get(name)

    async def by_password(
        self, name: str, password: str, source: str, *, connection: str = "", protocol: str = ""
    ) -> User | None:
        """The user, if the password is right. `source` is the client's address, without its port.

        A protocol that sends the password with every request names its `connection`; one that has
        already proven this password is then not slowed by others' failures from the same address.
        """
        user = self._users.get(name)
        stored = user.password_hash if user and user.password_hash else _NOBODY
        pair = hmac.digest(_DIGEST_KEY, f"{stored}\0{password}".encode(errors="replace"), "sha256")
        if connection and (connection, name, pair) in self._authenticated:
            return user
        try:
            async with self._throttle.turn(source):
                matches = pair in _matching
                try:
                    loop = asyncio.get_running_loop()
                    matches = matches or await loop.run_in_executor(_hasher, _check, pair, password, stored)
                finally:
                    # A login given up mid-check counts too: that it was not instant already told its sender.
                    if not matches:
                        self._throttle.failed(source)
        except TooManyLogins:
            return None
        if not matches:
            if self.on_failure:
                self.on_failure(name, source, protocol)
            return None
        user = self._users.get(name)
        if user is None or user.password_hash != stored:  # changed while this login waited
            return None
        if connection:
            _remember(self._authenticated, (connection, name, pair))
        return user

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


def _check(pair: bytes, password: str, stored: str) -> bool:
    """Runs in a hashing thread. When a fabric starts, the same check is queued there for every box."""
    if pair in _matching:
        return True
    if not verify_password(password, stored):
        return False
    with _matching_lock:
        _remember(_matching, pair)
    return True


def _remember(memory: dict[_Key, None], key: _Key) -> None:
    memory[key] = None
    if len(memory) > _MAX_REMEMBERED:
        del memory[next(iter(memory))]
