"""`/ddcos-fabric:fabric-state`: links, reachability and the directory."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping

from ddcos.base.masks import members
from ddcos.base.wording import spans
from ddcos.config import Selection, Tree
from ddcos.platform.ids import IdPlan
from ddcos.platform.port_names import fabric_port_name
from ddcos.sdk.counters import LinkCounters
from ddcos.sdk.tables import LinkSet
from ddcos_agent.core.views import LinkView, PeerView
from ddcos_agent.loop import Agent
from ddcos_agent.northbound.readings import Readings
from ddcos_agent.northbound.state.trees import TreeCache, WallClock, counted, keyed, present

_COUNTS = ("messages_sent", "messages_received", "table_writes", "write_failures", "audits", "audit_repairs")


class FabricState:
    def __init__(self, agent: Agent, readings: Readings, clock: WallClock) -> None:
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
        if "links" in wanted:
            state["links"] = self._links(config.plan if config else None)
        if "link-history" in wanted:
            state["link-history"] = self._history(wanted.child("link-history").child("link"))
        if "link-counters" in wanted and (counters := await self._readings.counters()):
            links = (self._reuse(("counters", item[0]), item, _counters) for item in counters.links.items())
            state["link-counters"] = present({"link": keyed(links, "port")})
        if "reachability" in wanted and config and (reachability := agent.reachability()):
            state["reachability"] = self._reuse("spray", (config.plan, dict(reachability)), _reachability)
        if "directory" in wanted:
            state["directory"] = present({"peer": keyed(map(_peer, agent.peers()), "box")})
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
        link = {**link_status(view), "since": self._clock.date(view.since_s), "carrier": view.carrier}
        for end, peer in (("peer", view.seen), ("expected", view.expected)):
            if peer:
                link[f"{end}-box"] = plan.box_name(peer.switch_id) if plan else None
                link[f"{end}-port"] = fabric_port_name(peer.link)
        return present({**link, "peer-switch-id": view.seen.switch_id if view.seen else None})

    def _history(self, wanted: Selection) -> Tree:
        links = []
        for view in self._agent.links():
            port = fabric_port_name(view.link)
            if view.history and wanted.entry((port,)):
                transitions = (
                    {"index": n, "time": self._clock.date(t.at_s), "state": str(t.state), "reason": t.reason}
                    for n, t in enumerate(view.history, 1)
                )
                links.append({"port": port, "transition": keyed(map(present, transitions), "index")})
        return present({"link": keyed(links, "port")})

    def _failing_writes(self) -> Iterable[Tree]:
        for write in self._agent.failing_writes():
            yield {
                "table": str(write.table),
                "entry": write.entry,
                "cause": str(write.failure.cause),
                "detail": write.failure.detail,
                "attempts": write.attempts,
            }


def link_status(view: LinkView) -> Tree:
    return present({"port": fabric_port_name(view.link), "state": str(view.state), "reason": view.reason})


def _counters(item: tuple[int, LinkCounters]) -> Tree:
    link, counters = item
    return {"port": fabric_port_name(link), **counted(counters, LinkCounters.__struct_fields__)}


def _peer(peer: PeerView) -> Tree:
    sizes = counted(peer, ("sequence", "system_ports", "neighbors", "routes"))
    return {"box": peer.box, "state": str(peer.state), **sizes}


def _reachability(source: tuple[IdPlan, Mapping[int, LinkSet]]) -> Tree:
    plan, reachability = source
    destinations: dict[LinkSet, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for switch_id, links in sorted(reachability.items()):
        if slot := plan.slot(switch_id):
            destinations[links][slot.group].append(slot.number)
    spray_sets = (
        {
            "ports": "fab" + spans(link + 1 for link in members(links)),
            "links": links.bit_count(),
            "destinations": " ".join(f"ncp-{pod}-{spans(numbers)}" for pod, numbers in pods.items()),
        }
        for links, pods in destinations.items()
    )
    return present({"destinations": len(reachability), "spray-set": keyed(spray_sets, "ports")})
