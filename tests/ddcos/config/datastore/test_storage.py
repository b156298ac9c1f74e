"""The saved file: private, versioned, and whole whatever happens to the process or the disk."""

import asyncio
import contextlib
import random
import resource
import sqlite3
import subprocess
import sys
import time

import psutil
import pytest

from ddcos.base.errors import BadInput
from ddcos.config import DataError, Datastore, DatastoreId, Edit, Op, Writer, load_schema
from tests.ddcos.config.samples import SCHEMA, TREE, path, with_routes
from tests.support import REPO

WHO = Writer("ada", "test")


async def filled(file, tree=TREE):
    store = await Datastore.open(SCHEMA, file)
    await store.edit(DatastoreId.RUNNING, [Edit(Op.REPLACE, (), tree)], WHO)
    return store


async def test_the_files_are_private_and_not_held_open(tmp_path):
    await filled(tmp_path / "odd ?#% name.db")
    assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}
    assert not [file for file in psutil.Process().open_files() if file.path.startswith(str(tmp_path))]


async def test_a_file_that_cannot_be_used_is_refused_and_left_alone(tmp_path):
    file = tmp_path / "running.db"
    await filled(file)
    with pytest.raises(BadInput, match="does not fit this version's YANG modules"):
        await Datastore.open(load_schema(["ietf-interfaces"]), file)
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(BadInput, match=r"has format 2.*newer ddcos"):
        await Datastore.open(SCHEMA, file)
    file.write_text("not a database, but precious")
    with pytest.raises(BadInput, match="cannot read the configuration"):
        await Datastore.open(SCHEMA, file)
    assert file.read_text() == "not a database, but precious"


async def test_a_second_writer_of_one_file_is_refused(tmp_path):
    first = await filled(tmp_path / "running.db")
    await filled(tmp_path / "running.db", with_routes(1))
    with pytest.raises(DataError, match="another process"):
        await first.edit(DatastoreId.RUNNING, [Edit(Op.MERGE, path("/motto"), "hi")], WHO)


async def write_generations(file):
    """Run in a child: each commit gives every route the next metric, and is acknowledged on stdout."""
    store = await Datastore.open(SCHEMA, file)
    routes = store.running["rich:routes"]["route"]
    for metric in range(next(iter(routes.values()))["metric"] + 101, 60_000):
        value = {"route": {key: {"metric": metric} for key in routes}}
        await store.edit(DatastoreId.RUNNING, [Edit(Op.MERGE, path("/routes"), value)], WHO)
        print(metric, flush=True)


async def fill_the_disk(file):
    """Run in a child: a limit on file size makes writes fail as a full disk does, at ever later points."""
    store, new = await Datastore.open(SCHEMA, file), with_routes(600)
    old, hard = store.running, resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    for limit in range(0, 10**6, 9000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, hard))
        try:
            await store.edit(DatastoreId.RUNNING, [Edit(Op.REPLACE, (), new)], WHO)
        except DataError as error:
            outcome = error.app_tag
        else:
            outcome = "saved"
        resource.setrlimit(resource.RLIMIT_FSIZE, (hard, hard))
        assert (
            (await Datastore.open(SCHEMA, file)).running
            == store.running
            == (new if outcome == "saved" else old)
        )
        print(outcome)
        if outcome == "saved":
            return


def child(function, file):
    code = "import asyncio, sys, tests.ddcos.config.datastore.test_storage as t; "
    code += f"asyncio.run(t.{function.__name__}(sys.argv[1]))"
    return subprocess.Popen([sys.executable, "-c", code, file], cwd=REPO, stdout=subprocess.PIPE, text=True)


def test_sigkill_in_mid_write_leaves_one_whole_configuration_and_all_that_was_acknowledged(tmp_path):
    file, rng = tmp_path / "running.db", random.Random(1)
    journal = tmp_path / "running.db-journal"
    asyncio.run(filled(file, with_routes(300)))
    for _ in range(3):
        with child(write_generations, file) as writer:
            try:
                first = writer.stdout.readline()
                deadline = time.monotonic() + 2
                while not journal.stat().st_size and time.monotonic() < deadline:
                    time.sleep(0.0002)  # the journal has content only inside a transaction
                time.sleep(rng.random() / 1000)
            finally:
                writer.kill()
            acknowledged = int((first + writer.stdout.read()).split()[-1])
        routes = asyncio.run(Datastore.open(SCHEMA, file)).running["rich:routes"]["route"]
        metrics = {route["metric"] for route in routes.values()}
        assert len(routes) == 300 and metrics in ({acknowledged}, {acknowledged + 1})


def test_a_full_disk_refuses_the_commit_and_keeps_the_old_configuration(tmp_path):
    asyncio.run(filled(tmp_path / "running.db", with_routes(100)))
    with child(fill_the_disk, tmp_path / "running.db") as writer:
        outcomes = writer.stdout.read().split()
    assert writer.returncode == 0 and outcomes[-1] == "saved"
    assert len(outcomes) > 5 and set(outcomes[:-1]) == {"storage"}
