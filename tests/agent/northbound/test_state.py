import asyncio
import re
import subprocess

import pytest

from ddcos import readback
from ddcos.config import (
    DataError,
    DatastoreId,
    Edit,
    Notification,
    Op,
    Writer,
    from_json,
    parse_path,
    to_json,
    to_xml,
)
from ddcos.gnmi.client import Mode, Subscription
from ddcos.models import box_schema
from ddcos.sdk.tables import BLOCK_TABLES, BlockKey, Table, Write
from ddcos_agent import service
from ddcos_agent.northbound import alarms
from ddcos_agent.northbound.alarms import Alarms
from ddcos_agent.northbound.state import system
from tests.agent.northbound.documents import interface
from tests.agent.running import TESTER, example, running_box, running_fabric
from tests.support import eventually, require


@pytest.fixture
async def lab(tmp_path, monkeypatch):
    monkeypatch.setattr(service, "POLL_S", 0.1)
    names = ["ncp-1-1", "ncp-1-3", "ncf-1-1"]
    async with running_fabric(tmp_path, example("features"), names) as lab:
        await lab.converged()
        lab.box = lab.boxes["ncp-1-1"]
        async with lab.box.gnmi() as lab.client:
            yield lab


async def ping(lab, **options):
    assert (
        await lab.rack.ping("ncp-1-1:eth20", "ncp-1-3:eth2", count=10, size=1000, **options)
    ).received == 10


async def alarm_texts(client, kind):
    found = await client.get_all([f"/alarms/alarm[kind={kind}][resource=*]/text"])
    return {path.key("resource"): text for path, text in found.items()}


async def test_libyang_accepts_all_that_a_busy_box_reports(lab, tmp_path):
    await ping(lab, dscp=26)
    lab.rack.host("ncp-1-1:eth1").send_lldp("gpu-001 <b>\x00\x1b[2J\ufffe")
    await eventually(lambda: lab.client.get("/hosts/lldp[port=eth1]/system-name"))
    schema = box_schema()
    blocks = [f"/tables/table[name='{table}']/block[owner='4'][part='0']" for table in BLOCK_TABLES]
    models = tmp_path / "models"
    models.mkdir()
    for module in schema.modules.values():
        for part in (module, *module.submodules):
            (models / f"{part.name}.yang").write_text(part.source)
    built_in = ("ietf-yang-library", "ietf-datastores")
    implemented = [m for m in schema.modules.values() if m.implemented and m.name not in built_in]
    command = [require("yanglint"), "-t", "get", "-p", models]
    command += [f"-F{module.name}:{','.join(module.features)}" for module in implemented]
    command += [models / f"{m.name}.yang" for m in implemented]
    for paths in (None, [parse_path(schema, path) for path in blocks]):
        tree = {k: v for k, v in (await lab.box.store.read(paths)).items() if "yang-library" not in k}
        from_json(schema.root, to_json(schema.root, tree), state=True)
        (tmp_path / "reply.xml").write_text(to_xml(schema.root, tree))
        judged = await asyncio.to_thread(
            subprocess.run, [*command, tmp_path / "reply.xml"], capture_output=True, text=True
        )
        assert judged.returncode == 0, judged.stderr
    assert "<encap-index>" in (tmp_path / "reply.xml").read_text()


async def test_tables_come_from_the_chip_and_equal_ones_share_a_digest(lab):
    async with lab.boxes["ncp-1-3"].gnmi() as other:
        for table in Table:
            packed = await lab.client.get(f"/tables/table[name={table}]/packed")
            assert readback.unpack_table(table, packed) == lab.box.chip.tables[table]
        digest = "/tables/table[name=neighbors]/digest"
        assert await lab.client.get(digest) == await other.get(digest)
        wrong = lab.box.chip.tables.neighbors[4, 0][1:]
        lab.box.chip.corrupt(Write(Table.NEIGHBORS, BlockKey(4), wrong))
        assert await lab.client.get(digest) != await other.get(digest)
    packed = await lab.client.get("/tables/table[name=neighbors]/block[owner=4][part=0]/packed")
    assert readback.unpack_block(Table.NEIGHBORS, packed) == wrong


async def test_table_content_is_left_out_unless_it_is_named(lab):
    everything = await lab.client.get("/tables")
    assert all(set(table) == {"name", "digest", "entries"} for table in everything["ddcos-chip:table"])
    digests = await lab.client.get_all(["/tables/table[name=system_ports]/block[owner=*][part=*]/digest"])
    assert {path.key("owner") for path in digests} == {"0", "4"}


async def test_a_cut_link_shows_in_state_notifications_and_subscriptions(lab):
    heard = []
    lab.box.store.listen(
        lambda event: isinstance(event, Notification) and heard.append((event.name, event.data))
    )
    paths = {
        "/fabric-state/links/link[port=fab3]/state": "down",
        "/interfaces/interface[name=fab3]/oper-status": "down",
        "/alarms/alarm[kind=link-down][resource=ncp-1-1:fab3]/far-box": "ncf-1-1",
        "/fabric-state/reachability/spray-set[ports=*]/links": 9,
    }
    waiting = {(re.split("[/:]", path)[-1], value) for path, value in paths.items()}
    async for batch in lab.client.subscribe([Subscription(path, Mode.ON_CHANGE) for path in paths]):
        if batch.sync:
            lab.rack.cut("ncp-1-1:fab3")
        waiting -= {(path.names[-1], value) for path, value in batch.updates}
        if not waiting:
            break
    assert {name for name, _ in heard} >= {"ddcos-fabric:link-changed", "ddcos-alarms:alarm-changed"}
    (spray,) = (await lab.client.get("/fabric-state/reachability"))["ddcos-fabric:spray-set"]
    assert spray["ports"] == "fab[1-2,4-10]" and "3" in spray["destinations"]
    history = await lab.client.get("/fabric-state/link-history/link[port=fab3]")
    assert [each["state"] for each in history["ddcos-fabric:transition"]][-2:] == ["up", "down"]


async def test_a_commit_announces_only_the_links_that_it_changes(lab):
    heard = []
    lab.box.store.listen(
        lambda event: (
            isinstance(event, Notification) and "link-changed" in event.name and heard.append(event.data)
        )
    )
    await lab.box.merge(interface("eth3", ipv4={"mtu": 4000}))
    await lab.converged()
    assert heard == []
    await lab.box.merge(interface("fab2", enabled=False))
    await lab.converged()
    assert {link["port"] for link in heard} == {"fab2"}


async def test_counters_follow_traffic_and_clear_port_by_port(lab):
    async def counts():
        leaves = (
            "/interfaces/interface[name=eth20]/statistics/in-unicast-pkts",
            "/qos-state/counters/port[name=eth20]/class[index=3]/in-packets",
            "/qos-state/voqs/egress[box=ncp-1-3][port=eth2]/packets",
        )
        return [int(await lab.client.get(leaf) or 0) for leaf in leaves]

    await lab.box.store.call("ddcos-chip:clear-counters", {}, TESTER)
    await ping(lab, dscp=26)
    assert await counts() == [10, 10, 10]
    await lab.box.store.call("ddcos-chip:clear-counters", {"port": ("eth20",)}, TESTER)
    assert await counts() == [0, 0, 10]
    with pytest.raises(DataError, match="no port 'eth99'"):
        await lab.box.store.call("ddcos-chip:clear-counters", {"port": ("eth99",)}, TESTER)


async def test_the_thresholds_shown_are_those_in_the_chip(lab):
    shown = await lab.client.get_all(
        ["/qos-state/thresholds/port[name=eth1]/class[index=*]/figure[name=xoff-bytes]/value"]
    )
    programmed = {str(each.traffic_class): each.xoff_bytes for each in lab.box.chip.tables.ports["eth1"].pfc}
    assert len(programmed) == 3
    assert {path.key("index"): int(value) for path, value in shown.items()} == programmed


async def test_roce_in_a_lossy_class_raises_an_alarm_that_clears_when_it_stops(lab, monkeypatch):
    destination = example("features").host_port("ncp-1-3:eth2").ipv4.host
    lab.rack.host("ncp-1-1:eth20").send_flow(destination, packets=5, size=1000, rate_gbps=1, dscp=0)
    raised = await eventually(lambda: alarm_texts(lab.client, "roce-in-lossy-class"))
    assert list(raised) == ["ncp-1-1:eth20"]
    monkeypatch.setattr(alarms, "ROCE_QUIET_S", 0.01)

    async def cleared():
        return not await alarm_texts(lab.client, "roce-in-lossy-class")

    await eventually(cleared)


async def test_alarms_are_still_polled_after_a_reading_has_failed(lab, monkeypatch):
    async def broken(_alarms, check=Alarms.check):
        monkeypatch.setattr(Alarms, "check", check)
        raise ValueError("a sensor gave nonsense")

    monkeypatch.setattr(Alarms, "check", broken)
    lab.box.chip.faults.fans |= {1}
    await eventually(lambda: alarm_texts(lab.client, "fan-failed"))


async def test_failed_fans_and_supplies_raise_alarms_and_show_in_hardware(lab):
    lab.box.chip.faults.fans |= {1, 2}
    lab.box.chip.faults.power_supplies |= {0}
    assert await eventually(lambda: alarm_texts(lab.client, "psu-failed")) == {
        "ncp-1-1": "psu1 failed; 1 of 2 work"
    }
    assert await alarm_texts(lab.client, "fan-failed") == {"ncp-1-1": "fan2, fan3 failed; 2 of 4 work"}
    states = [await lab.client.get(f"/hardware/component[name=fan{n}]/state/oper-state") for n in (1, 2)]
    assert states == ["enabled", "disabled"]


async def test_the_audit_log_says_who_changed_what(tmp_path):
    async with running_box(tmp_path, configured=False) as box, box.gnmi() as client:
        async for batch in client.subscribe([Subscription("/audit/last-sequence", Mode.ON_CHANGE)]):
            if batch.sync:
                await client.set(update=[("/interfaces/interface[name=eth1]/enabled", False)])
            elif batch.updates and (sequence := batch.updates[0][1]):
                break
        entry = await client.get(f"/audit/entry[sequence={sequence}]")
        assert (entry["ddcos-system:user"], entry["ddcos-system:protocol"]) == ("admin", "gnmi")
        assert "eth1" in entry["ddcos-system:detail"]


async def test_audit_entries_that_left_memory_are_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "_AUDIT_KEPT_S", 0)
    async with running_box(tmp_path, configured=False) as box, box.gnmi() as client:
        reads = []
        for port in ("eth1", "eth2"):
            await client.set(update=[(f"/interfaces/interface[name={port}]/enabled", False)])
            reads.append((await client.get("/audit"))["ddcos-system:entry"])
        assert reads[1][:-1] == reads[0] and "eth2" in reads[1][-1]["detail"]


async def test_a_box_whose_chip_is_gone_stays_manageable(tmp_path):
    async with running_box(tmp_path) as box, box.gnmi() as client:
        box.rack.power_off(box.name)
        whole = await client.get("/")
        assert whole["ddcos-chip:chip"]["available"] is False and "ddcos-chip:tables" not in whole
        await box.merge(interface("eth1", description="chip away"))


async def test_edits_left_in_the_candidate_raise_an_alarm_until_they_are_discarded(lab):
    store, visitor = lab.box.store, Writer(user="noc", protocol="netconf", session=77)
    change = from_json(box_schema().root, interface("eth20", description="left behind"))
    await store.edit(DatastoreId.CANDIDATE, [Edit(Op.MERGE, (), change)], visitor)
    await store.end_session(visitor.session)
    assert (await alarm_texts(lab.client, "candidate-abandoned"))["ncp-1-1"].startswith("noc left")
    await store.discard(TESTER)
    assert await alarm_texts(lab.client, "candidate-abandoned") == {}
