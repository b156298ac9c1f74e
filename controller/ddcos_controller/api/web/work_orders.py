"""What a technician must do, from the alarms and from provisioning. No I/O.

An order is done only when its place is seen in service: an alarm also ends when its port is drained or shut.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import starmap
from typing import Literal

from pydantic import BaseModel, Field

from ddcos.base.durations import date
from ddcos.base.wording import natural
from ddcos.fabric.cabling.cables import CableList
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.topology import PlannedCable, PlannedLink
from ddcos.views.reading import Answers
from ddcos_controller.assurance.cabling import CableFinding, check_cables
from ddcos_controller.provisioning.status import Standing
from ddcos_controller.telemetry import alarms
from ddcos_controller.telemetry.history import AlarmRecord
from ddcos_controller.telemetry.hosts import HostWatch, PortState
from ddcos_controller.telemetry.view import FabricView, link_of

LOOK_BACK_S = 7 * 86_400
"""For faults whose place has since been taken out of service."""
DONE_KEPT_S = 3600
MOST_ORDERS = 500
MOST_DONE = 20
"""So that an outage that has passed does not bury what is left to do."""

_TASKS = {
    "link-down": "check or replace the cable from {}",
    "link-unidentified": "check the receive fibre of the cable from {}, and the box at its far end",
    "link-one-way": "replace the cable from {}, or its optics",
    "link-flapping": "reseat or replace the cable from {}",
    alarms.LINK_ERRORS: "clean or replace the fibre and the optics at {}",
    alarms.OPTIC_DEGRADING: "replace the failing optic on the cable at {}, or clean its fibre",
    alarms.HOST_PORT_DOWN: "check the host, its NIC and the cable at {}",
    alarms.BOX_DOWN: "check the power of {}",
    alarms.BOX_ISOLATED: "check the fabric cables of {}",
    alarms.BOX_UNREACHABLE: "check the management cable of {}",
    "chip-lost": "check {}, and replace the box if the chip stays away",
    "fan-failed": "replace the failed fan of {}",
    "psu-failed": "check the feed of the failed power supply of {}, or replace it",
    "overheating": "check the airflow of {}",
}
_OF_A_CABLE = ("link-down", "link-unidentified", "link-one-way", "link-flapping")
_OF_OPTICS = ("link-one-way", alarms.LINK_ERRORS, alarms.OPTIC_DEGRADING)
"""Their work pulls a whole cage, which may hold two cables."""
_SILENCES = (alarms.BOX_DOWN, alarms.BOX_UNREACHABLE)
_WRONG_PLUGS = (alarms.MISCABLED, alarms.HOST_MISCABLED)
_WHOLE_SERVER = "; check the server"
_SEE_CABLES_CHECK = "'ddcos cables check'"
_FADED_LASER = re.compile(r"at (?P<optic>optic \S+ in (?P<cage>(?P<box>[\w-]+):\w+))[^:]*: its laser")
"""In an `optic-degrading` alarm, which is named for the end nearer the hosts whichever optic fails."""
_PROVISIONING = {
    "unlisted": "find the serial of {}",
    "expected": "power {} on, and connect its management port",
    "held": "have {} approved",
    "refused": "find out why {} was refused",
    "installing": "wait for {} to install its agent",
    "configuring": "wait for {} to be configured",
    "cabling": "complete the cables of {}",
    "ready": "provision {}",
}
_UNCLAIMED = ("unlisted", "expected", "held", "refused", "retired")

OrderState = Literal["open", "out-of-service", "done"]


class WorkOrder(BaseModel):
    kind: str = Field(description="An alarm's kind, or `provisioning-` and a state of `ztp status`.")
    resource: str | None = Field(description="Null for a serial that has no name.")
    rack: str | None
    rack_unit: int | None
    state: OrderState = Field(
        description="`out-of-service`: drained or shut since, so nothing shows whether it has been mended."
    )
    fix: str
    text: str = Field(description="Why.")
    steps: list[CableFinding] = Field(
        default=[], description="In order, if `fix` has too few words for them."
    )
    since: datetime | None
    ended: datetime | None = Field(default=None, description="When its alarm cleared.")
    pulls: list[str] = Field(default=[], description="The fabric cages or cables that the work unplugs.")
    in_service: int = Field(default=0, description="How many of their links carry cells: drain those first.")
    drained: int = Field(default=0, description="How many of their links are drained.")
    serial: str | None = None
    replaces: str | None = Field(default=None, description="For a held box: whose cables it has.")
    name_taken: bool = Field(default=False, description="That box must be revoked first, by `replace`.")


class WorkOrders(BaseModel):
    racks: dict[str, list[str]] = Field(description="The boxes in each.")
    total: int
    orders: list[WorkOrder] = Field(description=f"The first {MOST_ORDERS}, by rack and from its top down.")


def work_orders(plan: Fabric, orders: Iterable[WorkOrder], rack: str | None) -> WorkOrders:
    racks: dict[str, list[str]] = {}
    for name in plan.boxes:
        if stands_in := plan.topology.nameplates[name].rack:
            racks.setdefault(stands_in, []).append(name)

    def place(order: WorkOrder) -> tuple[object, ...]:
        return (
            not order.rack,
            natural(order.rack or ""),
            -(order.rack_unit or 0),
            natural(order.resource or ""),
        )

    own = [each for each in orders if rack in (None, each.rack)]
    done = sorted((each for each in own if each.state == "done"), key=_done_s)[-MOST_DONE:]
    chosen = [*(each for each in own if each.state != "done"), *done]
    return WorkOrders(racks=racks, total=len(chosen), orders=sorted(chosen[:MOST_ORDERS], key=place))


def _done_s(order: WorkOrder) -> float:
    return time.timestamp() if (time := order.ended or order.since) else 0


def repairs(
    view: FabricView, plan: Fabric, hosts: HostWatch, records: Sequence[AlarmRecord], now_s: float
) -> Iterator[WorkOrder]:
    """One for each place: its active alarms, or else the last that it had."""
    physical = [each for each in records if each.kind in _TASKS or each.kind in _WRONG_PLUGS]
    active = [each for each in physical if each.cleared_s is None]
    yield from (_repair(view, plan, record, "open") for record in active)
    busy = {end for record in active for end in (record.resource, *record.affects)}
    ended = sorted((each for each in physical if each.cleared_s), key=lambda each: each.cleared_s or 0)
    for resource, record in {each.resource: each for each in ended}.items():
        state = None if resource in busy else _outcome(view, hosts, record)
        if state == "out-of-service" or (state and now_s - (record.cleared_s or 0) < DONE_KEPT_S):
            yield _repair(view, plan, record, state)


def _outcome(view: FabricView, hosts: HostWatch, record: AlarmRecord) -> OrderState | None:
    """None where it cannot be seen, or another fault has taken this one's place."""
    if ":fab" in record.resource:
        links = [link_of(*ends) for ends in view.links_of(record.resource)]
        states = {outage.state if (outage := view.outages.get(link)) else "up" for link in links}
    elif ":eth" in record.resource:
        ports = (
            hosts.port(Endpoint.parse(end)) for end in (record.resource, *record.affects) if ":eth" in end
        )
        states = {port.state.value for port in ports if port} - {PortState.UNUSED}
    else:
        states = {"up"} if record.resource.partition(":")[0] in view.witnesses else set()
    if states == {"up"}:
        return "done"
    return "out-of-service" if states and states <= {"up", "drained", "disabled", "shut"} else None


def _repair(view: FabricView, plan: Fabric, record: AlarmRecord, state: OrderState) -> WorkOrder:
    plate, steps = plan.topology.nameplates[record.resource.partition(":")[0]], list[CableFinding]()
    text, pulls = record.text.removesuffix("; check the host, its NIC and the cable"), _pulls(view, record)
    if record.kind in _WRONG_PLUGS:
        text, _, fix = record.text.rpartition("; ")
        if fix.startswith(_SEE_CABLES_CHECK):
            fix = f"put the cables around {record.resource} right"
            steps = _steps(view, plan, record) if state == "open" else []
    elif laser := _FADED_LASER.search(record.text):
        plate, fix = plan.topology.nameplates[laser["box"]], f"replace {laser['optic']}"
        pulls = pulls and [laser["cage"]]
    elif record.kind == alarms.HOST_PORT_DOWN and text.endswith(_WHOLE_SERVER):
        fix, text = f"check the server {record.host}", text.removesuffix(_WHOLE_SERVER)
    elif record.kind in _OF_A_CABLE:
        near = _cable(view, record.resource)
        far = view.shortest(end for _, end in view.links_of(near))
        fix = _TASKS[record.kind].format(f"{near} to {' and '.join(far)}")
    else:
        fix = _TASKS[record.kind].format(record.resource)
    links = {link_of(*ends) for name in pulls for ends in view.links_of(name)}
    states = [outage.state if (outage := view.outages.get(link)) else "up" for link in links]
    return WorkOrder(
        kind=record.kind,
        resource=record.resource,
        rack=plate.rack,
        rack_unit=plate.rack_unit,
        state=state,
        fix=fix,
        text=text,
        steps=steps,
        since=date(record.raised_s),
        ended=date(record.cleared_s) if record.cleared_s else None,
        pulls=pulls,
        in_service=states.count("up"),
        drained=states.count("drained"),
    )


def _cable(view: FabricView, resource: str) -> str:
    """Nobody can pull a single link."""
    return str(view.cable_end(Endpoint.parse(resource))) if "." in resource else resource


def _pulls(view: FabricView, record: AlarmRecord) -> list[str]:
    if ":fab" not in record.resource or record.kind in _WRONG_PLUGS:
        return []
    if record.kind not in _OF_OPTICS:
        return [_cable(view, record.resource)]
    ends = (end for link in view.links_of(record.resource) for end in link)
    cages: dict[frozenset[PlannedLink], str] = {}
    for cage in dict.fromkeys(str(end).partition(".")[0] for end in ends):
        # Unless a cage is split, both ends hold the same links.
        cages.setdefault(frozenset(starmap(link_of, view.links_of(cage))), cage)
    return list(cages.values())


def _steps(view: FabricView, plan: Fabric, record: AlarmRecord) -> list[CableFinding]:
    """What `cables check` would say of just these ports, from what has been heard."""
    ends = [end for end in map(Endpoint.parse, (record.resource, *record.affects)) if end.box in plan.boxes]
    cables = {link_of(end, far) for end in ends if end.is_fabric and (far := plan.topology.peer(end))}
    ports = filter(None, (plan.host_ports(end.box).get(end.port) for end in ends if not end.is_fabric))
    wanted = CableList(
        [PlannedCable(*cable) for cable in sorted(cables)],
        {port.endpoint: port.host for port in ports if port.host},
    )
    boxes = {end.box for end in ends}.union(end.box for cable in cables for end in cable)
    heard = Answers({name: view.witnesses[name] for name in boxes if name in view.witnesses}, {})
    findings = check_cables(plan, wanted, heard).findings
    return [each for each in findings if each.kind in ("exchange", "remove", "connect")]


def with_provisioning(faults: Iterable[WorkOrder], newcomers: Sequence[WorkOrder]) -> list[WorkOrder]:
    """A slot is silent because a new box stands in it, or is awaited: that is one task."""
    slots = {order.resource or order.replaces for order in newcomers if order.state == "open"}
    return [
        *(each for each in faults if each.kind not in _SILENCES or each.resource not in slots),
        *newcomers,
    ]


def provisioning(plan: Fabric, standings: Sequence[Standing], now_s: float) -> Iterator[WorkOrder]:
    taken = {row.name for row in standings if row.state not in _UNCLAIMED}
    for row in standings:
        done = row.state == "ready"
        if row.state in _PROVISIONING and not (
            done and (row.since is None or now_s - row.since.timestamp() > DONE_KEPT_S)
        ):
            plate = plan.topology.nameplates[row.name or row.replaces or ""]
            waits = f"it waits for {row.waiting_for}" if row.waiting_for else ""
            yield WorkOrder(
                kind=f"provisioning-{row.state}",
                resource=row.name,
                rack=plate.rack,
                rack_unit=plate.rack_unit,
                state="done" if done else "open",
                fix=_PROVISIONING[row.state].format(row.name or f"the box with serial {row.serial}"),
                text="; ".join(filter(None, (waits, row.refusal, *row.cable_faults))),
                since=row.since,
                serial=row.serial,
                replaces=row.replaces,
                name_taken=bool(row.replaces) and row.replaces in taken,
            )
