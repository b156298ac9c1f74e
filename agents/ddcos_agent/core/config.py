"""All that the core is told about its box. It says nothing of boxes that are not cabled to this one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ddcos.platform.ids import IdPlan, Slot
from ddcos.sdk.events import LinkPeer
from ddcos.sdk.tables import Qos
from ddcos_agent.core.bgp.config import BgpConfig
from ddcos_agent.core.paths import Route
from ddcos_agent.core.ports import PortConfig


@dataclass(frozen=True, slots=True)
class LinkConfig:
    expected: LinkPeer | None = None
    """None for a port that the plan leaves empty."""
    enabled: bool = True
    drained: bool = False


@dataclass(frozen=True, slots=True)
class FabricKey:
    id: int
    secret: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class Timers:
    keepalive_s: float = 10.0
    grace_s: float = 120.0
    """How long a silent peer's state is still used, at least.

    Its links are isolated within two more keepalives. An NCP's entries go within one more digest interval and
    a keepalive.
    """
    soak_s: float = 10.0
    """How long a link isolated for errors must stay clean before it returns."""
    audit_s: float = 60.0
    """How often the chip is compared with the desired state."""

    @property
    def interval_s(self) -> float:
        """The keepalive interval in use: at least three fit into the grace time."""
        return min(self.keepalive_s, self.grace_s / 3)

    @property
    def digest_s(self) -> float:
        """How often an NCP shows each other NCP what it holds."""
        return min(60.0, self.grace_s / 2)


@dataclass(frozen=True)
class BoxConfig:
    fabric: str
    slot: Slot
    plan: IdPlan
    keys: tuple[FabricKey, ...]
    """One or two. The box signs with the first and accepts either."""
    links: Mapping[int, LinkConfig]
    """A link that is absent has the defaults."""
    ports: Mapping[str, PortConfig] = field(default_factory=dict)
    qos: Qos | None = None
    static_routes: Mapping[int, tuple[Route, ...]] = field(default_factory=dict)
    """By `route_part`. A part that has not changed is the same object as in the last configuration."""
    uses: frozenset[tuple[str, str]] = frozenset()
    """Each of this NCP's tenants that uses another, with that one."""
    bgp: BgpConfig | None = None
    min_capacity: float = 0.5
    drained: bool = False
    timers: Timers = Timers()
    hostname: str = ""
    """What hosts are told by LLDP; the slot if it is empty."""
    chip: int = 1
    """Each core of a box has a configuration of its own, with its chip's links under their numbers there."""

    @cached_property
    def switch_id(self) -> int:
        return self.plan.switch_id(self.slot, self.chip)

    @property
    def chip_name(self) -> str:
        return self.plan.chip_name(self.switch_id)

    def port_name(self, link: int) -> str:
        return self.plan.port_name(self.switch_id, link)

    @cached_property
    def router_mac(self) -> str:
        return self.plan.router_mac(self.switch_id)
