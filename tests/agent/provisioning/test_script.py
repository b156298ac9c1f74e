"""The plain shell script, against a real controller."""

import asyncio
import dataclasses
import json

from ddcos.security.files import write_private
from ddcos_agent.service import Box
from tests.controller.provisioning.rig import PASSWORD, running_depot
from tests.controller.running import ok
from tests.support import REPO, eventually, require


async def start_script(depot, unit):
    """The command that should start the agent only leaves a sign, and the test starts it."""
    for program in ("curl", "jq", "openssl", "ssh-keygen"):
        require(program)
    words = depot.url, unit.factory, unit.folder, "touch", unit.folder / "start"
    return await asyncio.create_subprocess_exec(
        REPO / "deploy/ztp/provision.sh", *words, stderr=asyncio.subprocess.PIPE
    )


async def test_script_is_held_resumes_after_being_killed_and_brings_a_box_into_service(tmp_path):
    async with running_depot(tmp_path) as depot:
        await depot.list_serials("ncp-1-1", "ncf-1-1")
        for name in ("ncp-1-1", "ncf-1-1"):
            depot.units[name].boot()
        await depot.row("003", "ready")
        unit = depot.units["ncp-1-2"]
        script = await start_script(depot, unit)
        try:
            assert (await depot.row("002", "held"))["replaces"] == "ncp-1-2"
            ok(await depot.site.api.post("ztp/approve", json={"serial": "002", "name": "ncp-1-2"}))
            await eventually((unit.folder / "start").exists)
        finally:
            script.kill()
            await script.wait()
        (unit.folder / "start").unlink()

        script = await start_script(depot, unit)
        try:
            await eventually((unit.folder / "start").exists)
            unit.box = Box(unit.folder, depot.rack.session(unit.name))
            await unit.box.start()
            write_private(unit.folder / "listen.json", json.dumps(dataclasses.asdict(unit.box.listen)))
            said = (await script.communicate())[1].decode()
        finally:
            if script.returncode is None:
                script.kill()
        assert script.returncode == 0 and "ncp-1-2 is in the inventory" in said, said
        await depot.in_service()
        assert await depot.delivers() and await unit.obeys_controller()
        async with unit.gnmi("noc", PASSWORD) as client:
            assert await client.get("/ddcos-fabric:fabric/box") == "ncp-1-2"

        await unit.halt()
        unit.wipe()
        script = await start_script(depot, unit)
        assert b"already claimed by ncp-1-2" in (await script.communicate())[1] and script.returncode == 1
