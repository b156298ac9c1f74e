"""Where real syncds, libraries and chips differ from the simplest reading of SAI."""

import random

import pytest
from msgspec.structs import replace

from ddcos.base.errors import Refused
from ddcos.packets import arp
from ddcos.sdk import events
from ddcos.sdk.backends import survey_chip
from ddcos.sdk.chip import Cause, ChipUnavailable
from ddcos.sdk.syncd.features import OPTIONAL
from ddcos.sdk.tables import FabricLink, Table, Write
from ddcos_agent.loop import Agent
from tests.ddcos.sdk.rigs import FABRIC, hear
from tests.ddcos.sdk.syncd.boards import box_config, write_board
from tests.ddcos.sdk.syncd.entries import EVERY_TABLE, fail, heal, host_port, programmed
from tests.ddcos.sdk.test_contract import (
    ID,
    NCF,
    NCP,
    PORT,
    identity,
    in_service,
    outcome,
    program,
)
from tests.lab.hardware.bench import plan
from tests.support import eventually

FAB3 = ["fab3", "fab3+1"]
FBOSS_ONLY = frozenset(kind.attribute(name) for kind, name in OPTIONAL)


def open_ports(syncd):
    return [port for port in syncd.layout.links if syncd.silicon.setting(port, "FABRIC_ISOLATE") != "true"]


async def link_event(chip, link, wanted):
    def match(event):
        return isinstance(event, events.LinkChanged) and event.link == link and wanted(event)

    return next(filter(match, await hear(chip, match)))


async def test_every_lane_of_a_link_is_isolated_or_released_with_it(doubles):
    doubles.lanes = 2
    syncd, chip = await programmed(doubles, [identity(NCP), in_service(2)])
    assert open_ports(syncd) == FAB3
    await program(chip, [Write(Table.FABRIC_LINKS, 2, FabricLink())])
    assert open_ports(syncd) == []


async def test_one_dark_lane_darkens_its_link(doubles):
    doubles.lanes = 2
    _, chip = await programmed(doubles, [identity(NCP)])
    await program(await doubles.open(NCF), [identity(NCF)])
    assert (await link_event(chip, 2, lambda event: event.peer)).peer == events.LinkPeer(ID[NCF], 2)
    doubles.cabling.cut(f"{NCP}:fab3+1")
    await link_event(chip, 2, lambda event: not event.carrier)


async def test_a_links_counters_are_those_of_all_its_lanes(doubles):
    doubles.lanes = 2
    syncd, chip = await programmed(doubles, [identity(NCP)])
    await chip.counters()
    for port in FAB3:
        syncd.count(syncd.core.library.ports[port], "SAI_PORT_STAT_IF_IN_FABRIC_DATA_UNITS", 5)
    await syncd.flush()
    assert (await chip.counters()).links[2].in_cells == 10


async def test_fabric_ports_that_the_board_file_lacks_stay_isolated_and_are_named(doubles):
    doubles.lanes = 2
    syncd = await doubles.start(NCP)
    write_board(doubles.folder / f"{NCP}.yaml", ports=4, lanes=1)
    chip = await doubles.open(NCP)
    await program(chip, [identity(NCP), in_service(2)])
    key = syncd.core.library.ports["fab9+1"]
    await syncd.intrude(f"SAI_OBJECT_TYPE_PORT:{key}", ["SAI_PORT_ATTR_FABRIC_ISOLATE", "false"], "Sset")
    assert (await chip.read_back()).identity == {}
    await program(chip, [identity(NCP)])
    assert open_ports(syncd) == ["fab3"]
    await program(await doubles.open(NCF), [identity(NCF)])
    await link_event(chip, 2, lambda event: event.carrier)
    assert "fabric lane 257 and 19 more" in (await chip.describe()).missing[0]
    await chip.close()
    found = {line.subject: line.verdict for line in await survey_chip(doubles.url(NCP))}
    assert found["fabric lanes not in the board file"] == "missing"


@pytest.mark.parametrize("release", [202311, 202411])
async def test_an_older_syncd_is_sent_nothing_whatever_the_board_file_says(doubles, release):
    syncd = await doubles.start(NCP, release=release)
    with pytest.raises(ChipUnavailable, match="older than SONiC 202505"):
        await doubles.open(NCP)
    assert not syncd.core.ops


async def test_a_refused_switch_gives_its_cause_and_is_created_once_the_board_is_right(doubles):
    syncd = await doubles.start(NCP, hardware_info="07:00.0")
    chip = await doubles.open(NCP)
    for _ in range(2):
        details = {failure.detail for failure in await chip.apply(EVERY_TABLE)}
        assert len(details) == 1 and "would not create the switch: SAI_STATUS_FAILURE" in details.pop()
    write_board(doubles.folder / f"{NCP}.yaml", ports=4, hardware_info="07:00.0")
    await program(await doubles.open(NCP), EVERY_TABLE)
    assert syncd.silicon.switch_id == "0"


async def test_a_port_is_not_removed_for_a_breakout_that_is_refused(doubles):
    syncd, chip = await programmed(doubles)
    before, half = syncd.writes, replace(PORT, name="eth1/1", channels=2, speed_gbps=100)
    failures = await chip.apply([Write(Table.PORTS, "eth1", None), Write(Table.PORTS, "eth1/1", half)])
    assert ([each.cause for each in failures], syncd.writes) == ([Cause.NEEDS_RESTART] * 2, before)


async def test_a_configuration_that_is_refused_costs_the_chip_no_write(doubles):
    syncd, config = await doubles.start(NCP, ports=None), box_config(FABRIC, NCP)
    agent = Agent(await doubles.open(NCP, poll_s=600), random.Random(1))
    await agent.start(config)
    await eventually(lambda: agent.port_up("eth1") and not agent.busy)
    before = syncd.writes
    ports = [{"select": f"{NCP}:eth1", "breakout": "2x100g"}, {"select": f"{NCP}:eth2", "enabled": False}]
    with pytest.raises(Refused, match="no eth1/1 at 100G"):
        await agent.configure(box_config(plan(ncps=2, ports=ports), NCP))
    await agent.configure(config)
    agent.stop()
    assert syncd.writes == before


async def test_no_port_comes_up_in_the_default_vlan(doubles):
    syncd = await doubles.start(NCP)
    chip, red = await doubles.open(NCP), host_port(2, vrf="red")
    fail(syncd, "remove", "VLAN_MEMBER")
    *_, failure, _ = await chip.apply([*EVERY_TABLE[:4], *red])
    assert "default VLAN" in failure.detail and syncd.silicon.setting("eth2", "ADMIN_STATE") is None
    heal(syncd)
    await program(chip, red)
    syncd.silicon.receive("eth2", arp.request("02:00:00:00:00:01", "10.0.2.1", "10.0.2.0"))
    assert (syncd.silicon.setting("eth1", "ADMIN_STATE"), syncd.silicon.sent["eth1"]) == ("true", [])
    assert len(syncd.core.library.by_type["BRIDGE_PORT"]) == 1


@pytest.mark.parametrize(
    ("claims", "board"), [(False, {}), (True, {}), (True, {"system-ports": "added"})], ids=str
)
async def test_a_library_without_fbosss_attributes_brings_ports_up_and_says_so(
    doubles, claims, board, caplog
):
    syncd, chip = await programmed(doubles, lacks=FBOSS_ONLY, claims_everything=claims, board=board)
    [curve] = syncd.core.library.of_type("WRED").values()
    assert (syncd.silicon.setting("eth1", "ADMIN_STATE"), curve.keys() >= {"GREEN_MIN_THRESHOLD"}) == (
        "true",
        True,
    )
    before, chip = syncd.writes, await doubles.open(NCP)
    assert (await chip.read_back(), syncd.writes) == (outcome(EVERY_TABLE), before)
    assert all(f"lacks {feature}," in caplog.text for feature in OPTIONAL.values())
    missed = [text.partition(",")[0].split()[-1] for text in (await chip.describe()).missing]
    assert missed == ["pfc-watchdog", "pfc-storm-reports", "voq-map"]


async def test_a_chip_that_cannot_be_isolated_is_drained_by_its_links(doubles):
    writes = [identity(NCP), in_service(2)]
    syncd, chip = await programmed(doubles, writes, lacks=FBOSS_ONLY)
    drained = Write(Table.IDENTITY, 0, replace(identity(NCP).value, isolated=True))
    await program(chip, [drained])
    assert (open_ports(syncd), await chip.read_back()) == ([], outcome([*writes, drained]))
    await program(chip, [identity(NCP)])
    assert open_ports(syncd) == ["fab3"]
