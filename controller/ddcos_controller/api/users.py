"""The users that the controller gives to boxes."""

import asyncio
from typing import Annotated

from fastapi import Path
from pydantic import BaseModel, Field

from ddcos.base.errors import BadInput
from ddcos.security.passwords import hash_password, storable
from ddcos.security.users import User, UserRole, ssh_key_data
from ddcos_controller.api.access import This, Who, router
from ddcos_controller.api.ztp import Done
from ddcos_controller.provisioning.users import UserSync
from ddcos_controller.rollout.wording import as_selectors

routes = router("provisioning")

_UserName = Annotated[str, Path(pattern=r"^[A-Za-z_][A-Za-z0-9_.-]{0,31}$")]
_Short = Annotated[str, Field(max_length=256)]


class UserBody(BaseModel, extra="forbid"):
    role: UserRole = UserRole.READ_ONLY
    password: _Short | None = Field(default=None, description="In clear, or as a `$6$` hash.")
    ssh_keys: list[Annotated[str, Field(max_length=2048)]] = Field(default=[], max_length=4)


@routes.put("/ztp/users/{name}")
async def put_ztp_user(
    replica: This, caller: Who, name: _UserName, body: UserBody, dry_run: bool = False
) -> Done:
    """Sets a user in `system.users`; or, if the intent has none, one that boxes get when provisioned."""
    if not (body.password or body.ssh_keys):
        raise BadInput(f"the user {name} could not log in; give a password or an SSH key")
    hashed = None
    if body.password:
        hashing = storable if body.password.startswith("$6$") else hash_password
        hashed = await asyncio.to_thread(hashing, body.password.encode(errors="replace").decode())
    user = User(name, body.role, hashed, tuple(map(ssh_key_data, body.ssh_keys)))
    reached = await replica.box_users.set(caller, name, user, dry_run)
    action = "set in system.users the" if reached.in_intent else "give new boxes the"
    return _done(f"{action} {body.role} user {name}", "change it on", reached, dry_run)


def _done(action: str, on_boxes: str, reached: UserSync, dry_run: bool) -> Done:
    if reached.changed:
        action += f", and {on_boxes} {as_selectors(reached.changed)}"
    if reached.waiting:
        action += f"; {as_selectors(reached.waiting)} cannot be changed now, and will be as soon as possible"
    return Done(dry_run=dry_run, action=action)


@routes.delete("/ztp/users/{name}")
async def delete_ztp_user(replica: This, caller: Who, name: _UserName, dry_run: bool = False) -> Done:
    """Removes a user from every box, and gives it to no new one."""
    reached = await replica.box_users.set(caller, name, None, dry_run)
    action = f"give new boxes no user {name}"
    if reached.in_intent:
        action = f"take {name} out of system.users, until a file names it again"
    return _done(action, "remove it from", reached, dry_run)
