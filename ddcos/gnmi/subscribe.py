"""The Subscribe RPC (gNMI §3.5).

Nothing is queued for a subscriber. A change only marks a watch as stale, and the next reading is taken
once the last message has been written, so a slow reader gets fewer, newer values.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ddcos.config import Commit, Datastore, Path, StateChanged
from ddcos.gnmi import wire
from ddcos.gnmi.errors import invalid
from ddcos.gnmi.extension import read_depth
from ddcos.gnmi.leaves import Leaves, Resend
from ddcos.gnmi.reader import PathQuery, Reader
from ddcos.gnmi.shape import Encoding
from ddcos.gnmi.stubs import gnmi_pb2

MIN_INTERVAL_S = 0.1
TARGET_DEFINED_INTERVAL_S = 5.0
_WATCHES_PER_TURN = 16
HOLD_OFF_S = 0.05
"""A change goes out at once; those that follow it within this time go out together."""
_YIELD_S = 0.001
"""Whatever the change has set going, such as a repair, runs before it is reported."""
_OUT_OF_PLACE = "only a POLL subscription takes further requests, and only polls; open another RPC"


@dataclass(frozen=True, slots=True)
class SubscribeStream:
    """The client's end. `receive` gives None after a half-close; `check_user` raises if access has ended."""

    receive: Callable[[], Awaitable[Any]]
    send: Callable[[bytes], Awaitable[None]]
    check_user: Callable[[], None]


@dataclass(frozen=True, slots=True)
class _Trigger:
    on_change: bool = False
    sample_s: float = math.inf
    sample_resends: Resend = Resend.NOTHING
    heartbeat_s: float = math.inf


@dataclass(slots=True)
class _Watch:
    selection: PathQuery
    trigger: _Trigger
    last: dict[bytes, Any] = field(default_factory=dict)
    stale: bool = False
    sample_at: float = math.inf
    heartbeat_at: float = math.inf

    def take_turn(self, now: float) -> Resend | None:
        """What to resend if a reading is due now; None if none is."""
        resend = Resend.NOTHING if self.stale else None
        self.stale = False
        if self.sample_at <= now:
            self.sample_at = _next_tick(self.sample_at, self.trigger.sample_s, now)
            resend = self.trigger.sample_resends
        if self.heartbeat_at <= now:
            self.heartbeat_at = _next_tick(self.heartbeat_at, self.trigger.heartbeat_s, now)
            resend = Resend.ALL
        return resend


def _next_tick(due: float, interval_s: float, now: float) -> float:
    """Keeps the phase, and skips the ticks that were missed."""
    return due + interval_s * ((now - due) // interval_s + 1)


def _interval_s(name: str, nanoseconds: int, default_s: float) -> float:
    if 0 < nanoseconds < round(MIN_INTERVAL_S * 1e9):
        raise invalid(f"{name} is {nanoseconds} ns; the least is {MIN_INTERVAL_S * 1e9:.0f} ns")
    return nanoseconds / 1e9 or default_s


def _trigger(subscription: Any, selection: PathQuery) -> _Trigger:
    heartbeat_s = _interval_s("heartbeat_interval", subscription.heartbeat_interval, math.inf)
    if subscription.mode == gnmi_pb2.ON_CHANGE:
        return _Trigger(on_change=True, heartbeat_s=heartbeat_s)
    if subscription.mode == gnmi_pb2.SAMPLE:
        sample_s = _interval_s("sample_interval", subscription.sample_interval, MIN_INTERVAL_S)
        if subscription.suppress_redundant:
            return _Trigger(False, sample_s, Resend.NOTHING, heartbeat_s)
        return _Trigger(False, sample_s, Resend.ALL)
    if subscription.mode == gnmi_pb2.TARGET_DEFINED:
        sample_s = _interval_s("sample_interval", subscription.sample_interval, TARGET_DEFINED_INTERVAL_S)
        resends = Resend.NOTHING if subscription.suppress_redundant else Resend.STATE
        return _Trigger(
            True, sample_s if selection.pattern.shape.has_state else math.inf, resends, heartbeat_s
        )
    raise invalid("a subscription's mode must be TARGET_DEFINED, ON_CHANGE or SAMPLE")


class Subscriber:
    """One Subscribe RPC, from its first request to its end."""

    def __init__(
        self, store: Datastore, first: Any, stream: SubscribeStream, secrets: bool, leaves_per_message: int
    ) -> None:
        if first.WhichOneof("request") != "subscribe":
            raise invalid("there is no subscription yet; the first request must be a SubscriptionList")
        self._wanted = first.subscribe
        if not self._wanted.subscription:
            raise invalid("the SubscriptionList names no path")
        if self._wanted.mode not in gnmi_pb2.SubscriptionList.Mode.values():
            raise invalid("the SubscriptionList's mode must be STREAM, ONCE or POLL")
        self._store = store
        self._stream = stream
        self._depth = read_depth(first.extension)
        self._reader = Reader(store, self._wanted, len(self._wanted.subscription), secrets, self._depth)
        self._leaves = Leaves(Encoding.requested(self._wanted.encoding), leaves_per_message)
        self._watches: list[_Watch] = []
        self._on_change: dict[str | None, list[_Watch]] = {}
        """By each top-level node that they read; None holds those of the whole tree."""
        self._wake = asyncio.Event()

    async def run(self) -> None:
        streaming = self._wanted.mode == gnmi_pb2.SubscriptionList.STREAM
        distinct: dict[tuple[PathQuery, _Trigger], None] = {}
        for subscription in self._wanted.subscription:
            for selection in self._reader.select(subscription.path)[1]:
                distinct[selection, _trigger(subscription, selection) if streaming else _Trigger()] = None
            await asyncio.sleep(0)
        self._watches = [_Watch(*pair) for pair in distinct]
        if streaming:
            await self._run_stream()
            return
        await self._send_all(skip=self._wanted.updates_only)
        while self._wanted.mode == gnmi_pb2.SubscriptionList.POLL and (poll := await self._stream.receive()):
            if not poll.HasField("poll"):
                raise invalid(_OUT_OF_PLACE)
            if read_depth(poll.extension) not in (0, self._depth):
                raise invalid("a poll cannot change the subscription's depth; open another RPC")
            await self._send_all()

    async def _run_stream(self) -> None:
        loop = asyncio.get_running_loop()
        for watch in self._watches:
            if watch.trigger.on_change:
                for top in {source[0].name if source else None for source in watch.selection.sources}:
                    self._on_change.setdefault(top, []).append(watch)
        stop_listening = self._store.listen(self._heard)
        further_request = asyncio.ensure_future(self._stream.receive())
        further_request.add_done_callback(lambda _: self._wake.set())
        try:
            started = loop.time()
            for watch in self._watches:
                watch.sample_at = started + watch.trigger.sample_s
                watch.heartbeat_at = started + watch.trigger.heartbeat_s
            if self._wanted.updates_only:
                found = await self._reader.read([watch.selection for watch in self._watches])
                for watch, instances in zip(self._watches, found, strict=True):
                    watch.last = instances
            await self._send_all(skip=self._wanted.updates_only)
            while True:
                await self._sleep_until_due(loop)
                if further_request.done() and further_request.result():
                    raise invalid(_OUT_OF_PLACE)
                changed = any(watch.stale for watch in self._watches)
                if changed:
                    await asyncio.sleep(_YIELD_S)
                now = loop.time()
                turns = ((watch, watch.take_turn(now)) for watch in self._watches)
                await self._send([(watch, resend) for watch, resend in turns if resend is not None])
                if changed:
                    await asyncio.sleep(HOLD_OFF_S)
        finally:
            stop_listening()
            if not further_request.cancel() and not further_request.cancelled():
                further_request.exception()  # taken, so that asyncio does not log it

    async def _sleep_until_due(self, loop: asyncio.AbstractEventLoop) -> None:
        due = min(min(watch.sample_at, watch.heartbeat_at) for watch in self._watches)
        timer = loop.call_at(due, self._wake.set) if due < math.inf else None
        try:
            await self._wake.wait()
        finally:
            if timer:
                timer.cancel()
        self._wake.clear()

    def _heard(self, event: object) -> None:
        # State follows from configuration in ways that only its provider knows, so a commit stales all.
        if isinstance(event, Commit):
            changed: Path = ()
            self._wake.set()  # even with nothing on change: the commit may have removed this user
        elif isinstance(event, StateChanged):
            changed = event.path
        else:
            return
        for top in (changed[0].name, None) if changed else self._on_change:
            for watch in self._on_change.get(top, ()):
                if not watch.stale and watch.selection.touches(changed):
                    watch.stale = True
                    self._wake.set()

    async def _send_all(self, skip: bool = False) -> None:
        if not skip:
            await self._send([(watch, Resend.ALL) for watch in self._watches])
        await self._stream.send(wire.SYNC_RESPONSE)

    async def _send(self, due: Sequence[tuple[_Watch, Resend]]) -> None:
        found = await self._reader.read([watch.selection for watch, _ in due])
        self._stream.check_user()
        timestamp_ns = time.time_ns()
        for count, ((watch, resend), instances) in enumerate(zip(due, found, strict=True), 1):
            for _ in self._leaves.compare(watch.selection.pattern.shape, watch.last, instances, resend):
                await self._flush(timestamp_ns, whole_only=True)
            watch.last = instances
            if count % _WATCHES_PER_TURN == 0:
                await asyncio.sleep(0)
        await self._flush(timestamp_ns)

    async def _flush(self, timestamp_ns: int, whole_only: bool = False) -> None:
        for bundle in self._leaves.bundles(whole_only):
            await self._stream.send(wire.notification(timestamp_ns, self._reader.encoded_prefix, bundle))
