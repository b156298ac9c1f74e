"""The operator's side of provisioning and replacement. Boxes call `listener` instead."""

from typing import Annotated, Any

from fastapi import Query, Request
from msgspec.structs import replace
from pydantic import BaseModel, Field

from ddcos.base.errors import Refused
from ddcos.fabric.plan.planner import Fabric
from ddcos.security.pki import Authority, Credential
from ddcos.security.users import UserRole
from ddcos.ztp.serials import checked_serial
from ddcos_controller.access.audit import audited
from ddcos_controller.api.access import Tel, This, Who, router
from ddcos_controller.api.hostnames import NamedBox
from ddcos_controller.api.jobs import ACCEPTED, answer
from ddcos_controller.api.listener import OwnListener, ZtpServer, address_of, tls_of
from ddcos_controller.provisioning import serials, settings
from ddcos_controller.provisioning.importing import import_list
from ddcos_controller.provisioning.registry import SerialName, ZtpListener
from ddcos_controller.provisioning.replacement import Replaced, ReplaceOrder
from ddcos_controller.provisioning.service_hold import waive
from ddcos_controller.provisioning.snippets import Server, reservations, snippet
from ddcos_controller.provisioning.status import ZtpStatus, ztp_status
from ddcos_controller.replica import Replica

routes = router("provisioning")

_Pem = Annotated[str, Field(max_length=65_536, description="PEM.")]
_Short = Annotated[str, Field(max_length=256)]
_Ahead = Annotated[bool, Query(description="Accept names that the intent does not have yet.")]
_TABLE = {"schema": {"type": "string", "format": "binary"}}
_TABLE_BODY = {
    "requestBody": {"required": True, "content": {"text/csv": _TABLE, "application/octet-stream": _TABLE}}
}


class SerialBody(BaseModel, extra="forbid"):
    serial: _Short


class Approval(SerialBody):
    name: _Short


class AuthorityBody(BaseModel, extra="forbid"):
    certificate: _Pem
    key: _Pem

    def authority(self) -> Authority:
        return Authority(
            Credential(self.certificate.encode(errors="replace"), self.key.encode(errors="replace"))
        )


class ListenerBody(AuthorityBody):
    listen: _Short = Field(description="ADDRESS:PORT, on every replica.")
    device_ca: _Pem


class ZtpSettings(BaseModel):
    listen: str | None
    url: str | None = Field(description="Where this replica listens for boxes.")
    problem: str | None
    ca: str | None = Field(description="What gNMI clients of provisioned boxes should trust, in PEM.")
    users: dict[str, UserRole]
    withheld: list[str] = Field(description="Restored users that no box has, and that new boxes do not get.")


class Done(BaseModel):
    dry_run: bool
    action: str


class Snippet(BaseModel):
    server: Server
    urls: list[str]
    text: str
    warnings: list[str] = Field(description="Of boxes whose planned address is not reserved.")


async def _refresh(replica: Replica, listening: ZtpServer) -> None:
    await replica.cache.refresh()
    await listening.settled()


async def _plan_of_names(replica: Replica, ahead: bool) -> Fabric | None:
    """The plan that a new name must be in, if there is one."""
    await replica.cache.sync()
    running = replica.revisions.running
    return running.plan if running and not ahead else None


@routes.get("/ztp/status")
async def get_ztp_status(replica: This, listening: OwnListener, telemetry: Tel) -> ZtpStatus:
    """Every planned box and every known serial, with what it waits for."""
    await _refresh(replica, listening)
    lagging = replica.revisions.state.lagging
    return ztp_status(replica.registry, telemetry.view, lagging, listening.url, listening.problem)


@routes.post("/ztp/import", openapi_extra=_TABLE_BODY)
async def import_serials(
    replica: This,
    caller: Who,
    request: Request,
    source: Annotated[str, Query(max_length=256, description="The file's name, for messages.")] = "serials",
    ahead: _Ahead = False,
    dry_run: bool = False,
    site: Annotated[str | None, Query(max_length=100, description="Of a list with several fabrics.")] = None,
) -> serials.Imported:
    """Takes a table with the columns `serial` and `name`, as CSV or xlsx: all of its boxes or none.

    The columns `hostname`, `rack`, `rack-unit` and `management-address` go into the intent, as a small edit.
    """
    data = await request.body()
    await replica.cache.sync()
    services = replica.registry, replica.revisions, replica.changes
    return await import_list(*services, caller, data, source, site, ahead, dry_run)


@routes.post("/ztp/approve")
async def approve_serial(
    replica: This, caller: Who, body: Approval, ahead: _Ahead = False, dry_run: bool = False
) -> serials.Imported:
    """Gives a serial a name that no box has taken."""
    plan = await _plan_of_names(replica, ahead)
    entry = SerialName(
        checked_serial(body.serial), serials.checked_name(replica.revisions.hostnames.slot(body.name), plan)
    )
    return await serials.approve(replica.registry, caller, entry, dry_run)


@routes.post("/ztp/forget")
async def forget_serial(replica: This, caller: Who, body: SerialBody, dry_run: bool = False) -> Done:
    """Clears a serial's refused claim; or drops a serial that no box has claimed."""
    action = await serials.forget(replica.registry, caller, checked_serial(body.serial), dry_run)
    return Done(dry_run=dry_run, action=action)


@routes.post("/ztp/release/{name}")
async def release_box(replica: This, caller: Who, name: NamedBox, dry_run: bool = False) -> Done:
    """Lets a new box into service although its cabling does not check out. Wrong links stay isolated."""
    name = serials.checked_name(name, None)
    await waive(replica.registry, caller, name, dry_run)
    return Done(dry_run=dry_run, action=f"let {name} into service")


@routes.post("/boxes/{name}/replace", response_model=Replaced, responses=ACCEPTED)
async def replace_box(
    replica: This,
    caller: Who,
    request: Request,
    name: NamedBox,
    body: SerialBody,
    dry_run: bool = False,
    allow_unreachable: bool = False,
    force: bool = False,
) -> Any:
    """Revokes the box that has this name, rotates the fabric key, and gives the name to the serial."""
    name = serials.checked_name(name, (await replica.changes.latest()).plan)
    serial = checked_serial(body.serial)
    order = ReplaceOrder(
        name=name, serial=serial, dry_run=dry_run, allow_unreachable=allow_unreachable, force=force
    )
    summary = f"replace {name} with serial {serial}" + " (dry run)" * dry_run
    job = await replica.jobs.submit(caller, "replace", summary, order.model_dump())
    return await answer(replica, request, job)


@routes.get("/ztp/dhcp")
async def get_dhcp_snippet(
    replica: This,
    listening: OwnListener,
    server: Server,
    url: Annotated[
        list[str] | None, Query(description="One for each replica; by default this one's.")
    ] = None,
) -> Snippet:
    await _refresh(replica, listening)
    urls = url or ([listening.url] if listening.url else [])
    if not urls:
        raise Refused("the controller does not listen for boxes; run 'ddcos ztp serve' first, or give --url")
    running, registry = replica.revisions.running, replica.registry
    known = {entry.name: entry.serial for entry in registry.listed.values()} | registry.holders()
    reserved, warnings = reservations(running.plan if running else None, known)
    return Snippet(server=server, urls=urls, text=snippet(server, urls, reserved), warnings=warnings)


@routes.get("/ztp/settings")
async def get_ztp_settings(replica: This, listening: OwnListener) -> ZtpSettings:
    await _refresh(replica, listening)
    stored = replica.registry.settings
    return ZtpSettings(
        listen=stored.listener.listen if stored.listener else None,
        url=listening.url,
        problem=listening.problem,
        ca=stored.ca[0] if stored.ca else None,
        users={user.name: user.role for user in stored.users},
        withheld=list(stored.withheld),
    )


async def _set_listener(
    replica: Replica, listening: ZtpServer, caller: Who, listener: ZtpListener | None, dry_run: bool
) -> Done:
    registry = replica.registry
    action = f"listen for boxes on {listener.listen}" if listener else "stop listening for boxes"
    async with registry.editing():
        before = registry.settings.listener
        if not dry_run and listener != before:
            await settings.authority(registry)
            await registry.write(settings=replace(registry.settings, listener=listener))
            await listening.settled()
            if problem := listening.problem:
                await registry.write(settings=replace(registry.settings, listener=before))
                raise Refused(f"{problem}; choose another --listen")
            await registry.write(audited(caller, action))
    return Done(dry_run=dry_run, action=action)


@routes.put("/ztp/listener")
async def put_ztp_listener(
    replica: This, listening: OwnListener, caller: Who, body: ListenerBody, dry_run: bool = False
) -> Done:
    """Makes every replica listen for boxes that have a certificate from the device CA."""
    listener = ZtpListener(**body.model_dump())
    address_of(listener)
    tls_of(listener, replica.folder)
    return await _set_listener(replica, listening, caller, listener, dry_run)


@routes.delete("/ztp/listener")
async def delete_ztp_listener(
    replica: This, listening: OwnListener, caller: Who, dry_run: bool = False
) -> Done:
    return await _set_listener(replica, listening, caller, None, dry_run)


@routes.put("/ztp/ca")
async def put_ztp_ca(
    replica: This,
    caller: Who,
    body: AuthorityBody,
    replace_all: Annotated[
        bool, Query(description="Also replace the CAs that were given for renewals.")
    ] = False,
    dry_run: bool = False,
) -> Done:
    """Signs and renews the boxes' certificates with the site's own CA. Boxes move to it from the last one."""
    replaces = await settings.set_authority(replica.registry, caller, body.authority(), replace_all, dry_run)
    moving = ", and move the boxes of the old one to it" * replaces
    return Done(dry_run=dry_run, action=f"sign and renew the certificates of boxes with this CA{moving}")
