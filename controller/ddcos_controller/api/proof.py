"""Routes that prove who reaches whom: verify and trace."""

from ipaddress import ip_address
from typing import Annotated

from fastapi import Query

from ddcos_controller.api.access import router
from ddcos_controller.api.explain import Plan
from ddcos_controller.operations.selection import one_port
from ddcos_controller.operations.trace import Trace, address_of, trace
from ddcos_controller.operations.verify import Verdict, verify
from ddcos_controller.telemetry.part import Tel

routes = router("explain")

_End = Annotated[str, Query(max_length=256, description="A host port, `BOX:PORT`, or its host's name.")]


@routes.get("/verify")
async def get_verify(telemetry: Tel, plan: Plan) -> Verdict:
    """Reads every chip's tables, and proves from them who reaches whom. A failed proof is a 200 too."""
    return await verify(plan, telemetry.connect)


@routes.get("/trace")
async def get_trace(
    telemetry: Tel,
    plan: Plan,
    source: _End,
    destination: Annotated[str, Query(max_length=256, description="As `source`, or an IP address.")],
    dscp: Annotated[
        int | None, Query(ge=0, le=63, description="By default the first lossless class's.")
    ] = None,
    ipv6: bool = False,
) -> Trace:
    """Follows a packet through the chips' tables, and says where it would stop."""
    view = telemetry.view
    ingress = one_port(view, plan, source)
    try:
        address = str(ip_address(destination.strip().partition("%")[0]))
    except ValueError:
        address = address_of(one_port(view, plan, destination), ingress, ipv6)
    return await trace(plan, telemetry.connect, ingress, address, dscp)
