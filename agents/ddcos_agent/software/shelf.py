"""The releases in a box's folder, and the record of which one runs.

The release that root installed reads this record for as long as it stays installed, whatever runs in its
place. So later releases may add fields to it, and may change none.
"""

import logging
import shutil
from pathlib import Path

import msgspec

from ddcos.security.files import write_private

BASE = "base"
"""The release that root installed. The others lie over it, and use its dependencies where those will do."""
_DATA = ("running.db", "running.db-journal", "users.json", "cleared-counters")

log = logging.getLogger(__name__)


class Trial(msgspec.Struct, frozen=True):
    release: str
    order: str = ""
    """The controller's name for this attempt."""
    timeout_s: int = 0
    going_back: bool = False
    needs_old_data: bool = False
    begun: bool = False


class FailedTrial(msgspec.Struct, frozen=True):
    release: str
    order: str
    logged: bool = False


class Lineup(msgspec.Struct, frozen=True):
    base_version: str
    current: str = BASE
    order: str = ""
    """The attempt that made it current."""
    previous: str = ""
    trial: Trial | None = None
    failure: FailedTrial | None = None


class Shelf:
    def __init__(self, state: Path) -> None:
        self.state = state
        self.path = state / "software"
        self.releases = self.path / "releases"
        self.incoming = self.path / "incoming"
        self.token_digest = self.path / "controller"
        self.data_before_trial = self.path / "data-before-trial"
        self.data_of_previous = self.path / "data-of-previous"
        self._record = self.path / "choice.json"

    def load(self) -> Lineup | None:
        try:
            return msgspec.json.decode(self._record.read_bytes(), type=Lineup)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, msgspec.DecodeError) as error:
            log.warning("cannot read %s, so the release that root installed runs: %s", self._record, error)
            return None

    def save(self, choice: Lineup) -> None:
        write_private(self._record, msgspec.json.encode(choice))

    @property
    def on_trial(self) -> bool:
        return bool((choice := self.load()) and choice.trial)

    def has(self, release: str) -> bool:
        return release == BASE or bool(release and (self.releases / release).is_dir())

    def keep_only(self, *releases: str) -> None:
        for folder in self.releases.glob("*"):
            if folder.name not in releases:
                # Renamed first, so that half a release is never taken for a whole one.
                shutil.rmtree(folder.rename(folder.with_name(f"{folder.name}.gone")))


def copy_data(source: Path, target: Path) -> None:
    """The box's data, whose format is a release's own. Logs and keys stay where they are."""
    for name in _DATA:
        if (source / name).exists():
            write_private(target / name, (source / name).read_bytes())
        else:
            (target / name).unlink(missing_ok=True)
