"""The lab's own CA, login and host keys, made once and kept in its folder."""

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

    def prepare_box(self, name: str) -> str:
        """Gives a box its credentials unless it has them, and returns its public SSH host key."""
        folder = self._folder.box(name)
        public = folder / _PUBLIC_HOST_KEY
        if not public.exists():
            host_key = pki.new_host_key()
            tls = self.authority.issue_server(name, [HOST, "localhost"])
            prepare_folder(
                folder,
                Credentials(
                    host_key=host_key,
                    tls_certificate=tls.certificate,
                    tls_key=tls.key,
                    ca=self.authority.certificate,
                    users=(self._admin,),
                ),
            )
            write_private(public, pki.public_host_key(host_key))
        return public.read_text()
