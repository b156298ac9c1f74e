"""Decodes a request strictly, so that what a newer client asks for is never dropped in silence."""

from typing import Any

from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from ddcos.gnmi.errors import invalid, unimplemented
from ddcos.gnmi.stubs import gnmi_pb2

GNMI_VERSION = "0.10.0"
_USE_ALIASES = 3


def decode_request(message_type: Any, encoded: bytes) -> Any:
    name = message_type.DESCRIPTOR.name
    try:
        request = message_type.FromString(encoded)
    except DecodeError:
        raise invalid(f"the request is not a well-formed {name}") from None
    size = request.ByteSize()
    request.DiscardUnknownFields()
    unknown_bytes = size - request.ByteSize()
    if unknown_bytes and not (unknown_bytes == 2 and _permits_aliases(message_type, encoded)):
        raise unimplemented(f"the {name} has a field that gNMI {GNMI_VERSION} lacks; nothing was done")
    return request


def _permits_aliases(message_type: Any, encoded: bytes) -> bool:
    """pygnmi still offers the two bytes of `use_aliases`, which oblige a server to nothing."""
    if message_type is not gnmi_pb2.SubscribeRequest:
        return False
    unknown = UnknownFieldSet(message_type.FromString(encoded).subscribe)
    return len(unknown) == 1 and unknown[0].field_number == _USE_ALIASES
