"""What a part needs of the machine, and how it says that this is missing."""

import os
import shutil

from ddcos.base.errors import Refused


class Skipped(Refused):
    """This machine cannot run the part; the message says what it lacks."""


def program(name: str, package: str) -> str:
    """The path of a program that comes with that Debian package."""
    path = shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
    if path is None:
        raise Skipped(f"{name} is not installed; install Debian's {package}")
    return path
