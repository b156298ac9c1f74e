"""`preflight` names each fault's server, and passes the servers beside it. Alarms and drains name jobs."""

import asyncio
from contextlib import suppress

import pytest
import pytest_asyncio

from ddcos.sdk.tables import BlockKey, Table, Write
from ddcos_controller.cli.status import _lines
from tests.controller.running import api_client, edit_port, ok, problem
from tests.controller.scheduling.sites import RAILS, STORE, end, nic, rails, start, tidy
from tests.support import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")
SOUND = "gpu-[1-3]"
"""Counters are remembered for a while, so tests make them grow only on the other servers."""


async def preflight(site, hosts=SOUND, **more):
    return ok(await site.api.post("preflight", json={"hosts": [hosts], **more}))


async def found(site, hosts=SOUND, **more):
    findings = (await preflight(site, hosts, **more))["findings"]
    assert all(each["fix"] and (each["host"] or "") in each["text"] for each in findings)
    return {(each["cause"], each["host"], each["resource"], each["unfit"]) for each in findings}


async def finds(site, wanted, hosts=SOUND):
    async def seen():
        last[:] = [await found(site, hosts)]
        return last == [wanted]

    last = []
    with suppress(AssertionError):
        await eventually(seen, 15)
    assert last == [wanted]


def on_ncp(cause, box, unfit=True):
    return {(cause, f"gpu-{server}", box, unfit) for server in (1, 2, 3)}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared(tmp_path_factory):
    async with rails(tmp_path_factory.mktemp("preflight")) as site:
        yield site


@pytest_asyncio.fixture(loop_scope="module")
async def site(shared):
    await finds(shared, set())
    yield shared
    await tidy(shared)


async def test_sound_servers_pass_for_a_reader(site):
    async with api_client(site.url, site.read_token) as reader:
        result = ok(await reader.post("preflight", json={"hosts": [SOUND]}))
    assert (result["ok"], result["verdict"], result["nics"]) == (True, "ok", 6)


async def test_a_cut_rail_fails_its_server_at_once_and_no_other(site):
    site.rack.cut(nic(2, 1))
    await site.fabric.converged()
    assert await found(site) == {("port-down", "gpu-2", nic(2, 1), True)}
    assert (await preflight(site, "gpu-1,gpu-3"))["ok"]
    site.rack.mend(nic(2, 1))


async def test_a_large_job_is_judged_by_the_streams(site, monkeypatch):
    monkeypatch.setattr("ddcos_controller.scheduling.preflight.FRESH_NCPS", 1)
    site.rack.cut(nic(2, 1))
    await finds(site, {("port-down", "gpu-2", nic(2, 1), True)})
    site.rack.mend(nic(2, 1))


async def test_swapped_cables_fail_both_servers(site):
    site.rack.swap(nic(1), nic(2))
    await finds(site, {("wrong-host", f"gpu-{server}", nic(server), True) for server in (1, 2)})
    site.rack.swap(nic(1), nic(2))


@pytest.mark.parametrize(
    ("cause", "edit"),
    [
        ("wrong-mtu", {"ietf-ip:ipv4": {"mtu": 1500}}),
        ("wrong-speed", {"ddcos-port:host-port": {"speed": "100g"}}),
        ("wrong-dscp", {"ddcos-port:host-port": {"cable-length-m": "2.0"}}),
    ],
)
async def test_a_port_that_differs_from_the_intent_fails(site, cause, edit):
    await edit_port(site.boxes["ncp-1-1"], "eth1", **edit)
    await finds(site, {(cause, "gpu-1", nic(1), True)})
    await site.apply(RAILS, overwrite=True)


async def test_servers_that_the_intent_sets_apart_fail_together_and_pass_alone(site):
    ok(await site.api.patch(f"ports/{nic(1)}", json={"mtu": 4000}))
    ok(await site.put_tenant("other", nic(4), nic(4, 1)))
    await finds(
        site, {("wrong-mtu", "gpu-1", nic(1), False), ("wrong-tenant", "gpu-4", nic(4), False)}, "gpu-[1-4]"
    )
    assert await found(site, "gpu-[1-4]", together=False) == set()


async def test_an_isolated_job_passes_with_its_storage_and_not_with_a_stranger(site):
    ok(await start(site, 7, "gpu-[1-2]", uses=["storage"]))
    assert await found(site, "gpu-[1-2],store-1") == set()
    assert await found(site) == {("wrong-tenant", "gpu-3", nic(3), False)}


async def test_servers_pass_while_the_last_jobs_end_is_still_on_its_way(site):
    ok(await start(site, 7, "gpu-[1-2]"))
    ending = asyncio.create_task(end(site, 7))
    await site.replica.cache.changed.until(lambda: not site.replica.allocations.store.active)
    assert await found(site) == set()
    ok(await ending)


@pytest.mark.parametrize("table", [Table.FIB, Table.NEIGHBORS, Table.REACHABILITY])
async def test_an_entry_missing_from_a_chip_fails_its_servers(site, table, monkeypatch):
    monkeypatch.setattr("ddcos_controller.scheduling.preflight.SETTLE_S", 0)
    # A record that is still on its way would write the entries again.
    await eventually(lambda: not any(box.service.busy for box in site.boxes.values()))
    chip, far = site.boxes["ncp-1-1"].chip, site.replica.revisions.current.plan.boxes["ncp-1-2"].switch_id
    keys = {Table.NEIGHBORS: [BlockKey(far)], Table.REACHABILITY: [far]}.get(table, list(chip.tables.fib))
    held = {key: chip.tables[table][key] for key in keys}
    for key in keys:
        chip.corrupt(Write(table, key, None))
    assert await found(site) == on_ncp("chip-fault", "ncp-1-1")
    for key, value in held.items():
        chip.corrupt(Write(table, key, value))


async def test_an_ncf_that_cannot_spray_fails_the_job_and_blames_no_server(site, monkeypatch):
    monkeypatch.setattr("ddcos_controller.scheduling.preflight.SETTLE_S", 0)
    chip = site.boxes["ncf-1-1"].chip
    key, links = min(chip.tables.reachability.items())
    chip.corrupt(Write(Table.REACHABILITY, key, None))
    assert await found(site) == {("chip-fault", None, "ncf-1-1", False)}
    chip.corrupt(Write(Table.REACHABILITY, key, links))


async def test_an_ncp_that_has_lost_its_capacity_fails_its_servers(site):
    site.rack.cut("ncp-1-2:fab1")
    await finds(site, on_ncp("lost-capacity", "ncp-1-2"))
    site.rack.mend("ncp-1-2:fab1")


async def test_an_ncp_that_cannot_be_read_is_unknown_and_makes_no_server_unfit(site):
    await site.boxes["ncp-1-2"].service.stop_management()
    assert await found(site) == on_ncp("unknown", "ncp-1-2", unfit=False)
    assert (await preflight(site))["verdict"] == "unknown"
    await site.boxes["ncp-1-2"].service.start_management()


async def test_a_nic_that_pauses_fails(site):
    site.rack.host(nic(5)).storm()
    await finds(site, {("pausing-nic", "gpu-5", nic(5), True)}, "gpu-5")
    site.rack.host(nic(5)).stop_storm()


async def test_a_cable_with_errors_fails_and_roce_in_a_lossy_class_is_named(site):
    site.rack.set_ber(nic(6), 1e-4)
    site.rack.host(nic(6, 1)).send_flow(site.rack.host(nic(4)).address(4), 5, dscp=0)
    await finds(
        site, {("bit-errors", "gpu-6", nic(6), True), ("wrong-dscp", "gpu-6", nic(6, 1), False)}, "gpu-6"
    )
    site.rack.set_ber(nic(6), 0)


async def test_frames_above_the_mtu_count_only_while_that_mtu_holds(site):
    async def oversize():
        return ("wrong-mtu", "gpu-5", nic(5, 1), False) in await found(site, "gpu-5")

    async def sent_and_seen():
        site.rack.host(nic(5, 1)).send_flow(site.rack.host(nic(4, 1)).address(4), 3, size=8000)
        return await oversize()

    await site.apply(RAILS | {"hosts": RAILS["hosts"] | {"mtu": 4200}})
    await eventually(sent_and_seen, 15)
    await site.apply(RAILS)
    assert not await oversize()


async def test_an_unknown_server_is_bad_input_unless_it_may_be_skipped(site):
    assert "cpu-1" in problem(await site.api.post("preflight", json={"hosts": ["gpu-1,cpu-1"]}), 400)
    result = await preflight(site, "gpu-1,cpu-1", skip_unknown=True)
    assert (result["hosts"], result["skipped"]) == (["gpu-1"], ["cpu-1"])


async def test_an_alarm_names_the_jobs_that_it_touches_while_it_stands_and_after(site):
    ok(await start(site, "hit", "gpu-[1-2]", isolate=False))
    ok(await start(site, "spared", "gpu-3", isolate=False))
    site.rack.cut(nic(2))

    async def alarms(**query):
        rows = (await site.get("show/alarms", box=nic(2), **query))["items"]
        return [row["jobs"] for row in rows if row["kind"] == "host-port-down"]

    assert await eventually(alarms) == [["hit"]]
    status = await site.get("status")
    assert (status["jobs"], status["jobs_touched"]) == (2, ["hit"])
    assert ("Jobs", "2 running, 0 isolated; alarms touch job hit") in _lines(status)
    metrics = (await site.api.get(f"{site.url}/metrics")).text
    assert 'job_id="hit",kind="host-port-down"' in metrics
    site.rack.mend(nic(2))
    await finds(site, set())
    ok(await end(site, "hit"))
    ok(await start(site, "later", "gpu-2", isolate=False))
    assert (await alarms(since="5m"))[-1] == ["hit"]


async def test_diagnose_covers_a_jobs_own_hosts_and_time_also_after_its_end(site):
    async def causes(job):
        findings = (await site.get("diagnose", job=job))["findings"]
        return {(each["cause"], each["resource"]) for each in findings if ":eth" in each["resource"]}

    ok(await start(site, "before", "gpu-3", isolate=False))
    ok(await end(site, "before"))
    ok(await start(site, "during", "gpu-3"))
    ok(await start(site, "beside", "store-1", isolate=False))
    site.rack.cut(nic(3))
    await eventually(lambda: causes("during"))
    site.rack.mend(nic(3))
    ended = ok(await end(site, "during"))
    assert {resource for _, resource in await causes("during")} == {nic(3)}
    assert await causes("beside") == set()
    before, during = [await site.get("diagnose", job=job) for job in ("before", "during")]
    assert before["until"] < during["since"] and during["since"][:19] == ended["started"][:19]
    assert "no allocation never" in problem(await site.api.get("diagnose?job=never"), 404)


async def test_a_drains_forecast_names_the_jobs_whose_traffic_crosses_it(site):
    ok(await start(site, "gpus", "gpu-1", isolate=False))
    ok(await start(site, "store", "store-1", isolate=False))
    for target, jobs in {
        "ncp-1-2": ["gpus"],
        "ncp-1-3:fab1": ["store"],
        "ncf-1-1:fab1": ["gpus"],
        "ncf-1-1": ["gpus", "store"],
    }.items():
        assert ok(await site.api.post("drain?dry_run=true", json={"targets": [target]}))["jobs"] == jobs


async def test_diagnose_blames_no_router_that_an_ended_job_could_not_reach(site):
    async def causes(**query):
        return {each["cause"] for each in (await site.get("diagnose", **query))["findings"]}

    async def both_seen():
        await site.rack.ping(nic(5), nic(6), timeout_s=0.1)
        return "drops" in await causes(job="apart") and "bgp-down" in await causes()

    border = {"select": "ncp-1-3:eth2", "ipv4": "192.0.2.1/31"}
    bgp = {"asn": 65000, "peers": [{"port": "ncp-1-3:eth2", "asn": 65100, "import": ["0.0.0.0/0"]}]}
    await site.apply(RAILS | {"ports": [*RAILS["ports"], border], "bgp": bgp}, force=True)
    ok(await start(site, "apart", "gpu-5"))
    await eventually(both_seen, 30)
    ok(await end(site, "apart"))
    assert "bgp-down" not in await causes(job="apart")


async def test_a_job_is_touched_by_the_ports_and_ncps_of_a_tenant_that_it_uses(site):
    ok(await start(site, "reads", "gpu-1", uses=["storage"]))
    ok(await start(site, "computes", "gpu-2"))
    for target in ("ncp-1-3", "ncp-1-3:fab1"):
        assert ok(await site.api.post("drain?dry_run=true", json={"targets": [target]}))["jobs"] == ["reads"]


async def test_diagnose_covers_the_ports_of_a_tenant_that_a_job_uses(site):
    async def faulty(job):
        return {each["resource"] for each in (await site.get("diagnose", job=job))["findings"]}

    ok(await start(site, "reads", "gpu-1", uses=["storage"]))
    ok(await start(site, "computes", "gpu-2"))
    site.rack.cut(STORE)
    await eventually(lambda: STORE in {alarm.resource for alarm in site.replica.telemetry.alarms()})
    site.rack.mend(STORE)
    assert STORE in await faulty("reads") and STORE not in await faulty("computes")
    ok(await end(site, "reads"))
    assert STORE in await faulty("reads")
