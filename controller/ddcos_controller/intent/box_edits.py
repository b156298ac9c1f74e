"""A small edit of `boxes`, and who owns what it sets. Each field of each box is an entry of its own."""

from collections.abc import Iterator, Mapping, Set
from typing import Any

from ddcos.fabric.plan.planner import Fabric
from ddcos_controller.intent.patches import Document

Plates = Mapping[str, Mapping[str, Any]]
"""By slot, some fields of its nameplate."""


def plate_entry(box: str, field: str) -> str:
    return f"{field.replace('_', '-')} of {box}"


def plate_fields(plan: Fabric) -> Iterator[tuple[str, str, object]]:
    """Each box, field and value that the plan has."""
    plates = plan.topology.nameplates
    for box in plates:
        yield from (
            (box, field, value) for field, value in plates[box]._asdict().items() if value is not None
        )


def with_plates(document: Document, plates: Plates) -> Document:
    """Each box gets an entry of its own, last so that it wins. An earlier such entry gives way."""
    entries = []
    for entry in document.get("boxes", ()):
        fields = plates.get(entry["select"][0], {}) if len(entry["select"]) == 1 else {}
        entries.append({key: value for key, value in entry.items() if key.replace("-", "_") not in fields})
    entries += (
        {"select": [box]} | {field.replace("_", "-"): str(value) for field, value in fields.items()}
        for box, fields in plates.items()
    )
    return document | {"boxes": [entry for entry in entries if len(entry) > 1]}


def kept_plates(
    file: Fabric, current: Fabric, edited: Set[str], taken: list[str], removed: list[str]
) -> Plates:
    """The operators' fields that a file leaves alone. The others are added to `taken` or `removed`."""
    kept: dict[str, dict[str, object]] = {}
    for box, field, value in plate_fields(current):
        if (name := plate_entry(box, field)) not in edited:
            continue
        if getattr(file.topology.nameplates[box], field) is not None:
            taken.append(name)
        elif box in file.boxes or box in file.topology.absent:
            kept.setdefault(box, {})[field] = value
        else:
            removed.append(name)
    return kept
