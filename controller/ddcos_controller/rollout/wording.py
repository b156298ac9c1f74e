"""Puts boxes, paths and values into few words: 96 boxes as one range, and a secret as no value at all."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from ddcos.base.wording import spans
from ddcos.config import NodeKind, Path, Schema
from ddcos_controller.inventory import in_order
from ddcos_controller.rollout.delta import Drift

_NUMBERED = re.compile(r"(.*?)(0|[1-9][0-9]*)([^0-9]*)")
_LAST_BUT_ONE = re.compile(r"(.*?)([1-9][0-9]*)([-/][^-/]*|-\[.*\])")
_MAX_REASONS = 10
_MAX_NAMED = 6


def _fold(names: Iterable[str], pattern: re.Pattern[str]) -> list[str]:
    groups: dict[tuple[str, str], set[int]] = defaultdict(set)
    for name in names:
        match = pattern.fullmatch(name)
        groups[(match[1], match[3]) if match else (name, "")].update([int(match[2])] if match else [])
    return [
        f"{head}{spans(sorted(numbers)) if numbers else ''}{tail}" for (head, tail), numbers in groups.items()
    ]


def as_selectors(names: Iterable[str]) -> str:
    """`ncp-[1-6]-[1-48]`, in the notation of the intent's selectors."""
    folded = _fold(_fold(in_order(names), _NUMBERED), _LAST_BUT_ONE)
    more = f" and {len(folded) - _MAX_NAMED:,} more" if len(folded) > _MAX_NAMED else ""
    return " ".join(folded[:_MAX_NAMED]) + more


def reasons(by_box: Mapping[str, str]) -> str:
    """One indented line for each distinct reason, naming its boxes."""
    boxes = defaultdict(list)
    for box in in_order(by_box):
        boxes[by_box[box]].append(box)
    lines = [f"  {as_selectors(names)}: {reason}" for reason, names in boxes.items()]
    if len(lines) > _MAX_REASONS:
        rest = [box for names in list(boxes.values())[_MAX_REASONS:] for box in names]
        lines[_MAX_REASONS:] = [f"  and {as_selectors(rest)}"]
    return "\n".join(lines)


def key_text(key: tuple[Any, ...]) -> str:
    return " ".join(str(value) for value in key if not str(value).startswith("ietf-"))


def path_text(path: Path) -> str:
    """Without module names: `interfaces/interface[eth3]/ipv4/mtu`."""
    return "/".join(
        step.name.rpartition(":")[2] + (f"[{key_text(step.key)}]" if step.key else "") for step in path
    )


def value_text(schema: Schema, path: Path, value: Any) -> str | None:
    node = schema.node(path)
    if value is None:
        return None
    if node.deny_read:
        return "(secret)"
    if node.kind is NodeKind.LEAF_LIST:
        return " ".join(map(node.type.text, value))
    return node.type.text(value) if node.kind is NodeKind.LEAF else "present"


def drift_text(schema: Schema, drift: Drift) -> str:
    actual, intended = (value_text(schema, drift.path, value) for value in (drift.actual, drift.intended))
    return f"{path_text(drift.path)} is {actual or 'missing'}, intended {intended}"
