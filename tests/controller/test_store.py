"""One suite for both stores."""

import asyncio
import os
import secrets

import pytest

from ddcos.errors import BadInput, Refused
from ddcos.security.pki import Authority
from ddcos_controller.problems import Unavailable
from ddcos_controller.store import FORMAT, Conflict, StoreSettings, etcd_cluster, open_store
from ddcos_controller.store.base import MAX_WRITES, batches
from ddcos_controller.store.blobs import read_blob, write_blob
from ddcos_controller.store.etcd_loader import load_etcd3
from ddcos_controller.store.mirror import Mirror
from tests.controller.etcd import running_etcd
from tests.support import eventually


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    with running_etcd(tmp_path_factory.mktemp("etcd"), size=1) as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "etcd"])
def settings(request):
    if request.param == "sqlite":
        return StoreSettings()
    return request.getfixturevalue("etcd").settings(secrets.token_hex(4))


@pytest.fixture
async def store(settings, tmp_path):
    opened = await open_store(settings, tmp_path)
    yield opened
    await opened.close()


async def test_transaction_writes_all_or_nothing(store):
    version = await store.transact({"a": b"1", "b": b"1"}, {"a": 0})
    with pytest.raises(Conflict):
        await store.transact({"a": b"2", "b": None}, {"a": version, "b": 0})
    assert [await store.get(key) for key in "ab"] == [(b"1", version)] * 2
    assert await store.transact({"a": b"2", "b": None}, {"a": version}) > version
    assert (await store.get("a")).value == b"2" and await store.get("b") is None


async def test_of_racing_writers_exactly_one_wins(store):
    attempts = [store.transact({"key": b"%d" % n}, {"key": 0}) for n in range(10)]
    results = await asyncio.gather(*attempts, return_exceptions=True)
    assert sum(not isinstance(result, Conflict) for result in results) == 1


async def test_scan_is_ordered_and_bounded(store):
    await store.transact(dict.fromkeys(["p/3", "p/1", "p/é", "p/2", "p0", "q/1"], b"x"))
    assert list(await store.scan("p/")) == ["p/1", "p/2", "p/3", "p/é"]
    assert list(await store.scan("p/", start="2", before="é")) == ["p/2", "p/3"]
    assert list(await store.scan("p/", limit=2, reverse=True)) == ["p/é", "p/3"]
    assert await store.count("p/") == 4


async def test_more_than_one_transaction_holds_is_refused_and_batches_fit(store):
    writes = {f"k/{n:04}": bytes(20_000) for n in range(3 * MAX_WRITES)}
    with pytest.raises(Refused, match="at most"):
        await store.transact(writes)
    for batch in batches(writes):
        await store.transact(batch)
    assert await store.count("k/") == len(writes)


async def test_value_larger_than_any_transaction_reads_back(store):
    document = {"text": secrets.token_hex(2_500_000)}
    await store.transact(await write_blob(store.transact, "blob", document))
    assert await read_blob(store, "blob") == document


async def test_mirror_follows_puts_and_deletions_by_others(store):
    mirror = Mirror(store)
    table = mirror.table("n", int)
    following = asyncio.create_task(mirror.follow())
    await store.transact({"live/n/a": b"1", "live/n/b": b"0"})
    await eventually(lambda: dict(table) == {"a": 1, "b": 0})
    await store.transact({"live/n/a": None, "live/n/c": b"3"})
    await eventually(lambda: dict(table) == {"b": 0, "c": 3})
    following.cancel()


async def test_data_outlives_the_process_and_a_newer_format_is_refused(settings, tmp_path):
    store = await open_store(settings, tmp_path)
    await store.transact({"format": b"%d" % (FORMAT + 1)})
    await store.close()
    with pytest.raises(Refused, match=f"format {FORMAT + 1}.*newer ddcos"):
        await open_store(settings, tmp_path)


async def test_sqlite_is_private_to_one_controller_and_its_user(tmp_path):
    store = await open_store(StoreSettings(), tmp_path)
    with pytest.raises(Refused, match="another controller"):
        await open_store(StoreSettings(), tmp_path)
    assert {os.stat(path).st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
    await store.close()


async def test_damaged_sqlite_file_is_named_and_kept(tmp_path):
    (tmp_path / "controller.db").write_bytes(b"not a database" * 100)
    with pytest.raises(Refused, match=r"controller\.db.*restore"):
        await open_store(StoreSettings(), tmp_path)
    assert (tmp_path / "controller.db").read_bytes().startswith(b"not a database")


@pytest.mark.parametrize("url", ["postgres://x", "etcd://", "etcd://a b:1"])
async def test_unknown_store_is_bad_input(url, tmp_path):
    with pytest.raises(BadInput, match="--store"):
        await open_store(StoreSettings(url), tmp_path)


async def test_mirror_recovers_from_a_compacted_watch(etcd, tmp_path):
    store = await open_store(etcd.settings("compacted"), tmp_path)
    mirror = Mirror(store)
    table = mirror.table("n", int)
    await mirror.write({"live/n/old": b"1"})
    await store.transact({"live/n/old": None})
    await store.transact({"live/n/new": b"2"})
    version = await store.transact({"other": b""})
    files = {"ca_cert": str(etcd.ca), "cert_cert": str(etcd.certificate), "cert_key": str(etcd.key)}
    with load_etcd3().client(
        "127.0.0.1", etcd.ports[0], **files, grpc_options=[("grpc.enable_http_proxy", 0)]
    ) as client:
        client.compact(version, physical=True)
    following = asyncio.create_task(mirror.follow())
    await eventually(lambda: dict(table) == {"new": 2})
    following.cancel()
    await store.close()


async def test_claim_passes_on_when_released_and_fences_its_old_holder(etcd, tmp_path):
    one, other = [await open_store(etcd.settings("claims"), tmp_path) for _ in range(2)]
    first = await one.claim("leader", b"one")
    waiting = asyncio.create_task(other.claim("leader", b"other"))
    await one.transact({"x": b"1"}, {"leader": first.version})
    assert not waiting.done()
    await first.release()
    second = await waiting
    with pytest.raises(Conflict):
        await one.transact({"x": b"2"}, {"leader": first.version})
    await second.release()
    await one.close()
    await other.close()


async def test_etcd_with_a_certificate_from_another_ca_is_not_trusted(etcd, tmp_path, monkeypatch):
    monkeypatch.setattr(etcd_cluster.Cluster.call, "__defaults__", (0,))
    (tmp_path / "other.crt").write_bytes(Authority.create().certificate)
    with pytest.raises(Unavailable, match=r"(?i)certificate|ssl|tls"):
        await open_store(
            StoreSettings(etcd.url("x"), tmp_path / "other.crt", etcd.certificate, etcd.key), tmp_path
        )
