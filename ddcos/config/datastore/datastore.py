"""One box's running and candidate configuration, and the operations that change them.

A commit that awaits confirmation is in effect but not on disk, which is how a restart undoes it.
"""

from __future__ import annotations

import asyncio
import itertools
import logging
import pathlib
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar

from ddcos.config.data.changes import NodeChange, diff, rebase
from ddcos.config.data.editing import Edit, Op, apply_edits
from ddcos.config.data.errors import DataError
from ddcos.config.data.paths import format_path
from ddcos.config.data.tree import Path, Tree, Value
from ddcos.config.data.write_only import keeping_edits
from ddcos.config.datastore.events import (
    Backend,
    CandidateAbandoned,
    Commit,
    Confirm,
    ConfirmEvent,
    DatastoreId,
    Lock,
    PendingCommit,
    Refusal,
    Writer,
)
from ddcos.config.datastore.offload import changes_much, compute_write, is_large
from ddcos.config.datastore.overtaken import Conflicts
from ddcos.config.datastore.rewrites import Rewrites
from ddcos.config.datastore.rules import WriteRules, held_by
from ddcos.config.datastore.storage import Storage, rows_for
from ddcos.config.schema.nodes import Schema
from ddcos.config.validation.incremental import Validator, drop_disallowed

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")


class _Tested(NamedTuple):
    request: object
    edits: Sequence[Edit]
    old: Tree
    new: Tree
    changes: list[NodeChange]


class Datastore(WriteRules):
    """Writes take turns, and one that has begun ends even if its caller is cancelled."""

    def __init__(
        self, schema: Schema, running: Tree, epoch: int, storage: Storage | None, backend: Backend | None
    ) -> None:
        super().__init__(schema, running, epoch)
        self.backend = backend
        self._saved_epoch = epoch
        self._storage = storage
        self._saved = running
        # What was loaded may predate today's constraints, so the first commit checks everything.
        self._validator = Validator(schema, running, known_valid=False)
        self._found_valid: Tree | None = None
        """The last tree to pass, so that a commit does not repeat the validation before it."""
        self._tested: _Tested | None = None
        self._last_commit: Commit | None = None
        """Kept while it awaits confirmation."""
        self._sessions = itertools.count(1)
        self._turn = asyncio.Lock()
        self._writes: set[asyncio.Task[Any]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._candidate_editor = Writer("", "")
        self._uncommitted: list[NodeChange] = []
        self._candidate_overtaken = Conflicts()
        self.abandoned_by: Writer | None = None
        """Who left the candidate with uncommitted edits, once that session has ended."""
        self._rewrites = Rewrites(schema)

    @classmethod
    async def open(
        cls, schema: Schema, file: pathlib.Path | None = None, backend: Backend | None = None
    ) -> Datastore:
        """The datastore saved in `file`, which is created if need be; with None, one in memory only."""
        storage = None if file is None else Storage(schema, pathlib.Path(file))
        running, epoch = await asyncio.to_thread(storage.load) if storage else ({}, 0)
        return cls(schema, running, epoch, storage, backend)

    async def close(self) -> None:
        """Lets the writes in progress end, and refuses more. An unconfirmed commit is not saved."""
        async with self._turn:
            self._closed = True
            self._settle()

    def new_session(self) -> int:
        return next(self._sessions)

    def rewrite(self, path: Path | str, function: Callable[[Any], Value]) -> None:
        """Passes each new value of a leaf through `function` before it is kept, as passwords need."""
        self._rewrites.add(self._path(path), function)

    @property
    def candidate_dirty(self) -> bool:
        return self.candidate is not self.running

    # Operations

    async def edit(
        self,
        target: DatastoreId,
        edits: Sequence[Edit],
        who: Writer,
        test_only: bool = False,
        confirm: Confirm | None = None,
        persist_id: str | None = None,
        errors: list[DataError] | None = None,
        since: str | None = None,
        request: object = None,
    ) -> Commit | None:
        """Makes all the edits or none; with `errors`, all that can be. Only running is validated.

        With `since`, it is refused if it would replace anything that was committed after that `mark`.
        A test that names its `request` is remembered until the next edit: see `tested`.
        """

        async def run() -> Commit | None:
            self._check_lock(DatastoreId(target), who)
            self._check_may_edit(DatastoreId(target), who, persist_id, confirm)
            old = self.tree(target)
            tested, self._tested = self._tested, None
            if tested and tested.edits is edits and tested.old is old:
                new, changes = tested.new, tested.changes
            else:
                new, changes = await self._edited(old, edits, errors)
            if since is not None:
                self._refuse_overtaken(self._marked(since), changes, "read it, and edit again")
            if test_only:
                await self._judge(new, changes if target == DatastoreId.RUNNING else None)
                self._tested = None if request is None else _Tested(request, edits, old, new, changes)
            elif target == DatastoreId.RUNNING:
                return await self._commit(new, changes, who, confirm, confirms=False)
            else:
                self._set_candidate(new, changes if old is self.running else None)
                self._candidate_editor = who
                self._set_abandoned(None)
            return None

        return await self._write("edit", who, run, record_epoch=not test_only)

    def tested(self, request: object) -> Sequence[Edit] | None:
        """The edits of an equal request that has just passed its test. `edit` need not make them again."""
        last = self._tested
        return last.edits if last and last.request == request and last.old is self.running else None

    async def _edited(
        self, old: Tree, edits: Sequence[Edit], errors: list[DataError] | None
    ) -> tuple[Tree, list[NodeChange]]:
        new, changes = await compute_write(
            lambda: drop_disallowed(self.schema, old, apply_edits(self.schema, old, edits, errors)),
            is_large(part for edit in edits for part in (edit.path, edit.value)),
        )
        kept = keeping_edits(self.schema, changes, old, self.running)
        if rewritten := [*kept, *await self._rewrites.edits_for(changes)]:
            new = apply_edits(self.schema, new, rewritten)
            changes = diff(self.schema, old, new)
        return new, changes

    async def commit(
        self, who: Writer, confirm: Confirm | None = None, persist_id: str | None = None
    ) -> Commit:
        """Makes the candidate the running configuration, and confirms or extends a pending commit."""

        async def run() -> Commit:
            for target in DatastoreId:
                self._check_lock(target, who)
            self._check_owns_pending(who, persist_id)
            new, changes = self.candidate, self._uncommitted
            if new is not self._found_valid:
                work = partial(drop_disallowed, self.schema, self.running, new)
                new, changes = await compute_write(work, changes_much(changes))
            self._refuse_overtaken(self._candidate_overtaken, changes, "discard the changes, and edit again")
            return await self._commit(new, changes, who, confirm, confirms=True, from_candidate=True)

        return await self._write("commit", who, run)

    async def confirm(self, who: Writer, persist_id: str | None = None) -> None:
        """Makes the pending commit permanent, and leaves the candidate alone."""

        async def run() -> None:
            self._check_owns_pending(who, persist_id, required=True)
            await self._save(self.running)
            self._settle(ConfirmEvent(who, "complete"))

        await self._write("confirm", who, run)

    async def cancel_commit(self, who: Writer, persist_id: str | None = None) -> None:
        async def run() -> None:
            self._check_owns_pending(who, persist_id, required=True)
            await self._revert(who, "cancel")

        await self._write("cancel-commit", who, run)

    async def restart_timer(self, who: Writer, persist_id: str, timeout_s: float) -> None:
        """Gives the pending commit `timeout_s` from now, in place of the time that it had left."""

        async def run() -> None:
            self._check_owns_pending(who, persist_id)
            assert self.pending is not None
            self._start_timer(self.pending.who, Confirm(timeout_s, persist_id))
            self._tell(ConfirmEvent(who, "extend", timeout_s))

        await self._write("set-rollback-duration", who, run)

    async def validate(self, source: DatastoreId | Tree) -> None:
        """Raises DataError unless the schema and the backend would both accept it."""

        async def run() -> None:
            async with self._turn:
                if isinstance(source, str):
                    await self._judge(self.tree(DatastoreId(source)))
                else:
                    whole = partial(apply_edits, self.schema, self.running, [Edit(Op.REPLACE, (), source)])
                    await self._judge(await compute_write(whole, is_large([source])))

        await asyncio.shield(self._start(run()))

    async def discard(self, who: Writer) -> None:
        async def run() -> None:
            self._check_lock(DatastoreId.CANDIDATE, who)
            self._reset_candidate()

        await self._write("discard-changes", who, run)

    async def claim_epoch(self, who: Writer) -> None:
        await self._write("claim-epoch", who, lambda: asyncio.sleep(0))

    async def mark(self, name: str, who: Writer) -> None:
        """Notes this moment for `edit`, for a client that has no session to hold a lock. One is kept."""

        async def run() -> None:
            self._mark = name, Conflicts()

        await self._write("mark", who, run)

    async def lock(self, target: DatastoreId, who: Writer) -> None:
        """RFC 6241 §7.5."""

        async def run() -> None:
            if held := self.locks.get(target):
                raise held_by(
                    "lock-denied", "locked", f"{target} is locked", held.who, "wait, or end that session"
                )
            if target == DatastoreId.CANDIDATE and self.candidate_dirty:
                what, fix = "the candidate has uncommitted changes", "commit or discard them first"
                raise held_by("lock-denied", "candidate-modified", what, self._candidate_editor, fix)
            if target == DatastoreId.RUNNING and self.pending and not self._is_committer(who):
                raise self._awaiting(self.pending, "lock-denied")
            self.locks[DatastoreId(target)] = Lock(who, datetime.now(UTC))

        await self._write("lock", who, run)

    async def unlock(self, target: DatastoreId, who: Writer) -> None:
        async def run() -> None:
            held = self.locks.get(target)
            if held is None:
                raise DataError("operation-failed", f"{target} is not locked", type="protocol")
            if held.who.session != who.session:
                raise held_by("lock-denied", "locked", f"{target} is locked", held.who, "only it can unlock")
            self._release(DatastoreId(target))

        # A deposed leader may still let go.
        await self._write("unlock", Writer(who.user, who.protocol, who.session, None, who.host), run)

    async def end_session(self, session: int) -> None:
        """Frees the session's locks, and undoes its unconfirmed commit unless that persists."""

        async def run() -> None:
            async with self._turn:
                for target in [target for target, lock in self.locks.items() if lock.who.session == session]:
                    self._release(target)
                if self.candidate_dirty and self._candidate_editor.session == session:
                    self._set_abandoned(self._candidate_editor)
                if session and self.pending and self.pending.who.session == session:
                    self._committer_connected = False
                    if self.pending.persist is None:
                        await self._revert(self.pending.who, "cancel")

        await asyncio.shield(self._start(run()))

    # Taking turns

    def _start(self, work: Awaitable[_Result]) -> asyncio.Task[_Result]:
        task = asyncio.ensure_future(work)
        self._writes.add(task)
        task.add_done_callback(self._writes.discard)
        # Listeners have heard of any refusal, even if the caller has gone and never reads it.
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return task

    async def _write(
        self, operation: str, who: Writer, run: Callable[[], Awaitable[_Result]], record_epoch: bool = True
    ) -> _Result:
        async def in_turn() -> _Result:
            async with self._turn:
                try:
                    self._admit(who, record_epoch)
                    try:
                        return await run()
                    finally:
                        if self._saved_epoch < self.epoch:
                            await self._save(self._saved)
                except DataError as error:
                    error.where = error.where or format_path(self.schema, error.path or ())
                    self._tell(Refusal(who, operation, error))
                    raise

        return await asyncio.shield(self._start(in_turn()))

    def _release(self, target: DatastoreId) -> None:
        del self.locks[target]
        if target is DatastoreId.CANDIDATE:  # RFC 6241 §8.3.5.2
            self._reset_candidate()

    # Changing the running configuration

    def _set_candidate(self, tree: Tree, changes: list[NodeChange] | None = None) -> None:
        self._uncommitted = diff(self.schema, self.running, tree) if changes is None else changes
        self.candidate = tree if self._uncommitted else self.running
        # Whoever holds the lock may have read what it has yet to edit, so then every place counts.
        if DatastoreId.CANDIDATE not in self.locks:
            self._candidate_overtaken.keep_only(self._uncommitted)
        if not self._uncommitted:
            self._set_abandoned(None)

    def _reset_candidate(self) -> None:
        self._candidate_overtaken = Conflicts()
        self._set_candidate(self.running)

    def _set_abandoned(self, who: Writer | None) -> None:
        if who != self.abandoned_by:
            self.abandoned_by = who
            self._tell(CandidateAbandoned(who))

    async def _ask(self, hook: str, old: Tree, new: Tree, changes: list[NodeChange]) -> None:
        try:
            if self.backend is not None and changes:
                await (self.backend.check if hook == "check" else self.backend.apply)(old, new, changes)
        except DataError:
            raise
        except Exception as error:
            log.exception("the backend failed to %s a configuration", hook)
            raise DataError("operation-failed", f"could not {hook} the configuration: {error}") from error

    async def _judge(self, new: Tree, changes: list[NodeChange] | None = None) -> None:
        if changes is None:
            changes = self._uncommitted if new is self.candidate else diff(self.schema, self.running, new)
        if new is not self._found_valid:
            await compute_write(partial(self._validator.check, new, changes), changes_much(changes))
            self._found_valid = new
        await self._ask("check", self.running, new, changes)

    async def _save(self, tree: Tree, changes: list[NodeChange] | None = None) -> None:
        """`changes`, if known, lead from the running configuration to `tree`."""
        last = self._last_commit
        if last and last.old is self._saved and last.new is tree:  # as when it is confirmed
            changes = last.changes
        elif changes is None or self._saved is not self.running:
            changes = diff(self.schema, self._saved, tree)
        if (storage := self._storage) and (changes or self._saved_epoch < self.epoch):
            await asyncio.to_thread(lambda: storage.save(rows_for(self.schema, tree, changes), self.epoch))
        self._saved, self._saved_epoch = tree, self.epoch

    async def _apply_regardless(self, old: Tree, new: Tree, changes: list[NodeChange]) -> None:
        try:
            await self._ask("apply", old, new, changes)
        except DataError as error:
            log.error("the previous configuration could not be fully restored: %s", error)

    async def _commit(
        self,
        new: Tree,
        changes: list[NodeChange],
        who: Writer,
        confirm: Confirm | None,
        confirms: bool,
        from_candidate: bool = False,
    ) -> Commit:
        old = self.running
        new = new if changes else old
        await self._judge(new, changes)
        permanent = confirm is None and (confirms or self.pending is None)
        try:
            await self._ask("apply", old, new, changes)
            if permanent or self._saved_epoch < self.epoch:
                await (self._save(new, changes) if permanent else self._save(self._saved))
        except DataError:
            await self._apply_regardless(new, old, diff(self.schema, new, old))
            raise
        commit = Commit(who, old, new, changes)
        if from_candidate:
            self.candidate, self._candidate_overtaken = old, Conflicts()
        elif not ((held := self.locks.get(DatastoreId.CANDIDATE)) and held.who.session == who.session):
            self._candidate_overtaken.note(commit)
        if self._mark:
            self._mark[1].note(commit)
        self._advance(commit)
        if confirm is not None:
            self._await_confirmation(who, confirm)
            self._last_commit = commit
        elif permanent and self.pending:
            self._settle(ConfirmEvent(who, "complete"))
        return commit

    def _advance(self, commit: Commit) -> None:
        self.running = commit.new
        self._set_candidate(rebase(self.schema.root, commit.old, self.candidate, commit.new))
        self._validator.advance(commit.new, commit.changes, known_valid=commit.kind == "commit")
        if commit.changes:
            self._tell(commit)

    def _await_confirmation(self, who: Writer, confirm: Confirm) -> None:
        event = ConfirmEvent(who, "extend" if self.pending else "start", confirm.timeout_s)
        self._committer_connected = bool(who.session) or confirm.persist is None
        self._start_timer(who, confirm)
        self._tell(event)

    def _start_timer(self, owner: Writer, confirm: Confirm) -> None:
        if self._timer is not None:
            self._timer.cancel()
        loop = asyncio.get_running_loop()
        pending = self.pending = PendingCommit(owner, confirm.persist, loop.time() + confirm.timeout_s)

        async def expire() -> None:
            async with self._turn:
                if self.pending is pending:
                    await self._revert(owner, "timeout")

        self._timer = loop.call_at(pending.deadline, lambda: self._start(expire()))

    def _settle(self, event: ConfirmEvent | None = None) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self.pending = self._timer = self._last_commit = None
        if event is not None:
            self._tell(event)

    async def _revert(self, who: Writer, cause: str) -> None:
        old, new = self.running, self._saved
        changes = diff(self.schema, old, new)
        await self._apply_regardless(old, new, changes)
        self._advance(Commit(who, old, new, changes, "revert"))
        self._settle(ConfirmEvent(who, cause))
