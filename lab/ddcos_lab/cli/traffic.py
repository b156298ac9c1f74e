"""`lab traffic` and `lab flow`: load for the fabric to carry."""

import enum
from typing import Annotated, Any

import typer

from ddcos.base.errors import BadInput
from ddcos.base.wording import some
from ddcos.cli.terminal import DryRunFlag, JsonFlag, print_json, print_table, say
from ddcos_lab.cli.actions import act
from ddcos_lab.control.client import call

_DEFAULT_LOAD = 0.7
_LEAST_LOAD = 0.001

Dscp = Annotated[
    int | None,
    typer.Option(min=0, max=63, help="Default: that of the first lossless class.", show_default=False),
]


class Action(enum.StrEnum):
    ALL_TO_ALL = "all-to-all"
    RING = "ring"
    INCAST = "incast"
    SHOW = "show"
    STOP = "stop"


def traffic(
    action: Annotated[
        Action, typer.Argument(metavar="ACTION", help="A pattern to start, or show, or stop.")
    ] = Action.SHOW,
    hosts: Annotated[
        list[str] | None,
        typer.Argument(metavar="HOST", help="The ports or NCPs that send. Default: all; for an incast, 8."),
    ] = None,
    to: Annotated[str | None, typer.Option(metavar="END", help="The receiver of an incast.")] = None,
    load: Annotated[
        float, typer.Option(help="What each host offers, as a share of its port.")
    ] = _DEFAULT_LOAD,
    dscp: Dscp = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Keep simulated traffic running, so that counters, queues and dashboards have something to show.

    A flow-level model advances the chips' counters by their programmed tables, and follows faults. No frames
    are sent. A new pattern replaces the last.

    Example: ddcos lab traffic incast 'ncp-1-[2-3]:eth[1-4]' --to ncp-1-1:eth1
    """
    if action in (Action.SHOW, Action.STOP) and (hosts or to or dscp is not None or load != _DEFAULT_LOAD):
        raise BadInput(
            "hosts, --to, --load and --dscp go with a pattern, as in 'ddcos lab traffic ring --load 0.5'"
        )
    if action is Action.STOP:
        if not as_json and not call("traffic-stop", dry_run=True):
            say("No traffic is running.")
        act("traffic-stop", dry_run, as_json)
        return
    if action is Action.SHOW:
        state = call("traffic-show")
    else:
        arguments = {"hosts": hosts or [], "target": to, "load": _checked(load), "dscp": dscp}
        state = call("traffic-start", shape=action.value, dry_run=dry_run, **arguments)
    if as_json:
        print_json(state)
    elif "pattern" in state:
        _print_state(state)
    else:
        say("No traffic is running. Start some with 'ddcos lab traffic all-to-all'.")


def _checked(load: float) -> float:
    if not _LEAST_LOAD <= load <= 1:
        raise BadInput(
            f"--load must be from {_LEAST_LOAD:g} to 1, such as 0.5 for half of a port, not {load:g}"
        )
    return load


def _print_state(state: dict[str, Any]) -> None:
    who = (
        f"from {state['hosts']:,} hosts to {state['target']}"
        if state["target"]
        else f"among {state['hosts']:,} hosts"
    )
    what = f"{state['pattern']} {who}, load {state['load']:g}, DSCP {state['dscp']}"
    if not state["running"]:
        say(f"Would start {what}.")
        return
    say(f"Running for {state['running_s']:,.0f} s: {what}.")
    say(f"{state['carried_gbps']:,.0f} of {state['offered_gbps']:,.0f} Gb/s offered arrive (simulated).")
    if congested := state["congested"]:
        say(f"Congested: {some(congested)}.")
    if state["held_back_hosts"]:
        say(f"{state['held_back_hosts']:,} hosts get less than they offer.")
    if state["stranded_flows"]:
        say(f"{state['stranded_flows']:,} of {state['flows']:,} flows have no path; 'ddcos trace' says why.")


def flow(
    sources: Annotated[list[str], typer.Argument(metavar="SRC", help="Ports or NCPs, or ranges of them.")],
    target: Annotated[str, typer.Argument(metavar="DST", help="A host port.")],
    packets: Annotated[int, typer.Option("--packets", "-c", min=1, help="From each source.")] = 1000,
    size: Annotated[
        int | None,
        typer.Option("--size", "-s", min=64, max=9216, help="Bytes in each IP packet. Default: 4096."),
    ] = None,
    dscp: Dscp = None,
    load: Annotated[float, typer.Option(help="Each source's rate, as a share of its port.")] = 1.0,
    as_json: JsonFlag = False,
) -> None:
    """Send RoCE-like flows of real frames to one port, and count losses, ECN marks and pauses.

    Several sources make an incast. Exits with 1 if any packet is lost.

    Example: ddcos lab flow 'ncp-1-[2-3]:eth[1-4]' ncp-1-1:eth1 --packets 500
    """
    result = call(
        "flow", sources=sources, target=target, packets=packets, size=size, dscp=dscp, load=_checked(load)
    )
    lost = result["sent"] - result["received"]
    if as_json:
        print_json(result)
    else:
        counts = ("source", "sent", "received", "marked", "pause_frames")
        print_table(
            [*(name.replace("_", " ") for name in counts), "gb/s"],
            (
                [*(each[name] for name in counts), each["gbps"] and f"{each['gbps']:.1f}"]
                for each in result["flows"]
            ),
        )
        say(f"{result['sent']:,} sent with DSCP {result['dscp']}, {lost:,} lost. Rates are simulated.")
    if lost:
        raise typer.Exit(1)
