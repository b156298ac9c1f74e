"""A file, small edits and rollbacks together, judged by what the boxes hold and by real frames."""

import json

import pytest

from tests.controller.processes import ddcos
from tests.controller.running import (
    TINY,
    intent,
    mtu,
    ok,
    port_leaf,
    problem,
    running_site,
    with_mtu,
    with_ncps,
)

pytestmark = pytest.mark.usefixtures("slow_sampling")
RED = {"name": "red", "ports": ["ncp-1-[1-2]:eth[1-2]"]}
BLUE = {"name": "blue", "ports": ["ncp-1-[1-2]:eth3"]}
EDITS = [
    "drain of ncp-1-1:fab1",
    "enabled of ncp-1-1:eth9",
    "route 10.99.0.0/24 in tenant job7",
    "tenant job7",
]


async def make_edits(site):
    ok(await site.put_tenant("job7", "ncp-1-[1-2]:eth[5-6]"))
    ok(await site.api.put("routes/10.99.0.0/24", json={"via": "ncp-1-2:eth5"}))
    ok(await site.api.patch("ports/ncp-1-1:eth9", json={"enabled": False}))
    ok(await site.api.post("drain", json={"targets": ["ncp-1-1:fab1"], "force": True}))


def tenant(site, port):
    box, _, name = port.partition(":")
    return port_leaf(site.boxes[box], name, "ddcos-tenant:tenant")


async def test_apply_keeps_what_small_edits_made_until_it_prunes(tmp_path):
    async with running_site(tmp_path, intent(tenants=[RED])) as site:
        await make_edits(site)
        await site.stop()
        await site.start()
        (file := tmp_path / "fabric.json").write_text(json.dumps(with_mtu(4200) | {"drained": []}))
        said = (await ddcos("apply", file, DDCOS_URL=site.url, DDCOS_TOKEN=site.token)).stdout
        assert f"Kept from small edits, until --prune: {'; '.join(EDITS)}." in said
        assert "Disrupts ncp-1-[1-2]:eth[1-2]: the host moves to another routing table" in said
        assert (tenant(site, "ncp-1-1:eth1"), tenant(site, "ncp-1-1:eth5")) == (None, "job7")
        assert await site.reaches("ncp-1-1:eth5", "ncp-1-2:eth6")
        assert not await site.reaches("ncp-1-1:eth1", "ncp-1-2:eth6")
        assert (await site.apply(with_mtu(4200)))["state"] == "unchanged"

        assert (await site.apply(with_mtu(4200), prune=True))["removed"] == EDITS
        assert await site.get("intent") == with_mtu(4200)
        assert await site.reaches("ncp-1-1:eth9", "ncp-1-2:eth6")


async def test_file_that_names_an_edit_owns_it_from_then_on(tmp_path):
    async with running_site(tmp_path) as site:
        await make_edits(site)
        outcome = await site.apply(await site.get("intent"))
        assert (outcome["state"], outcome["taken"], outcome["kept"]) == ("unchanged", EDITS, [])
        assert (await site.put_tenant("job7", "ncp-1-[1-2]:eth[5-6]")).json()["state"] == "unchanged"
        await site.stop()
        await site.start()
        assert (await site.apply(TINY))["kept"] == ["tenant job7"]
        assert (await site.get("intent")).keys() - TINY.keys() == {"tenants"}


async def test_file_that_does_not_fit_with_an_edit_is_refused(tmp_path):
    async with running_site(tmp_path) as site:
        ok(await site.put_tenant("job7", "ncp-1-[1-2]:eth2"))
        routed = intent(routes=[{"prefix": "0.0.0.0/0", "via": "ncp-1-1:eth2"}])
        for file in (intent(tenants=[RED]), with_ncps(1), routed):
            refusal = problem(await site.put_intent(file), 409)
            assert "tenant job7" in refusal and "--prune" in refusal
        assert await site.states() == ["superseded", "current"]


async def test_file_moves_a_server_out_of_its_tenant_only_by_force(tmp_path):
    def cabled(ports):
        return intent(ports=[{"select": f"ncp-1-1:eth[{ports}]", "host": "gpu-[1-2]:nic0"}])

    async with running_site(tmp_path, cabled("1-2")) as site:
        ok(await site.api.put("tenants/job", json={"hosts": "gpu-1"}))
        assert "gpu-1:nic0 out of the tenant job" in problem(await site.put_intent(cabled("5-6")), 409)
        assert "gpu-2:nic0 into the tenant job" in problem(await site.put_intent(cabled("2,1")), 409)
        await site.apply(cabled("1,6"))


async def test_route_stays_in_the_tenant_that_it_was_set_in(tmp_path):
    of_file = {"prefix": "10.9.0.0/24", "via": "ncp-1-1:eth7"}
    async with running_site(tmp_path, intent(tenants=[RED, BLUE], routes=[of_file])) as site:
        ok(await site.api.put("routes/0.0.0.0/0", json={"via": "ncp-1-1:eth2"}))
        assert [route["tenant"] for route in await site.get("routes")] == ["default", "red"]
        assert "0.0.0.0/0 in tenant red" in problem(await site.put_tenant("red", "ncp-1-1:eth1"), 409)
        assert "10.9.0.0/24" in problem(await site.put_tenant("job", "ncp-1-1:eth7"), 409)
        assert "0.0.0.0/0" in problem(await site.put_intent(intent(tenants=[BLUE], routes=[of_file])), 409)

        moved = [RED, {"name": "blue", "ports": ["ncp-1-1:eth7"]}]
        assert "tenant: blue" in problem(await site.put_intent(intent(tenants=moved, routes=[of_file])), 409)
        await site.apply(intent(tenants=moved, routes=[of_file | {"tenant": "blue"}]))
        ok(await site.api.delete("tenants/blue"))
        assert await site.get("routes") == [{"prefix": "0.0.0.0/0", "via": ["ncp-1-1:eth2"], "tenant": "red"}]


async def test_pool_is_renumbered_under_live_hosts_only_by_force(tmp_path):
    async with running_site(tmp_path) as site:
        ok(await site.api.patch("ports/ncp-1-1:eth[1-2]", json={"enabled": False}))
        await site.apply(intent(hosts={"ipv4-pool": "10.64.0.0/13"}))  # every address stays
        other = intent(hosts={"ipv4-pool": "10.68.0.0/14"})
        assert "renumber 70 live hosts (ncp-1-1:eth3, " in problem(await site.put_intent(other), 409)
        assert "70 live hosts" in ok(await site.api.post("diff", json=other))["objections"][0]
        await site.apply(other, force=True)
        await site.boxes["ncp-1-2"].stop()
        refusal = problem(await site.api.post("rollback/3?allow_unreachable=true"), 409)
        assert "and 30 more), and 36 ports on boxes that do not answer" in refusal
        await site.boxes["ncp-1-2"].start()


async def test_rollback_ends_or_shrinks_a_tenant_only_by_force(tmp_path):
    async with running_site(tmp_path) as site:
        ok(await site.put_tenant("job7", "ncp-1-1:eth5"))
        ok(await site.put_tenant("job7", "ncp-1-1:eth[5-6]"))
        await site.apply(with_mtu(4200))
        assert "would end the tenant job7" in problem(await site.api.post("rollback/1"), 409)
        assert "ncp-1-1:eth6 out of the tenant job7" in problem(await site.api.post("rollback/2"), 409)
        ok(await site.api.post("rollback/3"))
        assert mtu(site.boxes["ncp-1-1"]) == 9000 and (await site.apply(TINY))["kept"] == ["tenant job7"]
        ok(await site.api.post("rollback/1?force=true"))
        assert tenant(site, "ncp-1-1:eth5") is None


async def test_file_or_port_edit_breaks_the_floor_only_by_force(tmp_path):
    async with running_site(tmp_path) as site:
        assert await site.reaches("ncp-1-1:eth1", "ncp-1-2:eth1")
        assert "--force" in problem(await site.put_intent(intent(drained=["ncf-1-1"])), 409)
        shut = {"url": "ports/ncp-1-1:fab[1-2]", "json": {"enabled": False}}
        assert "--force" in problem(await site.api.patch(**shut), 409)
        assert await site.reaches("ncp-1-1:eth1", "ncp-1-2:eth1")
        ok(await site.api.patch(**shut, params={"force": True}))
        assert not await site.reaches("ncp-1-1:eth1", "ncp-1-2:eth1")


async def test_box_that_never_existed_is_forgotten_when_it_leaves_the_intent(tmp_path):
    async with running_site(tmp_path) as site:
        assert (await site.apply(with_ncps(3), allow_unreachable=True))["lagging"] == ["ncp-1-3"]
        assert ok(await site.api.post("rollback/1"))["lagging"] == []
        assert (await site.get("rollout"))["lagging"] == {}


async def test_small_edit_of_a_large_intent_stores_about_its_own_size(tmp_path):
    routes = [
        {"prefix": f"11.{n // 256}.{n % 256}.0/24", "via": f"ncp-1-1:eth{n % 7 + 1}"} for n in range(2000)
    ]
    async with running_site(tmp_path, intent(routes=routes)) as site:

        async def stored_bytes():
            records = [await site.replica.store.scan(prefix) for prefix in ("revision/", "intent/")]
            return sum(len(entry.value) for each in records for entry in each.values())

        before, intents = await stored_bytes(), {}
        for number in range(4):
            outcome = ok(await site.api.put(f"routes/12.0.{number}.0/24", json={"via": "ncp-1-2:eth1"}))
            intents[outcome["revision"]] = await site.get("intent")
        assert await stored_bytes() - before < 4 * 800 < before
        await site.stop()
        await site.start()
        assert {number: await site.get(f"history/{number}") for number in reversed(intents)} == intents
