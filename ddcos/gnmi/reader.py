"""What one request may read: chooses the tree that each path's origin means, and reads only that."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

from ddcos import config
from ddcos.config import Content, Datastore, Schema
from ddcos.config.datastore.offload import compute
from ddcos.gnmi import openconfig, wire
from ddcos.gnmi.depth import parts, pruned
from ddcos.gnmi.errors import exhausted, unimplemented
from ddcos.gnmi.path import Elem, Path, join_messages
from ddcos.gnmi.pattern import PathPattern, keys_agree, resolve
from ddcos.gnmi.shape import NodeShape, native_shape

NATIVE_ORIGIN = "rfc7951"
MAX_READ_PATHS = 1024
MAX_PATTERNS = 4096
MAX_MATCHES = 500_000
_MATCHES_PER_TURN = 5000
_MAX_PARTS = 2048
"""Past this, reading whole subtrees costs less than naming each part that lies within the depth."""
_MAX_REMEMBERED_PATH_CHARS = 512


def models_of(schema: Schema) -> list[dict[str, str]]:
    """Capabilities' list of models."""
    models = [
        {
            "name": m.name,
            "organization": " ".join((m.organization or "").split()),
            "version": m.revision or "",
        }
        for m in schema.modules.values()
    ]
    if openconfig.NATIVE_TOP in schema.root.children:
        # No version: the view follows the model's paths and implements no release of it whole.
        models.append({"name": openconfig.MODULE, "organization": openconfig.ORGANIZATION})
    return models


def patterns_of(schema: Schema, path: Path, prefer_view: bool = False) -> Sequence[PathPattern]:
    """What a path means, in the native tree or the OpenConfig view; nothing if it is in neither."""
    has_view = openconfig.NATIVE_TOP in schema.root.children
    first = path.elems[0] if path.elems else Elem("")
    named_view = path.origin in openconfig.ORIGINS or first.name.startswith(f"{openconfig.MODULE}:")
    if named_view or (prefer_view and not path.origin):
        return _resolve(openconfig.ROOT, path) if has_view else ()
    native = native_shape(schema.root, path.origin == NATIVE_ORIGIN)
    if path.origin in schema.modules:
        found = _resolve(native, path)
        own = [pattern for pattern in found if pattern.hops and pattern.hops[0].shape.module == path.origin]
        return own or found
    if path.origin == NATIVE_ORIGIN:
        return _resolve(native, path)
    if path.origin:
        return ()
    return _resolve(native, path) or (_resolve(openconfig.ROOT, path) if has_view else ())


def _resolve(root: NodeShape, path: Path) -> Sequence[PathPattern]:
    return (_remembered if len(str(path)) <= _MAX_REMEMBERED_PATH_CHARS else resolve)(root, path)


# A collector asks every box of a process for the same paths.
_remembered = lru_cache(maxsize=1024)(resolve)


@dataclass(frozen=True, slots=True)
class PathQuery:
    """A pattern, with the native paths that feed it and the bytes that start its paths in replies."""

    pattern: PathPattern
    sources: tuple[config.Path, ...]
    start: bytes

    def touches(self, changed: config.Path) -> bool:
        for source in self.sources:
            for ours, theirs in zip(source, changed, strict=False):
                if ours.name != theirs.name or (ours.key and not keys_agree(ours.key, theirs.key)):
                    break
            else:
                return True
        return False


class Reader:
    """Serves a GetRequest or a SubscriptionList, which name their prefix and models alike."""

    def __init__(self, store: Datastore, request: Any, paths: int, secrets: bool, depth: int) -> None:
        if paths > MAX_READ_PATHS:
            raise exhausted(f"a request may read at most {MAX_READ_PATHS} paths; use wildcards")
        self._store = store
        self._secrets = secrets
        self._prefix = request.prefix
        self._models = frozenset(model.name for model in request.use_models)
        self._depth = depth
        self._patterns = self._parts = 0
        self.encoded_prefix = wire.prefix(request.prefix.origin, request.prefix.target)
        if self._models and (unknown := self._models - {m["name"] for m in models_of(store.schema)}):
            raise unimplemented(f"use_models names {min(unknown)!r}, which Capabilities does not list")

    def select(self, message: Any) -> tuple[Path, list[PathQuery]]:
        path = join_messages(self._prefix, message)
        schema = self._store.schema
        patterns = patterns_of(schema, path, prefer_view=self._models == {openconfig.MODULE})
        if self._models:
            patterns = [p for p in patterns if all(hop.shape.module in self._models for hop in p.hops)]
        if not patterns:
            raise unimplemented(f"{path} is not in the models; Capabilities lists them")
        self._patterns += len(patterns)
        if self._patterns > MAX_PATTERNS:
            raise exhausted(f"the paths match over {MAX_PATTERNS} schema nodes; ask for whole subtrees")
        start = b"" if self._prefix.origin else wire.origin(path.origin)
        return path, [PathQuery(each, self._sources(each, self._narrowed(each)), start) for each in patterns]

    def unnarrowed(self, selection: PathQuery) -> PathQuery:
        """The same selection, fed also by what lies below the depth."""
        pattern = selection.pattern
        return (
            replace(selection, sources=self._sources(pattern, [pattern.steps])) if self._depth else selection
        )

    def _narrowed(self, pattern: PathPattern) -> list[config.Path]:
        """State is computed as it is read, so what lies below the depth is best not asked for."""
        if not self._depth or self._parts > _MAX_PARTS:
            return [pattern.steps]
        found = list(parts(pattern.shape, pattern.steps, self._depth))
        self._parts += len(found)
        return found

    def _sources(self, pattern: PathPattern, paths: list[config.Path]) -> tuple[config.Path, ...]:
        if pattern.root is openconfig.ROOT:
            native = native_shape(self._store.schema.root, False)
            return tuple(source for path in paths for source in openconfig.native_paths(native, path))
        return tuple(paths)

    async def read(
        self, selections: Sequence[PathQuery], content: Content = Content.ALL, defaults: bool = True
    ) -> list[dict[bytes, Any]]:
        """For each selection, its instances' values by encoded path. Each tree is read once."""
        trees: dict[NodeShape, config.Tree] = {}
        for root in dict.fromkeys(selection.pattern.root for selection in selections):
            own = [selection for selection in selections if selection.pattern.root is root]
            sources = [source for selection in own for source in selection.sources]
            if root is not openconfig.ROOT:
                # Working out defaults is most of the cost of reading state, which seldom has any.
                needs_defaults = defaults and any(selection.pattern.shape.has_defaults for selection in own)
                tree = await self._read(sources, content, needs_defaults)
            elif content is Content.CONFIG or not sources:
                tree = {}
            else:
                tree = openconfig.project(await self._read(sources, Content.ALL, True))
            trees[root] = _of_models(root, tree, self._models) if self._models else tree
        found = []
        matches = at_last_turn = 0
        large = self._store.holds_much(path for selection in selections for path in selection.sources)
        for selection in selections:
            pattern = selection.pattern
            if large and (pattern.has_wildcard or self._depth):
                found.append(await compute(partial(self._find, selection, trees[pattern.root])))
            else:
                found.append(self._find(selection, trees[pattern.root]))
            matches += len(found[-1])
            if matches > MAX_MATCHES:
                raise exhausted(f"the wildcards match over {MAX_MATCHES} nodes; ask for whole subtrees")
            if matches - at_last_turn > _MATCHES_PER_TURN:
                at_last_turn = matches
                await asyncio.sleep(0)
        return found

    def _find(self, selection: PathQuery, tree: config.Tree) -> dict[bytes, Any]:
        shape, found = selection.pattern.shape, selection.pattern.find(tree, selection.start)
        if not self._depth:
            return found
        return {path: pruned(shape, value, self._depth) for path, value in found.items()}

    async def _read(self, sources: Iterable[config.Path], content: Content, defaults: bool) -> config.Tree:
        paths = list(dict.fromkeys(sources))
        return await self._store.read(paths, content=content, defaults=defaults, secrets=self._secrets)


def _of_models(shape: NodeShape, tree: config.Tree, models: frozenset[str]) -> config.Tree:
    """The tree without the nodes that other modules define (gNMI §2.6)."""
    kept: dict[str, Any] = {}
    for member, value in tree.items():
        child = shape.children[member]
        if child.module not in models:
            continue
        if child.keys:
            kept[member] = {key: _of_models(child, entry, models) for key, entry in value.items()}
        else:
            kept[member] = value if child.scalar else _of_models(child, value, models)
    return kept
