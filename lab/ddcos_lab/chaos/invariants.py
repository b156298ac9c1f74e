"""What must hold of a settled fabric, checked against the chips and the true cabling, never the agents."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.topology import PlannedLink
from ddcos.platform.ids import Role
from ddcos.sdk.tables import Table
from ddcos_lab.chaos import cabling, oracle
from ddcos_lab.chaos.floor import check_floor
from ddcos_lab.chaos.violations import Invariant, Violation

if TYPE_CHECKING:
    from ddcos_lab.chaos.world import ChaosFabric

_PINGS = 3
"""Enough cells for every link of an NCP."""
_QUIET_WINDOW_S = 60.0
_PEER_MESSAGES_PER_WINDOW = 8
"""A digest and its answer each way, with room for a window that straddles two rounds."""
_PROBES_PER_KEEPALIVE = 12
"""Of an NCP whose chip learns reachability, with their answers."""
_ROLL_CALLS_PER_S = 16
"""To and from each peer, of such an NCP while it does without half of its planes."""


def expected_sprays(world: "ChaosFabric") -> dict[str, dict[str, frozenset[int]]]:
    """By chip and NCP, in each chip's own link numbers."""
    names: dict[oracle.ChipSlot, str] = {}

    def place(link: Endpoint) -> oracle.End:
        end = world.end(link)
        node = oracle.ChipSlot(*world.fabric.boxes[link.box].slot, end.chip.number)
        names[node] = end.chip.name
        return node, end.index

    plain = {link: (place(link.lower), place(link.upper)) for link in world.links}
    working = {plain[link] for link in cabling.in_service(world)}
    tables = oracle.Oracle(plain.values()).tables(working, balanced=not world.learning)
    return {
        names[chip]: {names[ncp]: links for ncp, links in table.items()} for chip, table in tables.items()
    }


def check_tables(world: "ChaosFabric") -> Iterator[Violation]:
    sprays = expected_sprays(world)
    yield from _check_cabling(world)
    yield from _check_sprays(world, sprays)
    yield from check_floor(world)
    yield from _check_records(world, sprays)


def _check_cabling(world: "ChaosFabric") -> Iterator[Violation]:
    searching = cabling.searched(world)
    for link in world.links:
        far = world.end(link.lower).far
        actual = PlannedLink(link.lower, Endpoint.parse(far.name)) if far else link
        if any(cabling.undecided(world, each, searching) for each in {link, actual}):
            continue
        carries, sound = cabling.carries_data(world, actual), cabling.sound(world, link)
        if carries != sound:
            state = "carries data and must not" if carries else "is sound and carries no data"
            yield Violation(Invariant.CABLING, f"{actual.lower} to {actual.upper} {state}")


def _check_sprays(world: "ChaosFabric", sprays: dict[str, dict[str, frozenset[int]]]) -> Iterator[Violation]:
    ids = world.fabric.ids
    for box in world.agents:
        programmed = {ids.box_name(switch_id) for switch_id in world.rack.chips[box].reachability()}
        for ncp in sorted(programmed | sprays[box].keys()):
            found = world.sprays(box, ncp) if ncp in world.fabric.boxes else {-1}
            wanted = sprays[box].get(ncp, frozenset())
            if found != wanted:
                extra, missing = (
                    _ports(world, box, links) for links in (found - wanted, set(wanted) - found)
                )
                yield Violation(Invariant.CONVERGENCE, f"{box} to {ncp}: extra {extra}, missing {missing}")


def _ports(world: "ChaosFabric", chip: str, links: set[int]) -> str:
    return " ".join(world.rack.chips[chip].links[link].port for link in sorted(links)) or "none"


def _blocks(world: "ChaosFabric", box: str, table: Table, owner: str) -> set[object]:
    owner_id = world.fabric.boxes[owner].switch_id
    blocks = world.rack.chips[box].tables[table]
    return {entry for key, block in blocks.items() if key.owner == owner_id for entry in block}


def _check_records(world: "ChaosFabric", sprays: dict[str, dict[str, frozenset[int]]]) -> Iterator[Violation]:
    ncps = [box.name for box in world.fabric.topology.ncps]
    for owner in ncps:
        if owner in world.agents:
            yield from _check_own_record(world, owner)
    for box, owner in itertools.permutations(ncps, 2):
        if box not in world.agents:
            continue
        if owner in world.agents and owner in sprays[box]:
            for table in (Table.SYSTEM_PORTS, Table.NEIGHBORS):
                if _blocks(world, box, table, owner) != _blocks(world, owner, table, owner):
                    yield Violation(Invariant.RECORDS, f"{box} differs from {owner} in its {table}")
        elif cabling.gone(world, owner) and _blocks(world, box, Table.NEIGHBORS, owner):
            yield Violation(
                Invariant.RECORDS, f"{box} still holds the neighbours of {owner}, which is long gone"
            )


def _check_own_record(world: "ChaosFabric", owner: str) -> Iterator[Violation]:
    tables = world.rack.chips[owner].tables
    owner_id = world.fabric.boxes[owner].switch_id
    ports = world.configs[owner].ports
    held = {
        (p.id, p.mtu) for key, block in tables.system_ports.items() if key.owner == owner_id for p in block
    }
    if held != {(port.system_port, port.mtu) for port in ports.values()}:
        yield Violation(Invariant.RECORDS, f"the system ports of {owner} are not those configured")
    known = {n.address for key, block in tables.neighbors.items() if key.owner == owner_id for n in block}
    for name, port in world.fabric.host_ports(owner).items():
        plugged_in = port.enabled is not False and world.rack.lit(f"{owner}:{name}")
        if port.ipv4 and plugged_in != (str(port.ipv4.host) in known):
            yield Violation(Invariant.RECORDS, f"{owner} is wrong about whether {name} has a host")


def check_frames(world: "ChaosFabric") -> Iterator[Violation]:
    """What must hold at every moment, faults or not."""
    ledger = world.rack.ledger()
    if not ledger.balanced:
        yield Violation(Invariant.DELIVERY, f"frames are unaccounted for: {ledger}")
    for kind, count in world.rack.mishaps().items():
        yield Violation(Invariant.DELIVERY, f"hosts received {count} {kind} frames")
    for text in world.trace.regressions[:3] if world.trace else ():
        yield Violation(Invariant.MONOTONIC, text)


async def check_pings(world: "ChaosFabric") -> list[Violation]:
    """Where the pings between tenants that are apart end up is for `Isolation` to judge."""
    sprays, tenants = expected_sprays(world), world.hosts.tenants
    lossless = not any(_carries_errors(world))
    found = []
    for pair in world.hosts.pairs:
        source, destination = pair
        if not all(end.box in world.agents and world.rack.lit(end) for end in pair):
            continue
        if not world.hosts.joined(tenants[source], tenants[destination]):
            await world.ping(source, destination, 1)
            await world.ping(destination, source, 1)
        elif lossless:
            path = source.box == destination.box or destination.box in sprays[source.box]
            answered = await world.ping(source, destination, _PINGS)
            if answered != path * _PINGS:
                text = f"{source} to {destination}: {answered} of {_PINGS} arrived"
                found.append(Violation(Invariant.DELIVERY, text))
    return found


def _carries_errors(world: "ChaosFabric") -> Iterator[bool]:
    for link in world.links if world.rx_errors else ():
        yield str(link.lower) in world.rx_errors and cabling.carries_data(world, link)


async def check_quiet(world: "ChaosFabric") -> list[Violation]:
    if cabling.searched(world):
        return []
    writes, messages = world.writes(), Counter(world.rack.messages)
    await asyncio.sleep(_QUIET_WINDOW_S)
    found = []
    if world.writes() != writes:
        found.append(Violation(Invariant.QUIET, f"{world.writes() - writes} writes in a settled fabric"))
    peers = 2 * len({(link.lower.box, link.upper.box) for link in world.links})
    # A link that is in doubt may carry keepalives of its own.
    unsound = 2 * sum(
        not cabling.sound(world, link) or str(link.lower) in world.rx_errors for link in world.links
    )
    keepalives = _QUIET_WINDOW_S / min(config.timers.keepalive_s for config in world.configs.values()) + 2
    ncps = sum(box.role is Role.NCP for box in world.fabric.boxes.values())
    tried = world.fabric.ids.ncp_count if world.learning else ncps - 1
    budgets = {
        "link": keepalives * (peers + unsound),
        "inband": _PEER_MESSAGES_PER_WINDOW * ncps * tried
        + (_PROBES_PER_KEEPALIVE * keepalives * ncps if world.learning else 0),
    }
    if world.learning and world.rx_errors:
        budgets["inband"] += _ROLL_CALLS_PER_S * _QUIET_WINDOW_S * ncps * (ncps - 1)
    for kind, budget in budgets.items():
        if (sent := world.rack.messages[kind] - messages[kind]) > budget:
            found.append(
                Violation(Invariant.QUIET, f"{sent} {kind} messages in a minute; the budget is {budget:g}")
            )
    return found
