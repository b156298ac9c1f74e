"""The controller's own alarm logic, given what each agent would stream to it, with no gNMI between."""

from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING

from ddcos.sdk.chip import ChipUnavailable
from ddcos.sdk.counters import Counters
from ddcos.views.state import (
    UP,
    BoxAlarm,
    BoxState,
    DropCounter,
    LinkCounts,
    LinkReading,
    PortReading,
    TableReading,
)
from ddcos_agent.box_agent import BoxAgent
from ddcos_agent.core.views import LinkView
from ddcos_agent.northbound.state.chip import usage
from ddcos_controller.telemetry.alarms import DRAINED, Alarm
from ddcos_controller.telemetry.assessor import Assessor
from ddcos_controller.telemetry.collector import SampleRate, StreamState, Watched
from ddcos_controller.telemetry.hosts import PORT_SHUT
from ddcos_controller.telemetry.view import FabricView, Wiring

if TYPE_CHECKING:
    from ddcos_lab.chaos.world import ChaosFabric


class Monitoring:
    """A controller that has just started. Ask it for `alarms` once in each of the pace's samples."""

    def __init__(self, world: "ChaosFabric", pace: SampleRate) -> None:
        self._world = world
        self._pace = pace
        self._wiring = Wiring(world.fabric)
        self._assessor = Assessor()
        self._boxes = {name: Watched(name) for name in world.fabric.boxes}
        self._links: dict[str, list[LinkView]] = {}
        self._cabled: dict[str, list[int]] = {name: [] for name in self._boxes}
        for end in chain.from_iterable(world.links):
            self._cabled[end.box].append(end.link)

    async def alarms(self) -> list[Alarm]:
        now_s = self._world.now
        for box in self._boxes.values():
            if touched := await self._read(box):
                self._assessor.hear(box, touched, now_s)
        view = FabricView(self._wiring, self._boxes)
        self._assessor.count(view, self._pace, now_s)
        found = self._assessor.alarms(view, self._pace, now_s, {})
        return [alarm for alarm in found if alarm.kind not in (DRAINED, PORT_SHUT)]  # those are history only

    async def _read(self, box: Watched) -> set[str]:
        """Returns what has changed, as the collector would."""
        agent = self._world.running.get(box.name)
        contact = StreamState.LIVE if agent else StreamState.STALE
        touched = set() if contact is box.contact else {"contact"}
        box.contact = contact
        if agent is None:
            return touched
        state, counters = box.state, Counters()
        with suppress(ChipUnavailable):
            counters = await self._world.hardware[box.name].counters()
        state.about.box = box.name
        if (repairs := agent.counters().audit_repairs) != state.about.audit_repairs:
            state.about.audit_repairs = repairs
            touched.add("about")
        tables = _tables(agent, counters)
        if (views := list(map(agent.link, filter(agent.knows, self._cabled[box.name])))) != self._links.get(
            box.name
        ):
            self._links[box.name] = views
            tables.links = {agent.layout.name(view.link): self._link(view) for view in views}
        else:
            tables.links = state.links
        for name in ("links", "alarms", "ports", "link_counts", "drops", "usage"):
            if getattr(tables, name) != getattr(state, name):
                setattr(state, name, getattr(tables, name))
                touched.add(name)
        return touched

    def _link(self, view: LinkView) -> LinkReading:
        link = LinkReading(view.state, view.reason, carrier=view.carrier)
        ids = self._world.fabric.ids
        if seen := view.seen:
            link.peer_box, link.peer_port = (
                ids.box_name(seen.switch_id),
                ids.port_name(seen.switch_id, seen.link),
            )
        if far := view.expected:
            link.expected_box, link.expected_port = (
                ids.box_name(far.switch_id),
                ids.port_name(far.switch_id, far.link),
            )
        return link


def _tables(agent: BoxAgent, counters: Counters) -> BoxState:
    state = BoxState()
    for alarm in agent.alarms():
        far_end = alarm.far_box or "", alarm.far_port or ""
        state.alarms[str(alarm.kind), alarm.resource] = BoxAlarm(alarm.text, *far_end)
    for name, port in agent.config.ports.items() if agent.config else ():
        admin, oper = (UP if up else "down" for up in (port.enabled, agent.first.port_up(name)))
        state.ports[name] = PortReading(admin, oper, port.speed_gbps * 10**9)
    for link, cells in counters.links.items():
        state.link_counts[agent.layout.name(link)] = LinkCounts(
            cells.in_cells, cells.out_cells, crc_errors=cells.crc_errors
        )
    state.drops.update((reason, DropCounter(count)) for reason, count in counters.drops.items())
    for each in usage(agent.first.tables(), agent.description.limits):
        state.usage[each.name] = TableReading(each.used, each.limit)
    return state
