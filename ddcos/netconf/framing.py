"""RFC 6242 framing: bytes in, whole messages out, and back. Knows nothing of XML or sockets."""

import re
from dataclasses import dataclass

END_OF_MESSAGE = b"]]>]]>"
CHUNK_BYTES = 16384  # ncclient's reader is quadratic in the size of a chunk
HEAD_BYTES = 4096
_MAX_CHUNK_SIZE = 4294967295
_HEADER = re.compile(rb"\n#(#|[1-9][0-9]{0,9})\n")
_PARTIAL_HEADER = re.compile(rb"(\n(#(#|[1-9][0-9]{0,9})?)?)?")
_SPACE = re.compile(rb"[ \t\r\n]*")


class FramingError(Exception):
    """The stream cannot be followed any further, so the session must end (RFC 6242 §4.2)."""


@dataclass(frozen=True, slots=True)
class Oversize:
    """A message passed the limit. The rest of it is skipped, never stored."""

    head: bytes


def frame(message: bytes, chunked: bool) -> bytes:
    if not chunked:
        return message + END_OF_MESSAGE
    chunks = (message[at : at + CHUNK_BYTES] for at in range(0, len(message), CHUNK_BYTES))
    return b"".join(b"\n#%d\n%b" % (len(chunk), chunk) for chunk in chunks) + b"\n##\n"


class Deframer:
    """Call `feed` with what arrives, then `next` until it gives None.

    `chunked` and `max_bytes` may change between messages. While `chunked` is None, a message's first byte
    decides its framing: ncclient can send its hello in chunks.
    """

    def __init__(self, max_bytes: int, chunked: bool | None = None) -> None:
        self.max_bytes = max_bytes
        self.chunked = chunked
        self._input = bytearray()
        self._message = bytearray()
        self._in_chunks: bool | None = None  # None between messages
        self._chunk_left = 0
        self._skipping = False

    @property
    def unread_bytes(self) -> int:
        return len(self._input)

    def feed(self, data: bytes) -> None:
        self._input += data

    def next(self) -> bytes | Oversize | None:
        while self._in_chunks is not None or self._begin():
            item = self._read_chunks() if self._in_chunks else self._read_delimited()
            if item is not None or self._in_chunks is not None:
                return item
        return None

    def _begin(self) -> bool:
        # Clients that drive a terminal, such as scrapli, put extra line ends between messages.
        space = _SPACE.match(self._input)
        del self._input[: space.end() if space else 0]
        if not self._input:
            return False
        self._in_chunks = self._input.startswith(b"#") if self.chunked is None else self.chunked
        if self._in_chunks:
            self._input[:0] = b"\n"
        return True

    def _read_delimited(self) -> bytes | Oversize | None:
        end = self._input.find(END_OF_MESSAGE)
        settled = end if end >= 0 else max(0, len(self._input) - len(END_OF_MESSAGE) + 1)
        if self._overflows(settled):
            return self._start_skipping(settled)
        self._take(settled)
        if end < 0:
            return None
        del self._input[: len(END_OF_MESSAGE)]
        return self._finish()

    def _read_chunks(self) -> bytes | Oversize | None:
        while True:
            available = min(self._chunk_left, len(self._input))
            self._take(available)
            self._chunk_left -= available
            if self._chunk_left:
                return None
            header = _HEADER.match(self._input)
            if header is None:
                if _PARTIAL_HEADER.fullmatch(self._input):
                    return None
                raise FramingError(f"expected a chunk header, not {bytes(self._input[:16])!r}")
            size = bytes(header[1])
            del self._input[: header.end()]
            if size == b"#":
                if not self._message and not self._skipping:
                    raise FramingError("a message must have at least one chunk")
                return self._finish()
            self._chunk_left = int(size)
            if self._chunk_left > _MAX_CHUNK_SIZE:
                raise FramingError(f"a chunk may have at most {_MAX_CHUNK_SIZE} bytes")
            if self._overflows(self._chunk_left):
                return self._start_skipping(self._chunk_left)

    def _overflows(self, more_bytes: int) -> bool:
        return not self._skipping and len(self._message) + more_bytes > self.max_bytes

    def _start_skipping(self, more_bytes: int) -> Oversize:
        head = self._message[:HEAD_BYTES] + self._input[: min(more_bytes, HEAD_BYTES)]
        self._skipping = True
        self._message.clear()
        return Oversize(bytes(head[:HEAD_BYTES]))

    def _take(self, count: int) -> None:
        if not self._skipping:
            self._message += self._input[:count]
        del self._input[:count]

    def _finish(self) -> bytes | None:
        message = None if self._skipping else bytes(self._message)
        self._message.clear()
        self._in_chunks, self._skipping = None, False
        return message
