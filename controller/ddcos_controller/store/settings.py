"""Which store to open, and how."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class StoreSettings:
    url: str = "sqlite"
    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    """Of `certificate`."""
    lease_s: int = 5
    user: str | None = None
    password_file: Path | None = None
    encryption_key: Path | None = None
    """By default a file in the controller's folder."""
    set_aside: tuple[str, ...] = ()
    """Damaged records to start without."""
