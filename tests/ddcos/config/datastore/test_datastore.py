import asyncio
from dataclasses import replace

import pytest

from ddcos.config import (
    Commit,
    Confirm,
    ConfirmEvent,
    Content,
    DataError,
    Datastore,
    DatastoreId,
    Edit,
    Op,
    Refusal,
    Writer,
    get,
)
from tests.ddcos.config.samples import SCHEMA, TREE, path
from tests.support import eventually

RUNNING, CANDIDATE = DatastoreId
A, B, GNMI = Writer("ada", "netconf", 1), Writer("bo", "netconf", 2), Writer("cy", "gnmi")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "running.db"


@pytest.fixture
async def store(file):
    store = await Datastore.open(SCHEMA, file)
    await store.edit(RUNNING, [Edit(Op.REPLACE, (), TREE)], A)
    store.events = []
    store.listen(store.events.append)
    yield store
    await store.close()


def setting(where, value):
    return [Edit(Op.REMOVE if value is None else Op.MERGE, path(where), value)]


def motto(text):
    return setting("/motto", text)


async def refused(request):
    with pytest.raises(DataError) as caught:
        await request
    return caught.value


async def saved(file):
    return (await Datastore.open(SCHEMA, file)).running


class Chip:
    def __init__(self):
        self.motto = None
        self.gate = asyncio.Event()
        self.gate.set()

    async def check(self, old, new, changes):
        if new.get("rich:motto") == "too big":
            raise DataError("resource-denied", "no room", path=changes[0].path)

    async def apply(self, old, new, changes):
        self.motto = new.get("rich:motto")
        await self.gate.wait()
        if self.motto == "breaks":
            raise OSError("chip gone")


async def test_a_commit_is_saved_and_announced(store, file):
    await store.edit(CANDIDATE, motto("hi"), A)
    assert store.candidate_dirty and await saved(file) == TREE
    commit = await store.commit(A)
    assert store.events == [commit] and (commit.who, commit.changes[0].new) == (A, "hi")
    assert not store.candidate_dirty and (await saved(file))["rich:motto"] == "hi"


async def test_an_invalid_candidate_is_kept_but_not_committed(store):
    await store.edit(CANDIDATE, setting("/ports/port[name='a']", None), A)
    assert (await refused(store.validate(CANDIDATE))).app_tag == "instance-required"
    error = await refused(store.commit(A))
    assert store.running == TREE and store.events == [Refusal(A, "commit", error)]
    await store.discard(A)
    assert store.candidate is store.running


async def test_the_candidate_keeps_its_edits_over_a_changing_running(store):
    await store.edit(CANDIDATE, [*setting("/types", None), *setting("/ports/port[name='a']/low", 5)], A)
    await store.edit(RUNNING, [*setting("/types/i8", 1), *setting("/ports/port[name='a']/high", 70)], GNMI)
    await store.commit(A)
    assert store.running["rich:types"] == {"i8": 1}
    assert get(store.running, path("/ports/port[name='a']")).items() >= {"low": 5, "high": 70}.items()


async def test_a_node_goes_when_an_edit_makes_its_condition_false(store):
    await store.edit(RUNNING, setting("/ports/port[name='c']/medium", "rich:copper"), A)
    assert get(store.running, path("/ports/port[name='c']/optic")) is None
    error = await refused(store.edit(RUNNING, setting("/ports/port[name='c']/optic/wavelength", 1310), A))
    assert error.tag == "unknown-element"


async def test_a_lock_holds_off_every_other_writer_until_its_session_ends(store):
    await store.lock(RUNNING, A)
    error = await refused(store.lock(RUNNING, B))
    assert (error.tag, error.info) == ("lock-denied", {"session-id": "1"})
    for request in store.edit(RUNNING, motto("b"), B), store.edit(RUNNING, motto("c"), GNMI), store.commit(B):
        assert (await refused(request)).tag == "in-use"
    await refused(store.unlock(RUNNING, B))
    await store.edit(RUNNING, motto("a"), A)
    await store.end_session(A.session)
    await store.lock(RUNNING, B)


async def test_a_changed_candidate_cannot_be_locked_and_unlocking_discards(store):
    await store.lock(CANDIDATE, A)
    await store.edit(CANDIDATE, motto("a"), A)
    await store.unlock(CANDIDATE, A)
    assert not store.candidate_dirty
    await store.edit(CANDIDATE, motto("a"), A)
    assert (await refused(store.lock(CANDIDATE, B))).tag == "lock-denied"


async def test_an_unconfirmed_commit_is_undone_in_time(store):
    store.backend = chip = Chip()
    await store.edit(RUNNING, motto("new"), A, confirm=Confirm(0.01))
    await eventually(lambda: store.pending is None)
    assert (store.running, store.candidate, chip.motto) == (TREE, TREE, None)
    assert [e.kind if isinstance(e, Commit) else e.event for e in store.events] == [
        "commit",
        "start",
        "revert",
        "timeout",
    ]


async def test_a_pending_commit_excludes_others_and_is_saved_only_when_confirmed(store, file):
    await store.edit(CANDIDATE, motto("new"), A)
    await store.commit(A, Confirm(600))
    for who in B, GNMI:
        for request in (
            store.commit(who),
            store.cancel_commit(who),
            *(store.edit(t, motto("x"), who) for t in DatastoreId),
        ):
            assert (await refused(request)).app_tag == "confirm-pending"
    assert (await refused(store.lock(RUNNING, B))).tag == "lock-denied"
    assert await saved(file) == TREE
    await store.commit(A)
    assert store.events[-1] == ConfirmEvent(A, "complete") and (await saved(file))["rich:motto"] == "new"


async def test_the_end_of_its_session_undoes_an_extended_commit_whole(store):
    await store.edit(RUNNING, motto("one"), A, confirm=Confirm(600))
    await store.edit(CANDIDATE, setting("/types/i8", 2), A)
    await store.commit(A, Confirm(900))
    assert store.events[-1] == ConfirmEvent(A, "extend", 900)
    await store.end_session(A.session)
    assert store.running == TREE and store.pending is None


@pytest.mark.parametrize(("ending", "left"), [("confirm", "new"), ("cancel_commit", None)])
async def test_a_persistent_commit_belongs_to_its_token(store, file, ending, left):
    await store.edit(RUNNING, motto("new"), A, confirm=Confirm(600, "42"))
    await store.end_session(A.session)
    assert (await refused(getattr(store, ending)(B, "41"))).tag == "invalid-value"
    await getattr(store, ending)(B, "42")
    assert store.running.get("rich:motto") == (await saved(file)).get("rich:motto") == left


async def test_the_highest_epoch_outlives_a_revert_and_a_restart(store, file):
    await store.edit(RUNNING, motto("new"), replace(A, epoch=5), confirm=Confirm(600))
    await store.cancel_commit(A)
    again = await Datastore.open(SCHEMA, file)
    assert (await refused(again.edit(RUNNING, motto("x"), replace(B, epoch=4)))).app_tag == "stale-epoch"
    await again.edit(RUNNING, motto("by hand"), B)
    assert (again.epoch, again.running["rich:motto"]) == (5, "by hand")


async def test_what_the_backend_refuses_is_rolled_back_and_reported(store, file):
    store.backend = chip = Chip()
    error = await refused(store.edit(RUNNING, motto("too big"), A, test_only=True))
    assert str(error) == "/rich:motto: no room"
    assert "chip gone" in (await refused(store.edit(RUNNING, motto("breaks"), A))).message
    await store.edit(RUNNING, motto("fine"), A, test_only=True)
    assert (chip.motto, store.running, await saved(file)) == (None, TREE, TREE)


async def test_a_write_ends_whole_though_its_caller_is_cancelled(store, file):
    store.backend = chip = Chip()
    chip.gate.clear()
    caller = asyncio.create_task(store.edit(RUNNING, motto("new"), A))
    await eventually(lambda: chip.motto)
    caller.cancel()
    chip.gate.set()
    await store.close()
    assert store.running["rich:motto"] == (await saved(file))["rich:motto"] == "new"


async def test_twenty_writers_lose_nothing(store, file):
    async def write(number):
        who, target = Writer("w", "test", 10 + number), list(DatastoreId)[number % 2]
        await store.edit(target, setting(f"/ports/port[name='c']/lane[id='{number}']", {}), who)
        if target is CANDIDATE:
            await store.commit(who)

    await asyncio.gather(*map(write, range(20)))
    assert set(get(await saved(file), path("/ports/port[name='c']/lane"))) == {(n,) for n in range(20)}


async def test_a_rewritten_value_never_reaches_the_candidate_or_the_file(store, file):
    store.rewrite("/types/secret", lambda text: text[::-1])
    await store.edit(CANDIDATE, setting("/types/secret", "hunter2"), A)
    await store.edit(CANDIDATE, setting("/types/i8", 1), A)
    await store.commit(A)
    assert store.running["rich:types"]["secret"] == "2retnuh" and b"hunter2" not in file.read_bytes()


async def test_state_is_computed_only_where_it_is_read(store):
    computed = []

    async def counters(wanted):
        names = [name for name in "ac" if "counters" in wanted.child("port").entry((name,))]
        computed.extend(names)
        return {"port": {(name,): {"name": name, "counters": {"frames": 7}} for name in names}}

    store.provide("/ports", counters)
    await store.read([path("/types"), path("/ports/port/number")])
    assert await store.read(content=Content.CONFIG) == TREE and computed == []
    tree = await store.read([path("/ports/port[name='c']")], Content.STATE, defaults=True)
    assert tree == {
        "rich:ports": {"port": {("c",): {"name": "c", "counters": {"frames": 7, "unit": "frames"}}}}
    }
    assert computed == ["c"]
    assert get(await store.read(), path("/ports/port[name='a']")).keys() >= {"counters", "number"}


async def test_an_rpc_gets_valid_input_with_its_defaults(store):
    async def reset(parameters, who):
        return {"done": parameters == {"port": "c", "delay": 5} and who == A}

    assert (await refused(store.call("rich:reset", {}, A))).tag == "operation-not-supported"
    store.register_rpc("rich:reset", reset)
    assert await store.call("rich:reset", {"port": "c"}, A) == {"done": True}
    for bad in {}, {"port": "q"}, {"port": "c", "delay": 0}:
        assert (await refused(store.call("rich:reset", bad, A))).where.startswith("/rich:reset/")


async def test_a_failing_listener_stops_neither_the_commit_nor_the_others(store):
    store.listen(lambda event: 1 / 0)
    heard = []
    stop = store.listen(heard.append)
    await store.edit(RUNNING, motto("new"), A)
    store.notify("rich:flap", {"port": "a"})
    store.state_changed("/ports")
    stop()
    store.state_changed("/ports")
    assert [type(event).__name__ for event in heard] == ["Commit", "Notification", "StateChanged"]


@pytest.mark.parametrize("locked_first", [False, True])
async def test_the_candidate_never_replaces_what_was_committed_meanwhile(store, locked_first):
    await (store.lock(CANDIDATE, A) if locked_first else store.edit(CANDIDATE, motto("early"), A))
    await store.edit(RUNNING, motto("acknowledged"), GNMI)
    await store.edit(CANDIDATE, motto("early"), A)
    error = await refused(store.commit(A))
    assert error.app_tag == "overtaken" and "motto was changed meanwhile by cy" in str(error)
    assert store.running["rich:motto"] == "acknowledged"
    await store.discard(A)
    await store.edit(CANDIDATE, motto("knowingly"), A)
    await store.commit(A)
    assert store.running["rich:motto"] == "knowingly"


async def test_an_entry_that_was_edited_since_a_mark_is_not_removed(store):
    await store.mark("m", GNMI)
    await store.edit(RUNNING, setting("/ports/port[name='c']/low", 5), A)
    await store.edit(RUNNING, motto("elsewhere"), GNMI, since="m")
    removal = setting("/ports/port[name='c']", None)
    assert (await refused(store.edit(RUNNING, removal, GNMI, since="m"))).app_tag == "overtaken"
    assert "mark is gone" in str(await refused(store.edit(RUNNING, motto("x"), GNMI, since="other")))


async def test_a_candidate_is_abandoned_from_its_sessions_end_until_it_is_discarded(store):
    await store.edit(CANDIDATE, motto("left"), A)
    assert store.abandoned_by is None
    await store.end_session(A.session)
    await store.discard(B)
    assert [event.who for event in store.events] == [A, None]
