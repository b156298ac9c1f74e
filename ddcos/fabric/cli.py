"""`ddcos plan` and `ddcos schema`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ddcos.base.errors import BadInput, Refused
from ddcos.base.wording import counted
from ddcos.cli.terminal import JsonFlag, print_json, print_table, print_warnings, say
from ddcos.fabric.design.from_gpus import DEFAULT_NCP, design, platform_pair
from ddcos.fabric.design.materials import Item, bill_of_materials, materials_document, materials_table
from ddcos.fabric.design.summary import summarize
from ddcos.fabric.intent.model import Intent
from ddcos.fabric.loader import load_fabric
from ddcos.fabric.plan.planner import Fabric
from ddcos.sheets import read_file, write_csv, write_file, write_xlsx


def plan(
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="An intent; with --gpus, where to write one.")
    ] = None,
    gpus: Annotated[int | None, typer.Option(metavar="N", help="Design a fabric for so many GPUs.")] = None,
    grow_to: Annotated[int | None, typer.Option(metavar="M", help="Leave room for so many GPUs.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Where to write the design.")
    ] = None,
    name: Annotated[str, typer.Option(help="The designed fabric's name.")] = "fabric",
    ncp: Annotated[
        str | None, typer.Option(metavar="PLATFORM", help=f"The design's NCPs; by default {DEFAULT_NCP}.")
    ] = None,
    ncf: Annotated[
        str | None, typer.Option(metavar="PLATFORM", help="The design's NCFs; by default those that fit.")
    ] = None,
    breakout: Annotated[
        str | None, typer.Option(metavar="MODE", help="The design's host cages, such as 800g or 2x400g.")
    ] = None,
    bom: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the bill of materials, as CSV or xlsx.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Write the design over an existing file.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Size and check an intent, or design one for a number of GPUs, offline.

    A design with no file to go to is printed. Exit status: 0 it can be built, 1 it cannot, 2 bad input.

    Example: ddcos plan examples/pod.yaml

    Example: ddcos plan --gpus 1024 --grow-to 3456 -o fabric.yaml --bom order.csv

    Example: ddcos plan --gpus 18432 --ncp ncp-18x800g
    """
    if gpus is not None:
        if file and output:
            raise BadInput(f"both {file} and {output} are named for the design; give one")
        designed = design(gpus, grow_to, *platform_pair(ncp, ncf), name, breakout)
        fabric, summary, output = designed.fabric, designed.summary(), output or file
        if output:
            _save_design(output, designed.text.encode(), force)
    elif file is None or grow_to is not None or output:
        raise BadInput("name an intent to check, or design one with --gpus N; see 'ddcos plan --help'")
    else:
        fabric = load_fabric(file)
        summary = summarize(fabric) | materials_document(fabric)
    if bom:
        items = bill_of_materials(fabric)
        is_xlsx = bom.suffix.lower() == ".xlsx"
        write_file(
            bom, write_xlsx(Item._fields, items, "Materials") if is_xlsx else write_csv(Item._fields, items)
        )
    if as_json:
        print_json(summary)
    elif gpus is not None and not output:
        say(summary["intent"].rstrip())
    else:
        _print_summary(fabric, summary)
        if output:
            say("\n".join(["", *materials_table(bill_of_materials(fabric)), ""]))
            say(f"Wrote {output}, with a host plan for {counted(summary['servers'], 'server')}.")
            say(f"'ddcos lab up {output}' runs it on this machine.")
        if bom:
            say(f"Wrote the bill of materials to {bom}.")
    print_warnings(summary["warnings"])


def _save_design(path: Path, text: bytes, force: bool) -> None:
    if not force and path.is_file() and read_file(path) not in (b"", text):
        raise Refused(f"{path} exists and holds something else; choose another name, or add --force")
    write_file(path, text)


def schema(
    _as_json: Annotated[bool, typer.Option("--json", help="The output is JSON anyway.")] = False,
) -> None:
    """Print the JSON Schema of the intent, for editors and other tools.

    Example: ddcos schema > intent.schema.json
    """
    print_json({"$schema": "https://json-schema.org/draft/2020-12/schema", **Intent.model_json_schema()})


def _print_summary(fabric: Fabric, summary: dict[str, Any]) -> None:
    ids = fabric.ids
    kinds = (("ncp", "NCP"), ("ncf", "NCF"), ("spine", "spine"))
    tiers = ", ".join(counted(summary[key], noun) for key, noun in kinds if summary[key])

    def parallel(what: str) -> str:
        text = f"{summary[f'{what}_per_ncf']} from an NCP to each NCF"
        text += " in split cages" if what == "cables" and summary["split_cages"] else ""
        text += f", {summary[f'{what}_per_spine']} from an NCF to each spine" if summary["spine"] else ""
        return f"{summary[f'fabric_{what}']:,} ({text})"

    for label, text in (
        ("Fabric", fabric.name),
        ("Boxes", f"{summary['boxes']:,} ({tiers})"),
        ("Chips", f"{summary['chips']:,}" if summary["chips"] > summary["boxes"] else None),
        ("Host ports", f"{summary['host_ports']:,}"),
        ("Fabric cables", parallel("cables")),
        ("Fabric links", parallel("links") if fabric.topology.links_per_cage > 1 else None),
        ("Speed-up", f"{summary['speedup']:.2f} ({summary['payload_speedup']:.2f} after cell headers)"),
        (
            "VOQs per NCP",
            f"{summary['voqs_per_ncp']:,} of {summary['voq_limit']:,} ({ids.voqs_per_port} a port)",
        ),
        ("Can grow to", f"{counted(ids.pod_slots, 'pod')} of {counted(ids.ncp_slots, 'NCP')}"),
    ):
        if text:
            say(f"{label:<15}{text}")
    say(f"\nClasses on a port of {fabric.usual_wire} (bytes):")
    keys = ("headroom", "xoff", "xon", "ecn_min", "ecn_max")
    print_table(
        ("class", "name", "dscp", "lossless", "weight", *(key.replace("_", " ") for key in keys)),
        (
            (
                each["index"],
                each["name"],
                ",".join(map(str, each["dscp"] + ["others"] * (each["index"] == 0))),
                each["lossless"],
                each["weight"] or "strict",
                *(f"{each[f'{key}_bytes']:,}" if f"{key}_bytes" in each else None for key in keys),
            )
            for each in summary["classes"]
        ),
    )
