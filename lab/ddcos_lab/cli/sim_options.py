"""The options that `sim` and `sim tune` share, and where their tables come from."""

import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from ddcos.base.errors import BadInput, Refused
from ddcos.base.wording import quoted
from ddcos.cli.terminal import hostnames, progress
from ddcos.labfolder import is_running, lab_folder
from ddcos_lab.control.client import call
from ddcos_lab.sim.snapshot import Snapshot

if TYPE_CHECKING:
    from ddcos.fabric.plan.planner import Fabric


def option(help: str, metavar: str = "N", least: float | None = None, most: float | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, min=least, max=most, show_default=False)


File = Annotated[
    Path | None,
    typer.Argument(metavar="FILE", help="An intent. Without one, the running lab's chips are read."),
]
Workloads = Annotated[
    list[str],
    typer.Option(
        "--workload", "-w", metavar="W", help="NAME[,KEY=VALUE...], or a CSV file of flows. Repeat it to mix."
    ),
]
Hosts = Annotated[int | None, option("Use the first N host ports that are up.", least=2)]
Size = Annotated[str | None, option("Bytes per flow, or a collective's buffer: 8000000, 8MB, 8MiB.", "B")]
On = Annotated[
    str | None, option("Use these ports or servers: 'ncp-1-[1-4]:eth[1-8]', 'gpu-[001-016]'.", "PORTS")
]
Tenant = Annotated[str | None, option("Use this tenant's ports.", "NAME")]
PortsPerHost = Annotated[
    int | None, option("Give each host N ports, in place of its server's NICs.", least=1, most=64)
]
Seed = Annotated[int, option("The same seed gives the same run. [default: 0]", least=0, most=2**63 - 1)]
Cut = Annotated[list[str] | None, option("Cut this cable first; ranges work. Repeatable.", "END")]
Dead = Annotated[list[str] | None, option("Power this box off first; ranges work. Repeatable.", "BOX")]
QueuePairs = Annotated[
    int | None, option("Queue pairs per peer. [default: 1, or 4 where ECMP hashes]", least=1, most=128)
]


def need_extra(*modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise Refused(
                f"this needs {module}, which comes with the sim extra; run '{sys.executable} -m pip install"
                " numba matplotlib'. '--model flow' works without numba"
            )


def quantity(flag: str, text: str, parse: Callable[[str], float], least: float, most: float) -> float:
    try:
        value = parse(text)
    except ValueError as error:
        raise BadInput(f"{flag} {quoted(text)} {error}") from None
    if not least <= value <= most:
        raise BadInput(f"{flag} {quoted(text)} is out of range; use {least:,} to {most:,}")
    return value


def read_fabric(
    file: Path | None, cut: list[str] | None, dead: list[str] | None
) -> "tuple[Fabric, Snapshot]":
    from ddcos.fabric.loader import load_fabric

    if file:
        from ddcos_lab.sim.programming import SimFaults, program

        fabric = load_fabric(file)
        hostnames.set(fabric.hostnames)
        with progress() as report:
            return fabric, program(fabric, SimFaults(tuple(cut or ()), tuple(dead or ())), report)
    if cut or dead:
        raise BadInput(
            "--cut and --dead need an intent file; in a lab use 'ddcos lab cut' or 'ddcos lab power'"
        )
    if not is_running(lab_folder()):
        raise BadInput(
            f"no intent file is given, and no lab is running in {lab_folder()}; name an intent,"
            " or run 'ddcos lab up --detach'"
        )
    snapshot = msgspec.json.decode(call("snapshot")["snapshot"], type=Snapshot)
    return snapshot.plan, snapshot
