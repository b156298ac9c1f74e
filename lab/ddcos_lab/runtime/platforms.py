"""Gives the lab's agents the platforms that only its intent defines, as an operator does on real boxes."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import msgspec

from ddcos.platform.catalogue import FOLDERS_VARIABLE, builtin_platforms
from ddcos.platform.model import Platform


def install_platforms(folder: Path, platforms: Iterable[Platform]) -> None:
    """For this process and its children. A loaded intent has a copy of each user's platform that it uses."""
    if own := [each for each in platforms if each.name not in builtin_platforms()]:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700)
        for number, platform in enumerate(own):
            (folder / f"{number}.json").write_bytes(msgspec.json.encode(platform))
        os.environ[FOLDERS_VARIABLE] = str(folder.absolute())
