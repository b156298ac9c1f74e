"""Breaks the lab at random, and undoes each fault after a while."""

import asyncio
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass

from benchmarks.soak.site import CONTROLLER, Site, deal

_AT_ONCE = 2
_HOLD_S = 6
_GAP_S = 4
_ROLLOUT_WAIT_S = 10


_Step = tuple[str, dict[str, object]]
"""An operation of the lab, and its arguments."""


@dataclass(frozen=True, slots=True)
class _Fault:
    cause: _Step
    cure: _Step
    silences_box: bool = False


def _cut(end: str) -> _Fault:
    return _Fault(("cut", {"ends": [end]}), ("mend", {"ends": [end]}))


def _toggle(operation: str, end: str, argument: str, bad: object, good: object) -> _Fault:
    return _Fault((operation, {"end": end, argument: bad}), (operation, {"end": end, argument: good}))


def _stop(part: str, box: str) -> _Fault:
    return _Fault((part, {"boxes": [box], "on": False}), (part, {"boxes": [box], "on": True}), True)


def _choices(box: str, fibre: str, host: str) -> dict[str, _Fault]:
    return {
        "fabric cables cut": _cut(fibre),
        "host cables cut": _cut(host),
        "fibres with bit errors": _toggle("errors", fibre, "ber", 1e-4, 0),
        "pause storms": _toggle("storm", host, "stop", False, True),
        "power cycles": _stop("power", box),
        "agent restarts": _stop("agent", box),
        "management outages": _stop("management", box),
    }


_KINDS = tuple(_choices("", "", ""))
_KILLS = "controller kills"
_KILLS_IN_ROLLOUTS = "controller kills during a rollout"
ACTIVITIES = (*_KINDS, _KILLS, _KILLS_IN_ROLLOUTS)


async def _take(site: Site, step: _Step) -> None:
    await site.control(step[0], dry_run=False, **step[1])


async def _break_things(site: Site, number: int, boxes: Sequence[str]) -> None:
    dice = site.dice(f"faults {number}")
    kinds, ncps = deal(dice, _KINDS), [box for box in boxes if box in site.ncps]

    async def one() -> None:
        kind, box, ncp = next(kinds), dice.choice(boxes), dice.choice(ncps)
        fibre = f"{box}:{dice.choice(list(site.fabric.topology.expected_peers(box)))}"
        host = f"{ncp}:{dice.choice(list(site.fabric.host_ports(ncp)))}"
        fault = _choices(box, fibre, host)[kind]
        with site.outage(box) if fault.silences_box else nullcontext():
            await _take(site, fault.cause)
            await site.pause(dice, _HOLD_S)
            await _take(site, fault.cure)
        site.counts[kind] += 1

    await site.repeat(dice, _GAP_S, one)


def actors(site: Site) -> Iterator[Coroutine[None, None, None]]:
    """Each has boxes of its own, so that none ends another's outage."""
    for number in range(_AT_ONCE):
        yield _break_things(site, number, list(site.boxes)[number::_AT_ONCE])


async def kill_controller(site: Site) -> None:
    """In the middle of a rollout, if one comes soon enough."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_ROLLOUT_WAIT_S):
            while not (await site.get("rollout"))["pending"]:
                await asyncio.sleep(0.02)
            site.counts[_KILLS_IN_ROLLOUTS] += 1
    with site.outage(CONTROLLER):
        for on in (False, True):
            await _take(site, ("controller", {"on": on}))
    site.counts[_KILLS] += 1
