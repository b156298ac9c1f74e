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

from ddcos.base.errors import Refused
from ddcos.config import NodeChange, Segment
from ddcos_controller.access.audit import audited
from ddcos_controller.access.tokens import CONTROLLER, Caller
from ddcos_controller.intent.revisions import Revisions
from ddcos_controller.provisioning.cabling import check_cabling
from ddcos_controller.provisioning.registry import Device, Registry, ZtpStage
from ddcos_controller.rollout.boxes import BoxOps, on_each
from ddcos_controller.rollout.transaction import Rollouts
from ddcos_controller.rollout.wording import as_selectors
from ddcos_controller.store.base import MAX_WRITES, Conflict
from ddcos_controller.store.watch_cache import WatchCache
from ddcos_controller.telemetry.service import Telemetry

HOLD_PATH = "/ddcos-system:provisioning/held"
_HOLD = (Segment("ddcos-system:provisioning"), Segment("held"))
_PACE_S = 0.2
_LOOK_AGAIN_S = 1.0


async def waive(registry: Registry, caller: Caller, name: str, dry_run: bool) -> None:
    async with registry.editing():
        device = next((each for each in _enrolled(registry) if each.name == name), None)
        if device is None:
            raise Refused(f"{name} is not waiting for its cabling; see 'ddcos ztp status'")
        if not dry_run:
            record = audited(caller, f"waive the cabling check of {name}")
            await registry.write(record, devices=[replace(device, waived=True)])


def _enrolled(registry: Registry) -> list[Device]:
    return [device for device in registry.devices.values() if device.stage is ZtpStage.ENROLLED]


class ServiceHolds:
    def __init__(
        self,
        cache: WatchCache,
        registry: Registry,
        revisions: Revisions,
        rollouts: Rollouts,
        boxes: BoxOps,
        telemetry: Telemetry,
    ) -> None:
        self._cache = cache
        self._registry = registry
        self._revisions = revisions
        self._rollouts = rollouts
        self._boxes = boxes
        self._telemetry = telemetry

    async def hold(self, name: str) -> None:
        async with self._rollouts.turn:
            await self._set([name], True)

    async def release_when_cabled(self) -> None:
        """The leader's task."""
        telemetry = self._telemetry
        while await self._cache.changed.until(lambda: _enrolled(self._registry)):
            seen = telemetry.version
            if self._passed():
                async with self._rollouts.turn:
                    passed = self._passed()
                    lifted = await self._set(list(passed), False)
                await _note_ready(self._registry, [passed[name] for name in lifted])
            await asyncio.sleep(_PACE_S)
            await telemetry.changed.until(lambda: telemetry.version != seen, _LOOK_AGAIN_S)  # noqa: B023

    async def _set(self, names: Sequence[str], held: bool) -> list[str]:
        """Returns the boxes that took it. The caller has the rollouts' turn."""

        async def change(name: str) -> None:
            async with self._boxes.turns[name]:
                await self._boxes.driver.stage(name, [NodeChange(_HOLD, not held, held)])
                await self._boxes.driver.commit(name, None)

        return list((await on_each(names, change))[0])

    def _passed(self) -> dict[str, Device]:
        view, state = self._telemetry.view, self._revisions.state
        return {
            device.name: device
            for device in _enrolled(self._registry)
            if not state.pending
            and device.name not in state.lagging
            and (cabling := check_cabling(view, device.name, device.serial))
            and (device.waived or not cabling.waiting_for)
        }


async def _note_ready(registry: Registry, lifted: Sequence[Device]) -> None:
    """Whatever is not noted is lifted again, which does no harm."""
    fingerprints = {device.fingerprint for device in lifted}
    with contextlib.suppress(Conflict):
        async with registry.editing():
            waiting = (device for device in _enrolled(registry) if device.fingerprint in fingerprints)
            while batch := list(itertools.islice(waiting, MAX_WRITES // 2)):
                ready = [replace(device, stage=ZtpStage.READY, since=datetime.now(UTC)) for device in batch]
                record = audited(
                    CONTROLLER, f"put {as_selectors([device.name for device in batch])} in service"
                )
                await registry.write(record, devices=ready)
