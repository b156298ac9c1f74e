"""The inventory, and the certificates that it rests on. Credentials go in and never come out."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Body, Request
from pydantic import BaseModel, Field

from ddcos.fabric.plan.nameplates import Nameplate
from ddcos.platform.ids import Role, Slot
from ddcos.security.certificates import Certificate
from ddcos_controller.access.tokens import Caller
from ddcos_controller.api.access import This, Who, router
from ddcos_controller.api.hostnames import NamedBox, hostnames_of
from ddcos_controller.api.ztp import AuthorityBody, Done
from ddcos_controller.inventory import BoxAddress, InventoryEntry, in_order
from ddcos_controller.replica import Replica
from ddcos_controller.rollout.wording import as_selectors

routes = router("inventory")

_MAX_BOXES = 4096


class Box(InventoryEntry):
    pass  # the name of an entry's schema in the API


class ListedBox(BoxAddress):
    name: str
    role: Role
    in_intent: bool
    revision: int = Field(description="The revision that it is known to hold; 0 for none.")
    hostname: str
    rack: str | None
    rack_unit: int | None
    management_address: str | None = Field(description="As planned; `host` is where the box is reached.")


class InventoryChange(BaseModel):
    changed: list[str]


def _listed(replica: Replica, name: str) -> ListedBox:
    current, slot = replica.revisions.current, Slot.parse(name)
    address = replica.inventory.box(name).model_dump(include=set(BoxAddress.model_fields))
    in_intent = current is not None and name in current.plan.boxes
    state = replica.revisions.state
    revision = state.lagging.get(name, state.current if in_intent else 0)
    assert slot, "the inventory takes only box names"
    plate = current.plan.topology.nameplates[name] if current else Nameplate()
    known: dict[str, Any] = plate._asdict() | {"hostname": plate.hostname or name} | address
    return ListedBox(name=name, role=slot.role, in_intent=in_intent, revision=revision, **known)


async def _put(replica: Replica, caller: Caller, boxes: dict[str, Box]) -> InventoryChange:
    entries = {name: InventoryEntry.model_construct(**dict(box)) for name, box in boxes.items()}
    if changed := await replica.inventory.put(entries):
        serial = f"serial {boxes[changed[0]].serial}" if len(changed) == 1 else ""
        await replica.audit.record(caller, f"register {as_selectors(changed)}", "ok", serial)
    return InventoryChange(changed=changed)


@routes.get("/hostnames")
async def list_hostnames(request: Request) -> dict[str, str]:
    """By slot, for the boxes that have one."""
    return dict(hostnames_of(request).by_slot)


@routes.get("/boxes")
async def list_boxes(replica: This) -> list[ListedBox]:
    await replica.cache.refresh()
    return [_listed(replica, name) for name in in_order(replica.inventory.boxes)]


@routes.put("/boxes")
async def put_boxes(
    replica: This,
    caller: Who,
    request: Request,
    boxes: Annotated[dict[str, Box], Body(max_length=_MAX_BOXES)],
) -> InventoryChange:
    """Adds or replaces many boxes, by name. Others stay."""
    slot = hostnames_of(request).slot
    return await _put(replica, caller, {slot(name): box for name, box in boxes.items()})


@routes.get("/boxes/{name}")
async def get_box(replica: This, name: NamedBox) -> ListedBox:
    await replica.cache.refresh()
    return _listed(replica, name)


@routes.put("/boxes/{name}")
async def put_box(replica: This, caller: Who, name: NamedBox, box: Box) -> InventoryChange:
    """Adds or replaces a box. If the intent names it and it is blank, it is configured at once."""
    return await _put(replica, caller, {name: box})


@routes.delete("/boxes/{name}")
async def delete_box(replica: This, caller: Who, name: NamedBox) -> InventoryChange:
    """Forgets how to reach a box. Its configuration stays; drop it from the intent first to withdraw it."""
    await replica.inventory.remove(name)
    await replica.audit.record(caller, f"unregister {name}")
    return InventoryChange(changed=[name])


class ListedCertificate(BaseModel):
    resource: str = Field(description="A box, or `controller`.")
    use: str
    expires: datetime | None = Field(description="None if it never does.")
    renews: bool = Field(description="Whether the controller has its CA, and so renews it.")


class ListedCertificates(BaseModel):
    certificates: list[ListedCertificate]
    on_former_ca: list[str] = Field(description="Boxes that have yet to move from a CA that was replaced.")
    unknown: list[str] = Field(description="Boxes that have not answered since this replica started.")
    ca: str = Field(description="What a client of every box's gNMI and `/metrics` should trust, in PEM.")


@routes.get("/certificates")
async def list_certificates(replica: This) -> ListedCertificates:
    """As this replica last saw them."""
    await replica.cache.refresh()
    entries, own = replica.inventory.boxes, replica.certificates.own
    rows = [
        ListedCertificate(
            resource=each.resource,
            use=each.use,
            expires=None if each.certificate.lasting else each.certificate.expires,
            renews=each.renews,
        )
        for each in replica.certificates.expiries()
    ]
    trusted = [authority.certificate for authority in own.authorities]
    for text in dict.fromkeys(entry.ca for entry in entries.values()):
        # A pinned certificate changes when it is renewed, so its CA stands for it.
        trusted += [
            each.pem
            for each in Certificate.all_in(text)
            if not own.issuer_of(each) and not any(a.is_in(each) for a in own.authorities if a.intermediates)
        ]
    return ListedCertificates(
        certificates=rows,
        on_former_ca=replica.certificates.not_moved(),
        unknown=in_order(entries.keys() - {row.resource for row in rows}),
        ca=b"".join(dict.fromkeys(trusted)).decode(),
    )


@routes.put("/certificates/cas")
async def put_renewing_ca(replica: This, caller: Who, body: AuthorityBody, dry_run: bool = False) -> Done:
    """Gives the controller a CA, with which it renews the certificates that this CA has signed."""
    await replica.certificates.own.renew_with(caller, body.authority(), dry_run)
    return Done(dry_run=dry_run, action="renew the certificates that this CA has signed")


@routes.delete("/certificates/cas")
async def delete_renewing_cas(replica: This, caller: Who, dry_run: bool = False) -> Done:
    """The CA of provisioning stays."""
    await replica.certificates.own.renew_with(caller, None, dry_run)
    return Done(dry_run=dry_run, action="forget the CAs that were given for renewals")
