"""A box's state folder: its credentials, its saved configuration and its audit log."""

import fcntl
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import msgspec

from ddcos.errors import BadInput, Refused
from ddcos.security.files import write_private
from ddcos.security.users import User


@dataclass(frozen=True, slots=True)
class Credentials:
    """An SSH host key in OpenSSH's format, and the rest as PEM."""

    host_key: bytes = field(repr=False)
    tls_certificate: bytes
    tls_key: bytes = field(repr=False)
    ca: bytes
    """The authority that signs clients' certificates."""
    users: tuple[User, ...] = ()
    """Added to the configuration at the next start, replacing users of the same names."""


# The host key is written last, and so marks a folder as prepared.
_FILES = {"ca": "ca.crt", "tls_certificate": "tls.crt", "tls_key": "tls.key", "host_key": "ssh_host_key"}


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.datastore = path / "running.db"
        self.cleared_counters = path / "cleared-counters"
        self.audit_log = path / "audit.log"
        self.ca = path / _FILES["ca"]
        self._new_users = path / "new-users.json"

    @property
    def prepared(self) -> bool:
        return (self.path / _FILES["host_key"]).exists()

    def credentials(self) -> Credentials:
        try:
            contents = {name: (self.path / file).read_bytes() for name, file in _FILES.items()}
            return Credentials(**contents, users=self._waiting_users())
        except OSError as error:
            raise BadInput(
                f"cannot read {error.filename}: {error.strerror}; restore it, or start from an empty folder"
            ) from None

    def _waiting_users(self) -> tuple[User, ...]:
        try:
            return msgspec.json.decode(self._new_users.read_bytes(), type=tuple[User, ...])
        except FileNotFoundError:
            return ()
        except msgspec.DecodeError as error:
            raise BadInput(f"{self._new_users} is damaged ({error}); delete it") from None

    def add_users(self, users: tuple[User, ...]) -> None:
        """They join those that already wait for the next start, replacing any of the same names."""
        by_name = {user.name: user for user in (*self._waiting_users(), *users)}
        write_private(self._new_users, msgspec.json.encode(list(by_name.values())))

    def forget_added_users(self) -> None:
        """Once they are in the configuration, so that a user who is later removed stays removed."""
        self._new_users.unlink(missing_ok=True)

    def lock(self) -> IO[str]:
        """Keeps other agents out of the folder until the returned file is closed."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = (self.path / "lock").open("w")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise Refused(f"another agent is using {self.path}; stop it, or give this one its own") from None
        return file


def prepare_folder(path: Path, credentials: Credentials) -> None:
    """Gives a folder these credentials. A saved configuration that is already there is kept."""
    if credentials.users:
        StateFolder(path).add_users(credentials.users)
    for name, file in _FILES.items():
        write_private(path / file, getattr(credentials, name))
