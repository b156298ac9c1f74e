"""Frees dead cycles in a process that runs for months."""

import asyncio
import gc
import time

_EVERY_S = 120.0
_MOST_TIME_SHARE = 0.004


async def keep_collecting() -> None:
    """With our thresholds Python seldom looks at old objects, and replaced plans would pile up for hours.

    A look stops the process, so the larger the heap, the rarer the looks. An idle process takes none.
    """
    took_s = 0.0
    while True:
        await asyncio.sleep(max(_EVERY_S, took_s / _MOST_TIME_SHARE))
        if gc.isenabled() and any(gc.get_count()[1:]):
            began_s = time.thread_time()
            gc.collect()
            took_s = time.thread_time() - began_s
