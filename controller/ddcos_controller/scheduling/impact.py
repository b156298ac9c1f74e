"""Which jobs an alarm or a drain touches, and the jobs as metrics."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

from prometheus_client.core import GaugeMetricFamily, Metric

from ddcos.allocated import is_job
from ddcos.base.wording import natural
from ddcos.fabric.plan.planner import Fabric
from ddcos.platform.ids import Role
from ddcos.views.rows import AlarmRow
from ddcos_controller.assurance.diagnose.scope import Scope
from ddcos_controller.assurance.status import Status, alarm_row
from ddcos_controller.scheduling.records import Allocation, AllocationStore
from ddcos_controller.scheduling.rules import planned_ports
from ddcos_controller.telemetry import alarms
from ddcos_controller.telemetry.service import Telemetry
from ddcos_controller.telemetry.view import FabricView, link_of

_OF_MANAGEMENT = frozenset(
    {
        alarms.BOX_UNREACHABLE,
        alarms.MANAGEMENT_DOWN,
        alarms.STORE_FAILING,
        alarms.CERTIFICATE_EXPIRING,
        alarms.CLOCK_OFF,
        "candidate-abandoned",
    }
)
"""No job's traffic suffers from these."""


def job_scope(plan: Fabric, allocation: Allocation) -> Scope:
    ports = {str(port.endpoint): port for port in planned_ports(plan, allocation)}
    return Scope(ports, job=tuple(ports.values()), asked=frozenset(ports))


def with_services(scope: Scope, plan: Fabric, allocation: Allocation) -> Scope:
    """Adds the ports of the tenants that a job uses. The default table is left out: it is all the rest."""
    # An ended job's servers may be in a later job's tenant.
    own = {port.tenant for port in scope.job if not (allocation.isolated or is_job(port.tenant))}
    used = {*allocation.uses, *(name for tenant in own for name in plan.sharing.uses.get(tenant, ()))} - {""}
    ports = (port for port in (plan.all_host_ports() if used else ()) if port.tenant in used)
    return replace(scope, ports=scope.ports | {str(port.endpoint): port for port in ports})


class JobMap:
    """Some jobs, by the ports and boxes that their traffic relies on."""

    def __init__(self, view: FabricView, allocations: Sequence[Allocation]) -> None:
        self._view = view
        self._allocations = allocations

    @cached_property
    def _on(self) -> dict[str, list[Allocation]]:
        found = defaultdict(list)
        for each in self._allocations:
            for place in (*each.ports, *map(str, each.ends())):
                found[place].append(each)
        return found

    @cached_property
    def _served_by(self) -> dict[str, list[list[Allocation]]]:
        """By the ports and NCPs of each tenant that jobs use, but for the default table."""
        users = defaultdict(list)
        for each in self._allocations:
            for tenant in each.uses:
                users[tenant].append(each)
        places = defaultdict(set)
        for port in self._view.plan.all_host_ports() if users and self._view.plan else ():
            if port.tenant in users:
                places[port.box].add(port.tenant)
                places[str(port.endpoint)].add(port.tenant)
        return {place: [users[tenant] for tenant in tenants] for place, tenants in places.items()}

    @cached_property
    def _scopes(self) -> list[tuple[Allocation, Scope]]:
        plan = self._view.plan
        return [(each, job_scope(plan, each)) for each in self._allocations] if plan else []

    def touched(self, resources: Sequence[str]) -> list[Allocation]:
        """Where host ports are named, only they count, and not the rest of their NCP."""
        places = [each for each in resources if ":eth" in each] or map(self._lower_end, resources)
        found: dict[str, Allocation] = {}
        for place in dict.fromkeys(places):
            if place.startswith(Role.NCP):
                key = place if ":eth" in place else place.partition(":")[0]
                jobs = list(chain(self._on.get(key, ()), *self._served_by.get(key, ())))
            else:
                jobs = [each for each, scope in self._scopes if scope.relies_on(place)]
            found |= {each.tenant: each for each in jobs}
        return list(found.values())

    def _lower_end(self, resource: str) -> str:
        """A cable goes by its end nearer the hosts, and a chip by its box."""
        if ":fab" not in resource:
            return resource.partition(":")[0]
        return next((str(link_of(*link).lower) for link in self._view.links_of(resource)), "")

    def ids(self, resources: Sequence[str]) -> list[str]:
        return _ids(self.touched(resources))

    def name_in(self, rows: Iterable[AlarmRow]) -> list[AlarmRow]:
        """Each alarm with the jobs that ran while it stood."""
        named = []
        for row in rows:
            jobs = [] if row.kind in _OF_MANAGEMENT else self.touched([row.resource, *row.affects])
            during = (
                each
                for each in jobs
                if (row.cleared is None or each.started <= row.cleared)
                and (each.ended is None or row.raised <= each.ended)
            )
            named.append(row.model_copy(update={"jobs": _ids(during)}) if jobs else row)
        return named


def _ids(allocations: Iterable[Allocation]) -> list[str]:
    return sorted({each.id for each in allocations}, key=natural)


def with_job_status(status: Status, view: FabricView, active: Sequence[Allocation]) -> Status:
    status.alarms = JobMap(view, active).name_in(status.alarms)
    status.jobs, status.jobs_isolated = len(active), sum(each.isolated for each in active)
    status.jobs_touched = sorted({job for row in status.alarms for job in row.jobs}, key=natural)
    return status


def job_metrics(store: AllocationStore, telemetry: Telemetry) -> Iterator[Metric]:
    """The label is `job_id`, since `job` is Prometheus's own."""
    active = store.active
    info = GaugeMetricFamily("ddcos_job_info", "A job that has servers now.", labels=["job_id", "isolated"])
    ports = GaugeMetricFamily(
        "ddcos_job_port_info", "A host port of a job.", labels=["job_id", "box", "port"]
    )
    touched = GaugeMetricFamily(
        "ddcos_job_alarm_active", "An active alarm that touches a job.", labels=["job_id", "kind", "resource"]
    )
    for each in active:
        info.add_metric([each.id, str(each.isolated).lower()], 1)
        for end in each.ends():
            ports.add_metric([each.id, *end], 1)
    for row in JobMap(telemetry.view, active).name_in(map(alarm_row, telemetry.alarms())) if active else ():
        for job in row.jobs:
            touched.add_metric([job, row.kind, row.resource], 1)
    yield from (info, ports, touched)
