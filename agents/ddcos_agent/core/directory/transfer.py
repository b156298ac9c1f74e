"""Moves a record's chunks in pieces that fit one message. The receiver asks for the next, which paces it."""

from collections.abc import Iterable
from weakref import WeakValueDictionary

from ddcos.platform.ids import IdPlan
from ddcos_agent.core.inband.wire import MAX_MESSAGE_BYTES, DecodeError, Piece
from ddcos_agent.core.records.chunks import MAX_CHUNK_BYTES, Chunk, NcpStatus, read_chunk
from ddcos_agent.core.records.record import (
    Record,
    checked_record,
    manifest_names,
    per_change,
    status_among,
)

MAX_WANTS = 32
_PIECE_OVERHEAD_BYTES = 40
_OTHER_FIELDS_BYTES = 200 + MAX_WANTS * 28


def cut_pieces(record: Record, wants: Iterable[tuple[bytes, int]]) -> tuple[Piece, ...]:
    room = MAX_MESSAGE_BYTES - _OTHER_FIELDS_BYTES - len(record.manifest)
    pieces = []
    for name, offset in wants:
        room -= _PIECE_OVERHEAD_BYTES
        if room <= 0:
            break
        chunk = record.chunks.get(name)
        if chunk and offset < len(chunk.data):
            data = chunk.data[offset : offset + room]
            pieces.append(Piece(name, len(chunk.data), offset, data))
            room -= len(data)
    return tuple(pieces)


@per_change
def pieces_since(old: Record, new: Record) -> tuple[Piece, ...]:
    """The same for every peer that holds the old record."""
    return cut_pieces(new, [(name, 0) for name in new.chunks if name not in old.chunks])


class Download:
    """One peer's newest record, while it is incomplete. The old record stays in use until then."""

    __slots__ = ("_chunks", "_partial", "manifest")

    def __init__(self, manifest: bytes, held: Record, earlier: "Download | None") -> None:
        self.manifest = manifest
        self._chunks: dict[bytes, Chunk | None] = {
            name: held.chunks.get(name) for name in manifest_names(manifest)
        }
        self._partial: dict[bytes, bytes] = {}
        # A large record must arrive even if a small part of it keeps changing.
        if earlier:
            for name, chunk in self._chunks.items():
                self._chunks[name] = chunk or earlier._chunks.get(name)
                if name in earlier._partial:
                    self._partial[name] = earlier._partial[name]

    def add(self, pieces: Iterable[Piece]) -> bool:
        """Whether any piece was of use."""
        progress = False
        for piece in pieces:
            name = piece.name
            have = self._partial.get(name, b"")
            if name not in self._chunks or self._chunks[name] or piece.offset != len(have) or not piece.data:
                continue
            if piece.size > MAX_CHUNK_BYTES:
                raise DecodeError("oversized-record")
            data, progress = have + piece.data, True
            if len(data) < piece.size:
                self._partial[name] = data
                continue
            self._partial.pop(name, None)
            chunk = read_chunk(data)
            if chunk.name != name:
                raise DecodeError("malformed-record")
            self._chunks[name] = chunk
        return progress

    def wants(self) -> tuple[tuple[bytes, int], ...]:
        missing = [name for name, chunk in self._chunks.items() if chunk is None]
        return tuple((name, len(self._partial.get(name, b""))) for name in missing[:MAX_WANTS])

    def status(self) -> NcpStatus | None:
        return status_among(self._chunks.values())

    def complete(self) -> tuple[Chunk, ...] | None:
        chunks = tuple(filter(None, self._chunks.values()))
        return chunks if len(chunks) == len(self._chunks) else None


_updated: WeakValueDictionary[tuple[bytes, bytes, tuple[Piece, ...], IdPlan, int], Record] = (
    WeakValueDictionary()
)


def updated_record(
    held: Record, manifest: bytes, pieces: tuple[Piece, ...], plan: IdPlan, owner: int
) -> Record | None:
    """The new record, if these pieces are all that was lacking. That is usual, and alike at every peer."""
    key = held.digest, manifest, pieces, plan, owner
    if known := _updated.get(key):
        return known
    download = Download(manifest, held, None)
    chunks = download.complete() if download.add(pieces) else None
    return None if chunks is None else _updated.setdefault(key, checked_record(chunks, plan, owner))
