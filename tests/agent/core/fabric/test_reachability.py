import asyncio
import itertools
import random

import pytest

from ddcos.fabric.loader import load_fabric
from tests.agent.core.scenarios import Converged, both_modes, fabric, on_virtual_time
from tests.support import EXAMPLES


@both_modes
@pytest.mark.parametrize("example", ["small", "two-stage"])
@on_virtual_time
async def test_fabric_programs_itself_from_cold_and_forwards(example, learning):
    plan = load_fabric(EXAMPLES / f"{example}.yaml")
    async with Converged(plan, learning=learning) as world:
        for ncp in plan.topology.ncps:
            assert sum(map(len, world.tables(ncp.name).system_ports.values())) == plan.host_port_count
        assert await world.reaches(destination=f"{plan.topology.ncps[-1].name}:eth36", size=4000)
        assert world.alarms() == {}
        assert {view.state.value for view in world.agents["ncp-1-1"].links()} == {"up"}


@pytest.mark.parametrize("seed", range(4))
@on_virtual_time
async def test_any_cuts_and_power_offs_give_the_oracles_tables_and_mending_undoes_them(seed):
    dice, plan = random.Random(seed), fabric(pods=2, ncfs=3, links=2, spines=2)
    async with Converged(plan, seed) as world:
        before = {box: world.tables(box).copy() for box in plan.boxes}
        cuts = [cable.lower for cable in plan.topology.cables() if dice.random() < 0.25]
        dead = dice.sample([name for name in plan.boxes if not name.startswith("ncp")], 2)
        for end in cuts:
            world.rack.cut(end)
        for box in dead:
            await world.power_off(box)
        await world.converge()
        assert await world.reaches(destination="ncp-2-1:eth1") == bool(world.sprays("ncp-1-1", "ncp-2-1"))
        for end in cuts:
            world.rack.mend(end)
        for box in dead:
            await world.power_on(box)
        await world.converge()
        assert {box: world.tables(box) for box in plan.boxes} == before


@on_virtual_time
async def test_cut_link_leaves_every_spray_set_within_a_millisecond():
    async with Converged(fabric(ncfs=4, links=1)) as world:
        world.rack.cut("ncp-1-2:fab3")
        await asyncio.sleep(0.001)
        assert world.sprays("ncp-1-1", "ncp-1-2") == {0, 1, 3}
        assert world.sprays("ncp-1-1", "ncp-1-3") == {0, 1, 2, 3}


@on_virtual_time
async def test_with_8_of_20_links_cut_the_others_send_over_12():
    async with Converged(load_fabric(EXAMPLES / "small.yaml")) as world:
        for link in range(5, 13):
            world.rack.cut(f"ncp-1-1:fab{link}")
        await world.converge()
        for sender in ("ncp-1-2", "ncp-1-3", "ncp-1-4"):
            assert world.sprays(sender, "ncp-1-1") == {*range(12), *range(20, 40)}


@on_virtual_time
async def test_uplink_cuts_are_balanced_over_a_pod_of_48_ncps():
    """The first pod is one of six-pods.yaml; one far NCP stands for the other pods."""
    plan = load_fabric(EXAMPLES / "six-pods.yaml")
    pod = [f"ncp-1-{number}" for number in range(1, 49)]
    async with Converged(plan, only=("ncp-1-", "ncf-1-", "spine-", "ncf-2-", "ncp-2-1$")) as world:
        halved = [f"ncf-1-1:fab{port}" for port in range(49, 97, 2)]
        for end in halved:
            world.rack.cut(end)
        await world.settle()
        assert sum(0 in world.sprays(ncp, "ncp-2-1") for ncp in pod) == 24
        assert all(0 in world.sprays(ncp, "ncp-1-1") for ncp in pod[1:])
        for end in halved:
            world.rack.mend(end)
        for plane in range(1, 40):
            world.rack.cut(f"ncf-1-{plane}:fab49")
        await world.settle()
        counts = [len(world.sprays(ncp, "ncp-2-1")) for ncp in pod]
        assert min(counts) >= 37 and sum(counts) == 48 * 40 - 39


@on_virtual_time
async def test_balancing_never_loses_a_path_that_exists():
    async with Converged(fabric(ncps=4, ncfs=1, links=1, pods=2, spines=1)) as world:
        for port in range(50, 97):
            world.rack.cut(f"ncf-1-1:fab{port}")
        await world.converge()
        for number in range(1, 5):
            assert await world.reaches(f"ncp-1-{number}:eth1", "ncp-2-1:eth1")


@on_virtual_time
async def test_ncps_that_share_no_ncf_are_unreachable_to_each_other_though_both_hear_a_third():
    async with Converged(fabric(links=1)) as world:
        world.rack.cut("ncp-1-1:fab1")
        world.rack.cut("ncp-1-2:fab2")
        await world.converge()
        assert world.sprays("ncp-1-1", "ncp-1-2") == world.sprays("ncp-1-2", "ncp-1-1") == set()
        assert [peer.state.value for peer in world.agents["ncp-1-1"].peers()] == ["stale", "current"]
        assert not await world.reaches()
        assert await world.reaches(destination="ncp-1-3:eth1")


@both_modes
@pytest.mark.parametrize("seed", range(3))
@on_virtual_time
async def test_stalled_lost_and_repeated_messages_end_in_the_same_tables(seed, learning):
    dice, plan = random.Random(seed), fabric(pods=2, ncps=2, links=2, spines=1)
    async with Converged(plan, seed, learning) as world:
        world.rack.interference = lambda *_: [dice.uniform(0, 3) for _ in range(dice.choice([0, 1, 1, 2]))]
        ends = [cable.lower for cable in plan.topology.cables() if cable.lower.link % 24 < 3]
        for _ in range(40):
            dice.choice([world.rack.cut, world.rack.mend])(dice.choice([*ends, "ncp-1-1:eth2"]))
            if dice.random() < 0.2:
                await world.restart(dice.choice(list(plan.boxes)))
            await asyncio.sleep(dice.random())
        world.rack.interference = None
        await asyncio.sleep(70)
        await world.converge()


@on_virtual_time
async def test_lost_advert_is_repaired_by_the_next_keepalive():
    async with Converged(fabric(links=1)) as world:
        world.rack.interference = lambda *_: []
        world.rack.cut("ncp-1-2:fab1")
        await asyncio.sleep(0.01)
        world.rack.interference = None
        assert world.sprays("ncp-1-1", "ncp-1-2") == {0, 1}
        await asyncio.sleep(10)
        assert world.sprays("ncp-1-1", "ncp-1-2") == {1}


@on_virtual_time
async def test_gains_are_written_at_most_once_a_second():
    async with Converged(fabric(ncfs=1, links=20)) as world:
        for link in range(2, 21):
            world.rack.cut(f"ncp-1-2:fab{link}")
        await world.converge()
        times = []
        world.agents["ncp-1-1"].listen(lambda changes: changes.reachability and times.append(world.now))
        for link in range(2, 21):
            world.rack.mend(f"ncp-1-2:fab{link}")
            await asyncio.sleep(0.2)
        await world.converge()
        assert len(times) > 2 and all(later - earlier > 0.999 for earlier, later in itertools.pairwise(times))


@on_virtual_time
async def test_settled_fabric_sends_one_keepalive_per_peer_and_one_digest_per_peer():
    async with Converged(fabric()) as world:
        writes, messages = world.writes(), world.rack.messages.copy()
        await asyncio.sleep(600)
        sent = world.rack.messages - messages
        assert (sent["link"], sent["inband"]) == (60 * 2 * 3 * 2, 10 * 3 * 2)
        assert world.writes() == writes and not any(agent.busy for agent in world.agents.values())
