"""The intent: what an operator asks for. Whether it can be built is the planner's question."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ddcos.fabric.intent import values as v
from ddcos.fabric.intent.bgp import BgpIntent
from ddcos.fabric.intent.boxes import BoxIntent
from ddcos.fabric.intent.section import Listed, Lower, Section, shared_documents
from ddcos.fabric.intent.system import Address, SystemIntent


class TierIntent(Section):
    platform: Annotated[str, Lower]
    """A built-in platform, one under `platforms`, or one in the folders of DDCOS_PLATFORMS."""


class NcpIntent(TierIntent):
    per_pod: v.Count
    links_per_ncf: v.Count | None = None
    """By default an NCP's fabric links are shared among the NCFs. Set it if you will add NCFs later."""


class NcfIntent(TierIntent):
    per_pod: v.Count


class SpineIntent(TierIntent):
    per_plane: v.Count
    """There is one plane for each NCF of a pod."""


class TopologyIntent(Section):
    pods: v.Count = 1
    max_pods: v.Count | None = None
    """Reserves ids for fewer pods than the spines have ports for, which leaves more VOQs per port."""
    ncp: NcpIntent
    ncf: NcfIntent
    spine: SpineIntent | None = None
    """The second stage, which more than one pod needs."""
    min_capacity: Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)] = 0.5
    """The floor for drains and automatic isolation, as a share of fabric links."""


class HostsIntent(Section):
    """What every host port has unless `ports` says otherwise."""

    ipv4_pool: v.Ipv4Pool | None = None
    """Each host port gets a /31 of it. At least one of the two pools is needed."""
    ipv6_pool: v.Ipv6Pool | None = None
    """Each host port gets a /127 of it."""
    mtu: v.Mtu = 9000
    """The largest IP packet, from 1280 to 9216."""
    cable_length_m: v.Metres = 30.0
    """Any length whose headroom fits the buffer."""
    speed: v.Speed | None = None
    """Such as `200g`. By default the platform's first mode."""
    breakout: v.Breakout | None = None
    """Such as `2x400g`."""


class ClassIntent(Section):
    """A traffic class, or changes to the profile's class of this name. Figures left out are derived."""

    name: v.Name
    index: Annotated[int, Field(ge=0, le=7)] | None = None
    """The class's number and PFC priority, from 0 to 7. Class 0 takes every unlisted DSCP value."""
    dscp: v.DscpList | None = None
    """The values that choose this class. Hosts are told to use the first."""
    lossless: bool | None = None
    """Whether PFC pauses the host before anything is dropped."""
    strict: bool | None = None
    """Served before every weighted class."""
    weight: Annotated[int, Field(ge=1, le=100)] | None = None
    """A share of the egress port, from 1 to 100. By default 10."""
    ecn: bool | None = None
    """Whether packets are marked. Setting any ECN figure turns it on."""
    headroom_bytes: v.Bytes | None = None
    xoff_bytes: v.Bytes | None = None
    xon_bytes: v.Bytes | None = None
    ecn_min_bytes: v.Bytes | None = None
    ecn_max_bytes: v.Bytes | None = None
    ecn_max_percent: Annotated[int, Field(ge=1, le=100)] | None = None
    on_chip_bytes: v.Bytes | None = None
    """A VOQ deeper than this moves to HBM."""
    limit_bytes: Annotated[v.Bytes, Field(ge=16_384)] | None = None
    """A VOQ deeper than this drops."""


class QosIntent(Section):
    profile: Annotated[Literal["roce", "pfc-only", "moe"], Lower] | None = None
    """By default `roce`, unless there are `classes`."""
    classes: tuple[ClassIntent, ...] = ()
    cell_bytes: v.Count | None = None
    """By default the platform's largest."""
    headroom_pool_bytes: v.Bytes | None = None
    """Shared by all ports of an NCP. By default the platform's."""
    credit_watchdog_ms: Annotated[int, Field(ge=10, le=1000)] | None = None
    """A VOQ that gets no credit for this long is emptied. By default 500."""
    pfc_detect_ms: Annotated[int, Field(ge=0, le=60_000)] | None = None
    """A pause this long is a storm. By default 200; 0 turns the PFC watchdog off."""
    pfc_restore_ms: Annotated[int, Field(ge=1, le=60_000)] | None = None
    """A storm ends after this long with no pause. By default 200."""


class PortIntent(Section):
    """Settings for some ports; a later entry wins. Fabric ports take `enabled` and `description` only."""

    select: v.Selectors
    """Such as `ncp-1-[1-2]:eth[1-8]`. A broken-out port stands for all its channels."""
    speed: v.Speed | None = None
    breakout: v.Breakout | None = None
    enabled: bool | None = None
    """Left as it is on the box unless given."""
    description: v.Text | None = None
    mtu: v.Mtu | None = None
    cable_length_m: v.Metres | None = None
    host: v.Text | None = None
    """Who is cabled here, as HOST or HOST:NIC, or `none`; a list or ranges give one name for each port."""
    ipv4: v.Ipv4Address | None = None
    """The NCP's address and prefix length, in place of the pool's; or `none`."""
    ipv6: v.Ipv6Address | None = None
    ipv4_pool: v.Ipv4Pool | None = None
    """These ports take their /31s from this pool, in order: one pool for each rail, say."""
    ipv6_pool: v.Ipv6Pool | None = None

    def pool(self, family: str) -> str | None:
        return self.ipv4_pool if family == "ipv4" else self.ipv6_pool


class TenantIntent(Section):
    """A routing table of its own over a set of host ports."""

    name: v.Name
    ports: v.Selectors = ()
    """A port has one tenant. Ports in none are in `default`."""
    hosts: v.Selectors = ()
    """Servers, each with all its NICs, wherever `ports` cables them."""
    uses: Annotated[tuple[v.Name, ...], Listed] = ()
    """Tenants, or `default`, that this one reaches and that reach it. Two users of one never meet."""


class RouteIntent(Section):
    """A static route."""

    prefix: v.Prefix
    via: v.Selectors = ()
    """The ports whose hosts are the next hops; several make ECMP."""
    tenant: v.Name | None = None
    """A tenant or `default`. If left out, the tenant that those ports have when the route is set."""
    next_hop: Address | None = None
    """An address in the subnet of the one `via` port, in place of its host's."""
    drop: bool = False
    """Discards what no longer prefix takes. It has no `via`."""

    @model_validator(mode="after")
    def _leads_somewhere(self) -> Self:
        if self.drop and (self.via or self.next_hop):
            raise ValueError(
                f"a route that drops has no next hop; remove 'drop' or '{'via' if self.via else 'next-hop'}'"
            )
        if not (self.drop or self.via):
            raise ValueError("a route needs the ports that it leaves by; add 'via: ...', or 'drop: true'")
        return self


class TimersIntent(Section):
    keepalive_s: v.Seconds = 10.0
    """Between keepalives to a neighbour."""
    grace_s: v.Seconds = 120.0
    """How long a silent peer's state is still used; at least two keepalives."""
    soak_s: v.Seconds = 10.0
    """How long a link isolated for errors must stay clean before it returns."""
    audit_s: v.Seconds = 60.0
    """How often each chip is compared with its desired state."""


class Intent(Section):
    """One ddcos fabric."""

    name: v.Name
    topology: TopologyIntent
    hosts: HostsIntent
    boxes: tuple[BoxIntent, ...] = ()
    qos: QosIntent = QosIntent()
    ports: tuple[PortIntent, ...] = ()
    tenants: tuple[TenantIntent, ...] = ()
    routes: tuple[RouteIntent, ...] = ()
    bgp: BgpIntent | None = None
    system: SystemIntent = SystemIntent()
    timers: TimersIntent = TimersIntent()
    drained: v.Selectors = ()
    """Boxes and fabric endpoints that are out of service."""
    platforms: tuple[v.PlatformData, ...] = ()
    """The user's own platforms."""

    def _compose(self) -> dict[str, Any]:
        document = self.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={*LISTS})
        document |= {key: shared_documents(entries) for key in LISTS if (entries := getattr(self, key))}
        return {key: document[key] for key in Intent.model_fields if key in document}


LISTS: dict[str, type[Section]] = {
    "boxes": BoxIntent,
    "ports": PortIntent,
    "tenants": TenantIntent,
    "routes": RouteIntent,
}
"""The keys that may have thousands of entries, with the type of those."""
