"""The numbered intents, and the rollout state that says which of them each box should hold."""

import asyncio
import contextlib
import re
import secrets
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import cached_property, reduce
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from ddcos.base.hostnames import Hostnames
from ddcos.base.instants import Instant
from ddcos.fabric.intent.model import Intent
from ddcos.fabric.loader import replan
from ddcos.fabric.plan.planner import Fabric
from ddcos_controller.errors import NotFound
from ddcos_controller.intent.compile import BoxInputs, Json, configuration
from ddcos_controller.intent.ownership import edited_since
from ddcos_controller.intent.patches import Document, Patch, difference, patched
from ddcos_controller.intent.secrets import NO_SECRETS, Secrets, SecretStore
from ddcos_controller.store.base import DamagedRecord, Writes
from ddcos_controller.store.blobs import read_blob, write_blob
from ddcos_controller.store.watch_cache import WatchCache

INFOS = "revision/"
INTENTS = "intent/"
_UNNAMED = Hostnames({})
NO_INTENT = "the controller has no intent yet; begin with 'ddcos apply FILE'"
_CACHED_REVISIONS = 4
_EDITED = "$edited"
"""In a stored intent, the entries that operators own. Format 1 has none."""
_MAX_PATCH_BYTES = 64 << 10
_HEADER_BYTES = 300

Keys = tuple[tuple[int, bytes], ...]
"""The fabric keys by id. Boxes sign with the first and accept any."""


def new_key(after_id: int = 0) -> tuple[int, bytes]:
    return after_id % 255 + 1, secrets.token_bytes(32)


class RevisionInfo(msgspec.Struct, frozen=True):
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
    message: str = ""
    overwrite: bool = False
    patch: Patch | None = None
    """Gives its intent from that of `base`. With none, the intent is stored whole, as `blob`."""
    base: int = 0
    root: int = 0
    """The revision that is stored whole at the far end of the chain of bases."""
    room_bytes: int = 0
    """How much longer that chain may grow. It then costs as much as the whole, which is stored again."""
    secret_tags: dict[str, str] = {}
    """For each secret that its intent names, which of its values the boxes were given."""

    @property
    def key(self) -> str:
        return info_key(self.number)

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


def info_key(number: int) -> str:
    return f"{INFOS}{number:010}"


class RolloutState(msgspec.Struct, frozen=True):
    """The one record that a rollout switches. Revision 0 stands for none."""

    current: int = 0
    latest: int = 0
    pending: int = 0
    """Committed on boxes under their timers, or about to be, and not yet decided."""
    confirm_by: datetime | None = None
    """Set while the pending revision waits for the operator. It is only shown."""
    confirm_from: Instant | None = None
    confirm_s: int = 0
    owners: str = ""
    """The blob that lists the operators' entries, if they have changed since the current revision."""
    placed: dict[str, int] = {}
    """For each box, the last decided revision that changed it."""
    lagging: dict[str, int] = {}
    """Boxes not known to hold what is placed on them, with the revision that they last held."""
    to_overwrite: list[str] = []
    """Lagging boxes whose drift is to be undone too."""
    unsure: dict[str, int] = {}
    """After a restore, the boxes that may hold a lost revision, with the last number that was not lost."""

    def after_restore(self) -> "RolloutState":
        return replace(self, unsure=dict.fromkeys(self.placed, self.latest) | self.unsure)


class Revision:
    """An intent with its fabric keys and secrets. Never change `document`; copy it."""

    def __init__(
        self,
        number: int,
        plan: Fabric,
        keys: Keys,
        edited: frozenset[str] | None = frozenset(),
        secrets: Secrets = NO_SECRETS,
    ) -> None:
        self.number = number
        self.plan = plan
        self.keys = keys
        self.secrets = secrets
        self.edited = edited
        """Read it through `Revisions.edited`."""
        self._compiled: dict[str, Json] = {}

    @property
    def intent(self) -> Intent:
        return self.plan.intent

    @property
    def document(self) -> Document:
        return self.intent.shared_document()

    @cached_property
    def stored(self) -> Document:
        """Exactly what the store has, which a later release might not write the same way."""
        return self.document | {_EDITED: sorted(self.edited or ())}

    def compiled(self, box: str) -> Json:
        """A box's configuration. Revisions share it, so never change it."""
        if box not in self._compiled:
            inputs = self._inputs(box)
            self._compiled[box] = configuration(inputs) if inputs else {}
        return self._compiled[box]

    def _inputs(self, box: str) -> BoxInputs | None:
        return BoxInputs.of(self.plan, self.keys, box, self.secrets) if box in self.plan.boxes else None

    def inherit(self, other: "Revision") -> list[str]:
        """Takes over what `other` has compiled from the same inputs. Returns the boxes with other inputs."""
        unlike = []
        for box in {**other.plan.boxes, **self.plan.boxes}:
            if self._inputs(box) != other._inputs(box):
                unlike.append(box)
            elif box in other._compiled:
                self._compiled[box] = other._compiled[box]
        return unlike


def changed_boxes(old: Revision | None, new: Revision) -> list[str]:
    if old is None:
        return list(new.plan.boxes)
    return [box for box in new.inherit(old) if old.compiled(box) != new.compiled(box)]


async def plan_of(document: object, like: Fabric | None) -> Fabric:
    return await asyncio.to_thread(replan, document, like)


class Revisions:
    def __init__(self, cache: WatchCache, folder: Path) -> None:
        self._seen_file = folder / "revision.seen"
        self.latest_seen = 0
        """The highest number that this replica has known, kept outside the store."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            self.latest_seen = int(self._seen_file.read_text())
        self._cache = cache
        self._store = cache.store
        self.secrets = SecretStore(cache.store)
        self.table = cache.table("ledger", RolloutState)
        self._loaded: OrderedDict[int, Revision] = OrderedDict()
        self._loading = asyncio.Lock()
        self.state = RolloutState()
        self.current: Revision | None = None
        self.pending: Revision | None = None
        cache.followers.append(self._follow)

    @property
    def running(self) -> Revision | None:
        """What the boxes run now: the pending revision if there is one."""
        return self.pending or self.current

    @property
    def plan(self) -> Fabric | None:
        """The current revision's."""
        return self.current.plan if self.current else None

    @property
    def hostnames(self) -> Hostnames:
        return self.running.plan.hostnames if self.running else _UNNAMED

    def stored(self, state: RolloutState) -> dict[str, bytes]:
        return {self.table.key("fabric"): msgspec.json.encode(state)}

    async def _follow(self) -> None:
        state = self.table.get("fabric", self.state)
        if state is not self.state:
            current = await self.load(state.current) if state.current else None
            pending = await self.load(state.pending) if state.pending else None
            self.state, self.current, self.pending = state, current, pending
            if state.latest > self.latest_seen:
                self.latest_seen = state.latest
                with contextlib.suppress(OSError):
                    self._seen_file.touch(0o600)
                    self._seen_file.write_text(f"{state.latest}\n")

    async def require_state(self, restoring: bool) -> None:
        """A store that has lost its rollout state must not pass for one with no intent yet."""
        if not (self.state.latest or restoring) and await self._store.count(INFOS):
            await self._cache.sync()  # another replica may have made the first revision just now
            if not self.state.latest:
                raise DamagedRecord(self._store.name, self.table.key("fabric"))

    def remember(self, revision: Revision) -> None:
        self._loaded[revision.number] = revision
        self._loaded.move_to_end(revision.number)
        if len(self._loaded) > _CACHED_REVISIONS:
            self._loaded.popitem(last=False)

    def forget(self, number: int) -> None:
        self._loaded.pop(number, None)

    async def find_info(self, number: int) -> RevisionInfo | None:
        entry = await self._store.get(info_key(number))
        return self._decoded(info_key(number), entry.value) if entry else None

    def _decoded(self, key: str, value: bytes) -> RevisionInfo:
        try:
            return msgspec.json.decode(value, type=RevisionInfo)
        except msgspec.DecodeError:
            raise DamagedRecord(self._store.name, key) from None

    async def info(self, number: int) -> RevisionInfo:
        if info := await self.find_info(number):
            return info
        raise NotFound(f"there is no revision {number}; 'ddcos history' lists them")

    async def infos(self, limit: int) -> list[RevisionInfo]:
        """The newest first."""
        entries = await self._store.scan(INFOS, limit=limit, reverse=True)
        return [self._decoded(key, entry.value) for key, entry in entries.items()]

    def _held(self, number: int) -> Revision | None:
        held = (each for each in (self.current, self.pending) if each and each.number == number)
        return next(held, self._loaded.get(number))

    async def load(self, number: int) -> Revision:
        if held := self._held(number):
            return held
        async with self._loading:
            if number not in self._loaded:
                info = await self.info(number)
                stored = await self._read(info)
                document = {key: value for key, value in stored.items() if key != _EDITED}
                plan = await plan_of(document, self.plan)
                edited = frozenset(stored[_EDITED]) if _EDITED in stored else None
                named = {name: await self.secrets.value(name, tag) for name, tag in info.secret_tags.items()}
                revision = Revision(number, plan, info.keys, edited, named)
                revision.stored = stored
                self.remember(revision)
            return self._loaded[number]

    async def _read(self, info: RevisionInfo) -> Document:
        if info.patch and (base := self._held(info.base)):
            return patched(base.stored, info.patch)
        since_root: dict[int, RevisionInfo] = {}
        if info.patch:
            async for page in self._store.pages("", info_key(info.root), info.key):
                earlier = (self._decoded(key, entry.value) for key, entry in page.items())
                since_root |= {each.number: replace(each, changed=[], skipped=[]) for each in earlier}
        patches = []
        while info.patch:
            patches.append(info.patch)
            if info.base not in since_root:
                raise DamagedRecord(self._store.name, info_key(info.base))
            info = since_root[info.base]
        return reduce(patched, reversed(patches), await read_blob(self._store, info.blob))

    async def store(
        self, write: Callable[[Writes], Awaitable[object]], info: RevisionInfo, revision: Revision
    ) -> Writes:
        """What records a new revision, to go with the rollout state that names it."""
        info = replace(info, secret_tags={name: secret.tag for name, secret in revision.secrets.items()})
        if self.current:
            base = await self.info(self.current.number)
            patch = await asyncio.to_thread(difference, self.current.stored, revision.stored)
            cost = len(msgspec.json.encode(patch)) + _HEADER_BYTES
            if cost <= min(base.room_bytes, _MAX_PATCH_BYTES):
                chain = {"base": base.number, "root": base.root, "room_bytes": base.room_bytes - cost}
                return {info.key: msgspec.json.encode(replace(info, patch=patch, **chain))}
        last_part, size = await write_blob(write, info.blob, revision.stored)
        info = replace(info, root=info.number, room_bytes=size)
        return {**last_part, info.key: msgspec.json.encode(info)}

    async def edited(self, revision: Revision) -> frozenset[str]:
        """The entries that operators own."""
        if revision.number == self.state.current and self.state.owners:
            return frozenset(await read_blob(self._store, self.state.owners))
        if revision.edited is None:
            file = await self._last_file(revision.number)
            before = file and await self._last_applied(file.number - 1)
            plans = [(await self.load(each.number)).plan if each else None for each in (file, before)]
            revision.edited = await asyncio.to_thread(edited_since, plans[0], plans[1], revision.plan)
        return revision.edited

    async def _last_applied(self, number: int) -> RevisionInfo | None:
        for earlier in range(number, 0, -1):
            if (info := await self.find_info(earlier)) and info.state == "applied":
                return info
        return None

    async def _last_file(self, number: int) -> RevisionInfo | None:
        """The `apply` that a revision of format 1 descends from, as its summary tells."""
        info = await self.find_info(number)
        while info and info.summary.partition(" ")[0] != "apply":
            if rollback := re.fullmatch(r"rollback to ([0-9]+)", info.summary):
                info = await self.find_info(int(rollback[1]))
            else:
                info = await self._last_applied(info.number - 1)
        return info
