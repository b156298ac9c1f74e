"""Decodes a request strictly, so that what a newer client asks for is never dropped in silence."""

from typing import Any

from google.protobuf.message import DecodeError
from pygnmi.spec.v080 import gnmi_pb2

from ddcos.gnmi.errors import invalid, unimplemented

GNMI_VERSION = "0.8.0"


def decode_request(message_type: Any, encoded: bytes) -> Any:
    name = message_type.DESCRIPTOR.name
    try:
        request = message_type.FromString(encoded)
    except DecodeError:
        raise invalid(f"the request is not a well-formed {name}") from None
    size = request.ByteSize()
    request.DiscardUnknownFields()
    if request.ByteSize() != size:
        raise unimplemented(
            f"the {name} has a field that gNMI {GNMI_VERSION} lacks, such as union_replace or the commit "
            "or depth extension; nothing was done"
        )
    # A client that arbitrates may send its election id with every request; it binds only a Set.
    if message_type is not gnmi_pb2.SetRequest and any(
        not extension.HasField("master_arbitration") for extension in request.extension
    ):
        raise unimplemented(f"a {name} takes no extension here")
    return request
