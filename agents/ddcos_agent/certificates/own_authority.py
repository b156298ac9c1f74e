"""A box that nobody has provisioned is its own certificate authority, and keeps its certificate right."""

import socket
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from ipaddress import ip_address

import psutil

from ddcos.base.errors import BadInput
from ddcos.security.certificates import Certificate
from ddcos.security.passwords import hash_password, new_password
from ddcos.security.pki import Authority, Credential
from ddcos.security.users import User, UserRole
from ddcos_agent.folder import StateFolder

ADMIN = "admin"
PASSWORD_FILE = "admin.password"
_MAX_HOSTS = 256
"""Addresses come and go; the certificate keeps the newest."""


def new_admin(folder: StateFolder) -> User:
    password = new_password()
    folder.write(folder.path / PASSWORD_FILE, password + "\n")
    return User(ADMIN, UserRole.ADMIN, hash_password(password))


def new_identity(folder: StateFolder, hosts: Iterable[str] = ()) -> tuple[Credential, bytes]:
    """The box's credential and its CA. The admin's client certificate is written beside them."""
    authority = Authority.open(folder.path)
    authority.issue_client(ADMIN).save(folder.path / "admin.crt", folder.path / "admin.key")
    server = authority.issue_server(socket.gethostname(), ["localhost", "127.0.0.1", "::1", *hosts])
    return server, authority.certificate


def served_hosts(listen: str, names: Sequence[str]) -> list[str]:
    """All that a client may call a box that listens on this address."""
    own = ip_address(listen)
    if not own.is_unspecified:
        return [*map(_as_in_certificate, (*names, listen))]
    families = (socket.AF_INET, socket.AF_INET6) if own.version == 6 else (socket.AF_INET,)
    addresses = (
        each.address
        for interface in psutil.net_if_addrs().values()
        for each in interface
        if each.family in families and "%" not in each.address
    )
    return [*map(_as_in_certificate, (*names, socket.gethostname(), *addresses))]


def _as_in_certificate(host: str) -> str:
    try:
        return str(ip_address(host.partition("%")[0]))
    except ValueError:
        return host


def renew_own(folder: StateFolder, hosts: Sequence[str] = (), now: datetime | None = None) -> bool:
    """Renews what is due, and adds the hosts that are missing. False if another CA signed the certificate."""
    try:
        authority = Authority(Credential.load(folder.ca, folder.ca_key))
    except BadInput:
        return False
    served = Certificate.read(folder.read(folder.tls_certificate, Certificate.read))
    if not authority.issued(served):
        return False
    now, hosts = now or datetime.now(UTC), hosts[:_MAX_HOSTS]
    if authority.made_by_ddcos and authority.lasting_certificate != authority.certificate:
        folder.write(folder.ca, authority.lasting_certificate)
    if served.due_at(now) or not set(hosts) <= set(served.hosts):
        kept = [host for host in served.hosts if host not in hosts]
        names = [*kept, *hosts][-_MAX_HOSTS:]
        folder.write(folder.tls_certificate, authority.renew(served, now=now, hosts=names))
    if (file := folder.path / "admin.crt").exists():
        try:
            admin = Certificate.read(file.read_bytes())
        except BadInput:  # the agent does not need it
            return True
        if admin.due_at(now) and authority.issued(admin):
            folder.write(file, authority.renew(admin, now=now))
    return True
