"""Reads boxes' logs of events."""

from collections.abc import AsyncGenerator, Collection
from dataclasses import dataclass
from datetime import datetime

import grpc
import msgspec
from pydantic import BaseModel, Field

from ddcos.base.durations import date
from ddcos.base.errors import DdcosError
from ddcos.base.wording import quoted, suggest
from ddcos.events import EVENTS_PER_PAGE, Event, Severity
from ddcos.fabric.intent.selectors import expand
from ddcos.gnmi.client import GnmiClient
from ddcos.gnmi.errors import GnmiError
from ddcos.views.rows import Shown
from ddcos.views.source import Source

_LOG = "/ddcos-log:log"
_decode_lines = msgspec.json.Decoder(Event).decode_lines


class NoLog(DdcosError):
    pass


class EventRow(BaseModel):
    time: datetime = Field(description="By the box's clock.")
    severity: Severity
    kind: str
    resource: str = Field(description="A box or an endpoint, with a range for links that changed together.")
    text: str
    box: str
    sequence: int


@dataclass(frozen=True, slots=True)
class EventFilter:
    since: datetime | None = None
    severity: Severity = Severity.INFO
    """The mildest that is wanted."""
    kinds: Collection[str] = ()
    """Each also stands for the kinds that begin with it, so `port` for `port-down`."""
    limit: int = 1000

    def keeps(self, event: Event) -> bool:
        return (
            event.severity.code <= self.severity.code
            and (self.since is None or event.time_s >= self.since.timestamp())
            and (not self.kinds or any(_is_among(kind, (event.kind, event.alarm)) for kind in self.kinds))
        )


def _is_among(kind: str, kinds: Collection[str]) -> bool:
    return any(f"{each}-".startswith(f"{kind}-") for each in kinds)


async def newest_first(client: GnmiClient) -> AsyncGenerator[Event, None]:
    """Fetches a page at a time, so a reader that has gone back far enough can stop."""

    async def page(number: int) -> list[Event]:
        try:
            return _decode_lines(await client.get(f"{_LOG}/page[number={number}]/packed") or "")
        except msgspec.DecodeError as error:
            raise DdcosError(f"{client.address} sent a log that cannot be read: {error}") from None

    try:
        newest = int(await client.get(f"{_LOG}/last-sequence") or 0) // EVENTS_PER_PAGE
    except GnmiError as error:
        if error.code is grpc.StatusCode.UNIMPLEMENTED:
            raise NoLog("its release keeps no log; upgrade it") from None
        raise
    for number in range(newest, -1, -1):
        events = await page(number)
        if not events:
            return
        for event in reversed(events):
            yield event


def resources(event: Event) -> list[str]:
    return expand(event.resource) if "[" in event.resource else [event.resource]


async def log(source: Source, wanted: EventFilter) -> Shown[EventRow]:
    """Oldest first. One box's events keep their order, whatever its clock did."""
    named, logged = source.named, set[str]()

    def is_named(box: str, event: Event) -> bool:
        return not named.ports or box in named.boxes or any(end in named.ports for end in resources(event))

    async def read(box: str, client: GnmiClient) -> list[EventRow]:
        rows = []
        async for event in newest_first(client):
            logged.add(event.kind)
            if wanted.keeps(event) and is_named(box, event):
                fields = {
                    name: getattr(event, name) for name in EventRow.model_fields.keys() - {"time", "box"}
                }
                rows.append(EventRow(time=date(event.time_s), box=box, **fields))
                if len(rows) > wanted.limit:
                    break
        return rows[::-1]

    shown = await source.rows(source.names, read)
    if len(source.names) > 1:
        shown.items.sort(key=lambda row: row.time)
    if len(shown.items) > wanted.limit:
        shown.items = shown.items[-wanted.limit :]
        shown.notes = [f"These are the newest {wanted.limit:,} events; --limit gives more."]
    elif logged and (unseen := [kind for kind in wanted.kinds if not _is_among(kind, logged)]):
        shown.notes = [
            f"No event of the kind {quoted(unseen[0])} is logged; {suggest(unseen[0], sorted(logged))}"
        ]
    return shown
