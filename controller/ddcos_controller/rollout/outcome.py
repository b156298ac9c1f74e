"""What a change is asked with, and what it answers."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from ddcos.fabric.intent.model import Intent
from ddcos_controller.rollout.preview import Preview

MAX_CONFIRM_S = 86_400


class Options(BaseModel):
    dry_run: bool = Field(default=False, description="Validate on the boxes, and change nothing.")
    confirm_s: int | None = Field(
        default=None, ge=1, le=MAX_CONFIRM_S, description="Revert unless confirmed within so many seconds."
    )
    allow_unreachable: bool = Field(default=False, description="Leave unreachable boxes to catch up later.")
    overwrite: bool = Field(default=False, description="Also undo direct edits of what the intent manages.")
    force: bool = Field(default=False, description="Go on in spite of `objections`.")
    prune: bool = Field(default=False, description="Also remove what small edits made.")


class Outcome(Preview):
    """`changes` is filled only in a dry run."""

    revision: int = Field(description="The revision made; or the current one, when none was.")
    state: Literal["applied", "pending", "reverted", "unchanged", "dry-run"]
    changed: list[str] = Field(default=[], description="Box names.")
    enabled: list[str] = Field(
        default=[], description="Ports that were shut on their boxes, not by the intent."
    )
    sections: list[str] = Field(default=[], description="The top-level keys of the intent that change.")
    lagging: list[str] = Field(default=[], description="Changed boxes that have yet to catch up.")
    confirm_by: datetime | None = None
    warnings: list[str] = Field(default=[])
    objections: list[str] = Field(default=[], description="Why the change needs `force`.")
    kept: list[str] = Field(default=[], description="What small edits made, and the file leaves as it is.")
    taken: list[str] = Field(
        default=[], description="What small edits made, and the file names and now owns."
    )
    removed: list[str] = Field(default=[], description="What small edits made, and is pruned or has no box.")


def differing_sections(old: Intent | None, new: Intent) -> list[str]:
    return [key.replace("_", "-") for key, value in new if old is None or getattr(old, key) != value]


class Pending(BaseModel):
    revision: int
    confirm_by: datetime | None = Field(description="Null while the rollout is still under way.")


class RolloutStatus(BaseModel):
    revision: int = Field(description="0 before the first intent.")
    pending: Pending | None
    lagging: dict[str, int] = Field(description="Boxes that are behind, with the revision each last held.")
    leader: str | None
    store_reachable: bool
