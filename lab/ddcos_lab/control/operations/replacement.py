"""The operation that swaps a box for a blank one."""

from ddcos.base.errors import Refused
from ddcos.ztp.serials import checked_serial, serial_key
from ddcos_lab.control.server import LabCaller
from ddcos_lab.runtime.lab import Lab
from ddcos_lab.state.folder import BoxRecord


async def replace(lab: Lab, caller: LabCaller, box: str, serial: str, dry_run: bool) -> list[str]:
    name, serial = lab.hardware.names.box(box).name, checked_serial(serial)
    for other, record in lab.record.boxes.items():
        if other != name and serial_key(record.serial) == serial_key(serial):
            raise Refused(f"{other} has the serial {record.serial}; give the new box another")
    action = f"put a blank box with serial {serial} in the place of {name}"
    if dry_run:
        return [action]
    async with lab.changing():
        await lab.stop_box(name)
        del lab.agents[name]
        lab.provisioning.take_out(name, lab.record.boxes[name].serial)
        lab.provisioning.manufacture(name, serial, spare=True)
        lab.record.boxes[name] = BoxRecord(serial)
        lab.folder.save(lab.record)
        lab.rack.replace_box(name, serial)
        await lab.start_agent(name)
        lab.agents = {each: lab.agents[each] for each in lab.hardware.boxes if each in lab.agents}
    if name in lab.unmanaged:
        return [f"{action}; it waits for its management network"]
    caller.report(f"Booting serial {serial}", 0, 0)
    return [f"{action}; {await lab.provisioning.await_rest(serial)}"]
