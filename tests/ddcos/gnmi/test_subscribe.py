import asyncio

import grpc
import psutil
from hypothesis import given
from hypothesis import strategies as st

from ddcos.gnmi import subscribe, wire
from ddcos.gnmi.batch import decode_batch
from ddcos.gnmi.client import Mode, Subscription
from ddcos.gnmi.leaves import Leaves, Resend
from ddcos.gnmi.path import parse_path
from ddcos.gnmi.shape import Encoding, native_shape
from ddcos.gnmi.stubs import gnmi_pb2 as pb
from tests.ddcos.gnmi.rig import (
    ETH1,
    SECOND_NS,
    deletes,
    fails,
    next_values,
    running_rig,
    schema,
    until_sync,
    values,
    watch,
)
from tests.support import eventually

TENTH_NS = SECOND_NS // 10
STATUS = f"{ETH1}/oper-status"
OCTETS = f"{ETH1}/statistics/in-octets"


async def test_a_poll_reads_afresh_and_ends_with_a_sync(rig):
    call = await rig.admin.subscribe(STATUS, mode="POLL")
    assert await until_sync(call) == {STATUS: "up"}
    for status in ("down", "down"):
        rig.ports.status["eth1"] = status
        await call.write(pb.SubscribeRequest(poll={}))
        assert await until_sync(call) == {STATUS: status}
    await call.done_writing()
    assert await call.read() is grpc.aio.EOF


async def test_requests_out_of_order_are_refused(rig):
    call = rig.admin.stub.Subscribe(iter([pb.SubscribeRequest(poll={})]), **rig.admin.options)
    await fails("INVALID_ARGUMENT", call.read())
    await fails("INVALID_ARGUMENT", (await rig.admin.subscribe()).read())
    for mode in ("STREAM", "POLL"):
        call = await rig.admin.synced(STATUS, mode=mode)
        await call.write(pb.SubscribeRequest(subscribe={"subscription": [watch(OCTETS)]}))
        await fails("INVALID_ARGUMENT", call.read())


async def test_on_change_reads_only_what_a_signal_touches(rig):
    other = "/interfaces/interface[name=eth2]/oper-status"
    call = await rig.admin.synced(STATUS, other)
    await call.done_writing()
    rig.ports.asked.clear()
    rig.ports.status["eth1"] = "down"
    rig.store.state_changed("/ietf-interfaces:interfaces/interface[name='eth1']")
    assert await next_values(call) == {STATUS: "down"}
    assert rig.ports.asked == {"eth1": 1}


async def test_the_openconfig_view_follows_native_signals(rig):
    call = await rig.admin.synced("openconfig-interfaces:/interfaces/interface/state", encoding="PROTO")
    rig.ports.status["eth1"] = "down"
    rig.store.state_changed("/ietf-interfaces:interfaces/interface[name='eth1']/oper-status")
    assert await next_values(call) == {f"openconfig-interfaces:{ETH1}/state/oper-status": "DOWN"}


async def test_a_path_that_does_not_exist_yet_is_watched(rig):
    call = await rig.admin.subscribe("/routes", prefix={"target": "t"})
    assert await until_sync(call) == {}
    entry = "/routes/route[metric=1][prefix=a]"
    await rig.admin.set(update=[(entry, {})])
    assert await next_values(call) == {f"{entry}/prefix": "a", f"{entry}/metric": 1}
    await rig.admin.set(delete=["/routes"])
    gone = (await call.read()).update
    assert (deletes(gone), gone.prefix.target) == ([entry], "t")


async def test_a_deleted_leaf_with_a_default_is_told_as_that_default(rig):
    await rig.admin.set(update=[(f"{ETH1}/enabled", False)])
    call = await rig.admin.subscribe(ETH1, updates_only=True)
    assert await until_sync(call) == {}
    await rig.admin.set(delete=[f"{ETH1}/enabled", f"{ETH1}/description"])
    change = (await call.read()).update
    assert (values(change), deletes(change)) == ({f"{ETH1}/enabled": True}, [f"{ETH1}/description"])


async def test_suppress_redundant_sends_only_the_changed_leaf(rig):
    call = await rig.admin.synced(watch(ETH1, "SAMPLE", suppress_redundant=True))
    await eventually(lambda: rig.ports.asked["eth1"] > 3)
    rig.ports.octets = 1
    assert await next_values(call) == {OCTETS: 1}


async def test_a_heartbeat_resends_what_has_not_changed(rig):
    for mode in ("ON_CHANGE", "SAMPLE"):
        call = await rig.admin.synced(
            watch(STATUS, mode, suppress_redundant=True, heartbeat_interval=TENTH_NS)
        )
        assert await next_values(call) == {STATUS: "up"}


async def test_target_defined_samples_state_and_not_configuration(rig, monkeypatch):
    monkeypatch.setattr(subscribe, "TARGET_DEFINED_INTERVAL_S", 0.1)
    call = await rig.admin.synced(watch(ETH1, "TARGET_DEFINED"), encoding="PROTO")
    sample = await next_values(call)
    assert {STATUS, OCTETS} <= set(sample) and f"{ETH1}/description" not in sample


async def test_bundles_keep_to_the_setting():
    async with running_rig(leaves_per_message=1) as rig:
        call = await rig.admin.subscribe(f"{ETH1}/statistics", mode="ONCE")
        sizes = [len((await call.read()).update.update) for _ in range(6)]
        assert sizes == [1, 1, 1, 1, 1, 0]


async def test_a_subscription_over_four_megabytes_reaches_a_default_client(rig):
    routes = [{"prefix": str(n), "metric": 1, "note": "x" * 10_000} for n in range(600)]
    await rig.admin.set(update=[("/routes/route", routes)])
    assert len(await until_sync(await rig.admin.subscribe("/routes", mode="ONCE"))) == 1800


async def test_a_subscriber_that_stops_reading_is_not_queued_for_and_catches_up(rig, monkeypatch):
    monkeypatch.setattr(subscribe, "HOLD_OFF_S", 0)
    version, readings = 0, 0

    async def history(_):
        nonlocal readings
        readings += 1
        return {"bulk": f"{version} " + "x" * 2**20}

    rig.store.provide("/sample:history", history)
    stalled = await rig.callers.caller().synced("/history", encoding="PROTO")
    healthy = await rig.admin.synced("/values/signed")
    memory = psutil.Process().memory_info().rss
    for version in range(1, 201):
        await rig.admin.set(update=[("/values/signed", version)])
        assert await next_values(healthy) == {"/values/signed": version}
    assert readings < 50
    assert psutil.Process().memory_info().rss - memory < 100 * 2**20
    while not (await next_values(stalled))["/history/bulk"].startswith("200 "):
        pass


async def test_an_ended_subscription_leaves_nothing_running(rig):
    await rig.admin.capabilities()
    await asyncio.sleep(0)
    before = asyncio.all_tasks()
    call = await rig.admin.synced(watch(STATUS, "SAMPLE"), OCTETS)
    call.cancel()
    await eventually(lambda: len(asyncio.all_tasks()) <= len(before))
    rig.ports.asked.clear()
    await rig.admin.set(delete=[f"{ETH1}/description"])
    assert not rig.ports.asked


async def test_our_client_decodes_a_stream_and_reports_its_end(rig):
    stream = rig.callers.client().subscribe([Subscription(ETH1, Mode.ON_CHANGE)])
    assert dict((await anext(stream)).updates)[parse_path(OCTETS)] == 2**63 + 5
    assert (await anext(stream)).sync
    await rig.admin.set(delete=[f"{ETH1}/ipv4"])
    assert (await anext(stream)).deletes == [parse_path(f"{ETH1}/ipv4")]
    await rig.server.stop()
    await fails("UNAVAILABLE", anext(stream))


notes = st.dictionaries(st.sampled_from("abcd"), st.sampled_from([None, "x", "y"]))


@given(st.lists(notes, max_size=5), st.sampled_from(Resend), st.sampled_from(Encoding), st.integers(1, 4))
def test_a_collector_that_applies_the_stream_holds_the_current_leaves(versions, resend, encoding, bundle):
    root, leaves, held, last = native_shape(schema().root, False), Leaves(encoding, bundle), {}, {}
    for version in versions:
        entries = {
            (p, 1): {"prefix": p, "metric": 1} | ({"note": n} if n else {}) for p, n in version.items()
        }
        tree = {b"": {"sample:routes": {"route": entries}} if entries else {}}
        list(leaves.compare(root, last, tree, resend))
        last = tree
        for items in leaves.bundles():
            batch = decode_batch(wire.notification(1, b"", items))
            held = {p: v for p, v in held.items() if not any(map(p.startswith, batch.deletes))}
            held.update(batch.updates)
        assert held == {
            parse_path(f"/routes/route[prefix={prefix}][metric=1]/{name}"): value
            for (prefix, _), entry in entries.items()
            for name, value in entry.items()
        }


async def test_a_full_message_ends_with_a_whole_entry():
    async with running_rig(leaves_per_message=7) as rig:
        routes = [{"prefix": str(n), "metric": 1, "note": "x"} for n in range(5)]
        await rig.admin.set(update=[("/routes/route", routes)])
        call = await rig.admin.subscribe("/routes", mode="ONCE")
        assert [len((await call.read()).update.update) for _ in range(4)] == [6, 6, 3, 0]
