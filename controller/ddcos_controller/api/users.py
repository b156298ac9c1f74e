"""The users that the controller gives to boxes."""

import asyncio
from typing import Annotated

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_public_key
from fastapi import Path
from pydantic import BaseModel, Field

from ddcos.errors import BadInput
from ddcos.security.passwords import hash_password, storable
from ddcos.security.users import Role, User, ssh_key_data
from ddcos_controller.api.access import Who, router
from ddcos_controller.api.ztp import Done
from ddcos_controller.provisioning import settings
from ddcos_controller.provisioning.part import Ztp

routes = router("provisioning")

_UserName = Annotated[str, Path(pattern=r"^[A-Za-z_][A-Za-z0-9_.-]{0,31}$")]
_Short = Annotated[str, Field(max_length=256)]


class UserBody(BaseModel, extra="forbid"):
    role: Role = Role.READ_ONLY
    password: _Short | None = Field(default=None, description="In clear, or as a `$6$` hash.")
    ssh_keys: list[Annotated[str, Field(max_length=2048)]] = Field(default=[], max_length=4)


@routes.put("/ztp/users/{name}")
async def put_ztp_user(ztp: Ztp, caller: Who, name: _UserName, body: UserBody, dry_run: bool = False) -> Done:
    """Sets a user that boxes get when they are provisioned."""
    if not (body.password or body.ssh_keys):
        raise BadInput(f"the user {name} could not log in; give a password or an SSH key")
    hashed = None
    if body.password:
        hashing = storable if body.password.startswith("$6$") else hash_password
        hashed = await asyncio.to_thread(hashing, body.password.encode(errors="replace").decode())
    user = User(name, body.role, hashed, tuple(map(_ssh_key, body.ssh_keys)))
    await settings.set_user(ztp.registry, caller, name, user, dry_run)
    return Done(dry_run=dry_run, action=f"give new boxes the {body.role} user {name}")


def _ssh_key(line: str) -> bytes:
    """A damaged key would stop every new box's first start."""
    try:
        load_ssh_public_key(line.strip().encode())
    except (ValueError, UnsupportedAlgorithm):
        raise BadInput("an SSH public key must look like 'ssh-ed25519 AAAA…', as in a .pub file") from None
    return ssh_key_data(line)


@routes.delete("/ztp/users/{name}")
async def delete_ztp_user(ztp: Ztp, caller: Who, name: _UserName, dry_run: bool = False) -> Done:
    await settings.set_user(ztp.registry, caller, name, None, dry_run)
    return Done(dry_run=dry_run, action=f"give new boxes no user {name}")
