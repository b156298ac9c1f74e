"""How far a rolling restart has come."""

from collections.abc import Container
from typing import Literal

from pydantic import BaseModel, Field

from ddcos_controller.maintenance.restart.health import Baseline


class Waves(BaseModel):
    waves: list[list[str]] = Field(default=[], description="Those done; in a dry run, those planned.")
    wave: list[str] = Field(default=[], description="The one under way, or at which it stopped.")
    waiting: list[str] = []
    drained: list[str] = Field(default=[], description="Boxes that it has drained and not yet undrained.")
    releases: dict[str, str] = Field(default={}, description="What each restarted box now runs.")
    reason: str | None = Field(default=None, description="Why it stopped.")
    warnings: list[str] = []

    @property
    def done(self) -> list[str]:
        return [name for wave in self.waves for name in wave]


class Restart(Waves):
    state: Literal["dry-run", "running", "stopped", "done"]


class Run(Restart):
    """As it is stored: with what the next leader needs."""

    job: str = ""
    wave_size: int | None = None
    force: bool = False
    before: dict[str, Baseline] = {}
    """Of the boxes of `wave`."""

    def keep_only(self, boxes: Container[str]) -> None:
        """Boxes may leave the intent while a restart runs, or before it is resumed."""
        self.wave = [name for name in self.wave if name in boxes]
        self.waiting = [name for name in self.waiting if name in boxes]
