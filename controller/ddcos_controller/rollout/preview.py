"""What going from one revision to another changes and disrupts, with boxes that change alike on one line."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pydantic import BaseModel, Field

from ddcos.config import NodeChange, Path, Schema, Segment
from ddcos_controller.intent.revisions import Revision
from ddcos_controller.inventory import in_order
from ddcos_controller.rollout.delta import reconcile, trees
from ddcos_controller.rollout.wording import as_selectors, key_text, path_text, value_text

_MAX_VARIANTS = 8
"""A setting that changes in more different ways than this gets one line."""
_VARIOUS = "(various)"


class ChangeLine(BaseModel):
    where: str = Field(description="The boxes, as ranges.")
    boxes: list[str]
    path: str = Field(description="`*` stands for several entries; `box` for a box that joins or leaves.")
    entries: str = Field(description="What the last `*` stands for.")
    old: str | None
    new: str | None


class Disruption(BaseModel):
    where: str
    boxes: list[str]
    ports: str
    effect: str


class Preview(BaseModel):
    changes: list[ChangeLine] = []
    disruptions: list[Disruption] = []


_Entries = dict[str, set[str]]
"""By box, the list entries that a line is about."""


def preview(schema: Schema, old: Revision | None, new: Revision, boxes: Sequence[str]) -> Preview:
    settings: dict[str, dict[tuple[str | None, str | None], _Entries]] = defaultdict(dict)
    changes = {box: intended_changes(schema, old, new, box) for box in boxes}
    for box in boxes:
        if old is None or box not in old.plan.boxes:
            settings["box"].setdefault((None, "present"), {})[box] = set()
        elif box not in new.plan.boxes:
            settings["box"].setdefault(("present", None), {})[box] = set()
        for change in changes[box]:
            path, entry = _generalised(change.path)
            values = value_text(schema, change.path, change.old), value_text(schema, change.path, change.new)
            settings[path].setdefault(values, {}).setdefault(box, set()).update(entry)
    return Preview(
        changes=[line for path, variants in settings.items() for line in _lines(path, variants)],
        disruptions=disruptions(old, new, changes),
    )


def intended_changes(schema: Schema, old: Revision | None, new: Revision, box: str) -> list[NodeChange]:
    """None for a box that joins or leaves."""
    if old is None or box not in old.plan.boxes or box not in new.plan.boxes:
        return []
    before, after = trees(schema.root, old.compiled(box), new.compiled(box))
    return reconcile(schema.root, before, after, before).changes


def disruptions(
    old: Revision | None, new: Revision, changes: Mapping[str, Sequence[NodeChange]]
) -> list[Disruption]:
    effects: dict[str, _Entries] = defaultdict(lambda: defaultdict(set))
    for box, own in changes.items():
        if old is None or box not in old.plan.boxes:
            continue
        if box not in new.plan.boxes:
            lost = "its hosts are cut off" if old.plan.host_ports(box) else "its links' capacity is lost"
            effects[f"withdrawn from the fabric: {lost}"][box] = set()
            continue
        for change in own:
            if effect := _effect(change):
                effects[effect][box].update(_port(change.path))
    return [
        Disruption(where=as_selectors(names), boxes=names, ports=as_selectors(ports), effect=effect)
        for effect, entries in effects.items()
        for ports, names in _alike(entries)
    ]


def _generalised(path: Path) -> tuple[str, set[str]]:
    """The path with `*` for its port, or else for its last key, and what `*` stands for."""
    keyed = [index for index, step in enumerate(path) if step.key]
    if not keyed:
        return path_text(path), set()
    starred = keyed if _port(path) else keyed[-1:]
    general = tuple(
        Segment(step.name, ("*",)) if index in starred else step for index, step in enumerate(path)
    )
    return path_text(general), _port(path) or {key_text(path[keyed[-1]].key or ())}


def _port(path: Path) -> set[str]:
    return {str(step.key[0]) for step in path[1:2] if step.name == "interface" and step.key}


def _alike(entries: _Entries) -> Iterator[tuple[frozenset[str], list[str]]]:
    boxes = defaultdict(list)
    for box in in_order(entries):
        boxes[frozenset(entries[box])].append(box)
    if len(boxes) > _MAX_VARIANTS:
        yield frozenset().union(*boxes), in_order(entries)
    else:
        yield from boxes.items()


def _lines(path: str, variants: dict[tuple[str | None, str | None], _Entries]) -> Iterator[ChangeLine]:
    if len(variants) > _MAX_VARIANTS:
        merged: _Entries = defaultdict(set)
        for entries in variants.values():
            for box, names in entries.items():
                merged[box] |= names
        olds, news = ({pair[side] for pair in variants} for side in (0, 1))
        variants = {(_one(olds), _one(news)): merged}
    for (old, new), entries in variants.items():
        for keys, boxes in _alike(entries):
            yield ChangeLine(
                where=as_selectors(boxes),
                boxes=boxes,
                path=path,
                entries=as_selectors(keys),
                old=old,
                new=new,
            )


def _one(values: set[str | None]) -> str | None:
    return next(iter(values)) if len(values) == 1 else _VARIOUS


def _effect(change: NodeChange) -> str | None:
    """What traffic would notice, if anything."""
    names = [step.name.rpartition(":")[2] for step in change.path]
    removed = change.new is None
    match names:
        case [*_, "interface"] if removed:
            return "the port goes away, and its host is cut off"
        case [*_, "interface", _, "speed" | "breakout"]:
            return "the port goes down until its host runs the new speed"
        case [*_, "interface", "enabled"] if change.new is False:
            return "the port is shut down"
        case [*_, "interface", "tenant"]:
            return "the host moves to another routing table, and loses those it reached"
        case [*_, "interface", _, "mtu"] if change.old and not removed and change.new < change.old:
            return "packets above the new MTU are dropped until the hosts use it"
        case [*_, "interface", "ipv4" | "ipv6"] | [*_, "address"] if removed:
            return "an address goes away, and its host is unreachable until renumbered"
        case [*_, "expected-peer"] if removed:
            return "the fabric link leaves service"
        case [*_, "drained"] if change.new:
            return "traffic moves to other links, with less capacity and no loss"
        case ["system", "authentication", "user"] if removed:
            return f"the user {key_text(change.path[-1].key or ())} is removed, and its sessions end"
        case ["qos", *_]:
            return "queues are reprogrammed; hosts' DSCP and PFC settings must match"
        case ["tenants", "tenant", "uses"] if set(change.old or ()) - set(change.new or ()):
            return "the tenant's hosts lose those of a tenant that it used"
        case ["routing", "bgp"] | ["routing", "bgp", "peer"] if removed:
            return "a BGP session ends, and its routes go with it"
        case ["routing", "bgp", *_, "asn" | "secret" | "bfd"]:
            return "a BGP session starts again, and its routes are away until the peer agrees"
        case ["routing", "bgp", "peer", "import" | "announce"] if set(change.old or ()) - set(
            change.new or ()
        ):
            return "traffic that followed a withdrawn BGP route is dropped or rerouted"
        case ["routing", *_] if removed and names[1:2] != ["bgp"]:
            return "traffic that followed a removed route or next hop is dropped or rerouted"
    return None
