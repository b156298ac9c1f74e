"""A site's own list against what real agents see."""

import pytest
import pytest_asyncio

from tests.controller.assurance.test_cabling_check import INTENT, check, fixes
from tests.controller.running import running_site
from tests.ddcos.fabric.cabling.test_site_lists import export, panels
from tests.support import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site(tmp_path_factory, slow_sampling):
    async with running_site(tmp_path_factory.mktemp("site"), INTENT) as running:
        running.rack.host("ncp-1-1:eth20").send_lldp("db-1:eno1")

        async def is_heard():
            return (await check(running, export("ncp-1-1>eth20 -- db-1>eno1")))["hosts"]["right"]

        await eventually(is_heard)
        yield running


async def test_a_host_behind_panels_is_right_when_it_is_heard(site):
    result = await check(site, export(*panels("ncp-1-1>eth20", "db-1 (I1)>eno1")))
    assert (result["ok"], result["hosts"]["right"]) == (True, 1)


@pytest.mark.parametrize(
    "cables",
    [panels("ncp-1-1>eth20", "db-2>eno1"), ["ncp-1-1>eth20 -- db-1>OCP1"], ["ncp-1-1>eth20 -- R7-U2>B4"]],
)
async def test_no_cable_is_removed_on_the_word_of_a_guess(site, cables):
    result = await check(site, export(*cables))
    assert (fixes(result), result["unknown"], result["hosts"]["right"]) == ([], ["ncp-1-1:eth20"], 0)
    assert "ncp-1-1:eth20" in result["warnings"][-1]


async def test_crossed_plugs_are_found_on_cables_through_panels(site):
    listed = [each for n in (1, 2) for each in panels(f"ncp-1-1>fab{n}", f"ncf-1-1>fab{n}", f"F{n}", f"R{n}")]
    site.rack.swap("ncp-1-1:fab1", "ncp-1-1:fab2")
    assert fixes(await check(site, export(*listed))) == ["exchange ncp-1-1:fab1 and ncp-1-1:fab2"]
    site.rack.swap("ncp-1-1:fab1", "ncp-1-1:fab2")


async def test_a_reader_gets_the_cables_that_netbox_lacks(site):
    known, reader = "Name,Device,Cable\nnic0,gpu-2,", {"Authorization": f"Bearer {site.read_token}"}
    text = (await site.api.request("QUERY", "cables", content=known, headers=reader)).text
    assert ("gpu-2," in text, "gpu-1," in text) == (True, False)
