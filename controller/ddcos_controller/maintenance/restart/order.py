"""Which boxes a rolling restart takes together. No I/O."""

import bisect
import functools
from collections.abc import Sequence

from ddcos.base.errors import Refused
from ddcos.fabric.plan.planner import Fabric
from ddcos.platform.ids import Role
from ddcos_controller.assurance.forecast import Forecast, forecast
from ddcos_controller.maintenance.convergence import Survey


def restart_order(plan: Fabric, boxes: Sequence[str]) -> list[str]:
    """Plane by plane, since a plane's boxes together cost no more than one of them; then the NCPs."""

    def place(name: str) -> tuple[bool, int, int]:
        box = plan.boxes[name]
        return box.role is Role.NCP, _plane(plan, name), box.switch_id

    return sorted(set(boxes), key=place)


def _plane(plan: Fabric, name: str) -> int:
    role, group, number = plan.boxes[name].slot
    return {Role.NCF: number, Role.SPINE: group, Role.NCP: 0}[role]


def _if_healthy(plan: Fabric, boxes: Sequence[str]) -> int:
    """How many from the front lie in the planes that a fabric with no fault can spare."""
    spare = int(plan.topology.ncfs_per_pod * (1 - plan.intent.topology.min_capacity) + 1e-9)
    planes = [_plane(plan, name) for name in boxes]
    return sum(map(planes.count, list(dict.fromkeys(planes))[:spare]))


def next_wave(
    now: Survey, waiting: Sequence[str], done: Sequence[str], most: int | None, force: bool
) -> list[str]:
    """As many from the front of `waiting` as keep the floor.

    The first NCF and the first NCP go alone, so that a release that does not start costs one box.
    """
    plan = now.graph.plan
    ncps = {box.name for box in plan.topology.ncps}
    hitless = waiting[0] in ncps
    alike = [name for name in waiting if (name in ncps) == hitless]
    alike = alike[: most if any((name in ncps) == hitless for name in done) else 1]
    if hitless:
        return alike[: max(1, int(len(ncps) * (1 - plan.intent.topology.min_capacity)))]

    @functools.cache
    def harm(count: int) -> str | None:
        return now.blind_spot or _harm(forecast(now.graph, now.balanced, alike[:count]))

    # A forecast of a large fabric is slow, so the likely answer is tried before any search.
    likely, counts = _if_healthy(plan, alike), range(1, len(alike) + 1)
    if likely and harm(likely):
        low, high = 0, likely - 1
    elif likely == len(alike) or harm(likely + 1):
        low = high = likely
    else:
        low, high = likely + 1, len(alike)
    count = bisect.bisect_left(counts, True, low, high, key=lambda count: bool(harm(count)))
    if not count and not force:
        raise Refused(f"{alike[0]} cannot be drained: {harm(1)}; mend or undrain other links, or add --force")
    return alike[: count or 1]


def _harm(after: Forecast) -> str | None:
    if after.cut_off:
        return f"the hosts of {after.cut_off[0]} would be cut off"
    if after.worst and after.below_floor:
        pair = f"{after.worst.source} to {after.worst.destination}"
        return (
            f"{pair} would keep {after.worst.ratio:.3g} of its bandwidth, below min-capacity {after.floor:g}"
        )
    return None


def plan_waves(
    now: Survey, waiting: Sequence[str], done: Sequence[str], most: int | None, force: bool
) -> list[list[str]]:
    """The waves if the fabric stays as it is."""
    waves: list[list[str]] = []
    while waiting:
        waves.append(next_wave(now, waiting, done, most, force))
        waiting, done = waiting[len(waves[-1]) :], [*done, *waves[-1]]
    return waves
