"""Operations that look at the virtual hardware itself, whatever agents and controller may say."""

import asyncio
import statistics
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from ddcos.base.errors import Refused
from ddcos.base.wording import natural
from ddcos.fabric.plan.destinations import find_pairs
from ddcos.platform.port_names import FabricLayout
from ddcos.sdk import fib
from ddcos.sdk.tables import INBAND_VOQS
from ddcos_lab.control.server import LabCaller
from ddcos_lab.hardware.fabric.links import members
from ddcos_lab.hardware.hosts.ping import Exits, PingResult
from ddcos_lab.hardware.hosts.ping import ping as send_pings
from ddcos_lab.runtime.lab import Lab


async def wait(lab: Lab, caller: LabCaller, timeout_s: float) -> dict[str, Any]:
    caller.report("Waiting for the fabric to settle", 0, 0)
    try:
        await asyncio.wait_for(lab.settle(), timeout_s)
    except TimeoutError:
        busy = [name for name, agent in list(lab.agents.items()) if await agent.busy()]
        raise Refused(
            f"the fabric has not settled after {timeout_s:g} s; still busy: "
            f"{', '.join(busy[:8]) or 'the hardware'}. Try a longer --timeout, or see 'ddcos status'"
        ) from None
    taken_s = max(0.0, lab.rack.last_write_at - lab.rack.last_fault_at)
    return {"convergence_s": taken_s, "simulated": True, "learning_chips": lab.rack.learning}


async def tables(lab: Lab, caller: LabCaller, boxes: list[str]) -> dict[str, Any]:
    """Of a box that is named by a chip or by fabric ports, the spray sets show only those links."""
    named = lab.hardware.names.select(boxes)
    names = named.boxes_touched or list(lab.agents)

    @cache
    def ports(layout: FabricLayout, links: tuple[int, ...]) -> list[str]:
        """From each chip's share of a box's links."""
        numbers = (layout.box_link(n, link) for n, own in enumerate(links, 1) for link in members(own))
        return [layout.name(link) for link in sorted(numbers)]

    found = {}
    for done, name in enumerate(names):
        caller.report("Reading the chips", done, len(names))
        box = lab.rack.boxes[name]
        sprays, tables = [chip.reachability() for chip in box.chips], box.chips[0].tables
        blocks = tables.system_ports.values()
        only = {end.port for end in named.fabric_ports if end.box == name and name not in named.boxes}
        reach = {
            lab.fabric.ids.box_name(ncp): ports(box.platform.layout, tuple(own.get(ncp, 0) for own in sprays))
            for ncp in sorted({ncp for own in sprays for ncp in own})
        }
        if only:
            reach = {ncp: own for ncp, links in reach.items() if (own := [n for n in links if n in only])}
        found[name] = {
            "powered": box.powered,
            "chips": [{"chip": chip.number, "powered": chip.powered} for chip in box.chips],
            "reachability": reach,
            "system_ports": sum(map(len, blocks)),
            "inband_ports": len(tables.inband_ports),
            "voqs": sum(port.voqs for block in blocks for port in block)
            + INBAND_VOQS * len(tables.inband_ports),
            "neighbors": sum(map(len, tables.neighbors.values())),
            "routes": fib.count(tables.fib),
            "next_hops": len(tables.next_hops),
            "next_hop_groups": len(tables.next_hop_groups),
            "writes": sum(chip.writes for chip in box.chips),
            "drops": dict(sum((Counter(chip.read_counters().drops) for chip in box.chips), Counter())),
        }
        await asyncio.sleep(0)
    return found


async def ping(
    lab: Lab, caller: LabCaller, source: str, destination: str, version: int | None = None, **options: Any
) -> dict[str, Any]:
    rack, results, pairs = lab.rack, [], []
    wires = [wire for chip in rack.chips.values() for wire in chip.wires.values()]
    for sender, address, meant in find_pairs(lab.fabric, lab.fabric.names, source, destination, version == 6):
        caller.report(f"Pinging {address}", 0, 0)
        exits = Exits(wires, rack.host(meant.endpoint).wire if meant else None)
        result = await caller.attend(send_pings(rack.host(sender.endpoint), address, exits=exits, **options))
        results.append(result)
        pairs.append(
            {
                "source": str(sender.endpoint),
                "address": address,
                "destination": meant and str(meant.endpoint),
                "ends_at": {f"{wire.chip.name}:{wire.name}": count for wire, count in exits.requests.items()},
                **_totals([result]),
            }
        )
    return {**_totals(results), "pairs": pairs, "simulated": True}


def _totals(results: Sequence[PingResult]) -> dict[str, Any]:
    times = [each for result in results for each in result.round_trips_s]
    cells: Counter[str] = Counter()
    for result in results:
        cells.update(result.cells)
    return {
        "sent": sum(result.sent for result in results),
        "received": sum(result.received for result in results),
        "cells": dict(sorted(cells.items(), key=lambda item: natural(item[0]))),
        "median_round_trip_us": statistics.median(times) * 1e6 if times else None,
    }
