"""Drains on one box over gNMI, with no controller. The box knows only its own links, so only they count."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from ddcos.base.errors import BadInput, Refused
from ddcos.base.wording import natural, ranges, some
from ddcos.direct.isolation import (
    drained_leaf,
    port_drains,
    still_carrying,
    still_shunned,
    undrain_links,
    until_none,
)
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.gnmi.client import GnmiClient
from ddcos.platform.ids import Role
from ddcos.views.graph import TIER
from ddcos.views.links import naming_of
from ddcos.views.reading import read_state
from ddcos.views.state import IDENTITY, LINKS, UP, LinkReading

TIMEOUT_S = 10.0
_FLOOR = "/ddcos-fabric:fabric/min-capacity"
_DEFAULT_FLOOR = 0.5


async def drain_box(
    client: GnmiClient, targets: Sequence[str], drained: bool, force: bool, dry_run: bool
) -> dict[str, Any]:
    """`targets` are one box, or ends on it."""
    state = await read_state(client, (*IDENTITY, *LINKS))
    box = state.about.box
    planned = {port: link for port, link in state.links.items() if link.expected_box}
    layout, links = naming_of(state.links), set[int]()
    for target in targets:
        name, _, port = target.partition(":")
        if name != box:
            raise BadInput(f"{client.address} is {box or 'a blank box'}, not {name}; correct --address")
        cabled = {link for link in layout.links(port) if layout.name(link) in planned}
        if port and not cabled:
            raise BadInput(f"{target} is not a cabled fabric port; see 'ddcos show links {box} --direct'")
        links |= cabled
    ports = set(planned) if box in targets else set(map(layout.name, links))
    result: dict[str, Any] = {"state": "dry-run" if dry_run else "applied", "targets": list(targets)}
    result |= {"changed": [box], "warnings": []}
    if drained:
        floor = await client.get(_FLOOR)
        result |= _foresight(box, planned, ports, _DEFAULT_FLOOR if floor is None else float(floor))
        if result["objections"] and not (force or dry_run):
            raise Refused(
                f"nothing was drained: {' and '.join(result['objections'])}; a box cannot tell what the"
                " rest of the fabric has left, so drain through the controller, or add --force"
            )
    whole = [drained_leaf(box)] if box in targets else []
    if not drained:
        found = await undrain_links(client, layout, links, dry_run)
        whole = [leaf for leaf in whole if await client.get(leaf)]
        if whole and not dry_run:
            await client.set(delete=whole)
            if left := await until_none(
                lambda: still_shunned(lambda _: nullcontext(client), [box]), TIMEOUT_S
            ):
                result["warnings"].append(f"not all is back in service yet: {some(left)}")
        return result | {"changed": [box] if found or whole else []}
    if dry_run:
        return result
    await client.set(update=[*((leaf, True) for leaf in whole), *port_drains(layout.shortest(links))])
    ends = [Endpoint(box, port) for port in ports]
    if left := await until_none(lambda: still_carrying(lambda _: nullcontext(client), ends), TIMEOUT_S):
        result["warnings"].append(f"the drain has not taken hold yet: {some(left)}")
    return result | {"isolated": not left}


def _foresight(box: str, planned: Mapping[str, LinkReading], ports: set[str], floor: float) -> dict[str, Any]:
    """A box keeps the floor on its own uplinks, and its share of the floor of each box below it."""
    working = {port for port, link in planned.items() if link.state == UP}
    bundles: dict[str, set[str]] = {}
    for port, link in planned.items():
        bundles.setdefault(link.expected_box, set()).add(port)
    below = {peer for peer in bundles if _tier(peer) < _tier(box)}
    uplinks = {port for port, link in planned.items() if link.expected_box not in below}
    kept, taken = working - ports, working & ports

    def share(links: Collection[str]) -> float:
        return len(kept.intersection(links)) / max(len(links), 1)

    touched = {peer: share(bundles[peer]) for peer in sorted(bundles, key=natural) if bundles[peer] & taken}
    objections = []
    if uplinks & taken and share(uplinks) < floor:
        objections.append(
            f"{box} would keep {len(kept & uplinks)} of its {len(uplinks)} uplinks,"
            f" below min-capacity {floor:g}"
        )
    if cut_off := [peer for peer in touched if not touched[peer]]:
        objections.append(f"{ranges(cut_off)} would have no link left to {box}")
    if short := [peer for peer in touched if peer in below and 0 < touched[peer] < floor]:
        links = bundles[min(short, key=touched.__getitem__)]
        objections.append(
            f"{ranges(short)} would keep as few as {len(kept & links)} of {len(links)} links to {box},"
            f" below min-capacity {floor:g}"
        )
    return {
        "worst_pair_ratio": None,
        "box_ratio": share(planned),
        "worst_peer": min(touched, key=touched.__getitem__, default=None),
        "worst_peer_ratio": min(touched.values(), default=None),
        "min_capacity": floor,
        "objections": objections,
    }


def _tier(box: str) -> int:
    return TIER[Role(box.partition("-")[0])]
