"""Which serial gets which name: importing a list, approving one, and forgetting one."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace
from pydantic import BaseModel, Field

from ddcos.base.errors import BadInput, DdcosError, Refused
from ddcos.fabric.plan.planner import Fabric
from ddcos.platform.ids import Slot
from ddcos.sheets import Row, refuse_rows
from ddcos.ztp.serials import checked_serial, serial_key
from ddcos_controller.access.audit import audited
from ddcos_controller.access.tokens import Caller
from ddcos_controller.errors import NotFound
from ddcos_controller.inventory import in_order
from ddcos_controller.provisioning.registry import Device, Registry, SerialName, ZtpStage
from ddcos_controller.provisioning.serial_lists import MAX_SERIALS
from ddcos_controller.rollout.wording import as_selectors


class Imported(BaseModel):
    dry_run: bool
    serials: dict[str, str] = Field(description="Box name to serial, as read.")
    changed: list[str] = Field(description="Names that have a new serial.")
    described: list[str] = Field(default=[], description="Those with a new host name, rack or address.")
    warnings: list[str] = Field(default=[], description="The rows of a site's inventory that were left out.")


def checked_name(text: str, plan: Fabric | None) -> str:
    if plan:
        return plan.names.box(text).name
    if slot := Slot.parse(text.strip().lower()):
        return slot.name
    raise BadInput(f"{text[:70]!r} is not a box name such as ncp-1-1, ncf-1-1 or spine-1-1")


def with_entries(listed: dict[str, SerialName], entries: Sequence[SerialName]) -> dict[str, SerialName]:
    """A name has one serial, and a serial one name; the entries win."""
    names = {entry.name for entry in entries}
    merged = {key: entry for key, entry in listed.items() if entry.name not in names}
    merged |= {serial_key(entry.serial): entry for entry in entries}
    if len(merged) > MAX_SERIALS:
        raise Refused(f"at most {MAX_SERIALS:,} serials are kept; drop some with 'ddcos ztp forget'")
    return merged


def readmitted(device: Device) -> Device:
    """It must come back blank: its old keys stay revoked."""
    return replace(device, stage=ZtpStage.HELD, since=datetime.now(UTC), name="", refusal="")


class _Taken:
    """The names and serials of boxes that have been claimed, which only `replace` may part."""

    def __init__(self, registry: Registry) -> None:
        self._serials = registry.holders()
        self._names = {serial_key(serial): name for name, serial in self._serials.items()}

    def check(self, entry: SerialName) -> None:
        if (name := self._names.get(serial_key(entry.serial), entry.name)) != entry.name:
            raise Refused(f"serial {entry.serial} is already claimed by {name}; check the label")
        if serial_key(serial := self._serials.get(entry.name, entry.serial)) != serial_key(entry.serial):
            raise Refused(
                f"{entry.name} is already the box with serial {serial}; "
                f"to swap it, run 'ddcos replace {entry.name} --serial {entry.serial}'"
            )


async def import_serials(
    registry: Registry,
    caller: Caller,
    rows: Sequence[Row],
    source: str,
    plan: Fabric | None,
    dry_run: bool,
) -> Imported:
    """All the boxes of a list or none. With a plan, only boxes that it has."""
    async with registry.editing():
        taken, problems = _Taken(registry), []
        first: dict[tuple[str, str], tuple[SerialName, Row]] = {}
        entries = []
        for row in rows:
            try:
                entry = _entry(row, plan)
                for key in (("serial", serial_key(entry.serial)), ("name", entry.name)):
                    other, where = first.setdefault(key, (entry, row))
                    if (serial_key(other.serial), other.name) != (serial_key(entry.serial), entry.name):
                        raise BadInput(
                            f"the {key[0]} {getattr(entry, key[0])} is also at {where.place}; keep one"
                        )
                taken.check(entry)
                if (device := registry.device(entry.serial)) and device.stage is ZtpStage.RETIRED:
                    raise Refused(
                        f"serial {entry.serial} was replaced as {device.name}; remove the row, "
                        "or take the box back with 'ddcos ztp approve'"
                    )
                entries.append(entry)
            except DdcosError as error:
                problems.append((row, str(error)))
        refuse_rows(problems)
        return await _store(registry, caller, f"import serials from {source}", entries, [], dry_run)


def _entry(row: Row, plan: Fabric | None) -> SerialName:
    for column, text in row.cells.items():
        if not text:
            raise BadInput(f"the {column} is empty; fill it in, or remove the row")
    serial, name = checked_serial(row.cells["serial"]), checked_name(row.cells["name"], None)
    if plan and name not in plan.boxes:
        raise BadInput(
            f"the intent has no box {name}; correct it, or give --ahead if it is to be added later"
        )
    return SerialName(serial, name)


async def approve(registry: Registry, caller: Caller, entry: SerialName, dry_run: bool) -> Imported:
    async with registry.editing():
        _Taken(registry).check(entry)
        device = registry.device(entry.serial)
        back = [readmitted(device)] if device and device.stage is ZtpStage.RETIRED else []
        return await _store(registry, caller, f"approve serial {entry.serial}", [entry], back, dry_run)


async def _store(
    registry: Registry,
    caller: Caller,
    action: str,
    entries: list[SerialName],
    back: list[Device],
    dry_run: bool,
) -> Imported:
    names = {key: entry.name for key, entry in registry.listed.items()}
    changed = in_order({entry.name for entry in entries if names.get(serial_key(entry.serial)) != entry.name})
    listed = with_entries(registry.listed, entries)
    if (changed or back) and not dry_run:
        await registry.write(
            audited(caller, action, "ok", as_selectors(changed)), listed=listed, devices=back
        )
    serials = {entry.name: entry.serial for entry in entries}
    return Imported(
        dry_run=dry_run, serials={name: serials[name] for name in in_order(serials)}, changed=changed
    )


async def forget(registry: Registry, caller: Caller, serial: str, dry_run: bool) -> str:
    """Says what it did. What stands against a box that was replaced is never dropped."""
    async with registry.editing():
        key, device = serial_key(serial), registry.device(serial)
        if device is None and key not in registry.listed:
            raise NotFound(f"serial {serial} is not known; 'ddcos ztp status' lists those that are")
        record, name = audited(caller, f"forget serial {serial}"), registry.in_inventory(serial)
        if device and device.refusal and (name or device.stage is not ZtpStage.HELD):
            if not dry_run:
                cleared = replace(device, refusal="")
                # A box that was registered by hand has a record only for the refusal's sake.
                bare = device.stage is ZtpStage.HELD and not device.revoked
                await registry.write(record, devices=[] if bare else [cleared], forgotten=[serial] * bare)
            return f"clear the refused claim for {serial}"
        if name:
            raise Refused(f"serial {serial} is claimed by {name}; 'ddcos replace {name}' retires it")
        if device and device.stage is ZtpStage.RETIRED:
            raise Refused(f"serial {serial} stays on record, so that its credentials stay revoked")
        if not dry_run:
            listed = {each: entry for each, entry in registry.listed.items() if each != key}
            kept = [device.retired(device.name)] if device and device.revoked else []
            await registry.write(record, listed=listed, devices=kept, forgotten=[] if kept else [serial])
        return f"forget {serial}"
