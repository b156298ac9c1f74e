"""How each view prints. It takes rows as JSON and imports little, so that `ddcos show` starts quickly."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from ddcos.base.hostnames import Verbatim
from ddcos.base.wording import ranges, some
from ddcos.cli.terminal import local_time, print_json, print_table, say, warn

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


def alarm_text(alarm: dict[str, Any]) -> str:
    under = f" (as last seen; nothing newer is known of {alarm['under']})" if alarm["under"] else ""
    jobs = alarm.get("jobs")
    return f"{alarm['text']}{under}" + (f" [{'jobs' if jobs[1:] else 'job'} {some(jobs)}]" if jobs else "")


def _route_reason(row: _Row) -> str:
    unused = "" if row["active"] or row["reason"].startswith("lost") else "unused: "
    return unused + str(row["reason"]) + (f" (from {row['shared_from']})" if row["shared_from"] else "")


def _time(field: str) -> _Column:
    return field, lambda row: row[field] and local_time(row[field])


COLUMNS: dict[str, Sequence[_Column]] = {
    "boxes": (
        "name",
        ("slot", lambda row: Verbatim(row["name"])),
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
        ("description", lambda row: Verbatim(row["description"] or "")),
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
        "protocol",
        "via",
        "egress",
        ("reason", _route_reason),
    ),
    "bgp": (
        "box",
        "port",
        "tenant",
        "peer",
        "asn",
        ("state", lambda row: row["state"] + " (modelled)" * row["modelled"]),
        _time("since"),
        "received",
        "accepted",
        "announced",
        "last_error",
    ),
    "alarms": (_time("raised"), _time("cleared"), "kind", "resource", ("text", alarm_text)),
    "optics": (
        "box",
        "lane",
        "port",
        "serial",
        "rx_dbm",
        "best_rx_dbm",
        "tx_dbm",
        ("pre_fec_ber", lambda row: (ber := row["pre_fec_ber"]) and f"{ber:.1e}"),
        "fault",
    ),
    "hardware": (
        "box",
        "part",
        "ok",
        "serial",
        ("readings", lambda row: " ".join(f"{k}={v:g}" for k, v in row["readings"].items())),
    ),
}
_EVENTS: Sequence[_Column] = (_time("time"), "severity", "kind", "resource", "text")
"""Those of `log`, which prints as the view `events`."""


def print_view(view: str, shown: dict[str, Any], as_json: bool) -> None:
    missing = shown["missing"]
    if as_json:
        print_json(shown["items"])
    elif shown["items"]:
        columns = [
            (c, lambda row, c=c: row[c]) if isinstance(c, str) else c for c in COLUMNS.get(view, _EVENTS)
        ]
        print_table(
            [name.replace("_", "-") for name, _ in columns],
            ([cell(row) for _, cell in columns] for row in shown["items"]),
        )
    elif not missing and not shown["notes"]:
        say("No BGP sessions." if view == "bgp" else f"No {view}.")
    for note in shown["notes"]:
        warn(note)
    if missing:
        warn(f"warning: these boxes cannot be read, and are left out: {ranges(missing)}")
