"""The two exchanges between a box and the controller's provisioning listener, as JSON."""

from typing import Annotated

import msgspec
from msgspec import Meta

from ddcos.security.users import User

CLAIM_PATH = "/ztp/v1/claim"
READY_PATH = "/ztp/v1/ready"
MAX_WAIT_S = 20
"""How long the controller may keep a held claim open, so that an approval is acted on at once."""

_Pem = Annotated[str, Meta(max_length=8192)]
_Port = Annotated[int, Meta(ge=1, le=65535)]
_Id = Annotated[int, Meta(ge=0, le=65535)]


class SeenPeer(msgspec.Struct, frozen=True):
    """What the chip hears on one of its fabric links. Links count from 0."""

    link: _Id
    switch_id: _Id
    far_link: _Id


class Claim(msgspec.Struct, frozen=True):
    """The same claim may be sent any number of times."""

    serial: Annotated[str, Meta(max_length=64)]
    request: _Pem
    """A PKCS #10 request for the box's TLS key."""
    host_key: Annotated[str, Meta(max_length=4096)]
    platform: Annotated[str, Meta(max_length=64)] = ""
    neighbours: Annotated[tuple[SeenPeer, ...], Meta(max_length=1024)] = ()
    wait_s: Annotated[float, Meta(ge=0, le=MAX_WAIT_S)] = 0


class Held(msgspec.Struct, frozen=True):
    """The answer with status 202."""

    waiting_for: str


class Grant(msgspec.Struct, frozen=True):
    """The answer with status 200. It holds no secret in clear."""

    name: str
    certificate: str
    ca: str
    users: tuple[User, ...]
    installer: str = ""
    """The digest of the token that may install software, so that no user of the box is first with one."""


class Ready(msgspec.Struct, frozen=True):
    """The box's agent serves with this certificate. Status 412 asks it to claim again for a new one."""

    certificate: _Pem
    netconf_port: _Port
    gnmi_port: _Port
    metrics_port: _Port
    require_client_certificate: bool = False


class Enrolled(msgspec.Struct, frozen=True):
    name: str
