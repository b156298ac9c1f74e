"""The FIB, next hops and groups as SAI objects, and what a change to each costs."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from ddcos.packets import icmp
from ddcos.sdk import events
from ddcos.sdk.syncd.notes import ENTRIES, LAYOUT
from ddcos.sdk.syncd.packets import Packets
from ddcos.sdk.syncd.translate.traps import ERRORS_A_SECOND
from ddcos.sdk.syncd.values import compact
from ddcos.sdk.tables import Discard, Table, ToGroup
from ddcos_agent.core.routing.liveness import ECHO_INTERVAL_S
from tests.ddcos.sdk.rigs import hear
from tests.ddcos.sdk.syncd.border import border
from tests.ddcos.sdk.syncd.double.silicon import CPU, DROP, NO_ROUTE
from tests.ddcos.sdk.syncd.entries import (
    EVERY_TABLE,
    STATIC,
    block,
    group,
    host_port,
    neighbor,
    next_hop,
    programmed,
    routes,
    subnet,
    system_port,
    way,
    ways,
)
from tests.ddcos.sdk.test_contract import (
    ID,
    IDS,
    NCF,
    NCP,
    NEIGHBOR,
    OTHER,
    REMOTE_PORT,
    identity,
    in_service,
    inband,
    program,
)

FAR = {id: neighbor(system_port(2 * id, 1), f"10.{id}.0.1") for id in (2, 3)}
ECMP = [
    *EVERY_TABLE,
    *(block(Table.SYSTEM_PORTS, 2 * id, system_port(2 * id, 1)) for id in FAR),
    *(block(Table.NEIGHBORS, 2 * id, host) for id, host in FAR.items()),
    *(next_hop(id, host) for id, host in FAR.items()),
    group(7, 1, 2),
    *routes({f"11.{n // 256}.{n % 256}.0/24": ToGroup(7) for n in range(300)}),
]


def record_writes(syncd):
    made = []
    syncd.core.fault = lambda verb, type, key: made.append((verb, type))
    return made


async def test_a_lost_next_hop_rewrites_no_route(doubles):
    syncd, chip = await programmed(doubles, ECMP)
    made = record_writes(syncd)
    await program(chip, [group(7, 1), next_hop(2, FAR[2])._replace(value=None)])
    assert made == [("remove", "NEXT_HOP_GROUP_MEMBER"), ("remove", "NEXT_HOP")]
    assert ways(syncd, "eth1", "11.1.5.1") == {way(NEIGHBOR)}


async def test_one_more_route_is_one_write(doubles):
    syncd, chip = await programmed(doubles, ECMP)
    made = record_writes(syncd)
    await program(chip, routes({f"11.{n // 256}.{n % 256}.0/24": ToGroup(7) for n in range(301)}))
    assert made == [("create", "ROUTE_ENTRY")]


async def test_a_route_never_lacks_a_way_while_its_members_or_its_group_are_replaced(doubles):
    syncd, chip = await programmed(doubles, [*ECMP[:-1], *routes({STATIC: ToGroup(7)})])
    seen = []
    syncd.after_request = lambda: seen.append(ways(syncd, "eth1", "10.99.0.7"))
    await program(chip, [group(7, 3)])
    assert seen[-1] == {way(FAR[3])}
    await program(chip, [group(8, 1, 2), *routes({STATIC: ToGroup(8)}), group(7)._replace(value=None)])
    assert seen[-1] == {way(NEIGHBOR), way(FAR[2])} and all(isinstance(each, set) for each in seen)


async def test_a_route_drops_while_its_next_hop_has_no_neighbor(doubles):
    syncd, chip = await programmed(doubles)
    await program(chip, [block(Table.NEIGHBORS, 2)])
    assert (ways(syncd, "eth1", "10.99.0.7"), ways(syncd, "eth1", NEIGHBOR.address)) == (DROP, CPU)
    await program(chip, [block(Table.NEIGHBORS, 2, NEIGHBOR)])
    assert ways(syncd, "eth1", "10.99.0.7") == {way(NEIGHBOR)}


async def test_a_packet_goes_to_the_agent_only_while_it_has_no_route(doubles):
    syncd, chip = await programmed(doubles)
    [default] = routes({"0.0.0.0/0": Discard()})
    await program(chip, [default])
    assert ways(syncd, "eth1", "11.0.0.1") == DROP
    await program(chip, [default._replace(value=None)])
    assert ways(syncd, "eth1", "11.0.0.1") == NO_ROUTE


async def test_a_tenant_reaches_the_hosts_of_a_shared_subnet_only_while_it_is_shared(doubles):
    [shared] = routes({"10.1.0.0/31": subnet(REMOTE_PORT)}, "red")
    syncd, chip = await programmed(doubles, [*EVERY_TABLE, *host_port(2, vrf="red"), shared])
    assert ways(syncd, "eth2", NEIGHBOR.address) == {way(NEIGHBOR)}
    await program(chip, [shared._replace(value=None)])
    assert ways(syncd, "eth2", NEIGHBOR.address) == NO_ROUTE


async def test_bgp_and_bfd_have_a_policer_to_themselves(doubles):
    port, interface = host_port(2)
    syncd, _ = await programmed(
        doubles, [*EVERY_TABLE, port, interface._replace(value=replace(interface.value, strict_source=False))]
    )
    library = syncd.core.library
    policers = {
        trap["TRAP_TYPE"].rpartition("_TYPE_")[2]: library.read(trap["TRAP_GROUP"], "POLICER")
        for trap in library.of_type("HOSTIF_TRAP").values()
    }
    assert {trap for trap, policer in policers.items() if policer == policers["BGP"]} == {
        "BGP",
        "BGPV6",
        "BFD",
        "BFDV6",
    }


@pytest.fixture
async def joined(doubles):
    """The first NCP's chip, joined to a second that has no agent."""
    chips = {box: await doubles.open(box) for box in (NCP, OTHER, NCF)}
    await program(chips[NCP], EVERY_TABLE)
    await program(chips[OTHER], [identity(OTHER), in_service(0), inband(NCP), inband(OTHER)])
    await program(chips[NCF], [identity(NCF), in_service(0), in_service(20)])
    await chips[OTHER].close()
    return chips[NCP]


async def echoed(chip, asked):
    await chip.send([events.InbandEcho(asked)])
    heard = await hear(chip, lambda event: isinstance(event, events.InbandEcho))
    return [event.switch_ids for event in heard if isinstance(event, events.InbandEcho)]


async def test_a_chip_with_no_agent_turns_an_echo_round(joined):
    assert await echoed(joined, 1 << 4 | 1 << ID[OTHER]) == [1 << ID[OTHER]]


async def test_a_host_that_floods_the_policer_of_echoes_makes_no_ncp_seem_dead(doubles, joined, monkeypatch):
    await echoed(joined, 1 << ID[OTHER])
    monkeypatch.setattr("ddcos.sdk.syncd.packets.monotonic", lambda: 0.0)
    doubles.cabling.cut(f"{OTHER}:fab1")
    await joined.send([events.InbandEcho(1 << ID[OTHER])] * 8)
    expired = icmp.echo_request("10.64.0.1", "10.99.0.1", 1, 1, b"")._replace(ttl=1)
    for _ in range(ERRORS_A_SECOND // 20):
        doubles.syncds[NCP].silicon.receive("eth1", expired.frame(IDS.router_mac(0), NEIGHBOR.mac))
        await hear(joined, lambda event: isinstance(event, events.HostFrame))
    assert await echoed(joined, 1 << 4 | 1 << ID[OTHER]) == [1 << ID[OTHER]]


async def test_a_dead_ncp_leaves_a_route_within_a_seconds_worth_of_echoes(tmp_path_factory, monkeypatch):
    async with border(tmp_path_factory.mktemp("s")) as made:
        rounds, echo = [], Packets._echo

        def counting(self, view, asked):
            rounds.append((view.boot.switch_id, asked.switch_ids >> ID[OTHER] & 1))
            echo(self, view, asked)

        monkeypatch.setattr(Packets, "_echo", counting)
        monkeypatch.setattr("ddcos_agent.core.routing.liveness.REPEATS", 0)
        await made.power_off()
        # The NCP that is kept is asked once a round.
        assert 0 < rounds.count((ID[NCP], 1)) <= 1 / ECHO_INTERVAL_S


async def test_the_notes_of_the_first_release_forward_as_they_did(doubles):
    """The file holds what 0.1.0 noted, and the expected ways are those of the chip that it programmed."""
    syncd, chip = await programmed(doubles, [identity(NCP)])
    await chip.close()
    noted = json.loads(Path(__file__).with_name("notes-0.1.0.json").read_text())
    await syncd.redis.hset(ENTRIES, mapping={compact(field): compact(value) for field, value in noted})
    await syncd.redis.delete(LAYOUT)
    await doubles.open(NCP)
    far, red = ({way(neighbor(system_port(4, n), ""))} for n in (1, 2))
    addresses = ("10.1.0.1", "10.2.0.1", "10.99.0.1", "10.98.0.1", "10.64.0.0")
    assert [ways(syncd, "eth1", each) for each in addresses] == [
        {way(NEIGHBOR)},
        far,
        far | {way(NEIGHBOR)},
        DROP,
        CPU,
    ]
    assert [ways(syncd, "eth2", each) for each in addresses] == [red] * 5
