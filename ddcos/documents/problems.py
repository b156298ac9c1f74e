"""Errors that know which key of a document they are about, so that a loader can add file and line."""

from collections.abc import Iterator
from contextlib import contextmanager

from ddcos.base.errors import BadInput, DdcosError, Refused

KeyPath = tuple[str | int, ...]
"""Keys and list positions from a document's root."""


class DocumentError(DdcosError):
    def __init__(self, reason: str, path: KeyPath = (), line: int | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.path = path
        self.line = line
        self.file: str | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return ": ".join(part for part in (place, dotted(self.path), self.reason) if part)


class Malformed(DocumentError, BadInput):
    """The document cannot be understood, or names something that does not exist."""


class Unbuildable(DocumentError, Refused):
    """The document is understood, and asks for more than the hardware can do."""


@contextmanager
def at(*path: str | int) -> Iterator[None]:
    """Puts `path` before that of any `DocumentError` raised inside."""
    try:
        yield
    except DocumentError as problem:
        problem.path = (*path, *problem.path)
        raise


def dotted(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key[:60]}" for key in path).removeprefix(".")
