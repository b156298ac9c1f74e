"""Probes between NCPs, which measure how many cells the fabric loses on the way.

A burst is some full-sized messages and then a short one, whose answer says how many arrived. The fabric keeps
packets in order, so no clock decides what is lost, and a slow or absent peer is never taken for a lossy path.
An answer echoes its burst's random token, so an old one cannot be replayed.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from ddcos.sdk.events import InbandMessage
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import Context
from ddcos_agent.core.inband.wire import DecodeError, Natural, keyring

_TAG = 16
_TAG_BYTE = bytes([_TAG])
_TAG_OFFSET = 6
"""After the version, the key id and MessagePack's array marker."""
_PADDING = bytes(8100)
"""34 cells, within the largest message."""
_OPEN_BURSTS = 256


class PeerStanding(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """What an NCP says of its own uplinks."""

    planes: bytes = b""
    """A little-endian mask of the chips above it, by their places, to which it has a link in service."""
    experimenting: bool = False
    """It is isolating links on trial, which would falsify another's measurement."""
    impaired: bool = False
    """It keeps a link that it knows to be bad, so loss on the way to it proves nothing."""
    accused: tuple[tuple[Natural, Natural], ...] = ()
    """Chips through which it has found cells to be lost, each with the seconds until it tries them again."""


class Probe(msgspec.Struct, array_like=True, tag=_TAG, tag_field="kind", gc=False):
    source: Natural
    destination: Natural
    token: Natural
    count: Natural
    """In a question, the padded probes that were sent before it; in an answer, those that arrived."""
    padding: bytes = b""
    answer: PeerStanding | None = None
    experimenting: bool = False
    news: bool = False
    """The sender has a new accusation, and should be asked for it."""


_PROBE = msgspec.msgpack.Decoder(Probe)


def is_probe(message: InbandMessage) -> bool:
    return message.payload[_TAG_OFFSET : _TAG_OFFSET + 1] == _TAG_BYTE


@dataclass(slots=True)
class Measurement:
    """Padded probes by peer. Only bursts that were answered count."""

    sent: Counter[int] = field(default_factory=Counter)
    lost: Counter[int] = field(default_factory=Counter)
    answers: int = 0


class Prober:
    def __init__(
        self,
        context: Context,
        config: BoxConfig,
        standing: Callable[[], PeerStanding],
        on_question: Callable[[Probe, int], None],
        on_answer: Callable[[int, PeerStanding], None],
    ) -> None:
        """`on_question` is also told how many of the question's burst did not arrive."""
        self._context = context
        self.config = config
        self._standing = standing
        self._on_question = on_question
        self._on_answer = on_answer
        self._open: dict[int, tuple[int, int, Measurement | None]] = {}
        """By token: the peer, the size of the burst, and where its result goes."""
        self._arrived: dict[int, tuple[int, int]] = {}
        """By peer: the token of its latest burst, and how much of it has come."""

    def ask(
        self,
        peer: int,
        padded: int = 0,
        into: Measurement | None = None,
        copies: int = 1,
        experimenting: bool = False,
        news: bool = False,
    ) -> None:
        """`copies` of the question make it likelier that one survives a lossy path."""
        own, token = self.config.switch_id, self._context.token()
        if len(self._open) >= _OPEN_BURSTS:
            del self._open[next(iter(self._open))]
        self._open[token] = peer, padded, into
        if padded:
            self._send(Probe(own, peer, token, 0, _PADDING), padded)
        self._send(Probe(own, peer, token, padded, experimenting=experimenting, news=news), copies)

    def receive(self, message: InbandMessage) -> None:
        counters, own, peer = self._context.counters, self.config.switch_id, message.switch_id
        counters.messages_received += 1
        try:
            probe = keyring(self.config.keys).open(message.payload, _PROBE)
            if (probe.source, probe.destination) != (peer, own) or peer not in self.config.plan.ncp_ids:
                raise DecodeError("misaddressed")
        except DecodeError as refusal:
            counters.refuse(refusal.reason)
            return
        if probe.answer is not None:
            self._answered(probe, probe.answer)
            return
        token, arrived = self._arrived.get(peer, (0, 0))
        arrived = arrived if token == probe.token else 0
        if probe.padding:
            self._arrived[peer] = probe.token, arrived + 1
        else:
            self._send(Probe(own, peer, probe.token, arrived, answer=self._standing()), 1)
            self._on_question(probe, max(0, probe.count - arrived))

    def _answered(self, probe: Probe, standing: PeerStanding) -> None:
        peer, padded, into = self._open.get(probe.token, (None, 0, None))
        if peer != probe.source:
            return
        del self._open[probe.token]
        if into is not None:
            into.answers += 1
            if not (standing.impaired or standing.experimenting):
                into.sent[peer] += padded
                into.lost[peer] += max(0, padded - probe.count)
        self._on_answer(peer, standing)

    def _send(self, probe: Probe, copies: int) -> None:
        context = self._context
        payload = keyring(self.config.keys).sign(msgspec.msgpack.encode(probe))
        context.outbox += [InbandMessage(probe.destination, payload)] * copies
        context.counters.messages_sent += copies
        context.dirty = True
