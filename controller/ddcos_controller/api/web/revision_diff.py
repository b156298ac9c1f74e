"""What one revision changed in the intent, as a unified diff of its YAML."""

import json
from difflib import unified_diff
from itertools import islice
from typing import Any

import yaml
from pydantic import BaseModel, Field

from ddcos_controller.intent.revisions import Revisions

MOST_LINES = 2000


class RevisionDiff(BaseModel):
    revision: int
    base: int = Field(description="The revision that was current before it; 0 for the first.")
    lines: list[str] = Field(description=f"Each begins with `+`, `-`, `@` or a space. At most {MOST_LINES}.")
    whole: bool = Field(description="False if there are more.")


async def base_of(revisions: Revisions, number: int) -> int:
    for earlier in range(number - 1, 0, -1):
        if (await revisions.info(earlier)).state == "applied":
            return earlier
    return 0


def revision_diff(number: int, base: int, old: dict[str, Any], new: dict[str, Any]) -> RevisionDiff:
    """Only the top-level keys that differ are written out, each under its own name."""

    def text(document: dict[str, Any], key: str) -> list[str]:
        part = json.loads(json.dumps({key: document[key]})) if key in document else None
        return yaml.safe_dump(part, sort_keys=False, allow_unicode=True).split("\n")[:-1] if part else []

    found = (
        f"@@ {key}" if line.startswith("@@") else line
        for key in new | old
        if old.get(key) != new.get(key)
        for line in islice(unified_diff(text(old, key), text(new, key), lineterm=""), 2, None)
    )
    lines = list(islice(found, MOST_LINES + 1))
    return RevisionDiff(revision=number, base=base, lines=lines[:MOST_LINES], whole=len(lines) <= MOST_LINES)
