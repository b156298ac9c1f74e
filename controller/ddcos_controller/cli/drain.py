"""`drain` and `undrain`."""

from typing import Annotated, Any

from typer import Argument, Option

from ddcos.base.errors import BadInput
from ddcos.cli.terminal import (
    DryRunFlag,
    JsonFlag,
)
from ddcos.direct.report import print_drain, print_result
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
    print_drain(result, force, as_json)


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
    print_result(result, "undrain", as_json)


def _on_the_box(
    targets: list[str], address: str | None, drained: bool, force: bool, dry_run: bool
) -> dict[str, Any]:
    from ddcos_controller.assurance.direct import drain_direct
    from ddcos_controller.cli.login import by_slot, environment_login

    names = list(dict.fromkeys(name.lower().replace(" ", "") for each in targets for name in expand(each)))
    box, *others = dict.fromkeys(name.partition(":")[0] for name in names)
    if others:
        raise BadInput(f"--direct works on one box, but {box} and {others[0]} are named; run it for each")
    login = environment_login(box, address)
    return drain_direct(login, by_slot(login, names), drained, force, dry_run)
