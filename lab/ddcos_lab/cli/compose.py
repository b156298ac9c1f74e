"""`lab compose`: the three steps that docker-compose.yml runs beside the agents and controllers."""

from pathlib import Path
from typing import Annotated

import typer

from ddcos.base.errors import BadInput
from ddcos.cli.terminal import DryRunFlag, say
from ddcos.labfolder import lab_folder

app = typer.Typer(
    help="Run a lab whose agents and controllers are services of their own, as docker-compose.yml does."
    "\n\nExample: ddcos lab compose prepare examples/small.yaml",
    rich_markup_mode=None,
)


@app.command()
def prepare(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An intent file.")],
    repair: Annotated[
        bool, typer.Option("--repair", help="Give new keys to a box whose folder is empty.")
    ] = False,
    dry_run: DryRunFlag = False,
) -> None:
    """Generate every service's keys, passwords and tokens, in folders beside the lab's. Only once.

    Example: DDCOS_LAB=/state/lab ddcos lab compose prepare examples/small.yaml
    """
    from ddcos.fabric.loader import load_fabric
    from ddcos_lab.compose.site import complete_site, is_prepared, load_site, prepare_site

    lab, fabric = lab_folder(), load_fabric(file)
    known = is_prepared(lab)
    if known and load_site(lab).boxes.keys() != fabric.boxes.keys():
        raise BadInput(
            f"{file} has other boxes than those that {lab} was prepared for; "
            "start anew with 'docker compose down --volumes'"
        )
    if not dry_run:
        try:
            if not known:
                prepare_site(lab, fabric)
            complete_site(lab, repair)
        except OSError as error:
            raise BadInput(
                f"cannot write {error.filename}: {error.strerror}; this user must own {lab.parent}"
            ) from None
    if known:
        say(f"The secrets in {lab.parent} are kept as they are.")
    else:
        verb = "Would generate" if dry_run else "Generated"
        say(f"{verb} secrets for {len(fabric.boxes)} boxes in {lab.parent}.")


@app.command()
def hardware(
    sockets: Annotated[
        Path,
        typer.Option(metavar="DIR", help="A folder for the sockets: BOX-chip/chip.sock, and chip2.sock."),
    ],
) -> None:
    """Run the virtual chips, cables and hosts alone, until interrupted.

    Example: ddcos lab compose hardware --sockets /state
    """
    import asyncio

    from ddcos_lab.compose.hardware import run_hardware
    from ddcos_lab.compose.site import load_site

    asyncio.run(run_hardware(lab_folder(), load_site(lab_folder()), sockets.absolute()))


@app.command()
def enrol(
    controller: Annotated[str, typer.Option(metavar="URL", help="Replicas are separated by commas.")],
    dry_run: DryRunFlag = False,
) -> None:
    """Put the running agents in the controller's inventory, and apply the intent unless there is one.

    Example: ddcos lab compose enrol --controller http://controller-1:8080
    """
    from ddcos_lab.compose import enrolment
    from ddcos_lab.compose.site import load_site

    lab = lab_folder()
    site = load_site(lab)
    if dry_run:
        say(f"Would enrol {', '.join(enrolment.find_boxes(lab, site))} at {controller}.")
    else:
        say(f"{len(site.boxes)} boxes are enrolled, at revision {enrolment.enrol(lab, site, controller)}.")
