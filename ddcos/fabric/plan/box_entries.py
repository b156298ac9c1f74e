"""Applies the intent's `boxes` to a topology: which slots are empty, and each box's nameplate."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ddcos.base.wording import counted, quoted
from ddcos.documents.problems import Malformed, Unbuildable, at
from ddcos.fabric.intent.boxes import BoxIntent
from ddcos.fabric.intent.selectors import MAX_NAMES, expand_all, expand_items, split
from ddcos.fabric.intent.system import is_domain_name, unicast_address
from ddcos.fabric.plan.nameplates import Nameplate, Nameplates
from ddcos.fabric.plan.topology import Topology
from ddcos.platform.ids import Role, Slot

NO_VALUE = "none"
MAX_HOSTNAME = 64
"""Linux's HOST_NAME_MAX, and the longest common name of a certificate (RFC 5280 appendix A.1)."""
MAX_RACK_UNIT = 100

_BARE_RANGE = re.compile(r"[0-9]+\s*[-–]\s*[0-9]+")


def _hostname(text: str) -> str:
    name = text.removesuffix(".")
    if len(name) > MAX_HOSTNAME or not is_domain_name(name) or name.partition(".")[0].isdigit():
        rule = f"use up to {MAX_HOSTNAME} letters, digits, '-' and '.', as in ams1-leaf01"
        raise ValueError(f"{quoted(text)} is not a host name; {rule}")
    return name


def _rack(text: str) -> str:
    if not 0 < len(text) <= 63 or not text.isprintable():
        raise ValueError(f"{quoted(text)} is not a rack's name; use up to 63 characters on one line")
    return text


def _rack_unit(text: str) -> int:
    number = re.fullmatch(r"u? ?([0-9]{1,3})(\.0)?", text, re.IGNORECASE)
    if not number or not 1 <= int(number[1]) <= MAX_RACK_UNIT:
        raise ValueError(f"{quoted(text)} is not a rack unit; write a number from 1 to {MAX_RACK_UNIT}")
    return int(number[1])


def _management_address(text: str) -> str:
    """Inventories give an address with its prefix length."""
    return unicast_address(re.sub(r"/[0-9]{1,3}$", "", text))


READERS: Mapping[str, Callable[[str], Any]] = {
    "hostname": _hostname,
    "rack": _rack,
    "rack_unit": _rack_unit,
    "management_address": _management_address,
}
"""For each field of a nameplate. They raise `ValueError`."""


def with_box_entries(full: Topology, entries: Sequence[BoxIntent]) -> Topology:
    absent: set[str] = set()
    plates: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    origins: dict[tuple[str, str], int] = {}
    slots: dict[str, str] = {}  # an entry may select by a host name that an earlier one gave
    budget = MAX_NAMES
    for position, entry in enumerate(entries):
        with at("boxes", position, "select"):
            boxes = [full.box(slots.get(name.lower(), name)) for name in expand_all(entry.select, budget)]
        budget -= len(boxes)
        if entry.absent and (other := next((box for box in boxes if box.role is not Role.NCP), None)):
            reason = f"only an NCP's slot can be empty; drain {other.name}, or plan fewer such boxes"
            raise Malformed(reason, ("boxes", position, "absent"))
        if entry.absent is not None:
            (absent.update if entry.absent else absent.difference_update)(box.name for box in boxes)
        for field in (field for field in READERS if getattr(entry, field) is not None):
            with at("boxes", position, field.replace("_", "-")):
                values = one_each(field, getattr(entry, field), len(boxes))
            for box, value in zip(boxes, values, strict=True):
                plates[box.name][field], origins[box.name, field] = value, position
                if field == "hostname" and value:
                    slots[value.lower()] = box.name
    nameplates = Nameplates({slot: Nameplate(**fields) for slot, fields in plates.items()})
    _check_distinct(nameplates, origins)
    topology = replace(full, absent=frozenset(absent), nameplates=nameplates)
    if empty := full.pod_ncps.keys() - topology.pod_ncps.keys():
        raise Unbuildable(
            f"every NCP of pod {min(empty)} is absent; keep one, or plan fewer pods", ("boxes",)
        )
    return topology


def one_each(field: str, text: str, boxes: int) -> list[Any]:
    """A field's value for each of so many boxes."""
    items = split(text, at_spaces=False)
    if field == "rack_unit":
        items = [f"[{item}]" if _BARE_RANGE.fullmatch(item) else item for item in items]
    texts = expand_items(items)
    if len(texts) not in (1, boxes):
        reason = f"{counted(len(texts), 'value')} for {counted(boxes, 'box')}"
        raise Malformed(f"{reason}; give one, or one for each")
    try:
        values = [None if each.lower() == NO_VALUE else READERS[field](each) for each in texts]
    except ValueError as problem:
        raise Malformed(str(problem)) from None
    return values * (boxes // len(values))


def _check_distinct(plates: Nameplates, origins: Mapping[tuple[str, str], int]) -> None:
    holders: dict[tuple[str, str], str] = {}
    for (slot, field), position in sorted(origins.items(), key=lambda origin: origin[1]):
        plate, path = plates[slot], ("boxes", position, field.replace("_", "-"))
        value = getattr(plate, field)
        if value is None or field == "rack" or (field == "rack_unit" and not plate.rack):
            continue
        shown = str(plate.location if field == "rack_unit" else value)
        if (holder := holders.setdefault((field, shown.lower()), slot)) != slot:
            raise Malformed(f"{holder} and {slot} both have {shown}; give each its own, as ranges do", path)
        if field == "hostname" and Slot.parse(label := value.lower().partition(".")[0]) and label != slot:
            raise Malformed(f"{value} is the name of another slot than {slot}; choose another", path)
