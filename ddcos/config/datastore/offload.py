"""Runs long, pure computations in threads, so that the event loop goes on serving everyone else.

Short ones stay on the loop, where they cost less than the hand-over would.
"""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ddcos.config.data.changes import NodeChange
from ddcos.config.data.tree import PatchedEntries

LARGE_MESSAGE_BYTES = 64 << 10
LARGE_NODES = 5000

_Result = TypeVar("_Result")
_HOLDERS = (dict, PatchedEntries)
# Writes use the loop's own pool instead, so that no number of costly reads can hold up a commit.
_threads = ThreadPoolExecutor(max_workers=8, thread_name_prefix="request")


async def compute(work: Callable[[], _Result], may_be_long: bool = True) -> _Result:
    return await asyncio.get_running_loop().run_in_executor(_threads, work) if may_be_long else work()


async def compute_write(work: Callable[[], _Result], may_be_long: bool) -> _Result:
    return await asyncio.to_thread(work) if may_be_long else work()


def is_large(values: Iterable[Any]) -> bool:
    """Whether these parts of trees hold many nodes. It counts no further than it must to tell."""
    level = list(values)
    nodes = len(level)
    while level and nodes <= LARGE_NODES:
        holders = [value for value in level if type(value) in _HOLDERS]
        nodes += sum(map(len, holders))
        level = [value for holder in holders for value in holder.values()] if nodes <= LARGE_NODES else []
    return nodes > LARGE_NODES


def changes_much(changes: Iterable[NodeChange]) -> bool:
    return is_large([value for change in changes for value in (change.path, change.old, change.new)])
