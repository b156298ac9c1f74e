"""Findings about the routers on the fabric's ports: BGP peers, and the next hops of routes."""

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos_controller.assurance.diagnose.cases import Cases, Cause
from ddcos_controller.assurance.diagnose.evidence import Evidence
from ddcos_controller.assurance.diagnose.scope import Scope

ROUTER_CAUSES = (Cause.NEXT_HOP_DOWN, Cause.BGP_DOWN)
"""Each has the name of its alarm."""


def find_router_faults(cases: Cases, plan: Fabric, scope: Scope, evidence: Evidence, slack_s: float) -> None:
    """A router on another port matters too, if a selected host that can reach it had no route meanwhile."""
    unrouted = [
        (scope.ports[port].tenant, total)
        for (_, reason), drops in evidence.drops.items()
        if reason in ("no-route", "no-neighbor", "discard-route")
        for port, total in drops.ports.items()
        if port in scope.ports
    ]
    for record in evidence.records:
        if record.kind not in ROUTER_CAUSES:
            continue
        box, name = Endpoint.parse(record.resource)
        router = plan.host_ports(box).get(name) if box in plan.boxes else None
        if scope.has_port(record.resource) or any(
            router
            and plan.sharing.joins(tenant, router.tenant)
            and total.meets(record.raised_s, record.cleared_s or cases.until_s, slack_s)
            for tenant, total in unrouted
        ):
            ended = " (this has ended)" if record.cleared_s else ""
            cases.add(Cause(record.kind), record.resource, record, f"{record.text}{ended}.")
