"""Host names at the edge of the API: in paths on the way in, and in every JSON reply on the way out."""

import asyncio
from typing import Annotated, Any

import msgspec
from fastapi import Depends, Path, Request, Response

from ddcos.base.hostnames import Hostnames, subject_key
from ddcos_controller.replica import Replica

_LARGE_BYTES = 1 << 16
_HOSTNAME_SCHEMA = {
    "anyOf": [{"type": "string"}, {"type": "null"}],
    "title": "Hostname",
    "description": "The box's host name, or its slot if it has none. Null if this is not about a box.",
}


class VerbatimJson(Response):
    """A reply that is the users' own document, in which no host name is to be added."""

    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return msgspec.json.encode(content)


def hostnames_of(request: Request) -> Hostnames:
    replica: Replica | None = getattr(request.app.state, "replica", None)  # the boxes' listener has none
    return replica.revisions.hostnames if replica else Hostnames({})


async def _slot(
    request: Request,
    name: Annotated[str, Path(max_length=64, description="A slot or a host name.", examples=["ncp-1-1"])],
) -> str:
    return hostnames_of(request).slot(name)


NamedBox = Annotated[str, Depends(_slot)]
"""The slot for a route's `{name}`, which the intent need not have."""


async def with_hostnames(request: Request, response: Response) -> Response:
    """The header tells a client whether `GET /hostnames` has anything for it."""
    names = hostnames_of(request)
    if names.by_slot:
        response.headers["Named-Boxes"] = str(len(names.by_slot))
    if isinstance(response, VerbatimJson):
        return response
    if response.media_type == "application/json" and (body := getattr(response, "body", b"")):

        def named() -> bytes:
            return msgspec.json.encode(names.in_json(msgspec.json.decode(body)))

        response.body = await asyncio.to_thread(named) if len(body) > _LARGE_BYTES else named()
        response.headers["Content-Length"] = str(len(response.body))
    return response


def describe_hostnames(schemas: dict[str, Any]) -> None:
    """Adds to OpenAPI what `with_hostnames` adds to replies. Only requests' schemas forbid other members."""
    for schema in schemas.values():
        if subject_key(schema.get("properties", {})) and schema.get("additionalProperties") is not False:
            schema["properties"].setdefault("hostname", _HOSTNAME_SCHEMA)
