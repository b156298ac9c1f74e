"""`drain` and `undrain`."""

import os
from typing import Annotated, Any

from typer import Argument, Exit, Option

from ddcos.base.errors import BadInput
from ddcos.base.wording import counted, ranges
from ddcos.cli.terminal import (
    DryRunFlag,
    JsonFlag,
    print_json,
    print_table,
    print_warnings,
    printable,
    say,
    warn,
)
from ddcos.fabric.intent.selectors import expand
from ddcos_controller.cli.client import connect
from ddcos_controller.cli.outcome import AllowUnreachableFlag

_Targets = Annotated[
    list[str], Argument(metavar="BOX|END", help="Boxes and fabric ports, with ranges if you like.")
]
_Direct = Annotated[
    bool, Option("--direct", help="On one box over gNMI, with no controller; log in by DDCOS_BOX_*.")
]
_Address = Annotated[
    str | None,
    Option(
        metavar="HOST[:PORT]", envvar="DDCOS_BOX_ADDRESS", help="--direct: the box; by default the lab's."
    ),
]


def drain(
    targets: _Targets,
    force: Annotated[
        bool, Option("--force", help="Even below min-capacity, or if hosts are cut off.")
    ] = False,
    allow_unreachable: AllowUnreachableFlag = False,
    direct: _Direct = False,
    address: _Address = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Take boxes or links out of service without loss, and say what that leaves.

    Example: ddcos drain ncf-1-12 ncp-1-3:fab7 --dry-run
    """
    if direct:
        result = _on_the_box(targets, address, True, force, dry_run)
    else:
        body = {"targets": targets, "force": force}
        result = connect().send("POST", "drain", body, dry_run=dry_run, allow_unreachable=allow_unreachable)
    if not as_json:
        _print_foresight(result)
    _report(result, "drain", as_json)
    if dry_run and result["objections"] and not force:
        warn(printable(f"This drain needs --force: {' and '.join(result['objections'])}."))
    if not dry_run and result.get("isolated") is False:
        raise Exit(1)


def undrain(
    targets: _Targets,
    allow_unreachable: AllowUnreachableFlag = False,
    direct: _Direct = False,
    address: _Address = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Put drained boxes or links back in service.

    Example: ddcos undrain ncf-1-12
    """
    if direct:
        result = _on_the_box(targets, address, False, False, dry_run)
    else:
        body = {"targets": targets}
        result = connect().send("POST", "undrain", body, dry_run=dry_run, allow_unreachable=allow_unreachable)
    _report(result, "undrain", as_json)


def _on_the_box(
    targets: list[str], address: str | None, drained: bool, force: bool, dry_run: bool
) -> dict[str, Any]:
    from ddcos_controller.cli.login import find_login
    from ddcos_controller.maintenance.direct_drain import drain_direct

    names = list(dict.fromkeys(name.lower().replace(" ", "") for each in targets for name in expand(each)))
    box, *others = dict.fromkeys(name.partition(":")[0] for name in names)
    if others:
        raise BadInput(f"--direct works on one box, but {box} and {others[0]} are named; run it for each")
    settings = (
        os.environ.get(f"DDCOS_BOX_{key}") for key in ("USERNAME", "PASSWORD_FILE", "CA", "CERT", "KEY")
    )
    return drain_direct(find_login(box, address, *settings), names, drained, force, dry_run)


def _print_foresight(result: dict[str, Any]) -> None:
    floor = f"the floor is {result['min_capacity']:g}"
    if "box_ratio" in result:
        peer = result["worst_peer"]
        worst = f", and {result['worst_peer_ratio']:.3g} of those to {printable(peer)}" if peer else ""
        say(f"The box keeps {result['box_ratio']:.3g} of its links{worst}; {floor}.")
        return
    if result["worst_pair"]:
        pair, ratio = " to ".join(result["worst_pair"]), result["worst_pair_ratio"]
        say(
            f"Worst pair afterwards: {pair}, at {ratio:.3g} of"
            f" its bandwidth; {floor}.\nThat is {result['worst_pair_gbps']:,.0f} Gb/s after cell headers, a"
            f" speed-up of {result['speedup']:.2f}."
        )
    hosts = result["hosts_cut_off"]
    say(f"Cut off: {counted(len(hosts), 'host port')}." if hosts else "No host is cut off.")
    if hosts:
        print_table(("port", "host"), ((each["port"], each["host"]) for each in hosts))


def _report(result: dict[str, Any], verb: str, as_json: bool) -> None:
    print_warnings(result["warnings"])
    names = ranges(result["targets"])
    if as_json:
        print_json(result)
    elif result["state"] != "dry-run" and result.get("isolated") is False:
        say(f"The drain of {names} is recorded, but do not pull a cable yet; run this again to check.")
    elif not result["changed"]:
        say(f"Nothing to do: {names} is {'already' if verb == 'drain' else 'not'} drained.")
    elif result["state"] == "dry-run":
        say(f"This would {verb} {names}.")
    else:
        revision = f" (revision {result['revision']})" if "revision" in result else ""
        say(f"{verb.capitalize()}ed {names}{revision}.")
    if result.get("lagging") and not as_json:
        say(f"Unreachable, and left to catch up: {ranges(result['lagging'])}.")
