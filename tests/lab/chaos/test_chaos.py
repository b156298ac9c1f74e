"""A fixed set of chaos runs finds nothing in the real code, and each invariant catches a planted bug."""

import dataclasses
import json
import os
import re
import subprocess

import msgspec
import pytest

from ddcos.sdk.tables import Neighbor
from ddcos_agent.core.directory.directory import Directory
from ddcos_agent.core.fabric import reachability
from ddcos_agent.core.fabric.health import LinkHealth
from ddcos_agent.core.fabric.links import Links
from ddcos_agent.core.host_side import HostSide
from ddcos_agent.core.inband.session import Freshness, PeerSession
from ddcos_agent.core.l3 import neighbors as hosts
from ddcos_agent.core.programmer import Programmer
from ddcos_agent.core.routing.own import OwnRoutes
from ddcos_agent.core.routing.sharing import SharedServices
from ddcos_controller.telemetry.loss import LossWatch
from ddcos_lab.chaos import runs
from ddcos_lab.chaos.violations import Invariant
from ddcos_lab.scripting import DDCOS
from tests.agent.core.scenarios import fabric as fabric_with
from tests.lab.chaos.scenario import example

FIXED_SET = [
    ("small", 1, False),
    ("small", 2, True),
    ("features", 1, False),
    ("features", 6, True),
    ("two-stage", 1, False),
    ("two-stage", 1, True),
    ("lanes-800g", 2, True),
]
ONCE_FAILED = [
    ("small", 128, False),  # one grace time begins as another ends
    ("small", 108, True),  # the floor, when a dead agent has left links isolated
    ("small", 153, True),  # a one-way link whose receiving end has no agent
    ("small", 162, True),  # a noisy link, drained at an end that has no agent
    ("small", 312, False),  # duplicated greetings, answered on every link, bred without bound
    ("small", 626, True),  # the floor, when only the far end knows that links are one-way
    ("small", 777, True),
]
NEWER_FAULTS = (
    "squeeze",
    "tenant-change",
    "silent-loss",
    "announce",
    "peer-flap",
    "static-route",
    "hung-next-hop",
)
"""Left out for those seeds, which would otherwise draw other faults than the ones that they are kept for."""


def run(fabric, seed, learning):
    without = NEWER_FAULTS if (fabric, seed, learning) in ONCE_FAILED else ()
    return runs.run(example(fabric), seed, learning=learning, without=without)


@pytest.mark.parametrize(("fabric", "seed", "learning"), FIXED_SET + ONCE_FAILED)
def test_overlapping_faults_break_no_invariant(fabric, seed, learning):
    outcome = run(fabric, seed, learning)
    assert outcome.violations == []
    assert outcome.faults.total() >= 20
    assert outcome.most_at_once > 1


@pytest.mark.parametrize(
    "fabric",
    [
        fabric_with(ncps=1, ncfs=1, links=1),
        fabric_with(
            links=2,
            hosts={"ipv4-pool": "10.64.0.0/14", "mtu": 1500},
            ports=[
                {"select": "ncp-1-1:eth[1-3]", "breakout": "2x100g"},
                {"select": "ncp-1-2:eth[1-3]", "enabled": False},
            ],
            tenants=[{"name": "red", "ports": ["ncp-1-[1-3]:eth[20-24]"]}],
            routes=[{"prefix": "0.0.0.0/0", "via": end} for end in ("ncp-1-3:eth4", "ncp-1-1:eth21")],
        ),
    ],
    ids=["one NCP", "breakouts, shut ports and borders"],
)
def test_a_run_takes_its_hosts_from_the_intent(fabric):
    assert runs.run(fabric, 3, learning=True).violations == []


def trust_any_peer(patch):
    observe = Links.observe

    def careless(self, event, expected):
        observe(self, event, event.peer if expected else None)

    patch.setattr(Links, "observe", careless)


def grant_every_link(patch):
    patch.setattr(reachability, "grant", lambda count, planned, size, parallel, place, number: parallel)


def never_audit(patch):
    patch.setattr(Programmer, "audit", lambda self, actual: None)


def ignore_errors(patch):
    patch.setattr(LinkHealth, "errors", lambda self, report: None)


def accept_old_messages(patch):
    judge = PeerSession.judge

    def lenient(self, message, context):
        verdict = judge(self, message, context)
        return Freshness.NEW if verdict is Freshness.OLD else verdict

    patch.setattr(PeerSession, "judge", lenient)


def learn_a_wrong_mac(patch):
    patch.setattr(
        hosts, "Neighbor", lambda *f: msgspec.structs.replace(Neighbor(*f), mac="02:00:00:00:00:99")
    )


def chatter(patch):
    keepalive_timer = Directory.keepalive_timer

    def restless(self):
        keepalive_timer(self)
        self._outgoing.update(dict.fromkeys(self._peers.values(), True))

    patch.setattr(Directory, "keepalive_timer", restless)


def forget_peers_on_restart(patch):
    inherit = Directory.inherit

    def forgetful(self):
        inherit(self)
        for peer in self._peers.values():
            self._install(peer, type(peer.record)(()))

    patch.setattr(Directory, "inherit", forgetful)


def never_end_damping(patch):
    found = LinkHealth.link_found

    def unforgiving(self, link):
        found(self, link)
        if link in self._flapping:
            self._flapping[link] = 1e9

    patch.setattr(LinkHealth, "link_found", unforgiving)


def keep_a_port_in_its_first_tenant(patch):
    configure = HostSide.configure

    def sticky(self, config):
        old = self._config.ports
        ports = {
            name: msgspec.structs.replace(port, vrf=old[name].vrf) for name, port in config.ports.items()
        }
        configure(self, dataclasses.replace(config, ports=ports))

    patch.setattr(HostSide, "configure", sticky)


def overlook_lost_packets(patch):
    patch.setattr(LossWatch, "count", lambda self, windows, view, pace, now_s: None)


def count_links_that_the_far_end_isolates(patch):
    observe = Links.observe

    def hopeful(self, event, expected):
        observe(self, event, expected)
        self.inactive = 0

    patch.setattr(Links, "observe", hopeful)


def never_raise_low_capacity(patch):
    patch.setattr(HostSide, "_capacity_alarm", lambda self, count, opening: None)


def forget_the_fences(patch):
    patch.setattr(SharedServices, "count_router", lambda self, tenant, change: None)


def keep_withdrawn_routes(patch):
    learn = OwnRoutes.learn
    patch.setattr(OwnRoutes, "learn", lambda self, key, paths: paths and learn(self, key, paths))


class AllBut(tuple):
    def __contains__(self, kind):
        return not super().__contains__(kind)


PLANTED = [
    (trust_any_peer, ["swap"], True, "cabling"),
    (grant_every_link, ["cut"], False, "convergence"),
    (never_audit, ["corrupt-entry"], False, "records"),
    (keep_withdrawn_routes, ["announce"], False, "routes"),
    (forget_the_fences, ["tenant-change", "static-route"], False, "routes"),
    (ignore_errors, ["errors"], False, "floor"),
    (count_links_that_the_far_end_isolates, ["drain", "errors"], True, "floor: .*is isolated, yet"),
    (never_raise_low_capacity, ["cut"], True, "floor: .*no low-capacity"),
    (accept_old_messages, ["record-change", "lossy-messages", "stall"], False, "monotonic"),
    (learn_a_wrong_mac, ["cut"], False, "delivery"),
    (keep_a_port_in_its_first_tenant, ["tenant-change"], False, "isolation"),
    (overlook_lost_packets, ["silent-loss", "record-change"], False, "alarmed"),
    (chatter, ["record-change"], False, "quiet"),
    (forget_peers_on_restart, ["record-change"], False, "hitless"),
    (never_end_damping, ["flap"], False, "liveness"),
]
"""Each bug, the faults that provoke it, whether the chips learn, and how its violation begins."""


def test_every_invariant_has_a_planted_bug():
    assert {begins.partition(":")[0] for *_, begins in PLANTED} == set(Invariant)


@pytest.mark.parametrize(("plant", "kinds", "learning", "begins"), PLANTED)
def test_a_planted_bug_is_caught(monkeypatch, plant, kinds, learning, begins):
    plant(monkeypatch)
    outcomes = (runs.run(fabric_with(), seed, 8, learning, AllBut(kinds)) for seed in range(1, 20))
    assert any(re.match(begins, str(found)) for outcome in outcomes for found in outcome.violations)


def test_a_seed_replays_exactly_in_another_process_and_another_seed_differs():
    def report(seed, hash_seed):
        command = [DDCOS, "lab", "chaos", "--seed", str(seed), "--history", "--json"]
        done = subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": hash_seed}, capture_output=True)
        return json.loads(done.stdout)["runs"][0]

    first = report(5, "1")
    assert first == report(5, "2")
    assert first["digest"] != run("small", 6, False).digest
    assert sum(first["faults"].values()) == 24
