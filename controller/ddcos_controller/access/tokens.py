"""Who may use the API. Only a token's hash is stored; a token is random enough to need no salt."""

import contextlib
import hashlib
import logging
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ddcos.base.errors import BadInput, Refused
from ddcos.base.text import to_text
from ddcos.security.files import write_private
from ddcos_controller.access.roles import TokenRole
from ddcos_controller.errors import NotFound, Unauthenticated
from ddcos_controller.store import Conflict
from ddcos_controller.store.watch_cache import WatchCache

_FIRST_TOKENS = {"admin": TokenRole.ADMIN, "read": TokenRole.READ_ONLY}
_MIN_TOKEN_CHARS = 16
_SEEN_FILE = "tokens.seen"

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Caller:
    """The name and role of a request's token, and the address it came from."""

    name: str
    role: TokenRole = TokenRole.ADMIN
    source: str = ""


CONTROLLER = Caller("controller")
"""The author of what the controller does unasked."""


class Token(msgspec.Struct, frozen=True):
    role: TokenRole
    digest: str
    created: datetime
    suspended: bool = False
    """It came back from a backup or a snapshot, and may have been revoked after that was taken."""
    expires: datetime | None = None

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= datetime.now(UTC)


class _Seen(msgspec.Struct, frozen=True):
    """The tokens that worked at some version of the store. It is kept outside the store."""

    version: int = 0
    digests: frozenset[str] = frozenset()


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def new_secret() -> str:
    return f"ddcos_{secrets.token_urlsafe(32)}"


def _record(role: TokenRole, secret: str, expires: datetime | None = None) -> bytes:
    return msgspec.json.encode(Token(role, _digest(secret), datetime.now(UTC), expires=expires))


class Tokens:
    def __init__(self, cache: WatchCache, folder: Path) -> None:
        self._cache = cache
        self._folder = folder
        self._noted = -1
        self.all = cache.table("token", Token)

    async def start(self) -> None:
        if self.all:
            await self._suspend_revived()
        else:
            await self._issue_first()
        await self._note_seen()
        self._cache.followers.append(self._note_seen)

    async def _note_seen(self) -> None:
        if self._noted != self.all.generation:
            working = frozenset(token.digest for token in self.all.values() if not token.suspended)
            with contextlib.suppress(OSError):  # tried again at the next read
                write_private(
                    self._folder / _SEEN_FILE, msgspec.json.encode(_Seen(self._cache.version, working))
                )
                self._noted = self.all.generation

    async def _suspend_revived(self) -> None:
        """A token that is older than the last look, and did not work then, shows that the store went back."""
        seen = _Seen()
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            seen = msgspec.json.decode((self._folder / _SEEN_FILE).read_bytes(), type=_Seen)
        versions = self._cache.versions(dict.fromkeys(map(self.all.key, self.all)))
        for name, token in self.all.items():
            if not (
                token.suspended or token.digest in seen.digests or versions[self.all.key(name)] > seen.version
            ):
                log.warning("the token %s is back after it was revoked, and is suspended", name)
                with contextlib.suppress(Conflict):  # another replica has done it
                    await self._cache.write(
                        {self.all.key(name): msgspec.json.encode(replace(token, suspended=True))}
                    )
        await self._cache.sync()
        if not self._admins():
            await self._cache.write({self.all.key("admin"): _record(TokenRole.ADMIN, secret := new_secret())})
            write_private(self._folder / "admin.token", secret + "\n")
            log.warning("no admin token was left, so there is a new one in %s", self._folder / "admin.token")

    def _admins(self) -> list[str]:
        return [
            name
            for name, token in self.all.items()
            if token.role is TokenRole.ADMIN and not (token.suspended or token.expired)
        ]

    async def _issue_first(self) -> None:
        """Gives a new store its first two tokens, from the folder's files or else into them."""
        writes, made = {}, []
        for name, role in _FIRST_TOKENS.items():
            path = self._folder / f"{name}.token"
            if not path.exists():
                write_private(path, new_secret() + "\n")
                made.append(path)
            secret = to_text(path.read_bytes(), path).strip()
            if len(secret) < _MIN_TOKEN_CHARS or not (secret.isascii() and secret.isprintable()):
                raise BadInput(f"{path}: a token is one line of at least {_MIN_TOKEN_CHARS} ASCII characters")
            writes[self.all.key(name)] = _record(role, secret)
        try:
            await self._cache.write(writes)
        except Conflict:
            await self._cache.sync()  # another replica was first, so its files are the ones that work
            for path in made:
                if not self._find(path.read_text().strip()):
                    path.unlink()

    def _find(self, secret: str) -> str | None:
        digest = _digest(secret)
        return next((name for name, t in self.all.items() if secrets.compare_digest(t.digest, digest)), None)

    async def identify(self, secret: str, source: str) -> Caller:
        if not (name := self._find(secret)) or self.all[name].suspended:
            await self._cache.refresh()  # another replica may have made or enabled it a moment ago
        if name := self._find(secret):
            if self.all[name].suspended:
                fix = f"an admin enables it with 'ddcos token enable {name}'"
                raise Unauthenticated(f"the token is suspended, since it was restored; {fix}")
            if self.all[name].expired:
                when = f"{self.all[name].expires:%Y-%m-%d %H:%M} UTC"
                raise Unauthenticated(f"the token expired at {when}; an admin makes a new one")
            return Caller(name, self.all[name].role, source)
        raise Unauthenticated("the token is unknown or revoked; an admin makes one with 'ddcos token create'")

    async def create(self, name: str, role: TokenRole, expires: datetime | None, dry_run: bool) -> str | None:
        await self._cache.sync()
        if name in self.all and not self.all[name].expired:
            raise Refused(f"there is already a token named '{name}'; revoke it first, or pick another name")
        if dry_run:
            return None
        secret = new_secret()
        await self._cache.write({self.all.key(name): _record(role, secret, expires)})
        return secret

    async def _named(self, name: str) -> Token:
        await self._cache.sync()
        if name not in self.all:
            raise NotFound(f"there is no token named '{name}'; 'ddcos token list' shows them")
        return self.all[name]

    async def enable(self, name: str, dry_run: bool = False) -> None:
        if (token := await self._named(name)).suspended and not dry_run:
            await self._cache.write(
                {self.all.key(name): msgspec.json.encode(replace(token, suspended=False))}
            )

    async def revoke(self, name: str, dry_run: bool = False) -> None:
        await self._named(name)
        heirs = [other for other in self._admins() if other != name]
        if not heirs and name in self._admins():
            raise Refused(f"'{name}' is the last admin token; create another before revoking it")
        if not dry_run:
            # Expecting the heir stops two admins from revoking each other at once.
            heir_stays = self._cache.versions({self.all.key(heir): None for heir in heirs[:1]})
            await self._cache.write({self.all.key(name): None}, heir_stays)
