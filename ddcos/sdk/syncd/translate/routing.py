"""Tenants, router interfaces, neighbours and routes, as `ddcos.sdk.forwarding` merges them."""

from ddcos.sdk.forwarding import OwnedPort
from ddcos.sdk.syncd import values
from ddcos.sdk.syncd.inventory import CPU_PORT, DEFAULT_ROUTER, system_port_name
from ddcos.sdk.syncd.sai import NULL, Kind
from ddcos.sdk.syncd.translate import qos, switch
from ddcos.sdk.syncd.translate.view import View
from ddcos.sdk.syncd.wants import VARIANT, Found, Reference, Want, create, entry
from ddcos.sdk.tables import DEFAULT_VRF, HostPort, Neighbor


def router(vrf: str) -> Reference:
    return (
        Found(DEFAULT_ROUTER) if vrf == DEFAULT_VRF else create(Kind.VIRTUAL_ROUTER, f"the router of {vrf!a}")
    )


def queue_map(view: View) -> Want | None:
    return qos.maps(view.qos)["QOS_TC_TO_QUEUE_MAP"] if view.qos else None


def system_port_object(view: View, owned: OwnedPort) -> Reference:
    port, name = owned.port, system_port_name(owned.port.id)
    if port.id in view.inventory.system_ports:
        return Found(name)
    _, slot = switch.slots(view.board, view.boot.plan, owned.owner)[port.id]
    config = switch.config(slot, owned.owner, port.id, port.voqs)._replace(speed=port.speed_gbps * 1000)
    return create(
        Kind.SYSTEM_PORT,
        f"{name}{VARIANT}{'/'.join(map(str, config))}",
        CONFIG_INFO=values.compact(config.fields),
        ADMIN_STATE=True,
        QOS_TC_TO_QUEUE_MAP=queue_map(view) or NULL,
    )


def interface(view: View, system_port: int, port: Reference, router: Reference, mtu: int) -> Want:
    """A port has one at a time, and moving it to another tenant means a new one."""
    variant = qos.digest(f"{port.name} {router.name}")
    return create(
        Kind.ROUTER_INTERFACE,
        f"the interface of system port {system_port}{VARIANT}{variant}",
        VIRTUAL_ROUTER_ID=router,
        TYPE="PORT",
        PORT_ID=port,
        SRC_MAC_ADDRESS=view.mac,
        MTU=mtu,
    )


def local_interface(view: View, port: HostPort) -> Want:
    """On the port itself, as in SONiC, and not on its system port."""
    return interface(view, port.system_port, Found(port.name), router(port.vrf), port.mtu)


def remote_interface(view: View, owned: OwnedPort) -> Want:
    port = owned.port
    return interface(view, port.id, system_port_object(view, owned), router(port.vrf), port.mtu)


def _interface_in(view: View, vrf: str, system_port: int) -> Want | None:
    if view.is_local(system_port):
        port = view.local_ports.get(system_port)
        return local_interface(view, port) if port and port.vrf == vrf else None
    owned = view.forwarding.system_port(system_port)
    return remote_interface(view, owned) if owned and owned.port.vrf == vrf else None


def neighbor_entry(
    address: str, interface: Want, mac: str, encap_index: int, local: bool, routed: bool
) -> Want:
    return entry(
        Kind.NEIGHBOR_ENTRY,
        address,
        interface,
        DST_MAC_ADDRESS=mac,
        ENCAP_INDEX=encap_index,
        IS_LOCAL=local,
        NO_HOST_ROUTE=not routed,
    )


def host_prefix(address: str) -> str:
    return f"{address}/{128 if ':' in address else 32}"


def _neighbor(view: View, host: Neighbor) -> Want | None:
    """SAI gives a neighbour a host route, which is wrong wherever its address belongs to another route."""
    vrf, address = host.vrf, host.address
    interface = _interface_in(view, vrf, host.system_port)
    if interface is None:
        return None
    prefix = host_prefix(address)
    routed = (vrf, prefix) not in view.own_prefixes and any(
        hop.route.via is None and hop.route.system_port == host.system_port and hop.route.prefix != prefix
        for hop in view.forwarding.lookup(vrf, address)
    )
    return neighbor_entry(
        address, interface, host.mac, host.encap_index, view.is_local(host.system_port), routed
    )


def neighbor(view: View, vrf: str, address: str, system_port: int) -> list[Want]:
    winner = view.forwarding.neighbor(vrf, address, system_port)
    want = _neighbor(view, winner) if winner else None
    return [want] if want else []


def _next_hop(neighbor: Want) -> Want:
    assert neighbor.entry
    address, interface = neighbor.entry
    name = f"the next hop {address} on {interface.name}"
    return create(Kind.NEXT_HOP, name, [neighbor], TYPE="IP", IP=address, ROUTER_INTERFACE_ID=interface)


def route_to(prefix: str, router: Reference, target: Reference, after: list[Want] | None = None) -> Want:
    return entry(Kind.ROUTE_ENTRY, prefix, router, after or (), NEXT_HOP_ID=target, PACKET_ACTION="FORWARD")


def route(view: View, vrf: str, prefix: str) -> list[Want]:
    if (vrf, prefix) in view.own_prefixes:
        return [route_to(prefix, router(vrf), Found(CPU_PORT))]
    ways = view.forwarding.ways(vrf, prefix)
    if not ways:
        return []
    subnet = ways[0].route.via is None
    if subnet and not (ways[0].neighbor and prefix == host_prefix(ways[0].neighbor.address)):
        # A route to an interface sends packets for unknown hosts to the CPU.
        claims = view.forwarding.claims(vrf, prefix)
        interfaces = (_interface_in(view, vrf, claim.system_port) for claim in claims)
        targets = [each for each in interfaces if each][:1]
    else:
        neighbors = (_neighbor(view, way.neighbor) for way in ways if way.neighbor and way.port)
        targets = [_next_hop(each) for each in neighbors if each]
    if not targets:
        return [entry(Kind.ROUTE_ENTRY, prefix, router(vrf), PACKET_ACTION="DROP", NEXT_HOP_ID=NULL)]
    if len(targets) == 1:
        return [route_to(prefix, router(vrf), targets[0])]
    name = f"ECMP group {qos.digest(' '.join(hop.name for hop in targets))}"
    group = create(Kind.NEXT_HOP_GROUP, name, TYPE="DYNAMIC_UNORDERED_ECMP")
    members = [
        create(Kind.NEXT_HOP_GROUP_MEMBER, f"member {n} of {name}", NEXT_HOP_GROUP_ID=group, NEXT_HOP_ID=hop)
        for n, hop in enumerate(targets, 1)
    ]
    return [route_to(prefix, router(vrf), group, members)]
