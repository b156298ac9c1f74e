"""An interface as a table of facts, its text in a snapshot, and what counts as breaking it.

A surface maps each thing that the interface offers, named by its path, to facts about it. A fact that is
None is absent. Every fact must stay as it is, except those in `_KEPT`.
"""

import json
import math
import re
from pathlib import Path

SNAPSHOTS = Path(__file__).parent / "snapshots"
_INDENT = "  "


def _covers(old, new):
    """Intervals; None at an end, or for the whole, is no bound."""

    def ends(intervals):
        return [
            (-math.inf if low is None else low, math.inf if high is None else high)
            for low, high in intervals or [(None, None)]
        ]

    return all(any(a <= low and high <= b for a, b in ends(new)) for low, high in ends(old))


def _grows(old, new):
    """Absent means that anything goes."""
    return new is None or (old is not None and all(each in new for each in old))


def _stays_true(old, new):
    return new or not old


_KEPT = {
    **dict.fromkeys(("range", "length", "count"), _covers),
    **dict.fromkeys(("values", "accepts"), _grows),
    "gives": lambda old, new: _grows(new, old),
    "has": lambda old, new: _grows(old or [], new or []),
    "rules": lambda old, new: _grows(new or [], old or []),
    "required": lambda old, new: _stays_true(new, old),
    "always": _stays_true,
    "repeats": _stays_true,
}


def breaks(old, new, accepted=()):
    """Each way in which something written against `old` could fail against `new`, as a sentence.

    Those of things whose own name is in `accepted` are left out.
    """
    found = []
    for path, facts in old.items():
        if path not in new:
            if len(path) == 1 or path[:-1] in new:
                found.append((path, " is gone"))
            continue
        for fact in dict.fromkeys([*facts, *new[path]]):
            was, now = facts.get(fact), new[path].get(fact)
            if not (_KEPT[fact](was, now) if fact in _KEPT else _text(was) == _text(now)):
                found.append((path, f": {fact} was {_text(was)}, and is {_text(now)}"))
    for path, facts in new.items():
        if path not in old and facts.get("required") and (len(path) == 1 or path[:-1] in old):
            found.append((path, " is new, and required"))
    return [_name(path) + words for path, words in found if path[-1].lstrip(".") not in accepted]


def announced(changelog):
    """What the newest release's breaking changes have in backticks."""
    newest = changelog.split("\n## ")[1]
    return set(re.findall(r"`([^`]+)`", newest.partition("\n### Breaking changes\n")[2].split("\n### ")[0]))


def _name(path):
    return " > ".join(path)


def _text(value):
    return json.dumps(value, ensure_ascii=False)


def to_text(surface):
    """A line for each thing, indented under its parent, in an order that moving code does not change."""
    lines = []
    for path in sorted(surface):
        assert len(path) == 1 or path[:-1] in surface, f"{_name(path)} has no parent"
        facts = {fact: value for fact, value in surface[path].items() if value is not None}
        lines.append(_INDENT * (len(path) - 1) + path[-1] + (f"{_INDENT}{_text(facts)}" if facts else ""))
    return "".join(f"{line}\n" for line in lines)


def from_text(text):
    surface, path = {}, ()
    for line in text.splitlines():
        name, _, facts = line.lstrip().partition(_INDENT)
        path = (*path[: (len(line) - len(line.lstrip())) // len(_INDENT)], name)
        surface[path] = json.loads(facts or "{}")
    return surface


def as_recorded(surface):
    return from_text(to_text(surface))


def recorded(folder=SNAPSHOTS):
    return {file.stem: from_text(file.read_text()) for file in sorted(folder.glob("*.txt"))}


def record(surfaces, folder=SNAPSHOTS, accepted=()):
    """Writes every snapshot; or none, and returns the breaks that are not accepted."""
    found = [
        f"{name}: {each}"
        for name, old in recorded(folder).items()
        for each in breaks(old, as_recorded(surfaces.get(name, {})), accepted)
    ]
    if not found:
        folder.mkdir(exist_ok=True)
        for name, surface in surfaces.items():
            (folder / f"{name}.txt").write_text(to_text(surface))
    return found
