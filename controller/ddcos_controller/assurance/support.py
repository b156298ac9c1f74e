"""Builds a support bundle, a few boxes at a time, so that no fabric is too large for it."""

import asyncio
import platform
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import distributions, version
from io import BytesIO

from ddcos.views.bundle import Archive, as_json, box_files
from ddcos.views.reading import Connect, ask

_AT_ONCE = 8


async def support_bundle(
    connect: Connect, boxes: Sequence[str], own: Mapping[str, object]
) -> AsyncIterator[bytes]:
    """`own` has the controller's documents by name. The manifest comes last, and names what is missing."""
    archive, missing = Archive(buffer := BytesIO()), dict[str, str]()

    def written() -> bytes:
        data = buffer.getvalue()
        buffer.truncate(buffer.seek(0))
        return data

    def add_own() -> None:
        packages = {each.name: each.version for each in distributions()}
        versions = {"python": platform.python_version(), "system": platform.platform(), "packages": packages}
        documents = {**own, "versions": versions}
        archive.add("controller", {f"{name}.json": as_json(each) for name, each in documents.items()})

    await asyncio.to_thread(add_own)
    for start in range(0, len(boxes), _AT_ONCE):
        read = await ask(connect, boxes[start : start + _AT_ONCE], lambda _, client: box_files(client))
        missing |= read.missing
        for name, files in read.found.items():
            await asyncio.to_thread(archive.add, f"boxes/{name}", files)
        yield written()
    manifest = {
        "ddcos": version("ddcos"),
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "boxes": [name for name in boxes if name not in missing],
        "missing": missing,
    }
    archive.add("", {"manifest.json": as_json(manifest)})
    archive.close()
    yield written()
