"""`/ddcos-qos:qos-state`: thresholds with their arithmetic, PFC counters, and VOQs."""

from functools import lru_cache

from ddcos.config import Selection, Tree
from ddcos.fabric.qos import lossless
from ddcos.fabric.qos.classes import QosSpec
from ddcos.fabric.qos.headroom import LinkParameters
from ddcos.platform.model import Platform
from ddcos.sdk.counters import ClassCounters, PortCounters, VoqCounters
from ddcos_agent.loop import Agent
from ddcos_agent.northbound.backend import CoreBackend
from ddcos_agent.northbound.readings import Readings
from ddcos_agent.northbound.state.trees import TreeCache, counted, keyed, present
from ddcos_agent.northbound.state.voqs import EgressNames, class_totals, egress_totals, worst_voqs

_VOQ_LEAVES = ("packets", "bytes", "depth_bytes", "watermark_bytes", "credit_bytes", "drops", "ecn_marks")


class QosState:
    def __init__(self, agent: Agent, readings: Readings, backend: CoreBackend) -> None:
        self._agent = agent
        self._readings = readings
        self._backend = backend
        self._reuse = TreeCache()

    async def __call__(self, wanted: Selection) -> Tree:
        state: dict[str, object] = {}
        if "thresholds" in wanted:
            state["thresholds"] = self._thresholds()
        if "counters" in wanted and (counters := await self._readings.counters()):
            ports = (self._reuse(item[0], item, _port_counters) for item in counters.ports.items())
            state["counters"] = present({"port": keyed(ports, "name")})
        if "voqs" in wanted and (counters := await self._readings.counters()) and counters.voqs:
            state["voqs"] = self._voqs(counters.voqs, wanted.child("voqs"))
        return present(state)

    def _thresholds(self) -> Tree | None:
        applied = self._backend.applied
        config, spec = applied.config, applied.qos
        if config is None or config.qos is None or spec is None:
            return None
        ports = (_port_figures(name, spec, applied.platform, wire) for name, wire in applied.wires.items())
        return present(
            {
                "cell-bytes": config.qos.cell_bytes,
                "headroom-pool-bytes": config.qos.headroom_pool_bytes,
                "headroom-used-bytes": sum(
                    p.headroom_bytes for port in config.ports.values() for p in port.pfc
                ),
                "port": keyed(ports, "name"),
            }
        )

    def _voqs(self, voqs: list[VoqCounters], wanted: Selection) -> Tree:
        names = EgressNames(self._agent.tables())

        def entry(system_port: int, voq: VoqCounters) -> dict[str, object]:
            box, port = names(system_port)
            return {"box": box, "port": port, **counted(voq, _VOQ_LEAVES)}

        state = {}
        if "class" in wanted:
            totals = class_totals(voqs, ()).items()
            state["class"] = keyed(({"index": n, **counted(voq, _VOQ_LEAVES)} for n, voq in totals), "index")
        if "egress" in wanted:
            state["egress"] = keyed((entry(*item) for item in egress_totals(voqs).items()), "box", "port")
        if "worst" in wanted:
            worst = (entry(voq.system_port, voq) | {"class": voq.traffic_class} for voq in worst_voqs(voqs))
            state["worst"] = keyed(worst, "box", "port", "class")
        return present(state)


@lru_cache(maxsize=256)  # more than a box has ports; each takes kilobytes
def _port_figures(name: str, spec: QosSpec, platform: Platform, wire: LinkParameters) -> Tree:
    figures = lossless.explain(spec, platform, wire)
    classes = []
    for each in spec.classes:
        own = (
            {"name": f.name, "value": f.value, "why": f.why} for f in figures if f.traffic_class == each.index
        )
        classes.append(
            {"index": each.index, "name": each.name, "lossless": each.lossless, "figure": keyed(own, "name")}
        )
    return {"name": name, "wire": str(wire), "class": keyed(classes, "index")}


def _port_counters(item: tuple[str, PortCounters]) -> Tree:
    name, port = item
    classes = ({"index": n, **counted(c, ClassCounters.__struct_fields__)} for n, c in port.classes.items())
    return present(
        {"name": name, **counted(port, ["roce_in_lossy_packets"]), "class": keyed(classes, "index")}
    )
