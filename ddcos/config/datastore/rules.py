"""Who may change a datastore when: leaders' epochs, locks, marks, and a commit that awaits confirmation."""

import asyncio
import hmac

from ddcos.config.data.changes import NodeChange
from ddcos.config.data.errors import DataError
from ddcos.config.data.paths import format_path
from ddcos.config.data.tree import Tree
from ddcos.config.datastore.events import Confirm, DatastoreId, Lock, PendingCommit, Writer
from ddcos.config.datastore.operational import Operational
from ddcos.config.datastore.overtaken import Conflicts
from ddcos.config.schema.nodes import Schema

NOTHING_PENDING = "nothing-pending"
"""The app-tag of a refusal to act on a confirmed commit, when there is none."""


def held_by(tag: str, app_tag: str, what: str, holder: Writer, fix: str) -> DataError:
    session = f"session {holder.session}" if holder.session else holder.protocol
    message = f"{what} by {holder.user} ({session}); {fix}"
    return DataError(tag, message, app_tag=app_tag, info={"session-id": str(holder.session)}, type="protocol")


class WriteRules(Operational):
    def __init__(self, schema: Schema, running: Tree, epoch: int) -> None:
        super().__init__(schema, running)
        self.epoch = epoch
        self.locks: dict[DatastoreId, Lock] = {}
        self.pending: PendingCommit | None = None
        self._committer_connected = False
        self._mark: tuple[str, Conflicts] | None = None
        self._closed = False

    def _admit(self, who: Writer, record_epoch: bool) -> None:
        if self._closed:
            raise DataError("operation-failed", "the datastore is shutting down; try again when it is back")
        if who.epoch is not None and who.epoch < self.epoch:
            message = (
                f"the leader epoch {who.epoch} is over, since {self.epoch} has been seen; use the new leader"
            )
            raise DataError("access-denied", message, app_tag="stale-epoch", type="protocol")
        if who.epoch is not None and record_epoch:
            self.epoch = who.epoch

    def _check_lock(self, target: DatastoreId, who: Writer) -> None:
        held = self.locks.get(target)
        if held and held.who.session != who.session:
            raise held_by("in-use", "locked", f"{target} is locked", held.who, "wait, or end that session")

    def _marked(self, name: str) -> Conflicts:
        if self._mark is None or self._mark[0] != name:
            message = "that mark is gone, after a restart or another client's mark; begin again"
            raise DataError("in-use", message, app_tag="overtaken", type="protocol")
        return self._mark[1]

    def _refuse_overtaken(self, overtaken: Conflicts, changes: list[NodeChange], fix: str) -> None:
        for place, who in overtaken.clashes(changes):
            what = f"{format_path(self.schema, place)} was changed meanwhile"
            raise held_by("in-use", "overtaken", what, who, fix)

    def _awaiting(self, pending: PendingCommit, tag: str = "in-use") -> DataError:
        left_s = max(pending.deadline - asyncio.get_running_loop().time(), 0)
        token = "" if pending.persist is None else " with its persist-id"
        fix = f"it must be confirmed or cancelled{token}, or it is undone in {left_s:.0f} s"
        return held_by(tag, "confirm-pending", "a commit awaits confirmation", pending.who, fix)

    def _is_committer(self, who: Writer) -> bool:
        owner = self.pending.who if self.pending else None
        return owner is not None and (owner.session, owner.user) == (who.session, who.user)

    def _check_owns_pending(self, who: Writer, persist_id: str | None, required: bool = False) -> None:
        """RFC 6241 §8.4.1: a persistent commit belongs to its token, and any other to its session."""
        pending = self.pending
        if persist_id is not None:
            token = pending.persist if pending else None
            if token is None or not hmac.compare_digest(token.encode(), persist_id.encode()):
                message = "no commit with that persist-id awaits confirmation; it may have timed out"
                app_tag, info = None if pending else NOTHING_PENDING, {"bad-element": "persist-id"}
                raise DataError("invalid-value", message, app_tag=app_tag, info=info, type="protocol")
        elif pending is None:
            if required:
                raise DataError("operation-failed", "no commit awaits confirmation", type="protocol")
        elif pending.persist is not None or not self._is_committer(who):
            raise self._awaiting(pending)

    def _check_may_edit(
        self, target: DatastoreId, who: Writer, persist_id: str | None, confirm: Confirm | None
    ) -> None:
        if self.pending is None or persist_id is not None:
            self._check_owns_pending(who, persist_id)
        elif target is DatastoreId.CANDIDATE:
            # Once the committer has gone, whoever has the token must be able to prepare a follow-up.
            if self._committer_connected and not self._is_committer(who):
                raise self._awaiting(self.pending)
        elif not (who.session and self._is_committer(who) and confirm is None):
            self._check_owns_pending(who, None)
            if confirm is None:
                raise self._awaiting(self.pending)
