"""Joins one core to its chip and a clock. It uses only the loop's time and the random source given.

One task reads the chip's events into the core. Another takes turns: it lets the core settle, writes to the
chip, and only then sends, so that a box never announces what its chip cannot yet do.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from ddcos.base.errors import Refused
from ddcos.sdk.chip import Cause, Checking, Chip, ChipUnavailable, Description, Failure
from ddcos.sdk.events import ChipLost, ChipReturned, Event, LinkChanged
from ddcos.sdk.tables import Identity, LinkSet, Table, Tables, Write
from ddcos_agent.core.bgp.speaking import SpeakerEvent
from ddcos_agent.core.bgp.views import LearnedView, SessionView
from ddcos_agent.core.border import Border
from ddcos_agent.core.box import REMEMBERED, Core, remember
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import NEVER, Context
from ddcos_agent.core.fabric.link_status import link_view
from ddcos_agent.core.routing.explain import route_views
from ddcos_agent.core.routing.router import Router
from ddcos_agent.core.views import (
    AgentAlarm,
    AgentCounters,
    AlarmKind,
    FailingWrite,
    HostView,
    LinkView,
    LldpView,
    PeerView,
    RouteView,
    StateChanges,
)
from ddcos_agent.speaker.interface import Speaker
from ddcos_agent.speaker.link import SpeakerLink

log = logging.getLogger(__name__)

RECONNECT_S = 1.0
CONFIGURE_ATTEMPTS = 3
"""A hardware failure may pass, so a configuration is refused for one only after this many tries."""


def _refusal(table: Table, entry: str, failure: Failure) -> str:
    return f"the chip refused the {table} entry for {entry}: {failure.detail}"


class _Request:
    """A call of `configure` that waits for the chip's verdict."""

    def __init__(self, config: BoxConfig | None, done: "asyncio.Future[None]") -> None:
        self.config = config
        self.done = done
        self.entries: set[tuple[Table, Any]] | None = None

    def finish(self, refusal: str | None = None) -> None:
        if self.done.done():
            return
        if refusal:
            self.done.set_exception(Refused(refusal))
        else:
            self.done.set_result(None)


class Agent:
    description: Description

    def __init__(self, chip: Chip, random: Random, speaker: Speaker | None = None) -> None:
        self._chip = chip
        self._speaker = SpeakerLink(speaker, lambda event: self._take([event]))
        self._context = Context(random.getrandbits, 0.0)
        self.config: BoxConfig | None = None
        self._core: Core | None = None
        self._tables = Tables()
        """The read-back of a box that has no core."""
        self._lost: str | None = None
        self._request: _Request | None = None
        self._configuring = asyncio.Lock()
        self._listeners: list[Callable[[StateChanges], None]] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._wake = asyncio.Event()
        self._turning = False
        self._timer: asyncio.TimerHandle | None = None

    async def start(
        self, config: BoxConfig | None, patient: bool = False, description: Description | None = None
    ) -> None:
        """Without a configuration the box is blank, and leaves its chip alone.

        If `patient`, a chip that is lost from the start is an alarm and not an error.
        """
        self._loop = asyncio.get_running_loop()
        self._context.advance(self._loop.time())
        self.description = description or await self._chip.describe()
        self.config = config
        while not self._lost and len(self._context.links) < self.description.fabric_links:
            self._take(await self._chip.events())
        if not self._lost:
            await self._rebuild()
        elif not patient:
            raise ChipUnavailable(self._lost)
        self._tasks = [self._spawn(self._read()), self._spawn(self._take_turns())]
        self._wake.set()

    async def configure(self, config: BoxConfig | None) -> None:
        """Returns once the chip has the box's own entries. After `Refused`, configure the old one again."""
        async with self._configuring:
            await self._speaker.admit(self.config, config)
            if not self._tasks:
                raise Refused("the agent is not running")
            self._request = request = _Request(config, self._loop.create_future())
            self._wake.set()
            await request.done

    def stop(self) -> None:
        """Stops at once, with no goodbye. The chip goes on forwarding."""
        for task in self._tasks:
            task.cancel()
        self._tasks = []
        self._speaker.serve(None)
        if self._timer:
            self._timer.cancel()
        if self._request:
            self._request.finish("the agent stopped before the chip had taken the configuration")

    def listen(self, listener: Callable[[StateChanges], None]) -> None:
        self._listeners.append(listener)

    @property
    def lost(self) -> bool:
        return self._lost is not None

    @property
    def busy(self) -> bool:
        if not self._tasks:
            return False
        working = self._turning or self._wake.is_set() or self._speaker.busy
        return working or bool(self._core and not self._lost and self._core.busy)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = self._loop.create_task(work)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()):
            # Half an agent is worse than none: without its keepalives, peers stop trusting the box.
            self.stop()
            self._context.raise_alarm(AlarmKind.AGENT_FAILED, self._name, f"restart the agent: {error!r}")
            self._notify()
            self._loop.call_exception_handler(
                {"message": f"the agent of {self._name} failed", "exception": error}
            )

    @property
    def _name(self) -> str:
        return self.config.chip_name if self.config else self._blank_name

    @property
    def _blank_name(self) -> str:
        serial, chip = self.description.serial, self.description.chip
        return serial if chip == 1 else f"{serial}:chip{chip}"

    async def _read(self) -> None:
        while True:
            try:
                events = await self._chip.events()
            except ChipUnavailable as error:
                self._take([ChipLost(str(error))])
                await asyncio.sleep(RECONNECT_S)
            else:
                self._take(events)

    def _take(self, events: Sequence[Event | SpeakerEvent]) -> None:
        context = self._context
        context.advance(self._loop.time())
        for event in events:
            kind = type(event)
            if kind in REMEMBERED:
                remember(context, event)
            if self._core and not self._lost and (handler := self._core.handlers.get(kind)):
                handler(event)
            elif type(event) is LinkChanged:
                context.changes.links |= 1 << event.link
            elif type(event) is ChipLost:
                self._lose(event.reason)
            elif type(event) is ChipReturned:
                # The chip may have lost its tables or kept them; starting from read-back is right for both.
                self._drop_core()
                context.links.clear()
                context.ports_up.clear()
                context.storms.clear()
                self._lost, context.dirty = None, True
        if context.dirty:
            self._wake.set()

    def _lose(self, reason: str) -> None:
        if self._lost is None:
            self._lost, self._context.dirty = reason, True
            text = f"the agent of {self._name} cannot reach its chip: {reason}"
            self._context.raise_alarm(AlarmKind.CHIP_LOST, self._name, text)

    def _drop_core(self) -> None:
        context = self._context
        if self._core:
            self._tables, self._core = self._core.programmer.tables, None
        for kind, resource in list(context.alarms):
            context.clear_alarm(kind, resource)
        context.outbox.clear()

    async def _rebuild(self) -> None:
        tables = await self._chip.read_back()
        self._context.advance(self._loop.time())
        self._tables = tables
        if self.config and len(self._context.links) >= self.description.fabric_links:
            self._core = Core(self._context, self.description, self.config, tables)

    async def _take_turns(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            self._turning = True
            retry = False
            try:
                await self._turn()
            except ChipUnavailable as error:
                retry = True
                if self._request and not self._core:
                    self._answer(f"the chip cannot be reached: {error}")
            self._speaker.serve(self._border)
            self._turning = False
            self._set_timer(retry)
            self._notify()

    async def _turn(self) -> None:
        context = self._context
        context.advance(self._loop.time())
        context.dirty = False
        request = self._request
        if request and request.entries is None:
            await self._begin(request)
        if self._lost:
            self._answer(f"the chip cannot be reached: {self._lost}")
            return
        if self._core is None and self.config:
            await self._rebuild()
        core = self._core
        if core is None:
            return
        if core.audit_s <= context.now_s:
            await self._audit(core)
        core.process()
        if request and request.entries is None:
            request.entries = core.own_changes()
        packets, context.outbox = context.outbox, []
        if writes := core.take_writes():
            troubled = bool(core.programmer.failed)
            core.programmer.written(writes, await self._apply(writes))
            # The core must hear at once of a write that fails, and of one that no longer does.
            if troubled or core.programmer.failed:
                self._wake.set()
        if packets:
            await self._chip.send(packets)
        if request and request is self._request:
            self._judge(request, core)

    async def _begin(self, request: _Request) -> None:
        if request.config and (refusal := await self._foreseen(request.config)):
            self._answer(refusal)
            return
        old, self.config = self.config, request.config
        if self._core and request.config and self._core.continues_as(request.config):
            self._core.configure(request.config)
        elif not self._lost:
            if self._core and self._core.host_side:
                self._core.host_side.directory.say_goodbye()
                await self._chip.send(list(self._context.outbox))
            self._drop_core()
            if request.config is None:
                if old:
                    await self._erase()
                self._answer()

    async def _foreseen(self, config: BoxConfig) -> str | None:
        """A refusal that is known beforehand spares live ports the change and its undoing."""
        if self._lost or config is self.config or not isinstance(self._chip, Checking):
            return None
        writes = [
            Write(Table.IDENTITY, 0, Identity(config.switch_id, config.slot.role, config.plan)),
            *([Write(Table.QOS, 0, config.qos)] if config.qos else []),
            *(Write(Table.PORTS, name, port) for name, port in config.ports.items()),
        ]
        for (table, key, _), failure in zip(writes, await self._chip.check(writes), strict=True):
            if failure:
                return _refusal(table, key or config.chip_name, failure)
        return None

    async def _erase(self) -> None:
        tables = await self._chip.read_back()
        await self._chip.apply(
            [Write(table, key, None) for table in reversed(Table) for key in tables[table]]
        )
        self._context.changes.tables = True
        self._context.changes.links = (1 << self.description.fabric_links) - 1
        await self._rebuild()

    async def _audit(self, core: Core) -> None:
        try:
            core.audit(await self._chip.read_back())
        except ChipUnavailable:
            core.audit(None)

    async def _apply(self, writes: list[Write]) -> Sequence[Failure | None]:
        try:
            return await self._chip.apply(writes)
        except ChipUnavailable as error:
            return [Failure(Cause.HARDWARE, str(error))] * len(writes)

    def _judge(self, request: _Request, core: Core) -> None:
        programmer = core.programmer
        failing = [
            (key, failed) for key, failed in programmer.failed.items() if key in (request.entries or ())
        ]
        for (table, key), failed in failing:
            if failed.failure.cause is not Cause.HARDWARE or failed.attempts >= CONFIGURE_ATTEMPTS:
                self._answer(_refusal(table, programmer.entry_name(table, key), failed.failure))
                return
        if not failing:
            self._answer()

    def _answer(self, refusal: str | None = None) -> None:
        request, self._request = self._request, None
        if request:
            request.finish(refusal)

    def _set_timer(self, retry: bool) -> None:
        context = self._context
        due_s = self._core.due_s if self._core and not self._lost else NEVER
        if retry:
            due_s = min(due_s, context.now_s + RECONNECT_S)
        if due_s == context.deadline_s and self._timer:
            return
        if self._timer:
            self._timer.cancel()
        context.deadline_s = due_s
        self._timer = None if due_s == NEVER else self._loop.call_at(due_s + context.stalled_s, self._ring)

    def _ring(self) -> None:
        context = self._context
        context.advance(self._loop.time())
        # A timer may ring a rounding error early.
        context.now_s = max(context.now_s, context.deadline_s)
        self._timer = None
        self._wake.set()

    def _notify(self) -> None:
        changes = self._context.changes
        if changes:
            self._context.changes = StateChanges()
            for listener in self._listeners:
                try:
                    listener(changes)
                except Exception:
                    log.exception("a listener of %s failed", self._name)

    def link(self, link: int) -> LinkView:
        return link_view(self._context, self.config, link)

    def links(self) -> list[LinkView]:
        return [self.link(link) for link in range(self.description.fabric_links)]

    def port_up(self, name: str) -> bool:
        return name in self._context.ports_up

    def reachability(self) -> dict[int, LinkSet]:
        return self._core.fabric.reachability.table() if self._core else {}

    def peers(self) -> list[PeerView]:
        self._context.advance(self._loop.time())
        return self._core.host_side.directory.peers() if self._core and self._core.host_side else []

    def tables(self) -> Tables:
        """What the agent believes that the chip holds. The caller must not change it."""
        return self._core.programmer.tables if self._core else self._tables

    def failing_writes(self) -> list[FailingWrite]:
        return self._core.programmer.failing() if self._core else []

    @property
    def router(self) -> Router | None:
        """To be read, never changed."""
        return self._core.host_side.router if self._core and self._core.host_side else None

    def routes(self, vrf: str | None = None, prefix: str | None = None) -> Iterator[RouteView]:
        """The caller must have read them all before the agent's next turn."""
        if self.router:
            yield from route_views(self.router, vrf, prefix)

    def hosts(self) -> list[HostView]:
        return self._core.host_side.neighbors.views() if self._core and self._core.host_side else []

    def lldp(self) -> list[LldpView]:
        return self._core.host_side.lldp.views() if self._core and self._core.host_side else []

    @property
    def _border(self) -> Border | None:
        return self._core.host_side.border if self._core and self._core.host_side else None

    def bgp_sessions(self) -> list[SessionView]:
        return self._border.sessions() if self._border else []

    def bgp_learned(self) -> list[LearnedView]:
        return self._border.learned() if self._border else []

    def alarms(self) -> list[AgentAlarm]:
        return list(self._context.alarms.values())

    def counters(self) -> AgentCounters:
        counters = self._context.counters
        return replace(counters, refusals=dict(counters.refusals), drops=dict(counters.drops))
