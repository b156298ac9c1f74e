"""Entries for the first NCP of the contract suite's fabric, and a way to ask a double where a packet goes."""

from msgspec.structs import replace

from ddcos.platform.ids import ENCAP_BASE
from ddcos.sdk import tables
from ddcos.sdk.tables import BlockKey, NextHop, RouterInterface, Table, ToInterface, ToNextHop, Write
from tests.ddcos.sdk import test_contract
from tests.ddcos.sdk.test_contract import (
    IDS,
    NCP,
    PORT,
    REMOTE_PORT,
    STATIC,
    program,
    routes,
)

QOS = test_contract.EVERY_TABLE[1].value


def host_port(n, vrf="", address=None, **changes):
    """The writes of a port and its interface."""
    name = f"eth{n}"
    port = replace(PORT, **{"name": name, "cage": n, "system_port": n} | changes)
    interface = RouterInterface(name, vrf, (address or f"10.0.{n}.0/31",))
    return [Write(Table.PORTS, name, port), Write(Table.ROUTER_INTERFACES, name, interface)]


def subnet(port):
    return ToInterface(port.vrf, port.id)


def next_hop(id, host):
    return Write(Table.NEXT_HOPS, id, NextHop(host.vrf, host.system_port, host.address))


def group(id, *members):
    return Write(Table.NEXT_HOP_GROUPS, id, tables.NextHopGroup(members))


EVERY_TABLE = [
    *test_contract.EVERY_TABLE[:10],
    *routes({"10.1.0.0/31": subnet(REMOTE_PORT), STATIC: ToNextHop(1)}),
]
"""The contract suite's, with no group."""


def system_port(owner, n, **changes):
    return replace(REMOTE_PORT, id=IDS.system_ports(owner)[n], name=f"eth{n}", **changes)


def neighbor(port, address, n=1):
    return tables.Neighbor(
        port.vrf, address, f"02:00:00:00:00:{n:02x}", port.id, ENCAP_BASE + 16 * port.id + n
    )


def block(table, owner, *entries, part=0):
    return Write(table, BlockKey(owner, part), entries or None)


async def programmed(doubles, writes=EVERY_TABLE, poll_s=0.1, timeout_s=60, **options):
    syncd = await doubles.start(NCP, **options)
    chip = await doubles.open(NCP, poll_s=poll_s, timeout_s=timeout_s)
    await program(chip, writes)
    return syncd, chip


def ways(syncd, port, address):
    """For a packet that enters at a port: its fate, or each way's system port, MAC and encap index."""
    library = syncd.core.library
    found = syncd.silicon.lookup(syncd.silicon.interface(port)["VIRTUAL_ROUTER_ID"], address)
    if isinstance(found, str):
        return found
    local = {key: int(name[3:]) for name, key in library.ports.items() if name.startswith("eth")}
    return {
        (
            local.get(key) or int(library.config(key)["port_id"]),
            each["DST_MAC_ADDRESS"].lower(),
            int(each["ENCAP_INDEX"]),
        )
        for key, each in found
    }


def way(host):
    return host.system_port, host.mac, host.encap_index


def created(syncd):
    """How many objects of each type the client has made, the switch aside."""
    counts = {
        type: sum(each.created for each in things.values())
        for type, things in syncd.core.library.by_type.items()
    }
    return {type: count for type, count in counts.items() if count and type != "SWITCH"}


def fail(syncd, verb, type, status="FAILURE"):
    syncd.core.fault = lambda *write: status if write[:2] == (verb, type) else None


def heal(syncd):
    syncd.core.fault = lambda *write: None
