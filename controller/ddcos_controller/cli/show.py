"""`ddcos show`: the views as tables or JSON, from the controller or straight from one box."""

from typing import Annotated, Any

from typer import Argument, Option

from ddcos.base.errors import BadInput, DdcosError
from ddcos.base.wording import ranges, suggest
from ddcos.cli.terminal import JsonFlag
from ddcos.views.columns import COLUMNS, print_view
from ddcos.views.route_options import Prefix, UnusedPaths, check_route_options
from ddcos_controller.cli.client import connect


def _text(name: str, envvar: str, about: str) -> Any:
    return Option(metavar=name, envvar=f"DDCOS_BOX_{envvar}", help=f"With --direct: {about}")


def on_one_box(selector: str) -> tuple[str, list[str]]:
    """Without the controller there is no intent to find a server in."""
    from ddcos.fabric.intent.selectors import expand

    names = expand(selector)
    boxes = {name.partition(":")[0] for name in names}
    if len(boxes) != 1:
        raise BadInput("--direct reads one box; name it, or ports of it")
    return boxes.pop(), names if all(":" in name for name in names) else []


def show(
    view: Annotated[
        str, Argument(metavar="VIEW", help=", ".join(COLUMNS), autocompletion=lambda: list(COLUMNS))
    ],
    box: Annotated[
        str | None, Argument(metavar="BOX", help="Boxes, ports, servers or NICs; by default all.")
    ] = None,
    since: Annotated[
        str | None, Option(metavar="T", help="alarms: also those cleared since, say, 2h.")
    ] = None,
    prefix: Prefix = None,
    unused: UnusedPaths = False,
    direct: Annotated[bool, Option("--direct", help="Read one box over gNMI, with no controller.")] = False,
    address: Annotated[str | None, _text("HOST[:PORT]", "ADDRESS", "the box; by default the lab's.")] = None,
    username: Annotated[str | None, _text("NAME", "USERNAME", "its user.")] = None,
    password_file: Annotated[str | None, _text("FILE", "PASSWORD_FILE", "or set DDCOS_BOX_PASSWORD.")] = None,
    ca: Annotated[str | None, _text("FILE", "CA", "the CA of its certificate.")] = None,
    cert: Annotated[str | None, _text("FILE", "CERT", "a client certificate.")] = None,
    key: Annotated[str | None, _text("FILE", "KEY", "that certificate's key.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the state of the fabric, or of a part. Boxes that cannot be read are named on standard error.

    Example: ddcos show links ncp-1-1

    Example: ddcos show ports 'gpu-[001-004]'

    Example: ddcos show alarms --since 2h

    Example: ddcos show routes ncp-1-1 --prefix 10.99.0.7 --all

    Example: ddcos show ports ncp-1-1 --direct
    """
    if view not in COLUMNS:
        raise BadInput(f"there is no view '{view}'; {suggest(view, COLUMNS)}")
    if since is not None and (view != "alarms" or direct):
        raise BadInput("--since is for 'show alarms' through the controller, which keeps their history")
    check_route_options(view, prefix, unused)
    box = box and box.strip().lower()
    if direct:
        from ddcos.views.narrowing import RouteFilter
        from ddcos_controller.assurance.direct import show_direct
        from ddcos_controller.cli.login import by_slot, find_login

        box, ports = on_one_box(box) if box else (None, [])
        login = find_login(box, address, username, password_file, ca, cert, key)
        box, *ports = by_slot(login, [box or "", *ports])
        shown = show_direct(view, box, ports, login, RouteFilter.of(prefix, unused))
    else:
        options = {"box": box, "since": since, "prefix": prefix, "all": unused or None}
        shown = connect().gather("reading boxes", f"show/{view}", **options)
    missing = shown["missing"]
    if box and missing and not shown["items"]:
        raise DdcosError(f"{ranges(missing)} cannot be read: {next(iter(missing.values()))}")
    print_view(view, shown, as_json)
