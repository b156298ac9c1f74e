"""`cables check` over REST, on real agents and the lab's hardware."""

import random
import re

import pytest
import pytest_asyncio

from tests.controller.running import ok, plan, problem, running_site
from tests.support import eventually

INTENT = {
    "name": "cabled",
    "topology": {
        "ncp": {"platform": "ncp-36x200g", "per-pod": 3, "links-per-ncf": 3},
        "ncf": {"platform": "ncf-96x200g", "per-pod": 2},
    },
    "hosts": {"ipv4-pool": "10.64.0.0/14"},
    "ports": [
        {"select": "ncp-1-1:eth[1-3]", "host": "gpu-[1-3]:nic0"},
        {"select": "ncp-1-2:eth[1-3]", "host": "gpu-[1-3]:nic1"},
        {"select": "ncp-1-3:eth[1-2]", "host": "store"},
    ],
}
CABLES = [tuple(map(str, cable)) for cable in plan(INTENT).topology.cables()]

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site(tmp_path_factory, slow_sampling):
    async with running_site(tmp_path_factory.mktemp("site"), INTENT) as running:
        yield running


async def check(site, cables=None):
    await eventually(lambda: site.rack.idle)
    if cables is None:
        return await site.get("cables/check")
    reader = {"Authorization": f"Bearer {site.read_token}"}
    return ok(await site.api.request("QUERY", "cables/check", content=cables, headers=reader))


def fixes(result):
    return [finding["fix"] for finding in result["findings"]]


def do(rack, fix):
    if match := re.fullmatch(r"exchange (\S+) and (\S+)", fix):
        rack.swap(*match.groups())
    elif match := re.fullmatch(r"remove the cable between (\S+) and (\S+)", fix):
        assert rack.far_end(match[1]) == match[2]
        rack.unplug(match[1])
    else:
        rack.plug(*re.fullmatch(r"connect (\S+) to (\S+)", fix).groups())


async def test_doing_exactly_what_it_says_leaves_a_clean_fabric(site):
    ends = [end for cable in CABLES for end in cable] + ["ncp-1-1:fab40", "ncf-1-2:fab90"]
    for seed in range(8):
        chance, mistakes = random.Random(seed), 0
        for end in chance.sample(ends[:-2:2], seed % 4):
            chance.choice([site.rack.cut, site.rack.unplug])(end)
            mistakes += 1
        for _ in range(chance.randint(1, 10)):
            site.rack.swap(*chance.sample(ends, 2))
            mistakes += 1
        found = await check(site)
        assert not found["ok"]
        assert len(found["findings"]) <= mistakes
        for fix in fixes(found):
            do(site.rack, fix)
        assert all(site.rack.far_end(lower) == upper and site.rack.lit(lower) for lower, upper in CABLES), (
            seed
        )
        after = await check(site)
        assert (after["ok"], after["fabric"]["right"]) == (True, len(CABLES))
    await eventually(lambda: site.rack.links_in_service() == len(CABLES), 60)


async def test_host_ports_are_checked_by_lldp_and_silent_ones_are_unknown(site):
    assert (await check(site))["hosts"] == {"total": 8, "right": 8, "wrong": 0, "unknown": 0}
    site.rack.swap("ncp-1-1:eth1", "ncp-1-2:eth1")
    site.rack.swap("ncp-1-1:eth2", "ncp-1-1:eth9")
    site.rack.swap("ncp-1-3:eth1", "ncp-1-3:eth2")
    site.rack.cut("ncp-1-2:eth3")
    assert fixes(await check(site)) == [
        "exchange ncp-1-1:eth2 and ncp-1-1:eth9",
        "exchange ncp-1-1:eth1 and ncp-1-2:eth1",
        "connect ncp-1-2:eth3 to gpu-3:nic1",
    ]
    site.rack.swap("ncp-1-1:eth1", "ncp-1-2:eth1")
    site.rack.swap("ncp-1-1:eth2", "ncp-1-1:eth9")
    site.rack.mend("ncp-1-2:eth3")

    site.rack.host("ncp-1-1:eth21").send_lldp("GPU-9.example.net:0c:42:a1:00:00:01")
    site.rack.host("ncp-1-1:eth22").send_lldp("db-1:eno1")
    listed = await check(site, "a,b\nncp-1-1:eth20,quiet:nic0\nncp-1-1:eth21,gpu-9:nic0")
    assert (listed["ok"], listed["unknown"], listed["hosts"]["right"]) == (True, ["ncp-1-1:eth20"], 1)
    assert fixes(await check(site, "a,b\nncp-1-1:eth22,gpu-8:nic0")) == [
        "remove the cable between ncp-1-1:eth22 and db-1:eno1",
        "connect ncp-1-1:eth22 to gpu-8:nic0",
    ]


async def test_a_list_is_checked_in_place_of_the_intent(site):
    for chosen in ("csv", "xlsx", "netbox", "dot"):
        exported = (await site.api.get("cables", params={"format": chosen})).content
        assert (await check(site, exported))["fabric"]["right"] == len(CABLES)
    crossed = await check(site, "a,b\nncp-1-1:fab1,ncf-1-1:fab2\nncp-1-1:fab2,ncf-1-1:fab1")
    assert fixes(crossed) == ["exchange ncp-1-1:fab1 and ncp-1-1:fab2"]
    assert "differs from the intent" in crossed["warnings"][0]
    assert "not listed: 16 cables" in crossed["warnings"][1]
    bad = await site.api.post("cables/check", params={"source": "x.csv"}, content="a,b\nncp-7-1:fab1,y:z")
    assert problem(bad, 400).startswith("x.csv:2: there is no box")


async def test_a_one_way_cable_is_to_be_replaced(site):
    site.rack.fail_one_way("ncf-1-1:fab2")
    (finding,) = (await check(site))["findings"]
    assert (finding["kind"], finding["ends"]) == ("replace", ["ncp-1-1:fab2", "ncf-1-1:fab2"])
    site.rack.mend("ncf-1-1:fab2")


async def test_a_silent_box_is_checked_by_its_peers_and_a_dead_one_is_one_finding(site):
    await site.boxes["ncf-1-2"].service.stop_management()
    site.rack.swap("ncf-1-2:fab1", "ncf-1-2:fab9")
    found = await check(site)
    assert (fixes(found), list(found["missing"])) == (["exchange ncf-1-2:fab1 and ncf-1-2:fab9"], ["ncf-1-2"])
    site.rack.power_off("ncf-1-2")
    found = await check(site)
    assert (fixes(found), found["fabric"]["unknown"]) == (
        ["power on and provision ncf-1-2, then check again"],
        9,
    )


async def test_a_drain_is_refused_while_an_ncp_s_links_cannot_be_seen(site):
    for name in ("ncf-1-1", "ncf-1-2", "ncp-1-3"):
        await site.boxes[name].service.stop_management()

    async def refused():
        reply = await site.api.post("drain?allow_unreachable=true", json={"targets": ["ncp-1-1:fab6"]})
        return reply.status_code == 409 and "nothing is known of the links of ncp-1-3" in reply.text

    await eventually(refused)


async def test_a_fabric_can_be_sized_over_rest(site):
    sized = await site.get("sizing", gpus=64, grow_to=288)
    assert (sized["ncp"], sized["ncf"], sized["servers"]) == (8, 4, 8)
    assert "cannot hold" in problem(await site.api.get("sizing", params={"gpus": 99_999}), 409)
