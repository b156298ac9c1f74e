"""On chips that learn reachability, NCPs find and isolate what loses cells out of their sight."""

import asyncio

from ddcos_lab.hardware.faults import Grey
from tests.lab.chaos.scenario import alarms, converged, cut, delivered, links, scenario

LEARNING = ["learning"]
FOUND_S = 25


def out(world, box):
    """The numbers of a box's links that its chip isolates."""
    entries = world.rack.chips[box].tables.fabric_links
    return [link + 1 for link in range(40) if link not in entries]


def everywhere(world):
    return {box.name: links for box in world.fabric.topology.ncps if (links := out(world, box.name))}


@scenario(modes=LEARNING)
async def test_a_link_whose_errors_only_the_ncf_sees_is_isolated_alone(world):
    world.rack.set_ber("ncp-1-2:fab27", 1e-3, one_way=True)
    await asyncio.sleep(FOUND_S)
    assert everywhere(world) == {"ncp-1-2": [27]}
    assert [alarm.resource for alarm in alarms(world, "cells-lost")] == ["ncp-1-2:fab27"]
    assert await delivered(world, "ncp-1-2:eth1", "ncp-1-1:eth1") == 40


@scenario(modes=LEARNING)
async def test_a_link_returns_once_it_loses_nothing(world):
    world.rack.set_silent_loss("ncp-1-2:fab3", 0.5)
    await asyncio.sleep(FOUND_S)
    assert everywhere(world) == {"ncp-1-2": [3]}
    world.rack.set_silent_loss("ncp-1-2:fab3", 0)
    await converged(world, 40)
    assert alarms(world, "cells-lost") == []


@scenario(modes=LEARNING)
async def test_every_ncp_avoids_one_of_two_ncfs_that_loses_cells_while_its_agent_is_gone(world):
    await world.stop_agent("ncf-1-2")
    world.rack.chips["ncf-1-2"].faults.grey = Grey(drop=0.1)
    await asyncio.sleep(FOUND_S)
    assert everywhere(world) == {f"ncp-1-{n}": list(range(21, 41)) for n in range(1, 5)}
    assert await delivered(world, "ncp-1-3:eth1", "ncp-1-4:eth1") == 40


@scenario(modes=LEARNING)
async def test_a_lossy_plane_is_taken_back_when_it_becomes_the_only_way_to_an_ncp(world):
    world.rack.set_silent_loss("ncf-1-2", 0.02)
    await asyncio.sleep(FOUND_S)
    assert out(world, "ncp-1-1") == list(range(21, 41))
    cut(world, links("ncp-1-4", range(1, 21)))
    await asyncio.sleep(2)
    assert await delivered(world, "ncp-1-1:eth1", "ncp-1-4:eth1") > 10


@scenario(modes=LEARNING)
async def test_no_trial_goes_below_the_floor(world):
    cut(world, links("ncp-1-1", range(1, 40, 2)))
    world.rack.set_silent_loss("ncp-1-1:fab2", 0.5)
    for _ in range(10 * FOUND_S):
        await asyncio.sleep(0.1)
        assert world.rack.chips["ncp-1-1"].in_service.bit_count() == 20


@scenario("two-stage", LEARNING)
async def test_a_spine_that_loses_cells_costs_its_plane(world):
    world.rack.set_silent_loss("spine-3-1", 0.3)
    await asyncio.sleep(FOUND_S)
    assert {tuple(numbers) for numbers in everywhere(world).values()} == {tuple(range(21, 31))}
    assert await delivered(world, "ncp-1-3:eth1", "ncp-2-4:eth1") == 40


@scenario(modes=LEARNING)
async def test_absent_agents_and_dead_boxes_start_no_trial(world):
    await world.stop_agent("ncp-1-2")
    await world.power_off("ncp-1-3")
    await asyncio.sleep(5)
    links_before = [agent.links() for agent in world.agents.values()]
    await asyncio.sleep(60)
    assert [agent.links() for agent in world.agents.values()] == links_before


@scenario(modes=LEARNING)
async def test_an_ncp_does_without_one_of_two_planes_whose_links_all_have_errors(world):
    for end in links("ncp-1-2", range(21, 41)):
        world.rack.set_ber(end, 1e-4)
    await asyncio.sleep(FOUND_S)
    assert everywhere(world) == {"ncp-1-2": list(range(21, 41))}
    assert await delivered(world, "ncp-1-2:eth1", "ncp-1-1:eth1") == 40


@scenario(modes=LEARNING)
async def test_two_ncps_with_one_id_and_a_plane_each_are_named_until_one_leaves(world):
    await world.power_off("ncp-1-4")
    for number in range(21, 41):
        world.rack.swap(f"ncp-1-1:fab{number}", f"ncp-1-4:fab{number}")
    cut(world, links("ncp-1-4", range(1, 21)) + links("ncp-1-1", range(21, 41)))
    world.configs["ncp-1-4"] = world.configs["ncp-1-1"]
    await world.power_on("ncp-1-4")
    await asyncio.sleep(90)
    assert {alarm.resource for alarm in alarms(world, "duplicate-id")} == {"ncp-1-1"}
    await world.power_off("ncp-1-4")
    await asyncio.sleep(150)
    assert alarms(world, "duplicate-id") == []
