"""`port`, `tenant` and `route`: small edits of the intent, with no file."""

from typing import Annotated, Any

from typer import Argument, Option, Typer

from ddcos.base.errors import BadInput
from ddcos.cli.terminal import DryRunFlag, JsonFlag, print_listing
from ddcos_controller.cli.client import connect
from ddcos_controller.cli.outcome import AllowUnreachableFlag, ConfirmOption, print_outcome

port = Typer(help="Change a port's settings.\n\nExample: ddcos port set ncp-1-1:eth1 mtu=4200")
tenant = Typer(help="List, set and remove tenants.\n\nExample: ddcos tenant set red 'ncp-1-1:eth[1-8]'")
route = Typer(
    help="List, set and remove static routes.\n\nExample: ddcos route set 10.99.0.0/24 ncp-1-1:eth1"
)

_Name = Annotated[str, Argument(metavar="NAME")]
_Prefix = Annotated[str, Argument(metavar="PREFIX")]
_Tenant = Annotated[str | None, Option("--tenant", help="The routing table.")]


def _edit(method: str, path: str, body: object, as_json: bool, **query: object) -> None:
    print_outcome(connect().send(method, path, body, **query), as_json)


@port.command("set")
def set_port(
    end: Annotated[
        str, Argument(metavar="END", help="Ports, NCPs, servers or NICs, with ranges if you like.")
    ],
    settings: Annotated[
        list[str], Argument(metavar="KEY=VALUE", help="Keys as under 'ports'; KEY= removes.")
    ],
    confirm_s: ConfirmOption = None,
    force: Annotated[
        bool, Option("--force", help="Shut fabric ports even below the capacity floor.")
    ] = False,
    allow_unreachable: AllowUnreachableFlag = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Set speed, breakout, enabled, description, mtu, cable-length-m, host, ipv4, ipv6 or a pool.

    Example: ddcos port set ncp-1-1:eth1 speed=100g description='storage row B'
    """
    if bare := [each for each in settings if "=" not in each]:
        raise BadInput(f"'{bare[0]}' is not KEY=VALUE; write, for example, mtu=4200")
    body = {key: value or None for key, _, value in (each.partition("=") for each in settings)}
    how = {"dry_run": dry_run, "confirm_s": confirm_s, "force": force, "allow_unreachable": allow_unreachable}
    _edit("PATCH", f"ports/{end}", body, as_json, **how)


@tenant.command("list")
def list_tenants(as_json: JsonFlag = False) -> None:
    """List the tenants and their ports.

    Example: ddcos tenant list
    """
    tenants = connect().get("tenants")
    print_listing(tenants, as_json, ["tenant", "ports", "uses"], _tenant_row)


def _tenant_row(each: dict[str, Any]) -> list[object]:
    return [each["name"], " ".join([*each["ports"], *each.get("hosts", ())]), " ".join(each.get("uses", ()))]


@tenant.command("set")
def set_tenant(
    name: _Name,
    ports: Annotated[list[str] | None, Argument(metavar="END")] = None,
    hosts: Annotated[list[str] | None, Option("--hosts", help="Every port of these hosts.")] = None,
    uses: Annotated[
        list[str] | None,
        Option("--uses", metavar="TENANT", help="A tenant that it reaches, 'default' or 'none'; repeatable."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Go on in spite of what a dry run objects to.")] = False,
    allow_unreachable: AllowUnreachableFlag = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Create a tenant, or replace its ports or the tenants that it uses.

    With only --uses, its ports stay. Without --uses, what it uses stays.

    Example: ddcos tenant set red --hosts 'gpu-[001-064]' --uses storage
    """
    body = {"ports": ports or [], "hosts": hosts or []} if ports or hosts or not uses else {}
    if uses:
        names = [each.strip() for given in uses for each in given.split(",")]
        body["uses"] = [] if names == ["none"] else names
    how = {"dry_run": dry_run, "allow_unreachable": allow_unreachable, "force": force}
    _edit("PUT", f"tenants/{name}", body, as_json, **how)


@tenant.command("remove")
def remove_tenant(
    name: _Name,
    allow_unreachable: AllowUnreachableFlag = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Remove a tenant and its routes; its ports return to the default routing table.

    Example: ddcos tenant remove red
    """
    _edit("DELETE", f"tenants/{name}", None, as_json, dry_run=dry_run, allow_unreachable=allow_unreachable)


@route.command("list")
def list_routes(as_json: JsonFlag = False) -> None:
    """List the intent's static routes.

    Example: ddcos route list
    """
    print_listing(connect().get("routes"), as_json, ["prefix", "tenant", "via", "next hop"], _route_row)


def _route_row(each: dict[str, Any]) -> list[object]:
    return [each["prefix"], each.get("tenant"), " ".join(each["via"]) or "(drop)", each.get("next-hop")]


@route.command("set")
def set_route(
    prefix: _Prefix,
    via: Annotated[
        list[str] | None, Argument(metavar="END", help="The ports whose hosts are the next hops.")
    ] = None,
    table: _Tenant = None,
    next_hop: Annotated[
        str | None, Option(metavar="ADDRESS", help="In the one port's subnet, in place of its host's.")
    ] = None,
    drop: Annotated[bool, Option("--drop", help="Discard the prefix's packets; name no port.")] = False,
    allow_unreachable: AllowUnreachableFlag = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Create a static route, or replace its next hops.

    Example: ddcos route set 10.99.0.0/24 ncp-1-1:eth1 ncp-1-2:eth1

    Example: ddcos route set 10.98.0.0/16 --drop
    """
    if bool(via) == drop or (drop and next_hop):
        raise BadInput("name the ports that the route leaves by, or else give --drop alone")
    body = {"via": via or [], "tenant": table, "next-hop": next_hop, "drop": drop}
    _edit("PUT", f"routes/{prefix}", body, as_json, dry_run=dry_run, allow_unreachable=allow_unreachable)


@route.command("remove")
def remove_route(
    prefix: _Prefix,
    table: _Tenant = None,
    allow_unreachable: AllowUnreachableFlag = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Remove a static route.

    Example: ddcos route remove 10.99.0.0/24 --tenant red
    """
    how = {"tenant": table, "dry_run": dry_run, "allow_unreachable": allow_unreachable}
    _edit("DELETE", f"routes/{prefix}", None, as_json, **how)
