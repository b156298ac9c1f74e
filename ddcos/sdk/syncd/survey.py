"""What a box's syncd offers and what is missing, found without one write."""

import socket
from collections.abc import AsyncIterator, Iterator

from ddcos.base.errors import BadInput
from ddcos.base.wording import counted
from ddcos.sdk.chip import Capability, ChipUnavailable
from ddcos.sdk.survey import CheckLine, Support, capability_findings
from ddcos.sdk.syncd import box_sensors, features, notes, sai, transport
from ddcos.sdk.syncd.address import SyncdAddress
from ddcos.sdk.syncd.backend import NETDEV_FIX
from ddcos.sdk.syncd.board import Board, load_board
from ddcos.sdk.syncd.client import SaiClient
from ddcos.sdk.syncd.database import Database
from ddcos.sdk.syncd.inventory import RECYCLE, discover, system_port_name, voq_name
from ddcos.sdk.syncd.sai import Access, SaiType

_ROOM = {
    "AVAILABLE_IPV4_ROUTE_ENTRY": "free IPv4 routes",
    "AVAILABLE_IPV4_NEIGHBOR_ENTRY": "free IPv4 neighbours",
    "AVAILABLE_NEXT_HOP_GROUP_ENTRY": "free ECMP groups",
    "AVAILABLE_SYSTEM_VOQS": "free VOQs",
}
_DISCOVERED = (
    SaiType.PORT,
    SaiType.QUEUE,
    SaiType.INGRESS_PRIORITY_GROUP,
    SaiType.SCHEDULER_GROUP,
    SaiType.BRIDGE_PORT,
)
_ON_FABRIC_CHIPS = ("FABRIC_", "ADMIN_STATE", "HW_LANE_LIST", sai.LINK_ACTIVE)
_WITHOUT_LINK_ACTIVE = (
    "the box cannot count its links, so one with errors is alarmed and left for you to drain"
)
_LONGEST_WAIT_S = 10


async def survey(url: str) -> list[CheckLine]:
    address, board = SyncdAddress.parse(url), None
    try:
        board = load_board(address.board, address.chip)
    except BadInput as error:
        findings = [CheckLine("board file", Support.MISSING, str(error))]
    else:
        detail = f"{board.path}: {board.platform.name}, serial {board.serial}, SAI {board.file.sai_version}"
        findings = [CheckLine("board file", Support.OK, detail)]
    if board is None or board.is_ncp:
        findings.append(_packet_sockets())
    if board and not board.file.sonic_ports:
        detail = f"{board.path} lists no sonic-ports, so xcvrd would never turn a CMIS module's lasers on"
        findings.append(CheckLine("xcvrd", Support.ABSENT, detail))
    database = Database(address.socket)
    client = SaiClient(
        database, board.own.switch_index if board else 0, min(address.timeout_s, _LONGEST_WAIT_S)
    )
    try:
        with database.reaching():
            async for finding in _syncd(client, board):
                findings.append(finding)
    except ChipUnavailable as error:
        findings.append(CheckLine("syncd", Support.MISSING, str(error)))
    finally:
        await database.close()
    if not box_sensors.installed():
        return findings + capability_findings(frozenset())
    return [*findings, *_sensors(board), *capability_findings(frozenset([Capability.SENSORS]))]


def _sensors(board: Board | None) -> Iterator[CheckLine]:
    try:
        found = box_sensors.read_parts(box_sensors.open_chassis())
    except (Exception, SystemExit) as error:
        yield CheckLine(box_sensors.PACKAGE, Support.MISSING, f"it failed ({error!r}); mend or remove it")
        return
    counts = {"fan": found.fans, "power supply unit": found.power_supplies, "temperature": found.temperatures}
    yield CheckLine(
        box_sensors.PACKAGE, Support.OK, ", ".join(counted(len(each), noun) for noun, each in counts.items())
    )
    if board and not board.file.optics:
        yield CheckLine("optics", Support.ABSENT, f"none is read until {board.path} lists optics")


def _packet_sockets() -> CheckLine:
    try:
        socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0).close()
    except (OSError, AttributeError) as error:
        return CheckLine("packet sockets", Support.MISSING, f"{error}; {NETDEV_FIX}")
    return CheckLine("packet sockets", Support.OK, "this user may open them")


async def _syncd(client: SaiClient, board: Board | None) -> AsyncIterator[CheckLine]:
    database = client.database
    yield CheckLine("Redis", Support.OK, f"version {(await database.asic.info('server'))['redis_version']}")
    await client.transport.require_syncd()
    await client.transport.require_release()
    yield CheckLine("syncd", Support.OK, f"listens on {transport.DOORBELL}")
    created, ours = await client.has_switch(), await database.asic.exists(notes.BOOT)
    if await database.asic.exists(notes.ASYNC_MODE):
        yield CheckLine("sync mode", Support.MISSING, str(transport.AsyncMode()))
    elif await database.asic.exists(notes.ENTRIES):
        yield CheckLine("sync mode", Support.OK, "syncd has answered the agent's writes")
    else:
        yield CheckLine("sync mode", Support.UNKNOWN, "only a write can tell; syncd needs -z redis_sync")
    if not created:
        detail = "none yet, and SAI answers no query without one; configure the agent once, and check again"
        yield CheckLine("switch", Support.UNKNOWN, detail)
        return
    detail = (
        "created by the agent"
        if ours
        else f"not created by ddcos; before the agent runs, {notes.START_AFRESH}"
    )
    yield CheckLine("switch", Support.OK if ours else Support.MISSING, detail)
    if await database.subscribers(transport.NOTIFICATIONS):
        # Replies have no address, so a second client would take the first one's.
        detail = "not asked while another client uses syncd; stop the agent or orchagent, and check again"
        yield CheckLine("SAI library", Support.UNKNOWN, detail)
        return
    await client.transport.find_place(has_switch=True)
    await client.learn_ids()
    for finding in await _attributes(client, board):
        yield finding
    is_ncp = board is None or board.is_ncp
    lacking = await features.disclaimed(client, is_ncp) | await notes.Notes(database).refused()
    for feature in features.features_of(is_ncp):
        if feature in lacking:
            yield CheckLine(feature, Support.ABSENT, features.WITHOUT[feature])
        else:
            yield CheckLine(feature, Support.OK, "the library neither disclaims it nor has refused it")
    if board:
        for finding in await _ports(client, board):
            yield finding
    for name, subject in _ROOM.items() if board and board.is_ncp else ():
        free = await client.get_switch(name)
        yield CheckLine(subject, Support.OK if free else Support.UNKNOWN, free or "the library does not say")


def _needs(board: Board | None) -> Iterator[tuple[SaiType, str, str]]:
    """Each attribute that the back end uses, with the call that it makes."""
    for kind, attributes in sai.ATTRIBUTES.items():
        for name, attribute in attributes.items():
            if name in _ROOM or (kind, name) in features.OPTIONAL:
                continue
            fabric = kind in (SaiType.SWITCH, SaiType.PORT) and name.startswith(_ON_FABRIC_CHIPS)
            if board and not board.is_ncp and not fabric:
                continue
            fixed = attribute.access is Access.CREATE_ONLY
            if attribute.access is Access.READ_ONLY or (
                fixed and kind in (*_DISCOVERED, SaiType.SYSTEM_PORT)
            ):
                yield kind, name, "GET"
            else:
                settable = not fixed and kind in (*_DISCOVERED, SaiType.SWITCH)
                yield kind, name, "SET" if settable else "CREATE"


async def _attributes(client: SaiClient, board: Board | None) -> list[CheckLine]:
    needs = list(_needs(board))
    claims = await client.capabilities([(kind, name) for kind, name, _ in needs])
    findings = [
        CheckLine(kind.attribute(name), Support.ABSENT, _WITHOUT_LINK_ACTIVE)
        if name == sai.LINK_ACTIVE
        else CheckLine(kind.attribute(name), Support.MISSING, f"the library cannot {call.lower()} it")
        for (kind, name, call), claim in zip(needs, claims, strict=True)
        if claim is not None and call not in claim
    ]
    silent = claims.count(None)
    detail = (
        f"claims {len(needs) - len(findings) - silent} of the {len(needs)} attributes that the agent uses"
    )
    if silent:
        detail += f", and does not say for {silent}"
    return [CheckLine("SAI library", Support.UNKNOWN if silent else Support.OK, detail), *findings]


def _some(names: list[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if names[6:] else "")


async def _ports(client: SaiClient, board: Board) -> list[CheckLine]:
    found = await discover(client, board)
    needs = {"fabric links": [board.link_name(link) for link in range(len(board.link_lanes))]}
    present = {*found.places, *map(board.link_name, found.links)}
    if board.is_ncp:
        needs["host ports"], needs["recycle port"] = list(board.file.ports), [RECYCLE]
        for part in ("queue", "priority group", "scheduler group"):
            needs[f"{part}s"] = [f"{port} {part} 0" for port in board.file.ports if port in found.ports]
        needs["VOQs"] = [voq_name(system_port_name(id), 0) for id in found.system_ports] or ["any VOQ"]
    findings = []
    for subject, names in needs.items():
        if absent := [name for name in names if name not in present]:
            detail = f"the chip lacks {_some(absent)}; correct {board.path}"
            findings.append(CheckLine(subject, Support.MISSING, detail))
        else:
            findings.append(CheckLine(subject, Support.OK, f"found for all {len(names)}"))
    spares = await client.get(SaiType.PORT, found.spare_links.values(), "FABRIC_ATTACHED")
    lit = [name for name, key in found.spare_links.items() if spares.get(key) == {"FABRIC_ATTACHED": "true"}]
    if lit:
        detail = f"{_some(lit)} have a far end, and stay isolated; add them to {board.path}"
        findings.append(CheckLine("fabric lanes not in the board file", Support.MISSING, detail))
    elif found.spare_links:
        detail = f"{_some(list(found.spare_links))} are dark, and stay isolated"
        findings.append(CheckLine("fabric lanes not in the board file", Support.ABSENT, detail))
    if found.unclaimed_lanes:
        findings.append(
            CheckLine("lanes not in the board file", Support.UNKNOWN, "; ".join(found.unclaimed_lanes))
        )
    return findings
