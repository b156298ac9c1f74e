"""What the agent needs of a speaker. The lab has a second one, for modelled peers."""

from collections.abc import Callable
from typing import Protocol

from ddcos_agent.core.bgp.speaking import Relayed, SpeakerEvent, SpeakerPlan

Tell = Callable[[SpeakerEvent], None]


class Speaker(Protocol):
    async def admit(self) -> None:
        """Raises `Refused` if this box could not hold a session."""

    def attach(self, tell: Tell, restarted: bool) -> None:
        """For a core that knows nothing yet. If `restarted`, the chip has been forwarding all along."""

    def follow(self, plan: SpeakerPlan | None) -> None: ...

    def receive(self, relayed: Relayed) -> None: ...

    def detach(self) -> None:
        """Peers are told nothing, so that they keep their routes."""

    @property
    def busy(self) -> bool: ...
