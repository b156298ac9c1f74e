"""Identity and fabric links, for NCP and NCF alike, and the system ports that an NCP boots with."""

from ddcos.platform.ids import IdPlan
from ddcos.platform.port_names import host_lane
from ddcos.sdk.syncd import values
from ddcos.sdk.syncd.board import Board, BoardPort
from ddcos.sdk.syncd.features import Feature
from ddcos.sdk.syncd.sai import SaiType
from ddcos.sdk.syncd.sai_objects import SaiObject, Value, adjust, create
from ddcos.sdk.syncd.translate.view import View
from ddcos.sdk.syncd.values import SystemPortConfig
from ddcos.sdk.tables import INBAND_VOQS, FabricLink, Identity


def config(port: BoardPort, owner: int, system_port: int, voqs: int) -> SystemPortConfig:
    return SystemPortConfig(port.core, port.core_port, owner, voqs, system_port, port.speed_gbps * 1000)


def slots(board: Board, plan: IdPlan, owner: int) -> dict[int, tuple[str, BoardPort]]:
    """An NCP's host ports according to the board file, by system port."""
    first, found = plan.system_ports(owner)[0], {}
    for name, port in board.ports_of(plan.box_name(owner)).items():
        place = host_lane(name)
        if place and (offset := plan.port_offset(*place)) is not None:
            found[first + offset] = name, port
    return found


def boot_list(board: Board, identity: Identity) -> list[SystemPortConfig]:
    """Raises ValueError when the chip's own CPU port finds no free id."""
    file, plan, own = board.file, identity.plan, identity.switch_id
    assert file.cpu and file.recycle
    reserved = plan.ncp_slots if file.reserved_ncps is None else file.reserved_ncps
    ports = []
    for index, ncp in enumerate(plan.ncp_ids):
        ports.append(config(file.recycle, ncp, plan.system_ports(ncp)[0], INBAND_VOQS))
        if ncp == own or (file.system_ports == "boot" and index % plan.ncp_slots < reserved):
            ports += [
                config(port, ncp, id, plan.voqs_per_port) for id, (_, port) in slots(board, plan, ncp).items()
            ]
    # No other chip sends to the CPU port, so any id that this NCP leaves unused will do.
    free = set(plan.system_ports(own)) - {port.port_id for port in ports}
    if not free:
        raise ValueError("the id plan leaves no system port for the CPU; raise its system ports per NCP")
    return [*ports, config(file.cpu, own, max(free), plan.voqs_per_port)]


def new_switch(board: Board, identity: Identity, system_ports: list[SystemPortConfig]) -> dict[str, str]:
    """It starts isolated, so that no link carries data before its far end has been checked."""
    plan, address = identity.plan, board.own.hardware_info
    attributes: dict[str, Value] = {
        "INIT_SWITCH": True,
        "TYPE": "VOQ" if board.is_ncp else "FABRIC",
        "SWITCH_ID": identity.switch_id,
        "PORT_STATE_CHANGE_NOTIFY": values.CALLBACK,
        "SWITCH_SHUTDOWN_REQUEST_NOTIFY": values.CALLBACK,
        "SWITCH_ISOLATE": True,
        "SWITCH_HARDWARE_INFO": values.number_list(address.encode()) if address else None,
    }
    if board.is_ncp:
        attributes |= {
            "SRC_MAC_ADDRESS": plan.router_mac(identity.switch_id),
            "MAX_SYSTEM_CORES": plan.first_ncf_id,
            "SYSTEM_PORT_CONFIG_LIST": values.struct_list([port.fields for port in system_ports]),
        }
    return {name: str(value) for name, value in create(SaiType.SWITCH, "", **attributes).attributes.items()}


def identity(view: View) -> list[SaiObject]:
    """Chips boot with their links in service, so those with no entry, or not on the board, are isolated."""
    inventory, isolated = view.inventory, _isolated(view)
    spare = [adjust(SaiType.PORT, name, FABRIC_ISOLATE=True) for name in inventory.spare_links]
    unlisted = [
        port
        for link in inventory.links
        if link not in view.tables.fabric_links
        for port in _link(view, link, FabricLink())
    ]
    ports = [*spare, *unlisted]
    if Feature.CHIP_ISOLATION in view.lacking:
        ports += [port for link in view.tables.fabric_links for port in fabric_link(view, link)]
        # A library may still have taken it at creation, and then the chip must be released.
        return [*ports, adjust(SaiType.SWITCH, "switch isolation", ports)]
    return [
        *ports,
        adjust(SaiType.SWITCH, "switch isolation", () if isolated else ports, SWITCH_ISOLATE=isolated),
    ]


def _isolated(view: View) -> bool:
    entry = view.tables.identity.get(0)
    return entry is None or entry.isolated


def isolated_by_links(view: View) -> bool:
    return Feature.CHIP_ISOLATION in view.lacking and _isolated(view)


def fabric_link(view: View, link: int) -> list[SaiObject]:
    entry = view.tables.fabric_links.get(link)
    return _link(view, link, entry) if entry else []


def _link(view: View, link: int, entry: FabricLink) -> list[SaiObject]:
    isolated = entry.isolated or isolated_by_links(view)
    return [
        adjust(SaiType.PORT, name, FABRIC_ISOLATE=isolated, ADMIN_STATE=entry.enabled)
        for name in view.inventory.links[link]
    ]
