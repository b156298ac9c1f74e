"""The Get RPC (gNMI §3.3)."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from grpc import StatusCode

from ddcos.config import Content, Datastore
from ddcos.config.datastore.offload import compute, is_large
from ddcos.gnmi import wire
from ddcos.gnmi.errors import GnmiError, exhausted, invalid
from ddcos.gnmi.extension import read_depth
from ddcos.gnmi.leaves import Leaves, Resend
from ddcos.gnmi.reader import PathQuery, Reader
from ddcos.gnmi.shape import Encoding
from ddcos.gnmi.stubs import gnmi_pb2

MAX_REPLY_BYTES = 64 << 20
_LEAVES_PER_TURN = 2000
_CONTENT = {
    gnmi_pb2.GetRequest.ALL: Content.ALL,
    gnmi_pb2.GetRequest.CONFIG: Content.CONFIG,
    gnmi_pb2.GetRequest.STATE: Content.STATE,
    # YANG does not mark which state is operational, and all of ours is.
    gnmi_pb2.GetRequest.OPERATIONAL: Content.STATE,
}


async def get(store: Datastore, request: Any, secrets: bool) -> bytes:
    """An encoded GetResponse, with one notification for each path."""
    encoding = Encoding.requested(request.encoding)
    if request.type not in _CONTENT:
        raise invalid("the type must be ALL, CONFIG, STATE or OPERATIONAL")
    reader = Reader(store, request, len(request.path), secrets, read_depth(request.extension))
    notifications = []
    size = 0
    for message in request.path or [gnmi_pb2.Path()]:
        path, selections = reader.select(message)
        found = await _read(reader, selections, _CONTENT[request.type])
        if not any(found) and not any(selection.pattern.has_wildcard for selection in selections):
            raise GnmiError(StatusCode.NOT_FOUND, f"there is no data at {path}")
        timestamp_ns = time.time_ns()
        items = await _updates(selections, found, encoding)
        notifications.append(wire.notification(timestamp_ns, reader.encoded_prefix, items))
        size += len(notifications[-1])
        if size > MAX_REPLY_BYTES:
            raise exhausted(f"the reply would pass {MAX_REPLY_BYTES >> 20} MiB; use Subscribe ONCE")
        await asyncio.sleep(0)
    return b"".join(notifications)


async def _read(reader: Reader, selections: Sequence[PathQuery], content: Content) -> list[dict[bytes, Any]]:
    whole = [reader.unnarrowed(selection) for selection in selections]
    if content is not Content.ALL:  # what lies below the depth decides whether an entry is of that type
        selections = whole
    # A subtree of configuration reads as it was set, so that it can be compared and sent back. A path
    # that has nothing but defaults gives those (§3.3.4).
    if content is Content.CONFIG and not all(selection.pattern.shape.scalar for selection in selections):
        found = await reader.read(selections, content, defaults=False)
        if any(found):
            return found
    found = await reader.read(selections, content)
    # A node that has nothing within the depth is empty, not missing.
    return found if any(found) or whole == selections else await reader.read(whole, content)


async def _updates(
    selections: Sequence[PathQuery], found: list[dict[bytes, Any]], encoding: Encoding
) -> list[bytes]:
    shapes = [selection.pattern.shape for selection in selections]
    if encoding is not Encoding.PROTO:
        return await compute(
            lambda: [
                wire.update(path, shape.encode_json(value, encoding))
                for shape, instances in zip(shapes, found, strict=True)
                for path, value in instances.items()
            ],
            is_large(found),
        )
    leaves = Leaves(encoding, _LEAVES_PER_TURN)
    items: list[bytes] = []
    for shape, instances in zip(shapes, found, strict=True):
        for _ in leaves.compare(shape, {}, instances, Resend.ALL):
            items += leaves.items
            leaves.items.clear()
            await asyncio.sleep(0)
    return items + leaves.items
