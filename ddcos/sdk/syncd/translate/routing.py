"""Tenants, router interfaces, neighbours, next hops, their groups, and the FIB.

A route names its group and no member of it, so a lost next hop costs one removal in each group.
"""

import ast

from ddcos.base.masks import members
from ddcos.sdk import fib
from ddcos.sdk.forwarding import OwnedPort
from ddcos.sdk.syncd import values
from ddcos.sdk.syncd.features import Feature
from ddcos.sdk.syncd.inventory import CPU_PORT, DEFAULT_ROUTER, DEFAULT_TRAP_GROUP, system_port_name
from ddcos.sdk.syncd.sai import NULL, SaiType
from ddcos.sdk.syncd.sai_objects import (
    VARIANT,
    DefaultObject,
    Reference,
    SaiObject,
    Value,
    create,
    entry,
    entry_name,
)
from ddcos.sdk.syncd.translate import qos, switch, traps
from ddcos.sdk.syncd.translate.view import View, own_prefixes
from ddcos.sdk.tables import DEFAULT_VRF, FibKey, NextHop, Target, ToGroup, ToInterface, ToNextHop

_TENANTS_ROUTER = "the router of "


def router(vrf: str) -> Reference:
    return (
        DefaultObject(DEFAULT_ROUTER)
        if vrf == DEFAULT_VRF
        else create(SaiType.VIRTUAL_ROUTER, f"{_TENANTS_ROUTER}{vrf!a}")
    )


def route_place(name: str) -> tuple[FibKey, int] | None:
    """The page and bit of a route, by its object's name. A router of no tenant has its name for a VRF."""
    if not name.startswith("route "):
        return None
    prefix, _, vrf = name.removeprefix("route ").partition(" in ")
    if vrf.startswith(_TENANTS_ROUTER):
        return fib.locate_prefix(ast.literal_eval(vrf.removeprefix(_TENANTS_ROUTER)), prefix)
    return fib.locate_prefix(DEFAULT_VRF if vrf == DEFAULT_ROUTER else vrf, prefix)


def system_port_settings(view: View) -> dict[str, Value]:
    """Without the map, every class would land in VOQ 0."""
    queue_map = qos.maps(view.qos)["QOS_TC_TO_QUEUE_MAP"] if view.qos else None
    return {
        "ADMIN_STATE": view.given(Feature.SYSTEM_PORT_STATE, True),
        "QOS_TC_TO_QUEUE_MAP": view.given(Feature.VOQ_MAP, queue_map),
    }


def system_port_object(view: View, owned: OwnedPort) -> Reference:
    port, name = owned.port, system_port_name(owned.port.id)
    if port.id in view.inventory.system_ports:
        return DefaultObject(name)
    _, slot = switch.slots(view.board, view.boot.plan, owned.owner)[port.id]
    config = switch.config(slot, owned.owner, port.id, port.voqs)._replace(speed=port.speed_gbps * 1000)
    return create(
        SaiType.SYSTEM_PORT,
        f"{name}{VARIANT}{'/'.join(map(str, config))}",
        CONFIG_INFO=values.compact(config.fields),
        **system_port_settings(view)
        | ({} if view.qos else {"QOS_TC_TO_QUEUE_MAP": view.given(Feature.VOQ_MAP, NULL)}),
    )


def interface(view: View, system_port: int, port: Reference, router: Reference, mtu: int) -> SaiObject:
    """A port has one at a time, and moving it to another tenant means a new one."""
    variant = qos.digest(f"{port.name} {router.name}")
    return create(
        SaiType.ROUTER_INTERFACE,
        f"the interface of system port {system_port}{VARIANT}{variant}",
        VIRTUAL_ROUTER_ID=router,
        TYPE="PORT",
        PORT_ID=port,
        SRC_MAC_ADDRESS=view.mac,
        MTU=mtu,
    )


def remote_interface(view: View, owned: OwnedPort) -> SaiObject:
    port = owned.port
    return interface(view, port.id, system_port_object(view, owned), router(port.vrf), port.mtu)


def _interface_in(view: View, vrf: str, system_port: int) -> SaiObject | None:
    if not view.is_local(system_port):
        owned = view.index.system_port(system_port)
        return remote_interface(view, owned) if owned and owned.port.vrf == vrf else None
    port = view.local_ports.get(system_port)
    routed = view.tables.router_interfaces.get(port.name) if port else None
    if not (port and routed and routed.vrf == vrf):
        return None
    # On the port itself, as in SONiC, and not on its system port.
    return interface(view, system_port, DefaultObject(port.name), router(vrf), port.mtu)


def router_interface(view: View, name: str) -> list[SaiObject]:
    routed, port = view.tables.router_interfaces.get(name), view.tables.ports.get(name)
    if routed is None:
        return []
    parent = router(routed.vrf)
    objects = [route_to(prefix, parent, DefaultObject(CPU_PORT)) for prefix in own_prefixes(routed)]
    for bits in fib.ADDRESS_BITS:
        if (key := FibKey(routed.vrf, bits, 0, 0)) not in view.tables.fib:
            # The agent answers a packet that has no route.
            prefix = fib.prefix_text(key, 0)
            objects.append(entry(SaiType.ROUTE_ENTRY, prefix, parent, PACKET_ACTION="TRAP", NEXT_HOP_ID=NULL))
    if DEFAULT_TRAP_GROUP in view.inventory.places:
        objects.append(traps.UNROUTED)
    if port and (own := _interface_in(view, routed.vrf, port.system_port)):
        objects.append(own)
    return objects if routed.strict_source else [*objects, *traps.ROUTING_PROTOCOLS]


def neighbor_entry(
    address: str, interface: SaiObject, mac: str, encap_index: int, local: bool, routed: bool
) -> SaiObject:
    return entry(
        SaiType.NEIGHBOR_ENTRY,
        address,
        interface,
        DST_MAC_ADDRESS=mac,
        ENCAP_INDEX=encap_index,
        IS_LOCAL=local,
        NO_HOST_ROUTE=not routed,
    )


def host_prefix(address: str) -> str:
    return f"{address}/{128 if ':' in address else 32}"


def _leads_to(view: View, vrf: str, host: NextHop) -> bool:
    """Whether a tenant's packets for a host's address need a host route: its longest match is its subnet."""
    key, target = view.index.lookup(vrf, host.address)
    return (
        key is not None
        and key.length < key.address_bits
        and target == ToInterface(host.vrf, host.system_port)
        and (vrf, host_prefix(host.address)) not in view.own_prefixes
    )


def _neighbor(view: View, host: NextHop) -> SaiObject | None:
    """SAI gives a neighbour a host route, which is wrong wherever its address belongs to another route."""
    found, interface = view.index.neighbor(host), _interface_in(view, host.vrf, host.system_port)
    if found is None or interface is None:
        return None
    local, routed = view.is_local(host.system_port), _leads_to(view, host.vrf, host)
    return neighbor_entry(host.address, interface, found.mac, found.encap_index, local, routed)


def neighbor(view: View, host: NextHop) -> list[SaiObject]:
    """SAI's host route is in its own tenant only, so each tenant that shares its subnet gets one."""
    obj = _neighbor(view, host)
    if obj is None:
        return []
    sharing = {key.vrf for key in view.index.pages_to.get(ToInterface(host.vrf, host.system_port), ())}
    users = (vrf for vrf in sorted(sharing - {host.vrf}) if _leads_to(view, vrf, host))
    return [obj, *(route_to(host_prefix(host.address), router(vrf), next_hop_to(obj)) for vrf in users)]


def next_hop_to(neighbor: SaiObject) -> SaiObject:
    assert neighbor.entry
    address, interface = neighbor.entry
    name = f"the next hop {address} on {interface.name}"
    return create(SaiType.NEXT_HOP, name, [neighbor], TYPE="IP", IP=address, ROUTER_INTERFACE_ID=interface)


def next_hop(view: View, id: int) -> list[SaiObject]:
    """SAI has none without its neighbour."""
    host = view.tables.next_hops.get(id)
    obj = _neighbor(view, host) if host else None
    return [next_hop_to(obj)] if obj else []


def _group_name(id: int) -> str:
    return f"next-hop group {id}"


def next_hop_group(view: View, id: int) -> list[SaiObject]:
    listed = view.tables.next_hop_groups.get(id)
    if listed is None:
        return []
    group = create(SaiType.NEXT_HOP_GROUP, _group_name(id), TYPE="DYNAMIC_UNORDERED_ECMP")
    objects = [group]
    for hop in (each for member in listed.members for each in next_hop(view, member)):
        name = f"{hop.name} in {group.name}"
        objects.append(create(SaiType.NEXT_HOP_GROUP_MEMBER, name, NEXT_HOP_GROUP_ID=group, NEXT_HOP_ID=hop))
    return objects


def route_to(prefix: str, router: Reference, target: Reference) -> SaiObject:
    return entry(SaiType.ROUTE_ENTRY, prefix, router, NEXT_HOP_ID=target, PACKET_ACTION="FORWARD")


def destination(view: View, target: Target) -> Reference | None:
    """By name alone, so that a page need not be translated again when what it leads to changes."""
    if isinstance(target, ToGroup):
        return DefaultObject(_group_name(target.id))
    found = None
    if isinstance(target, ToNextHop):
        found = next(iter(next_hop(view, target.id)), None)
    elif isinstance(target, ToInterface):
        # A route to an interface sends packets for unknown hosts to the CPU.
        found = _interface_in(view, target.vrf, target.system_port)
    return DefaultObject(found.name) if found else None


def fib_page(view: View, key: FibKey) -> list[SaiObject]:
    page, parent, routes = view.tables.fib.get(key), router(key.vrf), []
    for target, mask in page.routes if page else ():
        towards = destination(view, target)
        # A route that begins to drop does so before it loses its next hop.
        attributes = (
            route_to("", parent, towards)
            if towards
            else entry(SaiType.ROUTE_ENTRY, "", parent, PACKET_ACTION="DROP", NEXT_HOP_ID=NULL)
        ).attributes
        for bit in members(mask):
            prefix = fib.prefix_text(key, bit)
            if (key.vrf, prefix) in view.own_prefixes:
                continue
            if isinstance(target, ToInterface) and key.length == key.address_bits:
                host = NextHop(target.vrf, target.system_port, prefix.partition("/")[0])
                if obj := _neighbor(view, host):
                    routes.append(route_to(prefix, parent, next_hop_to(obj)))
                    continue
            name = entry_name(SaiType.ROUTE_ENTRY, prefix, parent.name)
            routes.append(SaiObject(SaiType.ROUTE_ENTRY, name, attributes, entry=(prefix, parent)))
    return routes
