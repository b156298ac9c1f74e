"""Replacing a box, as a job whose every step may be repeated.

take the old box out of service ─► revoke it ─► rotate the fabric key ─► name the new serial ─► wait for it
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Field

from ddcos.base.errors import DdcosError, Refused
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.platform.ids import Role
from ddcos.views.graph import Graph
from ddcos.views.state import UP
from ddcos.ztp.serials import serial_key
from ddcos_controller.access.audit import audited
from ddcos_controller.cluster.jobs import Jobs, RunningJob
from ddcos_controller.errors import Unavailable
from ddcos_controller.intent.revisions import Revisions
from ddcos_controller.inventory import Inventory
from ddcos_controller.provisioning.cabling import check_cabling, place_of
from ddcos_controller.provisioning.registry import Device, Registry, SerialName, ZtpStage
from ddcos_controller.provisioning.serials import readmitted, with_entries
from ddcos_controller.provisioning.service_hold import ServiceHolds
from ddcos_controller.provisioning.status import NOT_ASKED, State, status_of
from ddcos_controller.rollout.changes import ChangeQueue
from ddcos_controller.rollout.health import Check, TrialCommit
from ddcos_controller.rollout.outcome import Options
from ddcos_controller.rollout.wording import as_selectors
from ddcos_controller.store.watch_cache import WatchCache
from ddcos_controller.telemetry.service import Telemetry
from ddcos_controller.telemetry.view import FabricView

_DRAIN_WAIT_S = 15
_ASK_WAIT_S = 15
_SERVICE_WAIT_S = 60
_FAULT_WAIT_S = 3
"""A new box's links look dark for a moment, until its chip has heard each neighbour."""


class ReplaceOrder(BaseModel):
    name: str
    serial: str
    dry_run: bool = False
    allow_unreachable: bool = False
    force: bool = False


class Replaced(BaseModel):
    name: str
    serial: str
    dry_run: bool
    old_serial: str | None = Field(description="Revoked. Null if the place was empty.")
    revision: int = Field(description="After the fabric key's rotation.")
    state: State = Field(default="expected", description="The new box's, as in `ztp status`.")
    waiting_for: str | None = NOT_ASKED
    cables_verified: int | None = None
    cables_planned: int | None = None
    warnings: list[str] = []


def _in_service(view: FabricView, name: str) -> bool:
    own = view.live[name].links.values() if name in view.live else ()
    return any(link.state == UP for link in (*own, *view.far_links(name)))


def _shut_on_box(view: FabricView, plan: Fabric, name: str) -> Iterator[str]:
    """A warning of the ports that the box had shut when it was last heard, though the intent has not."""
    box = view.boxes.get(name)
    if box is None:
        return
    if box.heard_s is None:
        yield f"{name} has not been heard; the new box will enable any port that only the old box had shut"
        return
    hosts = (
        str(port.endpoint)
        for port in plan.host_ports(name).values()
        if port.enabled is not False
        and (seen := box.state.ports.get(port.name))
        and seen.admin_status not in (UP, "")
    )
    dark = (Endpoint(name, port) for port, link in box.state.links.items() if link.state == "disabled")
    links = view.shortest(end for end in dark if plan.link_settings(end).enabled is not False)
    if ports := as_selectors([*hosts, *links]):
        yield (
            f"the new box will enable {ports}, which only the old box had shut; "
            "to keep one shut, run 'ddcos port set END enabled=false'"
        )


class Replacement:
    def __init__(
        self,
        cache: WatchCache,
        inventory: Inventory,
        revisions: Revisions,
        changes: ChangeQueue,
        telemetry: Telemetry,
        holds: ServiceHolds,
        jobs: Jobs,
        registry: Registry,
    ) -> None:
        self._cache = cache
        self._inventory = inventory
        self._revisions = revisions
        self._changes = changes
        self._telemetry = telemetry
        self._registry = registry
        self._guarding = 0
        self._holds = holds
        jobs.register("replace", self._run)

    @property
    def _view(self) -> FabricView:
        return self._telemetry.view

    async def _run(self, job: RunningJob) -> dict[str, Any]:
        order = ReplaceOrder.model_validate(job.params)
        telemetry = self._telemetry
        await telemetry.changed.until(lambda: self._view.settled, _DRAIN_WAIT_S)
        if "old_serial" not in job.saved:
            warnings = await self._check(order)
            saved: dict[str, Any] = {
                "old_serial": self._registry.holders().get(order.name),
                "warnings": warnings,
            }
            if order.dry_run:
                preview = Replaced(**order.model_dump(), **saved, revision=self._revisions.state.current)
                return self._with_status(preview).model_dump()
            await job.save(saved)
        if not job.saved.get("named"):
            await self._withdraw(job, order.name)
            await self._revoke(job, order.name)
            await self._rotate(job, order)
            await job.save(job.saved | {"named": True})
        await self._name(job, order)
        result = Replaced(**order.model_dump(), **job.saved, revision=self._revisions.state.current)
        return (await self._await_box(job, result)).model_dump()

    async def _check(self, order: ReplaceOrder) -> list[str]:
        """Refuses before anything has changed, or returns warnings."""
        registry, name, serial = self._registry, order.name, order.serial
        plan = (await self._changes.latest()).plan
        planned = plan.topology.box(name).platform.name
        state = self._revisions.state
        if state.confirm_by:
            raise Refused(f"revision {state.pending} waits for confirmation; run 'ddcos confirm' first")
        listed = registry.listed.get(serial_key(serial))
        if (other := registry.held_by(serial) or (listed and listed.name) or name) != name:
            raise Refused(f"serial {serial} already belongs to {other}; check the new box's label")
        device, view, warnings = registry.device(serial), self._view, []
        if device and device.platform not in ("", planned):
            raise Refused(f"serial {serial} is an {device.platform}, but {name} must be an {planned}")
        if registry.held_by(serial) and name in view.live and not order.force:
            raise Refused(f"{name} is already the box with serial {serial}; --force revokes it all the same")
        if not device and not order.force and (waiting := self._waiting_at(name)):
            raise Refused(
                f"no box with serial {serial} has asked, but {waiting} is waiting on the cables of {name}; "
                f"give --serial {waiting}, or --force if you mean another box"
            )
        if not order.allow_unreachable:
            self._require_none_cut_off(
                [each for each in view.names if each != name and each not in view.live]
            )
        if device and device.neighbours and (place := place_of(view, device)) and place[0] != name:
            warnings.append(f"serial {serial} seems to be plugged in elsewhere: {place[1]}")
        if _in_service(view, name):
            warnings.append(self._cost_of_withdrawal(view, order))
        return [*warnings, *_shut_on_box(view, plan, name)]

    def _waiting_at(self, name: str) -> str | None:
        """The serial of a blank box that is plugged in where `name` belongs."""
        for device in self._registry.devices.values():
            if device.stage is ZtpStage.HELD and (place := place_of(self._view, device)) and place[0] == name:
                return device.serial
        return None

    def _cost_of_withdrawal(self, view: FabricView, order: ReplaceOrder) -> str:
        # Imported here because it loads numpy.
        from ddcos_controller.assurance.bandwidth import worst_pair

        plan, name = view.plan, order.name
        assert plan
        if plan.boxes[name].role is Role.NCP:
            return f"{name} is still in service; its hosts are cut off until the new box is"
        after = Graph.from_view(view, plan).without(boxes=[name])
        idle = [ncp.name for ncp in plan.topology.ncps if not _in_service(view, ncp.name)]
        pair, floor = worst_pair(after, after.derived, leaving_out=idle), plan.intent.topology.min_capacity
        if pair and pair.ratio < floor and not order.force:
            raise Refused(
                f"{name} is still in service, and without it {pair.source} has {pair.ratio:.0%} of its links "
                f"to {pair.destination}, below min-capacity {floor:.0%}; mend the rest first, or give --force"
            )
        return f"{name} is still in service, so it is drained first"

    def _require_none_cut_off(self, unreachable: list[str]) -> None:
        """A box that forwards but misses the new key would lose its neighbours. A dead one loses nothing."""
        view = self._view
        doubtful = [
            name
            for name in unreachable
            if name in view.boxes and (_in_service(view, name) or not any(view.far_links(name)))
        ]
        if doubtful:
            raise Refused(
                f"the controller cannot reach {as_selectors(doubtful)}, which a new key would cut off; "
                "restore the management network, or give --allow-unreachable"
            )

    async def guard_rotation(self, trial: TrialCommit) -> Check:
        """The rotation must pass over the old box, but over no box that is lost to it on the way."""
        if self._guarding and trial.old and trial.old.keys != trial.new.keys:
            self._require_none_cut_off(sorted(trial.new.plan.boxes.keys() - set(trial.boxes)))

        async def nothing_afterwards() -> list[str]:
            return []

        return nothing_afterwards

    async def _withdraw(self, job: RunningJob, name: str) -> None:
        if name in self._view.live:
            job.report(f"draining {name}")
            await self._holds.hold(name)
            changed = self._telemetry.changed
            await changed.until(lambda: not _in_service(self._view, name), _DRAIN_WAIT_S)

    async def _revoke(self, job: RunningJob, name: str) -> None:
        registry, inventory = self._registry, self._inventory
        async with registry.editing():
            if not (serial := registry.holders().get(name)):
                return
            old = registry.device(serial) or Device(serial, ZtpStage.RETIRED, datetime.now(UTC))
            listed = {key: entry for key, entry in registry.listed.items() if entry.name != name}
            record = audited(job.caller, f"revoke {name}", "ok", f"serial {serial}")
            await registry.write(record, devices=[old.retired(name)], listed=listed)
            if name in inventory.boxes:
                await inventory.remove(name)

    async def _rotate(self, job: RunningJob, order: ReplaceOrder) -> None:
        job.report("rotating the fabric key")
        self._guarding += not order.allow_unreachable
        try:
            await self._changes.rotate_keys(job.caller, Options(allow_unreachable=True))
        except Unavailable:
            raise
        except DdcosError as error:
            raise Refused(
                f"the old {order.name} is revoked, but the fabric key is not rotated yet: {error}\n"
                "Run the same command again to finish."
            ) from None
        finally:
            self._guarding -= not order.allow_unreachable

    async def _name(self, job: RunningJob, order: ReplaceOrder) -> None:
        registry = self._registry
        async with registry.editing():
            if (other := registry.held_by(order.serial) or order.name) != order.name:
                raise Refused(f"serial {order.serial} has been claimed by {other} meanwhile")
            device = registry.device(order.serial)
            await registry.write(
                audited(job.caller, job.summary),
                listed=with_entries(registry.listed, [SerialName(order.serial, order.name)]),
                devices=[readmitted(device)] if device and not device.claimed else [],
            )

    async def _await_box(self, job: RunningJob, result: Replaced) -> Replaced:
        """A box that has been asking is followed into service; one that is still in its carton is not."""
        registry, name = self._registry, result.name
        stored, streamed = self._cache.changed, self._telemetry.changed

        def at(*stages: ZtpStage) -> bool:
            device = registry.device(result.serial)
            return device is not None and device.stage in stages

        def checked() -> bool:
            return check_cabling(self._view, name, result.serial) is not None

        def serving() -> bool:
            links = self._view.live[name].links.values() if name in self._view.live else ()
            return not any(
                link.state in ("waiting", "damped") or link.reason.startswith("the box is") for link in links
            )

        if not (device := registry.device(result.serial)):
            return result
        job.report(f"waiting for the new {name}")
        if (
            (device.address or device.claimed)
            and await stored.until(lambda: not at(ZtpStage.HELD), _ASK_WAIT_S)
            and await streamed.until(checked, _SERVICE_WAIT_S)
        ):
            await stored.until(lambda: at(ZtpStage.READY), _FAULT_WAIT_S)
            cabling = check_cabling(self._view, name, result.serial)
            if (
                cabling
                and not cabling.waiting_for
                and await stored.until(lambda: at(ZtpStage.READY), _SERVICE_WAIT_S)
            ):
                plan = self._view.plan
                if plan and name not in plan.drained_boxes:
                    await streamed.until(serving, _DRAIN_WAIT_S)
        return self._with_status(result)

    def _with_status(self, result: Replaced) -> Replaced:
        if device := self._registry.device(result.serial):
            now = status_of(device, self._registry, self._view, self._revisions.state.lagging)
            result.state, result.waiting_for = now.state, now.waiting_for
        if cabling := check_cabling(self._view, result.name, result.serial):
            result.cables_verified, result.cables_planned = cabling.verified, cabling.planned
        return result
