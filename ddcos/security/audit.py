"""A box's record of who did what."""

import time
from collections.abc import Callable
from pathlib import Path

from ddcos.security.linelog import MAX_FILE_BYTES, LineLog, Numbered, clean

LOGINS_PER_WINDOW = 20
LOGIN_WINDOW_S = 600


class AuditRecord(Numbered, frozen=True):
    time_ns: int
    user: str
    protocol: str
    operation: str
    detail: str
    result: str
    """`ok`, or why not."""
    source: str = ""


class AuditLog(LineLog[AuditRecord]):
    def __init__(self, path: Path | None = None, max_file_bytes: int = MAX_FILE_BYTES) -> None:
        super().__init__(AuditRecord, path, max_file_bytes)
        self._failed_logins: list[float] = []
        self._unlisted_logins = 0
        self.listeners: list[Callable[[AuditRecord], None]] = []

    def record(
        self, user: str, protocol: str, operation: str, detail: str = "", result: str = "ok", source: str = ""
    ) -> AuditRecord:
        texts = map(clean, (user, protocol, operation, detail, result, source))
        entry = AuditRecord(self.last_sequence + 1, time.time_ns(), *texts)
        self.append([entry])
        for listener in self.listeners:
            listener(entry)
        return entry

    def logged_in(self, user: str, protocol: str, source: str) -> None:
        """Only the listeners hear of a program's login: what it then changes has entries of its own."""
        for listener in self.listeners:
            listener(AuditRecord(0, time.time_ns(), clean(user), protocol, "login", "", "ok", source))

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
