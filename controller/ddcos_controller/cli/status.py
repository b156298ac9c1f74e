"""`ddcos status`. It imports little, since people and scripts run it all day."""

from collections import Counter
from typing import Any

from ddcos.base.wording import counted, some
from ddcos.cli.terminal import JsonFlag, print_json, print_table, printable, say
from ddcos.views.columns import alarm_text
from ddcos_controller.cli.client import connect
from ddcos_controller.cli.outcome import deadline

_ALARMS_SHOWN = 12
_PORTS_SHOWN = 4


def status(as_json: JsonFlag = False) -> None:
    """Show the fabric's health on one screen.

    Example: ddcos status
    """
    report = connect().get("status")
    if as_json:
        print_json(report)
        return
    for label, text in _lines(report):
        say(f"{label:<12}{text}")
    alarms = report["alarms"]
    if alarms:
        say()
        print_table(
            ["kind", "resource", "text"],
            [(a["kind"], a["resource"], alarm_text(a)) for a in alarms[:_ALARMS_SHOWN]],
        )
    if len(alarms) > _ALARMS_SHOWN:
        say(f"... and {len(alarms) - _ALARMS_SHOWN:,} more; 'ddcos show alarms' lists them all")


def _port(port: dict[str, Any]) -> str:
    return f"{port['box']}:{port['port']}" + (f" ({printable(port['host'])})" if port["host"] else "")


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in Counter(counts).most_common())


def _lines(report: dict[str, Any]) -> list[tuple[str, str]]:
    rollout, weakest = report["rollout"], report["weakest_ncp"]
    fabric = (
        f"{report['name']}, revision {report['revision']}"
        if report["name"]
        else "no intent yet; use 'ddcos apply'"
    )
    boxes = f"{report['boxes_up']:,} of {report['boxes_total']:,} up"
    links = f"{report['links_up']:,} of {report['links_total']:,} in service"
    ports = f"{report['ports_up']:,} of {report['ports_total']:,} up"
    lines = [
        ("Fabric", fabric),
        ("Boxes", f"{boxes}; stale: {some(report['stale'])}" if report["stale"] else boxes),
        ("Links", f"{links}; {_counts(report['links_out'])}" if report["links_out"] else links),
        ("Host ports", f"{ports}; {_counts(report['ports_out'])}" if report["ports_out"] else ports),
    ]
    if (total := report.get("cables_total", 0)) and total != report["links_total"]:
        cables, out = f"{report['cables_up']:,} of {total:,} wholly in service", report["cables_out"]
        lines[2:2] = [
            ("Chips", f"{report['chips_up']:,} of {report['chips_total']:,} up"),
            ("Cables", f"{cables}; {_counts(out)}" if out else cables),
        ]
    if not report["streaming"]:
        waiting = (
            f"{report['boxes_total']:,} being configured; telemetry starts once the first intent is in force"
        )
        return [lines[0], ("Boxes", waiting)]
    for state in ("down", "shut"):
        if named := [_port(port) for port in report["down_ports"] if port["state"] == state][:_PORTS_SHOWN]:
            more = report["ports_out"][state] - len(named)
            lines.append((f"Ports {state}", ", ".join(named) + f" and {more:,} more" * (more > 0)))
    if weakest and weakest["ratio"] < 1:
        lines.append(("Weakest NCP", f"{weakest['box']} has {weakest['ratio']:.1%} of its fabric links"))
    if report["drained"]:
        lines.append(("Drained", some(report["drained"])))
    if report.get("jobs"):
        jobs = [f"job {job}" for job in report["jobs_touched"]]
        touched = f"; alarms touch {some(jobs)}" if jobs else ""
        lines.append(("Jobs", f"{report['jobs']:,} running, {report['jobs_isolated']:,} isolated{touched}"))
    if pending := rollout["pending"]:
        until = (
            f"; 'ddcos confirm' by {deadline(pending['confirm_by'])} keeps it"
            if pending["confirm_by"]
            else ""
        )
        lines.append(
            (
                "Rollout",
                f"revision {pending['revision']} is pending on {counted(report['on_pending'], 'box')}{until}",
            )
        )
    if report["behind"]:
        held = [f"{box} (revision {number})" for box, number in report["behind"].items()]
        lines.append(("Mixed", f"{len(held):,} behind: {some(held)}"))
    if len(report["software"]) > 1:
        lines.append(
            ("Software", ", ".join(f"{n:,} on {version}" for version, n in report["software"].items()))
        )
    if not rollout["store_reachable"] or not rollout["leader"]:
        why = "no replica leads" if rollout["store_reachable"] else "the store cannot be reached"
        lines.append(("Controller", f"{why}, so changes must wait; forwarding is not affected"))
    none = "unknown, until every box is heard" if report["stale"] else "none"
    if doubted := report.get("unconfirmed"):
        none = f"none yet, but one end reports a fault of {some(doubted)}"
    return [*lines, ("Alarms", _counts(Counter(alarm["kind"] for alarm in report["alarms"])) or none)]
