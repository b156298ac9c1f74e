"""The pool of items, their lists, the timing wheel and the random numbers."""

from typing import Any

from ddcos_lab.sim.engine.compiled import compiled
from ddcos_lab.sim.engine.state import Records

TICK_BITS = 12
"""Events within one tick of about 4 ns run in the order in which they were made."""
WHEEL_TICKS = 1 << 14


@compiled
def new_item(run: Any, items: Records, subject: int) -> int:
    item: int = run.free_item
    if item:
        run.free_item = items[item].next
    else:
        item = run.unused_item
        run.unused_item += 1
    run.live_items += 1
    items[item].subject = subject
    return item


@compiled
def free_item(run: Any, items: Records, item: int) -> None:
    items[item].next = run.free_item
    run.free_item = item
    run.live_items -= 1


@compiled
def push(line: Any, items: Records, item: int) -> None:
    items[item].next = 0
    if line.head:
        items[line.tail].next = item
    else:
        line.head = item
    line.tail = item


@compiled
def pop(line: Any, items: Records) -> int:
    item: int = line.head
    line.head = items[item].next
    return item


@compiled
def schedule(run: Any, items: Records, wheel: Records, item: int, kind: int, at: int) -> None:
    items[item].kind = kind
    items[item].at = at
    push(wheel[(at >> TICK_BITS) & (WHEEL_TICKS - 1)], items, item)
    run.pending += 1


@compiled
def post(run: Any, items: Records, wheel: Records, kind: int, subject: int, size: int, at: int) -> None:
    item = new_item(run, items, subject)
    items[item].size = size
    schedule(run, items, wheel, item, kind, at)


@compiled
def mix(value: int) -> int:
    """A 32-bit hash in which every bit depends on every bit of the value."""
    value &= 0xFFFFFFFF
    value = (value ^ value >> 16) * 0x7FEB352D & 0xFFFFFFFF
    value = (value ^ value >> 15) * 0x45D9F3B & 0xFFFFFFFF
    return value ^ value >> 16


@compiled
def draw(run: Any) -> int:
    """32 random bits."""
    run.draws += 0x9E3779B9
    return mix(run.draws)
