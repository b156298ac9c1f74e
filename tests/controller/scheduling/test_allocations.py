"""Jobs get their servers, and keep them whatever else is changed. Frames are the judge."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
import pytest_asyncio

from ddcos_controller.scheduling import records
from ddcos_controller.scheduling.spread import TenantSpread
from tests.controller.running import api_client, edit_port, ok, problem
from tests.controller.scheduling.sites import (
    RAILS,
    STORE,
    delivers,
    end,
    ids,
    is_isolated,
    nic,
    rails,
    start,
    tidy,
)

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared(tmp_path_factory, slow_sampling):
    async with rails(tmp_path_factory.mktemp("allocations")) as site:
        yield site


@pytest_asyncio.fixture(loop_scope="module")
async def site(shared):
    yield shared
    await tidy(shared)


@pytest_asyncio.fixture(loop_scope="module")
async def isolated(site):
    ok(await start(site, 7, "gpu-[1-2]", uses=["storage"]))
    return site


async def test_a_plain_job_is_recorded_and_changes_no_chip(site):
    written_at = site.rack.last_write_at
    ok(await start(site, 1, "gpu-[1-2],gpu-4:nic1", isolate=False))
    (row,) = await site.get("allocations")
    assert (row["id"], row["hosts"], row["isolated"]) == ("1", ["gpu-1", "gpu-2", "gpu-4"], False)
    assert set(row["ports"]) == {nic(server, rail) for server in (1, 2, 4) for rail in (0, 1)}
    assert site.rack.last_write_at == written_at


async def test_two_isolated_jobs_reach_storage_and_not_each_other_as_soon_as_they_have_started(site):
    both = start(site, 1, "gpu-[1-2]", uses=["storage"]), start(site, 2, "gpu-[3-4]", uses=["storage"])
    assert [ok(each)["lagging"] for each in await asyncio.gather(*both)] == [[], []]
    assert await delivers(site, nic(1), STORE) and await delivers(site, nic(3, 1), STORE)
    assert await is_isolated(site, 1, 2, outsider=3) and await is_isolated(site, 3, 4, outsider=6)


@pytest.mark.parametrize(("silences", "lagging"), [(1, []), (2, ["ncp-1-3"])])
async def test_a_busy_ncp_is_waited_for_and_a_hung_one_is_named(site, monkeypatch, silences, lagging):
    timely, left = TenantSpread._timely, [None] * silences

    async def slow(spread, box, client):
        return left.pop() if box == "ncp-1-3" and left else await timely(spread, box, client)

    monkeypatch.setattr(TenantSpread, "_timely", slow)
    assert ok(await start(site, 7, "gpu-[1-2]"))["lagging"] == lagging


async def test_the_end_gives_the_servers_back_at_once(isolated):
    ok(await end(isolated, 7))
    assert await delivers(isolated, nic(6), nic(1, 1)) and not await delivers(isolated, nic(1), STORE)


async def test_an_isolated_job_is_no_revision_no_drift_and_no_alarm(site):
    history = await site.get("history")
    tenant = ok(await start(site, 7, "gpu-[1-2]", uses=["storage"]))["tenant"]
    assert await site.get("history") == history and (await site.get("drift"))["ok"]
    assert (await site.get("verify"))["findings"] == (await site.get("status"))["alarms"] == []
    assert {row["tenant"] for row in (await site.get("show/ports", box="gpu-1"))["items"]} == {tenant}


async def test_the_audit_has_a_start_once_and_not_again_for_each_box(isolated):
    await isolated.replica.box_audit.gather(list(isolated.boxes))
    actions = [entry["action"] for entry in await isolated.get("audit")]
    assert "start allocation 7" in actions and "allocate" not in actions


async def test_apply_prune_overwrite_and_rollback_leave_it_isolated(isolated):
    ok(await isolated.api.patch(f"ports/{nic(1)}", json={"mtu": 4000}))
    await isolated.apply(RAILS, prune=True, overwrite=True, force=True)
    ok(await isolated.api.post("rollback/1", params={"force": True}))
    assert await ids(isolated) == ["7"] and await is_isolated(isolated)


async def test_a_direct_edit_of_the_box_leaves_it_isolated(isolated):
    await isolated.boxes["ncp-1-1"].merge({"ddcos-tenant:tenants": {"tenant": [{"name": "storage"}]}})
    await edit_port(isolated.boxes["ncp-1-1"], "eth1", **{"ddcos-tenant:tenant": "storage"})
    assert await is_isolated(isolated)
    await isolated.apply(RAILS, overwrite=True)


async def test_a_change_that_waits_for_confirm_holds_up_no_start_and_its_revert_undoes_none(site):
    await site.apply(RAILS | {"hosts": RAILS["hosts"] | {"mtu": 4000}}, confirm_s=600)
    ok(await start(site, 7, "gpu-[1-2]"))
    assert await is_isolated(site)
    ok(await site.api.post("confirm", json={"cancel": True}))
    assert await is_isolated(site)


async def test_a_change_that_waits_for_confirm_holds_up_no_end(isolated):
    await isolated.apply(RAILS | {"hosts": RAILS["hosts"] | {"mtu": 4000}}, confirm_s=600)
    ok(await end(isolated, 7))
    assert await delivers(isolated, nic(1), nic(6, 1))


async def test_a_pending_change_keeps_the_ports_that_it_claims(site):
    ok(await site.put_tenant("other", nic(1), confirm_s=600))
    assert "in the tenant other in the pending revision" in problem(await start(site, 7, "gpu-1"), 409)


async def test_a_job_that_starts_while_a_change_is_validated_stops_that_change(site, monkeypatch):
    validate = site.replica.rollouts._validate

    async def overtaken(*arguments):
        ok(await start(site, 7, "gpu-[1-2]"))
        return await validate(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(site.replica.rollouts, "_validate", overtaken)
        assert "job 7 is isolated" in problem(await site.put_tenant("other", nic(1)), 409)


async def test_no_change_takes_an_isolated_jobs_ports_even_by_force(isolated):
    for words, sections in {
        "is in the tenant other": {"tenants": [*RAILS["tenants"], {"name": "other", "hosts": ["gpu-1"]}]},
        "the route to 0.0.0.0/0 leaves by": {"routes": [{"prefix": "0.0.0.0/0", "via": nic(1)}]},
        "has a BGP peer": {"bgp": {"asn": 65000, "peers": [{"port": nic(1), "asn": 65001}]}},
        "is outside the job": {"ports": [*RAILS["ports"], {"select": "ncp-1-3:eth9", "host": "gpu-1:nic2"}]},
        "broken out": {"ports": [*RAILS["ports"], {"select": nic(1), "breakout": "2x100g"}]},
    }.items():
        refusal = problem(await isolated.put_intent(RAILS | sections, force=True), 409)
        assert words in refusal and "ddcos allocation end 7" in refusal


async def test_removing_a_tenant_that_a_job_uses_needs_force(isolated):
    refusal = problem(await isolated.put_intent(RAILS | {"tenants": []}), 409)
    assert "the tenant storage, which is used by job 7" in refusal


async def test_what_cannot_be_allocated_is_refused_with_its_cause(isolated):
    ok(await start(isolated, 8, "gpu-5", isolate=False))
    for status, words, asked in [
        (409, "the isolated job 7 has gpu-2", ("9", "gpu-[2-3]")),
        (409, "the isolated job 7 has gpu-2", ("9", "gpu-2", False)),
        (409, "job 8 has gpu-5", ("9", "gpu-5")),
        (409, "job 7 has already started", ("7", "gpu-3")),
        (409, "is in the tenant storage", ("9", "store-1")),
        (400, "gpu-9", ("9", "gpu-9")),
        (400, "did you mean", ("9", "gpu-3", True, ["storag"])),
        (400, "no tenant", ("9", "gpu-3", True, [(await isolated.get("allocations/7"))["tenant"]])),
        (400, "add --isolate", ("9", "gpu-3", False, ["storage"])),
        (422, "job", ("a:b", "gpu-3")),
    ]:
        assert words in problem(await start(isolated, *asked), status)
    assert await ids(isolated) == ["7", "8"]


async def test_a_job_whose_addresses_a_shared_tenant_has_too_is_refused(site):
    ok(await site.api.patch(f"ports/{STORE}", json={"ipv4": "10.64.0.0/31"}))
    assert "the way back is ambiguous" in problem(await start(site, 7, "gpu-1", uses=["storage"]), 409)


async def test_one_allocation_too_many_is_refused(isolated, monkeypatch):
    monkeypatch.setattr("ddcos_controller.scheduling.allocations.MAX_ALLOCATIONS", 1)
    assert "end those that are over" in problem(await start(isolated, 8, "gpu-5", isolate=False), 409)


async def test_plain_jobs_may_share_a_server(site):
    for job in (1, 2):
        ok(await start(site, job, "gpu-1", isolate=False))
    assert await ids(site) == ["1", "2"]


async def test_a_repeated_start_or_end_changes_nothing(isolated):
    assert not ok(await start(isolated, 7, "gpu-2,gpu-1", uses=["storage"]))["changed"]
    assert [ok(await end(isolated, 7))["changed"] for _ in range(2)] == [True, False]
    assert "no allocation never" in problem(await end(isolated, "never"), 404)


async def test_the_end_of_an_earlier_run_spares_the_present_one(isolated):
    assert not ok(await end(isolated, 7, run="earlier"))["changed"] and await ids(isolated) == ["7"]


async def test_a_dry_run_changes_nothing(isolated):
    assert ok(await start(isolated, 8, "gpu-[5-6]", dry_run=True))["changed"]
    assert ok(await end(isolated, 7, dry_run=True))["changed"]
    assert await ids(isolated) == ["7"] and await delivers(isolated, nic(3), nic(5))


async def test_a_scheduler_token_allocates_and_reads_and_does_nothing_else(site):
    token = ok(await site.api.post("tokens", json={"name": "slurm", "role": "scheduler"}))["token"]
    body = {"hosts": ["gpu-1"], "isolate": True}
    async with api_client(site.url, token) as scheduler, api_client(site.url, site.read_token) as reader:
        assert (await reader.put("allocations/7", json=body)).status_code == 403
        assert ok(await scheduler.put("allocations/7", json=body))["user"] == "slurm"
        assert (await reader.delete("allocations/7")).status_code == 403
        ok(await scheduler.get("status"))
        ok(await scheduler.delete("allocations/7"))
        writes = [
            (method, path.removeprefix("/api/v1/").replace("{", "").replace("}", ""))
            for path, methods in ok(await scheduler.get(f"{site.url}/openapi.json"))["paths"].items()
            for method in methods.keys() - {"get", "query"}
            if path.split("/")[3] not in ("allocations", "diff", "cables", "preflight", "placement", "twin")
        ]
        assert len(writes) > 20
        assert {(await scheduler.request(*each)).status_code for each in writes} == {403}


async def test_ended_jobs_are_kept_for_a_bounded_time_and_number(site, monkeypatch):
    store, leadership = site.replica.allocations.store, site.replica.leadership
    for job in ("a", "b", "c"):
        ok(await start(site, job, "gpu-1", isolate=False))
        ok(await end(site, job))
    monkeypatch.setattr(records, "KEPT_RUNS", 2)
    await store.trim(leadership)
    assert [each["id"] for each in await site.get("allocations", ended=9)] == ["b", "c"]

    class Later(datetime):
        now = staticmethod(lambda _: datetime.now(UTC) + timedelta(days=records.KEPT_DAYS))

    monkeypatch.setattr(records, "datetime", Later)
    await store.trim(leadership)
    assert await site.replica.store.count("allocation/") == 0
