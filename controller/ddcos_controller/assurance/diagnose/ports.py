"""Findings about host ports themselves: those that were not up, and those with the wrong host."""

from collections.abc import Iterator

from ddcos.base.wording import counted, some
from ddcos.views.lldp import UNSURE_OF_NIC, LldpMatch
from ddcos_controller.assurance.diagnose.cases import Cases, Cause
from ddcos_controller.assurance.diagnose.evidence import Evidence, Total
from ddcos_controller.assurance.diagnose.scope import Scope
from ddcos_controller.telemetry.alarms import HOST_MISCABLED, HOST_PORT_DOWN, WRONG_TENANT
from ddcos_controller.telemetry.hosts import PORT_SHUT, HostWatch, PortState

_ENABLE = "enable it with 'ddcos port set {0} enabled=true', or keep its host out of the job"
_NOT_UP = {
    PortState.DOWN: ("It has no carrier.", None),
    PortState.UNUSED: ("It has never had carrier.", None),
    PortState.SHUT: ("It is shut on its box, though not by the intent.", _ENABLE),
    PortState.DISABLED: ("It is disabled.", _ENABLE),
}
_MISPLACED = {HOST_MISCABLED: Cause.WRONG_HOST, WRONG_TENANT: Cause.WRONG_TENANT}
_STATES = {HOST_PORT_DOWN: PortState.DOWN, PORT_SHUT: PortState.SHUT}


def find_port_faults(
    cases: Cases, scope: Scope, evidence: Evidence, hosts: HostWatch, until_now: bool
) -> None:
    for name, total in evidence.carrier_losses.items():
        if scope.has_port(name):
            times = counted(max(total.amounts.values()), "time")
            cases.add(Cause.LOST_CARRIER, name, total, f"It was enabled, and lost carrier {times}.")
    for record in evidence.records:
        if record.kind in _MISPLACED and any(map(scope.has_port, (record.resource, *record.affects))):
            what, _, fix = record.text.rpartition("; ")
            case = cases.add(_MISPLACED[record.kind], record.resource, record, f"{what}.")
            case.related = record.affects
            case.fix(fix)
        elif record.kind in _STATES and scope.has_port(record.resource):
            lost = record.kind == HOST_PORT_DOWN and (Cause.LOST_CARRIER, record.resource) in cases
            cases.add(Cause.LOST_CARRIER if lost else Cause.PORT_DOWN, record.resource, record)
            if not lost:
                _say_not_up(cases, record.resource, _STATES[record.kind], record.cleared_s is None)
    for name, planned in scope.ports.items():
        port = hosts.port(planned.endpoint)
        if port is None or port.state not in _NOT_UP or (Cause.LOST_CARRIER, name) in cases:
            continue
        # A port that never had carrier had none in any past window either.
        if (until_now or port.state is PortState.UNUSED) and (port.watched or name in scope.asked):
            cases.add(Cause.PORT_DOWN, name, Total(cases.until_s, cases.until_s)).ongoing = True
            _say_not_up(cases, name, port.state, True)


def _say_not_up(cases: Cases, port: str, state: PortState, still: bool) -> None:
    case, (text, fix) = cases[Cause.PORT_DOWN, port], _NOT_UP[state]
    text = text if still else text.replace(" has ", " had ").replace(" is ", " was ")
    case.evidence += [] if text in case.evidence else [text]
    if fix:
        case.fix(fix.format(port))


def port_doubts(scope: Scope, hosts: HostWatch, until_now: bool) -> Iterator[str]:
    """What keeps it unknown whether each port is up, with the right host on it."""
    ports = [(name, hosts.port(planned.endpoint), planned.host) for name, planned in scope.ports.items()]
    unknown = [name for name, port, _ in ports if port is None or port.state is PortState.UNKNOWN]
    if unknown and until_now:
        yield f"It is not known whether these host ports are up: {some(unknown)}."
    named = [(name, port) for name, port, host in ports if host and port and port.state is PortState.UP]
    if unheard := [name for name, port in named if port.judgement.verdict is LldpMatch.UNHEARD]:
        yield (
            f"It is not known which host is on {some(unheard)}: none has named itself by LLDP. Run lldpd"
            " there, or wait 30 s if the NCP's agent has just started."
        )
    if unsure := [name for name, port in named if port.judgement.verdict is LldpMatch.UNSURE]:
        yield f"The right server is on {some(unsure)}, but {UNSURE_OF_NIC}."
