"""Supervises one tenant's BIRD: starts it or finds it running, configures it, and passes on its news."""

import asyncio
import contextlib
import logging
import os
import shutil
import socket
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ddcos.base.backoff import Backoff
from ddcos.base.errors import Refused
from ddcos.packets import bgp, ethernet, ip
from ddcos.packets.ethernet import MalformedPacket
from ddcos_agent.core.bgp.speaking import (
    FeedClosed,
    FeedData,
    FeedOpened,
    Relayed,
    SessionChanged,
    SessionKey,
    SpeakerPlan,
    too_many_prefixes,
)
from ddcos_agent.core.bgp.views import SessionState
from ddcos_agent.speaker import bird_text, keeper
from ddcos_agent.speaker.bird_text import BirdSession
from ddcos_agent.speaker.interface import Tell
from ddcos_agent.speaker.process import BirdControl, KeeperClient, require_bird, start_bird

log = logging.getLogger(__name__)

POLL_S = 1.0
SOONEST_POLL_S = 0.05
"""BIRD is asked about its sessions again soon after any of their TCP segments."""
STEADY_S = 1.0
"""A peer without graceful restart sends no End-of-RIB, so its routes count as whole after this pause."""

_FEED_IDENTIFIER = 1
_FRAMES_PER_READ = 64
_HEADERS = {
    version: ethernet.mac_bytes(keeper.MAC) + b"\2\0\0\0\0\2" + ethertype.to_bytes(2)
    for version, ethertype in ((4, ethernet.IPV4), (6, ethernet.IPV6))
}


class _Feed(asyncio.Protocol):
    def __init__(self, key: SessionKey, tell: Tell, ended: asyncio.Event) -> None:
        self._key, self._tell, self._ended = key, tell, ended

    def data_received(self, data: bytes) -> None:
        self._tell(FeedData(self._key, data))

    def connection_lost(self, _error: Exception | None) -> None:
        self._ended.set()


@dataclass(slots=True)
class _Followed:
    """What the core has been told of one session."""

    identity: object
    reported: SessionChanged | None = None
    has_routes: bool = False
    feed: asyncio.Transport | None = None
    last: BirdSession | None = None
    steady_s: float = 0.0

    def close_feed(self) -> None:
        if self.feed:
            self.feed.abort()
            self.feed = None


class TenantBird:
    def __init__(self, folder: Path, tell: Tell, restarted: bool, owner: int | None) -> None:
        self._folder = folder
        self._tell = tell
        self._owner = owner
        self._loop = asyncio.get_running_loop()
        self._restarted = restarted
        """Whether peers may hold routes of ours, and the core routes of theirs, from an earlier BIRD."""
        self._recover_by_s = 0.0
        self._plan: SpeakerPlan | None = None
        self._followed: dict[SessionKey, _Followed] = {}
        self._peers: dict[bytes, SessionKey] = {}
        self._frames: socket.socket | None = None
        self._wake = asyncio.Event()
        self._backoff = Backoff(0.2, 30.0)
        self._task: asyncio.Task[None] | None = None
        self._failing = self._pending = False

    @property
    def busy(self) -> bool:
        return self._pending and not self._failing

    def follow(self, plan: SpeakerPlan | None) -> None:
        """With no plan, BIRD says goodbye to its peers and ends."""
        if self._task and plan == self._plan:
            return
        self._plan, self._pending = plan, True
        old, self._followed = self._followed, {}
        for key in plan.sessions if plan else ():
            assert plan
            self._peers[ip.address_bytes(key.peer)] = key
            identity = plan.identity(key)
            same = key in old and old[key].identity == identity
            self._followed[key] = old.pop(key) if same else _Followed(identity)
            if self._restarted and not self._task:
                self._followed[key].has_routes = True
                self._tell(FeedOpened(key))
        for followed in old.values():
            followed.close_feed()
        self._wake.set()
        if not self._task or self._task.done():
            self._task = self._loop.create_task(self._supervise())

    def receive(self, packet: bytes) -> None:
        if self._frames:
            with contextlib.suppress(OSError):  # as on any wire, the sender tries again
                self._frames.send(_HEADERS[packet[0] >> 4] + packet)
            self._note(packet)

    def detach(self) -> None:
        self._tell = lambda _: None
        if self._task:
            self._task.cancel()

    async def _supervise(self) -> None:
        failed_s = 0.0
        while self._plan:
            try:
                await self._serve()
            except (OSError, Refused) as error:
                if not self._failing:
                    failed_s = self._loop.time()
                    self._restarted |= any(each.last for each in self._followed.values())
                self._fail(error, given_up=self._loop.time() > failed_s + bird_text.RECOVERY_S)
                await kill_bird(self._folder)
                self._wake.clear()
                await self._rest(self._backoff.next_s())
        await kill_bird(self._folder)
        shutil.rmtree(self._folder, ignore_errors=True)
        self._restarted = self._pending = False
        if self._plan:
            self._task = self._loop.create_task(self._supervise())

    async def _rest(self, longest_s: float) -> None:
        # Python 3.11's `wait_for` loses a cancellation that comes with the wake-up.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(longest_s):
                await self._wake.wait()

    def _fail(self, error: OSError | Refused, given_up: bool) -> None:
        """The core keeps the peers' routes while BIRD may yet come back."""
        text = str(error) if isinstance(error, Refused) else f"BIRD failed: {str(error) or 'it has hung'}"
        if not self._failing:
            log.warning("%s: %s", self._folder, text)
        self._failing = True
        for key, followed in self._followed.items():
            followed.last = None
            self._report(followed, SessionChanged(key, SessionState.IDLE, text))
            if given_up or isinstance(error, Refused):
                self._drop_routes(key, followed)

    async def _serve(self) -> None:
        with contextlib.ExitStack() as held:
            client, self._recover_by_s = KeeperClient.find(self._folder), 0.0
            if client is None:
                client = await self._start()
            held.callback(client.close)
            self._frames = frames = held.enter_context(await client.frames())
            self._loop.add_reader(frames, self._read_frames, frames)
            held.callback(self._let_go, frames)
            control = await BirdControl.open(self._folder)
            held.callback(control.close)
            started_s, applied = self._loop.time(), None
            while plan := self._plan:
                self._wake.clear()
                if plan is not applied:
                    await self._apply(applied := plan, client, control)
                found = bird_text.read_sessions(await control.ask(bird_text.SHOW_SESSIONS))
                for key in plan.sessions:
                    if plan is self._plan:
                        await self._check(plan, key, found[bird_text.protocol_name(key)], client)
                self._failing, self._pending = False, plan is not self._plan
                if self._loop.time() > started_s + bird_text.RECOVERY_S:
                    self._backoff.reset()
                await asyncio.sleep(SOONEST_POLL_S)
                await self._rest(POLL_S)
            # Its last words to each peer are relayed until it has ended.
            with contextlib.suppress(OSError):
                await control.ask("down")
                await control.ask("")

    async def _start(self) -> KeeperClient:
        await require_bird()
        if self._plan:
            self._write(self._plan)
        await start_bird(self._folder, self._restarted, self._owner)
        if self._restarted:
            self._recover_by_s = self._loop.time() + bird_text.RECOVERY_S
        if client := KeeperClient.find(self._folder):
            return client
        raise OSError("it ended as it started")

    def _let_go(self, frames: socket.socket) -> None:
        self._read_frames(frames)
        self._loop.remove_reader(frames)
        self._frames = None
        for followed in self._followed.values():
            followed.close_feed()

    def _write(self, plan: SpeakerPlan) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self._folder / keeper.CONFIG_FILE, "w", opener=partial(os.open, mode=0o600)) as file:
            file.write(bird_text.configuration(plan))

    async def _apply(self, plan: SpeakerPlan, client: KeeperClient, control: BirdControl) -> None:
        self._write(plan)
        await control.ask("configure")
        sessions = plan.sessions.values()
        mtu = min(each.mtu for each in sessions)
        await client.set_link(sorted({each.local for each in sessions}), mtu, plan.grace_s)

    async def _check(
        self, plan: SpeakerPlan, key: SessionKey, now: BirdSession, client: KeeperClient
    ) -> None:
        followed, peer, now_s = self._followed[key], plan.sessions[key].peer, self._loop.time()
        up, last, followed.last = now.state is SessionState.ESTABLISHED, followed.last, now
        error = too_many_prefixes(peer.max_prefixes) if "limit" in now.error else now.error
        if not bird_text.can_quote(peer.secret):
            error = "BIRD takes only a secret of up to 80 printable ASCII characters, with no double quote"
        lost = bool(last and last.state is SessionState.ESTABLISHED and not up and "BFD" in now.error)
        self._report(followed, SessionChanged(key, now.state, error, peer_lost=lost))
        if now != last:
            followed.steady_s = now_s + STEADY_S
        if followed.feed and followed.feed.is_closing():
            followed.feed = None
        recovering = now_s < self._recover_by_s and not (up and now_s >= followed.steady_s)
        if followed.has_routes and not followed.feed and (recovering or now.awaiting_routes):
            return
        if not (up or now.routes):
            self._drop_routes(key, followed)
        elif not followed.feed:
            await self._open_feed(plan, key, followed, client)

    def _report(self, followed: _Followed, change: SessionChanged) -> None:
        if change != followed.reported:
            followed.reported = change
            self._tell(change)

    def _drop_routes(self, key: SessionKey, followed: _Followed) -> None:
        followed.close_feed()
        if followed.has_routes:
            followed.has_routes = False
            self._tell(FeedClosed(key))

    async def _open_feed(
        self, plan: SpeakerPlan, key: SessionKey, followed: _Followed, client: KeeperClient
    ) -> None:
        with contextlib.ExitStack() as unused:
            connection = unused.enter_context(await client.new_socket())
            connection.bind((bird_text.feed_source(plan, key), 0))
            try:
                await self._loop.sock_connect(connection, bird_text.FEED_ADDRESS)
            except ConnectionError:  # it is between two configurations
                self._wake.set()
                return
            unused.pop_all()
        feed, _ = await self._loop.create_connection(
            lambda: _Feed(key, self._tell, self._wake), sock=connection
        )
        if plan is not self._plan:
            feed.abort()
            return
        followed.feed, followed.has_routes = feed, True
        self._tell(FeedOpened(key, path_ids=True))
        feed.write(bgp.greeting(plan.asn, _FEED_IDENTIFIER, 8 * len(ip.address_bytes(key.peer))))

    def _read_frames(self, frames: socket.socket) -> None:
        for _ in range(_FRAMES_PER_READ):
            try:
                packet = frames.recv(1 << 16)[ethernet.HEADER_BYTES :]
                key = self._peers.get(ip.IpHeader.parse(packet).destination)
            except MalformedPacket:
                continue
            except OSError:
                return
            if key:
                self._tell(Relayed(key, packet))
                self._note(packet)

    def _note(self, packet: bytes) -> None:
        if packet[9 if packet[0] >> 4 == 4 else 6] == ip.TCP:
            self._wake.set()


async def kill_bird(folder: Path) -> None:
    if client := KeeperClient.find(folder):
        await client.kill()
