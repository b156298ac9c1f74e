"""Shows the host ports that are down as one alarm for each server, rail or NCP.

The history keeps each port by itself, so a port's times stay true whichever groups it passes through.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby

from msgspec.structs import replace

from ddcos.base.wording import natural
from ddcos.fabric.plan.places import HostName
from ddcos_controller.telemetry.alarms import HOST_MISCABLED, HOST_PORT_DOWN
from ddcos_controller.telemetry.history import Spell
from ddcos_controller.telemetry.host_list import host_list
from ddcos_controller.telemetry.hosts import HostPort

TOGETHER_S = 5.0
"""Ports whose alarms were raised this close together, and cleared so too, had one fault."""

_SERVER, _NCP, _RAIL = range(3)
_Group = tuple[int, str]


def group_ports(spells: Sequence[Spell], watched: Iterable[HostPort]) -> list[Spell]:
    """The same alarms, with `host-port-down` grouped. `watched` is read only if two are."""
    moved = {
        port
        for spell in spells
        if spell.kind == HOST_MISCABLED and spell.cleared_s is None
        for port in (spell.resource, *spell.affects)
    }
    shown = [spell for spell in spells if spell.kind != HOST_PORT_DOWN]
    down = [s for s in spells if s.kind == HOST_PORT_DOWN and (s.cleared_s or s.resource not in moved)]
    sizes = (
        Counter(g for port in watched for g in _groups(str(port.end), port.host)) if down[1:] else Counter()
    )
    active = sorted((spell for spell in down if spell.cleared_s is None), key=lambda spell: spell.under)
    for _, together in groupby(active, lambda spell: spell.under):
        shown += _merge(list(together), sizes)
    for ended in _runs([spell for spell in down if spell.cleared_s], "cleared_s"):
        for began in _runs(ended, "raised_s"):
            shown += _merge(began, sizes)
    return shown


def _runs(spells: list[Spell], time: str) -> Iterator[list[Spell]]:
    run: list[Spell] = []
    for spell in sorted(spells, key=lambda spell: getattr(spell, time)):
        if run and getattr(spell, time) - getattr(run[0], time) > TOGETHER_S:
            yield run
            run = []
        run.append(spell)
    yield run


@lru_cache(maxsize=32_768)
def _groups(port: str, host: str) -> list[_Group]:
    name = HostName.parse(host)
    return [g for g in ((_SERVER, name.server), (_NCP, port.partition(":")[0]), (_RAIL, name.nic)) if g[1]]


def _merge(spells: list[Spell], sizes: Counter[_Group]) -> Iterator[Spell]:
    """Whole groups come first, the largest first. Then a server's NICs, or most of a rail or an NCP."""
    left = {spell.resource: spell for spell in sorted(spells, key=lambda spell: natural(spell.resource))}
    if len(left) < len(spells):  # a port that flapped
        yield from (spell for spell in spells if left[spell.resource] is not spell)
    members: defaultdict[_Group, list[str]] = defaultdict(list)
    for port, spell in left.items():
        for group in _groups(port, spell.host):
            members[group].append(port)
    for group in sorted(members, key=lambda g: (len(members[g]) < sizes[g], -len(members[g]), g)):
        own, count = [port for port in members[group] if port in left], len(members[group])
        if len(own) > 1 and (group[0] == _SERVER or 2 * count > sizes[group]):
            yield _one(group, [left.pop(port) for port in own], count, max(count, sizes[group]))
    yield from left.values()


def _one(group: _Group, spells: list[Spell], count: int, size: int) -> Spell:
    kind, name = group
    ports, hosts = [spell.resource for spell in spells], host_list(spell.host for spell in spells)
    share = f"any of its {size:,}" if count == size else f"{count:,} of its {size:,}"
    if kind == _SERVER:
        nics = ", ".join(spell.host.partition(":")[2] or spell.resource for spell in spells)
        text = f"{hosts} has no carrier on {share} NICs ({nics}); check the server"
    else:
        subject, check = (
            (name, "its host cables") if kind == _NCP else (f"rail {name}", "those NICs and cables")
        )
        text = f"{subject} has no carrier on {share} host ports{hosts and f' ({hosts})'}; check {check}"
    return replace(
        spells[0],
        resource=name if kind == _NCP else ports[0],
        affects=ports if kind == _NCP else ports[1:],
        text=text,
        host=hosts,
        grouped=len(spells),
        raised_s=max(spell.raised_s for spell in spells),
        id=None,
    )
