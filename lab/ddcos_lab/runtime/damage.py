"""What a lab that is resumed has lost. Nothing is made again unless `lab up --repair` asks for it."""

from collections.abc import Iterator

from ddcos.base.errors import BadInput
from ddcos_agent.folder import StateFolder
from ddcos_agent.repair import repair
from ddcos_lab.runtime.provisioning import LabProvisioning
from ddcos_lab.state.credentials import LabCredentials
from ddcos_lab.state.folder import LabFolder, LabRecord

REMEDY = "restore it from a copy, or run 'ddcos lab up --repair', which sets damaged files aside and goes on"


def require_folders(folder: LabFolder, record: LabRecord) -> None:
    """Of every part that has served before. Each part checks the files in its own."""
    for name, box in record.boxes.items():
        if box.netconf_port and not StateFolder(folder.box(name)).prepared:
            raise BadInput(
                f"{folder.box(name)} is missing or empty, though that box has run before; {REMEDY}"
            )
    if record.controller_port and not any(folder.controller.glob("*")):
        raise BadInput(f"{folder.controller} is missing or empty, though it has run before; {REMEDY}")


def repair_boxes(
    folder: LabFolder, record: LabRecord, credentials: LabCredentials, provisioning: LabProvisioning
) -> Iterator[str]:
    """Yields a note for each box that needed it. A controller with no folder gets the lab's intent again."""
    if record.controller_port and not any(folder.controller.glob("*")):
        record.applied = False
        yield "The controller starts empty, and is given the intent that the lab was built for."
    for name in record.boxes:
        if provisioning.boots_blank(name):
            state = StateFolder(folder.box(name))
            done = list(repair(state)) if state.prepared else []
        else:
            done = list(credentials.repair_box(name))
        if done:
            yield f"{name}: {' '.join(done)}"


def any_starts_blank(folder: LabFolder, record: LabRecord) -> bool:
    """Among the boxes that have served before."""
    states = (StateFolder(folder.box(name)) for name, box in record.boxes.items() if box.netconf_port)
    return any(state.blank_start.exists() or not state.prepared for state in states)
