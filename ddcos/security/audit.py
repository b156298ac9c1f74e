"""A box's record of who did what: numbered, bounded in size, and kept across restarts.

Entries are JSON lines. When the file is full it becomes `NAME.1`, replacing the file before it. Nothing
is held open or in memory between calls, since one process may run hundreds of boxes.
"""

import logging
import os
import re
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

MAX_FILE_BYTES = 1 << 20
MAX_TEXT_CHARS = 2000
LOGINS_PER_WINDOW = 20
LOGIN_WINDOW_S = 600
_MAX_UNWRITTEN = 256
_PASSWORD = re.compile(r"\$0\$.*|\$[156]\$[\w./=$]+", re.DOTALL)
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")

log = logging.getLogger(__name__)
# Entries are recorded on the event loop, which must not wait for a disk.
_syncing = ThreadPoolExecutor(max_workers=1, thread_name_prefix="audit")


class AuditRecord(msgspec.Struct, frozen=True):
    sequence: int
    time_ns: int
    user: str
    protocol: str
    operation: str
    detail: str
    result: str
    """`ok`, or why not."""
    source: str = ""


_decode = msgspec.json.Decoder(AuditRecord).decode


class AuditLog:
    """With no path, the newest entries are kept in memory only."""

    def __init__(self, path: Path | None = None, max_file_bytes: int = MAX_FILE_BYTES) -> None:
        self._path = path
        self._max_file_bytes = max_file_bytes
        self._unwritten: deque[AuditRecord] = deque(maxlen=_MAX_UNWRITTEN)
        self._failed_logins: list[float] = []
        self._unlisted_logins = 0
        self._sync_due = False
        self.last_sequence = max((entry.sequence for entry in self._saved()), default=0)

    def record(
        self, user: str, protocol: str, operation: str, detail: str = "", result: str = "ok", source: str = ""
    ) -> AuditRecord:
        """Adds an entry. It never fails: what a full disk refuses is written along with a later entry."""
        self.last_sequence += 1
        texts = (_clean(text) for text in (user, protocol, operation, detail, result, source))
        entry = AuditRecord(self.last_sequence, time.time_ns(), *texts)
        self._unwritten.append(entry)
        if self._path:
            try:
                self._append(self._path)
            except OSError as error:
                if len(self._unwritten) == 1:
                    log.warning("cannot write the audit log %s: %s", self._path, error.strerror)
        return entry

    def login_failed(
        self, user: str, source: str, protocol: str, cause: str = "wrong name or password"
    ) -> None:
        """Fits `Authenticator.on_failure`. Rationed, or a stranger could push the changes out of the log."""
        now = time.monotonic()
        if len(self._failed_logins) == LOGINS_PER_WINDOW and now - self._failed_logins[0] < LOGIN_WINDOW_S:
            self._unlisted_logins += 1
            return
        self._failed_logins = [*self._failed_logins, now][-LOGINS_PER_WINDOW:]
        detail = f"after {self._unlisted_logins} unlisted failures" if self._unlisted_logins else ""
        self._unlisted_logins = 0
        self.record(user[:64], protocol, "login", detail, cause, source)

    def entries(self, after: int = 0, limit: int | None = None) -> list[AuditRecord]:
        """The entries numbered above `after`, oldest first; with `limit`, the newest so many."""
        if after >= self.last_sequence:
            return []
        found = {e.sequence: e for e in (*self._saved(), *self._unwritten) if e.sequence > after}
        return list(deque(found.values(), maxlen=limit))

    def _saved(self) -> list[AuditRecord]:
        entries = []
        for path in (_previous(self._path), self._path) if self._path else ():
            try:
                lines = path.read_bytes().splitlines()
            except (FileNotFoundError, NotADirectoryError):
                continue
            for line in lines:
                try:
                    entries.append(_decode(line))
                except (msgspec.DecodeError, UnicodeDecodeError):
                    continue  # cut short by a crash or a full disk
        return entries

    def _append(self, path: Path) -> None:
        text = b"".join(msgspec.json.encode(entry) + b"\n" for entry in self._unwritten)
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        elif path.stat().st_size + len(text) > self._max_file_bytes:
            path.replace(_previous(path))
        with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            size = file.tell()
            torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" + text if torn else text)
        self._unwritten.clear()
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
            log.warning("cannot flush the audit log %s: %s", path, error.strerror)


def _previous(path: Path) -> Path:
    return path.with_name(path.name + ".1")


def _clean(text: str) -> str:
    if len(text) > MAX_TEXT_CHARS:
        text = text[: MAX_TEXT_CHARS - 1] + "…"
    return _CONTROL.sub(" ", _PASSWORD.sub("<redacted>", text))
