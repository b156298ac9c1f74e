"""The lab's own CA, login and host keys, made once and kept in its folder."""

import asyncio
from collections.abc import Iterable
from functools import cached_property

from ddcos.security import pki
from ddcos.security.files import write_private
from ddcos.security.passwords import hash_password
from ddcos.security.users import Role, User
from ddcos_agent.folder import Credentials, prepare_folder
from ddcos_lab.folder import HOST, USERNAME, LabFolder

_PUBLIC_HOST_KEY = "host-key.pub"


class LabCredentials:
    def __init__(self, folder: LabFolder, password: str) -> None:
        self._folder = folder
        self.password = password
        self.authority = pki.Authority.open(folder.pki)
        self.ca = folder.pki / "ca.crt"
        self.client_cert = folder.pki / "client.crt"
        self.client_key = folder.pki / "client.key"
        if not self.client_cert.exists():
            self.authority.issue_client(USERNAME).save(self.client_cert, self.client_key)

    @cached_property
    def _admin(self) -> User:
        return User(USERNAME, Role.ADMIN, hash_password(self.password))

    async def prepare_boxes(self, names: Iterable[str]) -> None:
        if new := [name for name in names if not (self._folder.box(name) / _PUBLIC_HOST_KEY).exists()]:
            admin = self._admin
            await asyncio.gather(*(asyncio.to_thread(self._issue, name, admin) for name in new))

    def prepare_box(self, name: str) -> str:
        """Gives a box its credentials unless it has them, and returns its public SSH host key."""
        public = self._folder.box(name) / _PUBLIC_HOST_KEY
        if not public.exists():
            self._issue(name, self._admin)
        return public.read_text()

    def _issue(self, name: str, admin: User) -> None:
        folder, host_key = self._folder.box(name), pki.new_host_key()
        tls = self.authority.issue_server(name, [HOST, "localhost"])
        prepare_folder(
            folder,
            Credentials(
                host_key=host_key,
                tls_certificate=tls.certificate,
                tls_key=tls.key,
                ca=self.authority.certificate,
                users=(admin,),
            ),
        )
        write_private(folder / _PUBLIC_HOST_KEY, pki.public_host_key(host_key))
