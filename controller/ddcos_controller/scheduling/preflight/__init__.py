"""`preflight`: proves that some servers are fit for a job, or names those that are not. It sends nothing."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import BaseModel, Field

from ddcos.base.errors import BadInput
from ddcos.base.wording import natural, some
from ddcos.direct.isolation import read_table
from ddcos.fabric.intent.selectors import Endpoint, expand_all
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.ports import PlannedPort
from ddcos.gnmi.client import GnmiClient
from ddcos.platform.ids import Role
from ddcos.sdk.chip import Capability
from ddcos.sdk.tables import Table
from ddcos.views.graph import Graph
from ddcos.views.readback import read_chips
from ddcos.views.reading import ask, read_state
from ddcos.views.state import ALARMS, IDENTITY, PFC, PORT_TRAFFIC, PORTS, BoxState
from ddcos_controller.assurance.diagnose.scope import Scope
from ddcos_controller.assurance.selection import known_names
from ddcos_controller.maintenance.convergence import may_answer
from ddcos_controller.scheduling import rules
from ddcos_controller.scheduling.allocations import HostLists
from ddcos_controller.scheduling.preflight import nics, paths
from ddcos_controller.scheduling.preflight.findings import Candidates, PreflightFinding, Unfitness
from ddcos_controller.telemetry.service import Telemetry
from ddcos_controller.telemetry.symptoms import Window

ATTEMPTS = 4
SETTLE_S = 0.5
SHORTEST_SPAN_S = 5.0
FRESH_NCPS = 8
"""With more, carrier and counters are taken from the streams: reading them costs more than all the tables."""
_FIRST_STREAMS_S = 10.0
_TABLES = (Table.QOS, Table.SYSTEM_PORTS, Table.NEIGHBORS, Table.ROUTER_INTERFACES, Table.FIB)
_PASSING = frozenset({Unfitness.CHIP_FAULT, Unfitness.SILENT})
"""What a change that is on its way through the fabric looks like."""


class PreflightRequest(BaseModel, extra="forbid"):
    hosts: HostLists
    together: bool = Field(default=True, description="If false, they need not share a tenant or an MTU.")
    skip_unknown: bool = Field(default=False, description="Leave out names that the fabric does not know.")


class Preflight(BaseModel):
    ok: bool = Field(description="There is no finding.")
    verdict: Literal["ok", "failed", "unknown"] = Field(
        description="`unknown`: no fault was seen, but not everything was; `findings` or `notes` say what."
    )
    findings: list[PreflightFinding]
    notes: list[str]
    hosts: list[str] = Field(description="The servers that were judged.")
    nics: int
    skipped: list[str]


async def preflight(
    telemetry: Telemetry, plan: Fabric, request: PreflightRequest, unreleased: Mapping[Endpoint, str]
) -> Preflight:
    """`unreleased` has the ports that may still be in an ended job's tenant, with that job's id."""
    await telemetry.changed.until(lambda: telemetry.view.settled, _FIRST_STREAMS_S)
    for attempt in range(1, ATTEMPTS + 1):
        plan = telemetry.view.plan or plan
        asked, skipped = request.hosts, list[str]()
        if request.skip_unknown:
            skipped = [name for name in expand_all(asked) if not plan.names.has_host(name)]
            heard = known_names(telemetry.view, plan)
            skipped = [name for name in skipped if not heard.has_host(name)]
            asked = sorted(set(expand_all(asked)).difference(skipped), key=natural)
        servers = rules.known_servers(telemetry.view, plan, asked)
        if not (servers or skipped):
            raise BadInput("none of these has a host port; name servers, such as gpu-[001-004]")
        found = await _judge(telemetry, plan, servers, request.together, unreleased)
        moved = found.in_motion or telemetry.view.plan is not plan
        if attempt == ATTEMPTS or not any(moved or each.cause in _PASSING for each in found.findings):
            break
        await asyncio.sleep(SETTLE_S * attempt)
    failed = any(each.cause is not Unfitness.UNKNOWN for each in found.findings)
    return Preflight(
        ok=not found.findings,
        verdict="failed" if failed else "unknown" if found.findings or found.doubts else "ok",
        findings=sorted(found.findings, key=lambda each: (natural(each.host or ""), natural(each.resource))),
        notes=found.doubts + found.notes,
        hosts=list(servers),
        nics=sum(map(len, servers.values())),
        skipped=skipped,
    )


async def _judge(
    telemetry: Telemetry,
    plan: Fabric,
    servers: Mapping[str, Sequence[PlannedPort]],
    together: bool,
    unreleased: Mapping[Endpoint, str],
) -> Candidates:
    found, samples = Candidates(servers), telemetry.samples()
    recorded_s, windows = telemetry.clock.now(), list[Window]()
    span_s = max(SHORTEST_SPAN_S, 2 * telemetry.collector.pace.counters_s)

    async def state_of(name: str, client: GnmiClient) -> BoxState:
        if len(ncps) > FRESH_NCPS and name in live:
            return live[name]
        state = await read_state(client, IDENTITY[:1] + ALARMS + PORTS[:-1] + PFC + PORT_TRAFFIC)
        windows.extend([telemetry.window_since(name, samples[name], state)] if name in samples else [])
        return state

    def stored() -> list[Window]:
        return [each for each in telemetry.history.windows(recorded_s - span_s) if each.ended_s <= recorded_s]

    # A box whose stream is down would hold the job up for as long as a connection takes to time out.
    ncps = [box for box in found.by_ncp if may_answer(telemetry, box)]
    between, live = _between(plan, found), telemetry.view.witnesses
    heard = [box for box in between if box in live]
    inner = [box for box in heard if Capability.PROGRAMMED_REACHABILITY in live[box].about.capability]
    chips, states, sprays, earlier = await asyncio.gather(
        read_chips(telemetry.connect, ncps, _TABLES, links=False),
        ask(telemetry.connect, ncps, state_of),
        ask(telemetry.connect, inner, lambda _, client: read_table(client, Table.REACHABILITY)),
        asyncio.to_thread(stored),
    )
    graph, records = Graph.from_view(telemetry.view, plan), telemetry.alarms()
    nics.check_ncps(found, plan, graph, chips, states.found, records, unreleased)
    nics.check_ports(found, plan, chips.found, states.found, telemetry.hosts, records)
    nics.check_counters(found, [*earlier, *windows], span_s, telemetry.mtus_since_s)
    own = {
        box: chips.found[box].tables.reachability for box in found.sound_ncps() if not chips.found[box].learns
    }
    paths.check_cells(found, plan, graph, own | sprays.found)
    paths.check_routes(found, plan, chips.found)
    if together:
        paths.check_together(found, plan)
    unread = [box for box in between if box not in heard or box in sprays.missing]
    if unread := [box for box in unread if any(graph.far[chip] for chip in plan.boxes[box].chips)]:
        found.doubts.append(f"Cells cross {some(unread)}, whose tables cannot be read.")
    return found


def _between(plan: Fabric, found: Candidates) -> list[str]:
    """The NCFs and spines that cells between these NCPs cross."""
    scope = Scope({str(port.endpoint): port for port in found.sound()})
    inner = (name for name, box in plan.boxes.items() if box.role is not Role.NCP)
    return [name for name in inner if scope.relies_on(name)] if len(found.by_ncp) > 1 else []
