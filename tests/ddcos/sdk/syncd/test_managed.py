"""A whole small fabric on doubles, as the controller and a gNMI client see it."""

from contextlib import AsyncExitStack
from types import SimpleNamespace

from ddcos_controller.operations.verify import verify
from ddcos_controller.telemetry.show import tables
from ddcos_controller.telemetry.show.source import Source
from tests.agent.running import RunningBox
from tests.ddcos.sdk.rigs import FABRIC
from tests.ddcos.sdk.test_contract import NCP, OTHER
from tests.support import eventually


async def test_reachability_is_derived_and_a_box_whose_syncd_died_stays_manageable(doubles, tmp_path):
    chips, boxes = {}, {}
    async with AsyncExitStack() as stack:
        for name in FABRIC.boxes:
            await doubles.start(name, ports=None)
            chips[name] = await doubles.open(name, poll_s=0.5)
            box = boxes[name] = RunningBox(tmp_path / name, SimpleNamespace(session=chips.get), name)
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
            agents = [boxes[name].service.agent for name in (NCP, OTHER)]
            in_service = [
                sum(not link.isolated for link in agent.tables().fabric_links.values()) for agent in agents
            ]
            return in_service == [links, 40] and all(len(agent.tables().routes) == 2 for agent in agents)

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
