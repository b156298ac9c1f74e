"""A watched fabric whose cages have eight links and two cables, and whose NCFs have two chips."""

import pytest
import pytest_asyncio

from ddcos.fabric.cabling.cables import planned_cables
from ddcos.fabric.loader import parse_fabric
from ddcos.views import optics, ports, tables
from ddcos.views.reading import read_states
from ddcos.views.state import ALARMS, IDENTITY, LINKS, BoxAlarm
from ddcos_agent import service
from ddcos_controller.api.web.link_map import link_map
from ddcos_controller.assurance.cabling import check_cables
from ddcos_controller.telemetry.grouping import group_alarms
from tests.controller.telemetry.rig import watched_fabric
from tests.support import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

PLAN = parse_fabric("""
name: cages
topology:
  ncp: {platform: ncp-18x800g, per-pod: 2, links-per-ncf: 12}
  ncf: {platform: ncf-128x800g, per-pod: 2}
hosts: {ipv4-pool: 10.64.0.0/14}
ports:
  - {select: "ncp-1-2:eth2", breakout: 8x100g}
""")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(service, "POLL_S", 0.2)
        async with watched_fabric(tmp_path_factory.mktemp("cages"), PLAN) as lab:
            yield lab


@pytest_asyncio.fixture(loop_scope="module")
async def lab(shared):
    await eventually(lambda: shared.telemetry.view.links_up == 48 and not shared.alarms)
    return shared


async def only_alarm(lab, links_out, kind, resource):
    await eventually(
        lambda: len(lab.telemetry.view.outages) == links_out and lab.alarms == [(kind, resource)]
    )
    return lab.telemetry.alarms()[0]


async def test_alarms_of_which_only_a_part_has_come_are_passed_over(lab):
    alarms = lab.telemetry.view.live["ncp-1-1"].alarms
    halves = {("link-down", f"ncp-1-1:fab1.{lane}"): BoxAlarm("no carrier", "ncf-1-1") for lane in (1, 2)}
    alarms.update(halves)
    try:
        assert group_alarms(lab.telemetry.view, {}) == []
    finally:
        for key in halves:
            del alarms[key]


async def test_one_dark_lane_takes_out_one_link(lab):
    lab.rack.cut("ncp-1-1:fab3.3")
    await only_alarm(lab, 1, "link-down", "ncp-1-1:fab3.3")
    assert lab.telemetry.view.cables == {"up": 11, "degraded": 1}
    [bundle] = link_map(lab.telemetry.view, 0).bundles
    assert [(each.index, each.lower_port, each.partial) for each in bundle.out] == [(1, "fab3.3", True)]
    lab.rack.mend("ncp-1-1:fab3.3")


async def test_a_pulled_cable_is_one_alarm(lab):
    lab.rack.cut("ncp-1-2:fab2/2")
    alarm = await only_alarm(lab, 4, "link-down", "ncp-1-2:fab2/2")
    assert alarm.text == "ncp-1-2:fab2/2 to ncf-1-2:fab2/2: no carrier"
    assert ("lost-capacity", "ncp-1-2:fab2/2") in await lab.causes("ncp-1-2")
    lab.rack.mend("ncp-1-2:fab2/2")


async def test_a_failed_optic_with_cables_to_two_boxes_is_one_alarm(lab):
    lab.rack.cut("ncf-1-1:fab2")
    alarm = await only_alarm(lab, 8, "link-down", "ncf-1-1:fab2")
    assert alarm.affects == ["ncp-1-1:fab2/1", "ncp-1-2:fab1/1"]
    lab.rack.mend("ncf-1-1:fab2")


async def test_exchanged_plugs_are_one_alarm(lab):
    lab.rack.swap("ncp-1-1:fab1/2", "ncp-1-1:fab3/2")
    await eventually(lambda: len(lab.telemetry.view.outages) == 8 and len(lab.alarms) == 1)
    [alarm] = lab.telemetry.alarms()
    assert alarm.kind == "miscabled" and "." not in alarm.resource
    lab.rack.swap("ncp-1-1:fab1/2", "ncp-1-1:fab3/2")


async def test_a_fading_laser_is_named_with_its_serial_before_a_cell_is_lost(lab):
    serial = f"{lab.rack.boxes['ncf-1-2'].serial}-fab1"
    lab.rack.age("ncf-1-2:fab1.3", 4)
    await only_alarm(lab, 0, "optic-degrading", "ncp-1-1:fab2.7")
    await eventually(lambda: f"{serial} in ncf-1-2:fab1: its laser" in lab.telemetry.alarms()[0].text)
    await eventually(lambda: "; at the far end it receives 4 dB less" in lab.telemetry.alarms()[0].text)
    assert lab.telemetry.alarms()[0].text.count("optic") == 1
    assert ("failing-optic", "ncp-1-1:fab2.7") in await lab.causes("ncp-1-1")
    rows = (await optics.optics(lab.source("ncp-1-1"))).items
    assert [(row.lane, row.rx_dbm, row.best_rx_dbm) for row in rows if row.fault] == [("fab2.7", -5.5, -1.5)]
    assert lab.rack.boxes["ncp-1-1"].port("fab2.7")[0].crc_errors == 0
    lab.rack.mend("ncp-1-1:fab2.7")


async def test_a_fading_optic_with_cables_to_two_boxes_is_one_alarm(lab):
    lab.rack.age("ncp-1-2:fab2", 3)
    await only_alarm(lab, 0, "optic-degrading", "ncp-1-2:fab2")
    lab.rack.mend("ncp-1-2:fab2")


async def test_a_hosts_fading_laser_is_named_at_its_port(lab):
    lab.rack.age("ncp-1-1:eth3", 3)
    alarm = await only_alarm(lab, 0, "optic-degrading", "ncp-1-1:eth3")
    assert "3 dB less light" in alarm.text
    lab.rack.mend("ncp-1-1:eth3")


async def test_an_optics_light_is_that_of_the_lanes_in_question(lab):
    lab.rack.cut("ncf-1-1:fab1/2")
    lab.rack.age("ncp-1-1:fab1/1", 3)
    await eventually(lambda: ("optic-degrading", "ncp-1-1:fab1/1") in lab.alarms)
    found = (await lab.diagnose("ncp-1-1")).findings
    said = [line for each in found for line in each.evidence if "optic at ncf-1-1:fab1/1" in line]
    assert said and all(line.endswith("now receives -4.5 dBm.") for line in said)
    lab.rack.mend("ncp-1-1:fab1")


async def test_a_failed_optic_of_eight_host_ports_is_one_alarm(lab):
    channels = [f"ncp-1-2:eth2/{n}" for n in range(1, 9)]
    for end in channels:
        lab.rack.cut(end)
    alarm = await only_alarm(lab, 0, "host-port-down", channels[0])
    assert alarm.text.startswith("ncp-1-2:eth2 has no carrier on any of its 8 host ports")
    lab.rack.mend(channels[0])
    await eventually(lambda: len(lab.alarms) == 7)
    for end in channels:
        lab.rack.mend(end)


@pytest.mark.parametrize(("box", "chips"), [("ncf-1-2", [1, 2]), ("ncp-1-2", [1])])
async def test_a_box_that_has_lost_every_chip_is_not_blamed_on_its_cables(lab, box, chips):
    for chip in chips:
        lab.rack.power_off(box, chip)
    await eventually(lambda: [kind for kind, _ in lab.alarms] == ["chip-lost"] * len(chips))
    read = await read_states(lab.telemetry.connect, PLAN.boxes, *IDENTITY, *ALARMS, *LINKS)
    check = check_cables(PLAN, planned_cables(PLAN), read)
    for chip in chips:
        lab.rack.power_on(box, chip)
    assert [each.fix for each in check.findings] == [
        f"bring up {chip}, then check again" for chip in PLAN.boxes[box].chips
    ]
    assert (check.fabric.wrong, check.fabric.unknown) == (0, 6)


async def test_a_dead_chip_is_one_alarm_and_cells_avoid_it(lab):
    lab.rack.power_off("ncf-1-2", 2)
    await only_alarm(lab, 12, "chip-lost", "ncf-1-2:chip2")
    assert lab.telemetry.view.chips_up == 5
    verdict = await lab.verify()
    assert verdict.verdict == "ok" and "used by no path: ncf-1-2:chip2" in verdict.notes[0]
    rows = (await ports.links(lab.source("ncf-1-2"))).items
    assert {(row.chip, row.state) for row in rows} == {(1, "up"), (2, "unknown")}
    [spray] = (await tables.reachability(lab.source("ncp-1-1"))).items
    assert spray.ports == ["fab1", "fab2/1", "fab2.5", "fab2.6", "fab3.1", "fab3.2", "fab3.5", "fab3.6"]
    lab.rack.power_on("ncf-1-2", 2)


async def test_a_dead_chip_does_not_split_the_alarm_of_an_optic(lab):
    lab.rack.cut("ncp-1-2:fab2")
    lab.rack.power_off("ncf-1-2", 1)
    await eventually(
        lambda: (
            len(lab.telemetry.view.outages) == 18
            and sorted(lab.alarms) == [("chip-lost", "ncf-1-2:chip1"), ("link-down", "ncp-1-2:fab2")]
        )
    )
    lab.rack.power_on("ncf-1-2", 1)
    lab.rack.mend("ncp-1-2:fab2")


async def test_a_chips_name_stands_for_its_links(lab):
    ends = PLAN.names.ends(["ncf-1-2:chip2"])
    assert [end.port for end in ends[:4]] == ["fab1.3", "fab1.4", "fab1.7", "fab1.8"] and len(ends) == 12


async def test_no_path_crosses_between_the_chips_of_a_box(lab):
    def links(ncp, *chips):
        peers = PLAN.topology.expected_peers(ncp).items()
        return [f"{ncp}:{port}" for port, far in peers if PLAN.topology.chip_of(far).name not in chips]

    ends = links("ncp-1-1", "ncf-1-1:chip1") + links("ncp-1-2", "ncf-1-1:chip2")
    for end in ends:
        lab.rack.cut(end)
    assert ["no path is in service" in each.text for each in (await lab.verify()).findings] == [True]
    for end in ends:
        lab.rack.mend(end)


async def test_a_lost_ncf_is_one_alarm(lab):
    await lab.power_off("ncf-1-1")
    await only_alarm(lab, 24, "box-down", "ncf-1-1")
