"""Runs telemetry in a controller, and is where other parts find it."""

import asyncio
from collections.abc import Iterator
from functools import partial
from typing import Annotated

from fastapi import Depends

from ddcos_controller.api.access import Ctl
from ddcos_controller.controller import Controller
from ddcos_controller.store.mirror import Mirror
from ddcos_controller.telemetry.alarms import STORE_FAILING, Alarm
from ddcos_controller.telemetry.health import begin_check
from ddcos_controller.telemetry.service import Telemetry

HISTORY_FILE = "history.db"


async def _of_request(controller: Ctl) -> Telemetry:
    return telemetry_of(controller)


Tel = Annotated[Telemetry, Depends(_of_request)]
"""A route's parameter."""


def install(controller: Controller) -> None:
    telemetry = controller.telemetry = Telemetry(
        controller.southbound.new_gnmi, controller.folder / HISTORY_FILE
    )
    telemetry.alarm_sources.append(partial(_store_alarm, controller.mirror))
    controller.background.append(partial(_run, controller, telemetry))
    controller.health_checks.append(partial(begin_check, telemetry))


def _store_alarm(mirror: Mirror) -> Iterator[Alarm]:
    if trouble := mirror.trouble:
        yield Alarm(STORE_FAILING, "store", trouble)


def telemetry_of(controller: Controller) -> Telemetry:
    """Up to date with the inventory and the intent. Call it while the controller runs, not in `install`."""
    telemetry, revisions = controller.telemetry, controller.revisions
    seen = controller.inventory.boxes.generation, revisions.ledger
    if telemetry.following != seen:
        telemetry.following, running = seen, revisions.running
        placed = {} if revisions.ledger.pending else revisions.ledger.placed
        blank = not revisions.ledger.current and not revisions.ledger.confirm_by
        logins = {name: box.login for name, box in controller.inventory.boxes.items()}
        telemetry.follow(running.plan if running else None, logins, placed, blank)
    return telemetry


async def _run(controller: Controller, telemetry: Telemetry) -> None:
    async def keep_following() -> None:
        async for _ in controller.updates():
            telemetry_of(controller)

    try:
        async with asyncio.TaskGroup() as group:
            telemetry_of(controller)
            group.create_task(keep_following())
            group.create_task(telemetry.run())
    except asyncio.CancelledError:
        await telemetry.close()
        raise
