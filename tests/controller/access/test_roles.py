"""What each role may do, and tokens that end."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from fastapi.routing import iter_route_contexts

from ddcos_controller.api.app import create_app
from tests.controller.running import api_client, mtu, ok, problem, running_controller, running_site, with_mtu
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("slow_sampling")
COMPARISONS = {"diff", "cables", "twin", "preflight", "placement"}
OPERATIONS = {"intent", "confirm", "rollback", "ports", "tenants", "routes", "drain", "undrain", "restart"}
OPERATIONS |= {"allocations"}


@pytest.fixture
async def site(tmp_path):
    async with running_controller(tmp_path) as running:
        yield running


async def token(site, role, name=None, **more):
    return ok(await site.api.post("tokens", json={"name": name or role, "role": role, **more}))["token"]


async def allowed(site, secret, query=""):
    """The first words of the routes that write, and that do not answer 403."""
    found = set()
    async with api_client(site.url, secret) as api:
        for route in iter_route_contexts(create_app(site.replica, None).routes):
            path = re.sub(r"\{\w+\}", "1", route.path_format).removeprefix("/api/v1/")
            for method in set(route.methods or ()) - {"GET", "HEAD", "QUERY"}:
                if (await api.request(method, path + query, content=b"{")).status_code != 403:
                    found.add(path.partition("/")[0])
    return found


async def test_each_role_changes_only_what_is_its_own(site):
    assert await allowed(site, await token(site, "reader")) == COMPARISONS
    assert await allowed(site, await token(site, "scheduler")) == COMPARISONS | {"allocations"}
    assert await allowed(site, await token(site, "operator")) == COMPARISONS | OPERATIONS


async def test_reader_may_try_only_what_an_operator_may_do(site):
    assert await allowed(site, site.read_token, "?dry_run=true") == COMPARISONS | OPERATIONS
    assert await allowed(site, site.read_token, "?dry_run=true&dry_run=false") == COMPARISONS


async def test_dry_run_by_a_reader_changes_no_box(tmp_path):
    async with running_site(tmp_path) as site, api_client(site.url, site.read_token) as api:
        assert ok(await api.put("intent?dry_run=true", json=with_mtu(4200)))["changed"]
        assert mtu(site.boxes["ncp-1-1"]) != 4200 and await site.states() == ["current"]


async def test_token_stops_working_when_it_expires(site):
    async with api_client(site.url, await token(site, "admin", "ci", expires="1s")) as api:

        async def refused():
            return (await api.get("boxes")).status_code == 401

        await eventually(refused)
        assert "expired" in problem(await api.get("boxes"), 401)
    assert [each["name"] for each in await site.get("tokens") if each["expired"]] == ["ci"]
    assert "last admin" in problem(await site.api.delete("tokens/admin"), 409)
    made = ok(await site.api.post("tokens", json={"name": "ci", "expires": "30d"}))
    assert timedelta(days=29) < datetime.fromisoformat(made["expires"]) - datetime.now(UTC) <= timedelta(30)


@pytest.mark.parametrize("expires", ["soon", "", "0d", "2001-01-01", "9" * 30 + "d"])
async def test_expiry_that_is_no_future_time_is_refused(site, expires):
    problem(await site.api.post("tokens", json={"name": "ci", "expires": expires}), 400)
