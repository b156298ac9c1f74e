"""Turns the difference between two readings into encoded leaf updates and deletes, in bundles."""

import enum
from bisect import bisect
from collections.abc import Iterator, Mapping
from typing import Any

from ddcos.gnmi import wire
from ddcos.gnmi.shape import Encoding, NodeShape, entry_elems

# Well under the 4 MB that gRPC clients accept by default.
MAX_MESSAGE_BYTES = 1 << 20
_NOTHING: Mapping[Any, Any] = {}


class Resend(enum.IntEnum):
    """Which leaves go out even though they have not changed."""

    NOTHING = 0
    STATE = 1
    ALL = 2


class Leaves:
    """Collects updates. `compare` pauses when a bundle is full, so that little is ever held encoded."""

    def __init__(self, encoding: Encoding, per_message: int) -> None:
        self._encoding = encoding
        self._per_message = per_message
        self.items: list[bytes] = []
        self._entry_ends: list[int] = []
        """For each list entry that is collected, the number of items up to its last."""

    def bundles(self, whole_only: bool = False) -> Iterator[list[bytes]]:
        """Hands over what is collected, a message's worth at a time.

        A full message ends with a list entry if it can, so that a client never sees half of a new one.
        """
        while len(self.items) >= (self._per_message if whole_only else 1):
            count, ends = self._per_message, self._entry_ends
            if len(self.items) >= count and (fitting := bisect(ends, count)):
                count = ends[fitting - 1]
            bundle = self.items[:count]
            while len(bundle) > 1 and sum(map(len, bundle)) > MAX_MESSAGE_BYTES:
                del bundle[len(bundle) // 2 :]
            del self.items[: len(bundle)]
            ends[:] = [end - len(bundle) for end in ends if end > len(bundle)]
            yield bundle

    def compare(
        self, shape: NodeShape, old: Mapping[bytes, Any], new: Mapping[bytes, Any], resend: Resend
    ) -> Iterator[None]:
        """Compares the instances of one schema node, each given by its encoded path."""
        if not resend and old == new:
            return
        for path in old:
            if path not in new:
                yield from self._node(shape, path, old[path], None, resend)
        for path, value in new.items():
            if resend or old.get(path) is not value:
                yield from self._node(shape, path, old.get(path), value, resend)

    def _node(self, shape: NodeShape, path: bytes, old: Any, new: Any, resend: Resend) -> Iterator[None]:
        if resend is Resend.STATE and not shape.config:
            resend = Resend.ALL
        if new is None and (shape.scalar or shape.keys or shape.presence):
            self.items.append(wire.delete(path))
        elif shape.scalar:
            if resend is Resend.ALL or old != new:
                proto = self._encoding is Encoding.PROTO
                value = shape.scalar(new) if proto else shape.encode_json(new, self._encoding)
                self.items.append(wire.update(path, value))
        elif resend or (old is not new and old != new):
            # A plain container means nothing by itself, so its going is told as that of what it held.
            yield from self._members(shape, path, old or _NOTHING, new or _NOTHING, resend)
        if shape.keys and self.items:
            self._entry_ends.append(len(self.items))
        if len(self.items) >= self._per_message:
            yield

    def _members(
        self, shape: NodeShape, path: bytes, old: Mapping[str, Any], new: Mapping[str, Any], resend: Resend
    ) -> Iterator[None]:
        children, add, update = shape.children, self.items.append, wire.update
        proto, everything = self._encoding is Encoding.PROTO, resend is Resend.ALL
        gone = [(member, None) for member in old if member not in new]
        for member, value in (*gone, *new.items()) if gone else new.items():
            child, before = children[member], old.get(member)
            if before is value and not resend:
                continue
            if child.keys:
                yield from self._entries(child, path, before or _NOTHING, value or _NOTHING, resend)
            elif proto and child.scalar and value is not None and resend is not Resend.STATE:
                # What `_node` would do, without a generator for each of a sample's many leaves.
                if everything or before != value:
                    add(update(path + child.elem, child.scalar(value)))
            else:
                yield from self._node(child, path + child.elem, before, value, resend)

    def _entries(
        self, shape: NodeShape, path: bytes, old: Mapping[Any, Any], new: Mapping[Any, Any], resend: Resend
    ) -> Iterator[None]:
        if not old and self._encoding is Encoding.PROTO and shape.flat:
            yield from self._table(shape, path, new)
            return
        gone = [(key, None) for key in old if key not in new]
        for key, entry in (*gone, *new.items()):
            before = old.get(key)
            if resend or (before is not entry and before != entry):
                yield from self._node(
                    shape, path + entry_elems[shape, shape.spelling, key], before, entry, resend
                )

    def _table(self, shape: NodeShape, path: bytes, entries: Mapping[Any, Any]) -> Iterator[None]:
        """A whole list of plain rows, which is most of a first sync. Most values are as in the row above."""
        add, children = self.items.append, shape.children
        above: dict[str, tuple[Any, tuple[bytes, bytes]]] = {}
        path_bytes = 0
        for key, entry in entries.items():
            row = path + entry_elems[shape, shape.spelling, key]
            if len(row) != path_bytes:
                path_bytes, above = len(row), {}
            for member, value in entry.items():
                last = above.get(member)
                if last is None or last[0] is not value:
                    leaf = children[member]
                    assert leaf.scalar
                    last = above[member] = value, wire.around(path_bytes, leaf.elem, leaf.scalar(value))
                add(row.join(last[1]))
            self._entry_ends.append(len(self.items))
            if len(self.items) >= self._per_message:
                yield
