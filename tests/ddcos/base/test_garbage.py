import asyncio
import gc
import weakref

from ddcos.base import garbage
from tests.support import eventually


class Knot:
    pass


async def test_a_cycle_that_dies_old_is_freed(monkeypatch):
    monkeypatch.setattr(garbage, "_EVERY_S", 0)
    knot = Knot()
    knot.itself, alive = knot, weakref.ref(knot)
    gc.collect(1)
    del knot
    collecting = asyncio.create_task(garbage.keep_collecting())
    await eventually(lambda: alive() is None, 10)
    collecting.cancel()
