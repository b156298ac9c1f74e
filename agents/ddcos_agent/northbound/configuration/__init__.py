"""From YANG configuration to the core's `BoxConfig`, with work in proportion to what has changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ddcos.config import NodeChange, Segment, Tree, diff, from_json, get, validate
from ddcos.fabric.qos import lossless
from ddcos.fabric.qos.classes import QosSpec
from ddcos.fabric.qos.headroom import LinkParameters
from ddcos.models import box_schema
from ddcos.platform.model import Platform
from ddcos.platform.port_names import host_lane
from ddcos.sdk.tables import MAX_VOQS_PER_PORT
from ddcos_agent.core.config import BoxConfig, LinkConfig
from ddcos_agent.core.ports import PortConfig
from ddcos_agent.northbound.configuration.bgp import bgp_config
from ddcos_agent.northbound.configuration.hostname import HOSTNAME
from ddcos_agent.northbound.configuration.identity import FABRIC, identity
from ddcos_agent.northbound.configuration.ports import INTERFACE_LIST, INTERFACES, read_ports
from ddcos_agent.northbound.configuration.qos import QOS, qos_spec, refusing_with_arithmetic
from ddcos_agent.northbound.configuration.refusal import refusal
from ddcos_agent.northbound.configuration.routes import ROUTING, StaticRoutes, used_tenants

_FOR_PEOPLE = frozenset({"description", "expected-host"})
_PROVISIONING = "ddcos-system:provisioning"


@dataclass(frozen=True, slots=True)
class TranslatedConfig:
    """A valid tree, and what it means on one platform. `config` is None for a blank box."""

    platform: Platform
    tree: Tree = field(default_factory=dict)
    config: BoxConfig | None = None
    qos: QosSpec | None = None
    wires: Mapping[str, LinkParameters] = field(default_factory=dict)
    routes: StaticRoutes = field(default_factory=StaticRoutes)

    def after(self, tree: Tree, changes: Sequence[NodeChange] | None = None) -> "TranslatedConfig":
        """Raises `DataError` for what this platform cannot do. An equal `config` is the same object.

        `changes`, if known, lead from this translation's tree to the new one.
        """
        changes = diff(box_schema(), self.tree, tree) if changes is None else changes
        changes = [change for change in changes if change.path[-1].name not in _FOR_PEOPLE]
        changed = {change.path[0].name for change in changes}
        config, qos, wires = self.config, self.qos, self.wires
        if changed & {FABRIC, QOS, INTERFACES, _PROVISIONING}:
            qos = qos_spec(tree[QOS]) if QOS in tree else None
            known = None if FABRIC in changed or config is None else _known_links(config, changes)
            config, wires = _without_routes(tree, self.platform, qos, known)
        if config is None:
            return TranslatedConfig(self.platform, tree, None, qos, wires)
        routes = self.routes
        if self.config is None or not _route_alike(config.ports, self.config.ports):
            routes = routes.rebuilt(tree, config.ports)
        elif ROUTING in changed:
            routes = routes.updated(tree, changes, config.ports)
        config = replace(
            config,
            hostname=get(tree, HOSTNAME, ""),
            static_routes=routes.parts,
            uses=used_tenants(tree),
            bgp=bgp_config(tree, config.ports),
        )
        return TranslatedConfig(self.platform, tree, _sharing(config, self.config), qos, wires, routes)


def box_config(document: Mapping[str, Any], platform: Platform) -> BoxConfig:
    """What a box's core would be given for a whole configuration in RFC 7951 JSON, with no datastore."""
    schema = box_schema()
    tree = from_json(schema.root, document)
    validate(schema, tree)
    config = TranslatedConfig(platform).after(tree).config
    if config is None:
        raise refusal((Segment(FABRIC),), "the configuration gives the box no identity")
    return config


def _known_links(config: BoxConfig, changes: Sequence[NodeChange]) -> Mapping[int, LinkConfig] | None:
    """The fabric links as they were, if every change to an interface is to a host port."""
    paths = (change.path for change in changes if change.path[0].name == INTERFACES)
    hosts_only = all(len(path) > 1 and path[1].key and host_lane(path[1].key[0]) for path in paths)
    return config.links if hosts_only else None


def _without_routes(
    tree: Tree, platform: Platform, spec: QosSpec | None, links: Mapping[int, LinkConfig] | None
) -> tuple[BoxConfig | None, Mapping[str, LinkParameters]]:
    box = identity(tree[FABRIC], platform) if FABRIC in tree else None
    if box and tree.get(_PROVISIONING, {}).get("held"):
        box = replace(box, drained=True)
    qos = None
    if spec:
        if not platform.host_ports:
            raise refusal((Segment(QOS),), f"{platform.name} has no VOQs; QoS belongs on the NCPs")
        with refusing_with_arithmetic():
            qos = lossless.derive_qos(spec, platform, box.plan.voqs_per_port if box else MAX_VOQS_PER_PORT)
    entries = get(tree, INTERFACE_LIST, {}).values()
    if links is not None:
        entries = [entry for entry in entries if not platform.links(entry["name"])]
    ports = read_ports(entries, platform, box, spec)
    return box and replace(box, ports=ports.hosts, links=links or ports.links, qos=qos), ports.wires


def _route_alike(new: Mapping[str, PortConfig], old: Mapping[str, PortConfig]) -> bool:
    def routing(ports: Mapping[str, PortConfig]) -> dict[str, object]:
        return {name: (port.system_port, port.vrf, port.addresses) for name, port in ports.items()}

    return new is old or routing(new) == routing(old)


def _sharing(new: BoxConfig, old: BoxConfig | None) -> BoxConfig:
    """Keeps the old objects wherever they are equal, so that the core can tell by identity."""
    if old is None:
        return new
    if new == old:
        return old
    ports = old.ports if new.ports == old.ports else new.ports
    return replace(new, ports=ports, links=old.links if new.links == old.links else new.links)
