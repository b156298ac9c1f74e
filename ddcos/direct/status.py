"""One box's health on one screen. Where the controller's `status` has a field, this has it by that name."""

from collections import Counter
from contextlib import nullcontext
from typing import Any

from ddcos.base.hostnames import Verbatim
from ddcos.base.wording import natural, ranges
from ddcos.cli.terminal import local_time, print_json, say
from ddcos.direct.names import OwnNames
from ddcos.gnmi.client import GnmiClient
from ddcos.views import boxes
from ddcos.views.columns import print_view
from ddcos.views.reading import bare, read_state
from ddcos.views.source import Source
from ddcos.views.state import ALARMS, IDENTITY, LINKS, PORTS, UP

_ALARMS_SHOWN = 12


async def box_status(client: GnmiClient, names: OwnNames) -> dict[str, Any]:
    state = await read_state(client, IDENTITY + LINKS + PORTS + ALARMS)
    row = boxes.box_row(names.box, state, state.sees_chip).model_dump(mode="json")
    alarms = await boxes.alarms(Source(lambda _: nullcontext(client), [names.box], False))
    clock = bare(await client.get("/ietf-system:system-state/clock"))
    out = {port: link.state for port, link in state.links.items() if link.expected_box and link.state != UP}
    dark = {
        name: "down" if port.admin_status == UP else "shut"
        for name, port in sorted(state.host_ports().items(), key=lambda item: natural(item[0]))
        if port.oper_status != UP
    }
    drains = ("/ddcos-fabric:fabric/drained", "/ddcos-system:provisioning/held")
    return {
        "box": names.box,
        "hostname": names.hostname,
        **{name: value for name, value in row.items() if name not in ("name", "hostname", "reason", "heard")},
        "started": clock["boot-datetime"],
        "time": clock["current-datetime"],
        "drained": [names.box]
        if any([await client.get(leaf, data_type="config") for leaf in drains])
        else [],
        "links_out": dict(Counter(out.values())) if state.sees_chip else {},
        "down_ports": [{"port": port, "state": why} for port, why in dark.items() if state.sees_chip],
        "syslog": bare(await client.get("/ddcos-log:syslog-state") or {}).get("server", []),
        "alarms": alarms.model_dump(mode="json")["items"],
    }


def print_status(report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(report)
    slot = f" in slot {report['box']}" if report["box"] != report["hostname"] else ""
    configured = f"revision {report['revision']}" if report["state"] == UP else "blank"
    out = "".join(f"; {count} {state}" for state, count in report["links_out"].items())
    lines = [
        ("Box", f"{report['hostname']}{slot}, {report['platform']}, serial {report['serial']}"),
        ("Software", f"{report['software']}, {configured}, running since {local_time(report['started'])}"),
        ("Links", _of(report, "links", f"in service{out}")),
        ("Host ports", report["ports_total"] and _of(report, "ports", "up")),
        *(
            (
                f"Ports {state}",
                ranges(port["port"] for port in report["down_ports"] if port["state"] == state),
            )
            for state in ("down", "shut")
        ),
        ("Drained", report["drained"] and "the whole box"),
        *(("Syslog", _syslog(server)) for server in report["syslog"]),
        ("Alarms", f"{len(report['alarms']) or 'none'}"),
    ]
    for label, text in lines:
        if text:
            say(Verbatim(f"{label:<12}{text}"))
    if alarms := report["alarms"]:
        say()
        print_view("alarms", {"items": alarms[:_ALARMS_SHOWN], "missing": {}, "notes": []}, False)
    if len(alarms) > _ALARMS_SHOWN:
        say(f"... and {len(alarms) - _ALARMS_SHOWN:,} more; 'show alarms' lists them all")


def _of(report: dict[str, Any], kind: str, words: str) -> str:
    up, total = report[f"{kind}_up"], report[f"{kind}_total"]
    return "unknown, since the agent has lost its chip" if up is None else f"{up} of {total} {words}"


def _syslog(server: dict[str, Any]) -> str:
    how = f"{server['failure']}; {server['unsent']} events wait" if "failure" in server else "sending"
    return f"{server['host']} port {server['port']} over {server['transport']}: {how}"
