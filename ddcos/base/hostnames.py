"""Slots become host names here, on their way out to people. Everything inside ddcos goes by the slot.

It needs only the standard library, so it is cheap for commands to import.
"""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Self

_NUMBERS = r"[0-9]{1,6}|\[[0-9]{1,6}(?:[-,][0-9]{1,6})*\]"
_SLOTS = re.compile(
    # Not within a path or a longer name, and not in quotes, where it is what a user typed.
    rf"(?<![\w./'-])(ncp|ncf|spine)-({_NUMBERS})-({_NUMBERS})(?![\w/]|[.-]\w)"
    r"(:(?:[\w/]|\.\w|\[[0-9,-]+\])+)?"
)
_SLOT = re.compile(r"(?:ncp|ncf|spine)-[0-9]+-[0-9]+(?=:|$)")
_NUMBERED = re.compile(r"([^.]*?)([0-9]{1,9})([^0-9.]*(?:\..*)?)")
_COMMAND = re.compile(r"'ddcos [^']*'")
_MAX_RENAMED = 4096

_SENTENCES = frozenset(
    {"action", "actions", "cable_faults", "cause", "effect", "evidence", "fix", "notes", "objections"}
    | {"reason", "text", "waiting_for", "warnings"}
)
"""The JSON members that are written for people. The others are data, or users' own text."""
_WORK_ORDERS = frozenset({"fix", "cable_faults"})
"""Those that send somebody to a box, as does the text of an alarm about a wrong cable."""


class Verbatim(str):
    """Text that is shown as it is: a user's own, or a slot that is meant as such."""


class Hostnames:
    def __init__(self, by_slot: Mapping[str, str], locations: Mapping[str, str] | None = None) -> None:
        self.by_slot = by_slot
        self._locations = locations or {}

    @classmethod
    def known_to(
        cls, slot: str | None, hostname: str | None, neighbours: Iterable[Mapping[str, str]]
    ) -> Self:
        """From one box's configuration."""
        own = {slot: hostname} if slot and hostname else {}
        return cls({each["box"]: each["hostname"] for each in neighbours} | own)

    def of(self, slot: str) -> str:
        """A box with no host name of its own goes by its slot."""
        return self.by_slot.get(slot, slot)

    def slot(self, name: str) -> str:
        """The slot of a host name, with or without its domain. Any other name is returned in lower case."""
        name = name.strip().lower()
        return self._slots.get(name.removesuffix("."), name)

    def with_slot(self, target: str) -> str:
        """`leaf01:eth1` as `ncp-1-1:eth1`."""
        box, colon, port = target.partition(":")
        return self.slot(box) + colon + port

    def closest(self, name: str) -> str | None:
        """The host name that a mistyped one may stand for."""
        close = difflib.get_close_matches(name[:100].strip().lower(), self._slots, n=1, cutoff=0.75)
        return self.of(self._slots[close[0]]) if close else None

    @cached_property
    def _slots(self) -> dict[str, str]:
        full = {name.lower(): slot for slot, name in self.by_slot.items()}
        short = Counter(name.partition(".")[0] for name in full)
        return full | {label: full[name] for name in full if short[label := name.partition(".")[0]] == 1}

    def of_resource(self, resource: str) -> str | None:
        """For a box or an endpoint; None for anything else."""
        slot = _SLOT.match(resource)
        return slot and self.of(slot[0])

    def in_text(self, text: str) -> str:
        """`ncp-1-[1-2]:eth1 is down` becomes `ams1-leaf[01-02]:eth1 is down`."""
        return _SLOTS.sub(self._renamed, text) if self.by_slot and not isinstance(text, Verbatim) else text

    def with_racks(self, order: str) -> str:
        """Says where each box of a work order stands, after its last mention outside a command."""
        if not self._locations:
            return order
        commands = [range(*each.span()) for each in _COMMAND.finditer(order)]
        mentions = (each for each in _SLOTS.finditer(order) if not any(each.end() in c for c in commands))
        ends = {"-".join(each.groups()[:3]): each.end() for each in mentions}
        for slot, end in sorted(ends.items(), key=lambda each: -each[1]):
            if slot in self._locations and not order.startswith("'s", end):
                order = f"{order[:end]} ({self._locations[slot]}){order[end:]}"
        return order

    def in_json(self, value: Any, reword: Callable[[str], str] | None = None) -> Any:
        """A copy in which whatever is about a box also has its `hostname`, and sentences use host names."""
        if isinstance(value, list | tuple):
            return [self.in_json(each, reword) for each in value]
        if not isinstance(value, dict):
            return reword(value) if reword and isinstance(value, str) else value
        named = {
            key: self.in_json(each, self._rewording(key, value))
            if key in _SENTENCES or isinstance(each, dict | list | tuple)
            else each
            for key, each in value.items()
        }
        if (key := subject_key(value)) and isinstance(subject := value[key], str | None):
            named.setdefault("hostname", self.of_resource(subject or ""))
        return named

    def _rewording(self, key: str, members: Mapping[str, object]) -> Callable[[str], str] | None:
        if key in _WORK_ORDERS or (key == "text" and str(members.get("kind")).endswith("miscabled")):
            return lambda order: self.in_text(self.with_racks(order))
        return self.in_text if key in _SENTENCES else None

    def _renamed(self, match: re.Match[str]) -> str:
        role, groups, numbers, port = match.groups("")
        if "[" not in groups + numbers:
            return self.of(f"{role}-{groups}-{numbers}") + port
        pods, places = _numbers(groups), _numbers(numbers)
        if sum(map(len, pods)) * sum(map(len, places)) > _MAX_RENAMED:
            return match[0]
        slots = [f"{role}-{g}-{n}" for pod in pods for g in pod for place in places for n in place]
        if self.by_slot.keys().isdisjoint(slots):
            return match[0]
        return ",".join(names + port for names in folded(map(self.of, slots)))


def subject_key(members: Mapping[str, object]) -> str | None:
    """The member that says which box an object with these members is about."""
    if "box" in members or "resource" in members:
        return "box" if "box" in members else "resource"
    return "name" if "name" in members and "serial" in members else None


def _numbers(text: str) -> list[range]:
    ends = (part.split("-") for part in text.strip("[]").split(","))
    return [range(int(end[0]), int(end[-1]) + 1) for end in ends]


def folded(names: Iterable[str]) -> list[str]:
    """`leaf[01-04,07]`, as in the intent's selectors."""
    numbers: defaultdict[tuple[str, str | None], list[str]] = defaultdict(list)
    for name in names:
        match = _NUMBERED.fullmatch(name)
        numbers[(match[1], match[3]) if match else (name, None)] += [match[2]] if match else []
    return [head + _spans(digits) + (tail or "") for (head, tail), digits in numbers.items()]


def _spans(digits: list[str]) -> str:
    runs: list[list[str]] = []
    for number in sorted(digits, key=int):
        if runs and number == str(int(runs[-1][-1]) + 1).zfill(len(runs[-1][0])):
            runs[-1].append(number)
        else:
            runs.append([number])
    text = ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else run[0] for run in runs)
    return f"[{text}]" if len(digits) > 1 else text
