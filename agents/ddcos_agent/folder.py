"""A box's state folder: its credentials, its saved configuration and its logs.

A file that is missing or damaged stops the agent. Only `ddcos agent --repair` makes one again.
"""

import contextlib
import fcntl
import os
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import msgspec
from cryptography.exceptions import UnsupportedAlgorithm

from ddcos.allocated import HeldAllocation
from ddcos.base.errors import BadInput, Refused
from ddcos.security.certificates import Certificate
from ddcos.security.files import write_private
from ddcos.security.pki import public_host_key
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


class DamagedFolder(BadInput):
    def __init__(self, file: Path, problem: str) -> None:
        self.file, self.problem = file, problem
        super().__init__(
            f"{problem}. Restore it from a copy; or run 'ddcos agent --state {shlex.quote(str(file.parent))} "
            "--repair', which sets damaged files aside and makes what the box needs to start"
        )


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.datastore = path / "running.db"
        self.allocations = path / "allocations.json"
        self.cleared_counters = path / "cleared-counters"
        self.worn_lanes = path / "worn-lanes.json"
        self.audit_log = path / "audit.log"
        self.event_log = path / "events.log"
        self.syslog_places = path / "syslog-places.json"
        self.host_key = path / "ssh_host_key"
        self.tls_certificate = path / "tls.crt"
        self.tls_key = path / "tls.key"
        self.ca = path / "ca.crt"
        self.ca_key = path / "ca.key"
        self.new_users = path / "new-users.json"
        self.saved_users = path / "users.json"
        """A copy of the configuration's users, so that a box that lost the rest can still be logged in to."""
        self.blank_start = path / "start-blank"
        """A repair leaves this for the next start."""

    @property
    def prepared(self) -> bool:
        """The host key is the last credential to be written."""
        return self.host_key.exists() or self.datastore.exists() or self._has_run

    @property
    def _has_run(self) -> bool:
        return self.saved_users.exists() or self.audit_log.exists()

    @property
    def expects_no_configuration(self) -> bool:
        """The first users wait for a first start, or a repair has set the configuration aside."""
        return (self.new_users.exists() and not self._has_run) or self.blank_start.exists()

    def require_configuration(self) -> None:
        if not self.expects_no_configuration and not self.read(self.datastore):
            raise self.no_configuration()

    def no_configuration(self) -> DamagedFolder:
        return DamagedFolder(self.datastore, f"{self.datastore} is empty, though this box has run before")

    def read(self, file: Path, check: Callable[[bytes], object] = bool) -> bytes:
        try:
            check(content := file.read_bytes())
        except FileNotFoundError:
            raise DamagedFolder(file, f"{file} is missing") from None
        except PermissionError:
            raise BadInput(
                f"cannot read {file}: Permission denied; give it to the agent's user with "
                f"'chown {os.geteuid()} {shlex.quote(str(file))}'"
            ) from None
        except OSError as error:
            raise DamagedFolder(file, f"cannot read {file}: {error.strerror}") from None
        except (BadInput, ValueError, TypeError, UnsupportedAlgorithm, msgspec.DecodeError) as error:
            why = error if isinstance(error, BadInput | msgspec.DecodeError) else "it cannot be understood"
            raise DamagedFolder(file, f"{file} is damaged: {why}") from None
        return content

    def read_host_key(self) -> bytes:
        return self.read(self.host_key, public_host_key)

    def read_tls(self) -> tuple[bytes, bytes, bytes]:
        """The certificate, its key, and the CA."""
        certificate = self.read(self.tls_certificate, lambda pem: Certificate.read(pem).hosts)
        fits = Certificate.read(certificate).fits

        def check(key: bytes) -> None:
            if not fits(key):
                raise BadInput(f"it is not the key of {self.tls_certificate}")

        return certificate, self.read(self.tls_key, check), self.read(self.ca, Certificate.read)

    def credentials(self) -> Credentials:
        return Credentials(self.read_host_key(), *self.read_tls(), self.read_users(self.new_users))

    def read_users(self, file: Path) -> tuple[User, ...]:
        decode = msgspec.json.Decoder(tuple[User, ...]).decode
        return decode(self.read(file, decode)) if file.exists() else ()

    def read_allocations(self) -> tuple[HeldAllocation, ...]:
        decode = msgspec.json.Decoder(tuple[HeldAllocation, ...]).decode
        return decode(self.read(self.allocations, decode)) if self.allocations.exists() else ()

    def add_users(self, users: tuple[User, ...]) -> None:
        """They join those that already wait for the next start, replacing any of the same names."""
        by_name = {user.name: user for user in (*self.read_users(self.new_users), *users)}
        self.write(self.new_users, msgspec.json.encode(list(by_name.values())))

    def keep_users(self, users: Iterable[User]) -> None:
        """If the copy cannot be written it is emptied: an old one could bring back a user who was removed."""
        content = msgspec.json.encode(list(users))
        with contextlib.suppress(OSError):
            if self.saved_users.read_bytes() == content:
                return
        try:
            self.write(self.saved_users, content)
        except OSError:
            with contextlib.suppress(OSError):
                os.truncate(self.saved_users, 0)

    def started(self, users: Iterable[User]) -> None:
        """The configuration is saved with the added users, so one who is later removed stays removed."""
        if self.new_users.exists():
            self.new_users.replace(self.saved_users)
        self.keep_users(users)
        self.blank_start.unlink(missing_ok=True)

    def write(self, file: Path, content: bytes | str) -> None:
        write_private(file, content)
        self.hand_over()

    def hand_over(self) -> None:
        """What root has made here goes to the folder's owner, who runs the agent."""
        if os.geteuid() == 0 and (owner := self.path.stat()).st_uid:
            for file in self.path.iterdir():
                with contextlib.suppress(FileNotFoundError):
                    if (found := file.lstat()).st_uid == 0 and found.st_nlink == 1:
                        os.lchown(file, owner.st_uid, owner.st_gid)

    def set_aside(self, *files: Path) -> Path:
        """Moves those that exist to a new folder within this one, and returns it."""
        number = 1
        while (target := self.path / f"damaged-{number}").exists():
            number += 1
        for file in files:
            if file.exists():
                target.mkdir(mode=0o700, exist_ok=True)
                file.rename(target / file.name)
        return target

    def lock(self) -> IO[str]:
        """Keeps other agents out of the folder until the returned file is closed."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = (self.path / "lock").open("w")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise Refused(f"another agent is using {self.path}; stop it, or give this one its own") from None
        self.hand_over()
        return file


def prepare_folder(path: Path, credentials: Credentials) -> None:
    """Gives a folder these credentials. A saved configuration that is already there is kept."""
    folder = StateFolder(path)
    if credentials.users or not folder.prepared:
        folder.add_users(credentials.users)
    folder.write(folder.ca, credentials.ca)
    folder.write(folder.tls_certificate, credentials.tls_certificate)
    folder.write(folder.tls_key, credentials.tls_key)
    folder.write(folder.host_key, credentials.host_key)
