"""The messages between a remote chip's client and server. JSON, because link sets outgrow 64 bits."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Raw, json

from ddcos.sdk.events import Event, Packet, Tagged
from ddcos.sdk.tables import KEY_AND_VALUE_TYPES, Table, Tables, Write

HEARTBEAT_S = 5
SILENCE_S = 60
"""A server that sends nothing for so long, not even a heartbeat, is taken for lost."""

EncodedWrite = tuple[Table, Raw, Raw]


class ChipCall(Tagged, frozen=True):
    """Calls are answered one by one, in order."""


class Describe(ChipCall, frozen=True):
    pass


class ReadBack(ChipCall, frozen=True):
    pass


class ReadCounters(ChipCall, frozen=True):
    pass


class ReadSensors(ChipCall, frozen=True):
    pass


class Apply(ChipCall, frozen=True):
    writes: list[EncodedWrite]


class Send(ChipCall, frozen=True):
    packets: list[Packet]


class Answer(Tagged, frozen=True):
    result: Raw


class CallFailed(Tagged, frozen=True, tag="Unavailable"):
    """Answers a call that raised `ChipUnavailable`."""

    reason: str


class Events(Tagged, frozen=True):
    """With none, a heartbeat."""

    events: list[Event]


class SessionReplaced(Tagged, frozen=True, tag="Replaced"):
    """Another client has the chip now, so this one must not come back."""


AnyCall = Describe | ReadBack | ReadCounters | ReadSensors | Apply | Send
CALLS: json.Decoder[AnyCall] = json.Decoder(AnyCall)
REPLIES: json.Decoder[Answer | CallFailed | Events | SessionReplaced] = json.Decoder(
    Answer | CallFailed | Events | SessionReplaced
)

_ENTRY_DECODERS = {
    table: (json.Decoder(key), json.Decoder(value | None))
    for table, (key, value) in KEY_AND_VALUE_TYPES.items()
}


def raw(value: Any) -> Raw:
    return Raw(json.encode(value))


def encode_writes(writes: Iterable[Write]) -> list[EncodedWrite]:
    return [(table, raw(key), raw(value)) for table, key, value in writes]


def decode_write(write: EncodedWrite) -> Write:
    """Raises `msgspec.ValidationError` for a key or entry of the wrong type."""
    table, key, value = write
    keys, values = _ENTRY_DECODERS[table]
    return Write(table, keys.decode(key), values.decode(value))


def encode_tables(tables: Tables) -> list[EncodedWrite]:
    return encode_writes(Write(table, *entry) for table in Table for entry in tables[table].items())


def decode_tables(result: Raw) -> Tables:
    tables = Tables()
    for table, key, value in map(decode_write, msgspec.json.decode(result, type=list[EncodedWrite])):
        tables[table][key] = value
    return tables
