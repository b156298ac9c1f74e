"""LLDP (IEEE 802.1AB): who is at the other end of a host port."""

from collections.abc import Iterator
from typing import NamedTuple

from ddcos.packets.ethernet import LLDP, Frame, MalformedPacket
from ddcos.packets.ip import address_text

DESTINATION = "01:80:c2:00:00:0e"

_END, _CHASSIS_ID, _PORT_ID, _TTL, _PORT_DESCRIPTION, _SYSTEM_NAME = range(6)
_MAC_SUBTYPE = {_CHASSIS_ID: 4, _PORT_ID: 3}
_ADDRESS_SUBTYPE = {_CHASSIS_ID: 5, _PORT_ID: 4}
_INTERFACE_NAME = b"\x05"
_LOCALLY_ASSIGNED = b"\x07"
_MAX_TEXT_BYTES = 255


class Lldpdu(NamedTuple):
    """Parsed text is the host's own, with anything unprintable replaced."""

    chassis_id: str
    port_id: str
    ttl_s: int = 120
    """0 withdraws the neighbour."""
    system_name: str = ""
    port_description: str = ""

    @classmethod
    def parse(cls, payload: bytes) -> "Lldpdu":
        fields = list(_fields(payload))
        if [kind for kind, value in fields[:3] if len(value) >= 2] != [_CHASSIS_ID, _PORT_ID, _TTL]:
            raise MalformedPacket("an LLDP frame must begin with chassis id, port id and time to live")
        optional = dict(fields[3:])
        return cls(
            _identifier(*fields[0]),
            _identifier(*fields[1]),
            int.from_bytes(fields[2][1][:2]),
            _text(optional.get(_SYSTEM_NAME, b"")),
            _text(optional.get(_PORT_DESCRIPTION, b"")),
        )

    def frame(self, mac: str) -> bytes:
        fields = [
            (_CHASSIS_ID, _LOCALLY_ASSIGNED + _encoded(self.chassis_id)),
            (_PORT_ID, _INTERFACE_NAME + _encoded(self.port_id)),
            (_TTL, self.ttl_s.to_bytes(2)),
            (_PORT_DESCRIPTION, _encoded(self.port_description)),
            (_SYSTEM_NAME, _encoded(self.system_name)),
        ]
        body = b"".join((kind << 9 | len(value)).to_bytes(2) + value for kind, value in fields if value)
        return Frame(DESTINATION, mac, LLDP, body + bytes(2)).encode()


def _fields(payload: bytes) -> Iterator[tuple[int, bytes]]:
    offset = 0
    while offset + 2 <= len(payload):
        kind, length = divmod(int.from_bytes(payload[offset : offset + 2]), 512)
        if kind == _END:
            return
        offset += 2 + length
        if offset > len(payload):
            raise MalformedPacket("an LLDP field runs past the end of its frame")
        yield kind, payload[offset - length : offset]


def _identifier(kind: int, value: bytes) -> str:
    subtype, body = value[0], value[1:]
    if subtype == _MAC_SUBTYPE[kind]:
        return body.hex(":")
    if subtype == _ADDRESS_SUBTYPE[kind] and len(body) in (5, 17):
        return address_text(body[1:])
    return _text(body)


def _text(value: bytes) -> str:
    text = value[:_MAX_TEXT_BYTES].decode(errors="replace")
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in text)


def _encoded(text: str) -> bytes:
    return text.encode()[:_MAX_TEXT_BYTES]
