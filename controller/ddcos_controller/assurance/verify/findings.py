"""What `verify` finds, and how equal findings on many boxes become one."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from pydantic import BaseModel, Field

MAX_FINDINGS = 1000
_LISTED_APART = 3
_LISTED_TOGETHER = 5

Difference = tuple[str, str]
"""An entry, and what is wrong with it."""


class Fault(NamedTuple):
    box: str
    table: str
    entry: str
    problem: str


class Finding(BaseModel):
    box: str
    table: str = Field(description="The chip's table; empty when the box could not be read.")
    entry: str
    text: str
    also_on: list[str] = Field(description="Other boxes with the very same finding.")


def first_few(differences: Iterable[Difference]) -> list[Difference]:
    """Of one table or block. The last counts the rest."""
    rest = iter(differences)
    found = list(islice(rest, _LISTED_TOGETHER))
    if more := sum(1 for _ in rest):
        found[-1] = found[-1][0], f"{found[-1][1]} (and {more:,} more entries differ)"
    return found


def merged(faults: Iterable[Fault]) -> list[Finding]:
    boxes: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
    for fault in faults:
        boxes[fault.table, fault.entry, fault.problem].append(fault.box)
    findings = []
    for (table, entry, problem), names in boxes.items():
        together = len(names) > _LISTED_APART
        for box in names[:1] if together else names:
            where = f"{box} and {len(names) - 1} other boxes" if together else box
            text = ": ".join(filter(None, (where, f"{table} {entry}".strip(), problem)))
            findings.append(
                Finding(box=box, table=table, entry=entry, text=text, also_on=names[1:] if together else [])
            )
    return findings
