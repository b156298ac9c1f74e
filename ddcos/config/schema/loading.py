"""Loads each set of modules once in a process."""

import threading
from collections.abc import Iterable, Mapping
from pathlib import Path

from ddcos.config.schema.nodes import Schema

_loaded: dict[object, Schema] = {}
_loading = threading.Lock()


def load_schema(
    modules: Iterable[str], features: Mapping[str, Iterable[str]] | None = None, search: Iterable[Path] = ()
) -> Schema:
    """The schema of `modules`, found in `search`, among ddcos's own, or among the IETF's.

    A feature is off unless it is named; `"*"` names all of a module's.
    """
    names, folders = tuple(sorted(set(modules))), tuple(map(Path, search))
    chosen = {module: frozenset(named) for module, named in (features or {}).items()}
    key = (names, frozenset(chosen.items()), folders)
    with _loading:
        if key not in _loaded:
            # pyang takes long to import, and most commands never load a schema.
            from ddcos.config.schema.compile_nodes import compile_schema
            from ddcos.config.schema.sources import YangSources

            _loaded[key] = compile_schema(YangSources(names, chosen, folders))
        return _loaded[key]
