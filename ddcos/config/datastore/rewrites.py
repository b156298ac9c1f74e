"""Leaves whose new values are transformed on their way into a datastore, such as passwords into hashes."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any

from ddcos.base.errors import BadInput
from ddcos.config.data.changes import NodeChange
from ddcos.config.data.editing import Edit, Op
from ddcos.config.data.errors import DataError
from ddcos.config.data.refusals import refusal
from ddcos.config.data.tree import Path, Value
from ddcos.config.schema.nodes import LEAF, Node, Schema
from ddcos.config.validation.value_index import occurrences


class Rewrites:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._functions: dict[Node, Callable[[Any], Value]] = {}

    def add(self, path: Path, function: Callable[[Any], Value]) -> None:
        leaf = self._schema.node(path)
        if leaf.kind is not LEAF or leaf.is_key:
            raise ValueError(f"{leaf!r} must be a leaf, and not a key, to be rewritten")
        self._functions[leaf] = function

    async def edits_for(self, changes: Iterable[NodeChange]) -> list[Edit]:
        edits = []
        for change in changes if self._functions else ():
            changed = self._schema.node(change.path)
            for leaf, function in self._functions.items():
                for path, value in (
                    occurrences(leaf, change.path, change.new) if changed in leaf.lineage else ()
                ):
                    try:
                        # In a thread, since a password hash is slow by design.
                        edits.append(Edit(Op.MERGE, path, await asyncio.to_thread(function, value)))
                    except BadInput as error:
                        raise refusal(leaf, path, "invalid-value", str(error)) from None
                    except DataError as error:
                        error.path = error.path or path
                        raise
        return edits
