"""The `lab` commands that break and repair things."""

import enum
from typing import Annotated

import typer

from ddcos.base.errors import BadInput
from ddcos.cli.terminal import DryRunFlag, JsonFlag
from ddcos_lab.cli.actions import End, act

_PORTS = typer.Argument(metavar="END", help="Ports, servers or NICs: ncp-1-1:fab[1-8], gpu-001:nic3.")
Ends = Annotated[list[str], _PORTS]
_BOXES = typer.Argument(metavar="BOX", help="A box, or a range: ncf-1-[1-4].")


class Power(enum.StrEnum):
    ON = "on"
    OFF = "off"


class Part(enum.StrEnum):
    CONTROLLER = "controller"
    MANAGEMENT = "management"
    AGENT = "agent"


class ChipTable(enum.StrEnum):
    REACHABILITY = "reachability"
    SYSTEM_PORTS = "system-ports"
    NEIGHBORS = "neighbors"
    ROUTES = "routes"


def cut(ends: Ends, dry_run: DryRunFlag = False, as_json: JsonFlag = False) -> None:
    """Pull the cables at these ports.

    Example: ddcos lab cut ncp-1-1:fab1 'ncp-1-2:fab[1-8]'
    """
    act("cut", dry_run, as_json, ends=ends)


def mend(ends: Ends, dry_run: DryRunFlag = False, as_json: JsonFlag = False) -> None:
    """Restore cables that were cut.

    Example: ddcos lab mend ncp-1-1:fab1
    """
    act("mend", dry_run, as_json, ends=ends)


def swap(first: End, second: End, dry_run: DryRunFlag = False, as_json: JsonFlag = False) -> None:
    """Exchange the plugs in two fabric ports, or in two host ports.

    The same command puts them back.

    Example: ddcos lab swap ncp-1-1:fab3 ncp-1-1:fab24
    """
    act("swap", dry_run, as_json, first=first, second=second)


def errors(
    end: Annotated[str, _PORTS],
    ber: Annotated[float, typer.Option(help="The bit error rate; 0 cleans the fibre.")],
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Put bit errors on a fabric cable, or on a host's.

    Example: ddcos lab errors ncp-1-1:fab1 --ber 1e-4
    """
    if not 0 <= ber <= 1:
        raise BadInput(f"--ber must be from 0 to 1, such as 1e-4, not {ber:g}")
    act("errors", dry_run, as_json, end=end, ber=ber)


def age(
    end: Annotated[str, _PORTS],
    db: Annotated[
        float, typer.Option(help="The light lost, up to 10. Errors pass FEC from 6.5; 0 renews it.")
    ] = 4,
    seconds: Annotated[float, typer.Option(help="How long the fade takes.")] = 10,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Make the lasers of a fabric port, or of a host's NIC, fade as a failing optic's do.

    Example: ddcos lab age ncp-1-1:fab3 --db 4 --seconds 60
    """
    if not 0 <= db <= 10:
        raise BadInput(f"--db must be from 0 to 10, such as 4, not {db:g}")
    if not 0 <= seconds <= 86_400:
        raise BadInput(f"--seconds must be from 0 to 86,400, such as 60, not {seconds:g}")
    act("age", dry_run, as_json, end=end, db=db, over_s=seconds)


def lose(
    place: Annotated[str, typer.Argument(metavar="PLACE", help="An NCF, a spine, or a fabric port.")],
    share: Annotated[float, typer.Option(help="The share of cells that vanish; 0 ends the fault.")] = 0.1,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Make cells vanish in a box or on a cable, with no error or report from any chip.

    Example: ddcos lab lose ncf-1-1 --share 0.05
    """
    if not 0 <= share <= 1:
        raise BadInput(f"--share must be from 0 to 1, such as 0.1, not {share:g}")
    act("lose", dry_run, as_json, place=place, share=share)


def storm(
    end: Annotated[str, _PORTS],
    stop: Annotated[bool, typer.Option("--stop", help="End the storm.")] = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Make a host pause every lossless class and never stop.

    Example: ddcos lab storm ncp-1-2:eth1
    """
    act("storm", dry_run, as_json, end=end, stop=stop)


def corrupt(
    box: Annotated[str, typer.Argument(metavar="BOX", help="The box whose chip is damaged.")],
    table: Annotated[ChipTable, typer.Argument(metavar="TABLE")],
    ncp: Annotated[str, typer.Argument(metavar="NCP", help="The NCP that the entry is about.")],
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Erase a table entry behind the agent's back.

    'ddcos verify' names it, and the agent's next self-audit repairs it.

    Example: ddcos lab corrupt ncf-1-1 reachability ncp-1-2
    """
    act("corrupt", dry_run, as_json, box=box, table=table.value, ncp=ncp)


def power(
    state: Annotated[Power, typer.Argument(metavar="STATE")],
    boxes: Annotated[list[str], _BOXES],
    chip: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Only this chip, from 1. The agent runs on.")
    ] = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Switch boxes on or off, chips and agent together.

    Example: ddcos lab power off ncf-1-1

    Example: ddcos lab power off ncf-1-1 --chip 2
    """
    act("power", dry_run, as_json, boxes=boxes, on=state is Power.ON, chip=chip)


def stop(
    part: Annotated[Part, typer.Argument(metavar="PART")],
    boxes: Annotated[list[str] | None, _BOXES] = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Stop the controller, the management network or agents, with no goodbye.

    The management network stops for the boxes named, or for all.

    Example: ddcos lab stop agent ncp-1-1
    """
    _switch(part, boxes or [], False, dry_run, as_json)


def start(
    part: Annotated[Part, typer.Argument(metavar="PART")],
    boxes: Annotated[list[str] | None, _BOXES] = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Start what 'lab stop' stopped.

    Example: ddcos lab start controller
    """
    _switch(part, boxes or [], True, dry_run, as_json)


def _switch(part: Part, boxes: list[str], on: bool, dry_run: bool, as_json: bool) -> None:
    if part is Part.CONTROLLER:
        if boxes:
            raise BadInput(f"the controller belongs to no box; leave out '{boxes[0]}'")
        act(part.value, dry_run, as_json, on=on)
    elif part is Part.AGENT and not boxes:
        raise BadInput("name the boxes whose agents you mean, such as ncp-1-1")
    else:
        act(part.value, dry_run, as_json, boxes=boxes, on=on)
