"""A box's `/ietf-system:system`: its own names, and the intent's `system`."""

from typing import Any

from ddcos.fabric.plan.planner import Fabric

SYSTEM = "ietf-system:system"


def system(fabric: Fabric, box: str) -> dict[str, Any]:
    """Only what the intent sets: the rest is the operator's, and an older release may not know it."""
    plate = fabric.topology.nameplates[box]
    members = {
        "hostname": plate.hostname,
        "location": plate.location,
    }
    return {name: value for name, value in members.items() if value}
