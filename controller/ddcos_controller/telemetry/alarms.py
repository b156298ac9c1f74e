"""The kinds of alarm, and those that follow from a box's silence or from its difference from the intent."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ddcos.allocated import is_job
from ddcos.base.wording import some
from ddcos.views.state import UP
from ddcos_controller.telemetry.collector import StreamState
from ddcos_controller.telemetry.host_list import host_list
from ddcos_controller.telemetry.view import FabricView

BOX_DOWN = "box-down"
BOX_UNREACHABLE = "box-unreachable"
BOX_MISSING = "box-missing"
BOX_BLANK = "box-blank"
BOX_ISOLATED = "box-isolated"
MANAGEMENT_DOWN = "management-down"
WRONG_SPEED = "wrong-speed"
WRONG_TENANT = "wrong-tenant"
LOW_CAPACITY = "low-capacity"
HOST_PORT_DOWN = "host-port-down"
BGP_DOWN = "bgp-down"
HOST_MISCABLED = "host-miscabled"
MISCABLED = "miscabled"
LINK_ERRORS = "link-errors"
CELLS_LOST = "cells-lost"
OPTIC_DEGRADING = "optic-degrading"
PACKET_LOSS = "packet-loss"
TABLE_DAMAGED = "table-damaged"
STORE_FAILING = "store-failing"
CERTIFICATE_EXPIRING = "certificate-expiring"
CLOCK_OFF = "clock-off"
DRAINED = "drained"
"""Not an alarm: it is kept in the history only, to explain lost capacity."""

Key = tuple[str, str]
"""Kind and resource."""


@dataclass(slots=True)
class Alarm:
    kind: str
    resource: str
    text: str
    affects: list[str] = field(default_factory=list)
    """The other end of a cable, or the boxes that share this alarm."""
    grouped: list[Key] = field(default_factory=list)
    """The alarms that this one stands for."""
    host: str = ""
    waited_s: float = 0.0
    """How long it was held back after its first report."""

    @property
    def key(self) -> Key:
        return self.kind, self.resource


def failed_boxes(view: FabricView) -> Iterator[Alarm]:
    for name in view.names:
        box = view.boxes.get(name)
        if box is None:
            yield Alarm(
                BOX_MISSING, name, f"{name} is in the intent but not in the inventory; add or provision it"
            )
        elif box.live and view.plan and not box.state.about.box:
            yield Alarm(BOX_BLANK, name, f"{name} has no configuration yet")
        elif box.contact is StreamState.STALE:
            links = list(view.far_links(name))
            if links and not any(link.carrier for link in links):
                why = f"no answer, and its {len(links):,} links are dark; check its power"
                yield box_down(view, name, f"is down: {why}")
            elif links and all(link.state in ("down", "unidentified", "silent") for link in links):
                why = "no answer, and no link in service; it is starting or blank, or its agent is gone"
                yield box_down(view, name, f"is down: {why}")
            else:
                up = sum(link.state == UP for link in links)
                still = f"; its neighbours still use {up} of its links" if up else ""
                yield Alarm(BOX_UNREACHABLE, name, f"{name} does not answer{still} ({box.reason})")


def box_down(view: FabricView, name: str, what: str) -> Alarm:
    hosts = host_list(port.host for port in view.plan.host_ports(name).values()) if view.plan else ""
    return Alarm(BOX_DOWN, name, f"{name} {what}{hosts and f'. Cut off: {hosts}'}", host=hosts)


def wrong_speeds(view: FabricView, placed: Mapping[str, int]) -> Iterator[Alarm]:
    """Ports that differ from the intent, on boxes that hold the revision that `placed` gives them."""
    for name, state in view.witnesses.items():
        if view.plan and state.ports and state.about.revision == placed.get(name):
            for port, planned in view.plan.host_ports(name).items():
                actual = state.ports.get(port)
                if actual and actual.speed and actual.speed_gbps != planned.speed_gbps:
                    text = f"{planned.endpoint} runs at {actual.speed_gbps}G, not {planned.speed_gbps}G"
                    yield Alarm(
                        WRONG_SPEED,
                        str(planned.endpoint),
                        f"{text} as the intent says",
                        host=planned.host or "",
                    )


def wrong_tenants(view: FabricView, placed: Mapping[str, int]) -> Iterator[Alarm]:
    """One for each box. A box that is behind its revision is left out, but not one that is ahead.

    Jobs' tenants follow no revision, so `scheduling` watches those.
    """
    for name, state in view.live.items():
        if not view.plan or not state.ports or name not in placed or state.about.revision < placed[name]:
            continue
        wrong = [
            (planned, actual.tenant)
            for port, planned in view.plan.host_ports(name).items()
            if (actual := state.ports.get(port))
            and actual.tenant != (planned.tenant or "")
            and not (is_job(actual.tenant) or is_job(planned.tenant))
        ]
        if wrong:
            ports = [f"{p.name} ({tenant or 'default'}, not {p.tenant or 'default'})" for p, tenant in wrong]
            text = f"{name} has ports in another tenant than the intent's: {some(ports)}; run 'ddcos drift'"
            ends, hosts = [str(p.endpoint) for p, _ in wrong], host_list(p.host for p, _ in wrong)
            yield Alarm(WRONG_TENANT, name, text, ends, host=hosts)
