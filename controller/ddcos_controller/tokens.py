"""Who may use the API. Only a token's hash is stored; a token is random enough to need no salt."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from ddcos.errors import BadInput, Refused
from ddcos.security.files import write_private
from ddcos.security.users import Role
from ddcos_controller.problems import NotFound, Unauthenticated
from ddcos_controller.store import Conflict
from ddcos_controller.store.mirror import Mirror

_FIRST_TOKENS = {"admin": Role.ADMIN, "read": Role.READ_ONLY}
_MIN_TOKEN_CHARS = 16


@dataclass(frozen=True, slots=True)
class Caller:
    """The name and role of a request's token, and the address it came from."""

    name: str
    role: Role = Role.ADMIN
    source: str = ""


CONTROLLER = Caller("controller")
"""The author of what the controller does unasked."""


class Token(msgspec.Struct, frozen=True):
    role: Role
    digest: str
    created: datetime


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def new_secret() -> str:
    return f"ddcos_{secrets.token_urlsafe(32)}"


def _record(role: Role, secret: str) -> bytes:
    return msgspec.json.encode(Token(role, _digest(secret), datetime.now(UTC)))


class Tokens:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self.all = mirror.table("token", Token)

    async def issue_first(self, folder: Path) -> None:
        """Gives a new store its first two tokens, from the files in `folder` or else into them."""
        if self.all:
            return
        writes, made = {}, []
        for name, role in _FIRST_TOKENS.items():
            path = folder / f"{name}.token"
            if not path.exists():
                write_private(path, new_secret() + "\n")
                made.append(path)
            secret = path.read_text("utf-8-sig", "replace").strip()
            if len(secret) < _MIN_TOKEN_CHARS or not (secret.isascii() and secret.isprintable()):
                raise BadInput(f"{path}: a token is one line of at least {_MIN_TOKEN_CHARS} ASCII characters")
            writes[self.all.key(name)] = _record(role, secret)
        try:
            await self._mirror.write(writes)
        except Conflict:
            await self._mirror.sync()  # another replica was first, so its files are the ones that work
            for path in made:
                if not self._find(path.read_text().strip()):
                    path.unlink()

    def _find(self, secret: str) -> str | None:
        digest = _digest(secret)
        return next((name for name, t in self.all.items() if secrets.compare_digest(t.digest, digest)), None)

    async def identify(self, secret: str, source: str) -> Caller:
        if not self._find(secret):
            await self._mirror.refresh()  # another replica may have made it a moment ago
        if name := self._find(secret):
            return Caller(name, self.all[name].role, source)
        raise Unauthenticated("the token is unknown or revoked; an admin makes one with 'ddcos token create'")

    async def create(self, name: str, role: Role, dry_run: bool = False) -> str | None:
        await self._mirror.sync()
        if name in self.all:
            raise Refused(f"there is already a token named '{name}'; revoke it first, or pick another name")
        if dry_run:
            return None
        secret = new_secret()
        await self._mirror.write({self.all.key(name): _record(role, secret)})
        return secret

    async def revoke(self, name: str, dry_run: bool = False) -> None:
        await self._mirror.sync()
        if name not in self.all:
            raise NotFound(f"there is no token named '{name}'; 'ddcos token list' shows them")
        heir = next((other for other, t in self.all.items() if t.role is Role.ADMIN and other != name), None)
        if heir is None:
            raise Refused(f"'{name}' is the last admin token; create another before revoking it")
        if not dry_run:
            # Expecting the heir stops two admins from revoking each other at once.
            heir_stays = self._mirror.versions({self.all.key(heir): None})
            await self._mirror.write({self.all.key(name): None}, heir_stays)
