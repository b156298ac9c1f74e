"""Which parts of a tree a reader has asked for."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property, lru_cache

from ddcos.config.data.tree import Key, Path

_Tail = tuple[Key | None, Path]
_MAX_REMEMBERED_PATHS = 32


class Selection:
    """What is asked for at and below one node; false if nothing is, and `all` if everything is."""

    def __init__(self, tails: list[_Tail]) -> None:
        self._tails = tails
        self.all = (None, ()) in tails

    @staticmethod
    def of(paths: Iterable[Path] | None) -> Selection:
        if paths is None:
            return EVERYTHING
        tails: tuple[_Tail, ...] = tuple([(None, tuple(path)) for path in paths])
        plain = len(tails) <= _MAX_REMEMBERED_PATHS and not any(key for _, path in tails for _, key in path)
        return _remembered(tails) if plain else Selection(list(tails))

    def __bool__(self) -> bool:
        return bool(self._tails)

    def __contains__(self, member: str) -> bool:
        return self.all or member in self.members

    @cached_property
    def members(self) -> dict[str, Selection]:
        """The members that are asked for by name."""
        groups: dict[str, list[_Tail]] = {}
        for _, rest in self._tails:
            if rest:
                groups.setdefault(rest[0].name, []).append((rest[0].key, rest[1:]))
        return {name: Selection(tails) for name, tails in groups.items()}

    def child(self, member: str) -> Selection:
        return self if self.all else self.members.get(member, NOTHING)

    @cached_property
    def _by_key(self) -> tuple[dict[Key, list[_Tail]], list[tuple[Key, Path]], Selection]:
        exact: dict[Key, list[_Tail]] = {}
        partial, common = [], list[_Tail]()
        for key, rest in self._tails:
            if key is None or all(value is None for value in key):
                common.append((None, rest))
            elif None in key:
                partial.append((key, rest))
            else:
                exact.setdefault(key, []).append((None, rest))
        return exact, partial, Selection(common)

    def keys(self) -> set[Key] | None:
        """The only entries of this list that are wanted, or None if any may be."""
        exact, partial, common = self._by_key
        return None if partial or common else set(exact)

    def named_keys(self) -> set[Key]:
        """The keys that are spelt out, whole or in part, even if another path asks for every entry."""
        exact, partial, _ = self._by_key
        return {*exact, *(pattern for pattern, _ in partial)}

    @property
    def every_entry(self) -> Selection | None:
        """What is wanted of each entry of this list, unless some are named."""
        exact, partial, common = self._by_key
        return None if exact or partial else common

    def entry(self, key: Key) -> Selection:
        if self.all:
            return self
        exact, partial, common = self._by_key
        if not partial and key not in exact:
            return common
        tails = exact.get(key, []) + [
            (None, rest)
            for pattern, rest in partial
            if all(wanted is None or wanted == value for wanted, value in zip(pattern, key, strict=False))
        ]
        return Selection(tails + common._tails) if tails else common


@lru_cache(maxsize=256)
def _remembered(tails: tuple[_Tail, ...]) -> Selection:
    """A collector asks for the same paths at every sample, and of every box."""
    return Selection(list(tails))


EVERYTHING = Selection([(None, ())])
NOTHING = Selection([])
