"""What each table becomes in the SAI library, and what the back end refuses."""

import json

import pytest
from msgspec.structs import replace

from ddcos.packets import ethernet, icmp
from ddcos.sdk import events
from ddcos.sdk.chip import Cause
from ddcos.sdk.syncd.values import list_items
from ddcos.sdk.tables import FabricLink, Table, Write
from tests.ddcos.sdk.rigs import hear
from tests.ddcos.sdk.syncd.double.silicon import CPU, NO_ROUTE
from tests.ddcos.sdk.syncd.entries import (
    EVERY_TABLE,
    QOS,
    block,
    created,
    fail,
    host_port,
    neighbor,
    programmed,
    routes,
    subnet,
    system_port,
    way,
    ways,
)
from tests.ddcos.sdk.test_contract import (
    ECN,
    ID,
    IDS,
    NCF,
    NCP,
    NEIGHBOR,
    OTHER,
    PFC,
    PORT,
    REMOTE_PORT,
    identity,
    in_service,
    inband,
    outcome,
    program,
)
from tests.support import eventually

ROCE = next(each for each in QOS.classes if each.lossless)
ADDED = {"system-ports": "added"}


def child(library, parent, attribute, index):
    return list_items(library.read(parent, attribute))[index]


def behind(library, key, attribute):
    return library.things[library.read(key, attribute)].written


def find_system_port(library, id):
    return next(key for key in library.by_type["SYSTEM_PORT"] if library.config(key)["port_id"] == str(id))


async def test_an_ncp_boots_with_a_system_port_for_every_slot_and_its_links_isolated(doubles):
    syncd, _ = await programmed(doubles, [identity(NCP), in_service(3)], board={"hardware-info": "07:00.0"})
    library = syncd.core.library
    configs = {int(each["port_id"]): each for each in map(library.config, library.by_type["SYSTEM_PORT"])}
    assert set(configs) == {id for ncp in IDS.ncp_ids for id in IDS.system_ports(ncp)[:5]} | {144}
    assert (configs[145]["attached_core_port_index"], configs[145]["num_voq"]) == ("221", "1")
    assert (configs[147]["attached_switch_id"], configs[147]["speed"]) == ("2", "200000")
    assert library.read(library.switch, "SWITCH_HARDWARE_INFO") == "7:48,55,58,48,48,46,48"
    in_use = [
        port for port in library.layout.links if syncd.silicon.setting(port, "FABRIC_ISOLATE") != "true"
    ]
    assert (in_use, syncd.silicon.isolated) == (["fab4"], "false")


async def test_a_chip_stays_isolated_while_a_link_that_nobody_has_checked_is_not(doubles):
    syncd = await doubles.start(NCF)
    fail(syncd, "set", "PORT")
    [failure] = await (await doubles.open(NCF)).apply([identity(NCF)])
    assert (failure.cause, syncd.silicon.isolated) == (Cause.HARDWARE, "true")


async def test_an_ncf_is_steered_by_isolating_links_and_itself(doubles):
    chip, drained = await doubles.open(NCF), replace(identity(NCF).value, isolated=True)
    silicon = doubles.syncds[NCF].silicon
    await program(
        chip, [identity(NCF), in_service(1), Write(Table.FABRIC_LINKS, 2, FabricLink(enabled=False))]
    )
    assert [silicon.setting("fab2", "FABRIC_ISOLATE"), silicon.setting("fab3", "ADMIN_STATE")] == [
        "false"
    ] * 2
    await program(chip, [Write(Table.IDENTITY, 0, drained), Write(Table.FABRIC_LINKS, 1, None)])
    assert (silicon.setting("fab2", "FABRIC_ISOLATE"), silicon.isolated) == ("true", "true")
    assert silicon.library.read(silicon.library.switch, "TYPE") == "SAI_SWITCH_TYPE_FABRIC"


async def test_a_lossless_class_gets_its_maps_headroom_scheduler_and_watchdogs(doubles):
    syncd, _ = await programmed(doubles)
    library = syncd.core.library
    port, [pfc] = library.ports["eth1"], PFC

    def mapping(attribute, key, value):
        items = json.loads(behind(library, port, attribute)["MAP_TO_VALUE_LIST"])["list"]
        return {item["key"][key]: item["value"][value] for item in items}

    assert [mapping("QOS_DSCP_TO_TC_MAP", "dscp", "tc")[dscp] for dscp in (0, 26, 48, 63)] == [0, 3, 6, 0]
    assert mapping("QOS_TC_TO_QUEUE_MAP", "tc", "qidx") == {0: 0, 3: 1, 6: 2}
    assert mapping("QOS_PFC_PRIORITY_TO_QUEUE_MAP", "prio", "qidx")[3] == 1
    assert [library.read(port, name) for name in ("PRIORITY_FLOW_CONTROL", "MTU", "SPEED")] == [
        "8",
        "9022",
        "200000",
    ]
    group = child(
        library, port, "INGRESS_PRIORITY_GROUP_LIST", mapping("QOS_TC_TO_PRIORITY_GROUP_MAP", "tc", "pg")[3]
    )
    profile = behind(library, group, "BUFFER_PROFILE")
    sizes = [int(profile[name]) for name in ("SHARED_STATIC_TH", "XON_TH", "XOFF_TH")]
    assert sizes == [pfc.xoff_bytes, pfc.xon_bytes, pfc.headroom_bytes]
    assert library.read(profile["POOL_ID"], "XOFF_SIZE") == str(QOS.headroom_pool_bytes)
    groups = [child(library, port, "QOS_SCHEDULER_GROUP_LIST", n) for n in range(3)]
    weights = [behind(library, each, "SCHEDULER_PROFILE_ID").get("SCHEDULING_WEIGHT") for each in groups]
    assert weights == ["5", "95", None]
    assert library.read(child(library, port, "QOS_QUEUE_LIST", 1), "ENABLE_PFC_DLDR") == "true"
    assert json.loads(library.read(port, "PFC_TC_DLD_INTERVAL"))["list"] == [
        {"key": 3, "value": QOS.pfc_detect_ms}
    ]
    assert library.read(library.switch, "CREDIT_WD_TIMER") == str(QOS.credit_watchdog_ms)


@pytest.mark.parametrize("board", [{}, ADDED], ids=["reserved", "added"])
async def test_every_system_ports_voq_marks_by_its_own_curve(doubles, board):
    [curve] = ECN
    ports = [system_port(0, 1), system_port(4, 2, ecn=(replace(curve, min_bytes=7),)), REMOTE_PORT]
    blocks = [block(Table.SYSTEM_PORTS, IDS.owner(port.id), port) for port in ports]
    syncd, _ = await programmed(doubles, [*EVERY_TABLE, *blocks], board=board)
    library = syncd.core.library
    for port in ports:
        key = find_system_port(library, port.id)
        voq = child(library, key, "QOS_VOQ_LIST", ROCE.voq)
        assert behind(library, voq, "WRED_PROFILE_ID")["ECN_GREEN_MIN_THRESHOLD"] == str(
            port.ecn[0].min_bytes
        )
        assert behind(library, voq, "BUFFER_PROFILE_ID")["SHARED_STATIC_TH"] == str(ROCE.limit_bytes)
        assert behind(library, key, "QOS_TC_TO_QUEUE_MAP")["TYPE"].endswith("TC_TO_QUEUE")
    assert (created(syncd)["WRED"], created(syncd).get("SYSTEM_PORT")) == (2, 2 if board else None)


async def test_an_added_system_port_can_change_speed_under_its_routes(doubles):
    syncd, chip = await programmed(doubles, board=ADDED)
    await chip.counters()
    await program(chip, [block(Table.SYSTEM_PORTS, ID[OTHER], replace(REMOTE_PORT, speed_gbps=100))])
    library = syncd.core.library
    assert library.config(find_system_port(library, REMOTE_PORT.id))["speed"] == "100000"
    assert ways(syncd, "eth1", "10.99.0.7") == {way(NEIGHBOR)}


async def test_a_port_stays_down_until_its_headroom_is_in(doubles):
    syncd, chip = await programmed(doubles, EVERY_TABLE[:2])
    fail(syncd, "set", "INGRESS_PRIORITY_GROUP")
    [failure] = await chip.apply([EVERY_TABLE[2]])
    assert "BUFFER_PROFILE of eth1 priority group 3" in failure.detail
    assert syncd.silicon.setting("eth1", "ADMIN_STATE") is None


async def test_tenants_and_the_inband_ports_are_out_of_each_others_reach(doubles):
    red = system_port(4, 1, vrf="red")
    twin = neighbor(red, NEIGHBOR.address)
    tenant = [
        *host_port(2, vrf="red"),
        block(Table.SYSTEM_PORTS, 4, red),
        block(Table.NEIGHBORS, 4, twin),
        *routes({"10.1.0.0/31": subnet(red)}, "red"),
    ]
    syncd, _ = await programmed(doubles, EVERY_TABLE + tenant)
    assert [ways(syncd, port, twin.address) for port in ("eth1", "eth2")] == [{way(NEIGHBOR)}, {way(twin)}]
    assert (ways(syncd, "eth2", "10.99.0.1"), ways(syncd, "eth2", "10.0.2.0")) == (NO_ROUTE, CPU)
    assert {ways(syncd, "eth1", IDS.inband_address(ID[box])) for box in (NCP, OTHER)} == {NO_ROUTE}


async def test_a_local_neighbor_keeps_the_encap_index_that_peers_are_told(doubles):
    host = neighbor(system_port(0, 1), "10.64.0.1")
    own = [
        block(Table.SYSTEM_PORTS, 0, system_port(0, 1)),
        *routes({"10.64.0.0/31": subnet(system_port(0, 1))}),
    ]
    writes = [*EVERY_TABLE, *own, block(Table.NEIGHBORS, 0, host)]
    syncd, chip = await programmed(doubles, writes, picks_encap_indexes=True)
    assert (ways(syncd, "eth1", host.address), await chip.read_back()) == ({way(host)}, outcome(writes))


async def test_a_new_remote_neighbor_costs_two_requests_however_many_there_are(doubles):
    syncd, chip = await programmed(
        doubles, [*EVERY_TABLE, *routes({"10.1.0.0/24": subnet(REMOTE_PORT)})], 600
    )
    hosts = [neighbor(REMOTE_PORT, f"10.1.0.{n}", n) for n in range(1, 201)]
    for count in (1, 199):
        await program(chip, [block(Table.NEIGHBORS, 2, *hosts[:count])])
        before = syncd.core.ops.total()
        await program(chip, [block(Table.NEIGHBORS, 2, *hosts[: count + 1])])
        assert (syncd.core.ops.total() - before, ways(syncd, "eth1", hosts[count].address)) == (
            2,
            {way(hosts[count])},
        )


async def test_what_sai_or_the_board_cannot_do_is_refused_and_changes_nothing(doubles):
    syncd, chip = await programmed(doubles, board={"reserved-ncps": 2})
    refused = {
        "cannot set the cell size": Write(Table.QOS, 0, replace(QOS, cell_bytes=128)),
        "between 10 and 1000": Write(Table.QOS, 0, replace(QOS, credit_watchdog_ms=5000)),
        "no eth1 at 100G": Write(Table.PORTS, "eth1", replace(PORT, speed_gbps=100)),
        "no eth1/1": Write(Table.PORTS, "eth1/1", replace(PORT, name="eth1/1", channels=2, speed_gbps=100)),
        "started as ncp-1-1": identity(OTHER),
        "raise reserved-ncps": block(Table.SYSTEM_PORTS, 4, system_port(4, 1)),
        "reserved at 200G": block(Table.SYSTEM_PORTS, 2, system_port(2, 1, speed_gbps=100)),
        "add it to other-ncps": block(Table.SYSTEM_PORTS, 2, system_port(2, 40)),
    }
    before = syncd.writes
    failures = await chip.apply(list(refused.values()))
    assert [
        words for words, failure in zip(refused, failures, strict=True) if words not in failure.detail
    ] == []
    assert [each.cause for each in failures] == [Cause.UNSUPPORTED, Cause.INVALID, *[Cause.NEEDS_RESTART] * 6]
    assert (syncd.writes, await chip.read_back()) == (before, outcome(EVERY_TABLE))


async def test_another_ncps_breakout_is_reserved_from_the_board_file(doubles):
    channel = {"core": 1, "core-port": 60, "speed-gbps": 100}
    second = system_port(2, IDS.port_offset(1, 2), speed_gbps=100)
    writes = [identity(NCP), block(Table.SYSTEM_PORTS, 2, second)]
    syncd, _ = await programmed(doubles, writes, board={"other-ncps": {OTHER: {"eth1/2": channel}}})
    config = syncd.core.library.config(find_system_port(syncd.core.library, second.id))
    assert (config["attached_core_port_index"], config["speed"]) == ("60", "100000")


async def test_a_library_that_gives_an_added_port_no_voqs_is_reported(doubles):
    _, chip = await programmed(doubles, EVERY_TABLE[:2], board=ADDED, virtual_switch=True)
    [failure] = await chip.apply([block(Table.SYSTEM_PORTS, 2, REMOTE_PORT)])
    assert failure.cause is Cause.UNSUPPORTED and "VOQ" in failure.detail


async def test_counters_errors_and_storms_come_from_polling_and_notifications(doubles):
    syncd, chip = await programmed(doubles)
    library = syncd.core.library
    port, link = library.ports["eth1"], library.ports["fab2"]
    voq = child(library, find_system_port(library, REMOTE_PORT.id), "QOS_VOQ_LIST", ROCE.voq)
    await chip.counters()
    syncd.count(voq, "SAI_QUEUE_STAT_CREDIT_WD_DELETED_PACKETS", 5)
    syncd.count(voq, "SAI_QUEUE_STAT_WATERMARK_BYTES", 4096)
    syncd.count(port, "SAI_PORT_STAT_PFC_3_RX_PAUSE_DURATION_US", 7)
    syncd.count(library.switch, "SAI_SWITCH_STAT_REACHABILITY_DROP", 2)
    syncd.count(link, "SAI_PORT_STAT_IF_IN_FABRIC_DATA_UNITS", 1000)
    await syncd.flush()
    counters = await chip.counters()
    [queue] = counters.voqs
    assert (queue.system_port, queue.traffic_class, queue.drops, queue.watermark_bytes) == (
        REMOTE_PORT.id,
        3,
        5,
        4096,
    )
    assert (counters.ports["eth1"].classes[3].pause_received_ns, counters.links[1].in_cells) == (7000, 1000)
    assert counters.drops == {"credit-watchdog": 5, "cell-unreachable": 2}
    syncd.after_request = lambda: syncd.count(link, "SAI_PORT_STAT_IF_IN_ERRORS")
    heard = await hear(chip, lambda event: isinstance(event, events.LinkErrors))
    assert {event.link for event in heard if isinstance(event, events.LinkErrors)} == {1}
    detected = "SAI_QUEUE_PFC_DEADLOCK_EVENT_TYPE_DETECTED"
    syncd.notify("queue_pfc_deadlock", "not what it should be")
    syncd.notify(
        "queue_pfc_deadlock", [{"queue_id": child(library, port, "QOS_QUEUE_LIST", 1), "event": detected}]
    )
    assert events.PfcStorm("eth1", 3, True) in await hear(
        chip, lambda event: isinstance(event, events.PfcStorm)
    )


async def test_a_far_chips_own_numbering_of_links_is_translated(doubles):
    _, chip = await programmed(doubles, [identity(NCP)], board={"peer-port-indexes": {"ncf": [1, 0]}})
    await program(await doubles.open(NCF), [identity(NCF)])
    heard = await hear(chip, lambda event: isinstance(event, events.LinkChanged) and event.peer)
    assert [event.peer.link for event in heard if getattr(event, "peer", None)] == [1, 0]


async def test_a_packet_for_an_unknown_host_reaches_its_owner_and_the_answer_comes_back(doubles):
    ports = {NCP: system_port(0, 1, vrf="red"), OTHER: system_port(2, 1, vrf="red")}
    sender, shared = neighbor(ports[NCP], "10.0.0.1"), [inband(NCP), inband(OTHER), in_service(0)]
    for box, port in ports.items():
        shared += [
            block(Table.SYSTEM_PORTS, ID[box], port),
            *routes({f"10.{ID[box]}.0.0/31": subnet(port)}, "red"),
        ]
    chips = {box: await doubles.open(box) for box in (NCP, OTHER, NCF)}
    await program(chips[NCF], [identity(NCF), in_service(0), in_service(20)])
    for box, port in ports.items():
        own = host_port(1, vrf="red", system_port=port.id, address=f"10.{ID[box]}.0.0/31")
        await program(
            chips[box],
            [identity(box), *own, *shared, block(Table.NEIGHBORS, 0, sender)],
        )
    ping, silicon = icmp.echo_request(sender.address, "10.2.0.0", 1, 1, b"ping"), doubles.syncds[NCP].silicon
    silicon.receive("eth1", ping.frame(IDS.router_mac(0), sender.mac))
    await hear(chips[OTHER], lambda event: event == events.RoutedPacket("red", ping.encode()))
    await chips[OTHER].send([events.RoutedPacket("red", icmp.echo_reply(ping).encode())])
    [frame] = map(ethernet.Frame.parse, await eventually(lambda: silicon.sent["eth1"]))
    assert (frame.destination, frame.payload[:32]) == (sender.mac, icmp.echo_reply(ping).encode())
