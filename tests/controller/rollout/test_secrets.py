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
from tests.controller.running import (
    intent,
    ok,
    problem,
    restored_controller,
    running_controller,
    running_site,
)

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


@pytest.mark.usefixtures("slow_sampling")
@pytest.mark.parametrize("driver", ["netconf", "gnmi"])
async def test_a_new_value_reaches_its_box_and_no_reply(tmp_path, driver):
    peered = intent(bgp={"asn": 65000, "peers": [{"port": "ncp-1-1:eth36", "asn": 65100, "secret": "md5"}]})
    async with running_site(tmp_path, applied=False, driver=driver) as site:
        box = site.boxes["ncp-1-1"]
        ok(await put(site, "md5", "first <value>"))
        await site.apply(peered)
        assert box.store.backend.applied.config.bgp.peers[0].secret == b"first <value>"
        assert ok(await put(site, "md5", "first <value>"))["rollout"]["state"] == "unchanged"
        assert "no double quote" in problem(await put(site, "md5", 'a "value>'), 409)
        replies = [
            await put(site, "md5", "second <value>", dry_run=True),
            await put(site, "md5", "second <value>"),
        ]
        assert ok(replies[-1])["rollout"]["changed"] == ["ncp-1-1"]
        assert box.store.backend.applied.config.bgp.peers[0].secret == b"second <value>"
        assert (await site.get("drift"))["ok"]
        assert "take it out of the intent" in problem(await site.api.delete("secrets/md5"), 409)

        for path in ("intent", "history", "audit", "jobs", "secrets"):
            replies.append(await site.api.get(path))
        async with box.gnmi() as client:
            seen = [str(await client.get(path)) for path in ("/routing", "/ddcos-system:audit")]
        assert "$hidden$" in seen[0]
        assert not any("value>" in text for text in (*seen, *(each.text for each in replies)))

        async with restored_controller(tmp_path / "new", site, await site.backup()) as new:
            assert new.restored["drift"] == []
            assert new.replica.revisions.current.secrets["md5"].value == "second <value>"
