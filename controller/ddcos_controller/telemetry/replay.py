"""Turns what boxes logged while nobody listened into alarm records. It does no I/O."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from ddcos.events import Event, EventKind
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.views.log import resources
from ddcos_controller.telemetry.alarms import (
    BOX_DOWN,
    BOX_ISOLATED,
    DRAINED,
    HOST_PORT_DOWN,
    LOW_CAPACITY,
    MISCABLED,
    Key,
    box_down,
)
from ddcos_controller.telemetry.history import BRIEF_S, REGROUP_S, AlarmRecord
from ddcos_controller.telemetry.hosts import PORT_SHUT
from ddcos_controller.telemetry.link_alarms import CONSEQUENCES
from ddcos_controller.telemetry.view import FabricView, link_of

_FOREVER = float("inf")
_EARLIER = -_FOREVER
"""When a fault began of which only the end is among the events."""
_SAME_MOMENT_S = 1.0
_CHIP_LOST = "chip-lost"


class Amendment(NamedTuple):
    records: list[AlarmRecord]
    """New ones, and known ones with truer times."""
    began_s: dict[Key, float]
    """Of faults that last, and have no record yet."""


def faults(view: FabricView, box: str, events: Iterable[Event]) -> list[AlarmRecord]:
    """From one box's events, oldest first, whose times are already the history's."""
    found: list[AlarmRecord] = []
    lasting: dict[Key, AlarmRecord] = {}
    seen: set[Key] = set()
    for event in events:
        if event.kind == EventKind.AGENT_STARTED:  # it raises again what still holds
            for key in [key for key in lasting if key[0] not in (HOST_PORT_DOWN, PORT_SHUT)]:
                lasting.pop(key).cleared_s = event.time_s
        for record, begins in _changes(view, box, event):
            key = record.kind, record.resource
            if begins and key not in lasting:
                found.append(lasting.setdefault(key, record))
            elif not begins and key in lasting:
                lasting.pop(key).cleared_s = event.time_s
            elif not begins and key not in seen:
                found.append(replace(record, raised_s=_EARLIER, cleared_s=event.time_s))
            seen.add(key)
    return found


def _changes(view: FabricView, box: str, event: Event) -> Iterator[tuple[AlarmRecord, bool]]:
    """Each fault that the event begins or ends, as the controller would have named it."""
    for resource in resources(event):
        end = Endpoint(box, resource.partition(":")[2])
        far = Endpoint(*event.far.split(":", 1)) if event.far else view.peers.get(box, {}).get(end.port)
        lower, *upper = map(str, link_of(end, far)) if far else [resource]
        host = (view.host_name(end) if end.port and not far else None) or ""
        record = AlarmRecord(event.alarm, lower, event.text, upper, 0, event.time_s, host=host)
        if event.alarm:
            yield record, event.kind != EventKind.ALARM_CLEARED
        elif event.kind in (EventKind.LINK_UP, EventKind.LINK_DRAINED, EventKind.LINK_OUT) and far:
            text = f"{lower} to {upper[0]} is drained or disabled"
            yield replace(record, kind=DRAINED, text=text), event.kind == EventKind.LINK_DRAINED
        elif event.kind in (EventKind.PORT_UP, EventKind.PORT_DOWN, EventKind.PORT_SHUT):
            place = f"{host} on {end}" if host else end
            text = f"{place} has no carrier; check the host, its NIC and the cable"
            yield replace(record, kind=HOST_PORT_DOWN, text=text), event.kind == EventKind.PORT_DOWN
            yield (
                replace(record, kind=PORT_SHUT, text=f"{end} is shut on its box"),
                event.kind == EventKind.PORT_SHUT,
            )


def amend(
    view: FabricView, logged: Mapping[str, Sequence[AlarmRecord]], known: Sequence[AlarmRecord]
) -> Amendment:
    """`logged` has each box's `faults`, and `known` the history's records of that time, which it changes."""
    found = _united(record for records in logged.values() for record in records)
    roots = list(_whole_boxes(view, found, logged))
    wider: defaultdict[str, list[AlarmRecord]] = defaultdict(list)
    by_key: defaultdict[Key, list[AlarmRecord]] = defaultdict(list)
    for record in known:
        by_key[record.kind, record.resource].append(record)
    for record in (*known, *roots, *(each for each in found if each.kind == _CHIP_LOST)):
        for place in {*map(_cage, (record.resource, *record.affects))}:
            wider[place].append(record)
    amendment = Amendment([], {})
    pieces: dict[int, tuple[AlarmRecord, list[AlarmRecord]]] = {}
    for fault in sorted([*roots, *_by_cable(view, found)], key=lambda record: record.raised_s):
        key = fault.kind, fault.resource
        # Of a fault that began earlier, only the last moment is known.
        span = fault if fault.raised_s != _EARLIER else replace(fault, raised_s=_end_s(fault))
        if same := next((record for record in by_key[key] if _overlap(span, record)), None):
            pieces.setdefault(id(same), (same, []))[1].append(fault)
        elif fault.raised_s != _EARLIER and not _is_part(view, fault, wider):
            if fault.cleared_s is None:
                amendment.began_s[key] = fault.raised_s
            else:
                amendment.records.append(fault)
    for record, own in pieces.values():
        amendment.records.extend(_corrected(record, own))
    return amendment


def _cage(resource: str) -> str:
    return re.sub(r"(:fab[0-9]+).*", r"\1", resource)


def _end_s(record: AlarmRecord) -> float:
    return _FOREVER if record.cleared_s is None else record.cleared_s


def _overlap(one: AlarmRecord, other: AlarmRecord, slack_s: float = 0.0) -> bool:
    return one.raised_s <= _end_s(other) + slack_s and other.raised_s <= _end_s(one) + slack_s


def _united(records: Iterable[AlarmRecord]) -> list[AlarmRecord]:
    """Both ends log a link's fault, and an agent that restarts raises its alarms again."""
    united: list[AlarmRecord] = []
    for record in sorted(records, key=lambda record: (record.kind, record.resource, record.raised_s)):
        last = united[-1] if united else None
        same = last and (last.kind, last.resource) == (record.kind, record.resource)
        if last and same and _overlap(last, record, _SAME_MOMENT_S):
            last.cleared_s = max(last, record, key=_end_s).cleared_s
            if last.raised_s == _EARLIER:  # the far end of a link that is drained logs only that it is out
                last.raised_s, last.text = record.raised_s, record.text
        else:
            united.append(replace(record))
    return united


def _by_cable(view: FabricView, found: Iterable[AlarmRecord]) -> Iterator[AlarmRecord]:
    """One record for the links of a cable that failed together."""
    groups: defaultdict[Key, list[list[AlarmRecord]]] = defaultdict(list)
    for record in sorted(found, key=lambda record: record.raised_s):
        if not record.affects:
            yield record
            continue
        alike = groups[record.kind, str(view.cable_end(Endpoint.parse(record.resource)))]
        if not alike or record.raised_s > alike[-1][0].raised_s + _SAME_MOMENT_S:
            alike.append([])
        alike[-1].append(record)
    for links in chain.from_iterable(groups.values()):
        first, *others = (
            name
            for ends in ([each.resource for each in links], [each.affects[0] for each in links])
            for name in view.shortest(map(Endpoint.parse, ends))
        )
        text = links[0].text.replace(links[0].resource, first).replace(links[0].affects[0], others[-1])
        cleared_s = max(links, key=_end_s).cleared_s
        yield replace(links[0], resource=first, affects=others, text=text, cleared_s=cleared_s)


def _whole_boxes(
    view: FabricView, found: Sequence[AlarmRecord], logged: Mapping[str, Sequence[AlarmRecord]]
) -> Iterator[AlarmRecord]:
    """One record for a box or a chip that lost all its links at once, or for a box that was drained."""
    of_box: defaultdict[Key, list[AlarmRecord]] = defaultdict(list)
    for record in found:
        for end in map(Endpoint.parse, (record.resource, *record.affects)) if record.affects else ():
            for name in (
                dict.fromkeys([end.box, view.chip(end)]) if record.kind in ("link-down", DRAINED) else ()
            ):
                of_box[record.kind, name].append(record)
    taken: set[int] = set()
    for (kind, name), records in sorted(of_box.items(), key=lambda item: -len(item[1])):
        links, own = view.link_count(name), logged.get(name.partition(":")[0], ())
        for moment_s in sorted({record.raised_s for record in records}) if len(records) >= links > 1 else ():
            out = [r for r in records if r.raised_s <= moment_s < _end_s(r) and id(r) not in taken]
            if len(out) < links:
                continue
            new = sorted((record for record in out if record.raised_s >= moment_s - REGROUP_S), key=_end_s)
            taken.update(map(id, new))
            # Links that stay out have faults of their own.
            back = [record for record in new if _end_s(record) <= _end_s(new[0]) + REGROUP_S][-1]
            root = AlarmRecord(DRAINED, name, f"{name} is drained", [], len(new), moment_s, back.cleared_s)
            moment = replace(root, cleared_s=moment_s)
            if kind == DRAINED:
                yield root
            elif lost := [
                r for r in found if (r.kind, r.resource) == (_CHIP_LOST, name) and _overlap(r, root)
            ]:
                lost[0].grouped = len(new)
            elif ":" in name or any(r.kind == kind and _overlap(r, moment, _SAME_MOMENT_S) for r in own):
                yield replace(root, kind=BOX_ISOLATED, text=f"{name} had no carrier on any fabric link")
            else:
                alarm = box_down(view, name, f"was down: its {links} links were dark")
                yield replace(root, kind=BOX_DOWN, text=alarm.text, host=alarm.host)


def _is_part(view: FabricView, fault: AlarmRecord, wider: Mapping[str, Sequence[AlarmRecord]]) -> bool:
    """Whether another record stands for it: its box's, its chip's, its cable's, or one that boxes share."""
    ends = fault.resource, *fault.affects
    brief = _end_s(fault) - fault.raised_s < BRIEF_S
    follows = fault.kind in CONSEQUENCES or (fault.kind == LOW_CAPACITY and brief)
    roots = (BOX_DOWN, BOX_ISOLATED, _CHIP_LOST) if follows else (DRAINED,) if fault.kind == DRAINED else ()
    chips = (view.chip(link) for end in ends if ":fab" in end for link in view.link_ends(end))
    for name in {*chips, *(end.partition(":")[0] for end in ends)}:
        for root in wider.get(name, ()):
            within = root.raised_s - REGROUP_S <= fault.raised_s and _end_s(fault) <= _end_s(root) + REGROUP_S
            if root.kind in roots and root is not fault and root.resource == name and within:
                return True
    return any(
        other is not fault
        and (other.kind == fault.kind or (fault.affects and other.kind in (MISCABLED, *CONSEQUENCES)))
        and _overlap(fault, other)
        for end in ends
        for other in wider.get(_cage(end), ())
    )


def _corrected(record: AlarmRecord, logged: Sequence[AlarmRecord]) -> list[AlarmRecord]:
    """A record that spans the gap, as the one or more faults that it really was. It becomes the last."""
    if record.cleared_s is None and logged[-1].cleared_s is not None:
        return []  # the controller knows of something that keeps it
    first_s = record.raised_s if logged[0].raised_s == _EARLIER else min(record.raised_s, logged[0].raised_s)
    *earlier, last = replace(logged[0], raised_s=first_s), *logged[1:]
    ended = [replace(record, id=None, under="", raised_s=f.raised_s, cleared_s=f.cleared_s) for f in earlier]
    record.raised_s, record.cleared_s = last.raised_s, last.cleared_s or record.cleared_s
    return [*ended, record]
