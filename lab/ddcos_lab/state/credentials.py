"""The lab's own CA, login and host keys, made once and kept in its folder."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from ddcos.base.errors import BadInput
from ddcos.security import pki
from ddcos.security.certificates import Certificate
from ddcos.security.files import write_private
from ddcos.security.passwords import hash_password
from ddcos.security.users import User, UserRole
from ddcos_agent.folder import Credentials, StateFolder, prepare_folder
from ddcos_agent.repair import is_damaged, repair_configuration
from ddcos_lab.state.folder import HOST, USERNAME, LabFolder


def keep_client(authority: pki.Authority, name: str, certificate: Path, key: Path) -> None:
    """Nothing knows a client by its key, so one that cannot be used is simply issued again."""
    try:
        held = Certificate.read(certificate.read_bytes())
        usable = held.fits(key.read_bytes()) and authority.issued(held)
    except (OSError, BadInput):
        usable = False
    if not usable:
        authority.issue_client(name, lasting=True).save(certificate, key)
    elif not held.lasting:
        write_private(certificate, authority.renew(held, lasting=True))


class LabCredentials:
    def __init__(self, folder: LabFolder, password: str, hostname: Callable[[str], str] = str) -> None:
        self._folder = folder
        self._hostname = hostname
        self.password = password
        self.ca = folder.pki / "ca.crt"
        if not (folder.pki / "ca.key").exists() and any(folder.boxes.glob("*/ca.crt")):
            raise BadInput(
                f"{folder.pki / 'ca.key'} is missing, and the lab's boxes have its certificates; "
                "restore it from a copy, or set DDCOS_LAB to a new folder"
            )
        self.authority = pki.Authority.open(folder.pki)
        self.client_cert = folder.pki / "client.crt"
        self.client_key = folder.pki / "client.key"
        keep_client(self.authority, USERNAME, self.client_cert, self.client_key)

    @cached_property
    def _admin(self) -> User:
        return User(USERNAME, UserRole.ADMIN, hash_password(self.password))

    async def prepare_boxes(self, names: Iterable[str]) -> None:
        if new := [name for name in names if not StateFolder(self._folder.box(name)).prepared]:
            admin = self._admin
            await asyncio.gather(*(asyncio.to_thread(self._issue, name, admin) for name in new))

    def prepare_box(self, name: str) -> str:
        """Gives a box its credentials unless it has them, and returns its public SSH host key."""
        folder = StateFolder(self._folder.box(name))
        if not folder.prepared:
            self._issue(name, self._admin)
        elif folder.blank_start.exists():
            folder.add_users((self._admin,))
        return pki.public_host_key(folder.read_host_key())

    def repair_box(self, name: str) -> Iterator[str]:
        """For a box that has the lab's credentials. Yields a sentence for each thing done."""
        folder = StateFolder(self._folder.box(name))
        if not folder.prepared:
            return
        if is_damaged(folder.credentials):
            files = folder.host_key, folder.tls_certificate, folder.tls_key, folder.ca, folder.new_users
            yield f"It has new keys; the old ones are in {folder.set_aside(*files)}."
            self._issue(name, self._admin)
        yield from repair_configuration(folder)

    def _issue(self, name: str, admin: User) -> None:
        tls = self.authority.issue_server(name, [HOST, "localhost"])
        certificate = tls.certificate
        if (hostname := self._hostname(name)) != name:
            certificate = self.authority.rename(Certificate.read(certificate), name, hostname)
        credentials = Credentials(
            pki.new_host_key(), certificate, tls.key, self.authority.certificate, (admin,)
        )
        prepare_folder(self._folder.box(name), credentials)
