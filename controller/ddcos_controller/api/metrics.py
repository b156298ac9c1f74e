"""The controller's Prometheus metrics: the fabric as a whole, and this replica. Each box serves its own."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import BaseModel

from ddcos.base.hostnames import Hostnames
from ddcos.platform.ids import Role, Slot
from ddcos_controller.inventory import InventoryEntry, in_order
from ddcos_controller.rollout.outcome import RolloutStatus
from ddcos_controller.telemetry.hosts import PortState
from ddcos_controller.telemetry.service import Telemetry


class Target(BaseModel):
    """One entry of Prometheus's HTTP service discovery."""

    targets: list[str]
    labels: dict[str, str]


def box_labels(name: str) -> dict[str, str]:
    """`pod` would collide with Kubernetes's label."""
    slot = Slot.parse(name)
    if slot is None:
        return {"box": name, "role": "", "fabric_pod": "", "plane": ""}
    plane = {Role.NCP: "", Role.NCF: str(slot.number), Role.SPINE: str(slot.group)}[slot.role]
    pod = "" if slot.role is Role.SPINE else str(slot.group)
    return {"box": name, "role": str(slot.role), "fabric_pod": pod, "plane": plane}


def targets(boxes: Mapping[str, InventoryEntry]) -> list[Target]:
    """Dead boxes too, so that their `up` is 0 rather than absent."""
    found = []
    for name in in_order(boxes):
        host = f"[{boxes[name].host}]" if ":" in boxes[name].host else boxes[name].host
        labels = {label: value for label, value in box_labels(name).items() if value}
        found.append(Target(targets=[f"{host}:{boxes[name].metrics_port}"], labels=labels))
    return found


def _gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"ddcos_{name}", about, value)


def _gauges(name: str, about: str, labels: str, rows: Iterable[tuple[Iterable[str], float]]) -> Metric:
    family = GaugeMetricFamily(f"ddcos_{name}", about, labels=labels.split())
    for values, value in rows:
        family.add_metric(list(values), value)
    return family


def _host(names: str) -> dict[str, str]:
    """The labels for a NIC, a server or a list of them."""
    nic = names.partition(":")[2].partition(",")[0]
    labels = {"host": names.replace(f":{nic}", "") if nic else names, "nic": nic}
    return {label: value for label, value in labels.items() if value}


class Metrics(Collector):
    def __init__(self, telemetry: Telemetry, rollout: RolloutStatus, leads: bool, store_works: bool) -> None:
        self._rollout = rollout
        self._leads = leads
        self._store_works = store_works
        self._telemetry = telemetry
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """Every series about a box also gets its `hostname`, and an alarm `where` it is, by that name."""
        plan = self._telemetry.view.plan
        names = plan.hostnames if plan else Hostnames({})
        for family in self._families():
            for labels in (sample.labels for sample in family.samples):
                if hostname := names.of_resource(labels.get("box") or labels.get("resource", "")):
                    labels["hostname"] = hostname
                if family.name == "ddcos_alarm_active":
                    labels["where"] = names.in_text(labels["resource"])
            yield family

    def _families(self) -> Iterator[Metric]:
        yield from self._fabric()
        yield from self._replica()
        for source in self._telemetry.metric_sources:
            yield from source()

    def _fabric(self) -> Iterator[Metric]:
        view, alarms = self._telemetry.view, self._telemetry.alarms()
        plan, labels = view.plan, {name: box_labels(name).values() for name in view.names}
        per_box = "box role fabric_pod plane"
        yield _gauges("fabric_info", "The fabric's name.", "fabric", [([plan.name], 1)] if plan else [])
        live = ((values, name in view.live) for name, values in labels.items())
        yield _gauges("box_up", "Whether a box's telemetry is arriving.", per_box, live)
        capacity = ((labels[name], ratio) for name, ratio in view.capacity.items())
        yield _gauges(
            "box_capacity_ratio", "The share of a box's fabric links in service.", per_box, capacity
        )
        links = {"up": view.links_up, **Counter(outage.state for outage in view.outages.values())}
        for noun, states in (("cables", view.cables), ("links", links)):
            rows = (([state], count) for state, count in states.items())
            yield _gauges(f"fabric_{noun}", f"Planned {noun} by state.", "state", rows)
            yield _gauge(f"fabric_{noun}_planned", f"{noun.title()} in the intent.", sum(states.values()))
        yield _gauge("fabric_chips_up", "Chips that their boxes are known to reach.", view.chips_up)
        yield _gauge("fabric_chips_planned", "Chips in the intent.", len(plan.topology.chips) if plan else 0)
        yield from self._host_ports()
        yield _gauge("host_ports_planned", "Host ports in the intent.", plan.host_port_count if plan else 0)
        if plan:
            floor = plan.intent.topology.min_capacity
            yield _gauge(
                "fabric_min_capacity_ratio", "The intent's floor for a box's links in service.", floor
            )
            yield _gauge(
                "fabric_speedup_ratio", "An NCP's planned fabric bandwidth over its hosts'.", plan.speedup
            )
        yield _gauge("alarms", "Active alarms, grouped by root.", len(alarms))
        active = GaugeMetricFamily("ddcos_alarm_active", "An active alarm, grouped by root.")
        for alarm in alarms:
            active.add_sample(
                active.name, {"kind": alarm.kind, "resource": alarm.resource, **_host(alarm.host)}, 1
            )
        yield active

    def _host_ports(self) -> Iterator[Metric]:
        hosts = self._telemetry.hosts
        counts = hosts.counts()
        yield _gauge("host_ports_up", "Host ports with carrier, on boxes that are up.", counts[PortState.UP])
        yield _gauges(
            "host_ports", "Planned host ports by state.", "state", (([s], counts[s]) for s in PortState)
        )
        up = GaugeMetricFamily(
            "ddcos_host_port_up", "Whether a watched host port has carrier; absent if unknown."
        )
        for port in hosts.watched():
            if port.state is not PortState.UNKNOWN:
                labels = {"box": port.end.box, "port": port.end.port, **_host(port.host)}
                up.add_sample(up.name, labels, port.state is PortState.UP)
        yield up

    def _replica(self) -> Iterator[Metric]:
        rollout, collector = self._rollout, self._telemetry.collector
        yield _gauge("intent_revision", "The current revision; 0 before the first.", rollout.revision)
        yield _gauge(
            "rollout_pending", "Whether a revision awaits confirmation.", rollout.pending is not None
        )
        yield _gauge("rollout_lagging_boxes", "Boxes that have yet to catch up.", len(rollout.lagging))
        yield _gauge("controller_leader", "Whether this replica leads.", self._leads)
        yield _gauge("controller_store_up", "Whether this replica reaches its store.", self._store_works)
        interval_s = collector.pace.counters_s
        yield _gauge("collector_sample_interval_seconds", "How often counters are sampled.", interval_s)
        yield CounterMetricFamily(
            "ddcos_collector_leaves", "Leaf updates received over gNMI.", collector.leaves
        )
        yield CounterMetricFamily("ddcos_collector_breaks", "gNMI streams that broke.", collector.breaks)
