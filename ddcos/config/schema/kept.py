"""Keeps a compiled schema beside the bytecode, since compiling it is a tenth of a process's start.

Loading a pickle runs code. Whoever can write there can already replace this package's bytecode.
"""

import contextlib
import hashlib
import importlib.metadata
import importlib.util
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path

from ddcos.config.schema.nodes import Schema

_PACKAGE = Path(__file__).parents[2]
FILE = Path(importlib.util.cache_from_source(__file__)).with_suffix(".schema")


def _fingerprint(recipe: object) -> bytes:
    """Of all that a schema follows from: our modules, the code that compiles them, and pyang."""
    digest = hashlib.sha256(repr((recipe, importlib.metadata.version("pyang"))).encode())
    for file in sorted([*(_PACKAGE / "yang").glob("*.yang"), *(_PACKAGE / "config").rglob("*.py")]):
        digest.update(file.read_bytes())
    return digest.digest()


def _seal(fingerprint: bytes, pickled: bytes) -> bytes:
    return hashlib.sha256(fingerprint + pickled).digest()


def kept_schema(recipe: object, compile_schema: Callable[[], Schema]) -> Schema:
    """One schema is kept, of ddcos's own modules. `recipe` says, by its repr, which they are."""
    fingerprint = _fingerprint(recipe)
    with contextlib.suppress(OSError), FILE.open("rb") as file:
        seal, pickled = file.read(len(fingerprint)), file.read()
        if seal == _seal(fingerprint, pickled):
            schema: Schema = pickle.loads(pickled)
            return schema
    schema = compile_schema()
    if not sys.dont_write_bytecode:
        pickled, draft = pickle.dumps(schema), FILE.with_suffix(f".{os.getpid()}")
        with contextlib.suppress(OSError):
            draft.touch(0o644)
            draft.write_bytes(_seal(fingerprint, pickled) + pickled)
            draft.replace(FILE)
    return schema
