import asyncio

import pytest

from ddcos.config import DataError, DatastoreId, Edit, Op, Writer, from_json
from ddcos.gnmi.errors import GnmiError
from ddcos.gnmi.extension import CommitOptions
from ddcos.gnmi.stubs import gnmi_pb2 as pb
from tests.ddcos.gnmi.rig import ETH1, ETHERNET, fails, path
from tests.support import eventually

DESCRIPTION = f"{ETH1}/description"


def route(prefix, metric=1):
    return f"/routes/route[metric={metric}][prefix={prefix}]"


async def test_update_merges_and_replace_drops_the_rest(rig):
    await rig.admin.set(update=[(ETH1, {"enabled": False})])
    assert await rig.admin.read(DESCRIPTION) == {DESCRIPTION: "first"}
    await rig.admin.set(replace=[(ETH1, {"type": ETHERNET})])
    assert await rig.admin.read(ETH1, type="CONFIG") == {ETH1: {"name": "eth1", "type": ETHERNET}}


async def test_the_whole_configuration_can_be_deleted_and_put_back(rig):
    client = rig.callers.client()
    saved = await client.get("/", data_type="config")
    before = rig.store.running
    await client.set(delete=["/"])
    assert await client.get("/", data_type="config") == {}
    await client.set(replace=[("/", saved)])
    assert rig.store.running == before


async def test_a_whole_list_and_a_leaf_list_are_replaced(rig):
    await rig.admin.set(update=[(route("a"), {}), ("/values/tags", ["x", "y"])])
    await rig.admin.set(
        replace=[("/routes/route", [{"prefix": "b", "metric": 1}])], update=[("/values/tags", ["z"])]
    )
    assert list(await rig.admin.read("/routes/route")) == [route("b")]
    assert await rig.admin.read("/values/tags") == {"/values/tags": ["z"]}


async def test_a_delete_expands_wildcards(rig):
    await rig.admin.set(update=[(route(p, m), {"note": "n"}) for p in "ab" for m in (1, 2)])
    await rig.admin.set(delete=["/routes/route[metric=1]", route("b", 2) + "/*", "/.../description"])
    assert await rig.admin.read("/routes/route") == {
        route("a", 2): {"prefix": "a", "metric": 2, "note": "n"},
        route("b", 2): {"prefix": "b", "metric": 2},
    }
    await fails("NOT_FOUND", rig.admin.get(DESCRIPTION))


@pytest.mark.parametrize(
    ("where", "value", "leaf", "expected"),
    [
        (DESCRIPTION, pb.TypedValue(json_val=b"bare text"), DESCRIPTION, "bare text"),
        (DESCRIPTION, pb.TypedValue(json_val=b"1.50"), DESCRIPTION, "1.50"),
        (DESCRIPTION, {"ietf-interfaces:description": "w"}, DESCRIPTION, "w"),
        (ETH1, {"interface": [{"name": "eth1", "description": "w"}]}, DESCRIPTION, "w"),
        (f"{ETH1}/ipv4/mtu", pb.TypedValue(string_val="1500"), f"{ETH1}/ipv4/mtu", 1500),
        (f"{ETH1}/ipv4/mtu", pb.TypedValue(int_val=1500), f"{ETH1}/ipv4/mtu", 1500),
        ("/values/ratio", pb.TypedValue(float_val=0.1), "/values/ratio", "0.1"),
        ("/values/ratio", pb.TypedValue(decimal_val={"digits": 15, "precision": 1}), "/values/ratio", "1.5"),
    ],
    ids=range(8),
)
async def test_values_are_taken_as_clients_send_them(rig, where, value, leaf, expected):
    await rig.admin.set(update=[(where, value)])
    assert await rig.admin.read(leaf, encoding="JSON_IETF") == {leaf: expected}


@pytest.mark.parametrize(
    ("where", "value", "code"),
    [
        (ETH1, {"name": "eth9"}, "INVALID_ARGUMENT"),
        (f"{ETH1}/name", "eth9", "INVALID_ARGUMENT"),
        (ETH1, {"colour": "red"}, "INVALID_ARGUMENT"),
        (ETH1, pb.TypedValue(json_val=b'{"description":'), "INVALID_ARGUMENT"),
        (ETH1, pb.TypedValue(json_val=b"[" * 100_000), "RESOURCE_EXHAUSTED"),
        (ETH1, pb.TypedValue(string_val="x"), "INVALID_ARGUMENT"),
        (DESCRIPTION, None, "INVALID_ARGUMENT"),
        (DESCRIPTION, pb.TypedValue(), "INVALID_ARGUMENT"),
        (DESCRIPTION, pb.TypedValue(json_val=b"\xff"), "INVALID_ARGUMENT"),
        (DESCRIPTION, pb.TypedValue(ascii_val="x"), "UNIMPLEMENTED"),
        ("/routes/route[prefix=a]/note", "x", "INVALID_ARGUMENT"),
        ("/routes/route", {"prefix": "a", "metric": 1}, "INVALID_ARGUMENT"),
        ("/interfaces/interface[name=*]/description", "x", "INVALID_ARGUMENT"),
        ("/interfaces/.../description", "x", "INVALID_ARGUMENT"),
        (f"{ETH1}/oper-status", "up", "INVALID_ARGUMENT"),
        (f"openconfig:{ETH1}/state/description", "x", "INVALID_ARGUMENT"),
        ("/values/favourite", "no such route", "INVALID_ARGUMENT"),
        ("/values/ratio", pb.TypedValue(double_val=float("nan")), "INVALID_ARGUMENT"),
    ],
    ids=range(18),
)
async def test_a_bad_update_changes_nothing(rig, where, value, code):
    before = rig.store.running
    await fails(code, rig.admin.set(update=[("/values/text", "good"), (where, value)]))
    assert rig.store.running is before


async def test_the_reply_repeats_the_prefix_and_paths(rig):
    prefix = path(ETH1)
    prefix.target = "box"
    reply = await rig.admin.set(prefix=prefix, update=[("description", "x"), ("ietf-ip:/ipv4/mtu", 1400)])
    assert (reply.prefix, reply.response[0].path) == (prefix, path("description"))
    assert await rig.admin.read(f"{ETH1}/ipv4/mtu") == {f"{ETH1}/ipv4/mtu": 1400}


@pytest.mark.parametrize("newer", [b"\x7a\x00", b"\x2a\x02\x7a\x00"], ids=["operation", "extension"])
async def test_a_newer_clients_field_is_refused(rig, newer):
    known = pb.SetRequest(delete=[path(DESCRIPTION)]).SerializeToString()
    call = rig.admin.channel.unary_unary("/gnmi.gNMI/Set")(known + newer, **rig.admin.options)
    assert "0.10.0 lacks" in await fails("UNIMPLEMENTED", call)
    assert await rig.admin.read(DESCRIPTION) == {DESCRIPTION: "first"}


@pytest.mark.parametrize(
    ("extension", "code"),
    [
        ({"registered_ext": {"id": 999, "msg": b'{"validate_only": true}'}}, "INVALID_ARGUMENT"),
        ({"registered_ext": {"id": 999, "msg": b'{"confirm-timeout-s": 5}'}}, "INVALID_ARGUMENT"),
        ({"registered_ext": {"id": 999, "msg": b'{"confirm": "a"}'}}, "INVALID_ARGUMENT"),
        ({"registered_ext": {"id": 5}}, "UNIMPLEMENTED"),
        ({"history": {"snapshot_time": 1}}, "UNIMPLEMENTED"),
        ({"master_arbitration": {}}, "INVALID_ARGUMENT"),
        ({"master_arbitration": {"election_id": {"high": 1}}}, "INVALID_ARGUMENT"),
        ({"master_arbitration": {"role": {"id": "qos"}, "election_id": {"low": 1}}}, "UNIMPLEMENTED"),
    ],
    ids=range(8),
)
async def test_an_extension_that_cannot_be_honoured_stops_the_set(rig, extension, code):
    await fails(code, rig.admin.set(delete=[DESCRIPTION], extension=[extension]))
    assert await rig.admin.read(DESCRIPTION) == {DESCRIPTION: "first"}


async def test_validate_only_checks_and_changes_nothing(rig):
    client, dry = rig.callers.client(), CommitOptions(validate_only=True)
    await client.set(update=[(DESCRIPTION, "x")], commit=dry)
    assert await client.get(DESCRIPTION) == "first"
    with pytest.raises(GnmiError) as caught:
        await client.set(update=[("/values/favourite", "x")], commit=dry)
    assert (caught.value.tag, caught.value.app_tag) == ("data-missing", "instance-required")


async def validated_under_a_mark(client, **edits):
    await client.set(commit=CommitOptions(mark="m"))
    await client.set(**edits, commit=CommitOptions(validate_only=True, since="m"))


async def test_edits_that_were_just_validated_are_committed_without_being_made_again(rig, monkeypatch):
    client = rig.callers.client()
    await validated_under_a_mark(client, update=[(DESCRIPTION, "x")])
    monkeypatch.setattr("ddcos.gnmi.set.read_value", None)
    monkeypatch.setattr("ddcos.config.datastore.datastore.apply_edits", None)
    await client.set(update=[(DESCRIPTION, "x")], commit=CommitOptions(since="m"))
    assert await client.get(DESCRIPTION) == "x"


async def test_other_edits_than_those_validated_are_the_ones_committed(rig):
    client = rig.callers.client()
    await validated_under_a_mark(client, update=[(DESCRIPTION, "x")])
    await client.set(update=[(DESCRIPTION, "y")], commit=CommitOptions(since="m"))
    assert await client.get(DESCRIPTION) == "y"


async def test_a_commit_between_validating_and_committing_is_kept(rig):
    client, other = rig.callers.client(), Writer("other", "netconf", rig.store.new_session())
    disable = from_json(
        rig.store.schema.root, {"interfaces": {"interface": [{"name": "eth1", "enabled": False}]}}
    )
    await rig.store.edit(DatastoreId.CANDIDATE, [Edit(Op.MERGE, (), disable)], other)
    await validated_under_a_mark(client, update=[(DESCRIPTION, "x")])
    await rig.store.commit(other)
    await client.set(update=[(DESCRIPTION, "x")], commit=CommitOptions(since="m"))
    assert (await client.get(DESCRIPTION), await client.get(f"{ETH1}/enabled")) == ("x", False)


@pytest.mark.parametrize(("ending", "left"), [("confirm", "newer"), ("cancel", "first")])
async def test_a_confirmed_set_outlives_its_connection_and_ends_by_its_id(rig, ending, left):
    async with rig.callers.client() as first:
        for text in ("new", "newer"):
            await first.set(
                update=[(DESCRIPTION, text)], commit=CommitOptions(confirm_timeout_s=600, persist="42")
            )
    other = rig.callers.client()
    assert await other.get(DESCRIPTION) == "newer"
    await fails("FAILED_PRECONDITION", other.set(update=[(DESCRIPTION, "intruder")]))
    await fails("INVALID_ARGUMENT", other.set(commit=CommitOptions(**{ending: "41"})))
    await other.set(commit=CommitOptions(**{ending: "42"}))
    assert await other.get(DESCRIPTION) == left
    await fails("NOT_FOUND", other.set(commit=CommitOptions(**{ending: "42"})))


async def test_an_unconfirmed_set_is_undone(rig):
    client, before = rig.callers.client(), rig.store.running
    await client.set(delete=[DESCRIPTION], commit=CommitOptions(confirm_timeout_s=0.2, persist="a"))
    await eventually(lambda: rig.store.pending is None and rig.store.running == before)


async def test_a_lower_election_id_is_refused(rig):
    client = rig.callers.client()
    await client.set(election_id=7)
    assert rig.store.epoch == 7
    await fails("PERMISSION_DENIED", client.set(delete=[DESCRIPTION], election_id=6))
    await fails("PERMISSION_DENIED", client.set(commit=CommitOptions(cancel="a"), election_id=6))
    await client.set(delete=[DESCRIPTION], election_id=7)
    assert await client.get(DESCRIPTION) is None


async def test_a_netconf_lock_holds_off_a_set(rig):
    await rig.store.lock(DatastoreId.RUNNING, Writer("admin", "netconf", rig.store.new_session()))
    await fails("FAILED_PRECONDITION", rig.admin.set(delete=[DESCRIPTION]))


class Chip:
    def __init__(self):
        self.applying, self.release, self.full = asyncio.Event(), asyncio.Event(), False

    async def check(self, old, new, changes):
        if self.full:
            raise DataError("operation-failed", "the table is full")

    async def apply(self, old, new, changes):
        self.applying.set()
        await self.release.wait()


async def test_the_back_ends_refusal_is_reported(rig):
    rig.store.backend = Chip()
    rig.store.backend.full = True
    assert "table is full" in await fails("ABORTED", rig.admin.set(delete=[DESCRIPTION]))


async def test_a_set_is_finished_when_its_client_hangs_up(rig):
    rig.store.backend = chip = Chip()
    leaving = rig.callers.caller()
    call = asyncio.create_task(leaving.set(update=[(DESCRIPTION, "kept")]))
    await chip.applying.wait()
    await leaving.channel.close()
    await asyncio.wait([call])
    await rig.admin.capabilities()
    chip.release.set()
    await rig.admin.set(update=[("/values/text", "after")])
    assert await rig.admin.read(DESCRIPTION) == {DESCRIPTION: "kept"}


async def test_concurrent_writers_lose_no_edit(rig):
    async def write(writer):
        for metric in range(5):
            await rig.admin.set(update=[(route(writer, metric), {})])

    await asyncio.gather(*map(write, range(20)))
    assert len(await rig.admin.read("/routes/route")) == 100
