"""How `lab` commands talk to the lab's process: lines of JSON over loopback, let in by a token.

A request gets any number of `progress` and `note` lines, then one `result` or `error`.
"""

import json
import socket
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ddcos.base.errors import BadInput, DdcosError, Refused
from ddcos.cli.terminal import hostnames, progress, warn
from ddcos.labfolder import is_running, lab_folder, lab_hostnames, running_inventory

CONTROL_FILE = "control.json"


def encode(**message: Any) -> bytes:
    return json.dumps(message).encode() + b"\n"


def encode_error(error: DdcosError) -> bytes:
    return encode(error=str(error), status=error.exit_status)


def follow(lines: Iterable[bytes]) -> Any:
    """Shows progress and notes until the result comes."""
    notes = []
    try:
        with progress() as report:
            for line in lines:
                match json.loads(line):
                    case {"progress": [text, done, total]}:
                        report(text, done, total)
                    case {"note": text}:
                        notes.append(text)
                    case {"result": result}:
                        return result
                    case {"error": text, "status": status}:
                        raise (BadInput if status == BadInput.exit_status else Refused)(text)
    finally:
        _use_hostnames()
        for note in notes:
            warn(note)
    raise DdcosError(f"the lab ended before it answered; see {lab_folder() / 'lab.log'}")


def call(operation: str, **arguments: Any) -> Any:
    folder = lab_folder()
    if not is_running(folder):
        raise Refused(f"no lab is running in {folder}; start one with 'ddcos lab up --detach'")
    try:
        address = json.loads((folder / CONTROL_FILE).read_text())
        with socket.create_connection((address["host"], address["port"])) as connection:
            connection.sendall(encode(token=address["token"], operation=operation, arguments=arguments))
            return follow(connection.makefile("rb"))
    except (FileNotFoundError, ConnectionError):
        raise Refused(f"the lab in {folder} is starting or stopping; try again in a moment") from None


def _use_hostnames() -> None:
    with suppress(OSError):  # the lab may be ending
        hostnames.set(lab_hostnames(running_inventory()))
