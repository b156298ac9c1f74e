"""What a workload asks of the network: flows between hosts, and which of them wait for which."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ddcos.base.errors import BadInput
from ddcos_lab.sim.sprays import Ints

START = 0
"""The gate that is open from the beginning."""
NO_GATE = -1
JOBS_CLASS = -1

MAX_FLOWS = 5_000_000
MAX_BYTES = 10**16
MAX_START_US = 3_600_000_000

FLOW = np.dtype(
    [(name, "i8") for name in ("phase", "source", "destination", "bytes", "after", "into", "stream", "dscp")]
    + [("delay_us", "f8"), ("limit_gbps", "f8")]
)


def check_flow_count(count: int) -> None:
    if count > MAX_FLOWS:
        raise BadInput(
            f"that would be {count:,} flows, and the limit is {MAX_FLOWS:,}; use fewer --hosts, a smaller"
            " --size, or --model flow"
        )


@dataclass
class Traffic:
    """Hosts are numbered from 0. A gate opens once every flow that goes `into` it has arrived."""

    widths: list[int]
    """How many ports each host has."""
    usual_class: str | None = None
    """The class that it uses where the fabric has one of this name."""
    buffer_bytes: int = 0
    """A collective's buffer, by which algbw is counted."""
    bus_factor: float = 1.0
    each_pair_bytes: int = 0
    """For the flow-level model: an all-to-all that is not spelled out as flows."""
    facts: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What was decided for the user."""
    phases: list[str] = field(default_factory=list)
    gate_count: int = 1
    _batches: list[NDArray[np.void]] = field(default_factory=list)

    def gates(self, *shape: int) -> Ints:
        count = int(np.prod(shape))
        check_flow_count(count)
        self.gate_count += count
        return np.arange(self.gate_count - count, self.gate_count).reshape(shape)

    def send(
        self,
        phase: str,
        source: ArrayLike,
        destination: ArrayLike,
        size_bytes: ArrayLike,
        after: ArrayLike = START,
        into: ArrayLike = NO_GATE,
        *,
        delay_us: ArrayLike = 0.0,
        limit_gbps: ArrayLike = np.inf,
        stream: ArrayLike = 0,
        dscp: ArrayLike = JOBS_CLASS,
    ) -> None:
        """The arguments broadcast. Flows of one `stream` between two hosts share queue pairs, in order."""
        if phase not in self.phases:
            self.phases.append(phase)
        columns = (self.phases.index(phase), source, destination, size_bytes, after, into, stream, dscp)
        values = (*columns, delay_us, limit_gbps)
        shape = np.broadcast_shapes(*map(np.shape, values))
        check_flow_count(int(np.prod(shape)) + sum(map(len, self._batches)))
        batch = np.empty(shape, FLOW)
        for name, value in zip(FLOW.names or (), values, strict=True):
            batch[name] = value
        self._batches.append(batch.ravel())

    def wait(self, phase: str, duration_us: ArrayLike, after: ArrayLike, into: ArrayLike = NO_GATE) -> None:
        """Time that is spent off this fabric, such as on NVLink."""
        self.send(phase, 0, 0, 0, after, into, delay_us=duration_us)

    def flows(self) -> NDArray[np.void]:
        return np.concatenate([np.empty(0, FLOW), *self._batches])


@dataclass(frozen=True, slots=True)
class PlacedJob:
    """Traffic placed on ports."""

    name: str
    traffic: Traffic
    ports: Ints
    """Indexes into `Snapshot.ports`: host 0's first, then host 1's."""
    traffic_class: int
    start_us: float = 0.0
    limit_gbps: float = np.inf
    """For each flow."""
