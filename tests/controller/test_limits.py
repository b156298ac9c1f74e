"""A controller that is pushed past a limit of docs/limits.md. A limit that is slow to reach is lowered."""

import asyncio

import pytest

from ddcos.base.errors import DdcosError
from ddcos.security.pki import Authority, new_host_key, public_host_key
from ddcos_controller.access.tokens import Caller
from ddcos_controller.telemetry.history import History
from ddcos_controller.telemetry.symptoms import Metric, Symptom, Window
from ddcos_lab.runtime.controller import authority_body
from tests.controller.provisioning.rig import running_depot
from tests.controller.running import TINY, ok, problem, running_controller

pytestmark = pytest.mark.usefixtures("slow_sampling")


@pytest.fixture
async def site(tmp_path):
    async with running_controller(tmp_path) as running:
        yield running


async def test_too_many_boxes_in_one_request(site):
    keys = {"host_key": public_host_key(new_host_key()), "ca": Authority.create().certificate.decode()}
    entry = {"serial": "1", "host": "127.0.0.1", "username": "a", "password": "b", **keys}
    reply = await site.api.put("boxes", json={f"ncp-1-{n}": entry for n in range(1, 4098)})
    assert "at most 4096" in problem(reply, 422)
    assert not site.replica.inventory.boxes


async def test_too_long_a_wait_for_confirmation(site):
    assert "86400" in problem(await site.api.put("intent", json=TINY, params={"confirm_s": 86_401}), 422)


async def test_too_many_users(site, monkeypatch):
    monkeypatch.setattr("ddcos_controller.provisioning.users.MAX_USERS", 2)
    for name in ("a", "b", "a"):
        ok(await site.api.put(f"ztp/users/{name}", json={"password": "a long password"}))
    assert "at most 2 users" in problem(
        await site.api.put("ztp/users/c", json={"password": "a long password"}), 409
    )


async def test_too_many_unfinished_jobs(site, monkeypatch):
    monkeypatch.setattr("ddcos_controller.cluster.jobs.MAX_UNFINISHED", 2)
    jobs = site.replica.jobs
    jobs.register("endless", lambda job: asyncio.Event().wait())
    for _ in range(2):
        await jobs.submit(Caller("admin"), "endless", "waits", {})
    with pytest.raises(DdcosError, match="2 jobs are waiting already"):
        await jobs.submit(Caller("admin"), "endless", "waits", {})


async def test_the_oldest_finished_jobs_are_forgotten(site, monkeypatch):
    monkeypatch.setattr("ddcos_controller.cluster.jobs._KEPT_FINISHED", 2)
    jobs, ids = site.replica.jobs, []
    jobs.register("quick", lambda job: asyncio.sleep(0, {}))
    for _ in range(5):
        ids.append((await jobs.submit(Caller("admin"), "quick", "ends", {})).id)
        assert (await jobs.find(ids[-1], 30)).finished
    # The job that has just ended is kept beside them.
    assert [(await site.api.get(f"jobs/{each}")).status_code for each in ids] == [404, 404, 200, 200, 200]


def test_history_that_is_too_old_is_forgotten(tmp_path):
    history = History(tmp_path / "history.db", 0)
    for second in (100, 200):
        history.record(
            [Window("ncp-1-1", second - 1, second, [Symptom("ncp-1-1:fab1", Metric.CRC_ERRORS, 1)])]
        )
    history.prune(now_s := 7 * 86_400 + 150)
    assert [window.ended_s for window in history.windows(0)] == [200]
    history.close(now_s)


async def test_a_blank_box_past_the_limit_is_not_held(tmp_path, monkeypatch):
    monkeypatch.setattr("ddcos_controller.provisioning.enrolment.MAX_HELD", 1)
    async with running_depot(tmp_path) as depot:
        await depot.units["ncp-1-1"].boot().shows("approval")
        await depot.units["ncp-1-2"].boot().shows("1 serials are held already")


async def test_too_many_cas_for_renewals(site):
    replies = [
        await site.api.put("certificates/cas", json=authority_body(Authority.create(f"CA {n}")))
        for n in range(17)
    ]
    ok(replies[-2])
    assert "at most 16 CAs" in problem(replies[-1], 409)
