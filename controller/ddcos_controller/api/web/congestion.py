"""The host ports that were congested in the last few samples, worst first."""

from collections import defaultdict
from collections.abc import Iterable

from pydantic import BaseModel, Field

from ddcos.fabric.intent.selectors import Endpoint
from ddcos_controller.telemetry.collector import SampleRate
from ddcos_controller.telemetry.symptoms import Metric, Window
from ddcos_controller.telemetry.view import FabricView

MOST_PORTS = 50
_SHORTEST_WINDOW_S = 10.0


class CongestedPort(BaseModel):
    port: str = Field(description="An endpoint.")
    host: str | None = None
    peak_bytes: int = Field(default=0, description="The highest watermark of any VOQ for this port.")
    ingress_ncps: int = Field(default=0, description="How many NCPs had a congested VOQ for it.")
    ecn_marks: int = 0
    drops: int = Field(default=0, description="By its VOQs, or by the PFC watchdog.")
    paused_s: float = Field(default=0, description="How long its host paused its most paused class.")


class Congestion(BaseModel):
    window_s: float = Field(description="How far back the figures reach.")
    total: int = Field(description=f"How many ports were congested; at most {MOST_PORTS} are listed.")
    ports: list[CongestedPort]


def window_s(pace: SampleRate) -> float:
    """Long enough to hold two samples of every queue, so that a port does not blink."""
    return max(_SHORTEST_WINDOW_S, 3 * pace.queues_s)


def congestion(view: FabricView, windows: Iterable[Window], span_s: float) -> Congestion:
    amounts: defaultdict[str, defaultdict[Metric, int]] = defaultdict(lambda: defaultdict(int))
    ingress: defaultdict[str, set[str]] = defaultdict(set)
    for window in windows:
        # What a box counted during a long silence may be from any part of it.
        for port, sign, amount in window.symptoms if window.ended_s - window.began_s <= span_s else ():
            if sign is Metric.QUEUED_BYTES:
                amounts[port][sign] = max(amounts[port][sign], amount)
                ingress[port].add(window.box)
            elif sign in (Metric.ECN_MARKS, Metric.VOQ_DROPS, Metric.STORM_DROPS, Metric.PAUSED_NS):
                amounts[port][sign] += amount
    ports = [
        CongestedPort(
            port=port,
            peak_bytes=of[Metric.QUEUED_BYTES],
            ingress_ncps=len(ingress[port]),
            ecn_marks=of[Metric.ECN_MARKS],
            drops=of[Metric.VOQ_DROPS] + of[Metric.STORM_DROPS],
            paused_s=min(span_s, of[Metric.PAUSED_NS] / 1e9),
        )
        for port, of in amounts.items()
    ]
    ports.sort(key=lambda row: (-row.drops, -round(row.paused_s), -row.peak_bytes, row.port))
    for row in ports[:MOST_PORTS]:
        row.host = view.host_name(Endpoint.parse(row.port))
    return Congestion(window_s=span_s, total=len(ports), ports=ports[:MOST_PORTS])
