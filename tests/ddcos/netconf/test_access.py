import asyncio
import logging

import asyncssh
import pytest

from ddcos.config import DataError
from tests.ddcos.netconf.wire import (
    SYSTEM,
    described,
    edit_config,
    lock,
    outcome,
    subscribe,
    tenant,
    texts,
    user,
)

ROLE = '<role xmlns="urn:ddcos:ddcos-system">%s</role>'
VIEWER = {"username": "viewer", "password": "opensesame"}
ADD_VIEWER = user("viewer", "<password>$0$opensesame</password>" + ROLE % "read-only")
AUDIT = '<audit xmlns="urn:ddcos:ddcos-system"/>'
CLEAR = '<clear-counters xmlns="urn:ddcos:ddcos-chip">%s</clear-counters>'


async def test_wrong_password_is_refused_and_audited(box, a, connect):
    for login in ({"password": "guess"}, {"username": "stranger"}):
        with pytest.raises(asyncssh.PermissionDenied):
            await connect(box, **login)
    audit = await a.get(AUDIT)
    assert "stranger" in texts(audit, "user") and "login" in texts(audit, "operation")
    assert b"guess" not in a.raw


async def test_configured_ssh_key_logs_in_and_another_does_not(box, a, connect):
    key, other = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    algorithm, data = key.export_public_key().decode().split()
    leaves = f"<name>k</name><algorithm>{algorithm}</algorithm><key-data>{data}</key-data>"
    entry = f"<authorized-key>{leaves}</authorized-key>"
    assert await a.edit(user("ops", entry + ROLE % "admin")) == "ok"
    ops = await connect(box, username="ops", password=None, client_keys=[key])
    assert await ops.edit(described("by key")) == "ok"
    with pytest.raises(asyncssh.PermissionDenied):
        await connect(box, username="ops", password=None, client_keys=[other])


async def test_read_only_user_reads_but_changes_nothing(box, a, connect):
    assert await a.edit(ADD_VIEWER) == "ok"
    viewer = await connect(box, **VIEWER)
    writes = [
        edit_config(described("x")),
        edit_config(described("x"), "candidate"),
        "<copy-config><target><running/></target><source><candidate/></source></copy-config>",
        lock(),
        "<commit/>",
        "<cancel-commit/>",
        "<discard-changes/>",
        f"<kill-session><session-id>{a.id}</session-id></kill-session>",
        CLEAR % "",
    ]
    assert {await viewer.ask(operation) for operation in writes} == {"access-denied"}
    assert await viewer.description() == "first"
    epoch = 'xmlns:e="urn:ddcos:epoch" e:epoch="%d"'
    assert await viewer.ask(subscribe(), epoch % 99) == await a.ask(lock(), epoch % 1) == "ok"


async def test_secrets_reach_neither_a_read_only_user_nor_a_log(box, a, connect, caplog):
    caplog.set_level(logging.INFO)
    assert await a.edit(ADD_VIEWER, "candidate") == "ok"
    assert b"opensesame" not in await a.snapshot("candidate")
    assert await a.ask("<commit/>") == "ok"
    assert await a.edit(user("viewer", "<password>$0$opensesame2</password>")) == "ok"
    assert await a.edit(user("viewer", "<password>opensesame3</password>")) == "invalid-value"
    (stored,) = texts(await a.config(user("viewer", "")), "password")
    assert stored.startswith("$6$")
    viewer = await connect(box, username="viewer", password="opensesame2")
    for read in (viewer.get, viewer.config, lambda: viewer.config(source="candidate")):
        assert texts(await read(), "password") == texts(await read(), "secret") == []
        assert b"opensesame" not in viewer.raw and b"$6$" not in viewer.raw
    guess = user("viewer", f"<password>{stored}</password>")
    assert (texts(await a.config(guess), "name"), texts(await viewer.config(guess), "name")) == (
        ["viewer"],
        [],
    )
    hashed = "/s:system//s:user[starts-with(s:password, '$6')]/s:name"
    probe = f'<get><filter type="xpath" xmlns:s="{SYSTEM}" select="{hashed}"/></get>'
    assert "viewer" in texts(await a.data(probe), "name") and not texts(await viewer.data(probe), "name")
    assert "opensesame" not in caplog.text and stored not in caplog.text


@pytest.mark.parametrize(
    "change",
    [
        user("viewer", ROLE % "admin"),
        user("viewer", "<password>$0$another</password>"),
        user("viewer", "").replace("<user>", '<user nc:operation="delete">'),
    ],
    ids=["role", "password", "removal"],
)
async def test_change_of_a_user_ends_its_idle_connection(box, a, connect, change):
    assert await a.edit(ADD_VIEWER) == "ok"
    viewer = await connect(box, **VIEWER)
    assert await a.edit(change) == "ok"
    await asyncio.wait_for(viewer.connection.wait_closed(), 30)
    assert await a.ask("<get/>") != "access-denied"


async def test_admin_who_changes_their_own_password_hears_so_first(box, a, connect):
    assert await a.edit(user("ops", "<password>$0$first</password>" + ROLE % "admin")) == "ok"
    ops = await connect(box, username="ops", password="first")
    assert await ops.edit(user("ops", "<password>$0$second</password>")) == "ok"
    await asyncio.wait_for(ops.connection.wait_closed(), 30)


async def test_netconf_is_all_that_a_client_may_open(bare, connect):
    connection = (await connect(await bare())).connection
    for request in ({}, {"command": "true"}, {"subsystem": "sftp"}):
        with pytest.raises(asyncssh.ChannelOpenError):
            await connection.open_session(**request)


async def test_audit_says_who_changed_what_and_what_was_refused(bare, connect):
    box = await bare()
    admin, viewer = await connect(box), await connect(box, username="viewer")
    contact = f'<system xmlns="{SYSTEM}"><contact>%s</contact></system>'
    assert await admin.edit(contact % "one") == await admin.edit(contact % "two") == "ok"
    assert await admin.edit(tenant("x", "delete")) == "data-missing"
    assert await viewer.edit(contact % "three") == "access-denied"
    entries = box.audit.entries()
    assert [(e.user, e.result) for e in entries] == [("admin", "ok")] * 2 + [
        ("admin", "data-missing"),
        ("viewer", "access-denied"),
    ]
    assert entries[1].detail == "replace /ietf-system:system/contact = two"
    assert {(e.protocol, e.source) for e in entries} == {("netconf", "127.0.0.1")}


async def test_yang_rpc_reaches_its_handler_and_its_failures_reach_the_client(bare, connect):
    box, calls = await bare(read_only_rpcs=["ddcos-chip:clear-counters"]), []

    async def clear(arguments, who):
        calls.append((arguments.get("port"), who.user))
        if len(calls) > 1:
            raise DataError("in-use", "busy") if len(calls) == 2 else KeyError("a private detail")

    wire = await connect(box, username="viewer")
    assert await wire.ask(CLEAR % "") == "operation-not-supported"
    box.store.register_rpc("ddcos-chip:clear-counters", clear)
    assert await wire.ask(CLEAR % "<frob/>") == "unknown-element"
    assert [await wire.ask(CLEAR % "") for _ in range(2)] == ["ok", "in-use"]
    assert outcome(await wire.call(CLEAR % "")) == "operation-failed"
    assert b"private" not in wire.raw
    assert calls == [(None, "viewer")] * 3
