"""From the planned fabric to each box's configuration, as RFC 7951 JSON: a pure function.

A box's configuration names only the boxes cabled to it. Parts of the result are remembered and shared
between calls, so callers must not change it.
"""

import base64
from collections.abc import Sequence
from typing import Any

import msgspec

from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.routing import DEFAULT_TABLE
from ddcos.fabric.qos.classes import QosSpec
from ddcos.platform.ids import Role
from ddcos_controller.intent.compile.bgp import BGP, bgp
from ddcos_controller.intent.compile.interfaces import decimal_text, fabric_interfaces, host_interface
from ddcos_controller.intent.compile.routing import static_routing
from ddcos_controller.intent.compile.system import SYSTEM, system
from ddcos_controller.intent.secrets import NO_SECRETS, Secrets

Json = dict[str, Any]


def compile_box(
    fabric: Fabric, keys: Sequence[tuple[int, bytes]], name: str, secrets: Secrets = NO_SECRETS
) -> Json:
    """`keys` are one or two fabric keys, as id and secret; the box signs with the first."""
    ports = fabric.host_ports(name).values()
    document = {
        "ietf-interfaces:interfaces": {
            "interface": [*map(host_interface, ports), *fabric_interfaces(fabric, name)]
        },
        "ddcos-fabric:fabric": _identity(fabric, keys, name),
    }
    if fabric.boxes[name].role is Role.NCP:
        document["ddcos-qos:qos"] = _qos(fabric.qos)
    if tenants := sorted({port.tenant for port in ports if port.tenant}):
        document["ddcos-tenant:tenants"] = {"tenant": [_tenant(fabric, tenant) for tenant in tenants]}
    routing = static_routing(fabric.routes(name), fabric.discards(name))
    if planned := fabric.bgp(name):
        routing[BGP] = bgp(planned, secrets)
    if routing:
        document["ietf-routing:routing"] = routing
    if settings := system(fabric, name, secrets):
        document[SYSTEM] = settings
    return document


def _tenant(fabric: Fabric, name: str) -> Json:
    uses = [table or DEFAULT_TABLE for table in fabric.sharing.uses.get(name, ())]
    return {"name": name, "uses": uses} if uses else {"name": name}


def _identity(fabric: Fabric, keys: Sequence[tuple[int, bytes]], name: str) -> Json:
    timers = fabric.intent.timers
    keepalive_ms = round(timers.keepalive_s * 1000)
    identity = {
        "name": fabric.name,
        "box": name,
        "id-plan": {
            field.replace("_", "-"): value for field, value in msgspec.to_builtins(fabric.ids).items()
        },
        "key": [
            {"id": key_id, "secret": base64.b64encode(secret).decode()} for key_id, secret in sorted(keys)
        ],
        "signing-key": keys[0][0],
        "min-capacity": decimal_text(fabric.intent.topology.min_capacity, 6),
        "timers": {
            "keepalive-ms": keepalive_ms,
            # Rounding must not break the rule that the plan has kept.
            "grace-ms": max(round(timers.grace_s * 1000), 2 * keepalive_ms),
            "soak-ms": round(timers.soak_s * 1000),
            "audit-ms": round(timers.audit_s * 1000),
        },
    }
    return identity | {"drained": True} if name in fabric.drained_boxes else identity


def _qos(spec: QosSpec) -> Json:
    qos = _leaves(spec)
    qos["class"] = [_leaves(each) for each in qos.pop("classes")]
    return qos


def _leaves(source: msgspec.Struct) -> Json:
    """A leaf for each field that is set, named like it."""
    leaves: Json = {}
    for field, value in msgspec.structs.asdict(source).items():
        if isinstance(value, tuple):
            value = list(value) or None
        elif value is not None and field.endswith("_bytes") and field != "cell_bytes":
            value = str(value)  # RFC 7951 §6.1: 64-bit numbers are strings
        if value is not None:
            leaves[field.replace("_", "-")] = value
    return leaves
