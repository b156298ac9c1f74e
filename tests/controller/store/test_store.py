"""One suite for both stores."""

import asyncio
import contextlib
import os
import secrets
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from ddcos.base.errors import BadInput, Refused
from ddcos.security.pki import Authority
from ddcos_controller.access.audit import Audit, AuditEntry
from ddcos_controller.errors import Unavailable
from ddcos_controller.store import FORMAT, Conflict, DamagedRecord, StoreSettings, etcd_cluster, open_store
from ddcos_controller.store.base import MAX_WRITES, batches
from ddcos_controller.store.blobs import read_blob, write_blob
from ddcos_controller.store.etcd import EtcdStore
from ddcos_controller.store.etcd_loader import load_etcd3
from ddcos_controller.store.sqlite import SqliteStore
from ddcos_controller.store.watch_cache import WatchCache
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
    await store.transact((await write_blob(store.transact, "blob", document))[0])
    assert await read_blob(store, "blob") == document


async def test_mirror_follows_puts_and_deletions_by_others(store):
    cache = WatchCache(store)
    table = cache.table("n", int)
    following = asyncio.create_task(cache.follow())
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
    cache = WatchCache(store)
    table = cache.table("n", int)
    await cache.write({"live/n/old": b"1"})
    await store.transact({"live/n/old": None})
    await store.transact({"live/n/new": b"2"})
    version = await store.transact({"other": b""})
    files = {"ca_cert": str(etcd.ca), "cert_cert": str(etcd.certificate), "cert_key": str(etcd.key)}
    with load_etcd3().client(
        "127.0.0.1", etcd.ports[0], **files, grpc_options=[("grpc.enable_http_proxy", 0)]
    ) as client:
        client.compact(version, physical=True)
    following = asyncio.create_task(cache.follow())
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


@contextlib.asynccontextmanager
async def raw(settings, folder):
    """The store as anyone with its file, or with etcdctl, sees it."""
    store = SqliteStore(folder / "controller.db", True) if settings.url == "sqlite" else EtcdStore(settings)
    try:
        yield store
    finally:
        await store.close()


async def filled(settings, folder, writes):
    store = await open_store(settings, folder)
    await store.transact(writes)
    await store.close()


async def test_pages_give_every_key_once_and_few_large_values_at_a_time(store):
    keys = [f"{prefix}/{n:04}" for prefix in ("audit", "intent", "live") for n in range(70)]
    for batch in batches(dict.fromkeys(keys, b"")):
        await store.transact(batch)
    pages = [list(page) async for page in store.pages()]
    assert [key for page in pages for key in page if "/" in key] == keys
    assert max(len(page) for page in pages if any("intent/" in key for key in page)) < 70


async def test_values_are_unreadable_without_the_key(settings, tmp_path):
    await filled(settings, tmp_path, {"live/box/a": b"the password"})
    async with raw(settings, tmp_path) as store:
        assert b"password" not in (await store.get("live/box/a")).value
    key = tmp_path / "encryption.key"
    key.rename(tmp_path / "copy.key")
    with pytest.raises(Refused, match=r"encryption\.key is missing"):
        await open_store(settings, tmp_path)
    key.write_text(secrets.token_hex(32))
    with pytest.raises(Refused, match="is not the key"):
        await open_store(settings, tmp_path)
    store = await open_store(replace(settings, encryption_key=tmp_path / "copy.key"), tmp_path)
    assert (await store.get("live/box/a")).value == b"the password"
    await store.close()


async def test_store_of_the_first_format_is_encrypted_and_keeps_no_clear_copy(settings, tmp_path):
    records = {f"live/box/{n:03}": b"the password %d" % n for n in range(300)}
    async with raw(settings, tmp_path) as store:
        for batch in batches(records | {"format": b"1"}):
            version = await store.transact(batch)
    store = await open_store(settings, tmp_path)
    assert {key: entry.value for key, entry in (await store.scan("live/box/")).items()} == records
    assert not any(b"the password" in file.read_bytes() for file in tmp_path.iterdir())
    await store.close()
    if settings.url != "sqlite":
        async with raw(settings, tmp_path) as store:
            request = store._rpc.RangeRequest(key=store._key("live/box/000"), revision=version)
            with pytest.raises(Unavailable, match="compacted"):
                await store._cluster.call(lambda c, options: c.kvstub.Range.future(request, **options), 0)


async def test_store_is_not_upgraded_under_an_older_replica(etcd, tmp_path):
    settings = etcd.settings("older", lease_s=0)
    async with raw(etcd.settings("older"), tmp_path) as older:
        await older.transact({"format": b"1"})
        claim = await older.claim("live/leader/name", b"older")
        with pytest.raises(Refused, match="stop every replica"):
            await open_store(settings, tmp_path)
        assert (await older.get("format")).value == b"1"
        await claim.release()


async def test_emptied_store_is_not_taken_for_a_new_one(settings, tmp_path):
    await filled(settings, tmp_path, {"live/box/a": b""})
    async with raw(settings, tmp_path) as store:
        await store.remove_all("")
    with pytest.raises(Refused, match=r"emptied.*new --state.*ddcos restore"):
        await open_store(settings, tmp_path)


@pytest.mark.parametrize("harm", [lambda file: file.write_bytes(b""), os.unlink], ids=["cut", "removed"])
@pytest.mark.parametrize("first_format", [False, True])
async def test_sqlite_file_that_is_cut_or_removed_is_not_made_anew(tmp_path, harm, first_format):
    await filled(StoreSettings(), tmp_path, {})
    if first_format:
        (tmp_path / "store.used").rename(tmp_path / "history.db")
    harm(tmp_path / "controller.db")
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(Refused, match=r"controller\.db is (empty|gone).*ddcos restore"):
        await open_store(StoreSettings(), tmp_path)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before


async def test_damaged_record_is_named_and_can_be_set_aside(settings, tmp_path):
    await filled(settings, tmp_path, {"live/job/1": b"{}", "live/ledger/fabric": b"{}"})
    async with raw(settings, tmp_path) as store:
        value = (await store.get("live/job/1")).value
        await store.transact({"live/job/1": (damaged := value[:-1] + bytes([value[-1] ^ 1]))})
    with pytest.raises(DamagedRecord, match=r"live/job/1 is damaged.*--set-aside live/job/1"):
        await open_store(settings, tmp_path)
    with pytest.raises(BadInput, match="cannot do without"):
        await open_store(replace(settings, set_aside=("live/ledger/fabric",)), tmp_path)
    await filled(replace(settings, set_aside=("live/job/1",)), tmp_path, {})
    async with raw(settings, tmp_path) as store:
        assert (await store.get("damaged/live/job/1")).value == damaged


async def test_record_that_cannot_be_decoded_is_named(store):
    cache = WatchCache(store)
    cache.table("n", int)
    with pytest.raises(DamagedRecord, match="live/n/a"):
        await cache.write({"live/n/a": b"{"})
    assert "live/n/a" in cache.trouble


async def test_mirror_notices_a_record_that_went_back_though_the_store_went_on(tmp_path):
    store = await open_store(StoreSettings(), tmp_path)
    cache = WatchCache(store)
    await cache.write({"live/n/a": b"1"})
    with closing(sqlite3.connect(tmp_path / "controller.db", isolation_level=None)) as database:
        row = database.execute("SELECT * FROM entry WHERE key = 'live/n/a'").fetchone()
        await cache.write({"live/n/a": b"2"})
        database.execute("REPLACE INTO entry VALUES (?, ?, ?)", row)
    with pytest.raises(Unavailable, match="gone back"):
        await cache.sync()
    await store.close()


async def test_audit_is_searched_in_ranges_that_hold_little_more_than_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("ddcos_controller.access.audit._PAGE", 20)
    store, began = await open_store(StoreSettings(), tmp_path), datetime(2026, 1, 1, tzinfo=UTC)
    times = [began + timedelta(days=400 * (n > 700), seconds=n // 2) for n in range(1000)]
    entries = [
        AuditEntry(time=t, user=f"u{n % 100}", source="", action=str(n), result="ok")
        for n, t in enumerate(times)
    ]
    for batch in batches(
        {k: v for n, entry in enumerate(entries) for k, v in entry.stored(f"{n:04}").items()}
    ):
        await store.transact(batch)
    scan, in_range = store.scan, []

    async def counting(prefix, limit, **bounds):
        in_range.append(len(await scan(prefix, **bounds)))
        return await scan(prefix, limit=limit, **bounds)

    store.scan = counting
    assert await Audit(store).entries(None, 1000, user="u7") == entries[7::100]
    assert sum(in_range) < 4 * len(entries)  # etcd sorts all of a range
    assert await Audit(store).entries(times[690], 1000) == entries[690:]
    await store.close()


async def test_etcd_that_is_full_or_wants_a_login_says_so(tmp_path):
    with running_etcd(tmp_path / "etcd", size=1, options={"quota-backend-bytes": 1 << 20}) as cluster:
        store = await open_store(cluster.settings("site"), tmp_path)
        for words in (
            "user add root:root",
            "user add ddcos:secret",
            "role add ddcos",
            "role grant-permission ddcos --prefix readwrite /site/",
            "user grant-role ddcos ddcos",
            "auth enable",
        ):
            cluster.control(*words.split())
        await store.probe()
        assert "--etcd-user" in store.write_trouble
        await store.close()

        (tmp_path / "password").write_text("wrong\n")
        login = cluster.settings("site", user="ddcos", password_file=tmp_path / "password")
        with pytest.raises(Unavailable, match="refuses the login"):
            await open_store(login, tmp_path)
        (tmp_path / "password").write_text("secret\r\n")
        store = await open_store(login, tmp_path)
        cache = WatchCache(store)
        cluster.kill(0)  # which forgets its tokens
        await asyncio.to_thread(cluster.heal)
        await cache.write({"live/n/a": b"1"})
        with pytest.raises(Unavailable, match=r"is full.*alarm disarm"):
            for _ in range(100):
                await store.transact({"large": bytes(400_000)})
        await store.probe()
        assert cache.reachable and "is full" in cache.trouble
        await store.close()
