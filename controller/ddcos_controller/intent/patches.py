"""One JSON object as its difference from another, so that a small edit is stored in about its own size."""

from typing import Any

import msgspec

from ddcos.base.shared import common_ends

Document = dict[str, Any]


class Patch(msgspec.Struct, frozen=True, omit_defaults=True):
    keys: list[str]
    """Of the new object, in order. One that is in neither mapping keeps its value."""
    values: dict[str, Any] = {}
    lists: dict[str, list[tuple[int, int, list[Any]]]] = {}
    """Runs that make up a list: the start and end of a slice of the old one, then items that are new."""


def difference(old: Document, new: Document) -> Patch:
    patch = Patch(list(new))
    for key, value in new.items():
        if key in old and old[key] == value:
            continue
        if isinstance(value, list) and isinstance(old.get(key), list):
            patch.lists[key] = _runs(old[key], value)
        else:
            patch.values[key] = value
    return patch


def _runs(old: list[Any], new: list[Any]) -> list[tuple[int, int, list[Any]]]:
    head, tail = common_ends(old, new)
    runs: list[tuple[int, int, list[Any]]] = []
    places: dict[bytes, int] | None = None
    start, end, stop = 0, head, len(old) - tail
    fresh: list[Any] = []
    for item in new[head : len(new) - tail]:
        if end < stop and old[end] == item:
            place: int | None = end
        else:
            places = places or {msgspec.json.encode(old[index]): index for index in range(head, stop)}
            place = places.get(msgspec.json.encode(item))
        if place is None:
            fresh.append(item)
            continue
        if fresh or place != end:
            runs.append((start, end, fresh))
            start, fresh = place, []
        end = place + 1
    return [*runs, (start, end, fresh), *([(stop, len(old), [])] if tail else [])]


def patched(old: Document, patch: Patch) -> Document:
    """Shares what is unchanged with `old`."""
    changed = dict(patch.values)
    for key, runs in patch.lists.items():
        items = changed[key] = []
        for start, end, fresh in runs:
            items += old[key][start:end] + fresh
    return {key: changed[key] if key in changed else old[key] for key in patch.keys}
