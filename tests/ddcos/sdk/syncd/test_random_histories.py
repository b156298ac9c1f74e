"""Random deltas, failures and restarts. The double fails the test at any fatal request."""

import asyncio
import os
import random
from contextlib import suppress
from ipaddress import ip_address, ip_network

import pytest
from msgspec.structs import replace

from ddcos.sdk import fib
from ddcos.sdk.chip import ChipUnavailable
from ddcos.sdk.syncd.notes import ENTRIES, NAMES
from ddcos.sdk.tables import (
    Discard,
    FabricLink,
    NextHop,
    NextHopGroup,
    Table,
    Tables,
    ToGroup,
    ToInterface,
    ToNextHop,
    Write,
)
from tests.ddcos.sdk.syncd.double.daemon import REPLIES, cancel
from tests.ddcos.sdk.syncd.double.silicon import CPU, DROP, NO_ROUTE
from tests.ddcos.sdk.syncd.entries import (
    QOS,
    block,
    created,
    heal,
    host_port,
    neighbor,
    routes,
    system_port,
    way,
    ways,
)
from tests.ddcos.sdk.test_contract import ECN, IDS, NCP, OTHER, identity, inband
from tests.support import eventually

STEPS = int(os.environ.get("DDCOS_TEST_STEPS", 15))
VRFS = ("", "", "red")
ADDRESSES = ("10.1.0.1", "10.1.0.2", "10.1.1.1", "2001:db8::1")
PREFIXES = ("10.1.0.0/24", "10.1.0.0/16", "10.1.0.2/32", "10.9.0.0/16", "0.0.0.0/0", "2001:db8::/64")
SYSTEM_PORTS = [IDS.system_ports(owner)[n] for owner in (0, 2, 4) for n in (1, 2)]


def record(dice, owner, speeds):
    """Owners draw from the same few addresses, so that their claims collide."""
    curves = [ECN, (), (replace(ECN[0], max_percent=50),)]
    ports = [
        system_port(owner, n, vrf=dice.choice(VRFS), mtu=dice.choice((1500, 9000)), ecn=dice.choice(curves))
        for n in dice.sample((1, 2), dice.choice((0, 1, 2, 2, 2)))
    ]
    if owner:
        ports = [replace(port, speed_gbps=dice.choice(speeds)) for port in ports]
    hosts = [
        neighbor(port, address, n + dice.choice((1, 1, 9)))
        for port in ports
        for n, address in enumerate(ADDRESSES)
        if dice.random() < 0.6
    ]
    writes = [block(Table.SYSTEM_PORTS, owner, *ports), block(Table.NEIGHBORS, owner, *hosts)]
    if owner:
        return dice.sample(writes, dice.choice((1, 2, 2)))
    own = {port.name: host_port(port.id, vrf=port.vrf, mtu=port.mtu) for port in ports}
    for name in ("eth1", "eth2"):
        writes += own.get(name) or [
            Write(Table.ROUTER_INTERFACES, name, None),
            Write(Table.PORTS, name, None),
        ]
    return writes


def routing(dice, tables):
    """Next hops, groups and routes, mostly towards hosts that the chip has, in any tenant."""
    hosts = [
        NextHop(each.vrf, each.system_port, each.address)
        for block in tables.neighbors.values()
        for each in block
    ]
    hosts.append(NextHop(dice.choice(VRFS), dice.choice(SYSTEM_PORTS), ADDRESSES[0]))
    writes = [
        Write(Table.NEXT_HOPS, id, dice.choice(hosts))
        for id in range(4)
        if id not in tables.next_hops or dice.random() < 0.3
    ]
    writes += [
        Write(Table.NEXT_HOP_GROUPS, id, NextHopGroup(tuple(dice.sample(range(4), dice.choice((1, 2, 3))))))
        for id in range(2)
    ]
    subnets = [ToInterface(host.vrf, host.system_port) for host in hosts]
    vrf, others = dice.choice(VRFS), [Discard(), *map(ToNextHop, range(4)), *map(ToGroup, (0, 0, 1, 1))]
    pages = routes({prefix: dice.choice(dice.choice((subnets, others))) for prefix in PREFIXES}, vrf)
    return writes + [
        page if dice.random() < 0.7 else page._replace(value=None) for page in dice.sample(pages, 4)
    ]


def delta(dice, speeds, tables):
    classes = tuple(
        replace(each, weight=dice.choice((0, 7)), limit_bytes=dice.choice((1, 2))) for each in QOS.classes
    )
    others = [
        Write(Table.QOS, 0, dice.choice([QOS, None, replace(QOS, classes=classes[:2], pfc_detect_ms=0)])),
        Write(Table.FABRIC_LINKS, dice.randrange(3), dice.choice([None, FabricLink(isolated=False)])),
        Write(Table.IDENTITY, 0, replace(identity(NCP).value, isolated=dice.random() < 0.5)),
        *(each._replace(value=dice.choice([each.value, None])) for each in map(inband, (NCP, OTHER))),
    ]
    return [
        *record(dice, dice.choice((0, 2, 4)), speeds),
        *routing(dice, tables),
        *dice.sample(others, dice.randrange(3)),
    ]


def expected_ways(tables, vrf, address):
    matches = [
        (network.prefixlen, target)
        for key, page in tables.fib.items()
        for prefix, target in fib.prefixes(key, page)
        if key.vrf == vrf and ip_address(address) in (network := ip_network(prefix))
    ]
    if not matches:
        return NO_ROUTE
    target = max(matches)[1]
    vrfs = {port.id: port.vrf for key, ports in tables.system_ports.items() for port in ports if key.owner}
    vrfs |= {tables.ports[name].system_port: each.vrf for name, each in tables.router_interfaces.items()}
    known = {
        NextHop(each.vrf, each.system_port, each.address): each
        for block in tables.neighbors.values()
        for each in block
    }
    match target:
        case ToInterface():
            hops = [NextHop(target.vrf, target.system_port, address)]
        case ToNextHop():
            hops = [tables.next_hops[target.id]]
        case ToGroup():
            hops = [tables.next_hops[id] for id in tables.next_hop_groups[target.id].members]
        case _:
            hops = []
    hops = [hop for hop in hops if vrfs.get(hop.system_port) == hop.vrf]
    return {way(known[hop]) for hop in hops if hop in known} or (
        CPU if hops and isinstance(target, ToInterface) else DROP
    )


class History:
    def __init__(self, doubles, syncd, dice):
        self.doubles, self.syncd, self.dice = doubles, syncd, dice
        self.wanted = Tables(identity={0: identity(NCP).value})
        self.chip = None

    async def reopen(self):
        if self.chip:
            await self.chip.close()
        self.chip = await self.doubles.open(NCP, poll_s=0.15)

    async def disturb(self, writes):
        syncd, dice = self.syncd, self.dice
        trouble = dice.choice(["none", "failures", "failures", "agent", "agent", "syncd", "stray"])
        for table, key, value in writes:
            self.wanted[table].update({key: value}) if value else self.wanted[table].pop(key, None)
        if trouble != "none":
            # How often this is drawn from depends on timing, which must not change the rest of the history.
            luck = random.Random(dice.random())
            syncd.core.fault = lambda *write: "FAILURE" if luck.random() < 0.15 else None
        midway, requests = asyncio.Event(), iter(range(dice.randrange(1, 12), -999, -1))
        syncd.after_request = lambda: next(requests, 0) <= 0 and midway.set()
        applying = asyncio.create_task(self.chip.apply(writes))
        applying.add_done_callback(lambda _: midway.set())
        await midway.wait()
        with suppress(ChipUnavailable):
            if trouble == "agent":
                await cancel(applying)
            elif trouble == "syncd":
                await syncd.restart(empty=dice.random() < 0.4)
            elif trouble == "stray":
                await syncd.redis.lpush(REPLIES, "SAI_STATUS_SUCCESS", "[]", "Sgetresponse")
            if trouble != "agent":
                await applying
        if trouble == "agent":
            await self.reopen()

    async def reconciled(self):
        """As an agent does: read back, and write the difference."""
        with suppress(ChipUnavailable):
            found, wanted = await self.chip.read_back(), self.wanted
            keys = [(table, key) for table in Table for key in {*found[table], *wanted[table]}]
            writes = [Write(table, key, wanted[table].get(key)) for table, key in keys]
            writes = [each for each in writes if each.value] + [
                each for each in writes[::-1] if not each.value
            ]
            failures = await self.chip.apply(
                [each for each in writes if each.value != found[each.table].get(each.key)]
            )
            assert not any(failures)
            await self.chip.counters()
            assert await self.chip.read_back() == wanted
            return True


@pytest.mark.parametrize("seed", range(4))
async def test_no_history_sends_a_fatal_request_leaks_an_object_or_forwards_wrongly(doubles, seed):
    dice, added = random.Random(seed), seed % 2
    syncd = await doubles.start(NCP, ports=2, board={"system-ports": "added" if added else "boot"})
    history, compared = History(doubles, syncd, dice), 0
    await history.reopen()
    await history.reconciled()
    for _ in range(STEPS):
        for _ in range(dice.choice((1, 2))):
            await history.disturb(delta(dice, (200, 200, 100) if added else (200,), history.wanted))
        heal(syncd)
        await eventually(history.reconciled)
        for name, interface in history.wanted.router_interfaces.items():
            for address in (*ADDRESSES, "10.9.0.1", "10.1.9.9", "11.0.0.1"):
                assert ways(syncd, name, address) == expected_ways(history.wanted, interface.vrf, address), (
                    address
                )
                compared += 1
    history.wanted = Tables()
    await eventually(history.reconciled)
    library = syncd.core.library
    assert (created(syncd), await syncd.redis.exists(NAMES, ENTRIES), syncd.silicon.isolated) == (
        {},
        0,
        "true",
    )
    assert {syncd.silicon.setting(port, "ADMIN_STATE", "false") for port in library.layout.ports} == {"false"}
    assert compared
