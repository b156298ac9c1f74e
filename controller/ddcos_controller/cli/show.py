"""`ddcos show`: the views as tables or JSON, from the controller or straight from one box."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Annotated, Any

from typer import Argument, Option

from ddcos.base.errors import BadInput, DdcosError
from ddcos.base.wording import ranges, suggest
from ddcos.cli.terminal import JsonFlag, print_json, print_table, say, warn
from ddcos_controller.cli.client import connect
from ddcos_controller.cli.outcome import local_time
from ddcos_controller.cli.status import alarm_text

_Row = dict[str, Any]
_Column = str | tuple[str, Callable[[_Row], object]]
_HISTORY_SHOWN = 4


def _of(kind: str) -> Callable[[_Row], object]:
    def text(row: _Row) -> str | None:
        up, total = row[f"{kind}_up"], row[f"{kind}_total"]
        return f"{'?' if up is None else up}/{total}" if total else None

    return text


def _history(row: _Row) -> str:
    """A link also records a new reason for the same state, which only --json can tell apart."""
    states = [state for state, _ in groupby(each["state"] for each in row["history"])]
    return " > ".join(states[-_HISTORY_SHOWN:])


def _time(field: str) -> _Column:
    return field, lambda row: row[field] and local_time(row[field])


_COLUMNS: dict[str, Sequence[_Column]] = {
    "boxes": (
        "name",
        "state",
        "platform",
        "serial",
        "software",
        "revision",
        ("links", _of("links")),
        ("ports", _of("ports")),
        "reason",
    ),
    "ports": (
        "box",
        "port",
        "state",
        ("speed", lambda row: row["speed_gbps"] and f"{row['speed_gbps']}G"),
        "mtu",
        "tenant",
        ("addresses", lambda row: " ".join(row["addresses"])),
        "host",
        "in_packets",
        "out_packets",
        "discards",
        ("paused", lambda row: (row["pause_received_s"] and f"{row['pause_received_s']:.3g} s") or None),
        "description",
    ),
    "links": (
        "box",
        "port",
        "state",
        ("peer", lambda row: row["peer"] or (row["expected"] and f"({row['expected']})")),
        _time("since"),
        ("errors", lambda row: row["crc_errors"] + row["fec_uncorrectable"]),
        ("history", _history),
        "reason",
    ),
    "reachability": (
        "box",
        ("destinations", lambda row: ranges(row["destinations"])),
        ("links", lambda row: len(row["ports"])),
        "source",
        ("ports", lambda row: ranges(row["ports"])),
    ),
    "voqs": (
        "box",
        "egress",
        ("class", lambda row: row["traffic_class"]),
        "voqs",
        "depth_bytes",
        "watermark_bytes",
        "packets",
        "ecn_marks",
        "drops",
    ),
    "qos": (
        "box",
        ("ports", lambda row: ranges(row["ports"])),
        ("class", lambda row: f"{row['traffic_class']} {row['class_name']}"),
        "setting",
        ("value", lambda row: f"{row['value']:,}"),
        "why",
    ),
    "neighbors": ("box", "tenant", "address", "mac", "egress", "system_port", "encap_index"),
    "routes": (
        "box",
        "tenant",
        "prefix",
        ("via", lambda row: row["via"] or "connected"),
        "egress",
        "system_port",
    ),
    "alarms": (_time("raised"), _time("cleared"), "kind", "resource", ("text", alarm_text)),
    "hardware": (
        "box",
        "part",
        "ok",
        "serial",
        ("readings", lambda row: " ".join(f"{k}={v:g}" for k, v in row["readings"].items())),
    ),
}


def _text(name: str, envvar: str, about: str) -> Any:
    return Option(metavar=name, envvar=f"DDCOS_BOX_{envvar}", help=f"With --direct: {about}")


def _on_one_box(selector: str) -> tuple[str, list[str]]:
    """Without the controller there is no intent to find a server in."""
    from ddcos.fabric.intent.selectors import expand

    names = expand(selector)
    boxes = {name.partition(":")[0] for name in names}
    if len(boxes) != 1:
        raise BadInput("--direct reads one box; name it, or ports of it")
    return boxes.pop(), names if all(":" in name for name in names) else []


def show(
    view: Annotated[
        str, Argument(metavar="VIEW", help=", ".join(_COLUMNS), autocompletion=lambda: list(_COLUMNS))
    ],
    box: Annotated[
        str | None, Argument(metavar="BOX", help="Boxes, ports, servers or NICs; by default all.")
    ] = None,
    since: Annotated[
        str | None, Option(metavar="T", help="alarms: also those cleared since, say, 2h.")
    ] = None,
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

    Example: ddcos show ports ncp-1-1 --direct
    """
    if view not in _COLUMNS:
        raise BadInput(f"there is no view '{view}'; {suggest(view, _COLUMNS)}")
    if since is not None and (view != "alarms" or direct):
        raise BadInput("--since is for 'show alarms' through the controller, which keeps their history")
    box = box and box.strip().lower()
    if direct:
        from ddcos_controller.assurance.show.direct import show_direct
        from ddcos_controller.cli.login import find_login

        box, ports = _on_one_box(box) if box else (None, [])
        shown = show_direct(
            view, box, ports, find_login(box, address, username, password_file, ca, cert, key)
        )
    else:
        shown = connect().gather("reading boxes", f"show/{view}", box=box, since=since)
    missing = shown["missing"]
    if box and missing and not shown["items"]:
        raise DdcosError(f"{ranges(missing)} cannot be read: {next(iter(missing.values()))}")
    if as_json:
        print_json(shown["items"])
    elif shown["items"]:
        columns = [(c, lambda row, c=c: row[c]) if isinstance(c, str) else c for c in _COLUMNS[view]]
        print_table(
            [name.replace("_", "-") for name, _ in columns],
            ([cell(row) for _, cell in columns] for row in shown["items"]),
        )
    elif not missing and not shown["notes"]:
        say(f"No {view}.")
    for note in shown["notes"]:
        warn(note)
    if missing:
        warn(f"warning: these boxes cannot be read, and are left out: {ranges(missing)}")
