"""The capacity floor when the far end has links out of service, judged by the chips."""

import asyncio

import msgspec
import pytest

from ddcos_lab.hardware.fabric.links import LinkEnd
from tests.agent.core.scenarios import Converged, both_modes, fabric, on_virtual_time

NCP = "ncp-1-1"
LOW = ("low-capacity", NCP)


def carrying(world, box=NCP):
    return world.rack.chips[box].in_service.bit_count()


async def spoil(world, numbers, box=NCP):
    for number in numbers:
        world.rack.set_ber(f"{box}:fab{number}", 1e-6)
    await asyncio.sleep(10)


async def drain_the_ncf(world):
    await world.drain("ncf-1-1")


async def drain_the_far_ends(world):
    for number in range(1, 11):
        await world.drain(f"ncf-1-1:fab{number}")


async def deafen_the_far_ends(world):
    for number in range(1, 11):
        world.rack.fail_one_way(f"{NCP}:fab{number}")


@both_modes
@pytest.mark.parametrize("errors_first", [False, True])
@pytest.mark.parametrize("lose_a_plane", [drain_the_ncf, drain_the_far_ends, deafen_the_far_ends])
@on_virtual_time
async def test_errors_never_take_an_ncp_below_the_floor(lose_a_plane, errors_first, learning):
    async with Converged(fabric(ncps=2, links=10, floor=0.4), learning=learning) as world:
        await spoil(world, range(11, 17) if errors_first else ())
        await lose_a_plane(world)
        await spoil(world, range(11, 17))
        writes = world.writes()
        await asyncio.sleep(60)
        assert (carrying(world), world.writes()) == (8, writes)
        assert LOW not in world.alarms()


@both_modes
@on_virtual_time
async def test_links_that_are_taken_back_are_those_whose_far_end_is_open(learning):
    async with Converged(fabric(ncps=2, links=10, floor=0.4), learning=learning) as world:
        await spoil(world, [*range(1, 7), *range(11, 17)])
        await drain_the_ncf(world)
        await asyncio.sleep(5)
        assert carrying(world) == 8
        await world.drain("ncf-1-1", False)
        await asyncio.sleep(5)
        assert world.in_service(NCP) == {6, 7, 8, 9, 16, 17, 18, 19}


@both_modes
@on_virtual_time
async def test_low_capacity_follows_the_links_that_carry_cells(learning):
    async with Converged(fabric(ncps=2, links=10, floor=0.6), learning=learning) as world:
        await drain_the_ncf(world)
        await asyncio.sleep(5)
        assert (carrying(world), LOW in world.alarms()) == (10, True)
        await world.drain("ncf-1-1", False)
        await world.converge()
        assert world.alarms() == {}


@both_modes
@on_virtual_time
async def test_an_ncf_keeps_the_floor_on_its_uplinks_while_a_spine_is_drained(learning):
    async with Converged(fabric(pods=2, ncps=2, links=4, spines=2), learning=learning) as world:
        peers = world.fabric.topology.expected_peers("ncf-1-1")
        uplinks = [int(port[3:]) for port, far in peers.items() if far.box == "spine-1-2"]
        await world.drain("spine-1-1")
        await spoil(world, uplinks, "ncf-1-1")
        assert all(world.rack.chips["ncf-1-1"].in_service >> number - 1 & 1 for number in uplinks)


@on_virtual_time
async def test_a_box_whose_chip_cannot_count_its_links_isolates_none_and_says_so():
    status = LinkEnd.status
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LinkEnd, "status", lambda end: msgspec.structs.replace(status(end), active=None))
        async with Converged(fabric(ncps=2, links=10), learning=True) as world:
            await drain_the_ncf(world)
            await spoil(world, range(11, 17))
            assert carrying(world) == 10
            assert "drain it" in world.alarms()["link-errors", f"{NCP}:fab11"].text
