"""From the planned fabric to each box's configuration, as RFC 7951 JSON: a pure function.

A box's configuration names only the boxes cabled to it. Parts of the result are remembered and shared
between calls, so callers must not change it.
"""

import base64
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import msgspec

from ddcos.fabric.plan.box_plan import BoxPlan, HostSidePlan
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.qos.classes import QosSpec
from ddcos.sdk.tables import DEFAULT_TABLE
from ddcos_controller.intent.compile.bgp import BGP, bgp
from ddcos_controller.intent.compile.interfaces import decimal_text, fabric_interfaces, host_interface
from ddcos_controller.intent.compile.routing import static_routing
from ddcos_controller.intent.compile.system import SYSTEM, system
from ddcos_controller.intent.secrets import NO_SECRETS, Secrets

Json = dict[str, Any]


class BoxInputs(NamedTuple):
    """All that a box's configuration is made from."""

    plan: BoxPlan
    keys: tuple[tuple[int, bytes], ...]
    """One or two fabric keys, as id and secret; the box signs with the first."""
    secrets: Secrets

    @classmethod
    def of(cls, fabric: Fabric, keys: Sequence[tuple[int, bytes]], name: str, secrets: Secrets) -> Self:
        plan = fabric.box_plan(name)
        return cls(plan, tuple(keys), {each: secrets[each] for each in plan.secrets} if secrets else {})


def compile_box(
    fabric: Fabric, keys: Sequence[tuple[int, bytes]], name: str, secrets: Secrets = NO_SECRETS
) -> Json:
    return configuration(BoxInputs.of(fabric, keys, name, secrets))


def configuration(inputs: BoxInputs) -> Json:
    plan, keys, secrets = inputs
    ports = plan.host_side.ports.by_name.values() if plan.host_side else ()
    document = {
        "ietf-interfaces:interfaces": {"interface": [*map(host_interface, ports), *fabric_interfaces(plan)]},
        "ddcos-fabric:fabric": _identity(plan, keys),
    }
    if plan.host_side:
        document |= _host_side(plan.host_side, secrets)
    if settings := system(plan, secrets):
        document[SYSTEM] = settings
    return document


def _host_side(plan: HostSidePlan, secrets: Secrets) -> Json:
    document = {"ddcos-qos:qos": _qos(plan.qos)}
    if plan.tenants:
        document["ddcos-tenant:tenants"] = {"tenant": [_tenant(*each) for each in plan.tenants.items()]}
    routing = static_routing(plan.routes, plan.discards)
    if plan.bgp:
        routing[BGP] = bgp(plan.bgp, secrets)
    return document | {"ietf-routing:routing": routing} if routing else document


def _tenant(name: str, used: Sequence[str]) -> Json:
    uses = [table or DEFAULT_TABLE for table in used]
    return {"name": name, "uses": uses} if uses else {"name": name}


def _identity(plan: BoxPlan, keys: Sequence[tuple[int, bytes]]) -> Json:
    timers = plan.timers
    keepalive_ms = round(timers.keepalive_s * 1000)
    identity = {
        "name": plan.fabric,
        "box": plan.box.name,
        "id-plan": {field.replace("_", "-"): value for field, value in msgspec.to_builtins(plan.ids).items()},
        "key": [
            {"id": key_id, "secret": base64.b64encode(secret).decode()} for key_id, secret in sorted(keys)
        ],
        "signing-key": keys[0][0],
        "min-capacity": decimal_text(plan.min_capacity, 6),
        "timers": {
            "keepalive-ms": keepalive_ms,
            # Rounding must not break the rule that the plan has kept.
            "grace-ms": max(round(timers.grace_s * 1000), 2 * keepalive_ms),
            "soak-ms": round(timers.soak_s * 1000),
            "audit-ms": round(timers.audit_s * 1000),
        },
    }
    return identity | {"drained": True} if plan.drained else identity


@lru_cache(maxsize=2)  # every NCP has the same, and a change compares two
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
