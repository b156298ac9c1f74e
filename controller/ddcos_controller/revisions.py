"""The numbered intents, and the ledger that says which of them each box should hold."""

import asyncio
import secrets
from collections import OrderedDict
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

import msgspec

from ddcos.fabric.intent import Intent
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.planner import Fabric
from ddcos_controller.compile import compile_box
from ddcos_controller.problems import NotFound
from ddcos_controller.store.blobs import read_blob
from ddcos_controller.store.mirror import Mirror

HEADERS = "revision/"
INTENTS = "intent/"
NO_INTENT = "the controller has no intent yet; begin with 'ddcos apply FILE'"
_CACHED_REVISIONS = 4

Keys = tuple[tuple[int, bytes], ...]
"""The fabric keys by id. Boxes sign with the first and accept any."""


def new_key(after_id: int = 0) -> tuple[int, bytes]:
    return after_id % 255 + 1, secrets.token_bytes(32)


class Header(msgspec.Struct, frozen=True):
    """One line of history. It holds the fabric keys, so the API never returns it as it is."""

    number: int
    time: datetime
    user: str
    summary: str
    job: str
    keys: Keys
    changed: list[str]
    skipped: list[str]
    """Changed boxes that were unreachable, and were left to catch up."""
    state: Literal["pending", "applied", "reverted"] = "pending"
    reason: str = ""

    @property
    def key(self) -> str:
        return header_key(self.number)

    @property
    def timer_id(self) -> str:
        return f"ddcos-{self.number}-{self.job}"

    @property
    def blob(self) -> str:
        return f"{INTENTS}{self.number}-{self.job}"

    @property
    def touched(self) -> list[str]:
        skipped = set(self.skipped)
        return [box for box in self.changed if box not in skipped]


def header_key(number: int) -> str:
    return f"{HEADERS}{number:010}"


class Ledger(msgspec.Struct, frozen=True):
    """The one record that a rollout switches. Revision 0 stands for none."""

    current: int = 0
    latest: int = 0
    pending: int = 0
    """Committed on boxes under their timers, or about to be, and not yet decided."""
    confirm_by: datetime | None = None
    """Set while the pending revision waits for the operator."""
    placed: dict[str, int] = {}
    """For each box, the last decided revision that changed it."""
    lagging: dict[str, int] = {}
    """Boxes not known to hold what is placed on them, with the revision that they last held."""


class Revision:
    """An intent with its fabric keys. Never change `document`; copy it."""

    def __init__(self, number: int, plan: Fabric, keys: Keys) -> None:
        self.number = number
        self.plan = plan
        self.keys = keys
        self._compiled: dict[str, bytes] = {}

    @property
    def intent(self) -> Intent:
        return self.plan.intent

    @cached_property
    def document(self) -> dict[str, Any]:
        return self.intent.document()

    def compiled(self, box: str) -> bytes:
        """A box's configuration as JSON text, which is small to keep and quick to compare."""
        if box not in self._compiled:
            config = compile_box(self.plan, self.keys, box) if box in self.plan.boxes else {}
            self._compiled[box] = msgspec.json.encode(config)
        return self._compiled[box]


def changed_boxes(old: Revision | None, new: Revision) -> list[str]:
    if old is None:
        return list(new.plan.boxes)
    if (old.intent, old.keys) == (new.intent, new.keys):
        return []
    boxes = new.plan.boxes_unlike(old.plan) if old.keys == new.keys else {**old.plan.boxes, **new.plan.boxes}
    return [box for box in boxes if old.compiled(box) != new.compiled(box)]


async def plan_of(document: object) -> Fabric:
    return await asyncio.to_thread(lambda: Fabric(parse_intent(document)))


class Revisions:
    def __init__(self, mirror: Mirror) -> None:
        self._store = mirror.store
        self.table = mirror.table("ledger", Ledger)
        self._cache: OrderedDict[int, Revision] = OrderedDict()
        self._loading = asyncio.Lock()
        self.ledger = Ledger()
        self.current: Revision | None = None
        self.pending: Revision | None = None
        mirror.followers.append(self._follow)

    @property
    def running(self) -> Revision | None:
        """What the boxes run now: the pending revision if there is one."""
        return self.pending or self.current

    def stored(self, ledger: Ledger) -> dict[str, bytes]:
        return {self.table.key("fabric"): msgspec.json.encode(ledger)}

    async def _follow(self) -> None:
        ledger = self.table.get("fabric", self.ledger)
        if ledger is not self.ledger:
            current = await self.load(ledger.current) if ledger.current else None
            pending = await self.load(ledger.pending) if ledger.pending else None
            self.ledger, self.current, self.pending = ledger, current, pending

    def remember(self, revision: Revision) -> None:
        self._cache[revision.number] = revision
        self._cache.move_to_end(revision.number)
        if len(self._cache) > _CACHED_REVISIONS:
            self._cache.popitem(last=False)

    def forget(self, number: int) -> None:
        self._cache.pop(number, None)

    async def find_header(self, number: int) -> Header | None:
        entry = await self._store.get(header_key(number))
        return msgspec.json.decode(entry.value, type=Header) if entry else None

    async def header(self, number: int) -> Header:
        if header := await self.find_header(number):
            return header
        raise NotFound(f"there is no revision {number}; 'ddcos history' lists them")

    async def headers(self, limit: int) -> list[Header]:
        """The newest first."""
        entries = await self._store.scan(HEADERS, limit=limit, reverse=True)
        return [msgspec.json.decode(entry.value, type=Header) for entry in entries.values()]

    async def load(self, number: int) -> Revision:
        for held in (self.current, self.pending):
            if held and held.number == number:
                return held
        async with self._loading:
            if number not in self._cache:
                header = await self.header(number)
                plan = await plan_of(await read_blob(self._store, header.blob))
                self.remember(Revision(number, plan, header.keys))
            return self._cache[number]
