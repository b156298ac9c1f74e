"""What a diagnosis has found so far: one case for each cause and resource."""

import enum
from dataclasses import dataclass, field

from ddcos_controller.assurance.diagnose.evidence import Total
from ddcos_controller.telemetry.history import AlarmRecord


class Cause(enum.StrEnum):
    """In the order in which findings are listed."""

    PACKET_LOSS = "packet-loss"
    CHIP_FAULT = "chip-fault"
    WRONG_HOST = "wrong-host"
    WRONG_TENANT = "wrong-tenant"
    LOST_CARRIER = "lost-carrier"
    PORT_DOWN = "port-down"
    NEXT_HOP_DOWN = "next-hop-down"
    BGP_DOWN = "bgp-down"
    PAUSING_NIC = "pausing-nic"
    WRONG_SPEED = "wrong-speed"
    WRONG_DSCP = "wrong-dscp"
    WRONG_MTU = "wrong-mtu"
    WRONG_SOURCE = "wrong-source"
    BIT_ERRORS = "bit-errors"
    LOST_CAPACITY = "lost-capacity"
    INCAST = "incast"
    DROPS = "drops"
    FAILING_OPTIC = "failing-optic"


@dataclass(slots=True)
class Case:
    cause: Cause
    resource: str
    first_s: float = float("inf")
    last_s: float = 0.0
    ongoing: bool = False
    evidence: list[str] = field(default_factory=list)
    related: list[str] = field(default_factory=list)
    host: str = ""
    fixes: list[str] = field(default_factory=list)
    """In place of the cause's usual one."""

    def fix(self, text: str) -> None:
        if text not in self.fixes:
            self.fixes.append(text)


class Cases(dict[tuple[Cause, str], Case]):
    def __init__(self, until_s: float) -> None:
        self.until_s = until_s

    def add(self, cause: Cause, resource: str, when: AlarmRecord | Total, *lines: str) -> Case:
        case = self.setdefault((cause, resource), Case(cause, resource))
        if isinstance(when, AlarmRecord):
            first_s, last_s = when.raised_s, when.cleared_s or self.until_s
            case.ongoing |= when.cleared_s is None
            case.host = when.host or case.host
        else:
            first_s, last_s = when.first_s, when.last_s
        case.first_s, case.last_s = min(case.first_s, first_s), max(case.last_s, last_s)
        case.evidence += [line for line in lines if line not in case.evidence]
        return case

    def in_order(self) -> list[Case]:
        order = list(Cause)
        return sorted(self.values(), key=lambda case: (order.index(case.cause), case.first_s))
