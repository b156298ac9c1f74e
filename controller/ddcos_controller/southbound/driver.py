"""What a rollout needs from a box, whichever protocol carries it."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ddcos.base.errors import Refused
from ddcos.config import Node, NodeChange, Tree

NAMED_ENTRIES = 8
"""Up to so many entries of a list are asked for by key; for more, one request covers them all."""


class BoxError(Refused):
    """A call to one box failed."""

    def __init__(self, box: str, reason: str, app_tag: str | None = None) -> None:
        super().__init__(f"{box}: {reason}")
        self.box = box
        self.reason = reason
        self.app_tag = app_tag


class Unreachable(BoxError):
    """No trusted answer came, so a write may or may not have landed."""


class BoxRefused(BoxError):
    """The box answered no, and changed nothing."""


class StaleEpoch(BoxError):
    """The box has heard from a leader with a higher epoch."""

    def __init__(self, box: str, words: str = "", app_tag: str | None = None) -> None:
        reason = "it obeys a newer controller; stop the other one, then restart this one"
        super().__init__(box, reason, app_tag)
        seen = re.search(r"since ([0-9]+) has been seen", words)
        self.epoch = int(seen[1]) if seen else None
        """The box's own."""


class Timer(NamedTuple):
    """Makes a commit one that the box undoes by itself, unless it is confirmed under this id in time."""

    id: str
    timeout_s: int


def holds_secrets(node: Node) -> bool:
    """Such a list is read and managed whole: a key that the controller did not give a box is drift."""
    return any(child.deny_read for child in node.children.values())


class Driver(Protocol):
    """Every call has a deadline and raises only BoxError. Every write carries the leader's epoch."""

    async def fence(self, box: str) -> None:
        """Makes the box refuse earlier leaders from now on."""

    async def read(self, box: str, outline: Tree) -> Tree:
        """The running configuration, at least at every place where `outline` has something."""

    async def begin(self, box: str) -> None:
        """Makes the box refuse this change wherever another has changed it from now on.

        `commit` or `abandon` must follow.
        """

    async def stage(self, box: str, changes: Sequence[NodeChange]) -> None:
        """Has the box validate the changes. It begins the change, if `begin` has not."""

    async def commit(self, box: str, timer: Timer | None) -> None:
        """Makes the staged changes take effect."""

    async def abandon(self, box: str) -> None: ...

    async def call(self, box: str, rpc: str, arguments: Tree) -> None:
        """Runs a YANG RPC, such as `ddcos-tenant:allocate`, that does no harm if it runs twice."""

    async def confirm(self, box: str, timer_id: str) -> None:
        """Raises BoxRefused when no commit is pending under the id."""

    async def cancel(self, box: str, timer_id: str) -> None:
        """Raises BoxRefused when no commit is pending under the id."""
