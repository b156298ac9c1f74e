"""Where boxes differ from the intent in something that it manages."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from ddcos.terminal import Report
from ddcos_controller.revisions import Revision
from ddcos_controller.rollout.boxes import Boxes, on_each
from ddcos_controller.rollout.wording import path_text, value_text


class DriftFinding(BaseModel):
    box: str
    path: str
    actual: str | None
    intended: str | None


class DriftReport(BaseModel):
    ok: bool = Field(description="Every box was read, and none differs.")
    revision: int
    checked: int
    findings: list[DriftFinding]
    unreachable: dict[str, str]
    highest_stamp: int = Field(description="The newest revision that any box says it was changed by.")


async def find_drift(
    boxes: Boxes, revision: Revision, names: Sequence[str], report: Report | None = None
) -> DriftReport:
    found, errors = await on_each(names, lambda box: boxes.drift(box, revision), report, "reading boxes")
    findings = []
    for box in (name for name in names if name in found):
        stamp, drifts = found[box]
        if not stamp and any(len(drift.path) == 1 for drift in drifts):
            findings.append(DriftFinding(box=box, path="box", actual="blank", intended="configured"))
            continue
        findings += [
            DriftFinding(
                box=box,
                path=path_text(drift.path),
                actual=value_text(boxes.schema, drift.path, drift.actual),
                intended=value_text(boxes.schema, drift.path, drift.intended),
            )
            for drift in drifts
        ]
    return DriftReport(
        ok=not (findings or errors),
        revision=revision.number,
        checked=len(found),
        findings=findings,
        unreachable={box: errors[box].reason for box in names if box in errors},
        highest_stamp=max((stamp for stamp, _ in found.values()), default=0),
    )
