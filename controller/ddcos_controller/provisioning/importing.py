"""`ztp import`: a list's serials go to the registry, and its other columns into the intent."""

import asyncio
from functools import partial

from ddcos.base.errors import BadInput
from ddcos.documents.problems import Malformed
from ddcos_controller.access.tokens import Caller
from ddcos_controller.intent.box_edits import plate_entry, with_plates
from ddcos_controller.intent.edits import Edited
from ddcos_controller.intent.revisions import Revision, Revisions
from ddcos_controller.inventory import in_order
from ddcos_controller.provisioning.listed_plates import new_plates
from ddcos_controller.provisioning.registry import Registry
from ddcos_controller.provisioning.serial_lists import own_rows, read_serials
from ddcos_controller.provisioning.serials import Imported, import_serials
from ddcos_controller.rollout.changes import ChangeQueue
from ddcos_controller.rollout.outcome import Options


async def import_list(
    registry: Registry,
    revisions: Revisions,
    changes: ChangeQueue,
    caller: Caller,
    data: bytes,
    source: str,
    site: str | None,
    ahead: bool,
    dry_run: bool,
) -> Imported:
    """The intent changes first, so that a box which is waiting to claim gets its host name at once."""
    plan = revisions.running.plan if revisions.running else None
    required = None if ahead else plan
    listed = own_rows(
        await asyncio.to_thread(read_serials, data, source, revisions.hostnames), source, required, site
    )
    store = partial(import_serials, registry, caller, listed.rows, source, required)
    await store(dry_run=True)
    plates, warnings = new_plates(listed, plan)

    def edit(current: Revision) -> Edited:
        entries = [plate_entry(box, field) for box, fields in plates.items() for field in fields]
        return Edited(with_plates(current.document, plates), entries)

    if plates:
        # The boxes of a list are mostly not there yet. They get the change when they are.
        options = Options(dry_run=dry_run, allow_unreachable=True)
        try:
            await changes.edit(caller, f"import names from {source}", edit, options)
        except Malformed as problem:
            raise BadInput(f"{source}: {problem.reason}") from None
    imported = await store(dry_run=dry_run)
    return imported.model_copy(update={"described": in_order(plates), "warnings": listed.warnings + warnings})
