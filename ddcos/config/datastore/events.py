"""Who acts on a datastore, what they may ask of it, and what its listeners are told."""

import enum
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

import msgspec

from ddcos.config.data.changes import NodeChange
from ddcos.config.data.errors import DataError
from ddcos.config.data.tree import Path, Tree


class DatastoreId(enum.StrEnum):
    RUNNING = "running"
    CANDIDATE = "candidate"


class Content(enum.StrEnum):
    ALL = "all"
    CONFIG = "config"
    STATE = "state"


@dataclass(frozen=True, slots=True)
class Writer:
    """Session 0 is no session. `epoch` is a leader's; one below the highest seen is refused."""

    user: str
    protocol: str
    session: int = 0
    epoch: int | None = None
    host: str | None = None


@dataclass(frozen=True, slots=True)
class Confirm:
    """Undo the commit unless it is confirmed in time; with `persist`, by whoever gives that token."""

    timeout_s: float = 600
    persist: str | None = None


@dataclass(frozen=True, slots=True)
class PendingCommit:
    """A commit that awaits confirmation until `deadline`, on the event loop's clock."""

    who: Writer
    persist: str | None
    deadline: float


@dataclass(frozen=True, slots=True)
class Lock:
    who: Writer
    since: datetime


@dataclass(frozen=True, slots=True)
class Commit:
    """`kind` is "commit", or "revert" when an unconfirmed one is undone."""

    who: Writer
    old: Tree
    new: Tree
    changes: list[NodeChange]
    kind: str = "commit"


@dataclass(frozen=True, slots=True)
class Refusal:
    who: Writer
    operation: str
    error: DataError


@dataclass(frozen=True, slots=True)
class ConfirmEvent:
    """`event` is RFC 6470's: start, extend, complete, cancel or timeout."""

    who: Writer
    event: str
    timeout_s: float | None = None


@dataclass(frozen=True, slots=True)
class CandidateAbandoned:
    """`who` has left uncommitted edits in the candidate and gone; None when they are no longer there."""

    who: Writer | None


class StateChanged(msgspec.Struct, frozen=True):
    path: Path


class Notification(msgspec.Struct, frozen=True):
    name: str
    data: Tree
    time: datetime


Event = Commit | Refusal | ConfirmEvent | CandidateAbandoned | StateChanged | Notification


class Backend(Protocol):
    """What a configuration is for. Either method refuses by raising DataError."""

    async def check(self, old: Tree, new: Tree, changes: list[NodeChange]) -> None:
        """Judges a valid configuration, and changes nothing."""

    async def apply(self, old: Tree, new: Tree, changes: list[NodeChange]) -> None:
        """Puts it into effect. If this or the saving fails, it is called again with the way back."""
