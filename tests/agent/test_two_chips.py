"""Real agents on boxes whose cages hold eight links, and whose NCFs hold two chips."""

import pytest

from ddcos.base.errors import BadInput
from ddcos.config import DataError, Notification
from ddcos.events import EventKind
from ddcos.fabric.loader import parse_fabric
from ddcos.sdk.tables import Table
from ddcos.views.readback import read_chips
from ddcos_agent.box_agent import BoxChips
from ddcos_lab.hardware import Rack
from tests.agent.running import running_fabric
from tests.support import eventually

NCP, NCF = "ncp-1-1", "ncf-1-1"
FABRIC = parse_fabric(
    """
name: two-chips
topology:
  ncp: {platform: ncp-18x800g, per-pod: 2, links-per-ncf: 12}
  ncf: {platform: ncf-128x800g, per-pod: 1}
hosts: {ipv4-pool: 10.64.0.0/14}
"""
)
LINKS = {f"fab1.{lane}" for lane in range(1, 9)} | {f"fab2.{lane}" for lane in range(1, 5)}
TO_CHIP_1 = {link for link in LINKS if link[-1] in "1256"}


@pytest.fixture
async def lab(tmp_path):
    async with running_fabric(tmp_path, FABRIC) as lab:
        await lab.converged()
        yield lab


async def sprayed_over(lab):
    result = await lab.rack.ping(f"{NCP}:eth1", "ncp-1-2:eth1", count=4, size=9000)
    assert result.received == 4
    return set(result.cells)


def interface(name, **leaves):
    entry = {"name": name, "type": "ddcos-fabric:fabric-port", **leaves}
    return {"ietf-interfaces:interfaces": {"interface": [entry]}}


async def test_a_cage_a_half_and_a_link_can_each_be_taken_out(lab):
    assert await sprayed_over(lab) == LINKS
    await lab.boxes[NCP].merge(interface("fab2.3", enabled=False))
    await lab.boxes[NCF].merge(interface("fab1/2", **{"ddcos-fabric:fabric-link": {"drained": True}}))
    await lab.converged()
    assert await sprayed_over(lab) == LINKS - {"fab2.3", "fab1.5", "fab1.6", "fab1.7", "fab1.8"}
    await lab.boxes[NCP].merge(interface("fab1", enabled=False))
    await lab.converged()
    assert await sprayed_over(lab) == {"fab2.1", "fab2.2", "fab2.4"}


async def test_a_box_with_a_dead_chip_restarts_and_is_configured_and_the_chip_catches_up(lab):
    box = lab.boxes[NCF]
    lab.rack.power_off(NCF, chip=2)
    await box.restart()
    await box.merge(interface("fab1.3", enabled=False))
    await lab.converged()
    assert [(each.kind, each.resource) for each in box.service.agent.alarms()] == [
        ("chip-lost", f"{NCF}:chip2")
    ]
    assert await sprayed_over(lab) == TO_CHIP_1
    async with box.gnmi() as client:
        state = await client.get_all(["/ddcos-fabric:fabric-state/links/link[port=*]/chip"])
    assert list(state.values()) == [1] * 512

    lab.rack.power_on(NCF, chip=2)
    await eventually(lambda: lab.rack.links_in_service() == 23)
    assert await sprayed_over(lab) == LINKS - {"fab1.3"}


async def test_links_that_change_alike_share_a_notification_and_an_event(lab):
    heard, service = [], lab.boxes[NCP].service
    service.store.listen(lambda event: isinstance(event, Notification) and heard.append(event))
    for port in ("fab1", "fab2.2"):
        lab.rack.cut(f"{NCP}:{port}")
    await lab.converged()
    assert [each.data["port"] for each in heard if each.name.endswith("link-changed")] == ["fab1", "fab2.2"]
    service.recorder.flush()
    out = [each.resource for each in service.recorder.log.entries() if each.kind == EventKind.LINK_OUT]
    assert out == [f"{NCP}:fab1.[1-8]", f"{NCP}:fab2.2"]


async def test_both_chips_are_read_back_as_one_box(lab):
    async with lab.boxes[NCF].gnmi() as client:
        dump = (await read_chips(lambda name: client, [NCF])).found[NCF]
    ids = [chip.switch_id for chip in FABRIC.topology.chips.values() if chip.box.name == NCF]
    assert [dump.tables.identity[key].switch_id for key in (0, 1)] == ids
    assert sorted(dump.tables[Table.FABRIC_LINKS]) == list(range(24))
    assert (dump.links[14].port, dump.links[14].peer_port) == ("fab2.7", "fab1.3")


async def test_a_cage_cannot_expect_half_a_cage(lab):
    peer = {"expected-peer": {"box": NCF, "port": "fab4/1"}}
    with pytest.raises(DataError, match="a cage leads to a cage"):
        await lab.boxes[NCP].merge(interface("fab9", **{"ddcos-fabric:fabric-link": peer}))


@pytest.mark.parametrize(
    ("chips", "error"),
    [(["chip1"], "has 2 chips, not 1"), (["chip2", "chip1"], "number 1 leads to chip 2")],
)
async def test_an_agent_needs_its_chips_all_and_in_order(chips, error):
    rack = Rack.from_fabric(FABRIC)
    with pytest.raises(BadInput, match=error):
        await BoxChips.described([rack.session(f"{NCF}:{chip}") for chip in chips])
