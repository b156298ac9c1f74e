"""Drains that are made on a box itself, and what the controller's drains make of them."""

import msgspec
import pytest

from ddcos.base.errors import Refused
from ddcos_controller.maintenance import drain
from ddcos_lab.hardware.fabric.links import LinkEnd
from tests.controller.assurance.sites import TWO_PLANES, both_chips, drain_on_the_box, in_service, two_planes
from tests.controller.running import ok, plan, problem

pytestmark = pytest.mark.usefixtures("slow_sampling")


def ends(box, *numbers):
    return [f"{box}:fab{number}" for number in numbers]


async def test_a_direct_drain_that_parts_or_starves_a_peer_needs_force(tmp_path):
    refusals = {
        "ncp-1-1 would have no link left to ncf-1-1": ends("ncf-1-1", 1, 2, 3, 4),
        "ncf-1-1 would have no link left to ncp-1-1": ends("ncp-1-1", 1, 2, 3, 4),
        "ncp-1-1 would keep as few as 1 of 4 links to ncf-1-1": ends("ncf-1-1", 1, 2, 3),
        "ncp-1-1 would keep 2 of its 8 uplinks": ends("ncp-1-1", 1, 2, 3, 5, 6, 7),
        r"ncp-1-\[1-2\] would have no link left": ["ncf-1-1"],
    }
    async with two_planes(tmp_path) as site:
        for why, targets in refusals.items():
            with pytest.raises(Refused, match=why):
                await drain_on_the_box(site, *targets)
        assert in_service(site, "ncp-1-1") == 8
        allowed = await drain_on_the_box(site, *ends("ncf-1-1", 1, 2))
        assert (allowed["worst_peer"], allowed["worst_peer_ratio"]) == ("ncp-1-1", 0.5)
        site.rack.cut("ncf-1-1:fab3")
        await site.fabric.converged()
        with pytest.raises(Refused, match="no link left"):
            await drain_on_the_box(site, "ncf-1-1:fab4")
        await drain_on_the_box(site, "ncf-1-1:fab4", force=True)
        assert in_service(site, "ncp-1-1") == 4


async def test_the_forecast_counts_a_direct_drain_that_the_far_chip_cannot_see(tmp_path, monkeypatch):
    status = LinkEnd.status
    monkeypatch.setattr(LinkEnd, "status", lambda end: msgspec.structs.replace(status(end), active=None))
    async with two_planes(tmp_path, learning=True) as site:
        await drain_on_the_box(site, *ends("ncp-1-1", 5, 6, 7))
        assert "below min-capacity" in problem(
            await site.api.post("drain", json={"targets": ["ncf-1-1"]}), 409
        )


@both_chips
async def test_undrain_names_a_direct_drain_at_the_far_end_and_does_not_wait_for_it(tmp_path, learning):
    async with two_planes(tmp_path, learning) as site:
        await drain_on_the_box(site, "ncp-1-2:fab2")
        assert ok(await site.api.post("drain", json={"targets": ["ncf-1-1"]}))["isolated"]
        [warning] = ok(await site.api.post("undrain", json={"targets": ["ncf-1-1"]}))["warnings"]
        assert warning.endswith("stay out of service with the drain of ncp-1-2:fab2")
        assert in_service(site, "ncf-1-1") == 7


async def test_a_drain_whose_links_still_carry_cells_is_not_called_isolated(tmp_path, monkeypatch):
    monkeypatch.setattr(drain, "SETTLE_S", 0)
    async with two_planes(tmp_path, drain_s=600) as site:
        outcome = ok(await site.api.post("drain", json={"targets": ["ncp-1-1:fab1"]}))
        assert (outcome["isolated"], in_service(site, "ncp-1-1")) == (False, 8)


async def test_an_intent_that_drains_or_shuts_too_much_draws_the_same_objections(tmp_path):
    async def objections(**sections):
        return await drain.floor_objections(
            site.replica.telemetry, plan(TWO_PLANES), plan(TWO_PLANES | sections)
        )

    async with two_planes(tmp_path) as site:
        assert await objections(drained=["ncf-1-1"]) == []
        assert "cut off" in (await objections(drained=["ncf-1-[1-2]"]))[-1]
        [why] = await objections(ports=[{"select": "ncp-1-1:fab[1-6]", "enabled": False}])
        assert "below min-capacity" in why
