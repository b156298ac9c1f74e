"""Taking a backup of the store, and restoring one into an empty controller that then adopts the boxes."""

import asyncio
import zlib
from typing import Any

import msgspec
from msgspec.structs import replace
from pydantic import BaseModel, Field

from ddcos.errors import BadInput, DdcosError, Refused
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.planner import Fabric
from ddcos_controller import audit, box_audit
from ddcos_controller.audit import AuditEntry, audited
from ddcos_controller.backup_file import Backup
from ddcos_controller.inventory import Box, Inventory
from ddcos_controller.jobs import Job, Jobs, RunningJob
from ddcos_controller.leadership import Leadership, stored_epoch
from ddcos_controller.revisions import HEADERS, INTENTS, Header, Ledger, Revisions, header_key
from ddcos_controller.rollout.boxes import Boxes
from ddcos_controller.rollout.catchup import CatchUp
from ddcos_controller.rollout.drift import DriftFinding, find_drift
from ddcos_controller.rollout.machine import Rollouts
from ddcos_controller.store.base import MAX_TRANSACTION_BYTES, batches
from ddcos_controller.store.mirror import Mirror
from ddcos_controller.tokens import Caller, Token, Tokens

SITE = "site/"
"""Other parts of the controller keep under this prefix what a backup must hold."""

_BOXES, _TOKENS, _LEDGER = "live/box/", "live/token/", "live/ledger/fabric"
_SAVED = (HEADERS, INTENTS, _BOXES, _TOKENS, audit.PREFIX, box_audit.CURSORS, SITE)


class Restored(BaseModel):
    revision: int
    dry_run: bool = False
    boxes: int = Field(description="In the backup's inventory.")
    adopted: int = Field(default=0, description="Boxes that answered, and run what the backup says.")
    changed: list[str] = Field(default=[], description="Boxes that are blank or behind, and will catch up.")
    drift: list[DriftFinding] = Field(default=[], description="Left as it is; an old backup shows here.")
    unreachable: dict[str, str] = {}


class Backups:
    def __init__(
        self,
        mirror: Mirror,
        leadership: Leadership,
        tokens: Tokens,
        inventory: Inventory,
        revisions: Revisions,
        jobs: Jobs,
        boxes: Boxes,
        catch_up: CatchUp,
        rollouts: Rollouts,
    ) -> None:
        self._mirror = mirror
        self._leadership = leadership
        self._tokens = tokens
        self._inventory = inventory
        self._revisions = revisions
        self._jobs = jobs
        self._boxes = boxes
        self._catch_up = catch_up
        self._rollouts = rollouts
        jobs.register("restore", self._run_restore)

    async def take(self) -> Backup:
        """The ledger is read first, and what it points at never changes, so the parts agree."""
        await self._mirror.sync()
        ledger, store = self._revisions.ledger, self._mirror.store
        records = {key: entry.value for prefix in _SAVED for key, entry in (await store.scan(prefix)).items()}
        # An undecided revision is left out. Boxes that go on to keep it then count as ahead, and are let be.
        decided = ledger.pending - 1 if ledger.pending else ledger.latest
        records = {k: v for k, v in records.items() if not k.startswith(HEADERS) or k <= header_key(decided)}
        records[_LEDGER] = msgspec.json.encode(replace(ledger, pending=0, confirm_by=None))
        return Backup(await stored_epoch(store), records)

    async def restore(self, caller: Caller, backup: Backup, dry_run: bool) -> Job | Restored:
        ledger = await asyncio.to_thread(_checked, backup)
        await self._mirror.sync()
        await self._is_restored(backup, ledger)
        if dry_run:
            return Restored(revision=ledger.current, dry_run=True, boxes=_count_boxes(backup))
        return await self._jobs.submit(caller, "restore", "restore a backup", msgspec.to_builtins(backup))

    async def _is_restored(self, backup: Backup, ledger: Ledger) -> bool:
        """False for an empty controller, True for one that is where the backup is. Any other is refused."""
        own = self._revisions.ledger
        if not own.latest:
            return False
        key = header_key(ledger.current)
        entry = await self._mirror.store.get(key)
        if own.current == ledger.current and entry and entry.value == backup.records.get(key):
            return True
        raise Refused(
            f"this controller is not empty: it has revision {own.current}, the backup {ledger.current}. "
            "Restore into one started with a new --state or etcd prefix, or use 'ddcos rollback'"
        )

    async def _run_restore(self, job: RunningJob) -> dict[str, Any]:
        backup = msgspec.convert(job.params, Backup)
        ledger = msgspec.json.decode(backup.records[_LEDGER], type=Ledger)
        result = Restored(revision=ledger.current, boxes=_count_boxes(backup))
        async with self._rollouts.turn:
            with self._catch_up.kept_from(list(ledger.placed)):
                if not await self._is_restored(backup, ledger):
                    await self._store(job, backup, ledger)
                await self._adopt(job, result)
                for box in ledger.placed:
                    self._catch_up.check(box)
        return result.model_dump(mode="json")

    async def _store(self, job: RunningJob, backup: Backup, ledger: Ledger) -> None:
        await self._leadership.raise_epoch(above=backup.epoch)
        # What this controller was given since it started is newer than the backup, and its token is in use.
        own = {
            *map(self._tokens.all.key, self._tokens.all),
            *map(self._inventory.boxes.key, self._inventory.boxes),
        }
        parts = batches(
            {key: value for key, value in backup.records.items() if key not in own and key != _LEDGER}
        )
        for done, part in enumerate(parts):
            job.report("storing", done, len(parts))
            await self._leadership.write(part)
        record = audited(job.caller, job.summary, "ok", f"revision {ledger.current}")
        await self._leadership.write(self._revisions.stored(ledger) | record)

    async def _adopt(self, job: RunningJob, result: Restored) -> None:
        if not (current := self._revisions.running):
            return
        report = await find_drift(self._boxes, current, list(current.plan.boxes), job.report)
        differing = dict.fromkeys(finding.box for finding in report.findings)
        behind = {f.box for f in report.findings if f.path == "box"} | self._revisions.ledger.lagging.keys()
        result.adopted = report.checked - len(differing)
        result.changed = [box for box in differing if box in behind]
        result.drift = [finding for finding in report.findings if finding.box not in behind]
        result.unreachable = report.unreachable
        if report.highest_stamp > self._revisions.ledger.latest:
            # Numbers that boxes already carry are never given to other intents.
            await self._leadership.write(
                lambda: self._revisions.stored(replace(self._revisions.ledger, latest=report.highest_stamp))
            )


def _count_boxes(backup: Backup) -> int:
    return sum(key.startswith(_BOXES) for key in backup.records)


def _checked(backup: Backup) -> Ledger:
    """Reads every record as the controller will, so that a bad one is never stored."""
    key = _LEDGER
    try:
        ledger = msgspec.json.decode(backup.records[key], type=Ledger)
        for key, value in backup.records.items():
            if not key.startswith((*_SAVED, _LEDGER)) or len(key) + len(value) > MAX_TRANSACTION_BYTES:
                raise ValueError("no controller stores this")
            if key.startswith((_BOXES, audit.PREFIX)):
                (Box if key.startswith(_BOXES) else AuditEntry).model_validate_json(value)
            elif key.startswith((_TOKENS, HEADERS, _LEDGER)):
                kind = Token if key.startswith(_TOKENS) else Header if key.startswith(HEADERS) else Ledger
                msgspec.json.decode(value, type=kind)
        if ledger.pending:
            raise ValueError("a backup holds no pending revision")
        if ledger.current:
            key = header_key(ledger.current)
            blob = msgspec.json.decode(backup.records[key], type=Header).blob
            parts = [value for name, value in sorted(backup.records.items()) if name.startswith(f"{blob}/")]
            Fabric(parse_intent(msgspec.json.decode(zlib.decompress(b"".join(parts)))))
    except (KeyError, ValueError, zlib.error, msgspec.DecodeError, DdcosError) as error:
        raise BadInput(f"the backup's record {key} cannot be used ({type(error).__name__})") from None
    return ledger
