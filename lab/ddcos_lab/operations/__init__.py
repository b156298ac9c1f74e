"""What `lab` commands ask of the lab's process. Each operation takes the lab, its caller and arguments."""

from ddcos_lab.control_server import Operation
from ddcos_lab.operations import faults, inspection, parts

OPERATIONS: dict[str, Operation] = {
    "wait": inspection.wait,
    "tables": inspection.tables,
    "ping": inspection.ping,
    "cut": faults.cut,
    "mend": faults.mend,
    "swap": faults.swap,
    "errors": faults.errors,
    "storm": faults.storm,
    "corrupt": faults.corrupt,
    "power": parts.power,
    "agent": parts.agent,
    "management": parts.management,
    "controller": parts.controller,
    "down": parts.down,
}
