from itertools import permutations

import pytest

from ddcos.config import DataError
from ddcos.gnmi.stubs import gnmi_pb2 as pb
from tests.ddcos.gnmi.rig import ETH1, fails, path

OLD = {"labels": ["old"], "lamp": "old", "crate": [{"name": "a", "size": "old"}, {"name": "old"}]}
A = "/shelf/crate[name=a]"


@pytest.fixture
async def shelf(rig):
    await rig.admin.set(replace=[("/shelf", OLD)])

    async def read():
        return (await rig.admin.read("/shelf", type="CONFIG"))["/shelf"]

    return read


async def test_overlapping_parts_are_joined_in_any_order(rig, shelf):
    parts = [
        ("/shelf", {"candle": "new", "crate": [{"name": "b"}]}),
        ("rfc7951:/sample:shelf/crate", [{"name": "a", "source": {"city": "Oslo"}}]),
        (A, {"size": "new"}),
    ]
    crates = [{"name": "a", "size": "new", "source": {"city": "Oslo"}}, {"name": "b"}]
    for order in permutations(parts):
        await rig.admin.set(replace=[("/shelf", OLD)])
        await rig.admin.set(union_replace=order)
        assert await shelf() == {"candle": "new", "crate": crates}


async def test_only_the_named_subtrees_are_replaced(rig, shelf):
    await rig.admin.set(union_replace=[(A, {"source": {"city": "Oslo"}}), ("/shelf/labels", ["new"])])
    crates = [{"name": "a", "source": {"city": "Oslo"}}, {"name": "old"}]
    assert await shelf() == {"labels": ["new"], "lamp": "old", "crate": crates}


async def test_an_entry_joins_its_whole_list(rig, shelf):
    await rig.admin.set(union_replace=[(A, {}), ("/shelf/crate", [{"name": "a", "size": "new"}])])
    assert (await shelf())["crate"] == [{"name": "a", "size": "new"}]


async def test_parts_at_the_root_replace_everything(rig):
    await rig.admin.set(
        union_replace=[("/", {"sample:shelf": {"lamp": "l"}}), ("/", {"sample:values": {"text": "t"}})]
    )
    assert rig.store.running == {"sample:shelf": {"lamp": "l"}, "sample:values": {"text": "t"}}


async def test_parts_may_agree(rig, shelf):
    whole = {"labels": ["x", "y"], "lamp": "new"}
    await rig.admin.set(
        union_replace=[("/shelf", whole), ("/shelf/lamp", "new"), ("/shelf/labels", ["y", "x"])]
    )
    assert await shelf() == whole


async def test_parts_that_disagree_change_nothing(rig, shelf):
    for parts, place in [
        ([(A, {"size": "S"}), (f"{A}/size", "L")], "size"),
        ([("/shelf", {"crate": [{"name": "a", "size": "S"}]}), (A, {"size": "L"})], "size"),
        ([("/shelf/lamp", "1"), ("/shelf/lamp", "2")], "lamp"),
        ([("/shelf", {"labels": ["x"]}), ("/shelf/labels", ["x", "y"])], "labels"),
        ([("/shelf/lamp", "1"), ("/shelf/candle", "1")], ("lamp", "candle")),
    ]:
        for order in permutations(parts):
            text = await fails("INVALID_ARGUMENT", rig.admin.set(union_replace=order))
            assert "disagree" in text and text.endswith(place)
    assert await shelf() == OLD


async def test_it_stands_alone_in_a_set(rig, shelf):
    for other in ({"delete": [A]}, {"replace": [(A, {})]}, {"update": [(A, {})]}):
        await fails("INVALID_ARGUMENT", rig.admin.set(union_replace=[("/shelf", {})], **other))
    assert await shelf() == OLD


async def test_an_origin_that_cannot_be_written_stops_it(rig, shelf):
    for code, part in [
        ("NOT_FOUND", (pb.Path(origin="cli"), pb.TypedValue(ascii_val="hostname a"))),
        ("INVALID_ARGUMENT", (f"openconfig:{ETH1}", {})),
    ]:
        await fails(code, rig.admin.set(union_replace=[("/shelf", {}), part]))
    assert await shelf() == OLD


async def test_the_reply_follows_the_request(rig):
    reply = await rig.admin.set(union_replace=[(A, {}), ("/shelf", {})])
    united = pb.UpdateResult.UNION_REPLACE
    assert [(each.op, each.path) for each in reply.response] == [(united, path(A)), (united, path("/shelf"))]


async def test_it_can_be_a_confirmed_commit(rig, shelf):
    await rig.admin.set(
        union_replace=[("/shelf", {"lamp": "new"})], extension=[{"commit": {"id": "a", "commit": {}}}]
    )
    assert await shelf() == {"lamp": "new"}
    await rig.admin.set(extension=[{"commit": {"id": "a", "cancel": {}}}])
    assert await shelf() == OLD


async def test_the_back_ends_refusal_is_internal(rig, shelf):
    class Full:
        async def check(self, old, new, changes):
            raise DataError("operation-failed", "the table is full")

    rig.store.backend = Full()
    assert "table is full" in await fails("INTERNAL", rig.admin.set(union_replace=[("/shelf", {})]))
    assert await shelf() == OLD
