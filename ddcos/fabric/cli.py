"""`ddcos plan` and `ddcos schema`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ddcos.fabric.intent import Intent
from ddcos.fabric.loader import load_fabric
from ddcos.fabric.planner import Fabric
from ddcos.fabric.summary import summarize
from ddcos.terminal import JsonFlag, print_json, print_table, say, warn


def plan(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An intent, as YAML or JSON.")],
    as_json: JsonFlag = False,
) -> None:
    """Size and check an intent, offline.

    Exit status: 0 it can be built, 1 it cannot, 2 it cannot be read.

    Example: ddcos plan examples/pod.yaml
    """
    fabric = load_fabric(file)
    summary = summarize(fabric)
    if as_json:
        print_json(summary)
    else:
        _print_summary(fabric, summary)
    for warning in summary["warnings"]:
        warn(f"warning: {warning}")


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
    tiers = ", ".join(_some(summary[key], noun) for key, noun in kinds if summary[key])
    parallel = f"{summary['links_per_ncf']} from an NCP to each NCF"
    if summary["spine"]:
        parallel += f", {summary['links_per_spine']} from an NCF to each spine"
    for label, text in (
        ("Fabric", fabric.name),
        ("Boxes", f"{summary['boxes']:,} ({tiers})"),
        ("Host ports", f"{summary['host_ports']:,}"),
        ("Fabric cables", f"{summary['fabric_cables']:,} ({parallel})"),
        ("Speed-up", f"{summary['speedup']:.2f} ({summary['payload_speedup']:.2f} after cell headers)"),
        (
            "VOQs per NCP",
            f"{summary['voqs_per_ncp']:,} of {summary['voq_limit']:,} ({ids.voqs_per_port} a port)",
        ),
        ("Can grow to", f"{_some(ids.pod_slots, 'pod')} of {_some(ids.ncp_slots, 'NCP')}"),
    ):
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


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
