"""The intent's `system`: what every box's management side is given."""

import re
from collections.abc import Iterable
from ipaddress import ip_address
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from ddcos.base.errors import BadInput
from ddcos.base.wording import quoted
from ddcos.fabric.intent import values as v
from ddcos.fabric.intent.section import Listed, Lower, Section

MAX_RESOLVERS = 3
"""MAXNS in resolv.conf(5): a further server is never asked."""
MAX_SERVERS = 16
MAX_USERS = 64
MAX_SSH_KEYS = 16
MAX_LOGIN_SERVERS = 4
"""Of each kind. A login waits for every silent one in turn."""

_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_DOMAIN_NAME = re.compile(rf"(?:{_LABEL}\.)*(?![0-9]+$){_LABEL}")


def is_domain_name(text: str) -> bool:
    """RFC 1123 §2.1. The last label is no number, so a mistyped address does not pass for a name."""
    return len(text) <= 253 and bool(_DOMAIN_NAME.fullmatch(text))


def unicast_address(text: str) -> str:
    try:
        address = ip_address(text.strip())
    except ValueError:
        raise ValueError(f"{quoted(text)} is not an IP address; write one such as 10.0.0.53") from None
    if address.is_multicast or address.is_unspecified or "%" in text:
        raise ValueError(f"{quoted(text)} is not one machine's address; write one such as 10.0.0.53")
    return str(address)


def _host(text: str) -> str:
    if is_domain_name(name := text.strip().removesuffix(".")):
        return name.lower()
    try:
        return unicast_address(text)
    except ValueError:
        raise ValueError(
            f"{quoted(text)} is not a server; write one address or DNS name, without a port"
        ) from None


def _ssh_key(line: str) -> str:
    from ddcos.security.users import ssh_key_data  # few intents have keys, and it is slow to load

    try:
        ssh_key_data(line)
    except BadInput as error:
        raise ValueError(str(error)) from None
    return " ".join(line.split())


def _authorities(text: str) -> str:
    from ddcos.security.certificates import Certificate

    if "PRIVATE KEY" in text:
        raise ValueError("this holds a private key, which no intent may; give only the CA's certificate")
    try:
        return b"".join(each.pem for each in Certificate.all_in(text)).decode()
    except BadInput:
        raise ValueError("this is no certificate; paste its PEM text, as a block after 'ca: |'") from None


def _refuse_repeats(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"{quoted(name)} is listed twice; remove one")
        seen.add(name)


Address = Annotated[str, AfterValidator(unicast_address)]
Host = Annotated[str, AfterValidator(_host)]
"""An address or a DNS name."""
_SshKey = Annotated[str, Field(max_length=4096), AfterValidator(_ssh_key)]
Port = Annotated[int, Field(ge=1, le=65535)]


class UserIntent(Section):
    """A login on every box."""

    name: v.Name
    role: Annotated[Literal["admin", "read-only"], Lower] = "read-only"
    ssh_keys: Annotated[tuple[_SshKey, ...], Field(max_length=MAX_SSH_KEYS), Listed] = ()
    """Public keys, each as a line of a .pub file."""
    secret: v.Name | None = None
    """The name of the secret that holds the password."""

    @model_validator(mode="after")
    def _can_log_in(self) -> "UserIntent":
        if not (self.ssh_keys or self.secret):
            raise ValueError(f"the user {self.name} could not log in; give `ssh-keys` or a `secret`")
        return self


class SyslogIntent(Section):
    """A server that is sent every box's events, as RFC 5424."""

    host: Host
    port: Port | None = None
    """514, or 6514 for TLS."""
    transport: Annotated[Literal["udp", "tcp", "tls"], Lower] = "udp"
    ca: Annotated[str, Field(max_length=65536), AfterValidator(_authorities)] | None = None
    """For TLS, the authorities to trust, in PEM. By default the box's own CA and the system's."""

    @property
    def address(self) -> tuple[str, int, str]:
        return self.host, self.port or (6514 if self.transport == "tls" else 514), self.transport

    @model_validator(mode="after")
    def _ca_needs_tls(self) -> Self:
        if self.ca and self.transport != "tls":
            raise ValueError("'ca' is for TLS; add 'transport: tls', or remove it")
        return self


class LoginServerIntent(Section):
    """A RADIUS or TACACS+ server. They are asked in order."""

    host: Host
    port: Port | None = None
    """1812 for RADIUS, and 49 for TACACS+."""
    secret: v.Name
    """The name of the secret that holds the shared key."""


class SystemIntent(Section):
    """What every box is given."""

    users: Annotated[tuple[UserIntent, ...], Field(max_length=MAX_USERS)] = ()
    syslog: Annotated[tuple[SyslogIntent, ...], Field(max_length=MAX_SERVERS)] = ()
    radius: Annotated[tuple[LoginServerIntent, ...], Field(max_length=MAX_LOGIN_SERVERS)] = ()
    tacacs: Annotated[tuple[LoginServerIntent, ...], Field(max_length=MAX_LOGIN_SERVERS)] = ()
    ntp: Annotated[tuple[Host, ...], Field(max_length=MAX_SERVERS), Listed] = ()
    """Time servers, for the box's chrony."""
    dns: Annotated[tuple[Address, ...], Field(max_length=MAX_RESOLVERS), Listed] = ()
    """Name servers, in the order in which they are asked."""

    @field_validator("users")
    @classmethod
    def _each_user_once(cls, users: tuple[UserIntent, ...]) -> tuple[UserIntent, ...]:
        _refuse_repeats(user.name for user in users)
        return users

    @field_validator("syslog")
    @classmethod
    def _each_syslog_once(cls, servers: tuple[SyslogIntent, ...]) -> tuple[SyslogIntent, ...]:
        _refuse_repeats("{} port {} over {}".format(*server.address) for server in servers)
        return servers

    @field_validator("ntp", "dns")
    @classmethod
    def _each_server_once(cls, servers: tuple[str, ...]) -> tuple[str, ...]:
        _refuse_repeats(servers)
        return servers
