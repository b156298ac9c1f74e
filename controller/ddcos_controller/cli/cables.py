"""`cables check` and `cables export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from ddcos.base.errors import BadInput
from ddcos.cli.terminal import JsonFlag, print_json, print_warnings, printable, say
from ddcos.fabric.cabling.formats import INTENT_SUFFIXES, Format
from ddcos.sheets import read_file, write_file
from ddcos_controller.cli.client import connect

cables = Typer(help="Check and export the cabling.\n\nExample: ddcos cables check")

_BY_SUFFIX = {".dot": Format.DOT, ".gv": Format.DOT, ".xlsx": Format.XLSX}
_Site = Annotated[str | None, Option(help="The fabric's site in NetBox; by default the fabric's name.")]


@cables.command()
def check(
    file: Annotated[
        Path | None,
        Argument(metavar="FILE", help="CSV, xlsx, NetBox's import or export, topology.dot, or an intent."),
    ] = None,
    site: _Site = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare what the boxes see with the intent, or with FILE, and give the fix.

    Exits with 1 if anything needs fixing.

    Example: ddcos cables check netbox_cables.csv
    """
    if file is None:
        result = connect().get("cables/check")
    else:
        body, query = read_file(file), {"source": str(file)[-256:], "site": site}
        result = connect().request("QUERY", "cables/check", body=body, query=query).json()
    print_warnings(result["warnings"])
    if as_json:
        print_json(result)
    else:
        _print_check(result)
    if not result["ok"]:
        raise Exit(1)


def _print_check(result: dict[str, Any]) -> None:
    for label, counts in (("Fabric cables", result["fabric"]), ("Host cables", result["hosts"])):
        if counts["total"]:
            others = "".join(f", {counts[key]:,} {key}" for key in ("wrong", "unknown") if counts[key])
            say(f"{label}: {counts['right']:,} of {counts['total']:,} right{others}.")
    if result["missing"]:
        say(f"Not answering: {', '.join(result['missing'])}.")
    if result["findings"]:
        say("\nDo this, in order, and check again:")
    for number, finding in enumerate(result["findings"], 1):
        say(f"{number:>3}. {printable(finding['fix'])}\n     ({printable(finding['text'])})")


@cables.command()
def export(
    file: Annotated[
        Path, Argument(metavar="FILE", help="Where to write; - prints. An intent here is read, and printed.")
    ],
    chosen: Annotated[
        Format | None, Option("--format", help="By default by FILE's ending, else csv.")
    ] = None,
    intent: Annotated[
        Path | None, Option(metavar="FILE", help="Export this intent, offline, and not the running one.")
    ] = None,
    site: _Site = None,
    known: Annotated[
        Path | None,
        Option(metavar="FILE", help="NetBox's export of the site's interfaces: write only what it lacks."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write one row or edge for each cable.

    Example: ddcos cables export cables.csv --format netbox --intent fabric.yaml
    """
    if file.suffix.lower() in INTENT_SUFFIXES:
        if intent:
            raise BadInput(f"{file} would be written over with a cable list; name a .csv, .xlsx or .dot file")
        intent, file = file, Path("-")
    chosen = chosen or _BY_SUFFIX.get(file.suffix.lower(), Format.CSV)
    printing = str(file) == "-"
    if printing and chosen is Format.XLSX:
        raise BadInput("a workbook cannot be printed; name a file that ends in .xlsx")
    if known and not chosen.is_netbox:
        raise BadInput("--known is for NetBox's formats; add --format netbox")
    data, warnings = _export(intent, chosen, site, known)
    print_warnings(warnings)
    if not (printing and as_json):
        write_file(file, data)
    if as_json:
        written = {"text": data.decode()} if printing else {"file": str(file)}
        print_json({"format": chosen, **written, "warnings": warnings})
    elif not printing:
        say(f"Wrote {file} ({chosen}).")


def _export(
    intent: Path | None, chosen: Format, site: str | None, known: Path | None
) -> tuple[bytes, list[str]]:
    if not intent and not chosen.is_netbox:
        return connect().request("GET", "cables", query={"format": chosen.value}).body, []
    from ddcos.fabric.cabling.export import export_cables
    from ddcos.fabric.cabling.netbox import read_known
    from ddcos.fabric.loader import load_fabric, parse_intent
    from ddcos.fabric.plan.planner import Fabric

    fabric = load_fabric(intent) if intent else Fabric(parse_intent(connect().get("intent")))
    return export_cables(fabric, chosen, site, read_known(read_file(known), str(known)) if known else None)
