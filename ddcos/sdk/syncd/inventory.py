"""Finds the objects that the chip made at boot, by reading alone, and names them after the board file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ddcos.platform.port_names import fabric_port_name
from ddcos.sdk.syncd.board import Board
from ddcos.sdk.syncd.client import Client
from ddcos.sdk.syncd.sai import NULL, Kind
from ddcos.sdk.syncd.values import SystemPortConfig, list_items

RECYCLE = "recycle"
DEFAULT_ROUTER = "the default router"
CPU_PORT = "the CPU port"
SWITCH_PARTS = ("switch isolation", "switch watchdogs", "switch ECN")
"""Names for the switch, so that each translator can set its own attributes."""

_PORT_MAPS = ("DSCP_TO_TC", "TC_TO_QUEUE", "TC_TO_PRIORITY_GROUP", "PFC_PRIORITY_TO_QUEUE")
_PORT_RESETS = {"PRIORITY_FLOW_CONTROL": "0"} | {f"QOS_{name}_MAP": NULL for name in _PORT_MAPS}
_VOQ_RESETS = {"WRED_PROFILE_ID": NULL, "BUFFER_PROFILE_ID": NULL}
_MAP_RESET = {"QOS_TC_TO_QUEUE_MAP": NULL}


class Place(NamedTuple):
    kind: Kind
    key: str
    resets: Mapping[str, str] = {}
    """What its attributes go back to when nobody wants them set."""


def system_port_name(system_port: int) -> str:
    return f"system port {system_port}"


def voq_name(system_port: str, index: int) -> str:
    return f"{system_port} VOQ {index}"


@dataclass(slots=True)
class Inventory:
    places: dict[str, Place] = field(default_factory=dict)
    links: dict[int, str] = field(default_factory=dict)
    ports: dict[str, str] = field(default_factory=dict)
    """Ids by the board's names, the recycle port among them."""
    system_ports: dict[int, SystemPortConfig] = field(default_factory=dict)
    """Those of the boot-time list."""
    unclaimed_lanes: list[str] = field(default_factory=list)
    """Of the chip's ports that the board file does not list."""

    def key(self, name: str) -> str | None:
        place = self.places.get(name)
        return place.key if place else None


async def discover(client: Client, board: Board, added: frozenset[str] = frozenset()) -> Inventory:
    """`added` holds the ids of system ports that were created after boot."""
    found = Inventory({name: Place(Kind.SWITCH, client.switch) for name in SWITCH_PARTS})
    links = {lane: link for link, lane in enumerate(board.file.fabric_lanes)}
    for key, lanes in (await _lanes(client, "FABRIC_PORT_LIST")).items():
        if lanes and lanes[0] in links:
            found.links[links[lanes[0]]] = key
            found.places[fabric_port_name(links[lanes[0]])] = Place(Kind.PORT, key)
        else:
            found.unclaimed_lanes.append(f"fabric {','.join(map(str, lanes))}")
    if board.is_ncp:
        for name, kind, attribute in (
            (DEFAULT_ROUTER, Kind.VIRTUAL_ROUTER, "DEFAULT_VIRTUAL_ROUTER_ID"),
            (CPU_PORT, Kind.PORT, "CPU_PORT"),
        ):
            if oid := await client.get_switch(attribute):
                found.places[name] = Place(kind, oid)
        await _host_ports(client, board, found)
        await _system_ports(client, found, added)
    return found


async def _listed(client: Client, attribute: str) -> list[str]:
    return list_items(await client.get_switch(attribute) or "0")


async def _lanes(client: Client, attribute: str) -> dict[str, list[int]]:
    ports = await client.get(Kind.PORT, await _listed(client, attribute), "HW_LANE_LIST")
    return {key: list(map(int, list_items(port["HW_LANE_LIST"]))) for key, port in ports.items()}


async def _children(
    client: Client, kind: Kind, parents: Mapping[str, str], name: str
) -> dict[str, list[str]]:
    lists = await client.get(kind, parents.values(), name)
    return {parent: list_items(lists[key][name]) for parent, key in parents.items() if key in lists}


async def _host_ports(client: Client, board: Board, found: Inventory) -> None:
    listed = board.file.ports | ({RECYCLE: board.file.recycle} if board.file.recycle else {})
    names, places = {frozenset(port.lanes): name for name, port in listed.items()}, found.places
    for key, lanes in (await _lanes(client, "PORT_LIST")).items():
        if name := names.get(frozenset(lanes)):
            found.ports[name] = key
            places[name] = Place(Kind.PORT, key, _PORT_RESETS)
            places[f"{name} state"] = Place(Kind.PORT, key, {"ADMIN_STATE": "false"})
        else:
            found.unclaimed_lanes.append(",".join(map(str, lanes)))
    ports = {name: key for name, key in found.ports.items() if name != RECYCLE}
    for port, keys in (await _children(client, Kind.PORT, ports, "INGRESS_PRIORITY_GROUP_LIST")).items():
        for index, key in enumerate(keys):
            places[f"{port} priority group {index}"] = Place(
                Kind.INGRESS_PRIORITY_GROUP, key, {"BUFFER_PROFILE": NULL}
            )
    groups = await _children(client, Kind.PORT, ports, "QOS_SCHEDULER_GROUP_LIST")
    every_group = {key: key for keys in groups.values() for key in keys}
    members = await _children(client, Kind.SCHEDULER_GROUP, every_group, "CHILD_LIST")
    parents = {child: group for group, children in members.items() for child in children}
    queues = await _children(client, Kind.PORT, ports, "QOS_QUEUE_LIST")
    details = await client.get(Kind.QUEUE, (key for keys in queues.values() for key in keys), "TYPE", "INDEX")
    for port, keys in queues.items():
        for key in keys:
            if key in details and not details[key]["TYPE"].endswith("MULTICAST"):
                index = int(details[key]["INDEX"])
                places[f"{port} queue {index}"] = Place(Kind.QUEUE, key, {"ENABLE_PFC_DLDR": "false"})
                if key in parents:
                    resets = {"SCHEDULER_PROFILE_ID": NULL}
                    places[f"{port} scheduler group {index}"] = Place(
                        Kind.SCHEDULER_GROUP, parents[key], resets
                    )


async def _system_ports(client: Client, found: Inventory, added: frozenset[str]) -> None:
    keys = [key for key in await _listed(client, "SYSTEM_PORT_LIST") if key not in added]
    named = {}
    for key, port in (await client.get(Kind.SYSTEM_PORT, keys, "CONFIG_INFO")).items():
        config = SystemPortConfig.parse(port["CONFIG_INFO"])
        found.system_ports[config.port_id] = config
        named[system_port_name(config.port_id)] = key
    found.places.update({name: Place(Kind.SYSTEM_PORT, key, _MAP_RESET) for name, key in named.items()})
    for voqs in (await find_voqs(client, named)).values():
        found.places.update(voqs)


async def find_voqs(client: Client, system_ports: Mapping[str, str]) -> dict[str, dict[str, Place]]:
    """By system port. As in SONiC, a VOQ's index is its position in the list."""
    return {
        name: {voq_name(name, index): Place(Kind.QUEUE, key, _VOQ_RESETS) for index, key in enumerate(keys)}
        for name, keys in (await _children(client, Kind.SYSTEM_PORT, system_ports, "QOS_VOQ_LIST")).items()
    }
