"""`port set` as an edit of the intent. It also enables ports that were shut at a box's console."""

import json
from collections.abc import Sequence
from itertools import starmap
from typing import Any

from ddcos.base.errors import Refused
from ddcos.direct.names import INTERFACES
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.gnmi.client import GnmiClient
from ddcos.views.reading import ask, bare
from ddcos_controller.access.audit import Audit
from ddcos_controller.access.tokens import Caller
from ddcos_controller.intent import edits
from ddcos_controller.inventory import in_order
from ddcos_controller.maintenance.convergence import may_answer
from ddcos_controller.rollout.changes import ChangeQueue
from ddcos_controller.rollout.outcome import Options, Outcome
from ddcos_controller.rollout.wording import as_selectors
from ddcos_controller.telemetry.service import Telemetry


async def set_port(
    changes: ChangeQueue,
    telemetry: Telemetry,
    audit: Audit,
    caller: Caller,
    port: str,
    settings: dict[str, Any],
    options: Options,
    base: int | None,
) -> Outcome:
    shut = await _shut_on_boxes(changes, telemetry, port) if settings.get("enabled") is True else {}
    # The intent has nothing to undo. If it stays silent, the next shut at a console is no drift.
    given = {key: value for key, value in settings.items() if key != "enabled" or not shut}
    summary = f"set {port} {' '.join(starmap(_as_typed, settings.items()))}"
    outcome = await changes.edit(
        caller, summary, lambda now: edits.set_port(now.plan, port, given), options, base
    )
    outcome.enabled = [f"{box}:{name}" for box in in_order(shut) for name in shut[box]]
    outcome.changed = in_order({*outcome.changed, *shut})
    if shut and not options.dry_run:
        done = await ask(telemetry.connect, shut, lambda box, client: _enable(client, shut[box]))
        if enabled := [end for end in outcome.enabled if end.partition(":")[0] in done.found]:
            await audit.record(caller, f"enable {as_selectors(enabled)}", detail="shut on the box")
        for box, why in done.missing.items():
            raise Refused(f"what was shut on {box} itself could not be enabled: {why}")
    return outcome


def _as_typed(key: str, value: object) -> str:
    """Free text is left to the revision's diff."""
    return key if key == "description" else f"{key}={value if isinstance(value, str) else json.dumps(value)}"


async def _shut_on_boxes(changes: ChangeQueue, telemetry: Telemetry, selector: str) -> dict[str, list[str]]:
    """The interfaces of each box. None if the intent disables one of the ports, and so must change."""
    plan = (await changes.latest()).plan
    ends = set(plan.names.ends([selector]))
    if any(_is_disabled(plan, end) for end in ends):
        return {}

    async def read(box: str, client: GnmiClient) -> list[str]:
        layout = plan.boxes[box].layout
        entries = bare(await client.get(INTERFACES, data_type="config") or {}).get("interface", [])
        return [
            name
            for name in (entry["name"] for entry in entries if entry.get("enabled") is False)
            if all(Endpoint(box, part) in ends for part in [*map(layout.name, layout.links(name))] or [name])
        ]

    boxes = [box for box in {end.box for end in ends} if may_answer(telemetry, box)]
    found = (await ask(telemetry.connect, boxes, read)).found
    return {box: names for box, names in found.items() if names}


def _is_disabled(plan: Fabric, end: Endpoint) -> bool:
    return (plan.host_ports(end.box).get(end.port) or plan.link_settings(end)).enabled is False


async def _enable(client: GnmiClient, names: Sequence[str]) -> None:
    await client.set(update=[(f"{INTERFACES}/interface[name={name}]/enabled", True) for name in names])
