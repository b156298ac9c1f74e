"""A numbered log on disk: bounded in size, and kept across restarts.

Entries are JSON lines. When the file is full it becomes `NAME.1`, replacing the file before it. Nothing
is held open or in memory between calls, since one process may run hundreds of boxes.
"""

import logging
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

MAX_FILE_BYTES = 1 << 20
MAX_TEXT_CHARS = 2000
_MAX_UNWRITTEN = 256
_TAIL_BYTES = 1 << 14
_NUMBER = re.compile(rb'\{"sequence":([0-9]{1,19}),')
_PASSWORD = re.compile(r"\$0\$.*|\$[156]\$[\w./=$]+", re.DOTALL)
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")

log = logging.getLogger(__name__)
# Entries are recorded on the event loop, which must not wait for a disk.
_syncing = ThreadPoolExecutor(max_workers=1, thread_name_prefix="log")


class Numbered(msgspec.Struct, frozen=True):
    sequence: int


_Entry = TypeVar("_Entry", bound=Numbered)
_decoder: Any = cache(msgspec.json.Decoder)


class LineLog(Generic[_Entry]):
    """With no path, the newest entries are kept in memory only."""

    def __init__(self, entry_type: type[_Entry], path: Path | None, max_file_bytes: int) -> None:
        self._decode = _decoder(entry_type).decode
        self._path = path
        self._max_file_bytes = max_file_bytes
        self._unwritten: deque[_Entry] = deque(maxlen=_MAX_UNWRITTEN)
        self._sync_due = False
        newest = next(filter(None, map(self._entry, self._lines_backwards())), None)
        self.last_sequence = newest.sequence if newest else 0

    def append(self, entries: Sequence[_Entry]) -> None:
        """It never fails: what a full disk refuses is written along with a later entry."""
        self.last_sequence = entries[-1].sequence
        try:
            if self._path:
                self._write(self._path, [*self._unwritten, *entries])
                self._unwritten.clear()
                return
        except OSError as error:
            if not self._unwritten:
                log.warning("cannot write the log %s: %s", self._path, error.strerror)
        self._unwritten.extend(entries)

    def entries(self, after: int = 0, limit: int | None = None, until: int | None = None) -> list[_Entry]:
        """The entries numbered above `after` and up to `until`, oldest first; with `limit`, the newest."""
        until = self.last_sequence if until is None else min(until, self.last_sequence)
        after = after if limit is None else max(after, until - limit)
        found = {entry.sequence: entry for entry in self._unwritten if after < entry.sequence <= until}
        for line in self._lines_backwards() if after < until else ():
            if (number := _NUMBER.match(line)) and int(number[1]) <= until and (entry := self._entry(line)):
                if entry.sequence <= after:
                    break
                found[entry.sequence] = entry
        return [found[sequence] for sequence in sorted(found)]

    def _entry(self, line: bytes) -> _Entry | None:
        try:
            entry: _Entry = self._decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None  # cut short by a crash or a full disk
        return entry

    def _lines_backwards(self) -> Iterator[bytes]:
        """Most readers want only the last few."""
        for path in (self._path, _previous(self._path)) if self._path else ():
            try:
                with path.open("rb") as file:
                    start = file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
                    cut, *lines = file.read().split(b"\n")
                    yield from reversed(lines)
                    file.seek(0)
                    yield from reversed((file.read(start) + cut).split(b"\n"))
            except (FileNotFoundError, NotADirectoryError):
                continue

    def _write(self, path: Path, entries: Sequence[_Entry]) -> None:
        text = b"".join(msgspec.json.encode(entry) + b"\n" for entry in entries)
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        elif path.stat().st_size + len(text) > self._max_file_bytes:
            path.replace(_previous(path))
        with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            size = file.tell()
            torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" + text if torn else text)
        if not self._sync_due:
            self._sync_due = True
            _syncing.submit(self._sync, path)

    def _sync(self, path: Path) -> None:
        self._sync_due = False
        try:
            with open(path, "rb") as file:
                os.fsync(file.fileno())
        except FileNotFoundError:
            pass  # just rotated, and the next file has its own turn
        except OSError as error:
            log.warning("cannot flush the log %s: %s", path, error.strerror)


def _previous(path: Path) -> Path:
    return path.with_name(path.name + ".1")


def clean(text: str) -> str:
    """One short line with no password in it."""
    if len(text) > MAX_TEXT_CHARS:
        text = text[: MAX_TEXT_CHARS - 1] + "…"
    return _CONTROL.sub(" ", _PASSWORD.sub("<redacted>", text))
