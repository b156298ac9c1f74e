"""A lab agent's speaker. It serves modelled peers itself, and leaves every other session to BIRD."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ddcos.packets import bgp, ip
from ddcos.packets.bgp import PathAttributes
from ddcos_agent.core.bgp.speaking import (
    FeedClosed,
    FeedData,
    FeedOpened,
    Relayed,
    SessionChanged,
    SessionKey,
    SessionPlan,
    SpeakerEvent,
    SpeakerPlan,
)
from ddcos_agent.core.bgp.views import SessionState
from ddcos_agent.speaker.bird import BirdSpeaker
from ddcos_agent.speaker.interface import Speaker, Tell
from ddcos_lab.peering.connection import ACK, PROBE, RESET, SYN, ModelledStream, TcpSegment
from ddcos_lab.peering.peer import PROBE_S, as_prefix

_HOLD_PROBES = 9


@dataclass(slots=True)
class _Session:
    stream: ModelledStream
    identity: object
    announced: tuple[str, ...] = ()
    silent_probes: int = 0


class LabSpeaker:
    def __init__(self, bird: Speaker | None = None) -> None:
        self._bird = bird
        self._plan: SpeakerPlan | None = None
        self._sessions: dict[SessionKey, _Session] = {}
        self._timer: asyncio.TimerHandle | None = None

    @property
    def busy(self) -> bool:
        return bool(self._bird and self._bird.busy)

    async def admit(self) -> None:
        """A lab needs no BIRD."""

    def attach(self, tell: Tell, restarted: bool) -> None:
        self._tell = tell
        if self._bird:
            self._bird.attach(self._bird_says, restarted)

    def detach(self) -> None:
        self._sessions.clear()
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._bird:
            self._bird.detach()

    def follow(self, plan: SpeakerPlan | None) -> None:
        old, self._plan = self._plan, plan
        for key, session in list(self._sessions.items()):
            assert old
            if plan and key in plan.sessions and _identity(plan, key) == session.identity:
                if plan.sessions[key] != old.sessions[key]:
                    self._announce(plan, key, session)
            else:
                self._send(key, old.sessions[key], TcpSegment(RESET, session.stream.first))
                self._end(key, "")
        self._instruct_bird()

    def receive(self, relayed: Relayed) -> None:
        key, plan = relayed.key, self._plan
        segment = TcpSegment.within(ip.Packet.parse(relayed.packet))
        if segment is None:
            if self._bird:
                self._bird.receive(relayed)
        elif plan and key in plan.sessions:
            self._hear(plan, key, segment)

    def _hear(self, plan: SpeakerPlan, key: SessionKey, segment: TcpSegment) -> None:
        session, planned = self._sessions.get(key), plan.sessions[key]
        if segment.flags & RESET:
            if session:
                self._end(key, "the modelled peer closed the session")
                self._instruct_bird()
        elif segment.flags & SYN and planned.enabled:
            self._send(key, planned, TcpSegment(SYN | ACK, segment.sequence, segment.sequence))
            if not session or session.stream.first != segment.sequence:
                self._begin(plan, key, segment.sequence)
        elif session is None:
            self._send(key, planned, TcpSegment(RESET, segment.acknowledged))
        else:
            session.silent_probes = 0
            if data := session.stream.hear(segment):
                self._tell(FeedData(key, data))
            if segment.flags & PROBE:
                session.stream.resend()

    def _begin(self, plan: SpeakerPlan, key: SessionKey, first: int) -> None:
        planned = plan.sessions[key]
        stream = ModelledStream(first, planned.mtu, partial(self._send, key, planned))
        session = self._sessions[key] = _Session(stream, _identity(plan, key))
        self._tell(SessionChanged(key, SessionState.ESTABLISHED, modelled=True))
        self._tell(FeedOpened(key))
        self._announce(plan, key, session)
        stream.write(bgp.end_of_rib(8 * len(ip.address_bytes(key.peer))))
        self._instruct_bird()
        if not self._timer:
            self._count_silence()

    def _end(self, key: SessionKey, error: str) -> None:
        del self._sessions[key]
        self._tell(SessionChanged(key, SessionState.ACTIVE, error, modelled=True))
        self._tell(FeedClosed(key))

    def _announce(self, plan: SpeakerPlan, key: SessionKey, session: _Session) -> None:
        planned, next_hop = plan.sessions[key], ip.interface_address(plan.sessions[key].local).packed
        gone = map(as_prefix, sorted(set(session.announced) - set(planned.announces)))
        attributes = PathAttributes((plan.asn,), communities=(bgp.GRACEFUL_SHUTDOWN,) * planned.leaving)
        session.announced = planned.announces
        session.stream.write(
            b"".join(bgp.withdrawals(gone, 8 * len(next_hop)))
            + b"".join(bgp.announcements(map(as_prefix, planned.announces), attributes, next_hop))
        )

    def _send(self, key: SessionKey, planned: SessionPlan, segment: TcpSegment) -> None:
        self._tell(
            Relayed(key, segment.packet(str(ip.interface_address(planned.local).ip), key.peer).encode())
        )

    def _count_silence(self) -> None:
        for key, session in list(self._sessions.items()):
            session.silent_probes += 1
            if session.silent_probes > _HOLD_PROBES:
                self._end(key, "the modelled peer has fallen silent")
                self._instruct_bird()
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(PROBE_S, self._count_silence) if self._sessions else None

    def _instruct_bird(self) -> None:
        if self._bird and (plan := self._plan):
            taken = {key: replace(plan.sessions[key], enabled=False) for key in self._sessions}
            self._bird.follow(replace(plan, sessions={**plan.sessions, **taken}))
        elif self._bird:
            self._bird.follow(None)

    def _bird_says(self, event: SpeakerEvent) -> None:
        if event.key not in self._sessions:
            self._tell(event)


def lab_speaker(folder: Path, lab_pid: int) -> LabSpeaker:
    """Its BIRDs outlast the agent, but not the lab."""
    return LabSpeaker(BirdSpeaker(folder, lab_pid))


def _identity(plan: SpeakerPlan, key: SessionKey) -> object:
    return plan.identity(key), plan.sessions[key].mtu
