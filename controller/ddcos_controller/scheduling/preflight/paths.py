"""Proves from the chips' tables that the sound NICs reach each other."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from itertools import chain

from ddcos.base.wording import routing_table, some
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.ports import PlannedPort
from ddcos.sdk.tables import LinkSet, Neighbor, Tables, ToInterface
from ddcos.views.graph import Graph, own_table
from ddcos.views.readback import ChipDump
from ddcos_controller.assurance.verify import expected
from ddcos_controller.assurance.verify.lookup import Network, PrefixMap, fib_entries, network_of
from ddcos_controller.scheduling.preflight.findings import Candidates, Unfitness, rail

_VERIFY = "run 'ddcos verify'; if it lasts, restart the agent of {}"

_Host = tuple[PlannedPort, Neighbor, Network]


def check_together(found: Candidates, plan: Fabric) -> None:
    """What the intent itself sets against these servers' sharing a job. The fewer are blamed."""
    kinds = {name: frozenset(port.tenant for port in ports) for name, ports in found.servers.items()}
    by_size = [kind for kind, _ in Counter(kinds.values()).most_common()]
    for name, ports in found.servers.items():
        for other in by_size[: by_size.index(kinds[name])]:
            apart = [
                port for port in ports if not any(plan.sharing.joins(port.tenant, each) for each in other)
            ]
            stranded = [
                each for each in other if not any(plan.sharing.joins(each, own) for own in kinds[name])
            ]
            if apart or stranded:
                port, peer = (apart or ports)[0], next(each for each in kinds if kinds[each] == other)
                theirs = routing_table(min(stranded or other))
                what = f"is in {routing_table(port.tenant)}, and {peer} in {theirs}"
                fix = "choose servers of one tenant, or let one tenant use the other"
                found.of_port(port, Unfitness.WRONG_TENANT, what, fix, unfit=False)
                break
    rails: defaultdict[str, list[PlannedPort]] = defaultdict(list)
    for port in chain(*found.servers.values()):
        rails[rail(port)].append(port)
    for ports in rails.values():
        mtus = Counter(port.mtu for port in ports)
        usual = max(mtus, key=lambda mtu: (mtus[mtu], mtu))
        for port in (port for port in ports if port.mtu != usual):
            fix = f"run 'ddcos port set {port.endpoint} mtu={usual}', and set the NIC likewise"
            what = f"has MTU {port.mtu}, and the others of its rail {usual}"
            found.of_port(port, Unfitness.WRONG_MTU, what, fix, unfit=False)


def check_routes(found: Candidates, plan: Fabric, chips: Mapping[str, ChipDump]) -> None:
    hosts = list(_heard(found, plan, chips))
    judged: dict[Hashable, str | None] = {}
    for box in list(found.sound_ncps()):
        chip = chips[box]
        for tenant in {port.tenant for port in found.sound(box)}:
            # Equal tables are one object, so each is judged once.
            case = (
                tenant,
                *map(id, (chip.routing.get(tenant), chip.tables.neighbors, chip.tables.system_ports)),
            )
            if case not in judged:
                partners = [host for host in hosts if plan.sharing.joins(tenant, host[0].tenant)]
                judged[case] = next(_wrong_ways(chip, tenant, partners), None)
            if problem := judged[case]:
                found.of_ncp(box, Unfitness.CHIP_FAULT, problem, _VERIFY.format(box))


def _heard(found: Candidates, plan: Fabric, chips: Mapping[str, ChipDump]) -> Iterator[_Host]:
    """Each NIC's addresses, as its own NCP's chip has them."""
    partly = []
    for box in list(found.sound_ncps()):
        tables, switch_id = chips[box].tables, plan.boxes[box].switch_id
        own: defaultdict[int, list[Neighbor]] = defaultdict(list)
        for entry in chain(*(block for key, block in tables.neighbors.items() if key.owner == switch_id)):
            own[entry.system_port].append(entry)
        for port in found.sound(box):
            interface, planned = tables.router_interfaces.get(port.name), expected.addresses(port)
            if interface is None or interface.vrf != port.tenant:
                what = f"is not in {routing_table(port.tenant)} in the chip"
                found.of_port(port, Unfitness.CHIP_FAULT, what, _VERIFY.format(box))
            elif not planned:
                found.of_port(port, Unfitness.SILENT, "has no address", "give its port one in the intent")
            elif not (entries := own[port.system_port]):
                fix = f"give it the settings of 'ddcos host-config {port.endpoint}'"
                found.of_port(port, Unfitness.SILENT, f"is up, but does not answer at {planned[0].host}", fix)
            else:
                yield from ((port, entry, network_of(entry.address)) for entry in entries)
                if len({":" in entry.address for entry in entries}) < len(planned):
                    partly.append(port.host or str(port.endpoint))
    if partly:
        found.doubts.append(f"These answer in only one of their two IP versions: {some(partly)}.")


def _wrong_ways(chip: ChipDump, tenant: str, hosts: list[_Host]) -> Iterator[str]:
    tables: Tables = chip.tables
    fib = PrefixMap(fib_entries(chip.routing.get(tenant, {})))
    neighbors = set(chain(*tables.neighbors.values()))
    ports = {port.id: (port.mtu, port.vrf) for port in chain(*tables.system_ports.values())}
    for port, neighbor, network in hosts:
        match, name = fib.longest(network), port.host or port.endpoint
        if match is None or fib.entries[match] != ToInterface(port.tenant, port.system_port):
            yield f"has no route to {name} at {neighbor.address} in {routing_table(tenant)}, or a wrong one"
        elif neighbor not in neighbors:
            yield f"lacks the neighbour entry of {name} at {neighbor.address}"
        elif ports.get(port.system_port) != (port.mtu, port.tenant):
            yield f"lacks the system port of {name}, or has another MTU or tenant for it"


def check_cells(
    found: Candidates, plan: Fabric, graph: Graph, sprays: Mapping[str, Mapping[int, LinkSet]]
) -> None:
    """`sprays` has the reachability tables that were read; chips that learn theirs hold the derived one.

    Every listed link must be a derived one, which leads on towards the destination, so no cell can loop.
    """
    ncps = {plan.boxes[box].switch_id: box for box in found.sound_ncps()}
    unreached = {
        box: [far for ncp, far in ncps.items() if far != box and ncp not in graph.derived[box]]
        for box in ncps.values()
    }
    for box in sorted(unreached, key=lambda box: -len(unreached[box])):
        if others := [far for far in unreached[box] if found.sound(far)]:
            fix = f"'ddcos show links {box}' gives each link's state"
            found.of_ncp(box, Unfitness.LOST_CAPACITY, f"has no path to {some(others)}", fix, unfit=False)
    for name, chip in plan.topology.chips.items():
        if chip.box.name not in sprays or not graph.far[name]:
            continue
        table, usable = own_table(chip, sprays[chip.box.name]), graph.derived[name]
        wrong = [
            far
            for ncp, far in ncps.items()
            if ncp in usable and (not table.get(ncp) or table[ncp] & ~usable[ncp]) and far != name
        ]
        if wrong:
            what, fix = (
                f"does not spray the cells for {some(wrong)} over working links",
                _VERIFY.format(chip.box.name),
            )
            if name in found.by_ncp:
                found.of_ncp(name, Unfitness.CHIP_FAULT, what, fix)
            else:
                found.of_fabric(name, f"{name} {what}", fix)
