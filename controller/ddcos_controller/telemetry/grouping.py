"""Groups what the boxes raise, and what their silence shows, into one alarm for each root cause."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.topology import PlannedLink
from ddcos.views.state import BoxAlarm
from ddcos_controller.telemetry.alarms import (
    BOX_DOWN,
    BOX_UNREACHABLE,
    LOW_CAPACITY,
    MANAGEMENT_DOWN,
    Alarm,
    Key,
)
from ddcos_controller.telemetry.link_alarms import CONSEQUENCES, link_alarms
from ddcos_controller.telemetry.view import FabricView, link_of

_WRONG_KEY = "wrong-key"


def group_alarms(view: FabricView, roots: dict[str, Alarm]) -> list[Alarm]:
    """`roots` has the alarm of each failed box, and gains those of boxes and chips that take blame."""
    on_links: defaultdict[PlannedLink, list[tuple[Key, BoxAlarm]]] = defaultdict(list)
    others: list[Alarm] = []
    for name in view.names:
        box = view.boxes.get(name)
        for key, raised in box.state.alarms.items() if box else ():
            down = name in roots and roots[name].kind == BOX_DOWN
            end = Endpoint(name, key[1].partition(":")[2])
            if down and (name not in view.live or key[0] in CONSEQUENCES or key[0] == LOW_CAPACITY):
                roots[name].grouped.append(key)
            elif not (raised.far_box and end.port):
                host = view.host_name(end) if end.port else None
                others += [Alarm(*key, raised.text, host=host or "")] if name in view.live else []
            elif raised.far_port and view.link(end):  # a stream may bring an alarm's leaves apart
                far = Endpoint(raised.far_box, raised.far_port)
                if key[0] in CONSEQUENCES and far.box in roots and roots[far.box].kind != BOX_UNREACHABLE:
                    roots[far.box].grouped.append(key)
                else:
                    on_links[link_of(end, far)].append((key, raised))
    of_links = link_alarms(view, on_links, roots, others)
    # Every NCP raises the same alarm for two that have one id.
    others = list({alarm.key: alarm for alarm in others if roots.get(alarm.resource) is not alarm}.values())
    others = _merge_wrong_keys(view, _merge_low_capacity(view, roots, others))
    return [*_merge_unreachable(view, roots), *others, *of_links]


def _merge_wrong_keys(view: FabricView, alarms: list[Alarm]) -> list[Alarm]:
    """Where chips learn reachability, every NCP refuses one with another key, and that one refuses them."""
    refusing = {
        alarm.resource: view.live[alarm.resource].alarms[alarm.key].far_box
        for alarm in alarms
        if alarm.kind == _WRONG_KEY and alarm.resource in view.live
    }
    for odd, count in Counter(refusing.values()).most_common(1):
        if count > 1:
            names = [name for name, far in refusing.items() if odd in (name, far)]
            text = f"{odd} signs with a key that other NCPs lack; give it the fabric's key"
            merged = Alarm(_WRONG_KEY, odd, text, grouped=[(_WRONG_KEY, name) for name in names])
            return [merged, *(alarm for alarm in alarms if alarm.key not in merged.grouped)]
    return alarms


def _merge_unreachable(view: FabricView, roots: Mapping[str, Alarm]) -> list[Alarm]:
    silent = [alarm for alarm in roots.values() if alarm.kind == BOX_UNREACHABLE]
    if view.live or len(silent) < 2:
        return list(roots.values())
    first = silent[0].resource
    text = (
        f"none of the {len(silent)} boxes answers; check the management network ({view.boxes[first].reason})"
    )
    return [
        _one_for_all(MANAGEMENT_DOWN, silent, text),
        *(a for a in roots.values() if a.kind != BOX_UNREACHABLE),
    ]


def _merge_low_capacity(view: FabricView, roots: Mapping[str, Alarm], alarms: list[Alarm]) -> list[Alarm]:
    """NCPs that are short of links only because NCFs have failed share one alarm."""
    if not roots or not any(alarm.kind == LOW_CAPACITY for alarm in alarms):
        return alarms
    own_faults = {
        lower.box for lower, upper in view.outages if upper.box not in roots and view.chip(upper) not in roots
    }
    shared = [alarm for alarm in alarms if alarm.kind == LOW_CAPACITY and alarm.resource not in own_faults]
    if len(shared) < 2:
        return alarms
    merged = _one_for_all(LOW_CAPACITY, shared, f"{shared[0].text}; so did {len(shared) - 1} other NCPs")
    keys = set(merged.grouped)
    return [merged, *(alarm for alarm in alarms if alarm.key not in keys)]


def _one_for_all(kind: str, alarms: Sequence[Alarm], text: str) -> Alarm:
    grouped = [key for alarm in alarms for key in (alarm.key, *alarm.grouped)]
    return Alarm(kind, alarms[0].resource, text, [alarm.resource for alarm in alarms[1:]], grouped)
