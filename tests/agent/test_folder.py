"""A box that has lost a file does not start as a new one, and its repair destroys nothing."""

import os
import sqlite3
from contextlib import closing

import pytest

from ddcos.base.errors import BadInput
from ddcos_agent import daemon
from ddcos_agent.cli.agent import agent
from tests.agent.running import running_box
from tests.controller.provisioning.rig import running_depot
from tests.controller.running import running_site
from tests.support import eventually, missing

DAMAGES = {
    "emptied": lambda file: file.write_bytes(b""),
    "removed": lambda file: file.unlink(),
    "halved": lambda file: os.truncate(file, file.stat().st_size // 2),
}
FILES = ["running.db", "ssh_host_key", "tls.crt", "tls.key", "ca.crt"]


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("damage", DAMAGES)
async def test_a_box_with_a_damaged_file_does_not_start_and_changes_nothing(tmp_path, damage):
    async with running_box(tmp_path, configured=False) as box:
        await box.stop()
        for file in (box.folder / name for name in FILES):
            whole = file.read_bytes()
            DAMAGES[damage](file)
            before = contents(box.folder)
            with pytest.raises(BadInput, match=rf"{file}.*--repair"):
                await box.start()
            assert contents(box.folder) == before
            file.write_bytes(whole)
        await box.start()


async def test_a_changed_byte_in_a_saved_value_is_noticed(tmp_path):
    async with running_box(tmp_path) as box:
        await box.stop()
        file = box.folder / "running.db"
        file.write_bytes(file.read_bytes().replace(b'"10.64.0.', b'"10.65.0.'))
        with pytest.raises(BadInput, match="differs from what was saved"):
            await box.start()


async def test_a_configuration_saved_by_a_release_that_keeps_no_checksum_opens(tmp_path):
    async with running_box(tmp_path) as box:
        await box.stop()
        with closing(sqlite3.connect(box.folder / "running.db")) as database, database:
            database.execute("UPDATE entries SET body = replace(body, 'small', 'large')")
            database.execute("UPDATE meta SET generation = generation + 1")
        await box.start()
        assert box.store.running["ddcos-fabric:fabric"]["name"] == "large"


async def test_a_new_admin_password_does_not_pass_a_lost_configuration_off_as_new(tmp_path):
    async with running_box(tmp_path, configured=False) as box:
        await box.stop()
        agent(box.folder, reset_admin=True)
        (box.folder / "running.db").write_bytes(b"")
        with pytest.raises(BadInput, match=r"running\.db is empty"):
            await box.start()


async def test_a_repaired_box_keeps_its_logins_and_the_controller_configures_it(tmp_path):
    async with running_site(tmp_path) as site:
        box = site.boxes["ncp-1-1"]
        configuration = box.store.running
        await box.stop()
        (box.folder / "running.db").write_bytes(b"half of something")
        agent(box.folder, repair=True)
        assert (box.folder / "damaged-1/running.db").read_bytes() == b"half of something"
        await box.start()
        await eventually(lambda: box.store.running == configuration)


@pytest.mark.parametrize("name", FILES[1:])
async def test_a_repair_of_keys_keeps_the_configuration_and_every_file(tmp_path, name):
    async with running_box(tmp_path, configured=False) as box:
        configuration = box.store.running
        await box.stop()
        (box.folder / name).write_bytes(b"damaged")
        before = contents(box.folder)
        agent(box.folder, repair=True)
        assert set(before.values()) <= set(contents(box.folder).values())
        await box.start()
        assert box.store.running == configuration
        assert (await box.fetch("/metrics", (box.reader, box.reader_password))).status_code == 200


async def test_a_provisioned_box_gets_back_what_it_lost_from_the_controller(tmp_path):
    async with running_depot(tmp_path) as depot:
        await depot.provision()
        unit, entry = depot.units["ncp-1-1"], depot.site.replica.inventory.box("ncp-1-1")
        await unit.halt()
        for name in (*FILES, "users.json"):
            (unit.folder / name).write_bytes(b"")
        agent(unit.folder, repair=True)
        await unit.boot().task
        await depot.in_service()
        assert await depot.delivers()
        assert depot.site.replica.inventory.box("ncp-1-1").host_key == entry.host_key


async def test_what_root_writes_in_a_folder_goes_to_its_owner(tmp_path):
    if os.geteuid():
        missing("this test needs root")
    async with running_box(tmp_path, configured=False) as box:
        await box.stop()
        for path in (box.folder, *box.folder.iterdir()):
            os.chown(path, 4321, 4321)
        daemon.reset_admin(box.folder)
        assert {path.stat().st_uid for path in box.folder.iterdir()} == {4321}
