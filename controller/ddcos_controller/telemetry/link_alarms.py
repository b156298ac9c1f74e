"""Folds the alarms of single links into one for each box, chip, cage or cable that is at fault."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from ddcos.base.wording import some
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.topology import PlannedLink
from ddcos.views.state import BoxAlarm
from ddcos_controller.telemetry.alarms import (
    BOX_ISOLATED,
    CELLS_LOST,
    DRAINED,
    LINK_ERRORS,
    MISCABLED,
    OPTIC_DEGRADING,
    PACKET_LOSS,
    Alarm,
    Key,
)
from ddcos_controller.telemetry.plugs import fabric_plugs, tangles
from ddcos_controller.telemetry.view import FabricView, link_of

CONSEQUENCES = frozenset({"link-down", "link-unidentified", "link-one-way", "link-flapping", "peer-silent"})
"""What a link shows when the chip at its far end fails. A wrong cable is a fault of its own."""
EXPLAINED_BY = {"chip-lost": CONSEQUENCES, "cells-discarded": frozenset({LINK_ERRORS, CELLS_LOST})}
"""A chip's own alarms, and those of its links that follow from each."""

# When every link of a box or a chip has one of these, that is at fault, not the cables.
_WHOLE = {
    "link-down": (BOX_ISOLATED, "has no carrier on any fabric link; check its cables and its chip"),
    "wrong-key": ("wrong-key", "signs with a key that no neighbour has; give it the fabric's key"),
    "peer-silent": ("peer-silent", "has an agent that no neighbour hears; restart it"),
}
_GRAVEST_FIRST = ("duplicate-id", "wrong-key", MISCABLED, LINK_ERRORS, "link-one-way", "link-flapping")
_OF_AN_OPTIC = frozenset(
    {"link-down", "link-one-way", "link-flapping", LINK_ERRORS, OPTIC_DEGRADING, DRAINED}
)
_FADED_LASER = ": its laser"
_LINK_NAME = re.compile(r"\b([a-z]+-\d+-\d+):(fab\d+\.\d)")

Raised = Sequence[tuple[Key, BoxAlarm]]
_Links = dict[PlannedLink, Alarm]


def link_alarms(
    view: FabricView, raised: Mapping[PlannedLink, Raised], roots: dict[str, Alarm], own: Sequence[Alarm]
) -> list[Alarm]:
    """`own` has the boxes' alarms that name no link. `roots` gains each box or chip that takes the blame."""
    links = {link: _link_alarm(link, each) for link, each in raised.items()}
    _blame_admitting_chips(view, roots, links, own)
    _blame_wholes(view, roots, links)
    _keep_cables_whole(view, roots, links)
    return [*_lossy_chips(view, links), *_untangle(view, links), *fold(view, links)]


def _link_alarm(link: PlannedLink, raised: Raised) -> Alarm:
    def rank(item: tuple[Key, BoxAlarm]) -> tuple[bool, int, bool]:
        kind, resource = item[0]
        gravity = _GRAVEST_FIRST.index(kind) if kind in _GRAVEST_FIRST else len(_GRAVEST_FIRST)
        return kind == OPTIC_DEGRADING, gravity, resource != str(link.lower)

    first, *rest = sorted(raised, key=rank)
    # What the optics have shown helps with any fault of the link.
    signs = _blame_laser(
        [_reason(each.text) for (kind, _), each in (first, *rest) if kind == OPTIC_DEGRADING]
    )
    ends, _, reason = first[1].text.partition(": ")
    reasons = signs if first[0][0] == OPTIC_DEGRADING else [reason, *signs]
    text = ": ".join(filter(None, (ends, "; ".join(reasons))))
    return Alarm(first[0][0], str(link.lower), text, [str(link.upper)], [key for key, _ in raised])


def _blame_laser(signs: list[str]) -> list[str]:
    """The optic that receives a fading laser's light is sound, and is not named."""
    lasers = [sign for sign in signs if _FADED_LASER in sign]
    seen = (f"at the far end {_reason(sign)}" for sign in signs if sign not in lasers)
    return [*lasers, *seen] if lasers else signs


def _reason(text: str) -> str:
    return text.partition(": ")[2]


def _by_chip(view: FabricView, links: _Links) -> Mapping[str, list[PlannedLink]]:
    found = defaultdict(list)
    for link in links:
        for end in link:
            found[view.chip(end)].append(link)
    return found


def _absorb(root: Alarm, links: _Links, chosen: Sequence[PlannedLink]) -> None:
    for link in chosen:
        root.grouped += links.pop(link).grouped


def _blame_admitting_chips(
    view: FabricView, roots: dict[str, Alarm], links: _Links, own: Sequence[Alarm]
) -> None:
    """A chip that its agent cannot reach may still forward, so a cable or two are faults of their own."""
    admitted = [alarm for alarm in own if alarm.kind in EXPLAINED_BY and alarm.resource not in roots]
    on_chip = _by_chip(view, links) if admitted else {}
    for alarm in admitted:
        kinds = EXPLAINED_BY[alarm.kind]
        chosen = [
            link for link in on_chip.get(alarm.resource, ()) if link in links and links[link].kind in kinds
        ]
        if chosen and (kinds is not CONSEQUENCES or 2 * len(chosen) > view.link_count(alarm.resource)):
            alarm.grouped.append(alarm.key)
            _absorb(alarm, links, chosen)
            if kinds is CONSEQUENCES:
                roots[alarm.resource] = alarm


def _blame_wholes(view: FabricView, roots: dict[str, Alarm], links: _Links) -> None:
    of_whole: defaultdict[Key, list[PlannedLink]] = defaultdict(list)
    for link, alarm in links.items():
        for end in link if alarm.kind in _WHOLE else ():
            for name in dict.fromkeys((end.box, view.chip(end))):
                of_whole[alarm.kind, name].append(link)
    for (kind, name), own in sorted(of_whole.items(), key=lambda item: -len(item[1])):
        own = [link for link in own if link in links]
        if name in roots and kind in CONSEQUENCES and kind != "link-down":
            root = roots[name]
        elif name not in roots and len(own) > 1 and len(own) == view.link_count(name):
            root = roots[name] = Alarm(_WHOLE[kind][0], name, f"{name} {_WHOLE[kind][1]}")
        else:
            continue
        _absorb(root, links, own)


def _keep_cables_whole(view: FabricView, roots: Mapping[str, Alarm], links: _Links) -> None:
    """A cable that is dark as far as it leads to living chips is still one cable."""
    dead = {name for name in roots if ":" in name}
    for link, alarm in list(links.items()) if dead else ():
        if alarm.kind == "link-down":
            others = [link_of(*ends) for ends in view.links_of(str(view.cable_end(link.lower)))]
            others = [each for each in others if each not in links]
            if all(not dead.isdisjoint(map(view.chip, each)) for each in others):
                for each in others:
                    links[each] = Alarm(alarm.kind, str(each.lower), alarm.text, [str(each.upper)])


def _lossy_chips(view: FabricView, links: _Links) -> Iterator[Alarm]:
    """Those that NCPs avoid altogether, over more than one cable."""
    avoided: defaultdict[str, defaultdict[str, list[PlannedLink]]] = defaultdict(lambda: defaultdict(list))
    for link, alarm in links.items():
        if alarm.kind == CELLS_LOST:
            avoided[view.chip(link.upper)][link.lower.box].append(link)
    lossy: dict[str, list[PlannedLink]] = {}
    for chip, by_ncp in avoided.items():
        planned = Counter(far.box for end, far in view.links_of(chip))
        chosen = [link for ncp, own in by_ncp.items() if len(own) == planned[ncp] for link in own]
        if len({view.cable_end(link.lower) for link in chosen}) > 1:
            lossy[chip] = chosen
    for name, chips in view.by_box(lossy).items():
        chosen = [link for chip in chips for link in lossy[chip]]
        ncps = list(dict.fromkeys(link.lower.box for link in chosen))
        where = f"{name} or a spine above it" if view.plan and view.plan.topology.links_per_spine else name
        text = f"cells vanish in {where}: probes of {some(ncps)} are lost through it; drain and replace it"
        alarm = Alarm(PACKET_LOSS, name, text)
        _absorb(alarm, links, chosen)
        yield alarm


def _untangle(view: FabricView, links: _Links) -> list[Alarm]:
    """Takes out the cables whose plugs are in each other's ports, and gives one alarm for each such set."""
    if view.plan is None:
        return []
    topology = view.plan.topology
    ends = (end for link, alarm in links.items() if alarm.kind == MISCABLED for end in link)
    wrong = [end for end in dict.fromkeys(map(view.cable_end, ends)) if end.box in topology.boxes]
    if not wrong:
        return []
    wanted = list(dict.fromkeys(link_of(end, far) for end in wrong if (far := topology.peer(end))))
    lanes = (lane for end in chain(wrong, *wanted) for lane in topology.link_ends(end))
    seen = {lane: reading for lane in lanes if (reading := view.link(lane))}
    found = list(tangles(wanted, fabric_plugs(view.plan, seen, view.witnesses)[0]))
    tangle_of = {end: index for index, tangle in enumerate(found) for end in tangle.ports}
    parts: defaultdict[int, _Links] = defaultdict(dict)
    for link, alarm in list(links.items()):
        index = tangle_of.get(view.cable_end(link.lower), tangle_of.get(view.cable_end(link.upper)))
        if index is not None and alarm.kind in (MISCABLED, "link-down"):
            parts[index][link] = links.pop(link)
    alarms = []
    for index, own in parts.items():
        tangle = found[index]
        first, *others = map(str, tangle.ports)
        why = tangle.steps[0].why if tangle.steps[0].action == "exchange" else next(fold(view, own)).text
        grouped = [key for alarm in own.values() for key in alarm.grouped]
        alarms.append(Alarm(MISCABLED, first, f"{why}; {tangle.fix}", others, grouped))
    return alarms


def fold(view: FabricView, links: Mapping[PlannedLink, Alarm]) -> Iterator[Alarm]:
    """One alarm for the links of a cable that have one kind of fault, or for both cables of a split cage."""
    if view.plan is None or view.plan.topology.links_per_cage == 1:
        yield from links.values()
        return
    topology = view.plan.topology
    cables: defaultdict[tuple[str, Endpoint, str], list[PlannedLink]] = defaultdict(list)
    for link, alarm in links.items():
        cables[alarm.kind, view.cable_end(link.lower), link.upper.box].append(link)
    for side in (1, 0) if topology.split else ():
        cages = defaultdict(list)
        for key, own in cables.items():
            if key[0] in _OF_AN_OPTIC and len(own) < topology.links_per_cage:
                end = own[0][side]
                cages[key[0], end.box, end.port.partition(".")[0]].append(key)
        for keys in cages.values():
            if sum(len(cables[key]) for key in keys) == topology.links_per_cage:
                yield _merged(view, links, [link for key in keys for link in cables.pop(key)], side)
    for own in cables.values():
        yield _merged(view, links, own, 0) if len(own) > 1 else links[own[0]]


def _merged(view: FabricView, links: Mapping[PlannedLink, Alarm], own: list[PlannedLink], side: int) -> Alarm:
    """Under the name of their end on this side. `affects` has the rest of both ends, and no link more."""
    own = sorted(own, key=lambda link: link[side].link)
    near, far = (view.shortest(link[each] for link in own) for each in (side, 1 - side))
    first = links[own[0]]
    reason = _reason(first.text)
    if len(near) == 1 and first.kind != OPTIC_DEGRADING:
        reason = _LINK_NAME.sub(lambda name: str(view.cable_end(Endpoint(*name.groups()))), reason)
    ends = f"{', '.join(near)} to {', '.join(far)}"
    shared = len({link[1 - side].box for link in own}) > 1 and first.kind != DRAINED
    text = f"{ends}: {reason}" + f"; both cables share the optic in {near[0]}" * shared
    grouped = [key for link in own for key in links[link].grouped]
    return Alarm(first.kind, near[0], text, [*far, *near[1:]], grouped)


def switched_off(view: FabricView) -> Iterator[Alarm]:
    """Links that are out of service on purpose, by box or chip where all of its links are."""
    off = {link: outage for link, outage in view.outages.items() if outage.state in ("drained", "disabled")}
    counts = Counter(end.box for link in off for end in link)
    whole = {name for name, count in counts.items() if count == len(view.peers[name]) > 1}
    chips = Counter(view.chip(end) for link in off for end in link if end.box not in whole)
    whole |= {name for name, count in chips.items() if ":" in name and count == view.link_count(name)}
    for name in sorted(whole):
        yield Alarm(DRAINED, name, f"{name} is drained")
    links = {
        link: Alarm(
            DRAINED, str(link.lower), f"{link.lower} to {link.upper}: {outage.state}", [str(link.upper)]
        )
        for link, outage in off.items()
        if whole.isdisjoint((link.lower.box, link.upper.box, *map(view.chip, link)))
    }
    for alarm in fold(view, links):
        alarm.text = alarm.text.replace(": ", " is ")
        yield alarm
