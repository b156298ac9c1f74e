"""The choices that make one run of the packet engine, besides the tables and the traffic."""

import enum
from dataclasses import dataclass

TOLERATED_PACKETS = 4096
ECMP_QUEUE_PAIRS = 4


class FabricKind(enum.StrEnum):
    DDC = "ddc"
    ECMP = "ecmp"


class Balance(enum.StrEnum):
    FLOW = "flow"
    FLOWLET = "flowlet"
    PACKET = "packet"


class Model(enum.StrEnum):
    PACKET = "packet"
    FLOW = "flow"


class Goal(enum.StrEnum):
    """What tuning lowers: the job's time, its flows' mean time, or its packets' 99th-percentile queueing."""

    COMPLETION = "completion"
    FLOWS = "flows"
    DELAY = "delay"


@dataclass(frozen=True, slots=True)
class ClosShape:
    """A leaf-spine with one cable from each leaf to each spine. What is left out makes it non-blocking."""

    leaf_hosts: int | None = None
    spines: int | None = None
    uplink_gbps: int | None = None


@dataclass(frozen=True, slots=True)
class SimSettings:
    fabric: FabricKind = FabricKind.DDC
    seed: int = 0
    pfc: bool = True
    dcqcn: bool = False
    queue_pairs: int | None = None
    """For each peer and pair of ports. By default, what suits the fabric."""
    timeout_us: float = 1000.0
    retransmit: bool = True
    """False for senders that never go back, like the lab's hosts; a flow with a loss then never ends."""
    balance: Balance = Balance.FLOW
    flowlet_gap_us: float = 5.0
    reorder_packets: int | None = None
    """How far ahead of a missing packet a NIC still accepts one. By default, what suits the balancing."""
    shape: ClosShape | None = None
    """By default each NCP becomes a leaf, and its fabric links in service become the uplinks."""

    @property
    def queue_pairs_in_use(self) -> int:
        hashed = self.fabric is FabricKind.ECMP and self.balance is not Balance.PACKET
        return self.queue_pairs or (ECMP_QUEUE_PAIRS if hashed else 1)

    @property
    def reorder_packets_in_use(self) -> int:
        if self.reorder_packets is not None:
            return self.reorder_packets
        reorders = self.fabric is FabricKind.ECMP and self.balance is not Balance.FLOW
        return TOLERATED_PACKETS if reorders else 0
