"""The rolling restart's edge cases. `tests/lab/test_operations.py` runs it under traffic."""

import pytest

from ddcos_controller.operations.restart.wave import Wave
from tests.controller.running import NCPS, ok, running_site, with_ncps

pytestmark = pytest.mark.usefixtures("slow_sampling")


async def test_restart_passes_over_a_box_that_leaves_the_intent_between_waves(tmp_path, monkeypatch):
    async with running_site(tmp_path) as site:
        run = Wave.run

        async def run_then_shrink(*arguments):
            await run(*arguments)
            await site.apply(with_ncps(1))

        monkeypatch.setattr(Wave, "run", run_then_shrink)
        await site.fabric.converged()
        restart = ok(await site.api.post("restart", json={"boxes": NCPS}))
        assert (restart["state"], restart["waves"], restart["waiting"]) == ("done", [["ncp-1-1"]], [])
