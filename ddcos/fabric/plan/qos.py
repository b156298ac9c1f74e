"""Turns the intent's `qos` into a `QosSpec`, and proves that every NCP will accept it."""

from msgspec.structs import replace

from ddcos.base.wording import suggest
from ddcos.documents.problems import KeyPath, Malformed, Unbuildable, at
from ddcos.fabric.intent.model import ClassIntent, QosIntent
from ddcos.fabric.plan.ports import PortTable
from ddcos.fabric.plan.topology import Topology
from ddcos.fabric.qos.classes import PROFILES, ClassSpec, QosSpec
from ddcos.fabric.qos.lossless import check_buffers, derive_qos
from ddcos.sdk.tables import INBAND_VOQS


def expand_qos(qos: QosIntent) -> QosSpec:
    profile = qos.profile or (None if qos.classes else "roce")
    classes = {each.name: each for each in (PROFILES[profile] if profile else ())}
    seen = set()
    for position, entry in enumerate(qos.classes):
        with at("qos", "classes", position):
            if entry.name in seen:
                raise Malformed(f"class {entry.name} is listed twice; merge the two", ("name",))
            seen.add(entry.name)
            if entry.name not in classes and entry.index is None:
                other = (
                    f", or to change a class of the profile, {suggest(entry.name, classes)}"
                    if profile
                    else ""
                )
                raise Malformed(f"a new class needs an index from 0 to 7; add one{other}")
            classes[entry.name] = _merge(classes.get(entry.name, ClassSpec(0, entry.name)), entry)
    chip = qos.model_dump(exclude={"profile", "classes"}, exclude_none=True)
    return QosSpec(tuple(sorted(classes.values(), key=lambda each: each.index)), **chip)


def _merge(base: ClassSpec, entry: ClassIntent) -> ClassSpec:
    values = entry.model_dump(exclude={"strict"}, exclude_none=True)
    if entry.strict and entry.weight:
        raise Malformed("a strict class has no weight; remove one of the two", ("weight",))
    if entry.strict:
        values["weight"] = 0
    elif entry.strict is False and not base.weight:
        values.setdefault("weight", ClassSpec(0, entry.name).weight)
    if "dscp" in values:
        values["dscp"] = tuple(dict.fromkeys(values["dscp"]))
    if any(key.startswith("ecn_") for key in values):
        values.setdefault("ecn", True)
    return replace(base, **values)


def check_qos(qos: QosIntent, spec: QosSpec, topology: Topology, ports: PortTable) -> None:
    platform, ids = topology.ncp_platform, topology.ids
    try:
        derive_qos(spec, platform, ids.voqs_per_port)
    except Unbuildable as refusal:
        per_pod = ids.ncp_slots * (platform.planned_ports * len(spec.classes) + INBAND_VOQS)
        if ids.voqs_per_port < len(spec.classes) <= 8 and platform.voqs // per_pod >= topology.pods:
            refusal.reason += f", or set topology.max-pods to {platform.voqs // per_pod}"
        refusal.path = _in_intent(refusal.path, qos, spec)
        raise
    # NCPs that no entry of `ports` touches are all alike, so one of them stands for the rest.
    touched = {key[0] for key in (*ports.settings, *ports.modes)}
    plain = [box.name for box in topology.ncps if box.name not in touched][:1]
    for box in (*plain, *(box.name for box in topology.ncps if box.name in touched)):
        try:
            check_buffers(spec, platform, map(ports.wire, ports.box_lanes(box)))
        except Unbuildable as refusal:
            refusal.reason = f"on {box}, {refusal.reason}"
            if refusal.path == ("headroom-pool-bytes",) and _all_derived(spec):
                longest = max(ports.box_lanes(box), key=lambda lane: ports.wire(lane).cable_bytes)
                entry = ports.origins.get((longest, "cable_length_m"))
                refusal.path = (*(("hosts",) if entry is None else ("ports", entry)), "cable-length-m")
            else:
                refusal.path = _in_intent(refusal.path, qos, spec)
            raise


def _all_derived(spec: QosSpec) -> bool:
    return spec.headroom_pool_bytes is None and all(each.headroom_bytes is None for each in spec.classes)


def _in_intent(path: KeyPath, qos: QosIntent, spec: QosSpec) -> KeyPath:
    """The arithmetic names a class by its index; the intent has it at a position, or not at all."""
    if path[0] != "classes":
        return ("qos", *path)
    names = {each.name for each in spec.classes if path[1:2] == (each.index,)}
    positions = [position for position, entry in enumerate(qos.classes) if entry.name in names]
    if positions:
        return ("qos", "classes", positions[-1], *path[2:])
    return ("qos", "classes" if qos.classes else "profile")
