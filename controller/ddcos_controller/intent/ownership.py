"""Who owns each entry of the intent: the file, or an operator who made it with a small edit. No I/O.

An entry is a tenant, the route to one prefix in one table, one setting of ports or a box, a drain or a user.
Its name is what people are shown. A revision lists the operators' entries; every other is the file's.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from functools import cache
from typing import Any, NamedTuple

from ddcos.base.wording import routing_table
from ddcos.documents.problems import DocumentError
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos_controller.intent.box_edits import kept_plates, plate_entry, plate_fields, with_plates
from ddcos_controller.intent.patches import Document

MODE_KEYS = frozenset({"speed", "breakout"})
"""Two ways to give one setting."""


class Merged(NamedTuple):
    document: Document
    edited: frozenset[str]
    """The operators' entries that stay."""
    taken: list[str]
    """Those that the file names, and now owns."""
    removed: list[str]


def tenant_entry(name: str) -> str:
    return f"tenant {name}"


def user_entry(name: str) -> str:
    return f"user {name}"


def route_entry(prefix: str, table: str) -> str:
    return f"route {prefix} in {routing_table(table)}"


def port_entry(select: Sequence[str], key: str) -> str:
    return f"{key} of {','.join(select)}"


def drain_entries(plan: Fabric) -> dict[str, str]:
    """Each with the box or link that is drained."""
    targets = [*sorted(plan.drained_boxes), *map(str, sorted(plan.drained_links))]
    return {f"drain of {target}": target for target in targets}


def _routes_among(plan: Fabric, names: Set[str]) -> list[tuple[str, int]]:
    """Those of the plan's routes that these entries name, each with its position."""
    prefixes = {name.split(" ", 2)[1] for name in names if name.startswith("route ")}
    routes, tables = plan.intent.shared_document().get("routes", ()) if prefixes else (), plan.route_tables
    near = (at for at, route in enumerate(routes) if route["prefix"] in prefixes)
    return [(name, at) for at in near if (name := route_entry(routes[at]["prefix"], tables[at])) in names]


def _all_but_routes(plan: Fabric) -> dict[str, list[object]]:
    found: defaultdict[str, list[object]] = defaultdict(list)
    for tenant in plan.intent.tenants:
        found[tenant_entry(tenant.name)].append(tenant)
    for user in plan.intent.system.users:
        found[user_entry(user.name)].append(user)
    for port in plan.intent.ports:
        for key, value in port.shared_document().items():
            if key != "select":
                found[port_entry(port.select, key)].append(value)
    for box, field, value in plate_fields(plan):
        found[plate_entry(box, field)].append(value)
    return {**found, **{name: [] for name in drain_entries(plan)}}


def entries(plan: Fabric) -> dict[str, list[object]]:
    """Each entry's values."""
    found = _all_but_routes(plan)
    for route, table in zip(plan.intent.routes, plan.route_tables, strict=True):
        found.setdefault(route_entry(route.prefix, table), []).append((route.via, route.next_hop))
    return found


def present(plan: Fabric, names: frozenset[str]) -> frozenset[str]:
    """Those of these entries that the plan has."""
    return names.intersection([*_all_but_routes(plan), *(name for name, _ in _routes_among(plan, names))])


def merge(file: Fabric, current: Fabric, edited: Set[str]) -> Merged:
    """The file, with those of the current `edited` entries that it does not name."""
    document, running = dict(file.intent.shared_document()), current.intent.shared_document()
    added: defaultdict[str, list[object]] = defaultdict(list)
    merged = Merged(document, frozenset(), [], [])
    kept: set[str] = set()

    def add(section: str, name: str, item: object) -> None:
        added[section].append(item)
        kept.add(name)

    named = {tenant_entry(tenant.name) for tenant in file.intent.tenants}
    named |= {name for name, _ in _routes_among(file, edited)}
    named |= {*drain_entries(file), *(user_entry(user.name) for user in file.intent.system.users)}
    merged.taken.extend(sorted(named & edited))
    for tenant in running.get("tenants", ()):
        if (name := tenant_entry(tenant["name"])) in edited and name not in named:
            add("tenants", name, tenant)
    for name, position in _routes_among(current, edited):
        if name not in named:
            add("routes", name, running["routes"][position])
    for user in current.intent.system.users:
        if (name := user_entry(user.name)) in edited and name not in named:
            system = document.get("system", {})
            document["system"] = system | {"users": [*system.get("users", ()), user.document()]}
            kept.add(name)
    for name, target in drain_entries(current).items():
        if name in edited and name not in named:
            add("drained", name, target) if _exists(file, target) else merged.removed.append(name)
    for entry in _kept_ports(file, current, running, edited, merged):
        added["ports"].append(entry)
        kept.update(port_entry(entry["select"], key) for key in entry if key != "select")
    document |= {section: [*document.get(section, ()), *items] for section, items in added.items()}
    if plates := kept_plates(file, current, edited, merged.taken, merged.removed):
        document = with_plates(document, plates)
        kept.update(plate_entry(box, field) for box, fields in plates.items() for field in fields)
    return Merged(document, frozenset(kept), sorted(merged.taken), sorted(merged.removed))


def _exists(plan: Fabric, target: str) -> bool:
    try:
        return bool(plan.names.select([target]))
    except DocumentError:
        return False


def _place(end: Endpoint, key: str) -> Endpoint:
    """A mode belongs to the cage, and any other setting to a lane, which `eth3/1` and `eth3` share."""
    return Endpoint(end.box, end.port.partition("/")[0] if key in MODE_KEYS else end.port.removesuffix("/1"))


def _kept_ports(
    file: Fabric, current: Fabric, running: Document, edited: Set[str], merged: Merged
) -> Iterator[Document]:
    @cache
    def named(key: str) -> set[Endpoint]:
        keys = MODE_KEYS if key in MODE_KEYS else {key}
        ports = file.intent.shared_document().get("ports", ())
        positions = (index for index, port in enumerate(ports) if keys & port.keys())
        return {_place(end, key) for position in positions for end in file.entry_ends(position)}

    for position, entry in enumerate(running.get("ports", ())):
        whole: dict[str, Any] = {}
        for key, value in entry.items():
            if (name := port_entry(entry["select"], key)) not in edited:
                continue
            ends = current.entry_ends(position)
            left = [end for end in ends if end.box in file.boxes and _place(end, key) not in named(key)]
            if len(left) == len(ends):
                whole[key] = value
                continue
            (merged.taken if all(end.box in file.boxes for end in ends) else merged.removed).append(name)
            if key == "host":  # one value may stand for a name for each port
                hosts = {str(end): current.host_port(str(end)).host for end in left}
                yield from ({"select": [end], key: host or "none"} for end, host in hosts.items())
            elif left:
                places = (_place(end, key) if key in MODE_KEYS else end for end in left)
                yield {"select": list(dict.fromkeys(map(str, places))), key: value}
        if whole:
            yield {"select": entry["select"], **whole}


def with_drains_of(current: Fabric, plan: Fabric) -> Document:
    """`plan` with the running drains in place of its own, less those of boxes and links that it lacks."""
    targets = list(drain_entries(current).values())
    left = [target for target in targets if _exists(plan, target)]
    return plan.intent.shared_document() | {
        "drained": list(current.intent.drained) if left == targets else left
    }


def edited_since(file: Fabric | None, before_file: Fabric | None, plan: Fabric) -> frozenset[str]:
    """For a revision of format 1, which named no owners: what differs from the file that was last applied.

    A file with no drains kept the running ones, so a drain is the file's only if it came with the file.
    """
    of_file = entries(file) if file else {}
    for name in drain_entries(before_file) if before_file else ():
        of_file.pop(name, None)
    return frozenset(name for name, values in entries(plan).items() if of_file.get(name) != values)
