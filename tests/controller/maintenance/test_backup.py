import gzip
import json
import os
import tracemalloc
from pathlib import Path

import msgspec
import pytest

from ddcos.base.errors import BadInput, Refused
from ddcos_controller.maintenance.backup.file import pack, unpack
from ddcos_controller.maintenance.backup.header import PLAIN_1, BackupHeader
from ddcos_controller.store import FORMAT
from tests.agent.running import RunningBox
from tests.controller.processes import ddcos
from tests.controller.running import (
    ALL,
    PASSPHRASE,
    TINY,
    api_client,
    leaf,
    mtu,
    ok,
    problem,
    restored_controller,
    running_controller,
    running_site,
    with_mtu,
)
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("slow_sampling")


async def streamed(items):
    for item in items:
        yield item


async def packed(records, passphrase="right", version=FORMAT):
    return b"".join(
        [chunk async for chunk in pack(streamed([records]), BackupHeader(version, 1), passphrase)]
    )


async def unpacked(file, passphrase="right", chunk_bytes=1 << 16):
    chunks = (file[at : at + chunk_bytes] for at in range(0, len(file), chunk_bytes))
    return {k: v async for records in unpack(streamed(chunks), passphrase, True) for k, v in records.items()}


def format_1(records):
    return PLAIN_1 + gzip.compress(msgspec.json.encode({"epoch": 7, "records": records, "format": 1}), 1)


async def test_restored_controller_adopts_the_boxes_and_carries_on(tmp_path):
    async with running_site(tmp_path) as old:
        await old.apply(with_mtu(4200))
        ok(await old.api.post("tokens", json={"name": "slurm", "role": "admin"}))
        file, history = await old.backup(), await old.get("history")
        await old.stop()
        before = old.configurations()

        async with running_controller(tmp_path / "new", old.fabric) as new:
            assert "encrypted" in problem(await new.api.post("restore", content=file), 400)
            ok(await new.api.post("restore?dry_run=true", content=file, headers=PASSPHRASE))
            assert await new.get("boxes") == []
            for _ in range(2):
                restored = ok(await new.api.post("restore", content=file, headers=PASSPHRASE))
                assert (restored["revision"], restored["adopted"], restored["changed"]) == (2, 3, [])
            await new.settled()
            assert all(new.configurations()[name] is before[name] for name in ALL)
            assert await new.get("history") == history and not await new.replica.store.count("upload/")
            assert "create token slurm" in [entry["action"] for entry in await new.get("audit")]

            assert ok(await new.api.post("rollback/1"))["revision"] == 3
            assert mtu(new.boxes["ncp-1-1"]) == 9000
            assert "not empty" in problem(
                await new.api.post("restore", content=file, headers=PASSPHRASE), 409
            )


async def test_restored_token_is_suspended_until_it_is_enabled(tmp_path):
    async with running_site(tmp_path) as old:
        leaver = ok(await old.api.post("tokens", json={"name": "leaver", "role": "admin"}))["token"]
        file = await old.backup()
        ok(await old.api.delete("tokens/leaver"))
        async with (
            restored_controller(tmp_path / "new", old, file) as new,
            api_client(new.url, leaver) as api,
        ):
            assert new.restored["suspended"] == ["leaver"]
            assert [token["name"] for token in await new.get("tokens") if token["suspended"]] == ["leaver"]
            assert "token enable leaver" in problem(await api.post("tokens/leaver/enable"), 401)
            assert "last admin" in problem(await new.api.delete("tokens/admin"), 409)
            assert (await ddcos("token", "enable", "leaver", DDCOS_URL=new.url, DDCOS_TOKEN=new.token)).stdout
            ok(await api.get("intent"))


async def test_old_backup_shows_the_difference_and_pushes_nothing(tmp_path):
    async with running_site(tmp_path) as old:
        file = await old.backup()
        await old.apply(with_mtu(4200))
        epoch = old.replica.leadership.epoch
        await old.stop()
        async with running_controller(tmp_path / "new", old.fabric) as new:
            damaged = await packed(await unpacked(file, "café") | {"live/box/ncp-1-1": b"{}"}, "café")
            assert "ncp-1-1" in problem(
                await new.api.post("restore", content=damaged, headers=PASSPHRASE), 400
            )
            restored = ok(await new.api.post("restore", content=file, headers=PASSPHRASE))
            assert (restored["adopted"], restored["changed"]) == (1, [])
            assert {(each["actual"], each["intended"]) for each in restored["drift"]} == {("4200", "9000")}
            await eventually(lambda: all(box.store.epoch > epoch for box in new.boxes.values()))
            assert (await new.apply(with_mtu(4200)))["revision"] == 3
            assert (await new.get("drift"))["ok"] and mtu(new.boxes["ncp-1-1"]) == 4200


async def test_key_that_was_replaced_after_the_backup_does_not_come_back(tmp_path):
    async with running_site(tmp_path) as old:
        file = await old.backup()
        ok(await old.api.post("keys/rotate"))
        keys = leaf(old.boxes["ncp-1-1"], "/ddcos-fabric:fabric/key")
        async with restored_controller(tmp_path / "new", old, file) as new:
            assert (new.restored["adopted"], new.restored["drift"]) == (3, [])
            await new.apply(with_mtu(4200), overwrite=True)
            assert leaf(new.boxes["ncp-1-1"], "/ddcos-fabric:fabric/key") == keys


async def test_key_that_was_replaced_does_not_come_back_with_a_copy_of_the_store(tmp_path):
    async with running_site(tmp_path) as site:
        await site.stop()
        copy = (site.folder / "controller.db").read_bytes()
        await site.start()
        ok(await site.api.post("keys/rotate"))
        keys = leaf(site.boxes["ncp-1-1"], "/ddcos-fabric:fabric/key")
        await site.stop()
        (site.folder / "controller.db").write_bytes(copy)
        await site.start()
        assert (await site.apply(with_mtu(4200), overwrite=True))["revision"] == 6
        assert leaf(site.boxes["ncp-1-1"], "/ddcos-fabric:fabric/key") == keys


async def test_backup_with_no_passphrase_gets_one_and_says_where(tmp_path):
    async with running_site(tmp_path) as site:
        file, login = tmp_path / "site.backup", {"DDCOS_URL": site.url, "DDCOS_TOKEN": site.token}
        passphrase = Path(
            json.loads((await ddcos("backup", file, "--json", **login)).stdout)["passphrase_file"]
        )
        assert passphrase.parent != file.parent and passphrase.stat().st_mode & 0o777 == 0o600
        records = await unpacked(file.read_bytes(), passphrase.read_text().strip())
        assert RunningBox.password.encode() in records["live/box/ncp-1-1"]
        elsewhere = await ddcos("restore", file, XDG_CONFIG_HOME=tmp_path, **login)
        assert elsewhere.returncode == 2 and str(passphrase) in elsewhere.stderr

        reply = await site.api.get("backup")
        key = Path(reply.headers["Backup-Passphrase-At"].partition(" on ")[0])
        assert "live/box/ncp-1-1" in await unpacked(reply.content, key.read_text().strip())


@pytest.mark.parametrize("version", [1, 2])
async def test_backup_of_an_empty_controller_does_not_replace_a_good_one(tmp_path, version):
    (file := tmp_path / "site.backup").write_bytes(good := format_1({}) if version == 1 else await packed({}))
    async with running_controller(tmp_path / "controller") as site:
        done = await ddcos("backup", file, DDCOS_URL=site.url, DDCOS_TOKEN=site.token)
    assert done.returncode == 1 and "restore it" in done.stderr
    assert file.read_bytes() == good and {path.name for path in tmp_path.iterdir()} == {
        "controller",
        file.name,
    }


async def test_backup_replaces_only_one_whose_history_it_goes_on_from(tmp_path):
    async with running_site(tmp_path) as old:
        (first := tmp_path / "first").write_bytes(await old.backup())
        await old.apply(with_mtu(4200))
        (second := tmp_path / "second").write_bytes(newer := await old.backup())
        async with restored_controller(tmp_path / "new", old, first.read_bytes()) as new:
            assert (await new.apply(with_mtu(5000), overwrite=True))["revision"] == 3
            done = [
                await ddcos("backup", file, DDCOS_URL=new.url, DDCOS_TOKEN=new.token)
                for file in (first, second)
            ]
    assert [each.returncode for each in done] == [0, 1] and second.read_bytes() == newer


async def test_backup_beyond_the_limit_of_a_request_is_restored(tmp_path):
    async with running_site(tmp_path, TINY) as old:
        for number in range(40):
            await old.replica.store.transact({f"intent/0-bulk/{number:04}": os.urandom(1 << 19)})
        file = await old.backup()
        async with restored_controller(tmp_path / "new", old, file) as new:
            assert len(file) > 20 << 20 and await new.replica.store.count("intent/0-bulk/") == 40


@pytest.mark.parametrize("version", [1, 2])
async def test_reading_holds_only_a_part_of_the_backup(version):
    records = {f"intent/{number}": bytes(1 << 19) for number in range(100)}
    file, count = format_1(records) if version == 1 else await packed(records), 0
    tracemalloc.start()
    async for batch in unpack(streamed([file]), "right", True):
        count += sum(key in records for key in batch)
    held = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 100 and held < sum(map(len, records.values())) / 4


@pytest.mark.parametrize("version", [1, 2])
async def test_damaged_backup_is_refused(version):
    records = {'site/"é"': b"value", "site/y": b""}
    file = format_1(records) if version == 1 else await packed(records)
    assert (await unpacked(file, chunk_bytes=1)).items() >= records.items()
    flipped = file[:-12] + bytes([file[-12] ^ 1]) + file[-11:]
    for damaged in (b"", b"name: fabric\n", file[:-5], file[:-20], flipped):
        with pytest.raises(BadInput):
            await unpacked(damaged)


async def test_wrong_passphrase_and_newer_format_are_named():
    with pytest.raises(BadInput, match="passphrase is wrong"):
        await unpacked(await packed({"site/x": b""}), "wrong")
    newer = await packed({}, version=FORMAT + 1)
    with pytest.raises(Refused, match="newer ddcos"):
        await unpacked(newer)
