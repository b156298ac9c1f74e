"""What the soak's clients were told of their changes, and what must therefore be true. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ddcos.fabric.intent.selectors import expand
from ddcos.fabric.loader import parse_intent

Key = tuple[str, str]
"""A setting and what it is on: ("mtu", END), ("description", END), ("tenant", NAME) or ("route", PREFIX)."""
Settings = Mapping[Key, object]

FABRIC_MTU: Key = ("mtu", "")


def read_settings(document: Any) -> Settings:
    """The part of an intent that the soak changes."""
    intent = parse_intent(document)
    settings: dict[Key, object] = {FABRIC_MTU: intent.hosts.mtu}
    for entry in intent.ports:
        for end in (end for selector in entry.select for end in expand(selector)):
            given = {("mtu", end): entry.mtu, ("description", end): entry.description}
            settings |= {key: value for key, value in given.items() if value is not None}
    settings |= {("tenant", tenant.name): tuple(tenant.ports) for tenant in intent.tenants}
    return settings | {("route", str(route.prefix)): route.via[0] for route in intent.routes}


def differences(expected: Settings, found: Settings) -> Iterator[str]:
    for key in sorted(expected.keys() | found.keys()):
        if expected.get(key) != found.get(key):
            yield f"{' '.join(key).strip()} is {found.get(key)}, not {expected.get(key)}"


@dataclass(frozen=True, slots=True)
class Change:
    """Sets some settings, where None removes one; or returns to an earlier revision."""

    sets: Settings = field(default_factory=dict)
    back_to: int | None = None

    def after(self, before: Settings, earlier: Mapping[int, Settings]) -> Settings:
        if self.back_to is not None:
            return earlier.get(self.back_to, {})
        return {key: value for key, value in {**before, **self.sets}.items() if value is not None}


@dataclass(slots=True)
class Ledger:
    """A refused change is not noted at all: whatever the notes do not explain is an error."""

    first: Settings
    applied: list[tuple[int, Change]] = field(default_factory=list)
    unchanged: list[tuple[int, Change]] = field(default_factory=list)
    """Changes that the controller said a revision held already."""
    unanswered: list[Change] = field(default_factory=list)
    """Each of these may land once, or never."""
    descriptions: dict[str, set[str | None]] = field(default_factory=lambda: defaultdict(lambda: {None}))
    """By port that is edited directly: the last acknowledged value, and those unanswered since."""
    lost_edits: list[str] = field(default_factory=list)
    announced: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By border, the prefixes that it holds."""
    breaches: list[str] = field(default_factory=list)

    def saw_description(self, end: str, found: str | None) -> None:
        if found not in self.descriptions[end]:
            self.lost_edits.append(f"{end} has the description {found}, not one of {self.descriptions[end]}")

    def replay(self, history: Mapping[int, Settings]) -> tuple[Settings, list[str]]:
        """The settings that must be in force, and where the controller's applied revisions disagree."""
        acknowledged, unanswered = dict(self.applied), list(self.unanswered)
        problems = ["two changes were given one revision"] * (len(self.applied) - len(acknowledged))
        states, now = {1: self.first}, self.first
        for revision in sorted((history.keys() | acknowledged.keys()) - {1}):
            held = history.get(revision)
            if change := acknowledged.get(revision):
                now = change.after(now, states)
                if held is None:
                    problems.append(f"revision {revision} was acknowledged, and is not in the history")
                else:
                    problems += [f"in revision {revision}, {each}" for each in differences(now, held)]
            elif change := next((each for each in unanswered if each.after(now, states) == held), None):
                unanswered.remove(change)
                now = change.after(now, states)
            else:
                problems.append(f"revision {revision} landed, but was refused or never asked for")
            states[revision] = now
        for revision, change in self.unchanged:
            if revision not in states or change.after(states[revision], states) != states[revision]:
                problems.append(f"revision {revision} was said to hold {change}, and does not")
        return now, problems
