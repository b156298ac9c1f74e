"""Where a view gets its boxes from."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ddcos.fabric.plan.planner import Fabric
from ddcos.gnmi.client import GnmiClient
from ddcos.platform.ids import Role
from ddcos.views.narrowing import NOTHING, ROUTES_IN_USE, RouteFilter, RowFilter
from ddcos.views.reading import Connect, ask
from ddcos.views.rows import Row, Shown


@dataclass(frozen=True, slots=True)
class Source:
    connect: Connect
    names: list[str]
    whole_fabric: bool
    """No box was named, so views that would repeat themselves on every NCP list each entry once."""
    plan: Fabric | None = None
    named: RowFilter = NOTHING
    routes: RouteFilter = ROUTES_IN_USE

    @property
    def ncps(self) -> list[str]:
        """A box that was named is read whatever it is: a blank one has no role yet."""
        return [name for name in self.names if name.startswith(Role.NCP) or not self.whole_fabric]

    async def rows(
        self, names: list[str], read: Callable[[str, GnmiClient], Awaitable[list[Row]]]
    ) -> Shown[Row]:
        answers = await ask(self.connect, names, read)
        return Shown(items=[row for rows in answers.found.values() for row in rows], missing=answers.missing)
