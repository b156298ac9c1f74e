"""How the engine's functions are compiled."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import TypeVar, cast

from numba import njit
from numba.extending import register_jitable

from ddcos_lab.sim.engine.state import BUFFER_OVERHEAD_BYTES, WIRE_OVERHEAD_BYTES

_Function = TypeVar("_Function", bound=Callable[..., object])

# Without numba's run-time the state needs no reference counting, and with inlining it is never copied.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def compiled(function: _Function) -> _Function:
    """For a function that only compiled code calls."""
    return cast(_Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def entry_point(function: _Function) -> _Function:
    return cast(_Function, njit(cache=True, **_OPTIONS)(function))


def source_digest() -> int:
    """numba's cache watches only an entry point's own file, but its key includes the values closed over."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    imported = b"%d %d" % (BUFFER_OVERHEAD_BYTES, WIRE_OVERHEAD_BYTES)
    return int.from_bytes(sha256(sources + imported).digest()[:7])
