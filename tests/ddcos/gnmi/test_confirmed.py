"""The standard commit-confirmed extension."""

import asyncio

import pytest

from ddcos.config import Confirm, ConfirmEvent, DatastoreId, Edit, Op, Writer
from ddcos.gnmi.extension import CommitOptions
from tests.ddcos.gnmi.rig import ETH1, fails
from tests.support import eventually

DESCRIPTION = f"{ETH1}/description"
EDIT = [(DESCRIPTION, "on trial")]


def step(action, id="a", **duration):
    return [{"commit": {"id": id, action: {"rollback_duration": duration} if duration else {}}}]


def own(text):
    return [{"registered_ext": {"id": 999, "msg": text.encode()}}]


async def description(rig):
    return (await rig.admin.read(DESCRIPTION))[DESCRIPTION]


def left_s(rig):
    return rig.store.pending.deadline - asyncio.get_running_loop().time()


@pytest.mark.parametrize(("ending", "left"), [("confirm", "on trial"), ("cancel", "first")])
async def test_a_commit_ends_by_its_id_on_any_connection(rig, ending, left):
    first = rig.callers.caller()
    await first.set(update=EDIT, extension=step("commit", seconds=900))
    await first.channel.close()
    assert await description(rig) == "on trial"
    await rig.admin.set(extension=step(ending))
    assert (await description(rig), rig.store.pending) == (left, None)


async def test_a_commit_is_undone_at_its_deadline(rig):
    before = rig.store.running
    await rig.admin.set(update=EDIT, extension=step("commit", nanos=100_000_000))
    await eventually(lambda: rig.store.pending is None and rig.store.running == before)


@pytest.mark.parametrize("duration", [{}, {"seconds": 0}], ids=["absent", "zero"])
async def test_the_default_is_ten_minutes(rig, duration):
    await rig.admin.set(update=EDIT, extension=step("commit", **duration))
    assert 540 < left_s(rig) <= 600


async def test_a_new_duration_replaces_the_time_left(rig):
    heard = []
    await rig.admin.set(update=EDIT, extension=step("commit", seconds=300))
    rig.store.listen(heard.append)
    await rig.admin.set(extension=step("set_rollback_duration", seconds=1000))
    assert 940 < left_s(rig) <= 1000
    await rig.admin.set(extension=step("set_rollback_duration", nanos=1))
    await eventually(lambda: rig.store.pending is None)
    assert await description(rig) == "first"
    assert [each.event for each in heard if isinstance(each, ConfirmEvent)] == ["extend", "extend", "timeout"]


async def test_a_new_duration_outlasts_the_old_deadline(rig):
    who = Writer("admin", "gnmi")
    await rig.store.edit(DatastoreId.RUNNING, [Edit(Op.REPLACE, (), {})], who, confirm=Confirm(0.05, "a"))
    await rig.store.restart_timer(who, "a", 600)
    await asyncio.sleep(0.1)
    await rig.admin.set(extension=step("confirm"))
    assert rig.store.running == {}


async def test_nothing_else_is_set_while_a_commit_is_pending(rig):
    await rig.admin.set(update=EDIT, extension=step("commit"))
    pending = rig.store.pending
    for extension in ([], step("commit"), step("commit", id="b")):
        for update in ([], [(DESCRIPTION, "amended")]):
            await fails("FAILED_PRECONDITION", rig.admin.set(update=update, extension=extension))
    assert (await description(rig), rig.store.pending) == ("on trial", pending)


@pytest.mark.parametrize(
    ("action", "duration"), [("confirm", {}), ("cancel", {}), ("set_rollback_duration", {"seconds": 5})]
)
async def test_only_the_pending_commit_can_be_acted_on(rig, action, duration):
    await fails("FAILED_PRECONDITION", rig.admin.set(extension=step(action, **duration)))
    await rig.admin.set(update=EDIT, extension=step("commit"))
    pending = rig.store.pending
    await fails("INVALID_ARGUMENT", rig.admin.set(extension=step(action, id="b", **duration)))
    await fails("INVALID_ARGUMENT", rig.admin.set(update=EDIT, extension=step(action, **duration)))
    await rig.callers.client().set(election_id=7)
    stale = {"master_arbitration": {"election_id": {"low": 6}}}
    await fails("PERMISSION_DENIED", rig.admin.set(extension=[*step(action, **duration), stale]))
    assert rig.store.pending is pending


async def test_a_malformed_step_is_refused_with_its_cause(rig):
    for extension, cause in [
        (step("commit", id=""), "needs an id"),
        (step("commit", id="a" * 257), "needs an id"),
        ([{"commit": {"id": "a"}}], "needs an action"),
        (step("commit", seconds=-1), "above 0"),
        (step("commit", seconds=2**32), "at most"),
        (step("set_rollback_duration"), "above 0"),
        (step("set_rollback_duration", seconds=0), "above 0"),
        (step("commit") * 2, "two commit"),
        (step("commit") + own('{"validate-only": true}'), "only since"),
        (step("commit") + own('{"confirm-timeout-s": 5, "persist": "a"}'), "only since"),
    ]:
        assert cause in await fails("INVALID_ARGUMENT", rig.admin.set(update=EDIT, extension=extension))
    assert (await description(rig), rig.store.pending) == ("first", None)


async def test_a_refused_commit_starts_no_timer(rig):
    await fails(
        "INVALID_ARGUMENT", rig.admin.set(update=[("/values/favourite", "x")], extension=step("commit"))
    )
    assert rig.store.pending is None


async def test_either_extension_ends_what_the_other_began(rig):
    client = rig.callers.client()
    await rig.admin.set(update=EDIT, extension=step("commit"))
    await client.set(commit=CommitOptions(confirm="a"))
    await client.set(delete=[DESCRIPTION], commit=CommitOptions(confirm_timeout_s=600, persist="b"))
    await rig.admin.set(extension=step("cancel", id="b"))
    assert (await description(rig), rig.store.pending) == ("on trial", None)


async def test_a_commit_honours_a_mark(rig):
    await rig.admin.set(extension=own('{"mark": "m"}'))
    await rig.admin.set(update=[(DESCRIPTION, "meanwhile")])
    call = rig.admin.set(update=EDIT, extension=step("commit") + own('{"since": "m"}'))
    assert "changed meanwhile" in await fails("FAILED_PRECONDITION", call)
