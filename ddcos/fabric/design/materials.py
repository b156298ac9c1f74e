"""The bill of materials of a planned fabric: boxes, rack units, power, cables and optics."""

from collections import Counter
from typing import NamedTuple

from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.topology import Topology
from ddcos.platform.ids import Role

_BOX_ITEMS = {Role.NCP: "NCP", Role.NCF: "NCF", Role.SPINE: "spine"}


class Item(NamedTuple):
    item: str
    model: str
    quantity: int
    rack_units: int | None = None
    """Of all of them together, like `power_watts`."""
    power_watts: int | None = None
    """None where the platform file does not give it."""


def bill_of_materials(fabric: Fabric) -> list[Item]:
    """Host cables are counted for the ports that have a named host, or for all when none has."""
    boxes = Counter((box.role, box.platform) for box in fabric.boxes.values())
    items = [
        Item(
            _BOX_ITEMS[role],
            each.name,
            count,
            count * each.rack_units,
            each.power_watts and count * each.power_watts,
        )
        for (role, each), count in boxes.items()
    ]
    items += _fabric_items(fabric.topology)
    ports = list(fabric.all_host_ports())
    ports = [port for port in ports if port.host] or ports
    lengths = Counter(f"{port.speed_gbps}G, {port.cable_length_m:g} m" for port in ports)
    cages = {
        (port.box, port.cage): f"{port.channels}x{port.speed_gbps}G".removeprefix("1x") for port in ports
    }
    for item, models in (
        ("host cable", lengths),
        ("host optic, NCP end", Counter(cages.values())),
        ("host optic, NIC end", Counter(f"{port.speed_gbps}G" for port in ports)),
    ):
        items += [Item(item, model, count) for model, count in models.items()]
    return items


def _fabric_items(topology: Topology) -> list[Item]:
    """A split cage has one optic with two sockets, whether one of them is used or both."""
    link_gbps = topology.ncp_platform.fabric_speed_gbps
    whole, half = f"{topology.links_per_cage * link_gbps}G", f"{topology.links_per_ncp_cable * link_gbps}G"
    low = len(topology.ncps) * topology.ncfs_per_pod * topology.cables_per_ncf if topology.split else 0
    cables = {half: low} | {whole: topology.cable_count - low}
    split_cages = {
        (end.box, end.port.partition("/")[0])
        for cable in (topology.cables() if low else ())
        for end in cable
        if "/" in end.port
    }
    optics = {f"2x{half}": len(split_cages), whole: 2 * cables[whole]}
    return [
        Item(item, model, count)
        for item, models in (("fabric cable", cables), ("fabric optic", optics))
        for model, count in models.items()
        if count
    ]


def totals(items: list[Item]) -> tuple[int, int | None]:
    """Rack units and watts. There is no total power unless every kind of box has a figure."""
    boxes = [item for item in items if item.rack_units is not None]
    watts = [item.power_watts for item in boxes if item.power_watts is not None]
    return sum(item.rack_units or 0 for item in boxes), sum(watts) if len(watts) == len(boxes) else None


def materials_document(fabric: Fabric) -> dict[str, object]:
    """What `ddcos plan` adds to its JSON."""
    items = bill_of_materials(fabric)
    units, watts = totals(items)
    optics = sum(item.quantity for item in items if "optic" in item.item)
    listed = [item._asdict() for item in items]
    return {"materials": listed, "rack_units": units, "power_watts": watts, "optics": optics}


def materials_table(items: list[Item]) -> list[str]:
    def number(value: int | None) -> str:
        return "" if value is None else f"{value:,}"

    powered = any(item.power_watts for item in items)
    rows = [("Item", "Model", "Quantity", "Rack units", "Watts" if powered else "")]
    rows += [(a, b, number(count), number(units), number(watts)) for a, b, count, units, watts in items]
    total_units, total_watts = totals(items)
    rows.append(("total", "", "", number(total_units), number(total_watts)))
    width = max(len(row[1]) for row in rows)
    return [f"{a:<21}{b:<{width}}{c:>10}{d:>12}{e:>11}".rstrip() for a, b, c, d, e in rows]
