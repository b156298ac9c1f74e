"""The inventory. Credentials go in and never come out."""

from typing import Annotated

from fastapi import Body, Path
from pydantic import BaseModel, Field

from ddcos.fabric.ids import Role, Slot
from ddcos_controller.api.access import Ctl, Who, router
from ddcos_controller.controller import Controller
from ddcos_controller.inventory import Box, BoxAddress, in_order
from ddcos_controller.rollout.wording import as_selectors
from ddcos_controller.tokens import Caller

routes = router("inventory")

_MAX_BOXES = 4096
_Name = Annotated[str, Path(max_length=64, examples=["ncp-1-1"])]


class ListedBox(BoxAddress):
    name: str
    role: Role
    in_intent: bool
    revision: int = Field(description="The revision that it is known to hold; 0 for none.")


class InventoryChange(BaseModel):
    changed: list[str]


def _listed(controller: Controller, name: str) -> ListedBox:
    current, slot = controller.revisions.current, Slot.parse(name)
    address = controller.inventory.box(name).model_dump(include=set(BoxAddress.model_fields))
    in_intent = current is not None and name in current.plan.boxes
    ledger = controller.revisions.ledger
    revision = ledger.lagging.get(name, ledger.current if in_intent else 0)
    assert slot, "the inventory takes only box names"
    return ListedBox(name=name, role=slot.role, in_intent=in_intent, revision=revision, **address)


async def _put(controller: Controller, caller: Caller, boxes: dict[str, Box]) -> InventoryChange:
    if changed := await controller.inventory.put(boxes):
        serial = f"serial {boxes[changed[0]].serial}" if len(changed) == 1 else ""
        await controller.audit.record(caller, f"register {as_selectors(changed)}", "ok", serial)
    return InventoryChange(changed=changed)


@routes.get("/boxes")
async def list_boxes(controller: Ctl) -> list[ListedBox]:
    await controller.mirror.refresh()
    return [_listed(controller, name) for name in in_order(controller.inventory.boxes)]


@routes.put("/boxes")
async def put_boxes(
    controller: Ctl, caller: Who, boxes: Annotated[dict[str, Box], Body(max_length=_MAX_BOXES)]
) -> InventoryChange:
    """Adds or replaces many boxes, by name. Others stay."""
    return await _put(controller, caller, boxes)


@routes.get("/boxes/{name}")
async def get_box(controller: Ctl, name: _Name) -> ListedBox:
    await controller.mirror.refresh()
    return _listed(controller, name)


@routes.put("/boxes/{name}")
async def put_box(controller: Ctl, caller: Who, name: _Name, box: Box) -> InventoryChange:
    """Adds or replaces a box. If the intent names it and it is blank, it is configured at once."""
    return await _put(controller, caller, {name: box})


@routes.delete("/boxes/{name}")
async def delete_box(controller: Ctl, caller: Who, name: _Name) -> InventoryChange:
    """Forgets how to reach a box. Its configuration stays; drop it from the intent first to withdraw it."""
    await controller.inventory.remove(name)
    await controller.audit.record(caller, f"unregister {name}")
    return InventoryChange(changed=[name])
