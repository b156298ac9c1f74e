import pytest

from ddcos.gnmi.path import parse_path
from ddcos.gnmi.stubs import gnmi_pb2 as pb
from tests.agent.running import running_box
from tests.ddcos.gnmi.rig import ETH1, Callers, deletes, fails, next_values, until_sync

SHELF = {
    "labels": ["x", "y"],
    "crate": [{"name": "a", "size": "L", "source": {"city": "Oslo"}}, {"name": "b"}],
    "finish": {"paint": "red"},
    "alarm": {"bell": {"tone": "low"}},
}
A, B = "/shelf/crate[name=a]", "/shelf/crate[name=b]"


def depth(level):
    return [{"depth": {"level": level}}]


@pytest.fixture
async def admin(rig):
    await rig.admin.set(replace=[("/shelf", SHELF)])
    return rig.admin


@pytest.mark.parametrize("type", ["ALL", "CONFIG"])
async def test_each_level_adds_the_leaves_one_element_further_down(admin, type):
    second = SHELF | {"crate": [{"name": "a", "size": "L"}, {"name": "b"}], "alarm": {}}
    for level, expected in {
        0: SHELF,
        1: {"labels": ["x", "y"]},
        2: second,
        3: SHELF,
        2**32 - 1: SHELF,
    }.items():
        assert await admin.read("/shelf", type=type, extension=depth(level)) == {"/shelf": expected}


async def test_depth_counts_from_each_match_of_each_path(admin):
    found = await admin.read("/shelf/crate", "/shelf/finish/paint", extension=depth(1))
    assert found == {A: {"name": "a", "size": "L"}, B: {"name": "b"}, "/shelf/finish/paint": "red"}


async def test_a_node_with_nothing_within_the_depth_is_empty_not_missing(admin):
    for where in ("/", "/interfaces", "/shelf/alarm"):
        assert await admin.read(where, extension=depth(1)) == {where: {}}
    await fails("NOT_FOUND", admin.get(f"{B}/source", extension=depth(1)))


async def test_a_list_without_keys_is_a_level_too(rig):
    async def history(_):
        return {"bulk": "b", "event": {(0,): {"text": "t", "cause": {"code": 1}}}}

    rig.store.provide("/sample:history", history)
    for level, events in {1: None, 2: [{"text": "t"}], 3: [{"text": "t", "cause": {"code": 1}}]}.items():
        assert (await rig.admin.read("/history", extension=depth(level)))["/history"].get("event") == events


async def test_state_below_the_depth_is_not_computed(rig):
    assert (await rig.admin.read(ETH1, extension=depth(1)))[ETH1]["oper-status"] == "up"
    assert not rig.ports.asked["statistics"]


async def test_a_stream_tells_only_of_changes_within_the_depth(admin):
    call = await admin.subscribe("/shelf/crate", extension=depth(1))
    assert await until_sync(call) == {f"{A}/name": "a", f"{A}/size": "L", f"{B}/name": "b"}
    await admin.set(update=[(A, {"size": "S", "source": {"city": "Rome"}})])
    assert await next_values(call) == {f"{A}/size": "S"}
    await admin.set(delete=[f"{A}/source", B])
    assert deletes((await call.read()).update) == [B]


async def test_polls_keep_the_depth(admin):
    call = await admin.subscribe(A, mode="POLL", extension=depth(1))
    for extension in ([], depth(1), depth(2)):
        assert await until_sync(call) == {f"{A}/name": "a", f"{A}/size": "L"}
        await call.write(pb.SubscribeRequest(poll={}, extension=extension))
    assert "depth" in await fails("INVALID_ARGUMENT", call.read())


async def test_an_extension_out_of_place_is_refused(admin):
    await fails("UNIMPLEMENTED", admin.set(delete=[A], extension=depth(1)))
    await fails(
        "UNIMPLEMENTED", admin.stub.Capabilities(pb.CapabilityRequest(extension=depth(1)), **admin.options)
    )
    await fails("UNIMPLEMENTED", admin.get(A, extension=[{"commit": {"id": "a", "confirm": {}}}]))
    await fails("UNIMPLEMENTED", (await admin.subscribe(A, extension=[{"config_subscription": {}}])).read())
    await fails("INVALID_ARGUMENT", admin.get(A, extension=depth(1) + depth(2)))


ONLY_BY_NAME = ("/rib/packed", "/rib/table[name=default]/route[")
"""A read of all that is above them leaves them out."""


@pytest.mark.parametrize("type", ["ALL", "STATE"])
async def test_a_box_gives_just_the_leaves_whose_paths_are_short_enough(tmp_path, type):
    async with running_box(tmp_path) as box:
        callers = Callers(box.gnmi_port, box.ca.read_bytes())
        admin = callers.caller(box.username, box.password)
        await box.service._publisher.alarms.check()  # the first poll adds the lanes
        for where in ("/", ETH1, "/hardware", "openconfig:/interfaces"):
            start = len(parse_path(where).elems)
            leaves = await admin.read(where, type=type, encoding="PROTO")
            for level in range(1, 5):
                within = {leaf for leaf in leaves if len(parse_path(leaf).elems) - start <= level}
                found = await admin.read(where, type=type, encoding="PROTO", extension=depth(level))
                unlike = {leaf for leaf in found.keys() ^ within if not leaf.startswith(ONLY_BY_NAME)}
                assert not unlike, (where, level)
        await callers.close()
