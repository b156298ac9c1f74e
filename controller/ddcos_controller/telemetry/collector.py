"""One gNMI stream from every box in the inventory, kept open and kept honest about silence."""

import asyncio
import enum
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from ddcos.base.backoff import Backoff
from ddcos.base.errors import DdcosError
from ddcos.gnmi.client import GnmiClient, Mode, Subscription
from ddcos.platform.ids import Role
from ddcos.views import state as paths
from ddcos.views.state import BoxState

log = logging.getLogger(__name__)

FIRST_RETRY_S = 0.1
STREAMED_WHILE_BLANK = 48
PROBE_S = 10.0
"""How long a box that is not streaming gets to answer a read."""


class SampleRate(NamedTuple):
    """How often a fabric of up to `boxes` boxes is sampled."""

    boxes: float
    queues_s: float
    """Also the heartbeat. At most 10 s, which is how long a chip remembers a VOQ's watermark."""
    counters_s: float
    sensors_s: float
    longest_retry_s: float

    @property
    def silence_s(self) -> float:
        return max(10, 3 * self.queues_s)

    @property
    def lag_s(self) -> float:
        """By then every box has reported what it had counted at a given moment."""
        return self.counters_s + 1

    @property
    def hold_s(self) -> float:
        """How long an alarm that comes from counters outlasts the last count."""
        return max(30, 3 * self.counters_s)


PACES = (
    SampleRate(12, 1, 1, 30, 0.5),
    SampleRate(48, 2, 2, 60, 1),
    SampleRate(200, 5, 10, 120, 2),
    SampleRate(float("inf"), 10, 30, 300, 5),
)


def pace_for(boxes: int) -> SampleRate:
    return next(pace for pace in PACES if boxes <= pace.boxes)


def subscriptions(name: str, pace: SampleRate) -> list[Subscription]:
    """Reachability is sampled: one cut cable changes it on every box, while they are busy repairing."""
    ncp = name.startswith(Role.NCP)
    changing = (*paths.IDENTITY, *paths.LINKS, *paths.ALARMS, *(paths.PORTS if ncp else ()))
    sampled = (
        (pace.queues_s, paths.VOQS + paths.PFC if ncp else ()),
        (pace.counters_s, paths.LINK_COUNTERS + paths.CHIP + (paths.PORT_TRAFFIC if ncp else ())),
        (pace.sensors_s, paths.SENSORS),
        (pace.queues_s, paths.CLOCK),
    )
    return [
        *(Subscription(path, Mode.ON_CHANGE) for path in changing),
        *(
            Subscription(path, Mode.SAMPLE, interval_s, True)
            for interval_s, group in sampled
            for path in group
        ),
    ]


class StreamState(enum.StrEnum):
    CONNECTING = "connecting"
    """The first attempt has not ended yet."""
    LIVE = "up"
    STALE = "stale"


@dataclass(slots=True)
class Watched:
    """A box as last heard. Unless `live`, `state` is history and says nothing about now."""

    name: str
    state: BoxState = field(default_factory=BoxState)
    contact: StreamState = StreamState.CONNECTING
    reason: str = "not connected yet"
    heard_s: float | None = None
    """By `time.monotonic`."""
    touched: set[str] = field(default_factory=set)
    """What has changed since the listener last cleared this: see `BoxState.apply`, and `contact`."""

    @property
    def live(self) -> bool:
        return self.contact is StreamState.LIVE

    @property
    def silent_for_s(self) -> float:
        return 0.0 if self.heard_s is None else time.monotonic() - self.heard_s


class _Channel:
    """Closed by its last user: closing it would cancel a read that is still under way."""

    def __init__(self, client: GnmiClient) -> None:
        self._client = client
        self._users = 0

    async def __aenter__(self) -> GnmiClient:
        self._users += 1
        return self._client

    async def __aexit__(self, *_: object) -> None:
        self._users -= 1
        if not self._users:
            await self._client.close()


@dataclass(slots=True)
class _Stream:
    address: object
    task: asyncio.Task[None] = field(init=False)
    channel: _Channel | None = None
    """Set once the box's whole state has arrived."""
    heard_at: float = 0.0
    retry_now: asyncio.Event = field(default_factory=asyncio.Event)


class Collector:
    def __init__(self, new_client: Callable[[str], GnmiClient], on_change: Callable[[Watched], None]) -> None:
        self._new_client = new_client
        self._on_change = on_change
        self._streams: dict[str, _Stream] = {}
        self._ending: set[asyncio.Task[None]] = set()
        self._first_heard_at = 0.0
        self.boxes: dict[str, Watched] = {}
        self.pace = PACES[0]
        self.leaves = 0
        self.breaks = 0

    def follow(self, addresses: Mapping[str, object], fabric_size: int, blank: bool = False) -> None:
        """Streams from exactly these boxes, and starts afresh with any whose address has changed.

        A large fabric that is still `blank` gets no new streams: they would carry every step of every link
        coming up, and slow the first rollout by a quarter.
        """
        old_pace, self.pace = self.pace, pace_for(max(fabric_size, len(addresses)))
        for name, stream in list(self._streams.items()):
            moved = addresses.get(name) != stream.address
            if moved or self.pace != old_pace:
                self._end(name)
            if moved:
                self._mark(self.boxes.pop(name), StreamState.STALE, "its inventory entry has changed")
        for name in self.boxes.keys() - addresses.keys():
            del self.boxes[name]
        for name in addresses.keys() - self._streams.keys():
            if blank and len(addresses) > STREAMED_WHILE_BLANK:
                self.boxes.setdefault(
                    name, Watched(name, reason="it streams once the first intent is in force")
                )
                continue
            stream = self._streams[name] = _Stream(addresses[name], heard_at=time.monotonic())
            stream.task = asyncio.create_task(self._keep(self.boxes.setdefault(name, Watched(name)), stream))

    @property
    def streaming(self) -> bool:
        return bool(self._streams) or not self.boxes

    async def close(self) -> None:
        for name in list(self._streams):
            self._end(name)
        await asyncio.gather(*self._ending, return_exceptions=True)

    def expire(self) -> None:
        """A hung box keeps its connection open, so only the missing heartbeat shows it.

        While boxes are still being heard for the first time, one that has not been may be waiting its turn.
        """
        limit_s = self.pace.silence_s
        for name, stream in self._streams.items():
            contact = self.boxes[name].contact
            since_s = max(stream.heard_at, self._first_heard_at if contact is StreamState.CONNECTING else 0)
            if time.monotonic() - since_s > limit_s and contact is not StreamState.STALE:
                self._mark(self.boxes[name], StreamState.STALE, f"it has sent nothing for {limit_s:g} s")

    def retry_now(self, name: str) -> None:
        if name in self._streams:
            self._streams[name].retry_now.set()

    @asynccontextmanager
    async def connect(self, name: str) -> AsyncIterator[GnmiClient]:
        """The stream's own channel, or a new one, since the box may be back before its next retry."""
        stream = self._streams.get(name)
        if stream and stream.channel and self.boxes[name].live:
            async with stream.channel as client:
                yield client
            return
        async with self._new_client(name) as client:
            try:
                await asyncio.wait_for(client.get(paths.CLOCK[0]), PROBE_S)
            except TimeoutError:
                raise DdcosError(f"gNMI {client.address}: no answer in {PROBE_S:g} s") from None
            self.retry_now(name)
            yield client

    def _end(self, name: str) -> None:
        task = self._streams.pop(name).task
        task.cancel()
        self._ending.add(task)
        task.add_done_callback(self._ending.discard)

    def _mark(self, box: Watched, contact: StreamState, reason: str = "") -> None:
        box.reason = reason
        if contact is not box.contact:
            box.contact = contact
            box.touched.add("contact")
            self._on_change(box)

    async def _keep(self, box: Watched, stream: _Stream) -> None:
        backoff = Backoff(FIRST_RETRY_S, self.pace.longest_retry_s)
        wait_s = backoff.next_s()
        while True:
            stream.retry_now.clear()
            try:
                # A new channel each time, so that gRPC's own back-off is not added to ours.
                await self._listen(box, stream, _Channel(self._new_client(box.name)))
            except Exception as error:
                if not isinstance(error, DdcosError):
                    log.exception("the telemetry of %s cannot be understood", box.name)
                if stream.channel:
                    self.breaks += 1
                    backoff.reset()
                    wait_s = backoff.next_s()
                stream.channel = None
                self._mark(box, StreamState.STALE, str(error))
            try:
                async with asyncio.timeout(wait_s):
                    await stream.retry_now.wait()
            except TimeoutError:
                wait_s = backoff.next_s()

    async def _listen(self, box: Watched, stream: _Stream, channel: _Channel) -> None:
        # The old state stays until the new one is whole; what vanished meanwhile vanishes with it.
        state, touched = BoxState(), set()
        async with (
            channel as client,
            aclosing(client.subscribe(subscriptions(box.name, self.pace))) as batches,
        ):
            async for batch in batches:
                touched |= state.apply(batch)
                self.leaves += len(batch.values)
                stream.heard_at = time.monotonic()
                if box.contact is StreamState.CONNECTING:
                    self._first_heard_at = stream.heard_at
                if batch.sync:
                    box.state, stream.channel = state, channel
                    touched.add("contact")
                if stream.channel:
                    box.touched |= touched
                    self._mark(box, StreamState.LIVE)
                    if touched:
                        self._on_change(box)
                    box.heard_s, touched = stream.heard_at, set()
