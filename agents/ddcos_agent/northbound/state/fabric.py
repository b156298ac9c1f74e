"""`/ddcos-fabric:fabric-state`: links, reachability and the directory."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping

from ddcos.base.wording import spans
from ddcos.config import Selection, Tree
from ddcos.platform.ids import IdPlan
from ddcos.platform.port_names import FabricLayout
from ddcos.sdk.counters import LinkCounters
from ddcos.sdk.events import LinkPeer
from ddcos.sdk.tables import LinkSet
from ddcos_agent.box_agent import BoxAgent
from ddcos_agent.core.views import LinkView, PeerView
from ddcos_agent.loop import Agent
from ddcos_agent.northbound.readings import Readings
from ddcos_agent.northbound.state.trees import TreeCache, WallClock, counted, keyed, present

_COUNTS = ("messages_sent", "messages_received", "table_writes", "write_failures", "audits", "audit_repairs")


class FabricState:
    def __init__(self, agent: BoxAgent, readings: Readings, clock: WallClock) -> None:
        self._agent = agent
        self._readings = readings
        self._clock = clock
        self._reuse = TreeCache()
        self._run_id = secrets.token_hex(8)

    async def __call__(self, wanted: Selection) -> Tree:
        agent, config = self._agent, self._agent.config
        state: dict[str, object] = {"run-id": self._run_id, "busy": agent.busy}
        if config:
            state |= {"box": config.slot.name, "role": str(config.slot.role), "switch-id": config.switch_id}
        if "chips" in wanted:
            chips = (_chip(number, each) for number, each in enumerate(agent.chips, 1))
            state["chips"] = {"chip": keyed(chips, "number")}
        if "links" in wanted:
            state["links"] = self._links(config.plan if config else None)
        if "link-history" in wanted:
            state["link-history"] = self._history(wanted.child("link-history").child("link"))
        if "link-counters" in wanted and (counters := await self._readings.counters()):
            links = (
                self._reuse(("counters", item[0]), item, self._counters) for item in counters.links.items()
            )
            state["link-counters"] = present({"link": keyed(links, "port")})
        if "reachability" in wanted and config and (reachability := agent.reachability()):
            source = config.plan, agent.layout, dict(reachability)
            state["reachability"] = self._reuse("spray", source, _reachability)
        if "directory" in wanted:
            state["directory"] = present({"peer": keyed(map(_peer, agent.first.peers()), "box")})
        if "failing-writes" in wanted:
            state["failing-writes"] = present({"write": keyed(self._failing_writes(), "table", "entry")})
        if "statistics" in wanted:
            own = agent.counters()
            refused = ({"reason": reason, "count": count} for reason, count in own.refusals.items())
            state["statistics"] = present({**counted(own, _COUNTS), "refused": keyed(refused, "reason")})
        return present(state)

    def _links(self, plan: IdPlan | None) -> Tree:
        links = (self._reuse(view.link, (view, plan), self._link) for view in self._agent.links())
        return present({"link": keyed(links, "port")})

    def _link(self, source: tuple[LinkView, IdPlan | None]) -> Tree:
        view, plan = source
        layout = self._agent.layout
        link: dict[str, object] = {
            "port": layout.name(view.link),
            "state": view.state.value,
            "reason": view.reason,
            "since": self._clock.date(view.since_s),
            "carrier": view.carrier,
        }
        if layout.chips > 1:
            link["chip"] = layout.on_chip(view.link)[0]
        if seen := view.seen:
            link["peer-box"], link["peer-port"] = far = _far_end(seen, plan, layout)
        if wanted := view.expected:
            link["expected-box"], link["expected-port"] = (
                far if wanted == seen else _far_end(wanted, plan, layout)
            )
        if seen:
            link["peer-link"], link["peer-switch-id"] = None if far[1] else seen.link, seen.switch_id
        return present(link)

    def _history(self, wanted: Selection) -> Tree:
        links = []
        for view in self._agent.links():
            port = self._agent.layout.name(view.link)
            if view.history and wanted.entry((port,)):
                transitions = (
                    {"index": n, "time": self._clock.date(t.at_s), "state": str(t.state), "reason": t.reason}
                    for n, t in enumerate(view.history, 1)
                )
                links.append({"port": port, "transition": keyed(map(present, transitions), "index")})
        return present({"link": keyed(links, "port")})

    def _counters(self, item: tuple[int, LinkCounters]) -> Tree:
        link, counters = item
        return {"port": self._agent.layout.name(link), **counted(counters, LinkCounters.__struct_fields__)}

    def _failing_writes(self) -> Iterable[Tree]:
        for write in self._agent.failing_writes():
            yield {
                "table": str(write.table),
                "entry": write.entry,
                "cause": str(write.failure.cause),
                "detail": write.failure.detail,
                "attempts": write.attempts,
            }


def link_status(view: LinkView, layout: FabricLayout) -> Tree:
    return present({"port": layout.name(view.link), "state": str(view.state), "reason": view.reason})


def _chip(number: int, agent: Agent) -> Tree:
    return present(
        {"number": number, "switch-id": agent.config and agent.config.switch_id, "reachable": not agent.lost}
    )


def _far_end(peer: LinkPeer, plan: IdPlan | None, own: FabricLayout) -> tuple[str | None, str | None]:
    """Without a plan a box cannot tell which lane of a cage the far chip's number stands for."""
    if plan:
        return plan.box_name(peer.switch_id), plan.port_name(peer.switch_id, peer.link)
    return None, own.name(peer.link) if own.links_per_cage == 1 else None


def _peer(peer: PeerView) -> Tree:
    sizes = counted(peer, ("sequence", "system_ports", "neighbors", "routes"))
    return {"box": peer.box, "state": str(peer.state), **sizes}


def _reachability(source: tuple[IdPlan, FabricLayout, Mapping[int, LinkSet]]) -> Tree:
    plan, layout, reachability = source
    destinations: dict[LinkSet, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for switch_id, links in sorted(reachability.items()):
        if slot := plan.slot(switch_id):
            destinations[links][slot.group].append(slot.number)
    spray_sets = (
        {
            "ports": layout.text(links),
            "links": links.bit_count(),
            "destinations": " ".join(f"ncp-{pod}-{spans(numbers)}" for pod, numbers in pods.items()),
        }
        for links, pods in destinations.items()
    )
    return present({"destinations": len(reachability), "spray-set": keyed(spray_sets, "ports")})
