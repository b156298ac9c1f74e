"""The speaker of a real box: a BIRD for each tenant with peers, each with a folder in the agent's."""

import contextlib
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from ddcos_agent.core.bgp.speaking import Relayed, SessionKey, SessionPlan, SpeakerPlan
from ddcos_agent.speaker.interface import Tell
from ddcos_agent.speaker.process import require_bird
from ddcos_agent.speaker.tenant import TenantBird, kill_bird

FOLDER = "bird"


class BirdSpeaker:
    def __init__(self, state_folder: Path, owner: int | None = None) -> None:
        """The daemons end with the process `owner`. With none, they wait the grace time for an agent."""
        self._folder = state_folder / FOLDER
        self._owner = owner
        self._birds: dict[str, TenantBird] = {}
        self._by_session: dict[SessionKey, TenantBird] = {}

    @property
    def busy(self) -> bool:
        return any(bird.busy for bird in self._birds.values())

    async def admit(self) -> None:
        await require_bird()

    def attach(self, tell: Tell, restarted: bool) -> None:
        self._tell, self._restarted = tell, restarted
        self._birds = {folder.name: self._new_bird(folder.name) for folder in self._folders()}

    def follow(self, plan: SpeakerPlan | None) -> None:
        tenants: defaultdict[str, dict[SessionKey, SessionPlan]] = defaultdict(dict)
        for key, session in plan.sessions.items() if plan else ():
            tenants[f"tenant-{quote(session.vrf, safe='')}" if session.vrf else "default"][key] = session
        self._birds |= {name: self._new_bird(name) for name in tenants if name not in self._birds}
        self._by_session = {key: self._birds[name] for name, keys in tenants.items() for key in keys}
        self._restarted = False
        for name, bird in self._birds.items():
            bird.follow(replace(plan, sessions=tenants[name]) if plan and name in tenants else None)

    def receive(self, relayed: Relayed) -> None:
        if bird := self._by_session.get(relayed.key):
            bird.receive(relayed.packet)

    def detach(self) -> None:
        for bird in self._birds.values():
            bird.detach()
        self._birds, self._by_session = {}, {}

    async def kill(self) -> None:
        """Ends the daemons that an agent has left, as a loss of power would."""
        for folder in self._folders():
            await kill_bird(folder)

    def _new_bird(self, name: str) -> TenantBird:
        return TenantBird(self._folder / name, self._tell, self._restarted, self._owner)

    def _folders(self) -> list[Path]:
        with contextlib.suppress(OSError):
            return sorted(self._folder.iterdir())
        return []
