"""What every back end must do. It knows a chip only through `Chip`, and asks for capabilities."""

from collections import Counter, defaultdict

import pytest
from msgspec.structs import replace

from ddcos.fabric.qos import lossless
from ddcos.packets import arp, ethernet
from ddcos.platform.ids import ENCAP_BASE
from ddcos.sdk import events, fib, tables
from ddcos.sdk.chip import Capability, Cause, ChipUnavailable
from ddcos.sdk.tables import BlockKey, Table, Tables, Write
from tests.ddcos.sdk.rigs import FABRIC, RIGS, hear
from tests.ddcos.sdk.syncd.rig import vet
from tests.support import eventually

NCP, OTHER, NCF = "ncp-1-1", "ncp-1-2", "ncf-1-1"
IDS = FABRIC.ids
ID = {name: box.switch_id for name, box in FABRIC.boxes.items()}
PLATFORM = FABRIC.boxes[NCP].platform
PLANNED = FABRIC.host_port(f"{NCP}:eth1")
PFC, ECN = lossless.derive_thresholds(FABRIC.qos, PLATFORM, PLANNED.wire)
PORT = tables.HostPort("eth1", 1, 1, 1, 200, 9000, True, 1, pfc=PFC, ecn=ECN)
REMOTE = BlockKey(ID[OTHER])
REMOTE_PORT = tables.SystemPort(IDS.system_ports(ID[OTHER])[1], "eth1", 200, 9000, "", IDS.voqs_per_port, ECN)
NEIGHBOR = tables.Neighbor("", "10.1.0.1", "02:00:00:00:00:01", REMOTE_PORT.id, ENCAP_BASE + 1)
STATIC = "10.99.0.0/24"


def identity(box):
    return Write(Table.IDENTITY, 0, tables.Identity(ID[box], FABRIC.boxes[box].role, IDS))


def in_service(link):
    return Write(Table.FABRIC_LINKS, link, tables.FabricLink(isolated=False))


def inband(box):
    own = ID[box]
    port = tables.InbandPort(
        IDS.system_ports(own)[0], IDS.inband_address(own), IDS.router_mac(own), ENCAP_BASE
    )
    return Write(Table.INBAND_PORTS, own, port)


def routes(targets, vrf=""):
    """The writes of the pages that hold these prefixes, and no other."""
    pages = defaultdict(Counter)
    for prefix, target in targets.items():
        key, bit = fib.locate_prefix(vrf, prefix)
        pages[key][target] |= 1 << bit
    return [Write(Table.FIB, key, fib.make_page(masks)) for key, masks in pages.items()]


SUBNET, ECMP = routes({"10.1.0.0/31": tables.ToInterface("", REMOTE_PORT.id), STATIC: tables.ToGroup(1)})
EVERY_TABLE = [
    identity(NCP),
    Write(Table.QOS, 0, lossless.derive_qos(FABRIC.qos, PLATFORM, IDS.voqs_per_port)),
    Write(Table.PORTS, "eth1", PORT),
    Write(Table.ROUTER_INTERFACES, "eth1", tables.RouterInterface("eth1", "", (PLANNED.ipv4.ncp_interface,))),
    in_service(0),
    inband(NCP),
    inband(OTHER),
    Write(Table.SYSTEM_PORTS, REMOTE, (REMOTE_PORT,)),
    Write(Table.NEIGHBORS, REMOTE, (NEIGHBOR,)),
    Write(Table.NEXT_HOPS, 1, tables.NextHop("", REMOTE_PORT.id, NEIGHBOR.address)),
    Write(Table.NEXT_HOP_GROUPS, 1, tables.NextHopGroup((1,))),
    SUBNET,
    ECMP,
]


def outcome(writes):
    expected = Tables()
    for table, key, value in writes:
        expected[table][key] = value
    return expected


async def program(chip, writes):
    assert list(await chip.apply(writes)) == [None] * len(writes)


async def can(chip, capability):
    return capability in (await chip.describe()).capabilities


@pytest.fixture(params=[pytest.param(name, marks=[pytest.mark.syncd] * (name == "syncd")) for name in RIGS])
async def rig(request, tmp_path_factory):
    if request.param == "syncd":
        vet(request.function.__name__)
    async with RIGS[request.param](tmp_path_factory.mktemp("rig")) as rig:
        yield rig


@pytest.fixture
async def chip(rig):
    return await rig.open(NCP)


async def test_a_chip_describes_its_platform(chip):
    description = await chip.describe()
    assert (description.platform, description.host_cages, description.fabric_links) == ("ncp-36x200g", 36, 40)
    assert (description.limits.voqs, description.limits.system_ports) == (65536, 32768)


async def test_a_blank_chip_reads_back_nothing(chip):
    assert await chip.read_back() == Tables()


async def test_what_is_written_reads_back_and_writing_it_again_changes_nothing(chip):
    for _ in range(2):
        await program(chip, EVERY_TABLE)
        assert await chip.read_back() == outcome(EVERY_TABLE)


async def test_a_snapshot_is_the_callers_to_keep(chip):
    await program(chip, EVERY_TABLE)
    (await chip.read_back()).fib.clear()
    assert await chip.read_back() == outcome(EVERY_TABLE)


async def test_a_block_is_replaced_whole(chip):
    moved = Write(Table.NEIGHBORS, REMOTE, (replace(NEIGHBOR, encap_index=ENCAP_BASE + 9),))
    await program(chip, [*EVERY_TABLE, moved])
    assert await chip.read_back() == outcome([*EVERY_TABLE, moved])


async def test_entries_can_be_removed_and_removed_again(chip):
    removals = [write._replace(value=None) for write in reversed(EVERY_TABLE[2:])]
    await program(chip, [*EVERY_TABLE, *removals, *removals])
    assert await chip.read_back() == outcome(EVERY_TABLE[:2])


async def test_each_invalid_write_fails_alone(chip):
    bad = {
        "link": in_service(40),
        "cage": Write(Table.PORTS, "eth37", replace(PORT, name="eth37", cage=37)),
        "speed": Write(Table.PORTS, "eth1", replace(PORT, speed_gbps=40)),
        "prefix": SUBNET._replace(key=SUBNET.key._replace(length=33)),
        "empty block": Write(Table.NEIGHBORS, REMOTE, ()),
        "type": Write(Table.NEIGHBORS, REMOTE, "not a block"),
    }
    written, first = [], EVERY_TABLE
    for link, (fault, write) in enumerate(bad.items(), 1):
        *before, refused, after = await chip.apply([*first, write, in_service(link)])
        assert (before, refused.cause, after) == ([None] * len(first), Cause.INVALID, None), fault
        written, first = [*written, *first, in_service(link)], []
        assert await chip.read_back() == outcome(written), fault


async def test_a_full_table_refuses_more_and_keeps_what_it_has(chip):
    await program(chip, EVERY_TABLE)
    ports = range(200, 200 + (await chip.describe()).limits.voqs // 8)
    block = tuple(replace(REMOTE_PORT, id=port, voqs=8) for port in ports)
    [failure] = await chip.apply([Write(Table.SYSTEM_PORTS, BlockKey(4), block)])
    assert failure.cause is Cause.TABLE_FULL
    assert (await chip.read_back()).system_ports[REMOTE] == (REMOTE_PORT,)


async def test_reachability_is_programmed_only_where_the_chip_says_so(rig):
    chip, links = await rig.open(NCF), 1 << 95 | 1
    _, failure = await chip.apply([identity(NCF), Write(Table.REACHABILITY, ID[NCP], links)])
    if await can(chip, Capability.PROGRAMMED_REACHABILITY):
        assert (failure, (await chip.read_back()).reachability) == (None, {ID[NCP]: links})
    else:
        assert (failure.cause, (await chip.read_back()).reachability) == (Cause.UNSUPPORTED, {})


async def test_tables_outlive_a_session_and_the_next_hears_of_every_link_and_port(rig, chip):
    await program(chip, EVERY_TABLE)
    await chip.close()
    with pytest.raises(ChipUnavailable):
        await chip.read_back()
    chip = await rig.open(NCP)
    first = await chip.events()
    assert {event.link for event in first if isinstance(event, events.LinkChanged)} == set(range(40))
    assert events.PortChanged("eth1", True) in first
    assert await chip.read_back() == outcome(EVERY_TABLE)


async def test_a_link_shows_its_far_end_and_then_its_loss(rig, chip):
    await program(chip, [identity(NCP)])
    await program(await rig.open(NCF), [identity(NCF)])
    peer = events.LinkPeer(ID[NCF], 2)
    await hear(
        chip, lambda event: isinstance(event, events.LinkChanged) and (event.link, event.peer) == (2, peer)
    )
    rig.cut(f"{NCP}:fab3")
    heard = await hear(chip, lambda event: isinstance(event, events.LinkChanged) and not event.carrier)
    assert events.LinkChanged(2, False, None) in heard


async def test_an_open_link_shows_whether_its_far_end_isolates_it(rig, chip):
    def carries(wanted):
        return lambda event: (
            isinstance(event, events.LinkChanged)
            and event.link == 2
            and wanted is (event.active if event.far_isolated is None else not event.far_isolated)
        )

    far = await rig.open(NCF)
    await program(chip, [identity(NCP), in_service(2)])
    await program(far, [identity(NCF), in_service(2)])
    await hear(chip, carries(True))
    await program(far, [Write(Table.FABRIC_LINKS, 2, None)])
    assert (await hear(chip, carries(False)))[-1].carrier


async def test_link_messages_cross_isolated_links(rig, chip):
    if not await can(chip, Capability.LINK_MESSAGES):
        await chip.send([events.LinkMessage(0, b"lost")])
        assert sum((await chip.counters()).drops.values()) == 1
        return
    far = await rig.open("ncf-1-2")
    await chip.send([events.LinkMessage(21, b"\0\xff")])
    assert events.LinkMessage(1, b"\0\xff") in await hear(far, lambda event: isinstance(event, events.Packet))


async def test_inband_messages_reach_another_ncp_and_name_their_sender(rig, chip):
    other, ncf = await rig.open(OTHER), await rig.open(NCF)
    await program(chip, [identity(NCP), in_service(0), inband(NCP), inband(OTHER)])
    await program(other, [identity(OTHER), in_service(0), inband(NCP), inband(OTHER)])
    await program(ncf, [identity(NCF), in_service(0), in_service(20)])
    if await can(chip, Capability.PROGRAMMED_REACHABILITY):
        await program(chip, [Write(Table.REACHABILITY, ID[OTHER], 1)])
        await program(ncf, [Write(Table.REACHABILITY, ID[OTHER], 1 << 20)])
    await chip.send([events.InbandMessage(ID[OTHER], b"hello")])
    heard = await hear(other, lambda event: isinstance(event, events.Packet))
    assert events.InbandMessage(ID[NCP], b"hello") in heard
    assert (await chip.counters()).links == {}


async def test_a_hosts_arp_is_punted_and_the_answer_is_counted_out(chip):
    await program(chip, EVERY_TABLE)
    heard = await hear(chip, lambda event: isinstance(event, events.HostFrame))
    punted = next(event for event in heard if isinstance(event, events.HostFrame))
    request = arp.Arp.parse(ethernet.Frame.parse(punted.frame).payload)
    assert (punted.port, request.target_address) == ("eth1", PLANNED.ipv4.ncp)
    await chip.send([events.HostFrame("eth1", arp.reply(IDS.router_mac(ID[NCP]), request))])

    async def counted():
        port = (await chip.counters()).ports.get("eth1")
        return port and port.out_packets == 1

    await eventually(counted)


async def test_sensors_show_the_platforms_fans_and_supplies(chip):
    sensors = await chip.sensors()
    expected = (4, 2) if await can(chip, Capability.SENSORS) else (0, 0)
    assert (len(sensors.fans), len(sensors.power_supplies)) == expected
