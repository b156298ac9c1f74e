"""`lab traffic` goes by the tenants of isolated jobs."""

from types import SimpleNamespace

from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.planner import Fabric
from ddcos_lab.control.operations import traffic
from tests.controller.running import ok
from tests.controller.scheduling.sites import RAILS, nic, rails, start


async def test_an_incast_to_an_isolated_job_comes_from_its_own_servers(tmp_path):
    async with rails(tmp_path) as site:
        ok(await start(site, 7, "gpu-[1-2]"))
        lab = SimpleNamespace(fabric=Fabric(parse_intent(RAILS)), rack=site.rack)
        pattern = await traffic.start(lab, None, "incast", [], nic(1), 0.5, None, dry_run=True)
        assert pattern["hosts"] == 3
