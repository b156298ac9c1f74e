"""Groups what the boxes raise, and what their silence shows, into one alarm for each root cause."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from ddcos.base.wording import some
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.topology import PlannedCable
from ddcos.views.state import UP, BoxAlarm
from ddcos_controller.telemetry.collector import StreamState
from ddcos_controller.telemetry.host_list import host_list
from ddcos_controller.telemetry.plugs import fabric_plugs, tangles
from ddcos_controller.telemetry.view import FabricView, cable_of

BOX_DOWN = "box-down"
BOX_UNREACHABLE = "box-unreachable"
BOX_MISSING = "box-missing"
BOX_BLANK = "box-blank"
BOX_ISOLATED = "box-isolated"
MANAGEMENT_DOWN = "management-down"
WRONG_SPEED = "wrong-speed"
WRONG_TENANT = "wrong-tenant"
LOW_CAPACITY = "low-capacity"
HOST_PORT_DOWN = "host-port-down"
HOST_MISCABLED = "host-miscabled"
MISCABLED = "miscabled"
LINK_ERRORS = "link-errors"
PACKET_LOSS = "packet-loss"
TABLE_DAMAGED = "table-damaged"
STORE_FAILING = "store-failing"
CERTIFICATE_EXPIRING = "certificate-expiring"
CLOCK_OFF = "clock-off"
DRAINED = "drained"
"""Not an alarm: it is kept in the history only, to explain lost capacity."""

# What a link shows when the box at its far end fails. A wrong cable is a fault of its own.
_CONSEQUENCES = frozenset({"link-down", "link-unidentified", "link-one-way", "link-flapping", "peer-silent"})
# When every cable of a box has one of these, the box is at fault, not the cables.
_WHOLE_BOX = {
    "link-down": (BOX_ISOLATED, "has no carrier on any fabric link; check its cables and its chip"),
    "wrong-key": ("wrong-key", "signs with a key that no neighbour has; give it the fabric's key"),
    "peer-silent": ("peer-silent", "has an agent that no neighbour hears; restart it"),
}
_GRAVEST_FIRST = ("duplicate-id", "wrong-key", "miscabled", "link-errors", "link-one-way", "link-flapping")

Key = tuple[str, str]
"""Kind and resource."""


@dataclass(slots=True)
class Alarm:
    kind: str
    resource: str
    text: str
    affects: list[str] = field(default_factory=list)
    """The other end of a cable, or the boxes that share this alarm."""
    grouped: list[Key] = field(default_factory=list)
    """The alarms that this one stands for."""
    host: str = ""

    @property
    def key(self) -> Key:
        return self.kind, self.resource


def group_alarms(view: FabricView, roots: dict[str, Alarm]) -> list[Alarm]:
    """`roots` has the alarm of each failed box, and gains those of boxes whose cables all have one fault."""
    on_cables: defaultdict[PlannedCable, list[tuple[Key, BoxAlarm]]] = defaultdict(list)
    others: list[Alarm] = []
    for name in view.names:
        box = view.boxes.get(name)
        for key, raised in box.state.alarms.items() if box else ():
            down = name in roots and roots[name].kind == BOX_DOWN
            if down and (name not in view.live or key[0] in _CONSEQUENCES or key[0] == LOW_CAPACITY):
                roots[name].grouped.append(key)
            elif not raised.far_box:
                host = view.host_name(Endpoint(name, key[1].partition(":")[2])) if ":" in key[1] else None
                others += [Alarm(*key, raised.text, host=host or "")] if name in view.live else []
            elif name in view.witnesses:
                far = Endpoint(raised.far_box, raised.far_port)
                if key[0] in _CONSEQUENCES and far.box in roots and roots[far.box].kind != BOX_UNREACHABLE:
                    roots[far.box].grouped.append(key)
                else:
                    on_cables[cable_of(Endpoint(name, key[1].partition(":")[2]), far)].append((key, raised))
    cables = {cable: _cable_alarm(cable, raised) for cable, raised in on_cables.items()}
    _blame_boxes(view, roots, cables)
    swaps = _untangle(view, cables)
    boxes = *_merge_unreachable(view, roots), *_merge_low_capacity(view, roots, others)
    return [*boxes, *swaps, *cables.values()]


def failed_boxes(view: FabricView) -> Iterator[Alarm]:
    for name in view.names:
        box = view.boxes.get(name)
        if box is None:
            yield Alarm(
                BOX_MISSING, name, f"{name} is in the intent but not in the inventory; add or provision it"
            )
        elif box.live and view.plan and not box.state.about.box:
            yield Alarm(BOX_BLANK, name, f"{name} has no configuration yet")
        elif box.contact is StreamState.STALE:
            links = list(view.far_links(name))
            if links and not any(link.carrier for link in links):
                why = f"no answer, and its {len(links)} links are dark; check its power"
                yield box_down(view, name, f"is down: {why}")
            elif links and all(link.state in ("down", "unidentified", "silent") for link in links):
                why = "no answer, and no link in service; it is starting or blank, or its agent is gone"
                yield box_down(view, name, f"is down: {why}")
            else:
                up = sum(link.state == UP for link in links)
                still = f"; its neighbours still use {up} of its links" if up else ""
                yield Alarm(BOX_UNREACHABLE, name, f"{name} does not answer{still} ({box.reason})")


def box_down(view: FabricView, name: str, what: str) -> Alarm:
    hosts = host_list(port.host for port in view.plan.host_ports(name).values()) if view.plan else ""
    return Alarm(BOX_DOWN, name, f"{name} {what}{hosts and f'. Cut off: {hosts}'}", host=hosts)


def _cable_alarm(cable: PlannedCable, raised: Sequence[tuple[Key, BoxAlarm]]) -> Alarm:
    def rank(item: tuple[Key, BoxAlarm]) -> tuple[int, bool]:
        kind, resource = item[0]
        gravity = _GRAVEST_FIRST.index(kind) if kind in _GRAVEST_FIRST else len(_GRAVEST_FIRST)
        return gravity, resource != str(cable.lower)

    (kind, _), chosen = min(raised, key=rank)
    return Alarm(kind, str(cable.lower), chosen.text, [str(cable.upper)], [key for key, _ in raised])


def _blame_boxes(view: FabricView, roots: dict[str, Alarm], cables: dict[PlannedCable, Alarm]) -> None:
    of_box: defaultdict[Key, list[PlannedCable]] = defaultdict(list)
    for cable, alarm in cables.items():
        for end in cable if alarm.kind in _WHOLE_BOX else ():
            of_box[alarm.kind, end.box].append(cable)
    for (kind, name), own in sorted(of_box.items(), key=lambda item: -len(item[1])):
        own = [cable for cable in own if cable in cables]
        if name in roots and kind in _CONSEQUENCES and kind != "link-down":
            root = roots[name]
        elif name not in roots and len(own) > 1 and len(own) == len(view.peers.get(name, ())):
            root = roots[name] = Alarm(_WHOLE_BOX[kind][0], name, f"{name} {_WHOLE_BOX[kind][1]}")
        else:
            continue
        for cable in own:
            root.grouped += cables.pop(cable).grouped


def _untangle(view: FabricView, cables: dict[PlannedCable, Alarm]) -> list[Alarm]:
    """Takes out the cables whose plugs are in each other's ports, and gives one alarm for each such set."""
    wrong = [end for cable, alarm in cables.items() if alarm.kind == MISCABLED for end in cable]
    if not wrong or view.plan is None:
        return []
    planned = ((end, view.peers.get(end.box, {}).get(end.port)) for end in wrong)
    wanted = list(dict.fromkeys(cable_of(end, far) for end, far in planned if far))
    links = {end: link for end in chain(wrong, *wanted) if (link := view.link(end))}
    found = list(tangles(wanted, fabric_plugs(view.plan, links, view.witnesses)[0]))
    tangle_of = {end: index for index, tangle in enumerate(found) for end in tangle.ports}
    parts: defaultdict[int, list[Alarm]] = defaultdict(list)
    for cable, alarm in list(cables.items()):
        index = tangle_of.get(cable.lower, tangle_of.get(cable.upper))
        if index is not None and alarm.kind in (MISCABLED, "link-down"):
            parts[index].append(cables.pop(cable))
    alarms = []
    for index, own in parts.items():
        tangle = found[index]
        first, *others = map(str, tangle.ports)
        why = tangle.steps[0].why if tangle.steps[0].action == "exchange" else own[0].text
        grouped = [key for alarm in own for key in alarm.grouped]
        alarms.append(Alarm(MISCABLED, first, f"{why}; {tangle.fix}", others, grouped))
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
    own_faults = {cable.lower.box for cable in view.outages if cable.upper.box not in roots}
    shared = [alarm for alarm in alarms if alarm.kind == LOW_CAPACITY and alarm.resource not in own_faults]
    if len(shared) < 2:
        return alarms
    merged = _one_for_all(LOW_CAPACITY, shared, f"{shared[0].text}; so did {len(shared) - 1} other NCPs")
    keys = set(merged.grouped)
    return [merged, *(alarm for alarm in alarms if alarm.key not in keys)]


def _one_for_all(kind: str, alarms: Sequence[Alarm], text: str) -> Alarm:
    grouped = [key for alarm in alarms for key in (alarm.key, *alarm.grouped)]
    return Alarm(kind, alarms[0].resource, text, [alarm.resource for alarm in alarms[1:]], grouped)


def wrong_speeds(view: FabricView, placed: Mapping[str, int]) -> Iterator[Alarm]:
    """Ports that differ from the intent, on boxes that hold the revision that `placed` gives them."""
    for name, state in view.witnesses.items():
        if view.plan and state.ports and state.about.revision == placed.get(name):
            for port, planned in view.plan.host_ports(name).items():
                actual = state.ports.get(port)
                if actual and actual.speed and actual.speed_gbps != planned.speed_gbps:
                    text = f"{planned.endpoint} runs at {actual.speed_gbps}G, not {planned.speed_gbps}G"
                    yield Alarm(
                        WRONG_SPEED,
                        str(planned.endpoint),
                        f"{text} as the intent says",
                        host=planned.host or "",
                    )


def wrong_tenants(view: FabricView, placed: Mapping[str, int]) -> Iterator[Alarm]:
    """One for each box. A box that is behind its revision is left out, but not one that is ahead."""
    for name, state in view.live.items():
        if not view.plan or not state.ports or name not in placed or state.about.revision < placed[name]:
            continue
        wrong = [
            (planned, actual.tenant)
            for port, planned in view.plan.host_ports(name).items()
            if (actual := state.ports.get(port)) and actual.tenant != (planned.tenant or "")
        ]
        if wrong:
            ports = [f"{p.name} ({tenant or 'default'}, not {p.tenant or 'default'})" for p, tenant in wrong]
            text = f"{name} has ports in another tenant than the intent's: {some(ports)}; run 'ddcos drift'"
            ends, hosts = [str(p.endpoint) for p, _ in wrong], host_list(p.host for p, _ in wrong)
            yield Alarm(WRONG_TENANT, name, text, ends, host=hosts)


def switched_off(view: FabricView) -> Iterator[Alarm]:
    """Cables that are out of service on purpose, by box where all of a box's are."""
    off = {cable: outage for cable, outage in view.outages.items() if outage.state in ("drained", "disabled")}
    counts = Counter(end.box for cable in off for end in cable)
    whole = {name for name, count in counts.items() if count == len(view.peers[name]) > 1}
    for name in sorted(whole):
        yield Alarm(DRAINED, name, f"{name} is drained")
    for cable, outage in off.items():
        if cable.lower.box not in whole and cable.upper.box not in whole:
            yield Alarm(
                DRAINED,
                str(cable.lower),
                f"{cable.lower} to {cable.upper} is {outage.state}",
                [str(cable.upper)],
            )
