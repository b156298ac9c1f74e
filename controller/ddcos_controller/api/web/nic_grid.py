"""Every host port's state, as rows of servers by rails. Ports with no named host make a row for each NCP."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from ddcos.base.wording import natural
from ddcos.fabric.plan.planner import Fabric
from ddcos_controller.telemetry.history import AlarmRecord
from ddcos_controller.telemetry.hosts import HostWatch, PortState

PORTS_PER_PAGE = 2048
_SOUND = frozenset({PortState.UP, PortState.UNUSED, PortState.DISABLED})

RowKind = Literal["server", "ncp"]


class GridNic(BaseModel):
    port: str = Field(description="An endpoint.")
    state: str = Field(description="A host port's state; for one that is up with an alarm, the alarm's kind.")


class GridRow(BaseModel):
    name: str
    nics: list[GridNic | None] = Field(description="One for each of the group's rails.")


class GridGroup(BaseModel):
    """Rows whose NICs are named alike."""

    kind: RowKind
    rails: list[str]
    rows: list[GridRow]


class NicGrid(BaseModel):
    servers: int = Field(description="Like `states` and `rails_out`, of all pages.")
    states: dict[str, int] = Field(description="Host ports by state.")
    rails_out: dict[str, int] = Field(description="By rail, servers' NICs that are faulty or unknown.")
    page: int
    pages: int
    groups: list[GridGroup] = Field(description="Servers come before NCPs, and in each group faults first.")


class NicRow(NamedTuple):
    kind: RowKind
    name: str
    nics: dict[str, tuple[str, str]]
    """By rail, the endpoint and its state."""
    sound: bool

    @property
    def family(self) -> tuple[RowKind, str]:
        return self.kind, re.sub(r"[0-9/]+", "", next(iter(self.nics)))


def nic_rows(plan: Fabric, hosts: HostWatch, alarms: Iterable[AlarmRecord]) -> list[NicRow]:
    """Those with a fault first, so that the first page has them."""
    raised = {end: alarm.kind for alarm in alarms for end in (alarm.resource, *alarm.affects)}
    found: defaultdict[tuple[RowKind, str], dict[str, tuple[str, str]]] = defaultdict(dict)
    for port in filter(None, (hosts.port(planned.endpoint) for planned in plan.all_host_ports())):
        end, (server, _, rail) = str(port.end), port.host.partition(":")
        nics = found[("server", server) if server else ("ncp", port.end.box)]
        if not server:
            rail = port.end.port
        elif not rail or rail in nics:
            rail = f"#{len(nics) + 1}"
        nics[rail] = end, raised.get(end, port.state) if port.state is PortState.UP else port.state
    rows = (
        NicRow(kind, name, nics, all(state in _SOUND for _, state in nics.values()))
        for (kind, name), nics in found.items()
    )
    return sorted(rows, key=lambda row: (row.sound, row.kind == "ncp", natural(row.name)))


def nic_grid(rows: Sequence[NicRow], match: str, page: int) -> NicGrid:
    """A page past the end gives the last."""
    rows = [row for row in rows if match.lower() in row.name.lower()]
    pages = list(_pages(rows))
    page, servers = min(page, len(pages)), [row for row in rows if row.kind == "server"]
    by_family = sorted(pages[page - 1], key=lambda row: (row.kind == "ncp", row.family))
    groups = [list(group) for _, group in groupby(by_family, lambda row: row.family)]
    return NicGrid(
        servers=len(servers),
        states=Counter(str(state) for row in rows for _, state in row.nics.values()),
        rails_out=Counter(
            rail for row in servers for rail, (_, state) in row.nics.items() if state not in _SOUND
        ),
        page=page,
        pages=len(pages),
        groups=list(map(_group, sorted(groups, key=lambda group: (group[0].kind == "ncp", -len(group))))),
    )


def _pages(rows: Sequence[NicRow]) -> Iterator[Sequence[NicRow]]:
    start = ports = 0
    for index, row in enumerate(rows):
        if ports and ports + len(row.nics) > PORTS_PER_PAGE:
            yield rows[start:index]
            start, ports = index, 0
        ports += len(row.nics)
    yield rows[start:]


def _group(rows: Sequence[NicRow]) -> GridGroup:
    rails = sorted({rail for row in rows for rail in row.nics}, key=natural)

    def nic(found: tuple[str, str] | None) -> GridNic | None:
        return GridNic(port=found[0], state=found[1]) if found else None

    shown = [GridRow(name=row.name, nics=[nic(row.nics.get(rail)) for rail in rails]) for row in rows]
    return GridGroup(kind=rows[0].kind, rails=rails, rows=shown)
