"""The wheels that a controller holds for an upgrade."""

import pytest

from ddcos.base.errors import Refused
from ddcos_controller.maintenance.upgrade import wheels
from tests.controller.running import ok, problem, running_controller
from tests.wheels import wheel


async def test_wheels_that_were_left_behind_give_way_but_not_to_a_running_upgrade(tmp_path, monkeypatch):
    monkeypatch.setattr(wheels, "MAX_HELD_BYTES", wheels.PART_BYTES)
    old, new = (wheel(tmp_path, name, "1", {}) for name in ("old", "new"))
    async with running_controller(tmp_path / "site") as site:

        async def put(file):
            return ok(await site.api.put(f"upgrade/wheels/{file.name}", content=file.read_bytes()))["digest"]

        async def plan(digest):
            return await site.api.post("upgrade?dry_run=true", json={"wheels": [digest]})

        first = await put(old)
        with pytest.raises(Refused, match="no room"):
            await wheels.WheelStore(site.replica.cache.store).put(new.name, new.read_bytes(), make_room=False)
        second = await put(new)
        assert "send it again" in problem(await plan(first), 404)
        assert "one wheel of ddcos" in problem(await plan(second), 400)
