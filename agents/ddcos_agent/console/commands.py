"""The console's commands. Each reads and changes its box as `--direct` does, and prints as `ddcos` does."""

import io
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Annotated

import yaml
from typer import Argument, Context, Option

from ddcos.base.durations import parse_since
from ddcos.base.errors import BadInput, DdcosError
from ddcos.base.wording import quoted, suggest
from ddcos.cli.parsers import parser_for
from ddcos.cli.terminal import DryRunFlag, JsonFlag, hostnames, print_json, say
from ddcos.direct.drain import drain_box
from ddcos.direct.names import OwnNames
from ddcos.direct.ports import print_port_change, set_ports
from ddcos.direct.report import print_drain, print_result
from ddcos.direct.status import box_status, print_status
from ddcos.events import Severity
from ddcos.gnmi.client import GnmiClient
from ddcos.views import log_options
from ddcos.views.bundle import Archive, box_files, running_configuration
from ddcos.views.catalogue import VIEWS
from ddcos.views.columns import print_view
from ddcos.views.log import EventFilter
from ddcos.views.log import log as read_log
from ddcos.views.narrowing import RouteFilter, RowFilter
from ddcos.views.route_options import Prefix, UnusedPaths, check_route_options
from ddcos.views.rows import Row, Shown
from ddcos.views.source import Source

CONFIGURATION = "running-config"
SHOWN = (*VIEWS, CONFIGURATION)

_Ports = Annotated[
    list[str] | None, Argument(metavar="PORT", help="Only these ports, or those of these servers.")
]
_Targets = Annotated[
    list[str], Argument(metavar="PORT", help="Fabric ports, with ranges if you like, or the box's name.")
]
_Force = Annotated[bool, Option("--force", help="Even below min-capacity, or if a neighbour is cut off.")]


@dataclass(frozen=True, slots=True)
class Call:
    client: GnmiClient
    names: OwnNames
    write: Callable[[bytes], object] | None
    """Sends bytes that are no text, unless they would reach a screen."""


def _source(call: Call, selectors: list[str] | None) -> Source:
    client, names = call.client, call.names
    named = names.select(selectors or ())
    ports = frozenset() if names.box in named else frozenset(names.with_links(named))
    return Source(lambda _: nullcontext(client), [names.box], False, named=RowFilter((), ports))


def _print(view: str, shown: Shown[Row], as_json: bool) -> None:
    for reason in shown.missing.values():
        raise DdcosError(reason)
    print_view(view, shown.model_dump(mode="json"), as_json)


async def status(context: Context, as_json: JsonFlag = False) -> None:
    """Show this box's health on one screen.

    Example: status
    """
    print_status(await box_status(context.obj.client, context.obj.names), as_json)


async def show(
    context: Context,
    view: Annotated[str, Argument(metavar="VIEW", help=", ".join(SHOWN))],
    ports: _Ports = None,
    prefix: Prefix = None,
    unused: UnusedPaths = False,
    as_json: JsonFlag = False,
) -> None:
    """List ports, links, tables, queues, alarms, or the running configuration.

    Example: show ports 'eth[1-4]'

    Example: show routes --prefix 10.99.0.7

    Example: show running-config
    """
    check_route_options(view, prefix, unused)
    if view in (CONFIGURATION, "config", "configuration"):
        if ports:
            raise BadInput(f"'show {view}' takes no port")
        document = await running_configuration(context.obj.client)
        hostnames.set(None)  # it is shown as it is stored
        return print_json(document) if as_json else say(yaml.safe_dump(document, sort_keys=False).rstrip())
    if view not in VIEWS:
        raise BadInput(f"there is no view {quoted(view)}; {suggest(view, SHOWN)}")
    source = replace(_source(context.obj, ports), routes=RouteFilter.of(prefix, unused))
    _print(view, source.named.narrow(await VIEWS[view](source)), as_json)


async def log(
    context: Context,
    ports: _Ports = None,
    since: log_options.Since = None,
    severity: log_options.Mildest = Severity.INFO,
    kinds: log_options.Kinds = None,
    limit: log_options.Limit = 1000,
    as_json: JsonFlag = False,
) -> None:
    """List what happened on this box, oldest first.

    Example: log --since 2h --severity warning

    Example: log eth3
    """
    wanted = EventFilter(None if since is None else parse_since(since), severity, kinds or (), limit)
    _print("events", await read_log(_source(context.obj, ports), wanted), as_json)


async def port_set(
    context: Context,
    port: Annotated[str, Argument(metavar="PORT", help="Ports, servers or NICs, with ranges if you like.")],
    settings: Annotated[list[str], Argument(metavar="KEY=VALUE", help="KEY= removes.")],
    force: _Force = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Set enabled, description, mtu, speed or cable-length-m.

    Example: port set eth3 enabled=false description='storming, see the log'
    """
    print_port_change(
        await set_ports(context.obj.client, context.obj.names, port, settings, force, dry_run), as_json
    )


async def drain(
    context: Context,
    targets: _Targets,
    force: _Force = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Take links, or this box, out of service without loss.

    Example: drain fab7
    """
    client = context.obj.client
    named = context.obj.names.to_drain(targets)
    print_drain(await drain_box(client, named, True, force, dry_run), force, as_json)


async def undrain(
    context: Context, targets: _Targets, dry_run: DryRunFlag = False, as_json: JsonFlag = False
) -> None:
    """Put links, or this box, back in service.

    Example: undrain fab7
    """
    client = context.obj.client
    named = context.obj.names.to_drain(targets)
    print_result(await drain_box(client, named, False, False, dry_run), "undrain", as_json)


async def support_bundle(context: Context) -> None:
    """Send this box's log, state and configuration as a .tar.gz, with no secret.

    Example: ssh BOX support-bundle > box.tar.gz
    """
    call: Call = context.obj
    if call.write is None:
        raise BadInput("this would fill your screen; run: ssh BOX support-bundle > box.tar.gz")
    archive = Archive(file := io.BytesIO())
    archive.add(f"boxes/{call.names.box}", await box_files(call.client))
    archive.close()
    call.write(file.getvalue())


COMMANDS = {
    name: parser_for(name, command)
    for name, command in {
        "status": status,
        "show": show,
        "log": log,
        "port set": port_set,
        "drain": drain,
        "undrain": undrain,
        "support-bundle": support_bundle,
    }.items()
}
CHANGING = ("port set", "drain", "undrain")
