"""Work keyed by its inputs, and kept only for as long as something uses the result."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import TypeVar
from weakref import WeakValueDictionary

_K = TypeVar("_K", bound=Hashable)
_V = TypeVar("_V")


def shared(make: Callable[[_K], _V]) -> Callable[[_K], _V]:
    """Equal inputs give the same object. It needs no bound, but a result must allow weak references."""
    made: WeakValueDictionary[_K, _V] = WeakValueDictionary()

    @wraps(make)
    def get(inputs: _K) -> _V:
        found = made.get(inputs)
        return made.setdefault(inputs, make(inputs)) if found is None else found

    return get
