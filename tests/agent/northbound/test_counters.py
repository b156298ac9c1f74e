import re
from pathlib import Path

import pytest

import ddcos_agent.core
from ddcos.sdk.drops import DROP_REASONS
from ddcos_agent.northbound.metrics import REFUSALS, render_metrics
from ddcos_lab.hardware.chip.drops import Drop, Loss
from tests.agent.running import TESTER, example, running_box
from tests.support import eventually

PACKETS = "/interfaces/interface[name=eth20]/statistics/in-unicast-pkts"
INTERFACE = "/ietf-interfaces:interfaces/interface[name='{}']"


@pytest.fixture
async def box(tmp_path):
    async with running_box(tmp_path, fabric=example("features")) as running:
        yield running


async def send(box, packets):
    await eventually(lambda: box.rack.idle and not box.service.busy)
    assert (await box.rack.ping("ncp-1-1:eth20", "ncp-1-1:eth21", count=packets)).received == packets


async def counted(box):
    async with box.gnmi() as client:
        return int(await client.get(PACKETS))


async def metrics(box):
    service, publisher = box.service, box.service._publisher
    return await render_metrics(service.agent, service._readings, publisher.alarms, publisher.hosts())


async def test_a_port_that_is_made_again_after_a_clear_counts_all_its_packets(box):
    await send(box, 30)
    await box.store.call("ddcos-chip:clear-counters", {}, TESTER)
    await box.merge({}, remove=[INTERFACE.format("eth20")])
    await box.configure(example("features"))
    await send(box, 50)
    assert await counted(box) == box.chip.read_counters().ports["eth20"].in_packets > 50


async def test_cleared_counters_do_not_return_when_the_agent_restarts(box):
    await send(box, 30)
    await box.store.call("ddcos-chip:clear-counters", {}, TESTER)
    await box.restart()
    assert await counted(box) < 30


async def test_drops_and_refusals_are_served_from_zero(box):
    text = await metrics(box)
    assert 'ddcos_chip_drops_total{reason="source-address"} 0\n' in text
    assert 'ddcos_agent_refused_total{reason="bad-mac"} 0\n' in text


async def test_a_ports_series_carry_its_hosts_name(box):
    entry = {"name": "eth20", "ddcos-port:host-port": {"expected-host": "gpu-9:nic3"}}
    await box.merge({"ietf-interfaces:interfaces": {"interface": [entry]}})
    assert 'ddcos_port_up{port="eth20",host="gpu-9",nic="nic3"} 1\n' in await metrics(box)


def test_every_reason_that_the_virtual_chip_counts_has_a_cause_and_a_fix():
    assert {*Drop, *Loss} <= DROP_REASONS.keys()


def test_every_refusal_is_served():
    source = "".join(path.read_text() for path in Path(ddcos_agent.core.__file__).parent.rglob("*.py"))
    assert set(re.findall(r'(?:refuse|Unacceptable)\("([a-z-]+)"', source)) <= set(REFUSALS)
