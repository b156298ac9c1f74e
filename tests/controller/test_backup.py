import pytest

from ddcos.errors import BadInput, Refused
from ddcos_controller.backup_file import Backup, pack, unpack
from ddcos_controller.store import FORMAT
from tests.controller.running import (
    ALL,
    api_client,
    mtu,
    ok,
    problem,
    running_controller,
    running_site,
    with_mtu,
)
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("slow_sampling")


async def test_restored_controller_adopts_the_boxes_and_carries_on(tmp_path):
    async with running_site(tmp_path) as old:
        await old.controller.leadership.raise_epoch(above=2**60)  # as if the next machine's clock were behind
        await old.apply(with_mtu(4200))
        scheduler = ok(await old.api.post("tokens", json={"name": "slurm", "role": "admin"}))["token"]
        secret = {"Backup-Passphrase": "caf%C3%A9"}
        file, history = (await old.api.get("backup", headers=secret)).content, await old.get("history")
        await old.stop()
        before = old.configurations()

        async with running_controller(tmp_path / "new", old.fabric) as new:
            assert "encrypted" in problem(await new.api.post("restore", content=file), 400)
            ok(await new.api.post("restore?dry_run=true", content=file, headers=secret))
            assert await new.get("boxes") == []
            for _ in range(2):
                restored = ok(await new.api.post("restore", content=file, headers=secret))
                assert (restored["revision"], restored["adopted"], restored["changed"]) == (2, 3, [])
            await new.settled()
            assert all(new.configurations()[name] is before[name] for name in ALL)
            assert await new.get("history") == history
            assert "create token slurm" in [entry["action"] for entry in await new.get("audit")]

            async with api_client(new.url, scheduler) as api:
                assert ok(await api.post("rollback/1"))["revision"] == 3
            assert mtu(new.boxes["ncp-1-1"]) == 9000
            assert "not empty" in problem(await new.api.post("restore", content=file, headers=secret), 409)


async def test_old_backup_shows_the_difference_and_pushes_nothing(tmp_path):
    async with running_site(tmp_path) as old:
        file = (await old.api.get("backup")).content
        await old.apply(with_mtu(4200))
        epoch = old.controller.leadership.epoch
        await old.stop()
        async with running_controller(tmp_path / "new", old.fabric) as new:
            damaged = unpack(file, None)
            damaged.records["live/box/ncp-1-1"] = b"{}"
            assert "ncp-1-1" in problem(await new.api.post("restore", content=pack(damaged, None)), 400)
            restored = ok(await new.api.post("restore", content=file))
            assert (restored["adopted"], restored["changed"]) == (1, [])
            assert {(each["actual"], each["intended"]) for each in restored["drift"]} == {("4200", "9000")}
            await eventually(lambda: all(box.store.epoch > epoch for box in new.boxes.values()))
            assert (await new.apply(with_mtu(4200)))["revision"] == 3
            assert (await new.get("drift"))["ok"] and mtu(new.boxes["ncp-1-1"]) == 4200


@pytest.mark.parametrize("passphrase", [None, "right"])
def test_damaged_backup_is_refused(passphrase):
    file = pack(Backup(1, {"site/x": b"value"}), passphrase)
    assert unpack(file, passphrase).records == {"site/x": b"value"}
    for damaged in (b"", b"name: fabric\n", file[:-5], file[:-12] + bytes([file[-12] ^ 1]) + file[-11:]):
        with pytest.raises(BadInput):
            unpack(damaged, passphrase)


def test_wrong_passphrase_and_newer_format_are_named():
    with pytest.raises(BadInput, match="passphrase is wrong"):
        unpack(pack(Backup(1, {}), "right"), "wrong")
    with pytest.raises(Refused, match="newer ddcos"):
        unpack(pack(Backup(1, {}, FORMAT + 1), None), None)
