"""Finds the objects that the chip made at boot, by reading alone, and names them after the board file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ddcos.sdk.syncd.board import Board
from ddcos.sdk.syncd.client import SaiClient
from ddcos.sdk.syncd.sai import NULL, SaiType
from ddcos.sdk.syncd.values import SystemPortConfig, list_items

RECYCLE = "recycle"
DEFAULT_ROUTER = "the default router"
DEFAULT_TRAP_GROUP = "the default trap group"
CPU_PORT = "the CPU port"
VLAN_MEMBER = "the default VLAN's member"
SWITCH_PARTS = {"switch isolation": {"SWITCH_ISOLATE": "false"}, "switch watchdogs": {}, "switch ECN": {}}
"""Names for the switch, so that each translator can set its own attributes, with their resets."""

_PORT_MAPS = ("DSCP_TO_TC", "TC_TO_QUEUE", "TC_TO_PRIORITY_GROUP", "PFC_PRIORITY_TO_QUEUE")
_PORT_RESETS = {"PRIORITY_FLOW_CONTROL": "0"} | {f"QOS_{name}_MAP": NULL for name in _PORT_MAPS}
_VOQ_RESETS = {"WRED_PROFILE_ID": NULL, "BUFFER_PROFILE_ID": NULL}
_MAP_RESET = {"QOS_TC_TO_QUEUE_MAP": NULL}


class Place(NamedTuple):
    kind: SaiType
    key: str
    resets: Mapping[str, str] = {}
    """What its attributes go back to when nobody wants them set."""


def system_port_name(system_port: int) -> str:
    return f"system port {system_port}"


def voq_name(system_port: str, index: int) -> str:
    return f"{system_port} VOQ {index}"


@dataclass(slots=True)
class SwitchInventory:
    places: dict[str, Place] = field(default_factory=dict)
    links: dict[int, dict[str, str]] = field(default_factory=dict)
    """The ids of each link's ports, by name: real chips have a port for each lane."""
    spare_links: dict[str, str] = field(default_factory=dict)
    """The same for the fabric ports that belong to no link of the board file."""
    bridging: dict[str, str] = field(default_factory=dict)
    """The same for the default VLAN's members and the bridge ports, which join all ports at boot."""
    ports: dict[str, str] = field(default_factory=dict)
    """Ids by the board's names, the recycle port among them."""
    system_ports: dict[int, SystemPortConfig] = field(default_factory=dict)
    """Those of the boot-time list."""
    unclaimed_lanes: list[str] = field(default_factory=list)
    """Of the chip's host ports that the board file does not list."""

    def key(self, name: str) -> str | None:
        place = self.places.get(name)
        return place.key if place else None


async def discover(client: SaiClient, board: Board, added: frozenset[str] = frozenset()) -> SwitchInventory:
    """`added` holds the ids of system ports that were created after boot."""
    found = SwitchInventory(
        {name: Place(SaiType.SWITCH, client.switch, resets) for name, resets in SWITCH_PARTS.items()}
    )
    await _fabric_ports(client, board, found)
    if board.is_ncp:
        for name, kind, attribute in (
            (DEFAULT_ROUTER, SaiType.VIRTUAL_ROUTER, "DEFAULT_VIRTUAL_ROUTER_ID"),
            (CPU_PORT, SaiType.PORT, "CPU_PORT"),
        ):
            if oid := await client.get_switch(attribute):
                found.places[name] = Place(kind, oid)
        if oid := await client.get_switch("DEFAULT_TRAP_GROUP"):
            found.places[DEFAULT_TRAP_GROUP] = Place(SaiType.HOSTIF_TRAP_GROUP, oid, {"POLICER": NULL})
        await _host_ports(client, board, found)
        await _system_ports(client, found, added)
        await _bridging(client, found)
    return found


async def _listed(client: SaiClient, attribute: str) -> list[str]:
    return list_items(await client.get_switch(attribute) or "0")


async def _lanes(client: SaiClient, attribute: str) -> dict[str, list[int]]:
    ports = await client.get(SaiType.PORT, await _listed(client, attribute), "HW_LANE_LIST")
    return {key: list(map(int, list_items(port["HW_LANE_LIST"]))) for key, port in ports.items()}


async def _children(
    client: SaiClient, kind: SaiType, parents: Mapping[str, str], name: str
) -> dict[str, list[str]]:
    lists = await client.get(kind, parents.values(), name)
    return {parent: list_items(lists[key][name]) for parent, key in parents.items() if key in lists}


async def _fabric_ports(client: SaiClient, board: Board, found: SwitchInventory) -> None:
    ports = await _lanes(client, "FABRIC_PORT_LIST")
    by_first_lane = {lanes[0]: key for key, lanes in ports.items() if lanes}
    for link, lanes in enumerate(board.link_lanes):
        own = {lane: by_first_lane[lane] for lane in lanes if lane in by_first_lane}
        if {lane for key in own.values() for lane in ports[key]} >= set(lanes):
            name = board.link_name(link)
            found.links[link] = {
                f"{name} lane {lane}" if len(own) > 1 else name: key for lane, key in own.items()
            }
    taken = {key for keys in found.links.values() for key in keys.values()}
    for key in sorted(ports.keys() - taken, key=ports.__getitem__):
        found.spare_links[f"fabric lane {','.join(map(str, ports[key])) or key}"] = key
    for named in (*found.links.values(), found.spare_links):
        found.places.update({name: Place(SaiType.PORT, key) for name, key in named.items()})


async def _bridging(client: SaiClient, found: SwitchInventory) -> None:
    if (vlan := await client.get_switch("DEFAULT_VLAN_ID") or NULL) != NULL:
        for keys in (await _children(client, SaiType.VLAN, {vlan: vlan}, "MEMBER_LIST")).values():
            found.bridging.update({f"{VLAN_MEMBER} {key}": key for key in keys})
    if (bridge := await client.get_switch("DEFAULT_1Q_BRIDGE_ID") or NULL) != NULL:
        for keys in (await _children(client, SaiType.BRIDGE, {bridge: bridge}, "PORT_LIST")).values():
            for key, port in (await client.get(SaiType.BRIDGE_PORT, keys, "TYPE")).items():
                if port["TYPE"] == "SAI_BRIDGE_PORT_TYPE_PORT":
                    found.bridging[f"the default bridge's port {key}"] = key


async def _host_ports(client: SaiClient, board: Board, found: SwitchInventory) -> None:
    listed = board.file.ports | ({RECYCLE: board.file.recycle} if board.file.recycle else {})
    names, places = {frozenset(port.lanes): name for name, port in listed.items()}, found.places
    for key, lanes in (await _lanes(client, "PORT_LIST")).items():
        if name := names.get(frozenset(lanes)):
            found.ports[name] = key
            places[name] = Place(SaiType.PORT, key, _PORT_RESETS)
            places[f"{name} state"] = Place(SaiType.PORT, key, {"ADMIN_STATE": "false"})
        else:
            found.unclaimed_lanes.append(",".join(map(str, lanes)))
    ports = {name: key for name, key in found.ports.items() if name != RECYCLE}
    for port, keys in (await _children(client, SaiType.PORT, ports, "INGRESS_PRIORITY_GROUP_LIST")).items():
        for index, key in enumerate(keys):
            places[f"{port} priority group {index}"] = Place(
                SaiType.INGRESS_PRIORITY_GROUP, key, {"BUFFER_PROFILE": NULL}
            )
    groups = await _children(client, SaiType.PORT, ports, "QOS_SCHEDULER_GROUP_LIST")
    every_group = {key: key for keys in groups.values() for key in keys}
    members = await _children(client, SaiType.SCHEDULER_GROUP, every_group, "CHILD_LIST")
    parents = {child: group for group, children in members.items() for child in children}
    queues = await _children(client, SaiType.PORT, ports, "QOS_QUEUE_LIST")
    details = await client.get(
        SaiType.QUEUE, (key for keys in queues.values() for key in keys), "TYPE", "INDEX"
    )
    for port, keys in queues.items():
        for key in keys:
            if key in details and not details[key]["TYPE"].endswith("MULTICAST"):
                index = int(details[key]["INDEX"])
                places[f"{port} queue {index}"] = Place(SaiType.QUEUE, key, {"ENABLE_PFC_DLDR": "false"})
                if key in parents:
                    resets = {"SCHEDULER_PROFILE_ID": NULL}
                    places[f"{port} scheduler group {index}"] = Place(
                        SaiType.SCHEDULER_GROUP, parents[key], resets
                    )


async def _system_ports(client: SaiClient, found: SwitchInventory, added: frozenset[str]) -> None:
    keys = [key for key in await _listed(client, "SYSTEM_PORT_LIST") if key not in added]
    named = {}
    for key, port in (await client.get(SaiType.SYSTEM_PORT, keys, "CONFIG_INFO")).items():
        config = SystemPortConfig.parse(port["CONFIG_INFO"])
        found.system_ports[config.port_id] = config
        named[system_port_name(config.port_id)] = key
    found.places.update({name: Place(SaiType.SYSTEM_PORT, key, _MAP_RESET) for name, key in named.items()})
    for voqs in (await find_voqs(client, named)).values():
        found.places.update(voqs)


async def find_voqs(client: SaiClient, system_ports: Mapping[str, str]) -> dict[str, dict[str, Place]]:
    """By system port. As in SONiC, a VOQ's index is its position in the list."""
    return {
        name: {
            voq_name(name, index): Place(SaiType.QUEUE, key, _VOQ_RESETS) for index, key in enumerate(keys)
        }
        for name, keys in (await _children(client, SaiType.SYSTEM_PORT, system_ports, "QOS_VOQ_LIST")).items()
    }
