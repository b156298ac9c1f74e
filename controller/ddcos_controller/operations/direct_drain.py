"""Drains on one box over gNMI, with no controller. The box knows only its own links, so only they count."""

import asyncio
from collections.abc import Sequence
from typing import Any

from ddcos.errors import BadInput, Refused
from ddcos.fabric.selectors import Endpoint
from ddcos.gnmi.client import GnmiClient
from ddcos.wording import some
from ddcos_controller.operations.settling import still_carrying, until_none
from ddcos_controller.telemetry.reading import read_state
from ddcos_controller.telemetry.show.direct import TIMEOUT_S, Login
from ddcos_controller.telemetry.state import IDENTITY, LINKS
from ddcos_controller.telemetry.view import UP

_FLOOR = "/ddcos-fabric:fabric/min-capacity"
_DEFAULT_FLOOR = 0.5


def drained_leaf(target: str) -> str:
    """The configuration leaf that drains `BOX` or `BOX:PORT`, on that box."""
    port = target.partition(":")[2]
    link = f"/ietf-interfaces:interfaces/interface[name={port}]/ddcos-fabric:fabric-link"
    return f"{link if port else '/ddcos-fabric:fabric'}/drained"


def drain_direct(
    login: Login, targets: Sequence[str], drained: bool, force: bool, dry_run: bool
) -> dict[str, Any]:
    """`targets` are one box, or ends on it."""

    async def run() -> dict[str, Any]:
        async with login.client() as client:
            return await _drain(client, login, targets, drained, force, dry_run)

    return asyncio.run(run())


async def _drain(
    client: GnmiClient, login: Login, targets: Sequence[str], drained: bool, force: bool, dry_run: bool
) -> dict[str, Any]:
    state = await read_state(client, (*IDENTITY, *LINKS))
    box = state.about.box
    planned = {port: link for port, link in state.links.items() if link.expected_box}
    for target in targets:
        name, _, port = target.partition(":")
        if name != box:
            raise BadInput(f"{client.address} is {box or 'a blank box'}, not {name}; correct --address")
        if port and port not in planned:
            raise BadInput(f"{target} is not a cabled fabric port; see 'ddcos show links {box} --direct'")
    ports = set(planned) if box in targets else {target.partition(":")[2] for target in targets}
    result: dict[str, Any] = {"state": "dry-run" if dry_run else "applied", "targets": list(targets)}
    result |= {"changed": [box], "warnings": []}
    if drained:
        working = {port for port, link in planned.items() if link.state == UP}
        floor = await client.get(_FLOOR)
        floor = _DEFAULT_FLOOR if floor is None else float(floor)
        share = len(working - ports) / max(len(planned), 1)
        objections = []
        if working & ports and (share < floor or not share):
            objections.append(
                f"{box} would keep {len(working - ports)} of its {len(planned)} links, with min-capacity at"
                f" {floor:g}, and cannot tell what the rest of the fabric has left"
            )
        if objections and not (force or dry_run):
            raise Refused(f"nothing was drained: {objections[0]}; --force drains anyway")
        result |= {
            "worst_pair_ratio": None,
            "box_ratio": share,
            "min_capacity": floor,
            "objections": objections,
        }
    if dry_run:
        return result
    leaves = [drained_leaf(target) for target in targets]
    if not drained:
        await client.set(delete=leaves)
        return result
    await client.set(update=[(leaf, True) for leaf in leaves])
    ends = [Endpoint(box, port) for port in ports]
    if left := await until_none(lambda: still_carrying(lambda _: login.client(), ends), TIMEOUT_S):
        result["warnings"].append(f"the drain has not taken hold yet: {some(left)}")
    return result
