"""The hold that keeps a box out of service, and the leader's task that lifts it when the cabling is right.

The hold is a leaf on the box that no intent manages. So it outlasts a power cut, makes no revision, and
neither undoes nor is undone by an operator's drain.
"""

import asyncio
import contextlib
import itertools
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from ddcos.config import Change, Step
from ddcos.errors import Refused
from ddcos_controller.audit import audited
from ddcos_controller.controller import Controller
from ddcos_controller.provisioning.cabling import check_cabling
from ddcos_controller.provisioning.registry import Device, Registry, Stage
from ddcos_controller.rollout.boxes import on_each
from ddcos_controller.rollout.wording import as_selectors
from ddcos_controller.store.base import MAX_WRITES, Conflict
from ddcos_controller.telemetry.part import telemetry_of
from ddcos_controller.tokens import CONTROLLER, Caller

HOLD_PATH = "/ddcos-system:provisioning/held"
_HOLD = (Step("ddcos-system:provisioning"), Step("held"))
_PACE_S = 0.2
_LOOK_AGAIN_S = 1.0


async def set_hold(controller: Controller, names: Sequence[str], held: bool) -> list[str]:
    """Returns the boxes that took it. The caller has the rollouts' turn."""
    boxes = controller.boxes

    async def change(name: str) -> None:
        async with boxes.turns[name]:
            await boxes.driver.stage(name, [Change(_HOLD, not held, held)])
            await boxes.driver.commit(name, None)

    return list((await on_each(names, change))[0])


async def waive(registry: Registry, caller: Caller, name: str, dry_run: bool) -> None:
    async with registry.editing():
        device = next((each for each in _enrolled(registry) if each.name == name), None)
        if device is None:
            raise Refused(f"{name} is not waiting for its cabling; see 'ddcos ztp status'")
        if not dry_run:
            record = audited(caller, f"waive the cabling check of {name}")
            await registry.write(record, devices=[replace(device, waived=True)])


def _enrolled(registry: Registry) -> list[Device]:
    return [device for device in registry.devices.values() if device.stage is Stage.ENROLLED]


def _passed(controller: Controller, registry: Registry) -> dict[str, Device]:
    view, ledger = telemetry_of(controller).view, controller.revisions.ledger
    return {
        device.name: device
        for device in _enrolled(registry)
        if not ledger.pending
        and device.name not in ledger.lagging
        and (cabling := check_cabling(view, device.name, device.serial))
        and (device.waived or not cabling.waiting_for)
    }


async def release_when_cabled(controller: Controller, registry: Registry) -> None:
    while await controller.mirror.changed.until(lambda: _enrolled(registry)):
        telemetry = telemetry_of(controller)
        seen = telemetry.version
        if _passed(controller, registry):
            async with controller.rollouts.turn:
                passed = _passed(controller, registry)
                lifted = await set_hold(controller, list(passed), False)
            await _note_ready(registry, [passed[name] for name in lifted])
        await asyncio.sleep(_PACE_S)
        await telemetry.changed.until(lambda: telemetry.version != seen, _LOOK_AGAIN_S)  # noqa: B023


async def _note_ready(registry: Registry, lifted: Sequence[Device]) -> None:
    """Whatever is not noted is lifted again, which does no harm."""
    fingerprints = {device.fingerprint for device in lifted}
    with contextlib.suppress(Conflict):
        async with registry.editing():
            waiting = (device for device in _enrolled(registry) if device.fingerprint in fingerprints)
            while batch := list(itertools.islice(waiting, MAX_WRITES // 2)):
                ready = [replace(device, stage=Stage.READY, since=datetime.now(UTC)) for device in batch]
                record = audited(
                    CONTROLLER, f"put {as_selectors([device.name for device in batch])} in service"
                )
                await registry.write(record, devices=ready)
