"""The pcap file format with nanosecond times (draft-ietf-opsawg-pcap), and a capture's stream of its records.

The stream ends with a record of no bytes, whose original length counts the frames that were left out.
"""

import struct
from collections.abc import Iterator
from typing import BinaryIO

LONGEST_SNAP_BYTES = 65535

_NANOSECOND_MAGIC = 0xA1B23C4D
_ETHERNET = 1
_RECORD = struct.Struct("<IIII")


def file_header(snap_bytes: int) -> bytes:
    return struct.pack("<IHHIIII", _NANOSECOND_MAGIC, 2, 4, 0, 0, snap_bytes, _ETHERNET)


def record(frame: bytes, time_ns: int, snap_bytes: int) -> bytes:
    kept = frame[:snap_bytes]
    return _RECORD.pack(*divmod(time_ns, 10**9), len(kept), len(frame)) + kept


def end_of_stream(missed: int) -> bytes:
    return _RECORD.pack(0, 0, 0, min(missed, 0xFFFFFFFF))


class Records:
    """Whole records only, however the stream ends."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.missed: int | None = None
        """None if the stream broke off."""

    def __iter__(self) -> Iterator[bytes]:
        while len(header := self._stream.read(_RECORD.size)) == _RECORD.size:
            _, _, kept_bytes, original_bytes = _RECORD.unpack(header)
            if not kept_bytes:
                self.missed = original_bytes
                return
            if len(kept := self._stream.read(kept_bytes)) == kept_bytes:
                yield header + kept
