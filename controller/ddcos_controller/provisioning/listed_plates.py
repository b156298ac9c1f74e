"""The host names, racks and addresses of a serial list. They are the slots', and so the intent's."""

from typing import Any

from ddcos.base.wording import some
from ddcos.documents.problems import Malformed
from ddcos.fabric.plan.box_entries import one_each
from ddcos.fabric.plan.nameplates import Nameplate
from ddcos.fabric.plan.planner import Fabric
from ddcos.sheets import Row, refuse_rows
from ddcos_controller.intent.box_edits import Plates
from ddcos_controller.provisioning.serial_lists import SerialList


def new_plates(listed: SerialList, plan: Fabric | None) -> tuple[Plates, list[str]]:
    """What the list says and the intent does not yet, and what was left out. An empty cell says nothing."""
    plates: dict[str, dict[str, Any]] = {}
    problems: list[tuple[Row, str]] = []
    early = []
    for row in listed.rows:
        box, given = row.cells["name"], [field for field in Nameplate._fields if field in row.cells]
        if not (plan and box in plan.boxes):
            early += [box] if given else []
            continue
        for field in given:
            try:
                (value,) = one_each(field, row.cells[field], 1)
            except Malformed as problem:
                problems.append((row, f"{field.replace('_', '-')}: {problem}"))
                continue
            if value != getattr(plan.topology.nameplates[box], field):
                plates.setdefault(box, {})[field] = value
    if not listed.is_inventory:  # which has its own conventions, such as half rack units
        refuse_rows(problems)
    warnings = [f"left out: {some([f'{row.place}: {why}' for row, why in problems])}"] if problems else []
    if early:
        warnings.append(
            f"left out: the host name, rack and address of {some(early)}; import again once the intent has it"
        )
    return plates, warnings
