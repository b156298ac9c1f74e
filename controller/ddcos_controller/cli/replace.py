"""`replace`."""

from typing import Annotated, Any

from typer import Argument, Exit, Option

from ddcos.cli.terminal import DryRunFlag, JsonFlag, print_json, print_warnings, say, warn
from ddcos_controller.cli.client import connect


def replace(
    box: Annotated[str, Argument(metavar="BOX", help="The name that the new box takes over.")],
    serial: Annotated[str, Option(metavar="S", help="The new box's serial; the old one for a wiped box.")],
    allow_unreachable: Annotated[
        bool, Option("--allow-unreachable", help="Rotate the key although that cuts off unreachable boxes.")
    ] = False,
    force: Annotated[bool, Option("--force", help="Take the old box out even below min-capacity.")] = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Revoke a box, rotate the fabric key without loss, and give its identity to a new box.

    Run it before or after the swap. It exits with 1 if the new box is there but cannot enter service.

    Example: ddcos replace ncf-1-12 --serial FX0042
    """
    query = {"dry_run": dry_run, "allow_unreachable": allow_unreachable, "force": force}
    result = connect().run("POST", f"boxes/{box}/replace", json={"serial": serial}, query=query)
    print_warnings(result["warnings"])
    print_json(result) if as_json else say(_replaced(result))
    if not dry_run and result["state"] not in ("ready", "expected"):
        warn(f"error: the new {result['name']} is not in service yet; 'ddcos ztp status' follows it")
        raise Exit(1)


def _replaced(result: dict[str, Any]) -> str:
    name, serial, old = result["name"], result["serial"], result["old_serial"]
    if result["dry_run"]:
        revoke = f"revoke serial {old}, " if old else ""
        return f"This would {revoke}rotate the fabric key, and make serial {serial} {name}."
    done = f"Serial {old} is revoked, and the" if old else "The"
    cables = f"{result['cables_verified']}/{result['cables_planned']} cables verified"
    now = f"configured, {cables}" if result["state"] == "ready" else f"waiting for {result['waiting_for']}"
    return f"{done} fabric key is rotated (revision {result['revision']}).\n{name} is serial {serial}: {now}."
