"""Entries that are well formed, and that this board, as it was booted, still cannot take."""

from collections.abc import Iterator

from ddcos.sdk.chip import Cause, Failure
from ddcos.sdk.syncd.inventory import RECYCLE
from ddcos.sdk.syncd.notes import START_AFRESH
from ddcos.sdk.syncd.sai import SaiType
from ddcos.sdk.syncd.translate import switch
from ddcos.sdk.syncd.translate.view import View
from ddcos.sdk.syncd.validation import BadSaiCall, check_value
from ddcos.sdk.tables import HostPort, Identity, InbandPort, Qos, SystemPort, Table, Write

_MEND_BOARD = f"change the vendor's configuration and the board file, then {START_AFRESH}"


def refusal(view: View, write: Write) -> Failure | None:
    table, key, value = write
    if value is None:
        return None
    match table:
        case Table.IDENTITY:
            failures = _identity(view, value)
        case Table.QOS:
            failures = _qos(view, value)
        case Table.PORTS:
            failures = _port(view, value)
        case Table.FABRIC_LINKS if key not in view.inventory.links:
            return _absent(view, view.board.link_name(key))
        case Table.INBAND_PORTS:
            failures = _inband_port(view, key, value)
        case Table.SYSTEM_PORTS:
            failures = _system_ports(view, key.owner, value)
        case _:
            return None
    return next(failures, None)


def _absent(view: View, port: str) -> Failure:
    reason = f"the chip has no port on the lanes that {view.board.path} gives {port}"
    return Failure(Cause.UNSUPPORTED, f"{reason}; `ddcos agent --check` lists its lanes")


def _identity(view: View, identity: Identity) -> Iterator[Failure]:
    boot = view.boot
    if (identity.switch_id, identity.plan) != (boot.switch_id, boot.plan):
        reason = (
            f"the chip was started as {boot.plan.chip_name(boot.switch_id)}, and keeps that id and id plan"
        )
        yield Failure(Cause.NEEDS_RESTART, f"{reason}; {START_AFRESH}")


def _qos(view: View, qos: Qos) -> Iterator[Failure]:
    if qos.cell_bytes != (usual := view.board.platform.max_cell_bytes):
        yield Failure(Cause.UNSUPPORTED, f"SAI cannot set the cell size; leave it at {usual} bytes")
    try:
        check_value(SaiType.SWITCH, "CREDIT_WD_TIMER", str(qos.credit_watchdog_ms))
        for each in qos.classes:
            check_value(SaiType.SCHEDULER, "SCHEDULING_WEIGHT", str(each.weight or 1))
    except BadSaiCall as error:
        yield Failure(Cause.INVALID, str(error))


def _port(view: View, port: HostPort) -> Iterator[Failure]:
    board = view.board
    name, listed = switch.slots(board, view.boot.plan, view.boot.switch_id).get(
        port.system_port, (None, None)
    )
    if name != port.name or listed is None or listed.speed_gbps != port.speed_gbps:
        reason = f"{board.path} has no {port.name} at {port.speed_gbps}G as system port {port.system_port}"
        yield Failure(Cause.NEEDS_RESTART, f"{reason}; {_MEND_BOARD}")
    if port.name not in view.inventory.ports or port.name not in board.file.ports:
        yield _absent(view, port.name)


def _inband_port(view: View, switch_id: int, port: InbandPort) -> Iterator[Failure]:
    plan = view.boot.plan
    if switch_id not in plan.ncp_ids or port.system_port != plan.system_ports(switch_id)[0]:
        yield Failure(Cause.INVALID, f"system port {port.system_port} is not the in-band port of {switch_id}")
    if switch_id == view.boot.switch_id and RECYCLE not in view.inventory.ports:
        yield _absent(view, "the recycle port")


def _system_ports(view: View, owner: int, ports: tuple[SystemPort, ...]) -> Iterator[Failure]:
    board, plan = view.board, view.boot.plan
    slots = switch.slots(board, plan, owner) if owner in plan.ncp_ids else {}
    for port in ports:
        place, booted = f"{plan.box_name(owner)}:{port.name}", view.inventory.system_ports.get(port.id)
        if port.id not in slots:
            reason = f"{board.path} does not say where {place} is in its chip"
            yield Failure(Cause.NEEDS_RESTART, f"{reason}; add it to other-ncps, then {START_AFRESH}")
        elif booted is None and board.file.system_ports == "boot":
            reason = f"no system port was reserved for {place} at boot"
            yield Failure(
                Cause.NEEDS_RESTART, f"{reason}; raise reserved-ncps in {board.path}, then {START_AFRESH}"
            )
        elif booted and (booted.speed != port.speed_gbps * 1000 or booted.num_voq < port.voqs):
            reason = f"{place} was reserved at {booted.speed // 1000}G with {booted.num_voq} VOQs"
            yield Failure(Cause.NEEDS_RESTART, f"{reason}; correct {board.path}, then {START_AFRESH}")
