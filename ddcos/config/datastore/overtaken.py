"""Keeps a change that was prepared over some time from replacing what others committed meanwhile."""

from collections.abc import Iterable

from ddcos.config.data.changes import NodeChange
from ddcos.config.data.tree import Path, Segment
from ddcos.config.datastore.events import Commit, Writer

_MAX_PLACES = 10_000
"""Past so many, all of the configuration counts as changed."""


class Conflicts:
    """The places that others have changed since a change was begun."""

    def __init__(self) -> None:
        self._places: dict[Path, Writer] = {}

    def note(self, commit: Commit) -> None:
        self._places |= dict.fromkeys((change.path for change in commit.changes), commit.who)
        if len(self._places) > _MAX_PLACES:
            self._places = {(): commit.who}

    def keep_only(self, changes: Iterable[NodeChange]) -> None:
        """Forgets the places that these changes leave alone."""
        self._places = dict(self.clashes(changes))

    def clashes(self, changes: Iterable[NodeChange]) -> list[tuple[Path, Writer]]:
        """The places that lie at, above or below one of the changes, each with who changed it."""
        if not self._places:
            return []
        paths = {change.path for change in changes}
        above = {each for path in paths for each in _enclosing(path)}
        return [
            (place, who)
            for place, who in self._places.items()
            if place in above or not paths.isdisjoint(_enclosing(place))
        ]


def _enclosing(path: Path) -> list[Path]:
    """The path, its ancestors, and the whole of each list on the way."""
    lists = [(*path[:depth], Segment(step.name)) for depth, step in enumerate(path) if step.key]
    return [*(path[:depth] for depth in range(len(path) + 1)), *lists]
