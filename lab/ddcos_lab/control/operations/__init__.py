"""What `lab` commands ask of the lab's process. Each operation takes the lab, its caller and arguments."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ddcos_lab.control.operations import (
    faults,
    growth,
    hosts,
    inspection,
    peers,
    processes,
    replacement,
    snapshot,
    traffic,
)
from ddcos_lab.control.server import LabCaller, Operation
from ddcos_lab.runtime.lab import Lab

OPERATIONS: dict[str, Operation] = {
    "wait": inspection.wait,
    "tables": inspection.tables,
    "snapshot": snapshot.snapshot,
    "ping": inspection.ping,
    "attach": hosts.attach,
    "capture": hosts.capture,
    "announce": peers.announce,
    "flow": traffic.flow,
    "traffic-start": traffic.start,
    "traffic-stop": traffic.stop,
    "traffic-show": traffic.show,
    "cut": faults.cut,
    "mend": faults.mend,
    "swap": faults.swap,
    "plug": growth.plug,
    "unplug": growth.unplug,
    "add": growth.add,
    "remove": growth.remove,
    "errors": faults.errors,
    "age": faults.age,
    "lose": faults.lose,
    "storm": faults.storm,
    "corrupt": faults.corrupt,
    "power": processes.power,
    "replace": replacement.replace,
    "agent": processes.agent,
    "management": processes.management,
    "controller": processes.controller,
    "down": processes.down,
}

_WITHOUT_NAMES = frozenset({"controller", "down", "traffic-stop"})


def bound(lab: Lab, operations: Mapping[str, Operation]) -> dict[str, Operation]:
    """Each begins by following the intent in force, so that it knows the names that the controller does."""

    async def run(name: str, caller: LabCaller, /, **arguments: Any) -> Any:
        if name not in _WITHOUT_NAMES:
            await lab.follow_intent()
        return await operations[name](lab, caller, **arguments)

    return {name: partial(run, name) for name in operations}
