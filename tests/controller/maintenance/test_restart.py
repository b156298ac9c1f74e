"""The rolling restart's edge cases. `tests/lab/test_operations.py` runs it under traffic."""

from unittest.mock import AsyncMock

import pytest

from ddcos_agent.core.fabric import health
from ddcos_agent.loop import Agent
from ddcos_agent.northbound.state.trees import WallClock
from ddcos_controller.maintenance.restart import health as restart_health
from ddcos_controller.maintenance.restart.wave import Wave
from ddcos_lab.peering.peer import ModelledPeer, as_prefix
from tests.agent.northbound.test_bgp_state import PEERED, PORT
from tests.agent.running import running_box
from tests.controller.assurance.sites import both_chips, drain_on_the_box, in_service, two_planes
from tests.controller.running import NCPS, ok, running_site, with_ncps
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("slow_sampling")


async def test_restart_passes_over_a_box_that_leaves_the_intent_between_waves(tmp_path, monkeypatch):
    async with running_site(tmp_path) as site:
        run = Wave.run

        async def run_then_shrink(*arguments):
            await run(*arguments)
            await site.apply(with_ncps(1))

        monkeypatch.setattr(Wave, "run", run_then_shrink)
        await site.fabric.converged()
        restart = ok(await site.api.post("restart", json={"boxes": NCPS}))
        assert (restart["state"], restart["waves"], restart["waiting"]) == ("done", [["ncp-1-1"]], [])


async def restart(site, *boxes):
    done = ok(await site.api.post("restart", json={"boxes": boxes, "timeout_s": 15}))
    assert (done["state"], done["drained"]) == ("done", [])


@both_chips
async def test_restart_does_not_wait_for_links_that_are_drained_on_a_box(tmp_path, learning):
    async with two_planes(tmp_path, learning) as site:
        await drain_on_the_box(site, "ncp-1-2:fab2")
        await drain_on_the_box(site, "ncf-1-1:fab1")
        await restart(site, "ncf-1-1", "ncp-1-2")
        assert in_service(site, "ncf-1-1") == 6


async def test_a_box_that_was_drained_directly_stays_drained_after_its_restart(tmp_path):
    async with two_planes(tmp_path) as site:
        await drain_on_the_box(site, "ncf-1-1", force=True)
        before = site.boxes["ncf-1-1"].service
        await restart(site, "ncf-1-1")
        await site.fabric.converged()
        assert site.boxes["ncf-1-1"].service is not before and in_service(site, "ncf-1-1") == 0


async def test_restart_does_not_wait_for_a_link_that_its_far_end_holds_out(tmp_path, monkeypatch):
    monkeypatch.setattr(health, "LONGEST_DAMPING_S", 600)
    monkeypatch.setattr(health.LinkHealth, "_penalty", lambda self, link: 20)
    async with two_planes(tmp_path) as site:
        site.rack.cut("ncp-1-2:fab2")
        site.rack.mend("ncp-1-2:fab2")
        await eventually(lambda: site.boxes["ncp-1-2"].service.agent.alarms())
        await restart(site, "ncf-1-1")
        assert in_service(site, "ncf-1-1") == 7


async def test_a_restart_is_seen_though_the_box_starts_at_the_same_time_of_day(tmp_path, monkeypatch):
    """As one does whose clock begins at the same date at every boot."""
    monkeypatch.setattr(WallClock, "date", lambda self, loop_s: "2000-01-01T00:00:00.000+00:00")
    async with running_site(tmp_path) as site:
        before = site.boxes["ncp-1-1"].service
        await restart(site, "ncp-1-1")
        assert site.boxes["ncp-1-1"].service is not before


async def test_an_ncp_that_comes_back_mute_fails_though_its_links_are_still_up(tmp_path, monkeypatch):
    async with running_site(tmp_path) as site:
        await site.fabric.converged()
        connect, start = site.replica.southbound.new_gnmi, Agent.start
        before = await restart_health.read_baselines(connect, ["ncp-1-1"])

        def start_mute(agent, *arguments, **options):
            agent._chip.send = AsyncMock()
            return start(agent, *arguments, **options)

        monkeypatch.setattr(Agent, "start", start_mute)
        await site.boxes["ncp-1-1"].restart()
        assert await restart_health.new_problems(connect, before, {}) == [
            "ncp-1-1 is in touch with no other NCP"
        ]


async def test_an_ncp_that_comes_back_without_a_bgp_session_fails(tmp_path):
    async with running_box(tmp_path, fabric=PEERED) as box:
        peer = ModelledPeer.on(box.rack.host(PORT), "192.0.2.0", 65100)
        peer.announce([as_prefix("198.51.100.0/24")])
        await eventually(lambda: box.service.agent.first.bgp_sessions()[0].received)
        before = await restart_health.read_baselines(lambda _: box.gnmi(), ["ncp-1-1"])
        await box.merge({}, remove=["/ietf-routing:routing/ddcos-bgp:bgp"])
        await box.restart()
        await eventually(lambda: not box.service.agent.first.busy)
        problems = await restart_health.new_problems(lambda _: box.gnmi(), before, {})
        assert problems == ["ncp-1-1 has lost its BGP session with 192.0.2.0 on eth36"]


async def test_an_agent_that_names_no_run_is_restarted_too(tmp_path, monkeypatch):
    monkeypatch.setattr(restart_health, "_RUN_ID", "/ddcos-fabric:fabric-state/a-leaf-of-a-later-release")
    async with running_site(tmp_path) as site:
        before = site.boxes["ncp-1-1"].service
        await restart(site, "ncp-1-1")
        assert site.boxes["ncp-1-1"].service is not before
