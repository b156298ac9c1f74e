"""The wire client and its guard, against the double."""

import asyncio

import pytest

from ddcos.sdk.chip import ChipUnavailable
from ddcos.sdk.syncd import values
from ddcos.sdk.syncd.client import SaiClient, SaiOperation
from ddcos.sdk.syncd.database import Database, OutOfStep
from ddcos.sdk.syncd.sai import SUCCESS, SaiType
from ddcos.sdk.syncd.validation import BadSaiCall, RequestValidator
from tests.ddcos.sdk.syncd.double.daemon import REPLIES
from tests.ddcos.sdk.syncd.entries import fail

SWITCH, PORT, ROUTER, WRED = (
    "oid:0x21000000000000",
    "oid:0x1000000000002",
    "oid:0x300000000000a",
    "oid:0x13000000000099",
)
FABRIC_SWITCH = {"INIT_SWITCH": "true", "TYPE": "SAI_SWITCH_TYPE_FABRIC", "SWITCH_ID": "9"}
MAP = {"TYPE": "SAI_QOS_MAP_TYPE_DSCP_TO_TC"}
NUMBERS = values.compact(values.SystemPortConfig(0, 1, 2, 8, 3, 1000)._asdict())


def route(prefix, router=ROUTER):
    return values.entry_key(SaiType.ROUTE_ENTRY, prefix, router, SWITCH)


@pytest.mark.parametrize(
    ("call", "arguments", "reason"),
    [
        ("change", (SaiType.SWITCH, SWITCH, "MAX_VOQS", "1"), "no attribute"),
        ("change", (SaiType.PORT, PORT, "FABRIC_REACHABILITY", "1"), "no attribute"),
        ("change", (SaiType.PORT, PORT, "ECN_MARK_MODE", "SAI_ECN_MARK_MODE_GREEN"), "no attribute"),
        ("change", (SaiType.WRED, PORT, "ECN_MARK_MODE", "SAI_ECN_MARK_MODE_GREEN"), "not a WRED"),
        ("change", (SaiType.PORT, PORT, "FEC_MODE", "RS"), "cannot be"),
        ("change", (SaiType.PORT, PORT, "ADMIN_STATE", "True"), "cannot be"),
        ("change", (SaiType.PORT, PORT, "PRIORITY_FLOW_CONTROL", "264"), "between 0 and 255"),
        ("change", (SaiType.PORT, PORT, "MTU", "-1"), "between"),
        ("change", (SaiType.SWITCH, SWITCH, "CREDIT_WD_TIMER", "5000"), "between 10 and 1000"),
        ("change", (SaiType.PORT, PORT, "OPER_STATUS", "SAI_PORT_OPER_STATUS_UP"), "read-only"),
        ("change", (SaiType.SWITCH, SWITCH, "MAX_SYSTEM_CORES", "32"), "create-only"),
        ("change", (SaiType.PORT, PORT, "QOS_DSCP_TO_TC_MAP", ROUTER), "not a QOS_MAP"),
        ("change", (SaiType.PORT, PORT, "PFC_TC_DLD_INTERVAL", '{"count":2,"list":[]}'), "cannot be"),
        ("remove", (SaiType.WRED, WRED), "does not hold"),
        ("remove", (SaiType.SWITCH, SWITCH), "cannot remove"),
        ("create", (SaiType.VIRTUAL_ROUTER, ROUTER, {}), "cannot be the id"),
        ("create", (SaiType.ROUTE_ENTRY, route("10.0.0.0/8").replace(",", ", "), {}), "canonical"),
        ("create", (SaiType.ROUTE_ENTRY, route("2001:DB8::/32"), {}), "canonical"),
        ("create", (SaiType.ROUTE_ENTRY, route("10.0.0.0/8", "oid:0x30000000000ff"), {}), "does not hold"),
        ("create", (SaiType.SYSTEM_PORT, "oid:0x5d000000000099", {"CONFIG_INFO": NUMBERS}), "cannot be"),
        ("create", (SaiType.QOS_MAP, "oid:0x14000000000099", MAP), "needs MAP_TO_VALUE_LIST"),
        (
            "create",
            (
                SaiType.QOS_MAP,
                "oid:0x14000000000099",
                MAP | {"MAP_TO_VALUE_LIST": values.struct_list([{"key": {}}])},
            ),
            "cannot be",
        ),
        ("counters", (SaiType.QUEUE, ["IF_IN_OCTETS"]), "no counter"),
    ],
)
def test_a_request_that_would_stop_or_mislead_syncd_is_held_back(call, arguments, reason):
    guard = RequestValidator(SWITCH)
    guard.alive = {SWITCH, PORT, ROUTER}
    with pytest.raises(BadSaiCall, match=reason):
        getattr(guard, call)(*arguments)


@pytest.fixture
async def syncd(doubles):
    return await doubles.start("ncf-1-1")


@pytest.fixture
async def client(syncd):
    client = SaiClient(Database(str(syncd.socket)), 0, timeout_s=60)
    await client.database.claim()
    await client.transport.find_place(has_switch=False)
    assert await client.create_switch(FABRIC_SWITCH) == SUCCESS
    yield client
    await client.database.close()


async def create_wreds(client, count):
    keys = await client.allocate([SaiType.WRED] * count)
    attributes = {"ECN_MARK_MODE": "SAI_ECN_MARK_MODE_GREEN"}
    return keys, await client.write([SaiOperation("create", SaiType.WRED, key, attributes) for key in keys])


async def test_a_list_is_asked_for_again_at_its_true_size(client, syncd):
    ports = values.list_items(await client.get_switch("FABRIC_PORT_LIST"))
    assert (set(ports), syncd.core.ops["Sget"]) == (set(syncd.core.library.ports.values()), 2)


async def test_ids_come_from_the_counter_that_syncd_draws_from(client, syncd):
    drawn = int(await syncd.redis.get("VIDCOUNTER"))
    assert await client.allocate([SaiType.WRED, SaiType.PORT]) == [
        f"oid:0x13{drawn + 1:012x}",
        f"oid:0x1{drawn + 2:012x}",
    ]


async def test_a_bulk_call_gives_each_status_and_a_failed_id_is_never_sent_again(client, syncd):
    syncd.layout.limits["WRED"] = 1100
    keys, statuses = await create_wreds(client, 1200)
    assert statuses == [SUCCESS] * 1100 + ["SAI_STATUS_INSUFFICIENT_RESOURCES"] * 100
    removals = await client.write([SaiOperation("remove", SaiType.WRED, key) for key in [*keys, keys[0]]])
    assert removals[:1100] == [SUCCESS] * 1100 and {type(each) for each in removals[1100:]} == {BadSaiCall}
    assert (syncd.core.ops["Sbulkcreate"], syncd.core.ops["Sbulkremove"]) == (2, 2)


async def test_a_late_reply_is_not_taken_for_the_next_ones_and_nothing_is_sent_twice(client, syncd):
    client.transport._timeout_s = 0.01
    syncd.answering.clear()
    with pytest.raises(ChipUnavailable, match="has not answered"):
        await create_wreds(client, 1)
    with pytest.raises(OutOfStep):
        await client.get_switch("SWITCH_ID")
    for _ in range(2):
        with pytest.raises(ChipUnavailable, match="has not answered"):
            await client.transport.find_place(has_switch=True)
    client.transport._timeout_s = 60
    syncd.answering.set()
    await client.transport.find_place(has_switch=True)
    assert (await client.get_switch("SWITCH_ID"), len(syncd.core.library.of_type("WRED"))) == ("9", 1)


async def test_nothing_is_sent_while_a_stray_reply_waits(client, syncd):
    await syncd.redis.lpush(REPLIES, SUCCESS, "[]", "Sgetresponse")
    with pytest.raises(OutOfStep):
        await create_wreds(client, 1)
    await client.transport.find_place(has_switch=True)
    assert (await client.get_switch("SWITCH_ID"), syncd.core.library.of_type("WRED")) == ("9", {})


async def test_a_stray_success_cannot_make_a_failed_id_alive(client, syncd):
    fail(syncd, "create", "WRED")
    syncd.answering.clear()
    sent, creating = client.transport.requests, asyncio.create_task(create_wreds(client, 1))
    while client.transport.requests == sent:
        await asyncio.sleep(0.01)
    await syncd.redis.lpush(REPLIES, SUCCESS, "[]", "Sgetresponse")
    syncd.answering.set()
    with pytest.raises(OutOfStep):
        await creating
    assert client.validator.alive == {SWITCH}


async def test_a_restarted_syncd_never_hears_of_its_predecessors_ids(client, syncd):
    await syncd.restart()
    with pytest.raises(ChipUnavailable, match="emptied"):
        await client.get_switch("SWITCH_ID")
    assert not syncd.core.ops


@pytest.mark.parametrize(
    ("key", "value", "op"),
    [
        (f"SAI_OBJECT_TYPE_SWITCH:{SWITCH}", '["SAI_SWITCH_ATTR_MAX_VOQS","1"]', "Sset"),
        (f"SAI_OBJECT_TYPE_SWITCH:{SWITCH}", '["SAI_SWITCH_ATTR_SWITCH_ISOLATE","True"]', "Sset"),
        (f"SAI_OBJECT_TYPE_SWITCH:{SWITCH}", '["SAI_SWITCH_ATTR_PORT_LIST","0:null"]', "Sget"),
        (f"SAI_OBJECT_TYPE_WRED:{WRED}", "{}", "Dremove"),
    ],
)
async def test_the_double_goes_silent_after_a_fatal_request(client, syncd, key, value, op):
    good = f"SAI_OBJECT_TYPE_SWITCH:{SWITCH}", '["SAI_SWITCH_ATTR_SWITCH_ID","0"]', "Sget"
    assert [bool(syncd.core.handle(*each)) for each in (good, (key, value, op), good)] == [True, False, False]
    assert syncd.fatal.pop().startswith(op)
