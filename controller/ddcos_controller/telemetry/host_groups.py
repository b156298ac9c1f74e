"""Shows the host ports that are down as one alarm for each server, rail, NCP or broken-out cage.

The history keeps each port by itself, so a port's times stay true whichever groups it passes through.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby

from msgspec.structs import replace

from ddcos.base.wording import natural
from ddcos.fabric.plan.places import HostName
from ddcos_controller.telemetry.alarms import BGP_DOWN, HOST_MISCABLED, HOST_PORT_DOWN
from ddcos_controller.telemetry.history import AlarmRecord
from ddcos_controller.telemetry.host_list import host_list
from ddcos_controller.telemetry.hosts import WatchedPort

TOGETHER_S = 5.0
"""Ports whose alarms were raised this close together, and cleared so too, had one fault."""

_SERVER, _CAGE, _NCP, _RAIL = range(4)
_Group = tuple[int, str]


def group_ports(records: Sequence[AlarmRecord], watched: Iterable[WatchedPort]) -> list[AlarmRecord]:
    """The same alarms, with `host-port-down` grouped. `watched` is read only if two are."""
    moved = {
        port
        for record in records
        if record.kind == HOST_MISCABLED and record.cleared_s is None
        for port in (record.resource, *record.affects)
    }
    shown = [record for record in records if record.kind != HOST_PORT_DOWN]
    down = [s for s in records if s.kind == HOST_PORT_DOWN and (s.cleared_s or s.resource not in moved)]
    shown, down = _with_sessions(shown, down)
    sizes = (
        Counter(g for port in watched for g in _groups(str(port.end), port.host)) if down[1:] else Counter()
    )
    active = sorted((record for record in down if record.cleared_s is None), key=lambda record: record.under)
    for _, together in groupby(active, lambda record: record.under):
        shown += _merge(list(together), sizes)
    for ended in _runs([record for record in down if record.cleared_s], "cleared_s"):
        for began in _runs(ended, "raised_s"):
            shown += _merge(began, sizes)
    return shown


def _with_sessions(
    others: list[AlarmRecord], down: list[AlarmRecord]
) -> tuple[list[AlarmRecord], list[AlarmRecord]]:
    """A port's alarm stands for that of the BGP sessions which went with it."""
    sessions: defaultdict[str, list[AlarmRecord]] = defaultdict(list)
    for record in others:
        if record.kind == BGP_DOWN:
            sessions[record.resource].append(record)
    hidden: set[int] = set()
    ports = []
    for port in down:
        own = {id(each) for each in sessions.get(port.resource, ()) if _went_with(each, port)}
        hidden |= own
        ports.append(replace(port, text=f"{port.text}. BGP is down with it") if own else port)
    return [record for record in others if id(record) not in hidden], ports


def _went_with(session: AlarmRecord, port: AlarmRecord) -> bool:
    if session.cleared_s is None or port.cleared_s is None:
        return session.cleared_s == port.cleared_s
    return max(abs(session.raised_s - port.raised_s), session.cleared_s - port.cleared_s) <= TOGETHER_S


def _runs(records: list[AlarmRecord], time: str) -> Iterator[list[AlarmRecord]]:
    run: list[AlarmRecord] = []
    for record in sorted(records, key=lambda record: getattr(record, time)):
        if run and getattr(record, time) - getattr(run[0], time) > TOGETHER_S:
            yield run
            run = []
        run.append(record)
    yield run


@lru_cache(maxsize=32_768)
def _groups(port: str, host: str) -> list[_Group]:
    name, box, cage = HostName.parse(host), port.partition(":")[0], port.rpartition("/")[0]
    return [g for g in ((_SERVER, name.server), (_CAGE, cage), (_NCP, box), (_RAIL, name.nic)) if g[1]]


def _merge(records: list[AlarmRecord], sizes: Counter[_Group]) -> Iterator[AlarmRecord]:
    """Whole groups come first, the largest first. Then a server's NICs, or most of a rail or an NCP.

    Whole cages come last: servers that are off leave cages dark too.
    """
    left = {each.resource: each for each in sorted(records, key=lambda each: natural(each.resource))}
    if len(left) < len(records):  # a port that flapped
        yield from (record for record in records if left[record.resource] is not record)
    members: defaultdict[_Group, list[str]] = defaultdict(list)
    for port, record in left.items():
        for group in _groups(port, record.host):
            members[group].append(port)
    for group in sorted(
        members, key=lambda g: (g[0] == _CAGE, len(members[g]) < sizes[g], -len(members[g]), g)
    ):
        own, count = [port for port in members[group] if port in left], len(members[group])
        enough = len(own) >= sizes[group] if group[0] == _CAGE else 2 * count > sizes[group]
        if len(own) > 1 and (group[0] == _SERVER or enough):
            yield _one(group, [left.pop(port) for port in own], count, max(count, sizes[group]))
    yield from left.values()


def _one(group: _Group, records: list[AlarmRecord], count: int, size: int) -> AlarmRecord:
    kind, name = group
    ports, hosts = [record.resource for record in records], host_list(record.host for record in records)
    share = f"any of its {size:,}" if count == size else f"{count:,} of its {size:,}"
    if kind == _SERVER:
        nics = ", ".join(record.host.partition(":")[2] or record.resource for record in records)
        text = f"{hosts} has no carrier on {share} NICs ({nics}); check the server"
    else:
        subject = f"rail {name}" if kind == _RAIL else name
        check = {_CAGE: "its optic and cable", _NCP: "its host cables", _RAIL: "those NICs and cables"}[kind]
        text = f"{subject} has no carrier on {share} host ports{hosts and f' ({hosts})'}; check {check}"
    return replace(
        records[0],
        resource=name if kind == _NCP else ports[0],
        affects=ports if kind == _NCP else ports[1:],
        text=text,
        host=hosts,
        grouped=len(records),
        raised_s=max(record.raised_s for record in records),
        id=None,
    )
