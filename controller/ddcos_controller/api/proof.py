"""Routes that prove who reaches whom: verify and trace."""

from typing import Annotated

from fastapi import Query

from ddcos.fabric.intent.selectors import MAX_SELECTOR_LENGTH
from ddcos.fabric.plan.destinations import find_pairs
from ddcos_controller.api.access import Tel, router
from ddcos_controller.api.explain import Plan
from ddcos_controller.assurance.selection import known_names
from ddcos_controller.assurance.trace import Trace, trace
from ddcos_controller.assurance.verify import Verdict, verify

routes = router("explain")

_End = Annotated[str, Query(max_length=MAX_SELECTOR_LENGTH, description="Host ports, NICs or servers.")]


@routes.get("/verify")
async def get_verify(telemetry: Tel, plan: Plan) -> Verdict:
    """Reads every chip's tables, and proves from them who reaches whom. A failed proof is a 200 too."""
    return await verify(plan, telemetry.connect)


@routes.get("/trace")
async def get_trace(
    telemetry: Tel,
    plan: Plan,
    source: _End,
    destination: Annotated[
        str, Query(max_length=MAX_SELECTOR_LENGTH, description="As `source`, or an IP address.")
    ],
    dscp: Annotated[
        int | None, Query(ge=0, le=63, description="By default the first lossless class's.")
    ] = None,
    ipv6: bool = False,
) -> Trace:
    """Follows a packet through the chips' tables, and says where it would stop."""
    pairs = find_pairs(plan, known_names(telemetry.view, plan), source, destination, ipv6)
    traces = [
        await trace(plan, telemetry.connect, each.source, each.address, dscp, each.port) for each in pairs
    ]
    worst = min(traces, key=lambda each: (each.ok, each.verdict == "unknown"))
    return worst.model_copy(update={"pairs": traces}) if len(traces) > 1 else worst
