"""Making, listing, enabling and revoking tokens."""

from datetime import datetime

from pydantic import BaseModel, Field

from ddcos.security.users import UserRole
from ddcos_controller.api.access import This, Who, require_admin, router

routes = router("tokens")


class TokenRequest(BaseModel, extra="forbid"):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._@-]{0,62}$", description="Shown in the audit.")
    role: UserRole = UserRole.READ_ONLY


class ListedToken(TokenRequest):
    created: datetime
    suspended: bool = Field(description="It was restored, and works only once it is enabled.")


class NewToken(TokenRequest):
    token: str | None = Field(description="Shown only this once. Null in a dry run.")


class RevokedToken(BaseModel):
    name: str


class EnabledToken(BaseModel):
    name: str


@routes.get("/tokens")
async def list_tokens(replica: This, caller: Who) -> list[ListedToken]:
    require_admin(caller)
    await replica.cache.refresh()
    tokens = sorted(replica.tokens.all.items())
    return [
        ListedToken(name=name, role=t.role, created=t.created, suspended=t.suspended) for name, t in tokens
    ]


@routes.post("/tokens")
async def create_token(replica: This, caller: Who, wanted: TokenRequest, dry_run: bool = False) -> NewToken:
    secret = await replica.tokens.create(wanted.name, wanted.role, dry_run)
    if secret:
        await replica.audit.record(caller, f"create token {wanted.name}", "ok", wanted.role)
    return NewToken(name=wanted.name, role=wanted.role, token=secret)


@routes.delete("/tokens/{name}")
async def revoke_token(replica: This, caller: Who, name: str, dry_run: bool = False) -> RevokedToken:
    await replica.tokens.revoke(name, dry_run)
    if not dry_run:
        await replica.audit.record(caller, f"revoke token {name}")
    return RevokedToken(name=name)


@routes.post("/tokens/{name}/enable")
async def enable_token(replica: This, caller: Who, name: str, dry_run: bool = False) -> EnabledToken:
    """Lets a restored token work again."""
    await replica.tokens.enable(name, dry_run)
    if not dry_run:
        await replica.audit.record(caller, f"enable token {name}")
    return EnabledToken(name=name)
