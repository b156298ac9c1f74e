"""How data is held: plain mappings that are never changed once shared. Knows nothing of schemas."""

import enum
import re
from collections.abc import ItemsView, Iterable, Iterator, Mapping, ValuesView
from decimal import Decimal
from functools import lru_cache
from math import isqrt
from typing import Any, Final, NamedTuple


class Empty(enum.Enum):
    """The one value of YANG's type `empty`."""

    EMPTY = "empty"


EMPTY: Final = Empty.EMPTY

Value = int | bool | str | Decimal | Empty
Key = tuple[Any, ...]
Tree = Mapping[str, Any]
Entries = Mapping[Key, Tree]


class Segment(NamedTuple):
    """A member's name and, in a list or leaf-list, which entry."""

    name: str
    key: Key | None = None


Path = tuple[Segment, ...]

_COPIED_UP_TO_ENTRIES = 64


class PatchedEntries(Mapping[Key, Tree]):
    """A long list as a shared base and a few differences, so that an edit need not copy it."""

    __slots__ = ("_length", "base", "patch")

    def __init__(self, base: Entries, patch: dict[Key, Tree | None], length: int) -> None:
        self.base = base
        self.patch = patch
        self._length = length

    def __getitem__(self, key: Key) -> Tree:
        entry = self.patch[key] if key in self.patch else self.base[key]
        if entry is None:
            raise KeyError(key)
        return entry

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Key]:
        return iter(self.flat())

    def items(self) -> ItemsView[Key, Tree]:
        return self.flat().items()

    def values(self) -> ValuesView[Tree]:
        return self.flat().values()

    def flat(self) -> dict[Key, Tree]:
        return _flatten(self.base, self.patch)

    def __repr__(self) -> str:
        return repr(self.flat())


def _flatten(base: Entries, patch: Mapping[Key, Tree | None]) -> dict[Key, Tree]:
    flat = dict(base.items()) if isinstance(base, PatchedEntries) else dict(base)
    for key, entry in patch.items():
        if entry is None:
            flat.pop(key, None)
        else:
            flat[key] = entry
    return flat


def patched(entries: Entries, updates: Mapping[Key, Tree | None], keep_order: bool = False) -> Entries:
    """`entries` with `updates` applied, where None removes. `keep_order` puts new entries last."""
    if not updates:
        return entries
    length = len(entries)
    if length <= _COPIED_UP_TO_ENTRIES:
        return _flatten(entries, updates)
    growth = [(entry is not None) - (key in entries) for key, entry in updates.items()]
    base, patch = (entries.base, entries.patch) if isinstance(entries, PatchedEntries) else (entries, {})
    # At √n differences, copying the patch on every edit and the base now and then cost about the same.
    if len(patch) + len(updates) > 2 * isqrt(length) or (keep_order and any(growth)):
        return _flatten(entries, updates)
    return PatchedEntries(base, {**patch, **updates}, length + sum(growth))


def share_base(old: Entries, new: Entries) -> bool:
    """Whether one was patched from the other, or both from a third."""
    return getattr(old, "base", old) is getattr(new, "base", new)


def differing_keys(old: Entries, new: Entries) -> Iterable[Key]:
    """The keys whose entries are not the same object in both."""
    if share_base(old, new):
        before, after = getattr(old, "patch", {}), getattr(new, "patch", {})
        suspects = [key for key, entry in after.items() if before.get(key, EMPTY) is not entry]
        suspects += [key for key in before if key not in after]
        return [key for key in suspects if old.get(key) is not new.get(key)]
    old, new = _flatten(old, {}), _flatten(new, {})
    return [key for key in old if key not in new] + [k for k, entry in new.items() if old.get(k) is not entry]


def same(a: Any, b: Any) -> bool:
    """Equality of leaf values; in a union, `1`, `true` and `1.0` are three values."""
    return type(a) is type(b) and bool(a == b)


def get(tree: Tree, path: Path, default: Any = None) -> Any:
    """What is at `path`, or `default`."""
    value: Any = tree
    for name, key in path:
        value = value.get(name)
        if value is not None and key is not None:
            value = (key[0] if key[0] in value else None) if isinstance(value, tuple) else value.get(key)
        if value is None:
            return default
    return value


_NUMBERS = re.compile(r"([0-9]{1,18})")


@lru_cache(maxsize=32768)
def natural_order(key: Key) -> tuple[Any, ...]:
    """A sort key that puts eth2 before eth10."""
    order: list[Any] = []
    for value in key:
        if isinstance(value, int | Decimal):
            order.append((0, value))
        else:
            parts: list[Any] = _NUMBERS.split(str(value))
            parts[1::2] = map(int, parts[1::2])
            order.append((1, tuple(parts), str(value)))
    return tuple(order)


def item_order(item: Value) -> tuple[Any, ...]:
    """`natural_order` for the values of a leaf-list."""
    return natural_order((item,))


Trail = tuple[Any, str, Key | None] | None
"""A step and the trail before it. A path for each node would double the cost of a walk."""


def trail_of(path: Path) -> Trail:
    return (trail_of(path[:-1]), *path[-1]) if path else None


def path_along(trail: Trail, *members: str) -> Path:
    path = (*path_along(trail[0]), Segment(trail[1], trail[2])) if trail else ()
    return (*path, *map(Segment, members))
