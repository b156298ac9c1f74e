"""The secrets that intents name. No route returns a value."""

from typing import Annotated, Any

from fastapi import Path, Request
from pydantic import BaseModel, Field

from ddcos.fabric.intent import values
from ddcos_controller.api.access import This, Who, router
from ddcos_controller.api.jobs import ACCEPTED, answer
from ddcos_controller.rollout.outcome import Options
from ddcos_controller.rollout.secrets import SecretChange, SecretInfo

routes = router("secrets")

_Name = Annotated[values.Name, Path()]


class SecretValue(BaseModel, extra="forbid"):
    value: str = Field(description="One line of text. A user's password may be given as its `$6$` hash.")


@routes.get("/secrets")
async def list_secrets(replica: This) -> list[SecretInfo]:
    return await replica.secrets.listing()


@routes.put("/secrets/{name}", responses=ACCEPTED, response_model=SecretChange)
async def put_secret(
    replica: This,
    caller: Who,
    request: Request,
    name: _Name,
    body: SecretValue,
    dry_run: bool = False,
    allow_unreachable: bool = False,
) -> Any:
    """Sets a secret. If the intent names it, the new value goes to all boxes that use it, or to none."""
    options = Options(dry_run=dry_run, allow_unreachable=allow_unreachable)
    return await answer(replica, request, await replica.secrets.submit(caller, name, body.value, options))


@routes.delete("/secrets/{name}", responses=ACCEPTED, response_model=SecretChange)
async def delete_secret(
    replica: This, caller: Who, request: Request, name: _Name, dry_run: bool = False
) -> Any:
    """Erases a secret that the intent does not name."""
    job = await replica.secrets.submit(caller, name, None, Options(dry_run=dry_run))
    return await answer(replica, request, job)
