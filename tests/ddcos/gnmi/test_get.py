import pytest

from ddcos.gnmi import reader
from ddcos.gnmi.stubs import gnmi_pb2 as pb
from tests.ddcos.gnmi.rig import ETH1, ETHERNET, fails, path

EVERY_TYPE = {
    "text": "Zürich 机房",
    "signed": -3,
    "wide": str(2**64 - 1),
    "ratio": "1.25",
    "flag": False,
    "marker": [None],
    "blob": "AAH/",
    "either": 7,
    "tags": ["a", "b"],
}


async def test_proto_gives_each_leaf_in_its_own_scalar_type(rig):
    await rig.admin.set(update=[("/values", EVERY_TYPE)])
    [notification] = (await rig.admin.get("/values", encoding="PROTO")).notification
    assert {update.path.elem[-1].name: update.val for update in notification.update} == {
        "text": pb.TypedValue(string_val="Zürich 机房"),
        "signed": pb.TypedValue(int_val=-3),
        "wide": pb.TypedValue(uint_val=2**64 - 1),
        "ratio": pb.TypedValue(double_val=1.25),
        "flag": pb.TypedValue(bool_val=False),
        "marker": pb.TypedValue(bool_val=True),
        "blob": pb.TypedValue(bytes_val=b"\0\1\xff"),
        "either": pb.TypedValue(uint_val=7),
        "tags": pb.TypedValue(leaflist_val={"element": [{"string_val": "a"}, {"string_val": "b"}]}),
    }
    await rig.admin.set(delete=["/values"], update=[(each.path, each.val) for each in notification.update])
    qualified = {f"sample:{name}": value for name, value in EVERY_TYPE.items()}
    assert await rig.admin.read("/values", encoding="JSON_IETF") == {"/values": qualified}


async def test_plain_json_has_bare_names_and_numbers(rig):
    counters = f"{ETH1}/statistics"
    assert (await rig.admin.read(counters))[counters]["in-octets"] == 2**63 + 5
    ietf = await rig.admin.read(counters, encoding="JSON_IETF")
    assert ietf[counters]["ietf-interfaces:in-octets"] == str(2**63 + 5)


async def test_configuration_reads_back_as_it_was_set(rig):
    entry = "/interfaces/interface[name=eth2]"
    assert await rig.admin.read(entry, type="CONFIG") == {entry: {"name": "eth2", "type": ETHERNET}}
    assert await rig.admin.read(f"{entry}/enabled", type="CONFIG") == {f"{entry}/enabled": True}
    assert (await rig.admin.read(entry))[entry]["enabled"] is True


@pytest.mark.parametrize("kind", ["STATE", "OPERATIONAL"])
async def test_state_holds_no_configuration(rig, kind):
    assert set((await rig.admin.read(ETH1, type=kind))[ETH1]) == {
        "name",
        "admin-status",
        "oper-status",
        "statistics",
    }


@pytest.mark.parametrize("leaf", ["oper-status", "state/oper-status"])
async def test_only_the_state_asked_for_is_computed(rig, leaf):
    await rig.admin.get(f"{ETH1}/{leaf}")
    assert rig.ports.asked == {"eth1": 1}


async def test_one_of_two_keys_may_be_a_wildcard(rig):
    routes = [("1.2.5.0/24", 1), ("1.2.5.0/24", 2), ("::/0", 1)]
    await rig.admin.set(update=[(f"/routes/route[prefix={p}][metric={m}]/note", "x") for p, m in routes])
    assert set(await rig.admin.read("/routes/route[metric=01]/note")) == {
        "/routes/route[metric=1][prefix=1.2.5.0/24]/note",
        "/routes/route[metric=1][prefix=::/0]/note",
    }
    assert await rig.admin.read("/routes/route[metric=9]") == {}


@pytest.mark.parametrize(
    ("text", "code", "hint"),
    [
        ("/interfaces/interface[id=1]", "INVALID_ARGUMENT", "its keys are name"),
        ("/interfaces[name=x]", "INVALID_ARGUMENT", "takes no key"),
        ("/routes/route[metric=many]", "INVALID_ARGUMENT", "key metric"),
        ("cli:/interfaces", "UNIMPLEMENTED", "cli:/interfaces"),
        ("/sample:interfaces", "UNIMPLEMENTED", "not in the models"),
        (f"rfc7951:{ETH1}/state", "UNIMPLEMENTED", "not in the models"),
        ("/interfaces/interface[name=nope]/enabled", "NOT_FOUND", "nope"),
        ("/interfaces/interface[name=" + "机" * 20_000 + "]", "NOT_FOUND", "no data"),
    ],
    ids=range(8),
)
async def test_a_wrong_path_says_what_is_wrong(rig, text, code, hint):
    assert hint in await fails(code, rig.admin.get(text))


async def test_wildcards_that_match_too_much_are_refused(rig, monkeypatch):
    monkeypatch.setattr(reader, "MAX_MATCHES", 3)
    assert len(await rig.admin.read("/interfaces/interface/name")) == 2
    await fails("RESOURCE_EXHAUSTED", rig.admin.get("/interfaces/interface/*"))


async def test_many_multi_level_wildcards_match_each_node_once(rig):
    [notification] = (await rig.admin.get("/..." * 60 + "/description")).notification
    assert [update.val.json_val for update in notification.update] == [b'"first"']


async def test_the_target_and_origin_come_back_where_they_were_given(rig):
    prefix = pb.Path(target="box-1", origin="rfc7951")
    [notification] = (await rig.admin.get(f"{ETH1}/*/mtu", prefix=prefix)).notification
    assert notification.prefix == prefix
    assert notification.update[0].path == path(f"{ETH1}/ietf-ip:ipv4/mtu")
    assert not (await rig.admin.get(ETH1)).notification[0].HasField("prefix")


async def test_the_old_form_of_path_is_understood(rig):
    old = pb.Path(element=["interfaces", "interface[name=eth1]", "description"])
    assert await rig.admin.read(old) == {f"{ETH1}/description": "first"}


async def test_use_models_leaves_out_other_modules(rig):
    entry = (await rig.admin.read(ETH1, use_models=[{"name": "ietf-interfaces"}]))[ETH1]
    assert "description" in entry and "ipv4" not in entry
    view = await rig.admin.read(ETH1, use_models=[{"name": "openconfig-interfaces"}])
    assert set(view[ETH1]) == {"name", "state"}
    await fails("UNIMPLEMENTED", rig.admin.get(ETH1, use_models=[{"name": "nope"}]))


async def test_the_openconfig_view_translates_the_native_entry(rig):
    assert await rig.admin.read(f"{ETH1}/state") == {
        f"{ETH1}/state": {
            "name": "eth1",
            "type": ETHERNET,
            "mtu": 9000,
            "description": "first",
            "enabled": True,
            "admin-status": "UP",
            "oper-status": "UP",
            "counters": {
                "in-octets": 2**63 + 5,
                "in-pkts": 9,
                "in-unicast-pkts": 7,
                "in-multicast-pkts": 2,
                "in-errors": 1,
                "last-clear": 1_767_225_600 * 10**9,
            },
        }
    }
    whole = (await rig.admin.read("openconfig:/", encoding="JSON_IETF"))["openconfig:/"]
    state = whole["openconfig-interfaces:interfaces"]["interface"][1]["state"]
    assert (state["oper-status"], state["counters"]["in-errors"]) == ("LOWER_LAYER_DOWN", "1")


async def test_a_list_without_keys_is_one_value(rig):
    async def history(_):
        return {"event": {(0,): {"text": "a"}, (1,): {"text": "b"}}}

    rig.store.provide("/sample:history", history)
    assert await rig.admin.read("/history/event") == {"/history/event": [{"text": "a"}, {"text": "b"}]}
    assert len((await rig.admin.read("/history", encoding="PROTO"))["/history/event"]) == 2


async def test_a_failing_provider_is_logged_and_not_shown(rig, caplog):
    async def broken(_):
        raise RuntimeError("private detail")

    rig.store.provide("/sample:history", broken)
    assert "private" not in await fails("INTERNAL", rig.admin.get("/history"))
    assert "private detail" in caplog.text
