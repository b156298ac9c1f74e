"""Sets of links and of switch ids as integer bit masks."""

from collections.abc import Iterable

SwitchSet = int
"""Bit n is switch id n."""


def members(mask: int) -> list[int]:
    found = []
    while mask:
        bit = mask & -mask
        found.append(bit.bit_length() - 1)
        mask ^= bit
    return found


def mask_of(numbers: Iterable[int]) -> int:
    mask = 0
    for number in numbers:
        mask |= 1 << number
    return mask


def lowest(mask: int, count: int) -> int:
    """The `count` lowest members."""
    if count >= mask.bit_count():
        return mask
    rest = mask
    for _ in range(count):
        rest &= rest - 1
    return mask ^ rest
