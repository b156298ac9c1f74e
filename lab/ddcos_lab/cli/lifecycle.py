"""`lab up`, `lab down` and `lab inventory`."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from ddcos.base.errors import BadInput, DdcosError, Refused
from ddcos.base.hostnames import Hostnames
from ddcos.cli.terminal import DryRunFlag, JsonFlag, hostnames, print_json, print_table, say, warn
from ddcos.labfolder import is_running, lab_folder, lab_hostnames, running_inventory
from ddcos_controller.cli.daemon import DriverName
from ddcos_lab.control import client as control
from ddcos_lab.state import folder
from ddcos_lab.state.options import LabOptions

_END_WAIT_S = 60


def up(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE", help="An intent file. Without one: the folder's lab, or a small fabric."
        ),
    ] = None,
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Return once ready, and keep running.")
    ] = False,
    own_process: Annotated[
        list[str] | None,
        typer.Option(metavar="BOX", help="Give this box's agent its own process. Takes ranges; repeatable."),
    ] = None,
    learning: Annotated[
        bool, typer.Option("--learning-chips", help="Chips learn reachability themselves, as real ones do.")
    ] = False,
    rate_scale: Annotated[
        float, typer.Option(help="Run ports at this share of their speed, with delays stretched alike.")
    ] = 1.0,
    driver: Annotated[
        DriverName, typer.Option(help="How the controller configures boxes.")
    ] = DriverName.GNMI,
    ztp: Annotated[
        bool, typer.Option("--ztp", help="A new lab's boxes boot blank, and provision themselves.")
    ] = False,
    repair: Annotated[
        bool, typer.Option("--repair", help="Set a box's damaged files aside, and make what is missing.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Start a lab, or resume the one in the folder.

    Ready means configured and converged.

    Example: ddcos lab up examples/pod.yaml --detach
    """
    if not 1e-6 <= rate_scale <= 1:
        raise BadInput(f"--rate-scale must be from 0.000001 to 1, not {rate_scale:g}")
    options = LabOptions(
        _read_intent(file),
        tuple(own_process or ()),
        learning,
        rate_scale,
        driver.value,
        ztp=ztp,
        repair=repair,
    )
    path = lab_folder()
    folder.create(path)
    started = time.monotonic()
    log = os.open(path / folder.LOG_FILE, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    lab = subprocess.Popen(
        [sys.executable, "-P", "-m", "ddcos_lab"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        start_new_session=True,
        # glibc gives each thread a heap of its own, and with gRPC's and SSH's threads those stay half empty.
        env={"MALLOC_ARENA_MAX": "2"} | dict(os.environ),
    )
    assert lab.stdin and lab.stdout
    try:
        lab.stdin.write(msgspec.json.encode(options) + b"\n")
        lab.stdin.flush()
        summary = control.follow(lab.stdout) | {"ready_s": time.monotonic() - started}
        if detach:
            lab.stdin.write(b"detach\n")
            lab.stdin.flush()
        with contextlib.suppress(BrokenPipeError):  # a reader that has seen enough is no reason to stop
            say(json.dumps(summary, indent=2) if as_json else _welcome(summary, detach))
            sys.stdout.flush()
        if not detach and lab.wait():
            warn(f"error: the lab ended unexpectedly; see {path / folder.LOG_FILE}")
            raise typer.Exit(1)
    except BaseException:
        lab.terminate()
        lab.wait()
        raise


def _read_intent(file: Path | None) -> dict[str, Any] | None:
    if file is None:
        return None
    from ddcos.fabric.loader import load_fabric

    return load_fabric(file).intent.document()


def _welcome(summary: dict[str, Any], detached: bool) -> str:
    first, last = summary["hosts"]
    box = first.partition(":")[0]
    tries = [
        ("ddcos status", "one screen of health"),
        (f"ddcos lab ping {first} {last}", "frames across the fabric, as cells"),
        (f"ddcos lab cut {box}:fab1", "pull a cable ..."),
        (f"ddcos show links {box}", "... see what the box made of it ..."),
        ("ddcos verify", "... and prove that every port still reaches every other"),
        ("ddcos lab inventory", "addresses and credentials for NETCONF, gNMI and REST"),
    ]
    names = hostnames.get() or Hostnames({})  # before the comments are aligned
    tries = [(names.in_text(command), comment) for command, comment in tries]
    width = max(len(command) for command, _ in tries)
    setup = []
    if "DDCOS_LAB" in os.environ and not detached:
        setup.append(f"export DDCOS_LAB={lab_folder()}")
    if not shutil.which("ddcos") and (activate := Path(sys.prefix, "bin", "activate")).exists():
        setup.append(f". {os.path.relpath(activate)}")
    return "\n".join(
        [
            f"Fabric '{summary['name']}' is ready after {summary['ready_s']:.1f} s, on virtual chips: "
            f"{summary['boxes']} boxes, {summary['host_ports']:,} host ports, "
            f"{summary['fabric_cables']:,} fabric cables.",
            "",
            f"  Web page  {summary['url']}/#token={summary['read_token']}",
            f"  REST API  {summary['url']}/openapi.json",
            f"  Folder    {lab_folder()}",
            "",
            "Try:" if detached else "Try, in another terminal in this directory:",
            *(f"  {line}" for line in setup),
            *(f"  {command:<{width}}  # {comment}" for command, comment in tries),
            "",
            "'ddcos lab down' stops it." if detached else "Ctrl-C stops it.",
        ]
    )


def down(dry_run: DryRunFlag = False, as_json: JsonFlag = False) -> None:
    """Stop the lab and keep its folder, so that 'lab up' resumes it.

    Example: ddcos lab down
    """
    path = lab_folder()
    running = is_running(path)
    if running and not dry_run:
        _stop(path)
    if as_json:
        print_json({"dry_run": dry_run, "actions": ["stop the lab"] if running else []})
    elif not running:
        warn(f"No lab is running in {path}.")
    elif dry_run:
        say(f"Would stop the lab in {path}.")
    else:
        say(f"The lab is stopped. 'ddcos lab up' resumes it from {path}.")


def _stop(path: Path) -> None:
    deadline = time.monotonic() + _END_WAIT_S
    asked = False
    while is_running(path):
        if time.monotonic() > deadline:
            raise DdcosError("the lab has not stopped; 'ddcos lab inventory' lists its processes")
        if not asked:
            try:
                control.call("down")
                asked = True
            except DdcosError:
                pass  # It is not listening yet, or it has ended already.
        time.sleep(0.05)


def inventory(as_json: JsonFlag = False) -> None:
    """Show how to connect to the controller and to each box.

    Example: ddcos lab inventory --json
    """
    found = running_inventory()
    if found is None:
        raise Refused(f"no lab is ready in {lab_folder()}; start one with 'ddcos lab up --detach'")
    if as_json:
        print_json(found)
        return
    hostnames.set(lab_hostnames(found))
    settings = found["controller"] | {
        key: found[key] for key in ("username", "password", "ca", "client_cert", "client_key")
    }
    for key, value in (settings | {"pids": " ".join(map(str, found["pids"]))}).items():
        say(f"{key.replace('_', ' '):<13}{value}")
    say()
    columns = ("name", "role", "serial", "host", "netconf_port", "gnmi_port", "metrics_port")
    print_table(
        [column.removesuffix("_port") for column in columns],
        ([box[column] for column in columns] for box in found["boxes"]),
    )
    first = found["boxes"][0]
    login = f"ssh -p {first['netconf_port']} {found['username']}@{first['host']}"
    say(f"\nA box's console is on its NETCONF port: {login}")
