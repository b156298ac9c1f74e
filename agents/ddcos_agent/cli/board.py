"""`ddcos board`: board files for the syncd back end."""

from pathlib import Path
from typing import Annotated

import typer

from ddcos.base.errors import Refused
from ddcos.cli.terminal import print_json, print_warnings, say

board = typer.Typer(
    help="Make the board file that an agent on syncd needs.\n\n"
    "Example: ddcos board import /usr/share/sonic/device/x86_64-nokia_ixr7250e_36x400g-r0"
)


@board.command("import")
def import_(
    folder: Annotated[Path, typer.Argument(help="A SONiC device folder, or one port layout's folder in it.")],
    sku: Annotated[
        str | None, typer.Option(metavar="NAME", help="The port layout; by default SONiC's.")
    ] = None,
    chip: Annotated[int | None, typer.Option(metavar="N", help="One chip of the box, from 1.")] = None,
    platform: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, the best that fits.")
    ] = None,
    serial: Annotated[str | None, typer.Option(metavar="TEXT", help="By default, the box's own.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write the board file, and print nothing."),
    ] = None,
    platforms: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write a platform file, if no platform fits.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that differ.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be written.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Make a board file from a SONiC device folder.

    Example: ddcos board import x86_64-nokia_ixr7250e_36x400g-r0 --chip 2 --output /etc/ddcos/board.yaml
    """
    from ddcos.platform.catalogue import FOLDERS_VARIABLE
    from ddcos.sdk.syncd.board_import import as_yaml, import_board
    from ddcos.sdk.syncd.device_folder import DeviceFolder
    from ddcos.sheets.writer import write_file

    source = DeviceFolder.find(folder, sku)
    imported = import_board(source, platform, chip, serial)
    warnings, origin = list(imported.warnings), f"From SONiC's port layout {source.sku.name!a}."
    text = as_yaml(imported.board, [origin, *(f"{each[0].upper()}{each[1:]}." for each in warnings)])
    files = {output: text} if output else {}
    if imported.platform:
        name = imported.platform["name"]
        comments = [origin, "All but the ports, fans and supplies is assumed, from a built-in platform."]
        if platforms:
            files[platforms / f"{name}.yaml"] = as_yaml(imported.platform, comments)
        step = f"name {platforms}" if platforms else "write it with --platforms DIR, and name that folder"
        warnings.append(
            f"no known platform fits, so the board names a new one, {name}; {step} in {FOLDERS_VARIABLE}"
        )
    for path, content in files.items():
        if not overwrite and path.is_file() and path.read_bytes() != content.encode():
            raise Refused(f"{path} exists, and differs; add --overwrite to replace it")
    for path, content in () if dry_run else reversed(files.items()):
        write_file(path, content.encode())
    if as_json:
        print_json(imported._asdict() | {"warnings": warnings, "files": list(map(str, files))})
        return
    print_warnings(warnings)
    if not output:
        say(text.rstrip())
    elif dry_run:
        say(f"Would write {' and '.join(map(str, files))}.")
