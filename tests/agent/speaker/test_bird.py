"""Two real BIRDs, each under the agent's supervision, with this test as the wire between them."""

import asyncio
import os
import signal
import subprocess
from dataclasses import replace

import psutil
import pytest

from ddcos.base.errors import Refused
from ddcos.packets import ip
from ddcos_agent.core.bgp.config import BgpPeer
from ddcos_agent.core.bgp.received import ReceivedRoutes, prefixes_in
from ddcos_agent.core.bgp.speaking import (
    FeedClosed,
    FeedData,
    FeedOpened,
    Relayed,
    SessionChanged,
    SessionKey,
    SessionPlan,
    SpeakerPlan,
)
from ddcos_agent.speaker import bird_text, process
from ddcos_agent.speaker.bird import BirdSpeaker
from ddcos_lab.peering.peer import as_prefix
from tests.support import eventually, missing, require

BFD_UP = 3
SECRET = b"a {secret}; # it's \\"
ADDRESSES = {4: ("192.0.2.0", "192.0.2.1", 31), 6: ("2001:db8::", "2001:db8::1", 127)}
ANNOUNCED = {4: ("0.0.0.0/0", "198.51.100.0/24"), 6: ("::/0", "2001:db8:5::/48")}


def plan_of(side, leaving=False, **changes):
    sessions = {}
    for version, (*ends, length) in ADDRESSES.items():
        peer = replace(BgpPeer("eth1", ends[1 - side], 65001 - side, secret=SECRET, bfd=False), **changes)
        local = f"{ends[side]}/{length}"
        plan = SessionPlan(peer, "default", local, 9000, True, ANNOUNCED[version], leaving)
        sessions[SessionKey("eth1", peer.address)] = plan
    return SpeakerPlan(65000 + side, f"198.19.240.{side + 1}", 120, sessions)


class Router:
    """Stands where a core would."""

    def __init__(self, folder, side):
        self.folder, self.side, self.plan = folder, side, plan_of(side)
        self.routes = {
            key: ReceivedRoutes(self.plan.asn, 128 if ":" in key.peer else 32) for key in self.plan.sessions
        }
        self.changes, self.fewest, self.far = {}, None, None
        self.bfd_up, self.lost, self.muted = set(), set(), False
        self.start(restarted=False)

    def start(self, restarted):
        self.speaker = BirdSpeaker(self.folder, os.getpid())
        self.speaker.attach(self.hear, restarted)
        self.speaker.follow(self.plan)

    def hear(self, event):
        match event:
            case Relayed(key, packet) if not self.muted:
                sent = ip.Packet.parse(packet)
                if sent.protocol == ip.UDP and sent.payload[9] >> 6 == BFD_UP:
                    self.bfd_up.add(ip.version_of(key.peer))
                own = self.plan.sessions[key].local.partition("/")[0]
                self.far.speaker.receive(Relayed(SessionKey("eth1", own), packet))
            case SessionChanged():
                self.changes[event.key] = event
                self.lost.update([event.key] * event.peer_lost)
            case FeedOpened(key, path_ids):
                self.routes[key].restart(path_ids)
            case FeedData(key, data):
                self.routes[key].feed(data, 100)
            case FeedClosed(key):
                self.routes[key].clear()
        if self.fewest is not None:
            self.fewest = min(self.fewest, len(self.held()))

    def held(self):
        return {
            (bits, prefix): rank
            for routes, bits in zip(self.routes.values(), (32, 128), strict=True)
            for page_id, page in routes.pages.items()
            for rank, mask in page.items()
            for prefix in prefixes_in(page_id, mask, bits)
        }

    def whole(self):
        due = {
            (32 if version == 4 else 128, as_prefix(each))
            for version in (4, 6)
            for each in ANNOUNCED[version]
        }
        return self.held().keys() == due and all(each.complete for each in self.routes.values())

    def errors(self):
        return {change.error for change in self.changes.values()}

    def birds(self):
        found = psutil.process_iter(["name", "cwd"])
        return [
            each
            for each in found
            if each.info["name"] == "bird" and str(self.folder) in (each.info["cwd"] or "")
        ]


@pytest.fixture
async def routers(tmp_path):
    require("bird")
    try:
        await process.require_bird()
    except Refused as refusal:
        missing(str(refusal))
    near, far = Router(tmp_path / ("long" * 30), 0), Router(tmp_path / "far", 1)
    near.far, far.far = far, near
    try:
        await eventually(lambda: near.whole() and far.whole())
        yield near, far
    finally:
        for each in (near, far):
            each.speaker.detach()
            await each.speaker.kill()
        assert not near.birds()


async def test_no_route_is_lost_whether_or_not_bird_outlives_the_agent(routers):
    near, far = routers
    near.fewest = far.fewest = 4
    (first,) = near.birds()
    near.speaker.detach()
    await asyncio.sleep(0)
    near.start(restarted=True)
    await eventually(near.whole)
    assert near.birds() == [first]

    near.speaker.detach()
    await near.speaker.kill()
    near.start(restarted=True)
    await eventually(near.whole)

    (second,) = near.birds()
    second.send_signal(signal.SIGKILL)
    await eventually(lambda: not near.whole())
    await eventually(near.whole)
    assert (near.fewest, far.fewest) == (4, 4)


async def test_a_peer_hears_a_shutdown_and_then_a_goodbye(routers):
    near, far = routers
    near.speaker.follow(plan_of(0, leaving=True))
    await eventually(lambda: [rank.local_preference for rank in far.held().values()] == [0] * 4)
    near.speaker.follow(None)
    await eventually(
        lambda: not far.held() and not near.birds() and not any((near.folder / "bird").iterdir())
    )


async def test_a_peer_over_its_limit_loses_its_session(routers):
    near, _ = routers
    near.speaker.follow(plan_of(0, max_prefixes=1))
    await eventually(lambda: near.errors() == {"the peer sent more than its max-prefixes of 1"})
    await eventually(lambda: not near.held())


async def test_bfd_finds_a_silent_peer_long_before_the_hold_time(routers):
    near, far = routers
    for each in routers:
        each.speaker.follow(plan_of(each.side, bfd=True))
    await eventually(lambda: near.bfd_up == far.bfd_up == set(ADDRESSES))
    far.muted = True
    await eventually(lambda: near.lost == near.plan.sessions.keys())


@pytest.mark.parametrize("secret", [b'x"; protocol kernel { } #', b"x\nprotocol kernel { }", b"x" * 81])
def test_a_secret_that_cannot_be_quoted_disables_its_session(secret):
    text = bird_text.configuration(plan_of(0, secret=secret))
    assert ("kernel" in text, "password" in text, text.count("disabled yes;")) == (False, False, 2)


def test_no_text_of_a_plan_reaches_the_configuration(tmp_path):
    hostile, key = "1; protocol kernel { }", SessionKey("eth1; protocol kernel { }", "2001:db8::1")
    peer = BgpPeer(key.port, f"2001:db8::1%{hostile}", 65001, bfd=True)
    session = SessionPlan(
        peer, hostile, f"2001:db8::%{hostile}/127", 1500, True, (f"2001:db8::%{hostile}/32",), False
    )
    path = tmp_path / "bird.conf"
    path.write_text(bird_text.configuration(SpeakerPlan(65000, "198.19.240.1", 1e6, {key: session})))
    assert "kernel" not in path.read_text()
    subprocess.run([require("bird"), "-p", "-c", path], cwd=tmp_path, check=True)
