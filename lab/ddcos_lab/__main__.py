"""The lab's process. `lab up` gives it its options on standard input and reads its progress.

It ends when that input closes, unless the line `detach` came first.
"""

import asyncio
import contextlib
import logging
import os
import resource
import signal
import sys

import msgspec

from ddcos.base.errors import Refused
from ddcos.base.garbage import keep_collecting
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.growth import incompatibility
from ddcos.fabric.plan.planner import Fabric
from ddcos.labfolder import INVENTORY_FILE, lab_folder
from ddcos.security.passwords import new_password
from ddcos_lab.control import server as control_server
from ddcos_lab.control.client import CONTROL_FILE
from ddcos_lab.control.operations import OPERATIONS, bound
from ddcos_lab.control.server import LabCaller
from ddcos_lab.runtime import gc_tuning
from ddcos_lab.runtime.lab import Lab, select_boxes
from ddcos_lab.runtime.platforms import install_platforms
from ddcos_lab.state.default import default_fabric
from ddcos_lab.state.folder import FORMAT, LabFolder, LabRecord
from ddcos_lab.state.options import LabOptions

_FILES_PER_BOX = 10
_SPARE_FILES = 200


def _choose_record(folder: LabFolder, options: LabOptions, caller: LabCaller) -> LabRecord:
    """Resumes the folder's lab if the intent is the same fabric, perhaps changed; else starts a new one."""
    record = folder.load()
    intent = options.intent or (record.intent if record else default_fabric().intent.document())
    fabric = Fabric(parse_intent(intent))
    select_boxes(fabric, options.own_process)
    _raise_file_limit(len(fabric.boxes))
    if record is not None:
        old = Fabric(parse_intent(record.intent))
        if (
            old.name == fabric.name
            and old.boxes.keys() <= fabric.boxes.keys()
            and not incompatibility(old, fabric)
        ):
            record.applied &= record.intent == intent
            record.intent = intent
            return record
        kept = folder.set_aside(old.name)
        caller.send(note=f"The folder held another fabric, '{old.name}'. It is kept in {kept}.")
    return LabRecord(FORMAT, intent, new_password())


def _raise_file_limit(boxes: int) -> None:
    needed = boxes * _FILES_PER_BOX + _SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS reports no hard limit, yet refuses large values.
    for wanted in (65536 if hard == resource.RLIM_INFINITY else hard, needed):
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(wanted, soft), hard))
            if max(wanted, soft) >= needed:
                return
    raise Refused(f"{boxes} boxes need {needed} open files, but the limit is {hard}; raise 'ulimit -Hn'")


async def _end_with_parent(parent: asyncio.StreamReader, ended: asyncio.Event) -> None:
    if await parent.readline() != b"detach\n":
        ended.set()


async def _run() -> None:
    loop = asyncio.get_running_loop()
    parent = asyncio.StreamReader(limit=1 << 26)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(parent), sys.stdin)
    options = msgspec.json.decode(await parent.readline(), type=LabOptions)
    ended = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, ended.set)

    def tell(line: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):
            os.write(1, line)

    caller = LabCaller(tell, lambda: True)

    async def bring_up(stack: contextlib.AsyncExitStack) -> dict[str, object]:
        folder = LabFolder(lab_folder())
        for name in (INVENTORY_FILE, CONTROL_FILE):
            (folder.path / name).unlink(missing_ok=True)
        lab = Lab(folder, _choose_record(folder, options, caller), options, ended)
        stack.push_async_callback(lab.stop)
        install_platforms(folder.path / "platforms", lab.hardware.intent.platforms)
        operations = bound(lab, OPERATIONS)
        stack.callback((await control_server.listen(folder.path, operations)).close)
        await lab.start(caller.report, lambda text: caller.send(note=text))
        gc_tuning.resume()
        return lab.summary()

    async def start(stack: contextlib.AsyncExitStack) -> None:
        if not await caller.answer(bring_up(stack)):
            ended.set()

    async with contextlib.AsyncExitStack() as stack:
        tasks = [loop.create_task(start(stack)), loop.create_task(_end_with_parent(parent, ended))]
        tasks.append(loop.create_task(keep_collecting()))
        await ended.wait()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    # Threads that still wait on the controller, and freeing 648 boxes, would only delay the end.
    os._exit(0)


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(name)s: %(message)s")
    os.umask(0o077)
    gc_tuning.hold_off()
    asyncio.run(_run())
