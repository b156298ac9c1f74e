"""Hands the running fabric's tables to the traffic simulator."""

from typing import Any

import msgspec

from ddcos_lab.control.server import LabCaller
from ddcos_lab.runtime.lab import Lab
from ddcos_lab.sim.snapshot import read_snapshot


async def snapshot(lab: Lab, caller: LabCaller) -> dict[str, Any]:
    caller.report("Reading the chips", 0, 0)
    return {"snapshot": msgspec.json.encode(read_snapshot(lab.rack, lab.fabric)).decode()}
