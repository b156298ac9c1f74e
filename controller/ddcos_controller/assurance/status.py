"""The fabric's health on one screen, from memory alone."""

import time
from collections import Counter
from collections.abc import Callable
from itertools import islice

from pydantic import BaseModel, Field

from ddcos.base.durations import date
from ddcos.platform.ids import Role
from ddcos.views.rows import AlarmRow
from ddcos.views.state import UP
from ddcos_controller.rollout.outcome import RolloutStatus
from ddcos_controller.telemetry.history import AlarmRecord
from ddcos_controller.telemetry.hosts import PortState
from ddcos_controller.telemetry.service import Telemetry

CHEAP_S = 0.02
REUSE_FACTOR = 5
MOST_PORTS = 200


class Weakest(BaseModel):
    box: str
    ratio: float = Field(description="The share of its fabric links that is in service.")


class PortOut(BaseModel):
    box: str
    port: str
    host: str | None
    state: str = Field(description="`down`, or `shut` on its box though not by the intent.")


class Status(BaseModel):
    name: str | None
    revision: int = Field(description="0 before the first intent.")
    boxes_up: int = Field(description="Boxes whose telemetry is arriving.")
    boxes_total: int
    links_up: int = Field(description="Fabric links in service. An 800G cable has eight.")
    links_total: int
    links_out: dict[str, int] = Field(
        description="The other links, by state. `unknown` is neither up nor down."
    )
    cables_up: int = Field(description="Fabric cables with all their links in service.")
    cables_total: int
    cables_out: dict[str, int] = Field(description="The others, by state; `degraded` if some links work.")
    chips_up: int = Field(description="Chips that their boxes are known to reach.")
    chips_total: int
    ports_up: int = Field(description="Host ports with carrier, on boxes that are up.")
    ports_total: int
    ports_out: dict[str, int] = Field(
        description="The other host ports, by state: `down`, `shut`, `disabled`, `unused` or `unknown`."
    )
    down_ports: list[PortOut] = Field(description=f"The first {MOST_PORTS} of those that are down or shut.")
    weakest_ncp: Weakest | None = Field(description="Among those whose links are all known.")
    drained: list[str]
    streaming: bool = Field(description="False while a large fabric awaits its first revision.")
    stale: list[str] = Field(description="Boxes of which nothing current is known.")
    software: dict[str, int] = Field(description="How many boxes run each version.")
    rollout: RolloutStatus
    behind: dict[str, int] = Field(
        description="Boxes that do not hold the revision due to them, with theirs."
    )
    on_pending: int = Field(description="Boxes that hold the pending revision.")
    alarms: list[AlarmRow]
    unconfirmed: list[str] = Field(
        default=[], description="Links whose alarm waits, since only one end has reported their fault."
    )
    jobs: int = Field(default=0, description="Allocations in force.")
    jobs_isolated: int = 0
    jobs_touched: list[str] = Field(default=[], description="Those that an alarm touches.")


def alarm_row(record: AlarmRecord) -> AlarmRow:
    return AlarmRow(
        kind=record.kind,
        resource=record.resource,
        text=record.text,
        affects=record.affects,
        grouped=record.grouped,
        raised=date(record.raised_s),
        cleared=None if record.cleared_s is None else date(record.cleared_s),
        host=record.host or None,
        under=record.under or None,
    )


class RecentStatus:
    """Gives the last status again for a few times what it cost, so that polling cannot starve the streams."""

    def __init__(self) -> None:
        self._status: Status | None = None
        self._good_until = 0.0

    def get(self, compute: Callable[[], Status]) -> Status:
        if self._status is None or time.monotonic() >= self._good_until:
            began_s = time.thread_time()
            self._status = compute()
            cost_s = time.thread_time() - began_s
            self._good_until = time.monotonic() + REUSE_FACTOR * cost_s if cost_s > CHEAP_S else 0
        return self._status


def status(telemetry: Telemetry, rollout: RolloutStatus, placed: dict[str, int]) -> Status:
    """`placed` gives the last decided revision that changed each box."""
    view, plan = telemetry.view, telemetry.view.plan
    ncps = (name for name in view.capacity if name.startswith(Role.NCP))
    weakest, ports = min(ncps, key=view.capacity.__getitem__, default=None), telemetry.hosts.counts()
    down = (port for port in telemetry.hosts.troubled() if port.state is not PortState.UP)
    held = {name: state.about.revision for name, state in view.live.items()}
    behind = rollout.lagging | {name: number for name, number in held.items() if number < placed.get(name, 0)}
    return Status(
        name=plan.name if plan else None,
        revision=rollout.revision,
        boxes_up=len(view.live),
        boxes_total=len(view.names),
        links_up=view.links_up,
        links_total=view.links_total,
        links_out=Counter(outage.state for outage in view.outages.values()),
        cables_up=view.cables[UP],
        cables_total=sum(view.cables.values()),
        cables_out={state: count for state, count in view.cables.items() if state != UP},
        chips_up=view.chips_up,
        chips_total=len(plan.topology.chips) if plan else len(view.names),
        ports_up=ports.pop(PortState.UP, 0),
        ports_total=plan.host_port_count if plan else 0,
        ports_out={str(state): count for state, count in ports.items()},
        down_ports=[
            PortOut(box=port.end.box, port=port.end.port, host=port.host or None, state=port.state)
            for port in islice(down, MOST_PORTS)
        ],
        weakest_ncp=Weakest(box=weakest, ratio=round(view.capacity[weakest], 4)) if weakest else None,
        drained=sorted([*plan.drained_boxes, *view.shortest(plan.drained_links)]) if plan else [],
        streaming=telemetry.collector.streaming,
        stale=[name for name in view.names if name not in view.live],
        software=Counter(state.about.os_release for state in view.live.values()),
        rollout=rollout,
        behind=behind,
        on_pending=list(held.values()).count(rollout.pending.revision) if rollout.pending else 0,
        alarms=[alarm_row(record) for record in telemetry.alarms()],
        unconfirmed=[alarm.resource for alarm, _ in telemetry.unconfirmed()],
    )
