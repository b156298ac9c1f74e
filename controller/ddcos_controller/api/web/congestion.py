"""The host ports that were congested in the last few samples, worst first."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable

from pydantic import BaseModel, Field

from ddcos.base.wording import natural
from ddcos.fabric.intent.selectors import Endpoint
from ddcos_controller.telemetry.collector import SampleRate
from ddcos_controller.telemetry.symptoms import Metric, Window
from ddcos_controller.telemetry.view import FabricView

MOST_PORTS = 50
MOST_SENDERS = 16
_SHORTEST_WINDOW_S = 10.0


class SendingNcp(BaseModel):
    box: str
    peak_bytes: int = Field(description="Of its VOQs for the port.")
    held_back: list[str] = Field(
        description="The hosts that it paused meanwhile. A VOQ does not say whose packets it has."
    )


class CongestedPort(BaseModel):
    port: str = Field(description="An endpoint.")
    host: str | None = None
    peak_bytes: int = Field(default=0, description="The highest watermark of any VOQ for this port.")
    ingress_ncps: int = Field(default=0, description="How many NCPs had a congested VOQ for it.")
    ecn_marks: int = 0
    drops: int = Field(default=0, description="By its VOQs, or by the PFC watchdog.")
    paused_s: float = Field(default=0, description="How long its host paused its most paused class.")
    senders: list[SendingNcp] = Field(default=[], description=f"The {MOST_SENDERS} NCPs that queued most.")


class Congestion(BaseModel):
    window_s: float = Field(description="How far back the figures reach.")
    total: int = Field(description=f"How many ports were congested; at most {MOST_PORTS} are listed.")
    ports: list[CongestedPort]


def window_s(pace: SampleRate) -> float:
    """Long enough to hold two samples of every queue, so that a port does not blink."""
    return max(_SHORTEST_WINDOW_S, 3 * pace.queues_s)


def congestion(
    view: FabricView, windows: Iterable[Window], span_s: float, only: Container[str] | None = None
) -> Congestion:
    amounts: defaultdict[str, defaultdict[Metric, int]] = defaultdict(lambda: defaultdict(int))
    ingress: defaultdict[str, Counter[str]] = defaultdict(Counter)
    held_back: defaultdict[str, set[str]] = defaultdict(set)
    for window in windows:
        # What a box counted during a long silence may be from any part of it.
        for port, sign, amount in window.symptoms if window.ended_s - window.began_s <= span_s else ():
            if sign is Metric.QUEUED_BYTES:
                amounts[port][sign] = max(amounts[port][sign], amount)
                ingress[port][window.box] = max(ingress[port][window.box], amount)
            elif sign is Metric.HELD_BACK_NS:
                held_back[window.box].add(port)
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
        if only is None or port in only
    ]
    ports.sort(key=lambda row: (-row.drops, -round(row.paused_s), -row.peak_bytes, row.port))
    for row in ports[:MOST_PORTS]:
        row.host = view.host_name(Endpoint.parse(row.port))
        row.senders = [
            SendingNcp(box=box, peak_bytes=peak_bytes, held_back=_hosts(view, held_back[box]))
            for box, peak_bytes in ingress[row.port].most_common(MOST_SENDERS)
        ]
    return Congestion(window_s=span_s, total=len(ports), ports=ports[:MOST_PORTS])


def _hosts(view: FabricView, ports: Iterable[str]) -> list[str]:
    return sorted((view.host_name(Endpoint.parse(port)) or port for port in ports), key=natural)
