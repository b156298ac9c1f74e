"""Reads the NCPs' BGP sessions."""

from datetime import datetime
from typing import Any

import grpc
import msgspec

from ddcos.base.errors import DdcosError
from ddcos.base.wording import natural
from ddcos.gnmi.client import GnmiClient
from ddcos.gnmi.errors import GnmiError
from ddcos.views.reading import bare
from ddcos.views.rows import BgpRow, Shown
from ddcos.views.source import Source

_STATE = "/ddcos-bgp-state:bgp-state/"


class SeenSession(msgspec.Struct, rename="kebab"):
    port: str
    peer: str
    asn: int
    state: str
    tenant: str | None = None
    since: datetime | None = None
    received: int = 0
    accepted: int = 0
    announced: int = 0
    last_error: str | None = None
    modelled: bool = False


class LearnedPaths(msgspec.Struct, rename="kebab"):
    port: str
    peer: str
    local_preference: int
    as_path_length: int
    origin: int
    med: int
    prefixes: bytes
    """For `ddcos.packets.bgp.unpack_prefixes`."""


async def read_sessions(client: GnmiClient) -> list[SeenSession]:
    found: list[SeenSession] = await _read(client, "sessions", "session", list[SeenSession])
    return sorted(found, key=lambda each: (natural(each.port), each.peer))


async def read_learned(client: GnmiClient) -> list[LearnedPaths]:
    found: list[LearnedPaths] = await _read(client, "learned", "path", list[LearnedPaths])
    return found


async def _read(client: GnmiClient, container: str, entries: str, kind: Any) -> Any:
    try:
        found = await client.get(_STATE + container, data_type="state")
        return msgspec.convert(bare(found or {}).get(entries, []), kind)
    except msgspec.ValidationError as error:
        raise DdcosError(f"{client.address} sent BGP state that cannot be read: {error}") from None
    except GnmiError as error:
        if error.code is grpc.StatusCode.UNIMPLEMENTED:  # a release without BGP has no sessions
            return []
        raise


async def sessions(source: Source) -> Shown[BgpRow]:
    async def read(name: str, client: GnmiClient) -> list[BgpRow]:
        return [BgpRow(box=name, **msgspec.structs.asdict(each)) for each in await read_sessions(client)]

    return await source.rows(source.ncps, read)
