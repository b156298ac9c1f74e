"""Secrets, from the API to the boxes."""

import pytest

from ddcos.config import (
    DataError,
    Datastore,
    DatastoreId,
    Edit,
    Op,
    Writer,
    from_json,
    get,
    parse_path,
    write_only,
)
from ddcos.models import box_schema
from tests.controller.running import intent, ok, problem, running_controller

RADIUS = {"radius": [{"host": "192.0.2.9", "secret": "logins"}]}
_LEAF = "/ietf-system:system/radius/server[name='a']/udp/shared-secret"


async def put(site, name, value, **query):
    return await site.api.put(f"secrets/{name}", json={"value": value}, params=query)


async def test_secrets_are_listed_refused_and_removed_by_name(tmp_path):
    async with running_controller(tmp_path) as site:
        detail = problem(await site.put_intent(intent(system=RADIUS)), 409)
        assert "logins (system.radius[0].secret)" in detail and "ddcos secret set logins" in detail
        for bad in ("", "two\nlines", "x" * 1025):
            assert "a secret" in problem(await put(site, "logins", bad), 400)
        ok(await put(site, "logins", "hunter2", dry_run=True))
        assert await site.get("secrets") == []

        ok(await put(site, "logins", "hunter2"))
        assert [(each["name"], each["used_by"]) for each in await site.get("secrets")] == [("logins", None)]
        ok(await site.api.delete("secrets/logins"))
        assert "no secret logins" in problem(await site.api.delete("secrets/logins"), 404)
        assert not any(
            b"hunter2" in each.value for each in (await site.replica.store.scan("intent/")).values()
        )


def _system(secret):
    server = {"name": "a", "udp": {"address": "192.0.2.9", "shared-secret": secret}}
    return from_json(box_schema().root, {"ietf-system:system": {"radius": {"server": [server]}}})


@pytest.fixture
async def store(tmp_path):
    store = await Datastore.open(box_schema(), tmp_path / "running.db")
    await replace_all(store, _system(write_only("t1", "hunter2")))
    yield store
    await store.close()


async def replace_all(store, tree):
    await store.edit(DatastoreId.RUNNING, [Edit(Op.REPLACE, (), tree)], Writer("admin", "netconf"))


async def test_a_configuration_reads_back_without_its_secret_and_can_be_written_again(store):
    path, read = parse_path(box_schema(), _LEAF), await store.read()
    assert get(read, path) == "$hidden$t1$"
    await replace_all(store, read)
    assert get(store.running, path) == "$hidden$t1$hunter2"


async def test_the_tag_of_a_secret_that_the_box_lacks_is_refused(store):
    with pytest.raises(DataError, match="not stored here"):
        await replace_all(store, _system("$hidden$t2$"))
