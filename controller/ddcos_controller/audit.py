"""The audit trail: who did what and when, through the API or directly on a box, and how it ended."""

import logging
import secrets
from datetime import UTC, datetime

import msgspec
from pydantic import BaseModel, Field

from ddcos_controller.problems import Unavailable
from ddcos_controller.store import Store
from ddcos_controller.store.base import MAX_WRITES
from ddcos_controller.tokens import Caller

PREFIX = "audit/"
MAX_ENTRIES = 100_000
_MAX_TEXT_CHARS = 4000

log = logging.getLogger(__name__)


class AuditEntry(BaseModel):
    time: datetime
    user: str = Field(description="A token's name, or for a direct edit the box's user.")
    source: str = Field(description="The protocol and the client's address.")
    box: str | None = Field(default=None, description="Set when this was done directly on a box.")
    action: str
    result: str = Field(description="`ok`, or `refused` or `reverted`, which `detail` explains.")
    detail: str = ""

    def stored(self, identity: str | None = None) -> dict[str, bytes]:
        """Its key and value. With an `identity`, storing it twice leaves one."""
        key = f"{PREFIX}{_stamp(self.time)}-{identity or secrets.token_hex(4)}"
        return {key: msgspec.json.encode(self.model_dump())}


def _stamp(time: datetime) -> str:
    return f"{max(0, round(time.timestamp() * 1e6)):018}"


def _clip(text: str) -> str:
    text = text if len(text) <= _MAX_TEXT_CHARS else text[: _MAX_TEXT_CHARS - 1] + "…"
    return text.encode(errors="replace").decode()


def audited(caller: Caller, action: str, result: str = "ok", detail: str = "") -> dict[str, bytes]:
    """The writes that record an action, to go in the action's own transaction."""
    return AuditEntry(
        time=datetime.now(UTC),
        user=caller.name,
        source=f"rest {caller.source}" if caller.source else "controller",
        action=_clip(action),
        result=result,
        detail=_clip(detail),
    ).stored()


class Audit:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def record(self, caller: Caller, action: str, result: str = "ok", detail: str = "") -> None:
        try:
            await self._store.transact(audited(caller, action, result, detail))
        except Unavailable:
            log.warning("not stored in the audit: %r by %r: %s %r", action, caller.name, result, detail)

    async def entries(
        self, since: datetime | None, limit: int, user: str | None = None, box: str | None = None
    ) -> list[AuditEntry]:
        """The newest `limit` entries that match, oldest first."""
        found: list[AuditEntry] = []
        start, before = _stamp(since) if since else "", ""
        while len(found) < limit:
            page = await self._store.scan(PREFIX, start=start, before=before, limit=1000, reverse=True)
            if not page:
                break
            entries = (AuditEntry.model_validate_json(entry.value) for entry in page.values())
            found += [entry for entry in entries if user in (None, entry.user) and box in (None, entry.box)]
            before = min(page).removeprefix(PREFIX)
        return found[:limit][::-1]

    async def trim(self, keep: int = MAX_ENTRIES) -> None:
        while (excess := await self._store.count(PREFIX) - keep) > 0:
            oldest = await self._store.scan(PREFIX, limit=min(excess, MAX_WRITES))
            await self._store.transact(dict.fromkeys(oldest))
