"""A support bundle: what is gathered from a box, and the archive. Nothing in it is secret."""

import io
import json
import tarfile
import time
from collections.abc import Mapping
from typing import IO, Any

import grpc
import msgspec

from ddcos.config import Node, NodeKind
from ddcos.events import Event, EventKind
from ddcos.gnmi.client import GnmiClient
from ddcos.gnmi.errors import GnmiError
from ddcos.models import box_schema
from ddcos.views.log import NoLog, newest_first
from ddcos.views.reading import bare

_TABLES = "ddcos-chip:tables"
_BULKY = (_TABLES, "ddcos-bgp-state:bgp-state", "ddcos-log:log", "ietf-yang-library:", "ietf-netconf-")
_IN_PLACE_OF_BULKY = (f"/{_TABLES}/table[name=*]/digest", "/ddcos-bgp-state:bgp-state/sessions")
NOBODY = "(withheld)"
"""The name in a failed login, which may be a password that was typed too early."""


def without_secrets(node: Node, members: Mapping[str, Any]) -> dict[str, Any]:
    """RFC 7951 JSON. What the schema does not know, as from a newer release, may be secret too."""
    kept: dict[str, Any] = {}
    for name, value in members.items():
        if (child := node.child(name)) is None or child.deny_read:
            continue
        if child.kind is NodeKind.LIST:
            value = [without_secrets(child, entry) for entry in value]
        elif child.kind is NodeKind.CONTAINER:
            value = without_secrets(child, value)
        kept[name] = value
    return kept


async def running_configuration(client: GnmiClient) -> dict[str, Any]:
    return without_secrets(box_schema().root, await client.get("/", data_type="config") or {})


async def box_files(client: GnmiClient) -> dict[str, bytes]:
    """By file name."""
    tops = [name for name in box_schema().root.children if not name.startswith(_BULKY)]
    state: dict[str, Any] = {}
    for path in (*(f"/{name}" for name in tops), *_IN_PLACE_OF_BULKY):
        try:
            found = await client.get_all([path], data_type="state")
        except GnmiError as error:
            if error.code not in (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.UNIMPLEMENTED):
                raise
        else:
            state |= {path[1:] if len(found) == 1 else str(at)[1:]: value for at, value in found.items()}
    state |= without_secrets(box_schema().root, {name: state.pop(name) for name in tops if name in state})
    for entry in bare(state.get("ddcos-system:audit", {})).get("entry", ()):
        if entry["operation"] == "login" and entry["result"] != "ok":
            entry["user"] = NOBODY
    files = {"configuration.json": as_json(await running_configuration(client)), "state.json": as_json(state)}
    try:
        events = [_nameless(event) async for event in newest_first(client)]
    except NoLog:
        return files
    return files | {"log.jsonl": msgspec.json.Encoder().encode_lines(events[::-1])}


def _nameless(event: Event) -> Event:
    if event.kind != EventKind.LOGIN_FAILED:
        return event
    text = event.text.replace(f" by {event.user} ", f" by {NOBODY} ", 1)
    return msgspec.structs.replace(event, user="", text=text)


def as_json(document: object) -> bytes:
    return (json.dumps(document, indent=1, default=str) + "\n").encode()


class Archive:
    """A `.tar.gz` with everything under one folder."""

    def __init__(self, file: IO[bytes]) -> None:
        self._tar = tarfile.open(fileobj=file, mode="w|gz")  # noqa: SIM115

    def add(self, folder: str, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            member = tarfile.TarInfo("/".join(filter(None, ("ddcos-support", folder, name))))
            member.size, member.mtime, member.mode = len(content), int(time.time()), 0o644
            self._tar.addfile(member, io.BytesIO(content))

    def close(self) -> None:
        self._tar.close()
