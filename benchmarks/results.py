"""Each part's last runs, in a file, so that parts can be run at different times and printed together."""

import platform
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import psutil

from benchmarks.figures import Figure, Gap
from ddcos.base.errors import BadInput

REPO = Path(__file__).resolve().parent.parent
DEFAULT_FILE = REPO / ".bench" / "results.json"


class PartResults(msgspec.Struct):
    origin: str
    """When, of what and on what they were measured."""
    small: bool = False
    figures: list[Figure] = []
    gaps: list[Gap] = []
    runs_s: list[float] = []
    """How long each run took."""

    @property
    def outcomes(self) -> list[Figure | Gap]:
        return [*self.figures, *self.gaps]


def origin() -> str:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    commit = subprocess.run(command, cwd=REPO, capture_output=True, text=True).stdout.strip() or "unknown"
    machine = f"{psutil.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB"
    return f"{datetime.now(UTC):%Y-%m-%d}, commit {commit}, {machine}, Python {platform.python_version()}"


def load(file: Path) -> dict[str, PartResults]:
    if not file.exists():
        return {}
    try:
        return msgspec.json.decode(file.read_bytes(), type=dict[str, PartResults])
    except (OSError, msgspec.DecodeError) as error:
        raise BadInput(f"{file} holds no results ({error}); remove it, or name another file") from None


def save(file: Path, part: str, results: PartResults) -> None:
    """In place of the part's earlier results."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f"{file.name}.new")
    draft.write_bytes(msgspec.json.format(msgspec.json.encode(load(file) | {part: results}), indent=1))
    draft.replace(file)
