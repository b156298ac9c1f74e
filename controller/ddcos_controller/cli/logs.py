"""`log` and `support-bundle`."""

import json
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ddcos.base.errors import BadInput, DdcosError
from ddcos.base.wording import counted, ranges
from ddcos.cli.terminal import JsonFlag, print_json, print_warnings, progress, say
from ddcos.events import Severity
from ddcos.views import log_options
from ddcos.views.columns import print_view
from ddcos_controller.cli.client import connect

_BUNDLE_TIMEOUT_S = 600


def log(
    box: Annotated[
        list[str] | None, Argument(metavar="BOX", help="Boxes, ports, servers or NICs; by default all.")
    ] = None,
    since: log_options.Since = None,
    severity: log_options.Mildest = Severity.INFO,
    kinds: log_options.Kinds = None,
    limit: log_options.Limit = 1000,
    direct: Annotated[
        bool, Option("--direct", help="From one box over gNMI, with no controller; log in by DDCOS_BOX_*.")
    ] = False,
    address: Annotated[
        str | None,
        Option(
            metavar="HOST[:PORT]", envvar="DDCOS_BOX_ADDRESS", help="--direct: the box; by default the lab's."
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List what a box has recorded: links, ports, hosts, BGP, alarms, logins and changes.

    Example: ddcos log ncp-1-1 --since 2h

    Example: ddcos log gpu-001 --severity warning
    """
    selector = ",".join(box) if box else None
    if direct:
        from ddcos.base.durations import parse_since
        from ddcos.views.log import EventFilter
        from ddcos_controller.assurance.direct import log_direct
        from ddcos_controller.cli.login import by_slot, environment_login
        from ddcos_controller.cli.show import on_one_box

        wanted = EventFilter(None if since is None else parse_since(since), severity, kinds or (), limit)
        name, ports = on_one_box(selector.lower()) if selector else (None, [])
        login = environment_login(name, address)
        name, *ports = by_slot(login, [name or "", *ports])
        shown = log_direct(name, ports, login, wanted)
    else:
        query = {"box": selector, "since": since, "severity": severity, "kind": kinds, "limit": limit}
        shown = connect().gather("reading boxes' logs", "log", **query)
    if (missing := shown["missing"]) and not shown["items"]:
        raise DdcosError(f"{ranges(missing)} cannot be read: {next(iter(missing.values()))}")
    print_view("events", shown, as_json)


def support_bundle(
    file: Annotated[Path, Argument(metavar="FILE", help="The .tar.gz to write.")],
    boxes: Annotated[list[str] | None, Argument(metavar="BOX", help="By default all.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Gather logs, state, versions and recent changes in one file, with no secret in it.

    Example: ddcos support-bundle case.tar.gz ncp-1-1 ncf-1-2
    """
    if file.exists() and not (file.is_file() and (not file.stat().st_size or _manifest(file))):
        raise BadInput(f"{file} exists, and is no support bundle; give the name of the file to write")
    if not file.name.endswith((".tar.gz", ".tgz")):  # most likely a box's name
        raise BadInput(f"{file} is not named like case.tar.gz; give the file to write first, then any boxes")
    if not file.parent.is_dir():
        raise BadInput(f"there is no folder {file.parent}; create it, or check the path")
    api, query = connect(), {"box": ",".join(boxes) if boxes else None}
    try:
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".bundle.") as folder, progress() as report:
            report("reading boxes", 0, 0)
            (draft := Path(folder) / "bundle").touch(0o600)
            with draft.open("wb") as written:
                api.request("GET", "support-bundle", query=query, into=written, timeout_s=_BUNDLE_TIMEOUT_S)
            if not (manifest := _manifest(draft)):
                raise DdcosError("the controller sent only a part of the bundle; its journal has the cause")
            draft.replace(file)
    except OSError as error:
        raise DdcosError(f"cannot write {file}: {error.strerror}") from None
    print_warnings(f"{box} is left out: {why}" for box, why in manifest["missing"].items())
    size = file.stat().st_size
    if as_json:
        print_json(
            {"file": str(file), "bytes": size, "boxes": manifest["boxes"], "missing": manifest["missing"]}
        )
    else:
        say(f"Wrote {file}: the controller and {counted(len(manifest['boxes']), 'box')}, {size:,} bytes.")


def _manifest(file: Path) -> dict[str, Any] | None:
    with suppress(tarfile.TarError, EOFError, KeyError, ValueError, OSError), tarfile.open(file) as archive:
        if manifest := archive.extractfile("ddcos-support/manifest.json"):
            return dict(json.load(manifest))
    return None
