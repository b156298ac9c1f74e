"""Making, listing, enabling and revoking tokens."""

from datetime import datetime

from pydantic import BaseModel, Field

from ddcos.base.durations import parse_until
from ddcos_controller.access.roles import TokenRole
from ddcos_controller.api.access import This, Who, require_admin, router

routes = router("tokens")


class _Named(BaseModel, extra="forbid"):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._@-]{0,62}$", description="Shown in the audit.")
    role: TokenRole = TokenRole.READ_ONLY


class TokenRequest(_Named):
    expires: str | None = Field(
        default=None, max_length=64, description="Such as `30d`, or an ISO 8601 time."
    )


class ListedToken(_Named):
    created: datetime
    expires: datetime | None
    expired: bool
    suspended: bool = Field(description="It was restored, and works only once it is enabled.")


class NewToken(_Named):
    expires: datetime | None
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
        ListedToken(
            name=name,
            role=t.role,
            created=t.created,
            expires=t.expires,
            expired=t.expired,
            suspended=t.suspended,
        )
        for name, t in tokens
    ]


@routes.post("/tokens")
async def create_token(replica: This, caller: Who, wanted: TokenRequest, dry_run: bool = False) -> NewToken:
    expires = None if wanted.expires is None else parse_until(wanted.expires)
    secret = await replica.tokens.create(wanted.name, wanted.role, expires, dry_run)
    if secret:
        until = f" until {expires:%Y-%m-%d %H:%M} UTC" if expires else ""
        await replica.audit.record(caller, f"create token {wanted.name}", "ok", wanted.role + until)
    return NewToken(name=wanted.name, role=wanted.role, expires=expires, token=secret)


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
