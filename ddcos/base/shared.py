"""Ways for a new version of something to share with the last whatever has the same inputs."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import wraps
from typing import TypeVar
from weakref import WeakValueDictionary

_K = TypeVar("_K", bound=Hashable)
_T = TypeVar("_T")
_V = TypeVar("_V")


def shared(make: Callable[[_K], _V]) -> Callable[[_K], _V]:
    """Equal inputs give the same object. A result is kept only while something uses it, so needs no bound."""
    made: WeakValueDictionary[_K, _V] = WeakValueDictionary()

    @wraps(make)
    def get(inputs: _K) -> _V:
        found = made.get(inputs)
        return made.setdefault(inputs, make(inputs)) if found is None else found

    return get


def common_ends(old: Sequence[object], new: Sequence[object]) -> tuple[int, int]:
    """How many items two lists, or two tuples, begin with alike, and how many others they end with."""
    shorter = min(len(old), len(new))
    head = _alike(old, new, shorter)
    return head, _alike(old[head:][::-1], new[head:][::-1], shorter - head)


def _alike(old: Sequence[object], new: Sequence[object], most: int) -> int:
    """Slices are compared in C, and an item that both share is not looked into."""
    at = 0
    for step in (512, 16, 1):
        while at + step <= most and old[at : at + step] == new[at : at + step]:
            at += step
    return at


def remade(
    make: Callable[[Sequence[_T]], Iterable[_V]], new: Sequence[_T], old: Sequence[_T], made: Sequence[_V]
) -> list[_V]:
    """`make(new)`, which has a result for each item, when `made` is `make(old)`. Only the change is made."""
    head, tail = common_ends(old, new)
    return [*made[:head], *make(new[head : len(new) - tail]), *made[len(made) - tail :]]
