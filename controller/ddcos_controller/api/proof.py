"""Routes that prove who reaches whom: verify and trace."""

from typing import Annotated

from fastapi import Query

from ddcos.fabric.destinations import find_destination
from ddcos.fabric.selectors import MAX_SELECTOR_LENGTH
from ddcos_controller.api.access import router
from ddcos_controller.api.explain import Plan
from ddcos_controller.operations.selection import known_names
from ddcos_controller.operations.trace import Trace, trace
from ddcos_controller.operations.verify import Verdict, verify
from ddcos_controller.telemetry.part import Tel

routes = router("explain")

_End = Annotated[
    str, Query(max_length=MAX_SELECTOR_LENGTH, description="A host port, `BOX:PORT`, or its host's name.")
]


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
    names = known_names(telemetry.view, plan)
    ingress = names.port(source)
    address, meant = find_destination(plan, names, ingress, destination, ipv6)
    return await trace(plan, telemetry.connect, ingress, address, dscp, meant)
