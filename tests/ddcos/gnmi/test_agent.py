"""What gNMI clients expect, asked of a running agent."""

import asyncio
import gc
import json
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import grpc
import pytest
from ncclient import manager
from pygnmi.client import gNMIclient

from ddcos.gnmi.client import GnmiClient, Mode, Subscription
from ddcos.gnmi.errors import GnmiError
from ddcos.gnmi.extension import CommitOptions
from ddcos.gnmi.stubs import gnmi_pb2 as pb
from ddcos.security.pki import Authority
from tests.agent.running import running_box, running_fabric
from tests.ddcos.gnmi.rig import (
    ETH1,
    SECOND_NS,
    Caller,
    Callers,
    deletes,
    fails,
    next_values,
    path,
    until_sync,
    values,
    watch,
)
from tests.support import eventually

DESCRIPTION = f"{ETH1}/description"
MTU = f"{ETH1}/ipv4/mtu"


@dataclass
class Agent:
    box: object
    admin: Caller
    viewer: Caller
    callers: Callers

    async def netconf_edit(self, content):
        await self.netconf(
            lambda session: session.edit_config(f"<config>{content}</config>", target="running")
        )

    async def netconf(self, operation):
        def run():
            login = {"username": self.box.username, "password": self.box.password}
            keys = {"hostkey_verify": False, "look_for_keys": False, "allow_agent": False}
            with manager.connect(host=self.box.host, port=self.box.netconf_port, **login, **keys) as session:
                operation(session)

        await asyncio.to_thread(run)


@pytest.fixture
async def agent(tmp_path):
    async with running_box(tmp_path) as box:
        callers = Callers(box.gnmi_port, box.ca.read_bytes())
        admin = callers.caller(box.username, box.password)
        await admin.set(update=[(DESCRIPTION, "first")])
        yield Agent(box, admin, callers.caller(box.reader, box.reader_password), callers)
        await callers.close()


async def test_capabilities_encodings_and_credentials(agent):
    offered = await agent.viewer.capabilities()
    assert offered.gNMI_version == "0.10.0"
    assert set(offered.supported_encodings) == {pb.JSON, pb.JSON_IETF, pb.PROTO}
    assert {"ietf-interfaces", "ddcos-fabric"} <= {model.name for model in offered.supported_models}
    for fields, expected in (({}, "json_val"), ({"encoding": "JSON_IETF"}, "json_ietf_val")):
        [notification] = (await agent.viewer.get(DESCRIPTION, **fields)).notification
        assert notification.update[0].val == pb.TypedValue(**{expected: b'"first"'})
    await fails("UNIMPLEMENTED", agent.admin.get(DESCRIPTION, encoding="ASCII"))
    await fails("UNAUTHENTICATED", agent.callers.caller(agent.box.reader, "wrong").capabilities())
    assert "$6$" in str(await agent.admin.read("/system"))
    assert "$6$" not in str(await agent.viewer.read("/"))


async def test_get_results_and_status_codes(agent):
    before_ns = time.time_ns()
    first, second = (await agent.admin.get(ETH1, f"{ETH1}/enabled")).notification
    assert before_ns <= first.timestamp <= second.timestamp <= time.time_ns()
    assert "in-octets" in values(first)[ETH1]["statistics"]
    assert values(second) == {f"{ETH1}/enabled": True}
    assert "statistics" not in (await agent.admin.read(ETH1, type="CONFIG"))[ETH1]
    await fails("NOT_FOUND", agent.admin.get("/interfaces/interface[name=nope]"))
    await fails("UNIMPLEMENTED", agent.admin.get("/network-instances"))
    await fails("INVALID_ARGUMENT", agent.admin.get(pb.Path(elem=[{"name": "interfaces"}, {"name": ""}])))


async def test_every_wildcard_gives_every_interface_with_its_real_key(agent):
    names = list((await agent.admin.read("/interfaces/interface/name")).values())
    assert {"eth1", "eth2", "fab1"} <= set(names)
    for text, leaf in {
        "/interfaces/interface[name=*]/state/oper-status": "state/oper-status",
        "/interfaces/interface/state/oper-status": "state/oper-status",
        "/interfaces/interface[name=*]/*/oper-status": "state/oper-status",
        "/interfaces/.../oper-status": "oper-status",
    }.items():
        assert set(await agent.admin.read(text)) == {f"/interfaces/interface[name={n}]/{leaf}" for n in names}


async def test_every_spelling_of_a_path_selects_the_same_data(agent):
    async def entry(top, **fields):
        [value] = (await agent.admin.read(f"{top}/interface[name=eth1]", **fields)).values()
        return value

    for top in (
        "/interfaces",
        "rfc7951:/interfaces",
        "ietf-interfaces:/interfaces",
        "/ietf-interfaces:interfaces",
    ):
        assert (await entry(top))["description"] == "first"
    assert (await entry("", prefix=path("/interfaces")))["description"] == "first"
    for top in ("openconfig:/", "openconfig-interfaces:/", "/openconfig-interfaces:"):
        assert (await entry(f"{top}interfaces"))["state"]["description"] == "first"

    protocol = "/routing/control-plane-protocols/control-plane-protocol[name=a/b][type=ietf-routing:static]"
    route = protocol + "/static-routes/ipv4/route[destination-prefix=1.2.{}.0/24]"
    hop = {"next-hop": {"outgoing-interface": "eth1"}}
    await agent.admin.set(update=[(route.format(5), hop), (route.format(6), hop)])
    assert list(await agent.admin.read(route.format(5))) == [route.format(5)]


async def test_a_set_deletes_then_replaces_then_updates(agent):
    reply = await agent.admin.set(
        delete=[DESCRIPTION], replace=[(DESCRIPTION, "a")], update=[(DESCRIPTION, "b"), (DESCRIPTION, "c")]
    )
    operations = [pb.UpdateResult.Operation.Name(result.op) for result in reply.response]
    assert operations == ["DELETE", "REPLACE", "UPDATE", "UPDATE"]
    assert await agent.admin.read(DESCRIPTION) == {DESCRIPTION: "c"}
    assert len((await agent.admin.set(delete=["/tenants/tenant[name=absent]"])).response) == 1
    assert not (await agent.admin.set()).response


async def test_a_refused_set_is_seen_by_nobody(agent):
    call = await agent.viewer.synced(DESCRIPTION, MTU)
    await fails("INVALID_ARGUMENT", agent.admin.set(update=[(DESCRIPTION, "lost"), (MTU, "abc")]))
    await fails("NOT_FOUND", agent.admin.set(update=[(DESCRIPTION, "lost"), (f"{ETH1}/colour", "red")]))
    await fails("PERMISSION_DENIED", agent.viewer.set(update=[(DESCRIPTION, "lost")]))
    assert await agent.admin.read(DESCRIPTION) == {DESCRIPTION: "first"}
    await agent.admin.set(update=[(DESCRIPTION, "next")])
    assert await next_values(call) == {DESCRIPTION: "next"}


async def test_once_sends_values_then_one_sync_and_ends(agent):
    both = {DESCRIPTION: "first", f"{ETH1}/enabled": True}
    for half_close, updates_only in ((False, False), (True, False), (False, True)):
        call = await agent.admin.subscribe(*both, mode="ONCE", updates_only=updates_only)
        if half_close:
            await call.done_writing()
        assert await until_sync(call) == ({} if updates_only else both)
        assert (await call.read(), await call.code()) == (grpc.aio.EOF, grpc.StatusCode.OK)


async def test_streams_keep_sending_at_their_interval(agent):
    counter = f"{ETH1}/statistics/in-octets"
    default = await agent.admin.synced(watch(counter, "TARGET_DEFINED"))
    started_ns = time.time_ns()
    each_second = await agent.admin.synced(watch(counter, "SAMPLE", sample_interval=SECOND_NS))
    fastest = await agent.admin.synced(watch(DESCRIPTION, "SAMPLE"))
    assert await next_values(fastest) == {DESCRIPTION: "first"}
    fastest.cancel()
    for tick in (1, 2):
        assert (await each_second.read()).update.timestamp - started_ns > (tick - 0.01) * SECOND_NS
    too_fast = await agent.admin.subscribe(watch(counter, "SAMPLE", sample_interval=1))
    await fails("INVALID_ARGUMENT", too_fast.read())
    assert list(await next_values(default)) == [counter]


async def test_on_change_tells_of_netconf_edits_and_of_the_state_that_follows(agent):
    tenant = "/tenants/tenant[name=red]"
    await agent.admin.set(update=[(tenant, {})])
    call = await agent.admin.synced(DESCRIPTION, "/tenants", f"{ETH1}/state/admin-status")
    port = '<interfaces xmlns="urn:ietf:params:xml:ns:yang:ietf-interfaces"><interface><name>eth1</name>{}'
    await agent.netconf_edit(port.format("<description>机房</description></interface></interfaces>"))
    assert await next_values(call) == {DESCRIPTION: "机房"}
    await agent.netconf_edit(
        '<tenants xmlns="urn:ddcos:ddcos-tenant" xmlns:nc="urn:ietf:params:xml:ns:netconf:base:1.0">'
        '<tenant nc:operation="delete"><name>red</name></tenant></tenants>'
    )
    assert deletes((await call.read()).update) == [tenant]
    await agent.admin.set(update=[(f"{ETH1}/enabled", False)])
    assert await next_values(call) == {f"{ETH1}/state/admin-status": "DOWN"}


async def test_on_change_tells_of_a_cut_cable(tmp_path):
    async with running_fabric(tmp_path, names=["ncp-1-1", "ncf-1-1"]) as lab:
        status = Subscription("/interfaces/interface[name=fab1]/state/oper-status", Mode.ON_CHANGE)
        async with lab.boxes["ncp-1-1"].gnmi(reader=True) as client, asyncio.timeout(60):
            seen = (value async for batch in client.subscribe([status]) for _, value in batch.updates)
            while await anext(seen) != "UP":
                pass
            lab.rack.cut("ncp-1-1:fab1")
            assert await anext(seen) == "DOWN"


async def test_the_whole_tree_streams_alike_in_every_encoding(agent):
    proto, plain, ietf = [
        await until_sync(await agent.admin.subscribe("/", mode="ONCE", encoding=encoding))
        for encoding in ("PROTO", "JSON", "JSON_IETF")
    ]
    assert proto.keys() == plain.keys() == ietf.keys()
    speed = f"{ETH1}/speed"
    assert (proto[speed], plain[speed], ietf[speed]) == (200 * 10**9, 200 * 10**9, "200000000000")


async def test_a_confirmed_set_can_be_cancelled_over_netconf(agent):
    async with agent.box.gnmi() as client:
        await client.set(delete=[DESCRIPTION], commit=CommitOptions(confirm_timeout_s=600, persist="42"))
        assert await client.get(DESCRIPTION) is None
        await agent.netconf(lambda session: session.cancel_commit(persist_id="42"))
        assert await client.get(DESCRIPTION) == "first"


async def test_a_collectors_stock_openconfig_subscription_gets_counters(agent):
    counters = "openconfig-interfaces:/interfaces/interface/state/counters"
    call = await agent.viewer.subscribe(
        watch(counters, "SAMPLE", sample_interval=10 * SECOND_NS), encoding="PROTO"
    )
    assert (await until_sync(call))[f"openconfig-interfaces:{ETH1}/state/counters/in-errors"] == 0


@pytest.mark.parametrize("trust", ["ca", "ca as root", "client certificate", "none"])
async def test_stock_pygnmi_gets_sets_and_subscribes(agent, trust):
    box = agent.box
    files = {
        "ca": {"path_cert": box.ca},
        "ca as root": {"path_root": box.ca},
        "client certificate": {"path_root": box.ca, "path_cert": box.client_cert, "path_key": box.client_key},
        "none": {"skip_verify": True},
    }[trust]

    def session():
        target = (box.host, box.gnmi_port)
        with gNMIclient(target, box.username, box.password, gnmi_timeout=60, **files) as client:
            arbitration = {"master_arbitration": {"election_id": {"high": 0, "low": 3}}}
            client.set(update=[(f"ietf-interfaces:{ETH1[1:]}", {"description": "a"})], extension=arbitration)
            got = client.get(path=[DESCRIPTION])["notification"][0]["update"]
            assert got == [{"path": DESCRIPTION[1:], "val": "a"}]
            wanted = {"subscription": [{"path": DESCRIPTION, "mode": "on_change"}]}
            aliased = wanted | {"mode": "once", "use_aliases": True}
            assert next(client.subscribe2(aliased))["update"]["update"] == got
            assert next(client.subscribe2(wanted | {"mode": "once"}))["update"]["update"] == got
            poll = client.subscribe2(wanted | {"mode": "poll"})
            assert poll.get_update(60)["update"]["update"] == got
            poll.close()
            stream = client.subscribe(dict(wanted))
            assert values(next(stream).update) == {DESCRIPTION: "a"} and next(stream).sync_response
            client.set(replace=[(DESCRIPTION, "bare text")])
            assert values(next(stream).update) == {DESCRIPTION: "bare text"}
            stream.cancel()

    await asyncio.to_thread(session)


async def test_stock_finsy_uses_the_standard_extensions(agent):
    box = agent.box
    login = [f"{box.host}:{box.gnmi_port}", box.ca, box.username, box.password]
    command = [sys.executable, Path(__file__).with_name("finsy_session.py"), *login]
    seen = json.loads(await asyncio.to_thread(subprocess.check_output, command))
    shallow = seen.pop("shallow")
    assert seen == {"version": "0.10.0", "streamed": ["first", "on trial", "first"], "kept": "on trial"}
    assert "oper-status" in shallow and not {"ipv4", "statistics"} & shallow.keys()
    assert box.store.pending is None


@pytest.mark.parametrize("streaming", [False, True])
async def test_an_error_that_is_kept_does_not_keep_its_call_and_so_its_connection(streaming):
    def calls():
        return sum(type(each).__name__ == "_AioCall" for each in gc.get_objects())

    gc.collect()
    before = calls()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        async with GnmiClient(*deaf.getsockname(), ca=Authority.create().certificate) as client:
            with pytest.raises(GnmiError) as kept:
                await (anext(client.subscribe([Subscription("/")])) if streaming else client.get("/"))
    await eventually(lambda: calls() <= before, 5)
    assert kept.value.code is grpc.StatusCode.UNAVAILABLE
