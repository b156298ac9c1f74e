"""Accounts for every drop: another finding explains it, or it is a finding of its own."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from pydantic import BaseModel, Field

from ddcos.base.wording import counted, some
from ddcos.sdk.drops import Stage, drop_reason
from ddcos_controller.assurance.diagnose.cases import Case, Cases, Cause
from ddcos_controller.assurance.diagnose.evidence import DropTotal, Evidence, Total
from ddcos_controller.assurance.diagnose.routers import ROUTER_CAUSES
from ddcos_controller.assurance.diagnose.scope import Scope
from ddcos_controller.telemetry.loss import LOSS_STAGES
from ddcos_controller.telemetry.symptoms import Metric

_PORT_AWAY = (Cause.LOST_CARRIER, Cause.PORT_DOWN, Cause.WRONG_HOST)
_QUEUES = (Cause.INCAST, Cause.PAUSING_NIC, Cause.WRONG_SPEED, Cause.LOST_CAPACITY)
_FABRIC = (Cause.PACKET_LOSS, Cause.CHIP_FAULT, Cause.BIT_ERRORS, Cause.LOST_CAPACITY)
_ON_ITS_PORT = {
    "frame-crc": (Cause.BIT_ERRORS,),
    "malformed": (Cause.BIT_ERRORS,),
    "oversize": (Cause.WRONG_MTU,),
    "port-down": _PORT_AWAY,
    "pfc-storm": (Cause.PAUSING_NIC,),
    "source-address": (Cause.WRONG_HOST,),
    "wrong-mac": (Cause.WRONG_HOST,),
}
"""The causes that explain a reason, if they were found on the same port at the time."""
_ANYWHERE = {
    "host-silent": _PORT_AWAY,
    "no-route": ROUTER_CAUSES,
    "no-neighbor": ROUTER_CAUSES,
    "voq-full": _QUEUES,
    "hbm-full": _QUEUES,
    "unreachable": (Cause.LOST_CAPACITY,),
    "cell-link-failed": (Cause.LOST_CAPACITY,),
    "cell-crc": (Cause.BIT_ERRORS,),
    "cell-internal": (Cause.CHIP_FAULT,),
    "power-off": (Cause.LOST_CAPACITY,),
    "lost-in-fabric": _FABRIC,
    "reassembly-timeout": _FABRIC,
    "credit-watchdog": (*_FABRIC, Cause.PAUSING_NIC),
}


class DropCount(BaseModel):
    box: str
    reason: str
    count: int = Field(description="Packets; or cells, if the reason says so.")
    cause: str
    fix: str


def account_for_drops(cases: Cases, scope: Scope, evidence: Evidence, slack_s: float) -> list[DropCount]:
    """Call it last. Returns all drops on the way of the scope's traffic, explained or not."""
    found: defaultdict[Cause, list[Case]] = defaultdict(list)
    for case in cases.values():
        found[case.cause].append(case)
    counts = []
    # A chip's own loss comes first, since it explains what the NCPs missed.
    for (box, name), drops in sorted(evidence.drops.items(), key=lambda item: _is_aftermath(item[0][1])):
        stage, cause, fix = drop_reason(name)
        places = dict(_places(scope, box, drops))
        if places:
            count = min(
                drops.amounts[Metric.DROPS], sum(total.amounts[Metric.DROPS] for total in places.values())
            )
            counts.append(
                DropCount(box=box, reason=name, count=count, cause=cause, fix=fix.format(next(iter(places))))
            )
        # No port counts an agent's own frames that were too late for it.
        agents_own = name == "port-down" and not drops.ports
        maybe_others = stage is Stage.HOST and not (scope.everything or box in scope.named)
        for place, total in () if agents_own or maybe_others or stage is Stage.POLICY else places.items():
            causes = [
                c
                for each in _ON_ITS_PORT.get(name, ())
                for c in found[each]
                if place in (c.resource, *c.related)
            ]
            causes += (c for each in _ANYWHERE.get(name, ()) for c in found[each])
            if not any(total.meets(case.first_s, case.last_s, slack_s) for case in causes):
                case = _add(cases, place, name, total)
                if stage is Stage.CELLS:
                    found[Cause.PACKET_LOSS].append(case)
    _unexplained(cases, scope, evidence, slack_s)
    return counts


def drop_doubts(counts: Iterable[DropCount]) -> Iterator[str]:
    if boxes := [each.box for each in counts if drop_reason(each.reason).stage is Stage.HOST]:
        yield f"{some(boxes)} dropped packets for hosts that did not answer; 'ddcos verify' says which."


def _is_aftermath(reason: str) -> bool:
    return drop_reason(reason).stage is Stage.AFTERMATH


def _places(scope: Scope, box: str, drops: DropTotal) -> Iterator[tuple[str, Total]]:
    if drops.ports:
        yield from ((port, total) for port, total in drops.ports.items() if scope.has_port(port))
    elif scope.relies_on(box):
        yield box, drops


def _add(cases: Cases, place: str, reason: str, total: Total) -> Case:
    stage, why, fix = drop_reason(reason)
    cause = Cause.WRONG_SOURCE if reason == "source-address" else Cause.DROPS
    dropped = counted(total.amounts[Metric.DROPS], "cell" if reason.startswith("cell-") else "packet")
    text = f"{dropped} dropped ({reason}): {why}."
    case = cases.add(Cause.PACKET_LOSS if stage in LOSS_STAGES else cause, place, total, text)
    case.fix(fix.format(place))
    return case


def _unexplained(cases: Cases, scope: Scope, evidence: Evidence, slack_s: float) -> None:
    """Some chips count a port's discards, and give no reason for them."""
    reasons = defaultdict(list)
    for (box, _), drops in evidence.drops.items():
        reasons[box].append(drops)
    for port, total in evidence.discards.items():
        given = reasons[port.partition(":")[0]]
        if scope.has_port(port) and not any(
            total.meets(each.first_s, each.last_s, slack_s) for each in given
        ):
            text = f"It discarded {counted(total.amounts.total(), 'packet')}, and its chip gives no reason."
            cases.add(Cause.DROPS, port, total, text)
