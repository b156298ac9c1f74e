"""Tenants, router interfaces, neighbours and routes, as `ddcos.sdk.forwarding` merges them."""

from ddcos.sdk.forwarding import OwnedPort
from ddcos.sdk.syncd import values
from ddcos.sdk.syncd.features import Feature
from ddcos.sdk.syncd.inventory import CPU_PORT, DEFAULT_ROUTER, system_port_name
from ddcos.sdk.syncd.sai import NULL, SaiType
from ddcos.sdk.syncd.sai_objects import VARIANT, DefaultObject, Reference, SaiObject, Value, create, entry
from ddcos.sdk.syncd.translate import qos, switch
from ddcos.sdk.syncd.translate.view import View
from ddcos.sdk.tables import DEFAULT_VRF, HostPort, Neighbor


def router(vrf: str) -> Reference:
    return (
        DefaultObject(DEFAULT_ROUTER)
        if vrf == DEFAULT_VRF
        else create(SaiType.VIRTUAL_ROUTER, f"the router of {vrf!a}")
    )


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


def local_interface(view: View, port: HostPort) -> SaiObject:
    """On the port itself, as in SONiC, and not on its system port."""
    return interface(view, port.system_port, DefaultObject(port.name), router(port.vrf), port.mtu)


def remote_interface(view: View, owned: OwnedPort) -> SaiObject:
    port = owned.port
    return interface(view, port.id, system_port_object(view, owned), router(port.vrf), port.mtu)


def _interface_in(view: View, vrf: str, system_port: int) -> SaiObject | None:
    if view.is_local(system_port):
        port = view.local_ports.get(system_port)
        return local_interface(view, port) if port and port.vrf == vrf else None
    owned = view.rib.system_port(system_port)
    return remote_interface(view, owned) if owned and owned.port.vrf == vrf else None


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


def _neighbor(view: View, host: Neighbor) -> SaiObject | None:
    """SAI gives a neighbour a host route, which is wrong wherever its address belongs to another route."""
    vrf, address = host.vrf, host.address
    interface = _interface_in(view, vrf, host.system_port)
    if interface is None:
        return None
    prefix = host_prefix(address)
    routed = (vrf, prefix) not in view.own_prefixes and any(
        hop.route.via is None and hop.route.system_port == host.system_port and hop.route.prefix != prefix
        for hop in view.rib.lookup(vrf, address)
    )
    return neighbor_entry(
        address, interface, host.mac, host.encap_index, view.is_local(host.system_port), routed
    )


def neighbor(view: View, vrf: str, address: str, system_port: int) -> list[SaiObject]:
    winner = view.rib.neighbor(vrf, address, system_port)
    obj = _neighbor(view, winner) if winner else None
    return [obj] if obj else []


def _next_hop(neighbor: SaiObject) -> SaiObject:
    assert neighbor.entry
    address, interface = neighbor.entry
    name = f"the next hop {address} on {interface.name}"
    return create(SaiType.NEXT_HOP, name, [neighbor], TYPE="IP", IP=address, ROUTER_INTERFACE_ID=interface)


def route_to(
    prefix: str, router: Reference, target: Reference, after: list[SaiObject] | None = None
) -> SaiObject:
    return entry(
        SaiType.ROUTE_ENTRY, prefix, router, after or (), NEXT_HOP_ID=target, PACKET_ACTION="FORWARD"
    )


def route(view: View, vrf: str, prefix: str) -> list[SaiObject]:
    if (vrf, prefix) in view.own_prefixes:
        return [route_to(prefix, router(vrf), DefaultObject(CPU_PORT))]
    next_hops = view.rib.next_hops(vrf, prefix)
    if not next_hops:
        return []
    subnet = next_hops[0].route.via is None
    if subnet and not (next_hops[0].neighbor and prefix == host_prefix(next_hops[0].neighbor.address)):
        # A route to an interface sends packets for unknown hosts to the CPU.
        candidates = view.rib.candidates(vrf, prefix)
        interfaces = (_interface_in(view, vrf, claim.system_port) for claim in candidates)
        targets = [each for each in interfaces if each][:1]
    else:
        neighbors = (_neighbor(view, way.neighbor) for way in next_hops if way.neighbor and way.port)
        targets = [_next_hop(each) for each in neighbors if each]
    if not targets:
        return [entry(SaiType.ROUTE_ENTRY, prefix, router(vrf), PACKET_ACTION="DROP", NEXT_HOP_ID=NULL)]
    if len(targets) == 1:
        return [route_to(prefix, router(vrf), targets[0])]
    name = f"ECMP group {qos.digest(' '.join(hop.name for hop in targets))}"
    group = create(SaiType.NEXT_HOP_GROUP, name, TYPE="DYNAMIC_UNORDERED_ECMP")
    members = [
        create(
            SaiType.NEXT_HOP_GROUP_MEMBER, f"member {n} of {name}", NEXT_HOP_GROUP_ID=group, NEXT_HOP_ID=hop
        )
        for n, hop in enumerate(targets, 1)
    ]
    return [route_to(prefix, router(vrf), group, members)]
