"""One box's agent: a core for each of its chips, under one configuration.

Each core numbers its own chip's links. Here they become box links, so nothing above knows of that.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from random import Random
from typing import Any, TypeVar

from msgspec import structs

from ddcos.base.errors import BadInput, Refused
from ddcos.base.wording import counted
from ddcos.platform.catalogue import find_platform
from ddcos.platform.model import Platform
from ddcos.platform.port_names import FabricLayout
from ddcos.sdk.chip import Chip, ChipUnavailable, Description
from ddcos.sdk.counters import Counters, Sensors
from ddcos.sdk.tables import LinkSet, Tables
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.views import AgentAlarm, AgentCounters, FailingWrite, LinkView, StateChanges
from ddcos_agent.loop import Agent
from ddcos_agent.speaker.interface import Speaker

log = logging.getLogger(__name__)

_T = TypeVar("_T")


class BoxChips:
    """A box's chips, read as one. A chip that does not answer is left out, as long as another does."""

    def __init__(self, sessions: Sequence[Chip], platform: Platform, description: Description) -> None:
        self.sessions = sessions
        self.platform = platform
        self.description = description
        """That of the first chip that answered."""

    @classmethod
    async def described(cls, sessions: Sequence[Chip]) -> "BoxChips":
        """Raises `BadInput` unless these are all the chips of one box, in order."""
        found = await _from_each(sessions, lambda chip: chip.describe())
        first = next(iter(found.values()))
        platform = find_platform(first.platform)
        if len(sessions) != platform.chips:
            reason = f"{platform.name} has {counted(platform.chips, 'chip')}, not {len(sessions)}"
            raise BadInput(f"{reason}; give --sdk once for each, in order")
        for number, each in found.items():
            if (each.platform, each.serial, each.chip) != (first.platform, first.serial, number):
                raise BadInput(
                    f"--sdk number {number} leads to chip {each.chip} of {each.serial}, not to chip {number}"
                    f" of {first.serial}; give one box's chips, in order"
                )
        return cls(sessions, platform, first)

    async def read_back(self) -> Tables:
        """Each chip's identity has a key of its own, from 0. A fabric chip has no table but these."""
        found = await _from_each(self.sessions, lambda chip: chip.read_back())
        if len(self.sessions) == 1:
            return found[1]
        layout = self.platform.layout
        return Tables(
            identity={number - 1: each.identity[0] for number, each in found.items() if each.identity},
            fabric_links=self._by_box_link({number: each.fabric_links for number, each in found.items()}),
            reachability=_sprays(layout, {number: each.reachability for number, each in found.items()}),
        )

    async def counters(self) -> Counters:
        found = await _from_each(self.sessions, lambda chip: chip.counters())
        if len(self.sessions) == 1:
            return found[1]
        links = self._by_box_link({number: each.links for number, each in found.items()})
        return Counters(links=links, drops=_total([each.drops for each in found.values()]))

    async def sensors(self) -> Sensors:
        """Any chip's session reads those of the whole box."""
        for chip in self.sessions[:-1]:
            with suppress(ChipUnavailable):
                return await chip.sensors()
        return await self.sessions[-1].sensors()

    def _by_box_link(self, chips: dict[int, dict[int, _T]]) -> dict[int, _T]:
        box_link = self.platform.layout.box_link
        return {box_link(chip, link): each for chip, links in chips.items() for link, each in links.items()}


class BoxAgent:
    def __init__(self, chips: BoxChips, random: Random, speaker: Speaker | None = None) -> None:
        self.platform = chips.platform
        self.layout = chips.platform.layout
        self.chips = [Agent(chip, random, speaker) for chip in chips.sessions]
        self.first = self.chips[0]
        """In an NCP the only one, so it has the hosts, the directory and their tables."""
        self.config: BoxConfig | None = None
        """Its links are box links."""
        self._described = chips.description
        self._listeners: list[Callable[[StateChanges], None]] = []
        self._lost = [False] * len(self.chips)
        for number, agent in enumerate(self.chips, 1):
            agent.listen(partial(self._chip_changed, number))

    @property
    def description(self) -> Description:
        return self.first.description

    @property
    def busy(self) -> bool:
        return any(agent.busy for agent in self.chips)

    async def start(self, config: BoxConfig | None, patient: bool = False) -> None:
        """If `patient`, a chip that is lost from the start is an alarm and not an error."""
        self.config = config
        for number, agent in enumerate(self.chips, 1):
            description = structs.replace(self._described, chip=number)
            await agent.start(self._for_chip(config, number), patient, description)

    async def configure(self, config: BoxConfig | None) -> None:
        """Like `Agent.configure`. A lost chip beside a sound one takes the configuration when it returns."""
        self.config = config
        turns = (agent.configure(self._for_chip(config, n)) for n, agent in enumerate(self.chips, 1))
        outcomes = await asyncio.gather(*turns, return_exceptions=True)
        for agent, outcome in zip(self.chips, outcomes, strict=True):
            excused = config and isinstance(outcome, Refused) and agent.lost and None in outcomes
            if outcome and not excused:
                raise outcome

    def stop(self) -> None:
        for agent in self.chips:
            agent.stop()

    def listen(self, listener: Callable[[StateChanges], None]) -> None:
        self._listeners.append(listener)

    def link(self, link: int) -> LinkView:
        if len(self.chips) == 1:
            return self.first.link(link)
        chip, own = self.layout.on_chip(link)
        return structs.replace(self.chips[chip - 1].link(own), link=link)

    def knows(self, link: int) -> bool:
        """False for the links of a lost chip in a box that has others, since they may be in any state."""
        return len(self.chips) == 1 or not self.chips[self.layout.on_chip(link)[0] - 1].lost

    def links(self) -> list[LinkView]:
        links: Iterable[int] = range(self.platform.fabric_links)
        if any(agent.lost for agent in self.chips):
            links = filter(self.knows, links)
        return list(map(self.link, links))

    def reachability(self) -> dict[int, LinkSet]:
        if len(self.chips) == 1:
            return self.first.reachability()
        return _sprays(self.layout, {n: agent.reachability() for n, agent in enumerate(self.chips, 1)})

    def failing_writes(self) -> list[FailingWrite]:
        return [write for agent in self.chips for write in agent.failing_writes()]

    def alarms(self) -> list[AgentAlarm]:
        return [alarm for agent in self.chips for alarm in agent.alarms()]

    def counters(self) -> AgentCounters:
        each = [agent.counters() for agent in self.chips]
        return AgentCounters(*(_total([getattr(one, f.name) for one in each]) for f in fields(AgentCounters)))

    def _for_chip(self, config: BoxConfig | None, number: int) -> BoxConfig | None:
        if config is None or len(self.chips) == 1:
            return config
        places = ((self.layout.on_chip(link), each) for link, each in config.links.items())
        return replace(config, chip=number, links={own: each for (n, own), each in places if n == number})

    def _chip_changed(self, number: int, changes: StateChanges) -> None:
        if len(self.chips) > 1:
            links = changes.links
            if self._lost[number - 1] != self.chips[number - 1].lost:
                self._lost[number - 1] ^= True
                links = (1 << self.platform.chip_links) - 1
            changes = replace(changes, links=self.layout.box_mask(number, links))
        for listener in self._listeners:
            try:
                listener(changes)
            except Exception:
                log.exception("a listener of %s failed", self.description.serial)


async def _from_each(chips: Sequence[Chip], read: Callable[[Chip], Awaitable[_T]]) -> dict[int, _T]:
    """By chip number. Raises `ChipUnavailable` only if no chip answers."""
    found = {}
    for number, chip in enumerate(chips, 1):
        try:
            found[number] = await read(chip)
        except ChipUnavailable:
            if not found and number == len(chips):
                raise
    return found


def _sprays(layout: FabricLayout, chips: dict[int, dict[int, LinkSet]]) -> dict[int, LinkSet]:
    sprays: dict[int, LinkSet] = {}
    for chip, table in chips.items():
        for destination, links in table.items():
            sprays[destination] = sprays.get(destination, 0) | layout.box_mask(chip, links)
    return sprays


def _total(counts: list[Any]) -> Any:
    """Of numbers, or of counts by reason."""
    return dict(sum(map(Counter, counts), Counter())) if isinstance(counts[0], dict) else sum(counts)
