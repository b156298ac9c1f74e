"""A whole small fabric on doubles, as the controller and a gNMI client see it."""

from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest

from ddcos.base.errors import DdcosError
from ddcos.sdk.syncd.backend import connect as connect_syncd
from ddcos.views import tables
from ddcos.views.source import Source
from ddcos_controller.assurance.verify import verify
from tests.agent.running import RunningBox, running_box
from tests.ddcos.sdk.rigs import FABRIC
from tests.ddcos.sdk.syncd.entries import created
from tests.ddcos.sdk.test_contract import NCP, OTHER
from tests.support import eventually


async def test_reachability_is_derived_and_a_box_whose_syncd_died_stays_manageable(doubles, tmp_path):
    chips, boxes = {}, {}
    rack = SimpleNamespace(sessions=lambda name: [chips[name]])
    async with AsyncExitStack() as stack:
        for name in FABRIC.boxes:
            await doubles.start(name, ports=None)
            chips[name] = await doubles.open(name, poll_s=0.5)
            box = boxes[name] = RunningBox(tmp_path / name, rack, name)
            await box.start()
            stack.push_async_callback(box.stop)
            await box.configure(FABRIC)
        client = await stack.enter_async_context(boxes[NCP].gnmi(reader=True))

        def connect(name):
            return boxes[name].gnmi(reader=True)

        async def sprays():
            rows = (await tables.reachability(Source(connect, [NCP], False, FABRIC))).items
            return [(row.source, len(row.ports)) for row in rows if OTHER in row.destinations]

        def settled(links):
            agents = [boxes[name].service.agent.first for name in (NCP, OTHER)]
            in_service = [
                sum(not link.isolated for link in agent.tables().fabric_links.values()) for agent in agents
            ]
            return in_service == [links, 40] and all(
                len(agent.tables().system_ports) == 2 for agent in agents
            )

        await eventually(lambda: settled(40) and not any(box.service.busy for box in boxes.values()), 120)
        verdict = await verify(FABRIC, connect)
        assert (verdict.findings, verdict.reachability, await sprays()) == ([], "derived", [("derived", 40)])
        doubles.cabling.cut(f"{NCP}:fab3")
        await eventually(lambda: settled(39), 120)
        assert await sprays() == [("derived", 39)]

        await doubles.syncds[NCP].kill()

        async def alarmed():
            return "chip-lost" in str(await client.get("/ddcos-alarms:alarms"))

        await eventually(alarmed)
        assert await client.get("/fabric-state/box") == NCP


async def test_a_box_that_starts_while_syncd_is_down_is_manageable_and_programs_it_later(doubles, tmp_path):
    async with running_box(tmp_path, NCP, FABRIC) as box:
        pass
    syncd = await doubles.start(NCP, ports=None)
    await syncd.kill()
    chip = await connect_syncd(doubles.url(NCP), syncd.silicon.open_netdev, patient=True)
    box.rack = SimpleNamespace(sessions=lambda name: [chip])
    async with AsyncExitStack() as stack:
        await box.start()
        stack.push_async_callback(box.stop)
        client = await stack.enter_async_context(box.gnmi())

        async def alarms():
            return str(await client.get("/ddcos-alarms:alarms"))

        async def cleared():
            return "chip-lost" not in await alarms()

        assert "no syncd is listening" in await alarms()
        assert "fab40" in str(await client.get("/"))
        with pytest.raises(DdcosError, match="cannot be reached"):
            await box.merge({"ddcos-fabric:fabric": {"drained": True}})
        await syncd.restart()
        await eventually(cleared)
        await eventually(lambda: created(syncd).get("HOSTIF") == 37)
        assert not box.service.agent.config.drained
