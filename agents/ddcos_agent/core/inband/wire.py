"""Messages between agents as bytes: a version, a key id, a MessagePack body and a MAC.

New fields go last and have a default; a receiver skips those that it does not know. The version changes only
when old software could not read the message at all.
"""

import hashlib
import hmac
import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, TypeVar

import msgspec

from ddcos_agent.core.config import FabricKey

VERSION = 1
MAX_MESSAGE_BYTES = 8192
MAC_BYTES = 16

_HEADER = struct.Struct("!BI")

Natural = Annotated[int, msgspec.Meta(ge=0)]


class DecodeError(Exception):
    """A message that is refused. `reason` names the counter."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


KEY_REFUSALS = ("unknown-key", "bad-mac")


class AgentMessage(msgspec.Struct, array_like=True, tag_field="kind", gc=False):
    source: Natural
    destination: Natural
    incarnation: Natural
    sequence: Natural
    challenge: Natural
    """A nonce that the sender wants echoed, or 0."""
    echo: Natural
    ask: bool
    """The sender wants an answer. An answer never asks, so every exchange ends."""


class LinkReport(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """What is amiss with the links between two peers, in the sender's link numbers."""

    unproven: tuple[Natural, ...] = ()
    """The sender wants a message on each of these."""
    blocked: tuple[Natural, ...] = ()
    drained: tuple[Natural, ...] = ()
    noisy: tuple[Natural, ...] = ()  # the sender's `rx_errors`
    deaf: tuple[Natural, ...] = ()  # its `rx_silent`
    lossy: tuple[Natural, ...] = ()
    """Those of `noisy` that are sound, but lead into a chip that discards cells."""


class Hello(AgentMessage, tag=1):
    """To the peer across a link: greeting, keepalive and advert in one."""

    link: Natural
    report: LinkReport | None
    advert: bytes | None
    """None while a restarted agent does not know yet: the last advert stands."""


class Piece(msgspec.Struct, array_like=True, frozen=True, gc=False):
    name: bytes
    size: Natural
    offset: Natural
    data: bytes


class Sync(AgentMessage, tag=2):
    """From NCP to NCP: greeting, update, acknowledgement and digest in one."""

    version: Natural
    manifest: bytes
    """The names of the chunks of the sender's record, end to end."""
    holds: bytes
    """The digest of the receiver's record as the sender has it."""
    wants: tuple[tuple[bytes, Natural], ...] = ()
    """Chunks of the receiver's that the sender lacks, and from which offset."""
    pieces: tuple[Piece, ...] = ()


M = TypeVar("M", bound=msgspec.Struct)

HELLO = msgspec.msgpack.Decoder(Hello)
SYNC = msgspec.msgpack.Decoder(Sync)
_encode = msgspec.msgpack.Encoder().encode


class Keyring:
    """Signs with the first key and accepts any. The MAC is keyed BLAKE2b (RFC 7693)."""

    def __init__(self, keys: Sequence[FabricKey]) -> None:
        self._macs = {
            key.id: hashlib.blake2b(key=hashlib.sha256(key.secret).digest(), digest_size=MAC_BYTES)
            for key in keys
        }
        self._header = _HEADER.pack(VERSION, keys[0].id)
        self._signer = self._macs[keys[0].id]

    def seal(self, message: AgentMessage) -> bytes:
        return self.sign(_encode(message))

    def sign(self, body: bytes) -> bytes:
        signed = self._header + body
        mac = self._signer.copy()
        mac.update(signed)
        return signed + mac.digest()

    def open(self, payload: bytes, decoder: "msgspec.msgpack.Decoder[M]") -> M:
        """Nothing of the body is parsed before its MAC has been checked."""
        if len(payload) > MAX_MESSAGE_BYTES:
            raise DecodeError("oversized")
        if len(payload) <= _HEADER.size + MAC_BYTES:
            raise DecodeError("truncated")
        version, key_id = _HEADER.unpack_from(payload)
        if version != VERSION:
            raise DecodeError("unknown-version")
        keyed = self._macs.get(key_id)
        if keyed is None:
            raise DecodeError("unknown-key")
        mac, signed = keyed.copy(), payload[:-MAC_BYTES]
        mac.update(signed)
        if not hmac.compare_digest(mac.digest(), payload[-MAC_BYTES:]):
            raise DecodeError("bad-mac")
        try:
            return decoder.decode(signed[_HEADER.size :])
        except (msgspec.DecodeError, ValueError, RecursionError):
            raise DecodeError("malformed") from None


@lru_cache(maxsize=8)
def keyring(keys: tuple[FabricKey, ...]) -> Keyring:
    """A keyring never changes, so the agents of one process that have equal keys share one."""
    return Keyring(keys)
