import asyncio
import dataclasses
import itertools
import random

import msgspec
import pytest

from ddcos.platform.ids import Slot
from ddcos_agent.core.config import FabricKey
from ddcos_lab.hardware.faults import Grey
from tests.agent.core.scenarios import Converged, both_modes, fabric, on_virtual_time

ALL = set(range(8))


def state(world, box, link):
    return world.agents[box].link(link).state.value


@both_modes
@pytest.mark.parametrize(
    ("action", "ends", "words"),
    [
        ("swap", ("ncp-1-1:fab1", "ncp-1-1:fab5"), "cabled to ncf-1-2:fab1; it should go to ncf-1-1:fab1"),
        ("plug", ("ncp-1-1:fab1", "ncp-1-1:fab5"), "looped back to ncp-1-1:fab5"),
        ("plug", ("ncp-1-1:fab1", "ncp-1-2:fab5"), "NCP to NCP, to ncp-1-2:fab5"),
    ],
    ids=["swapped", "looped", "ncp-to-ncp"],
)
@on_virtual_time
async def test_wrong_cable_carries_no_data_and_its_alarm_names_both_ends(action, ends, words, learning):
    async with Converged(fabric(), learning=learning) as world:
        getattr(world.rack, action)(*ends)
        await asyncio.sleep(0.001)
        assert 0 not in world.in_service("ncp-1-1")
        await world.converge()
        alarm = world.alarms()["miscabled", "ncp-1-1:fab1"]
        assert words in alarm.text and "ncp-1-1:fab1" in alarm.text
        assert f"{alarm.far_box}:{alarm.far_port}" == world.rack.far_end("ncp-1-1:fab1")
        assert await world.reaches()
        for cable in world.fabric.topology.cables():
            if world.rack.far_end(cable.lower) != str(cable.upper):
                world.rack.plug(*cable)
        await world.converge()
        assert world.alarms() == {}


@both_modes
@on_virtual_time
async def test_replacement_with_a_running_boxs_id_carries_no_data_and_disturbs_nobody(learning):
    async with Converged(fabric(), learning=learning) as world:
        await world.power_off("ncp-1-3")
        await world.converge()
        established = world.tables("ncp-1-1").copy()
        world.configs["ncp-1-3"] = world.configs["ncp-1-2"]
        await world.power_on("ncp-1-3")
        await asyncio.sleep(30)
        assert world.in_service("ncp-1-3") == set() and world.tables("ncp-1-1") == established
        assert (
            "second ncp-1-2:fab1, which is also on fab5"
            in world.alarms()["duplicate-id", "ncf-1-1:fab9"].text
        )
        assert await world.reaches()


@on_virtual_time
async def test_twin_on_one_of_the_established_boxs_own_cables_carries_no_data():
    plan = fabric()
    async with Converged(plan) as world:
        world.rack.add_box("twin", plan.boxes["ncp-1-2"].platform)
        world.configs["twin"] = world.configs["ncp-1-2"]
        world.rack.plug("twin:fab1", "ncf-1-1:fab5")
        await world.start_agent("twin")
        await asyncio.sleep(30)
        assert world.in_service("twin") == set() and world.in_service("ncp-1-2") == ALL - {0}
        assert ("duplicate-id", "ncf-1-1:fab5") in world.alarms()
        assert await world.reaches()


@both_modes
@on_virtual_time
async def test_box_with_another_fabrics_key_carries_no_host_data_and_is_named(learning):
    async with Converged(fabric(), learning=learning, only=("ncf", "ncp-1-1", "ncp-1-3")) as world:
        keys = world.configs["ncp-1-2"].keys
        await world.reconfigure("ncp-1-2", keys=(FabricKey(keys[0].id, b"another fabric's"),))
        await world.start_agent("ncp-1-2")
        await asyncio.sleep(15)
        assert not await world.reaches() and await world.reaches(destination="ncp-1-3:eth1")
        alarm = world.alarms()["wrong-key", "ncp-1-1" if learning else "ncf-1-1:fab5"]
        assert alarm.far_box == "ncp-1-2" and alarm.resource in alarm.text and "ncp-1-2" in alarm.text
        assert learning or world.in_service("ncp-1-2") == set()
        await world.reconfigure("ncp-1-2", keys=keys)
        await world.converge()
        assert await world.reaches() and world.alarms() == {}


@on_virtual_time
async def test_running_box_given_a_wrong_key_is_isolated_by_its_peers():
    async with Converged(fabric()) as world:
        await world.reconfigure(
            "ncp-1-2", keys=(FabricKey(9, b"another fabric's"), *world.configs["ncp-1-2"].keys)
        )
        await asyncio.sleep(5)
        assert world.in_service("ncp-1-2") == set()
        assert [state(world, "ncf-1-1", link) for link in range(4, 8)] == ["miscabled"] * 4


@both_modes
@on_virtual_time
async def test_key_is_rotated_without_a_write_or_a_refusal(learning):
    async with Converged(fabric(), learning=learning) as world:
        old, new, writes = world.configs["ncp-1-1"].keys[0], FabricKey(7, b"the next key"), world.writes()
        for keys in ((old, new), (new, old), (new,)):
            for box in world.configs:
                await world.reconfigure(box, keys=keys)
                await asyncio.sleep(3)
        await asyncio.sleep(200)
        assert world.writes() == writes and world.alarms() == {}
        assert not any(agent.counters().refusals for agent in world.agents.values())


@both_modes
@pytest.mark.parametrize("sender", ["ncp-1-1:fab1", "ncf-1-1:fab1"])
@on_virtual_time
async def test_one_way_link_is_dropped_by_both_ends(sender, learning):
    async with Converged(fabric(), learning=learning) as world:
        world.rack.fail_one_way(sender)
        await world.converge()
        assert world.in_service("ncp-1-1") == ALL - {0} and await world.reaches(size=4000)
        assert ("link-one-way", world.rack.far_end(sender)) in world.alarms()
        assert learning or ("link-one-way", sender) in world.alarms()


@on_virtual_time
async def test_deaf_box_gets_no_healthy_box_declared_dead_and_causes_no_updates():
    async with Converged(fabric()) as world:
        for link in range(1, 9):
            world.rack.fail_one_way(world.rack.far_end(f"ncp-1-3:fab{link}"))
        await asyncio.sleep(200)
        writes = world.writes()
        await asyncio.sleep(200)
        assert world.writes() == writes and world.problems() == [] and await world.reaches()


@both_modes
@pytest.mark.parametrize("period_s", [0.001, 0.19, 0.2, 0.21, 0.99, 1, 1.01, 9.9, 10, 10.1])
@on_virtual_time
async def test_flapping_link_is_damped_and_finally_returns(period_s, learning):
    async with Converged(fabric(ncps=2, links=2), learning=learning) as world:
        returns = []
        world.agents["ncp-1-1"].listen(lambda _: returns.append(state(world, "ncp-1-1", 0) == "up"))
        for _ in range(20):
            world.rack.cut("ncp-1-1:fab1")
            await asyncio.sleep(0.0005)
            assert 0 not in world.sprays("ncp-1-1", "ncp-1-2")
            world.rack.mend("ncp-1-1:fab1")
            await asyncio.sleep(period_s)
        assert sum(up and not was for was, up in itertools.pairwise(returns)) <= (20 if period_s > 9 else 2)
        await asyncio.sleep(17)
        assert world.in_service("ncp-1-1") == {0, 1, 2, 3} and world.problems() == []
        history = world.agents["ncp-1-1"].link(0).history
        assert len(history) <= 12 and [each.state.value for each in history[-2:]] == ["damped", "up"]


@both_modes
@on_virtual_time
async def test_link_with_errors_is_isolated_in_seconds_and_returns_after_a_clean_soak(learning):
    async with Converged(fabric(), learning=learning) as world:
        await asyncio.sleep(5)
        world.rack.set_ber("ncp-1-1:fab1", 1e-6)
        await asyncio.sleep(3)
        assert world.in_service("ncp-1-1") == ALL - {0} and state(world, "ncp-1-1", 0) == "errors"
        assert world.alarms()["link-errors", "ncp-1-1:fab1"].far_box == "ncf-1-1"
        writes = world.writes()
        for box in ("ncp-1-1", "ncf-1-1"):
            await world.restart(box)
            await asyncio.sleep(30)
        assert world.writes() == writes
        world.rack.set_ber("ncp-1-1:fab1", 0)
        await asyncio.sleep(8)
        assert world.in_service("ncp-1-1") == ALL - {0}
        await world.converge()
        assert world.in_service("ncp-1-1") == ALL and world.alarms() == {}


@on_virtual_time
async def test_errors_that_only_the_ncf_sees_are_acted_on_by_the_ncp():
    async with Converged(fabric()) as world:
        await asyncio.sleep(5)
        for _ in range(3):
            world.rack.chips["ncf-1-1"].links[0].note_errors(bad_cells=1000)
            await asyncio.sleep(1.01)
        assert (
            0 not in world.tables("ncp-1-1").fabric_links
            and not world.tables("ncf-1-1").fabric_links[0].isolated
        )


@both_modes
@on_virtual_time
async def test_automatic_isolation_stops_at_min_capacity_and_gives_links_back_when_others_fail(learning):
    async with Converged(fabric(floor=0.7), learning=learning) as world:
        for link in (1, 2, 5, 6):
            world.rack.set_ber(f"ncp-1-1:fab{link}", 1e-6)
        await asyncio.sleep(10)
        assert len(world.in_service("ncp-1-1")) == 6
        world.rack.cut("ncp-1-1:fab8")
        await asyncio.sleep(2)
        assert len(world.in_service("ncp-1-1")) == 6
        assert sum("cannot spare" in alarm.text for alarm in world.alarms("ncp-1-1").values()) == 3


@both_modes
@on_virtual_time
async def test_two_ncps_never_isolate_their_last_common_path(learning):
    async with Converged(fabric(links=1, floor=0.1), learning=learning) as world:
        world.rack.set_ber("ncp-1-1:fab1", 1e-6)
        world.rack.set_ber("ncp-1-2:fab2", 1e-6)
        await asyncio.sleep(30)
        writes = world.writes()
        for _ in range(60):
            await asyncio.sleep(1)
            assert world.sprays("ncp-1-1", "ncp-1-2") and world.sprays("ncp-1-2", "ncp-1-1")
        assert world.writes() == writes


@on_virtual_time
async def test_grey_ncf_that_corrupts_cells_is_named_and_isolated():
    async with Converged(fabric(ncfs=4, links=1)) as world:
        await asyncio.sleep(5)
        world.rack.chips["ncf-1-2"].faults.grey = Grey(corrupt=0.5)
        assert not await world.steady_ping(4, interval_s=0.005)
        assert 1 not in world.in_service("ncp-1-2")
        assert {alarm.far_box for alarm in world.alarms("ncp-1-1", "ncp-1-2").values()} == {"ncf-1-2"}
        assert await world.reaches(count=50)


@both_modes
@on_virtual_time
async def test_ncf_that_drops_one_destinations_cells_is_named_and_avoided(learning):
    async with Converged(fabric(ncfs=4, links=1), learning=learning) as world:
        await asyncio.sleep(5)
        world.rack.chips["ncf-1-2"].faults.grey = Grey(drop=1, destination=world.switch_id("ncp-1-2"))
        assert not await world.steady_ping(3)
        assert ("cells-discarded", "ncf-1-2") in world.alarms()
        if not learning:
            assert world.in_service("ncf-1-2") == set() and await world.reaches(count=50)
            assert "lost inside the far chip" in world.alarms()["link-errors", "ncp-1-1:fab2"].text
        world.rack.chips["ncf-1-2"].faults.grey = None
        await asyncio.sleep(20)
        assert world.problems() == [] and world.alarms() == {}


@on_virtual_time
async def test_soak_doubles_for_errors_that_return_up_to_a_limit_and_is_forgiven_with_time():
    async def seconds_isolated():
        world.rack.set_ber("ncp-1-1:fab1", 1e-6)
        await asyncio.sleep(3)
        world.rack.set_ber("ncp-1-1:fab1", 0)
        start_s = world.now
        while 0 not in world.in_service("ncp-1-1"):
            await asyncio.sleep(0.5)
        return int(world.now - start_s) // 10 * 10

    async with Converged(fabric(ncps=2)) as world:
        await asyncio.sleep(5)
        assert [await seconds_isolated() for _ in range(6)] == [10, 20, 40, 80, 160, 160]
        await asyncio.sleep(200)
        assert await seconds_isolated() == 10


@both_modes
@on_virtual_time
async def test_start_up_errors_after_three_restarts_lock_no_link_out(learning):
    async with Converged(fabric(), learning=learning) as world:
        for link in range(1, 9):
            world.rack.set_link_up_burst(f"ncp-1-1:fab{link}", 10_000)
        for _ in range(3):
            await world.power_off("ncp-1-1")
            await asyncio.sleep(1)
            await world.power_on("ncp-1-1")
            await world.converge()
            assert world.in_service("ncp-1-1") == ALL and world.alarms() == {}


@on_virtual_time
async def test_low_capacity_alarm_has_hysteresis():
    async with Converged(fabric(links=10)) as world:
        raised = []
        for action, links in ((world.rack.cut, range(1, 12)), (world.rack.mend, range(1, 4))):
            for link in links:
                action(f"ncp-1-1:fab{link}")
                await world.settle()
                raised.append(
                    (len(world.in_service("ncp-1-1")), ("low-capacity", "ncp-1-1") in world.alarms())
                )
        assert raised[-5:] == [(10, False), (9, True), (10, True), (11, True), (12, False)]


@both_modes
@pytest.mark.parametrize("target", ["ncp-2-1:fab1", "ncf-2-1:fab1", "ncf-2-1", "spine-1-1"])
@on_virtual_time
async def test_drain_loses_no_frame_and_survives_a_restart(target, learning):
    async with Converged(fabric(pods=2, ncps=2, links=1, spines=1), learning=learning) as world:
        world.rack.interference = lambda kind, *_: [0.05 if kind == "link" else 0]
        box = target.partition(":")[0]
        pings = world.steady_ping(3, destination="ncp-2-1:eth1")
        await asyncio.sleep(0.21)
        await world.drain(target)
        assert await pings
        await world.converge()
        assert world.sprays("ncp-1-1", "ncp-2-1") == {1} and state(world, box, 0) == "drained"
        assert world.alarms() == {}
        writes = world.writes()
        await world.restart(box)
        await world.converge()
        assert world.writes() == writes
        pings = world.steady_ping(3, destination="ncp-2-1:eth1")
        await world.drain(target, False)
        assert await pings
        await world.converge()
        assert world.sprays("ncp-1-1", "ncp-2-1") == {0, 1}


@on_virtual_time
async def test_blank_box_leaves_its_chip_alone_and_its_peers_say_where_it_is():
    async with Converged(fabric(), only=("ncf", "ncp-1-1", "ncp-1-3")) as world:
        config, world.configs["ncp-1-2"] = world.configs["ncp-1-2"], None
        await world.start_agent("ncp-1-2")
        blank, world.configs["ncp-1-2"] = world.agents["ncp-1-2"], config
        await asyncio.sleep(70)
        assert world.rack.chips["ncp-1-2"].writes == 0 and not blank.busy
        assert blank.link(0).seen.switch_id == world.switch_id("ncf-1-1")
        nameless = [view for view in world.agents["ncf-1-1"].links() if view.state.value == "unidentified"]
        assert [view.link for view in nameless] == [4, 5, 6, 7]
        assert world.alarms()["link-unidentified", "ncf-1-1:fab5"].far_box == "ncp-1-2"
        await blank.configure(
            dataclasses.replace(world.configs["ncp-1-2"], slot=Slot.parse("ncp-1-4"), ports={})
        )
        await blank.configure(world.configs["ncp-1-2"])
        await world.converge()
        assert await world.reaches() and world.alarms() == {}
        await blank.configure(None)
        await asyncio.sleep(0.01)
        assert world.switch_id("ncp-1-2") not in {key.owner for key in world.tables("ncp-1-1").system_ports}
        assert world.tables("ncp-1-2") == type(blank.tables())()


@on_virtual_time
async def test_delayed_and_repeated_greetings_on_a_wide_bundle_draw_a_bounded_number_of_answers():
    async with Converged(fabric(ncps=2, ncfs=1, links=40)) as world:
        dice, before = random.Random(0), world.rack.messages["link"]
        world.rack.interference = lambda *_: [dice.uniform(0, 5) for _ in range(dice.choice([1, 1, 2]))]
        for _ in range(4):
            await world.power_off("ncp-1-1")
            await world.power_on("ncp-1-1")
            for _ in range(5):
                await asyncio.sleep(1)
                assert world.rack.messages["link"] - before < 10_000
        world.rack.interference = None
        await asyncio.sleep(30)
        await world.converge()


@on_virtual_time
async def test_a_change_on_the_host_side_reports_no_link_as_changed():
    async with Converged(fabric()) as world:
        changed = []
        world.agents["ncp-1-1"].listen(lambda changes: changed.append(changes.links))
        ports = dict(world.configs["ncp-1-1"].ports)
        ports["eth9"] = msgspec.structs.replace(ports["eth9"], mtu=1500)
        assert await world.reconfigure("ncp-1-1", ports=ports)
        await world.converge()
        assert set(changed) == {0}


@on_virtual_time
async def test_link_is_planned_again_while_its_peer_reports_trouble_on_another():
    async with Converged(fabric()) as world:
        planned = world.configs["ncp-1-1"].links
        unplanned = {**planned, 0: dataclasses.replace(planned[0], expected=None)}
        await world.reconfigure("ncp-1-1", links=unplanned)
        world.rack.cut("ncp-1-1:fab2")
        await world.settle()
        assert await world.reconfigure("ncp-1-1", links=planned)
        await world.settle()
        assert [state(world, "ncp-1-1", link) for link in (0, 1)] == ["up", "down"]
