"""Joins a core's border to whatever speaks BGP for it."""

from ddcos_agent.core.bgp.speaking import SpeakerPlan
from ddcos_agent.core.border import Border
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.speaker.interface import Speaker, Tell


class SpeakerLink:
    def __init__(self, speaker: Speaker | None, tell: Tell) -> None:
        """With no speaker, every session stays idle."""
        self._speaker = speaker
        self._tell = tell
        self._border: Border | None = None
        self._plan: SpeakerPlan | None = None

    @property
    def busy(self) -> bool:
        return bool(self._speaker and self._border and self._speaker.busy)

    async def admit(self, old: BoxConfig | None, new: BoxConfig | None) -> None:
        """Only a new peer is refused: a box that has lost BIRD can still be drained, or rolled back."""
        if self._speaker and _peers(new) - _peers(old):
            await self._speaker.admit()

    def serve(self, border: Border | None) -> None:
        """To be called after each of the core's turns, and with None when there is no longer a core."""
        speaker, old, self._border = self._speaker, self._border, border
        if speaker and old and border is not old:
            speaker.detach()
        if border is None:
            return
        packets, border.for_speaker = border.for_speaker, []
        if speaker is None:
            return
        if border is not old:
            speaker.attach(self._tell, border.restarted)
        if border is not old or border.plan is not self._plan:
            self._plan = border.plan
            speaker.follow(border.plan)
        for packet in packets:
            speaker.receive(packet)


def _peers(config: BoxConfig | None) -> set[tuple[str, str]]:
    return {(peer.port, peer.address) for peer in config.bgp.peers} if config and config.bgp else set()
