"""Finds platform files: those beside this module, and the user's in the folders of `DDCOS_PLATFORMS`."""

import os
from functools import cache
from importlib.resources import files
from pathlib import Path

from ddcos.base.wording import quoted, suggest
from ddcos.documents.problems import Malformed
from ddcos.documents.reader import ParsedDocument
from ddcos.documents.structs import to_struct
from ddcos.platform.model import Platform

FOLDERS_VARIABLE = "DDCOS_PLATFORMS"


def find_platform(name: str) -> Platform:
    if name in builtin_platforms():
        return builtin_platforms()[name]
    own = user_platforms()
    if name not in own:
        raise Malformed(f"there is no platform {quoted(name)}; {suggest(name, builtin_platforms() | own)}")
    return own[name]


@cache
def builtin_platforms() -> dict[str, Platform]:
    entries = sorted(files(__name__).iterdir(), key=lambda entry: entry.name)
    documents = [
        ParsedDocument(entry.read_bytes(), entry.name) for entry in entries if entry.name.endswith(".yaml")
    ]
    return {platform.name: platform for platform in (parse_platform(each.value) for each in documents)}


def user_platforms() -> dict[str, Platform]:
    found: dict[str, Platform] = {}
    for folder in filter(None, os.environ.get(FOLDERS_VARIABLE, "").split(os.pathsep)):
        try:
            paths = sorted(Path(folder).iterdir())
        except OSError as error:
            raise Malformed(f"cannot list {folder}: {error.strerror}; correct {FOLDERS_VARIABLE}") from None
        for path in paths:
            if path.suffix.lower() not in (".yaml", ".yml", ".json") or path.name.startswith("."):
                continue
            document = ParsedDocument.read(path)
            with document.locating():
                platform = parse_platform(document.value)
                if platform.name in found or platform.name in builtin_platforms():
                    raise Malformed(
                        f"there already is a platform '{platform.name}'; rename this one", ("name",)
                    )
            found[platform.name] = platform
    return found


def parse_platform(value: object) -> Platform:
    """Raises `Malformed` with a path that starts inside the platform."""
    return to_struct(value, Platform, "docs/reference/platforms.md lists a platform's keys")
