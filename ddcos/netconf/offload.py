"""Runs long, pure computations in threads, so that the event loop goes on serving everyone else."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

LARGE_MESSAGE_BYTES = 64 << 10

_Result = TypeVar("_Result")
# Not the loop's own pool, in which commits are saved.
_threads = ThreadPoolExecutor(max_workers=8, thread_name_prefix="netconf")


async def compute(work: Callable[[], _Result], may_be_long: bool = True) -> _Result:
    return await asyncio.get_running_loop().run_in_executor(_threads, work) if may_be_long else work()
