"""Taking a backup of the store, and restoring one into an empty controller that then adopts the boxes."""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Collection
from typing import Any

import msgspec
from msgspec.structs import replace
from pydantic import BaseModel, Field

from ddcos.base.errors import BadInput, DdcosError, Refused
from ddcos_controller.access import audit
from ddcos_controller.access.audit import AuditEntry, audited
from ddcos_controller.access.tokens import Caller, Token
from ddcos_controller.cluster.jobs import Job, Jobs, RunningJob
from ddcos_controller.cluster.leadership import EPOCH_KEY, Leadership, stored_epoch
from ddcos_controller.errors import Unavailable
from ddcos_controller.intent.revisions import (
    INFOS,
    INTENTS,
    Revision,
    RevisionInfo,
    Revisions,
    RolloutState,
    info_key,
)
from ddcos_controller.inventory import InventoryEntry
from ddcos_controller.maintenance.backup import SITE
from ddcos_controller.maintenance.backup.file import pack, unpack
from ddcos_controller.maintenance.backup.header import BackupHeader
from ddcos_controller.rollout import box_audit
from ddcos_controller.rollout.catchup import CatchUp
from ddcos_controller.rollout.drift import DriftDetector, DriftFinding
from ddcos_controller.rollout.transaction import Rollouts
from ddcos_controller.store import FORMAT
from ddcos_controller.store.base import MAX_TRANSACTION_BYTES, Writes, batches
from ddcos_controller.store.blobs import PART_BYTES
from ddcos_controller.store.sealed import StoreKey
from ddcos_controller.store.watch_cache import WatchCache

_BOXES, _TOKENS, _STATE = "live/box/", "live/token/", "live/ledger/fabric"
_HISTORY = (INFOS, INTENTS, audit.PREFIX, box_audit.CURSORS)
"""These grow with time. They do nothing until a rollout state points at them."""
_SAVED = (*_HISTORY, _BOXES, _TOKENS, SITE)
UPLOADS = "upload/"
_ADOPTION = "adopt the fabric key that the boxes have"


class Restored(BaseModel):
    revision: int
    dry_run: bool = False
    boxes: int = Field(description="In the backup's inventory.")
    adopted: int = Field(default=0, description="Boxes that answered, and run what the backup says.")
    changed: list[str] = Field(default=[], description="Boxes that are blank or behind, and will catch up.")
    drift: list[DriftFinding] = Field(default=[], description="Left as it is; an old backup shows here.")
    unmanaged: list[DriftFinding] = Field(default=[], description="As in `GET drift`.")
    unreachable: dict[str, str] = {}
    suspended: list[str] = Field(default=[], description="The backup's tokens, which work once enabled.")
    withheld: list[str] = Field(
        default=[], description="Its users that no box has; new boxes do not get them."
    )


class _Contents(msgspec.Struct):
    """What the leader needs to know of a backup that has been checked and uploaded."""

    upload: str
    passphrase: str
    ledger: RolloutState = RolloutState()  # stored under this name
    job: str = ""
    """The one that made its current revision."""
    boxes: int = 0
    tokens: list[str] = []


class Backups:
    def __init__(
        self,
        cache: WatchCache,
        key: StoreKey,
        leadership: Leadership,
        revisions: Revisions,
        jobs: Jobs,
        drifts: DriftDetector,
        catch_up: CatchUp,
        rollouts: Rollouts,
        withhold_users: Callable[[], Awaitable[list[str]]],
    ) -> None:
        self._cache = cache
        self._store = cache.store
        self._key = key
        self._leadership = leadership
        self._revisions = revisions
        self._jobs = jobs
        self._drifts = drifts
        self._catch_up = catch_up
        self._rollouts = rollouts
        self._withhold_users = withhold_users
        self.own_passphrase_at = f"{key.path.absolute()} on {socket.gethostname()}"
        """For a caller that gives none, the passphrase is the store's key."""
        jobs.register("restore", self._run_restore)

    async def take(self, passphrase: str, passphrase_at: str) -> AsyncIterator[bytes]:
        await self._cache.sync()
        state = self._revisions.state
        if not passphrase:
            passphrase, passphrase_at = self._key.text, self.own_passphrase_at
        job = (await self._revisions.info(state.current)).job if state.current else ""
        return pack(
            self._records(state),
            BackupHeader(FORMAT, state.current, job, passphrase_at=passphrase_at),
            passphrase,
        )

    async def has_made(self, revision: int, job: str) -> bool:
        info = await self._revisions.find_info(revision)
        return info is not None and info.job == job

    async def _records(self, state: RolloutState) -> AsyncIterator[Writes]:
        """The state was read first, and what it points at never changes, so the parts agree."""
        yield {
            _STATE: msgspec.json.encode(replace(state, pending=0, confirm_by=None)),
            EPOCH_KEY: b"%d" % await stored_epoch(self._store),
        }
        # An undecided revision is left out. Boxes that go on to keep it then count as ahead, and are let be.
        undecided = info_key(state.pending or state.latest + 1).removeprefix(INFOS)
        for prefix in _SAVED:
            async for page in self._store.pages(prefix, before=undecided if prefix == INFOS else ""):
                yield {key: entry.value for key, entry in page.items()}

    async def restore(
        self, caller: Caller, file: AsyncIterable[bytes], passphrase: str, dry_run: bool
    ) -> Job | Restored:
        """The file is checked as it arrives, and waits in the store for whichever replica leads."""
        await self._cache.sync()
        contents = _Contents(f"{UPLOADS}{secrets.token_hex(8)}/", passphrase or self._key.text)
        if not (dry_run or self._revisions.state.latest):
            file = self._uploading(file, contents.upload)
        try:
            await _check(unpack(file, contents.passphrase, given=bool(passphrase)), contents)
            await self._is_restored(contents)
        except Exception:
            with contextlib.suppress(Unavailable):
                await self._store.remove_all(contents.upload)
            raise
        if dry_run:
            return Restored(revision=contents.ledger.current, dry_run=True, boxes=contents.boxes)
        return await self._jobs.submit(caller, "restore", "restore a backup", msgspec.to_builtins(contents))

    async def _uploading(self, file: AsyncIterable[bytes], upload: str) -> AsyncIterator[bytes]:
        number = 0
        async for part in _in_parts(file):
            await self._store.transact({f"{upload}{number:08}": part})
            number += 1
            yield part

    async def _is_restored(self, contents: _Contents) -> bool:
        """False for an empty controller, True for one that is where the backup is. Any other is refused."""
        own, wanted = self._revisions.state, contents.ledger.current
        if not own.latest:
            return False
        info, current = [await self._revisions.find_info(number) for number in (wanted, own.current)]
        if (
            info
            and current
            and info.job == contents.job
            and (current == info or current.summary == _ADOPTION)
        ):
            return True
        raise Refused(
            f"this controller is not empty: it has revision {own.current}, the backup {wanted}. "
            "Restore into one started with a new --state or etcd prefix, or use 'ddcos rollback'"
        )

    async def _run_restore(self, job: RunningJob) -> dict[str, Any]:
        contents = msgspec.convert(job.params, _Contents)
        result = Restored(revision=contents.ledger.current, boxes=contents.boxes)
        async with self._rollouts.turn:
            with self._catch_up.kept_from(list(contents.ledger.placed)):
                if not await self._is_restored(contents):
                    await self._fill(job, contents)
                await self._store.remove_all(UPLOADS)
                await self._adopt(job, result)
                for box in contents.ledger.placed:
                    self._catch_up.check(box)
        result.withheld = await self._withhold_users()
        for name in contents.tokens:
            entry = await self._store.get(_TOKENS + name)
            if entry and msgspec.json.decode(entry.value, type=Token).suspended:
                result.suspended.append(name)
        return result.model_dump(mode="json")

    async def _fill(self, job: RunningJob, contents: _Contents) -> None:
        parts = await self._store.count(contents.upload)

        async def uploaded() -> AsyncIterator[bytes]:
            async for page in self._store.pages(contents.upload):
                for key, entry in page.items():
                    job.report("storing", int(key.removeprefix(contents.upload)), parts)
                    yield entry.value

        live: dict[str, bytes] = {}
        async for records in unpack(uploaded(), contents.passphrase, given=True):
            live |= {key: value for key, value in records.items() if not key.startswith(_HISTORY)}
            for batch in batches({key: value for key, value in records.items() if key not in live}):
                await self._leadership.write(batch)
        await self._require_usable(contents.ledger.current)
        await self._leadership.raise_epoch(above=int(live.pop(EPOCH_KEY, 0)))
        # What this controller was given since it started is newer than the backup, and its token is in use.
        for key in (_STATE, *(key for key, version in self._cache.versions(live).items() if version)):
            live.pop(key, None)
        # One that was revoked after the backup must not come back to life.
        for key in [key for key in live if key.startswith(_TOKENS)]:
            live[key] = msgspec.json.encode(
                replace(msgspec.json.decode(live[key], type=Token), suspended=True)
            )
        for batch in batches(live):
            await self._leadership.write(batch)
        record = audited(job.caller, job.summary, "ok", f"revision {contents.ledger.current}")
        await self._leadership.write(self._revisions.stored(contents.ledger.after_restore()) | record)

    async def _require_usable(self, number: int) -> None:
        try:
            if number:
                await self._revisions.load(number)
        except DdcosError as error:
            for prefix in (INFOS, INTENTS, UPLOADS):
                await self._store.remove_all(prefix)
            raise BadInput(f"revision {number} of the backup cannot be used: {error}") from None

    async def adopt_keys(self, boxes: Collection[str]) -> bool:
        """After going back in history: the key of that time may have been replaced because it had leaked."""
        current, state = self._revisions.current, self._revisions.state
        if not current or state.pending or not (keys := await self._drifts.newer_keys(current, boxes)):
            return False
        edited = await self._revisions.edited(current)
        adopted = Revision(state.latest + 1, current.plan, keys, edited, current.secrets)
        await self._rollouts.adopt(adopted, _ADOPTION)
        return True

    async def _adopt(self, job: RunningJob, result: Restored) -> None:
        if not (current := self._revisions.running):
            return
        report = await self._drifts.find(current, list(current.plan.boxes), job.report)
        await self._catch_up.pass_over(report.highest_stamp)
        if await self.adopt_keys({finding.box for finding in report.findings}):
            current = self._revisions.current or current
            report = await self._drifts.find(current, list(current.plan.boxes), job.report)
        differing = dict.fromkeys(finding.box for finding in report.findings)
        behind = {f.box for f in report.findings if f.path == "box"} | self._revisions.state.lagging.keys()
        result.adopted = report.checked - len(differing)
        result.changed = [box for box in differing if box in behind]
        result.drift = [finding for finding in report.findings if finding.box not in behind]
        result.unmanaged, result.unreachable = report.unmanaged, report.unreachable


async def _in_parts(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    held = bytearray()
    async for chunk in chunks:
        held += chunk
        while len(held) >= PART_BYTES:
            yield bytes(held[:PART_BYTES])
            del held[:PART_BYTES]
    yield bytes(held)


async def _check(pages: AsyncIterator[dict[str, bytes]], contents: _Contents) -> None:
    """Reads every record as the controller will, so that a bad one is never stored."""
    state: RolloutState | None = None
    last_applied = (0, "")
    async for records in pages:
        for key, value in records.items():
            match record := _decoded(key, value):
                case RolloutState():
                    state = record
                case RevisionInfo(state="applied"):
                    last_applied = max(last_applied, (record.number, record.job))
                case InventoryEntry():
                    contents.boxes += 1
                case Token():
                    contents.tokens.append(key.removeprefix(_TOKENS))
        await asyncio.sleep(0)
    if state is None or state.pending or state.current != last_applied[0]:
        raise BadInput(f"the backup's record {_STATE} is missing, or does not match its revisions")
    contents.ledger, contents.job = state, last_applied[1]


def _decoded(key: str, value: bytes) -> object:
    try:
        if not key.startswith((*_SAVED, _STATE, EPOCH_KEY)) or len(key) + len(value) > MAX_TRANSACTION_BYTES:
            raise ValueError("no controller stores this")
        if key.startswith((_BOXES, audit.PREFIX)):
            return (InventoryEntry if key.startswith(_BOXES) else AuditEntry).model_validate_json(value)
        kinds = {_TOKENS: Token, INFOS: RevisionInfo, _STATE: RolloutState, EPOCH_KEY: int}
        kind = next((kind for prefix, kind in kinds.items() if key.startswith(prefix)), None)
        return kind and msgspec.json.decode(value, type=kind)
    except ValueError as error:
        raise BadInput(f"the backup's record {key[:200]} cannot be used ({type(error).__name__})") from None
