"""Unpacks a release beside the running one, and has it check itself."""

import asyncio
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from installer import install
from installer.destinations import SchemeDictionaryDestination

from ddcos.base.errors import Refused
from ddcos.releases import Wheel, checked_wheel, open_wheel
from ddcos_agent.software import selfcheck
from ddcos_agent.software.launcher import environment
from ddcos_agent.software.shelf import Shelf

_CHECK_S = 120


class CannotRead(Refused):
    """The release loads, but the configuration is not one that it understands."""


def unpack(shelf: Shelf, release: str, wheels: Sequence[Wheel]) -> None:
    """Whole or not at all. It blocks."""
    partial = shelf.releases / "partial"
    places = {"purelib": "", "platlib": "", "data": "", "scripts": "bin", "headers": "include"}
    schemes = {scheme: str(partial / place) for scheme, place in places.items()}
    try:
        for wheel in wheels:
            content = (shelf.incoming / wheel.digest).read_bytes()
            if checked_wheel(wheel.file, content).digest != wheel.digest:
                raise Refused(f"{wheel.file} did not arrive as it was sent")
            destination = SchemeDictionaryDestination(schemes, sys.executable, "posix")
            install(open_wheel(wheel.file, content)[0], destination, {})
        os.sync()
        partial.rename(shelf.releases / release)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


async def try_loading(shelf: Shelf, release: str, data: Path) -> None:
    """In a process of its own, while the running release carries on."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", selfcheck.__name__, data / "running.db"),
        env=environment(shelf, release),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        _, said = await asyncio.wait_for(process.communicate(), _CHECK_S)
    except TimeoutError:
        raise Refused(f"the release did not load within {_CHECK_S} s") from None
    finally:
        if process.returncode is None:
            process.kill()
    last_line = said.decode(errors="replace").strip().rpartition("\n")[2]
    cause = "".join(filter(str.isprintable, last_line[:500])) or f"it ended with status {process.returncode}"
    if process.returncode == selfcheck.UNREADABLE:
        raise CannotRead(f"the release cannot read this box's configuration: {cause}")
    if process.returncode:
        raise Refused(f"the release does not load: {cause}")
