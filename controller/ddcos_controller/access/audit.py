"""The audit trail: who did what and when, through the API or directly on a box, and how it ended."""

import logging
import secrets
from collections.abc import AsyncIterator, Container
from datetime import UTC, datetime

import msgspec
from pydantic import BaseModel, Field

from ddcos_controller.access.tokens import Caller
from ddcos_controller.errors import Unavailable
from ddcos_controller.store import KvPair, Store
from ddcos_controller.store.base import MAX_WRITES

PREFIX = "audit/"
MAX_ENTRIES = 100_000
_MAX_TEXT_CHARS = 4000
_PAGE = 2000
_STAMP_DIGITS = 18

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
        key = f"{PREFIX}{_stamp(_micros(self.time))}-{identity or secrets.token_hex(4)}"
        return {key: msgspec.json.encode(self.model_dump())}


def _micros(time: datetime) -> int:
    return max(0, round(time.timestamp() * 1e6))


def _stamp(time_us: int) -> str:
    return f"{time_us:0{_STAMP_DIGITS}}"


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
        self, since: datetime | None, limit: int, user: str | None = None, boxes: Container[str] | None = None
    ) -> list[AuditEntry]:
        """The newest `limit` entries that match, oldest first."""
        found: list[AuditEntry] = []
        async for page in self._newest_first(_micros(since) if since else 0):
            entries = (AuditEntry.model_validate_json(entry.value) for entry in page.values())
            found += [e for e in entries if user in (None, e.user) and (boxes is None or e.box in boxes)]
            if len(found) >= limit:
                break
        return found[:limit][::-1]

    async def _newest_first(self, floor_us: int) -> AsyncIterator[dict[str, KvPair]]:
        """For each page etcd sorts the whole range that is asked for, so each asks for a span of time."""
        start_us, before, span_us = floor_us, "", 1
        while True:
            start = _stamp(start_us)
            page = await self._store.scan(PREFIX, start=start, before=before, limit=_PAGE, reverse=True)
            yield page
            if len(page) == _PAGE:
                before, newest = min(page).removeprefix(PREFIX), max(page).removeprefix(PREFIX)
                span_us = int(newest[:_STAMP_DIGITS]) - int(before[:_STAMP_DIGITS]) + 1
            elif start_us == floor_us:
                return
            else:
                before, span_us = start, span_us * (4 if len(page) < _PAGE / 4 else 1)
            start_us = max(floor_us, int(before[:_STAMP_DIGITS]) - span_us)

    async def trim(self, keep: int = MAX_ENTRIES) -> None:
        while (excess := await self._store.count(PREFIX) - keep) > 0:
            oldest = await self._store.scan(PREFIX, limit=min(excess, MAX_WRITES))
            await self._store.transact(dict.fromkeys(oldest))
