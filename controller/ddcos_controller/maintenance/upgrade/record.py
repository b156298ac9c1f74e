"""How far an upgrade has come, and what each box runs."""

from typing import Literal

from pydantic import BaseModel, Field

from ddcos_controller.maintenance.restart.record import Run, Waves
from ddcos_controller.maintenance.upgrade.boxes import BoxSoftware


class BoxRelease(BaseModel):
    box: str
    release: str | None = Field(default=None, description="Null if the box does not answer.")
    previous: str | None = Field(default=None, description="What a rollback returns to.")
    on_trial: bool = False
    failed_release: str | None = Field(default=None, description="The last that was tried, if it failed.")
    platform: str = Field(default="", description="Empty if the box cannot be upgraded this way.")

    @classmethod
    def of(cls, box: str, software: BoxSoftware | None) -> "BoxRelease":
        return cls(box=box, **(software.model_dump() if software else {}))


class Upgrade(Waves):
    state: Literal["none", "dry-run", "running", "stopped", "done"]
    release: str | None = Field(default=None, description="Null for a rollback.")
    unchanged: list[str] = Field(default=[], description="Boxes that have nothing to do.")
    missing: list[str] = Field(default=[], description="In a dry run, requirements that need a wheel.")
    boxes: list[BoxRelease] = Field(default=[], description="In a status or a dry run, what each runs now.")


class UpgradeRun(Run):
    release: str | None
    wheels: list[str]
    unchanged: list[str]
    timeout_s: int

    def shown(self) -> Upgrade:
        return Upgrade.model_validate(self.model_dump())
