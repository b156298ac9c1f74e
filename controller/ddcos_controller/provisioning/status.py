"""`ztp status`: where each box stands, and what it waits for. No I/O."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from ddcos.fabric.plan.planner import Fabric
from ddcos.ztp.serials import serial_key
from ddcos_controller.inventory import in_order
from ddcos_controller.provisioning.cabling import check_cabling, place_of
from ddcos_controller.provisioning.registry import Device, Registry, ZtpStage
from ddcos_controller.telemetry.view import FabricView

NOT_ASKED = "the box to ask; check its power, its management cable and DHCP"

State = Literal[
    "unlisted",
    "expected",
    "held",
    "refused",
    "installing",
    "configuring",
    "cabling",
    "ready",
    "silent",
    "removed",
    "retired",
]


class Standing(BaseModel):
    name: str | None = Field(description="Null for a serial that has no name.")
    serial: str | None
    state: State
    waiting_for: str | None = None
    in_progress: bool = Field(
        default=False, description="The controller is at work on it, and needs no help."
    )
    address: str | None = None
    since: datetime | None = None
    replaces: str | None = Field(default=None, description="For a held box: whose cables it has.")
    refusal: str | None = Field(default=None, description="The last refused claim for this serial.")
    cables_verified: int | None = None
    cables_planned: int | None = None
    cable_faults: list[str] = []


class ZtpStatus(BaseModel):
    url: str | None = Field(description="Where this replica listens for boxes; null if it does not.")
    problem: str | None = Field(description="Why it does not.")
    counts: dict[str, int] = Field(description="Boxes by state.")
    boxes: list[Standing]


def why_held(device: Device, registry: Registry, plan: Fabric | None) -> str | None:
    listed = registry.listed.get(serial_key(device.serial))
    if listed is None:
        return f"approval: serial {device.serial} is on no list"
    planned = plan.boxes[listed.name].platform.name if plan and listed.name in plan.boxes else None
    if planned and device.platform not in ("", planned):
        return f"another name: it is an {device.platform}, but {listed.name} must be an {planned}"
    if holder := registry.holders().get(listed.name):
        return f"another name: {listed.name} is the box with serial {holder}"
    return None


def status_of(device: Device, registry: Registry, view: FabricView, lagging: Mapping[str, int]) -> Standing:
    row = Standing(
        name=device.name or None,
        serial=device.serial,
        state="ready",
        address=device.address or None,
        since=device.since,
        refusal=device.refusal or None,
    )
    match device.stage:
        case ZtpStage.HELD:
            _describe_held(row, device, registry, view)
        case ZtpStage.CLAIMED:
            row.state, row.waiting_for = "installing", f"its agent: {device.trouble or 'it has not reported'}"
        case ZtpStage.ENROLLED:
            _describe_enrolled(row, device, view, lagging)
        case ZtpStage.RETIRED:
            row.state = "retired"
        case ZtpStage.READY if device.name not in view.boxes:
            row.state = "removed"
            row.waiting_for = f"'ddcos ztp forget {device.serial}', which frees its name and serial"
    return row


def _describe_held(row: Standing, device: Device, registry: Registry, view: FabricView) -> None:
    serial, listed = device.serial, registry.listed.get(serial_key(device.serial))
    row.name, row.state = listed.name if listed else None, "held"
    row.waiting_for = why_held(device, registry, view.plan)
    if device.refusal and (not device.address or registry.held_by(serial)):
        row.state, row.waiting_for = "refused", "an operator; see the refusal"
    elif row.waiting_for is None:
        row.state, row.waiting_for = "expected", "the box to ask again"
    elif place := place_of(view, device):
        row.replaces, evidence = place
        command = (
            f"replace {row.replaces} --serial {serial}"
            if row.replaces in registry.holders()
            else f"ztp approve {serial} {row.replaces}"
        )
        row.waiting_for += f"; {evidence}: run 'ddcos {command}'"


def _describe_enrolled(row: Standing, device: Device, view: FabricView, lagging: Mapping[str, int]) -> None:
    name, row.state = device.name, "configuring"
    if not (view.plan and name in view.plan.boxes):
        row.waiting_for = f"an intent that has {name}; run 'ddcos apply FILE'"
    elif name not in view.live:
        reason = view.boxes[name].reason if name in view.boxes else ""
        row.waiting_for = f"its agent to answer{f': {reason}' if reason else ''}"
    elif name in lagging or (cabling := check_cabling(view, name, device.serial)) is None:
        row.waiting_for = "its configuration"
        row.in_progress = True
    else:
        row.state, row.waiting_for = "cabling", cabling.waiting_for or "the controller to put it in service"
        row.cables_verified, row.cables_planned = cabling.verified, cabling.planned
        row.cable_faults = cabling.faults
        row.in_progress = device.waived or not cabling.waiting_for


def ztp_status(
    registry: Registry, view: FabricView, lagging: Mapping[str, int], url: str | None, problem: str | None
) -> ZtpStatus:
    rows = [status_of(device, registry, view, lagging) for device in registry.devices.values()]
    holders = registry.holders()
    own = {device.name for device in registry.devices.values() if device.claimed}
    rows += [Standing(name=n, serial=serial, state="ready") for n, serial in holders.items() if n not in own]
    rows += [
        Standing(name=entry.name, serial=entry.serial, state="expected", waiting_for=NOT_ASKED)
        for key, entry in registry.listed.items()
        if key not in registry.devices and entry.name not in holders
    ]
    named = {row.name for row in rows if row.state != "retired"}
    rows += [
        Standing(
            name=name, serial=None, state="unlisted", waiting_for="a serial; run 'ddcos ztp import FILE'"
        )
        for name in (view.plan.boxes if view.plan else ())
        if name not in named
    ]
    for row in rows:
        if row.state == "ready" and row.name in view.names and row.name not in view.live:
            row.state, row.waiting_for = "silent", "its agent to answer; 'ddcos status' says why it does not"
    order = {name: place for place, name in enumerate(in_order({row.name for row in rows if row.name}))}
    rows.sort(
        key=lambda row: (order.get(row.name or "", len(order)), row.state == "retired", row.serial or "")
    )
    return ZtpStatus(url=url, problem=problem, counts=Counter(row.state for row in rows), boxes=rows)
