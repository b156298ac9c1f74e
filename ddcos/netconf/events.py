"""The NETCONF event stream (RFC 5277): what goes into it (RFC 6470), its replay log, and subscriptions."""

import asyncio
import pickle
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from ddcos.config import (
    EMPTY,
    Commit,
    ConfirmEvent,
    DataError,
    NodeChange,
    NodeKind,
    Notification,
    Path,
    Schema,
    Tree,
    Writer,
    format_path,
    to_xml,
)
from ddcos.netconf.filters import Filter
from ddcos.netconf.limits import NetconfLimits
from ddcos.netconf.messages import DECLARATION
from ddcos.netconf.names import NOTIFICATION, STREAMS

STREAM = "NETCONF"
MAX_LISTED_EDITS = 100
_MODULE = "ietf-netconf-notifications"


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def session_members(who: Writer) -> dict[str, Any]:
    """RFC 6470's `common-session-parms`."""
    return {"username": who.user, "session-id": who.session} | ({"source-host": who.host} if who.host else {})


def _envelope(moment: datetime, body: str) -> bytes:
    return (
        f'{DECLARATION}<notification xmlns="{NOTIFICATION}">'
        f"<eventTime>{timestamp(moment)}</eventTime>{body}</notification>"
    ).encode()


def _edits(schema: Schema, changes: Sequence[NodeChange]) -> dict[Path, str]:
    """Each changed node; for a large commit, the ancestors that hold the changes."""
    paths = dict.fromkeys(change.path for change in changes)
    while len(paths) > MAX_LISTED_EDITS and (depth := max(map(len, paths))) > 1:
        paths = dict.fromkeys(path[: depth - 1] for path in paths)
    exact = {change.path: change.operation for change in changes if change.path in paths}
    edits = {}
    for path in paths:
        # An instance-identifier cannot name a whole list.
        whole_list = path[-1].key is None and schema.node(path).kind in (NodeKind.LIST, NodeKind.LEAF_LIST)
        target = path[:-1] if whole_list else path
        edits[target] = exact.get(target, "merge")
    return edits


@lru_cache(maxsize=64)
def _edit_list(schema: Schema, edits: tuple[tuple[Path, str], ...]) -> dict[tuple[int], Tree]:
    """Commits tend to touch the same nodes again."""
    return {
        (index,): {"operation": operation} | ({"target": format_path(schema, path)} if path else {})
        for index, (path, operation) in enumerate(edits)
    }


@lru_cache(maxsize=256)
def _shared(packed: bytes) -> bytes:
    """The boxes of a process tell of one change at about one time, and a box often tells the same again."""
    return packed


class _Logged(NamedTuple):
    """A notification, packed, since most are never replayed. The pickle never leaves the process."""

    unix_s: float
    name: str
    packed: bytes

    @classmethod
    def of(cls, event: Notification) -> "_Logged":
        return cls(event.time.timestamp(), sys.intern(event.name), _shared(pickle.dumps(event.data)))

    @property
    def time(self) -> datetime:
        return datetime.fromtimestamp(self.unix_s, UTC)

    def event(self) -> Notification:
        return Notification(self.name, pickle.loads(self.packed), self.time)


class EventStream:
    def __init__(self, schema: Schema, limits: NetconfLimits) -> None:
        self._schema = schema
        self._created = datetime.now(UTC)
        self._aged: datetime | None = None
        self._log: deque[_Logged] = deque(maxlen=limits.replay_events)
        self._subscriptions: list[EventSubscription] = []

    def heard(self, event: object) -> None:
        """A datastore listener."""
        if isinstance(event, Notification):
            self._publish(event)
        elif isinstance(event, Commit):
            edits = _edit_list(self._schema, tuple(_edits(self._schema, event.changes).items()))
            author = {"server": EMPTY} if event.kind == "revert" else session_members(event.who)
            self.announce(
                "netconf-config-change", {"changed-by": author, "datastore": "running", "edit": edits}
            )
        elif isinstance(event, ConfirmEvent):
            data = {} if event.event == "timeout" else session_members(event.who)
            data["confirm-event"] = event.event
            if event.event in ("start", "extend") and event.timeout_s is not None:
                data["timeout"] = round(event.timeout_s)
            self.announce("netconf-confirmed-commit", data)

    def announce(self, name: str, data: Tree) -> None:
        """Publishes one of RFC 6470's notifications, if the schema has them."""
        if f"{_MODULE}:{name}" in self._schema.notifications:
            self._publish(Notification(f"{_MODULE}:{name}", data, datetime.now(UTC)))

    def _publish(self, event: Notification) -> None:
        if len(self._log) == self._log.maxlen:
            self._aged = self._log[0].time
        self._log.append(_Logged.of(event))
        message = None
        for subscription in list(self._subscriptions):
            if subscription.wants(event):
                message = message or self._render(event)
                subscription.send(message)

    def _render(self, event: Notification) -> bytes:
        node = self._schema.notifications[event.name]
        body = f'<{node.name} xmlns="{node.namespace}">{to_xml(node, event.data)}</{node.name}>'
        return _envelope(event.time, body)

    def subscribe(self, subscription: "EventSubscription") -> None:
        if subscription.start is not None:
            for event in map(_Logged.event, list(self._log)):
                if subscription.wants(event):
                    subscription.send(self._render(event))
            subscription.mark("replayComplete")
        self._subscriptions.append(subscription)
        subscription.begin(lambda: self._subscriptions.remove(subscription))

    def state(self) -> Tree:
        """/netconf"""
        entry = {
            "name": STREAM,
            "description": "Every notification of this server",
            "replaySupport": True,
            "replayLogCreationTime": timestamp(self._created),
        }
        if self._aged:
            entry["replayLogAgedTime"] = timestamp(self._aged)
        return {"streams": {"stream": {(STREAM,): entry}}}


class EventSubscription:
    """One session's interest in the stream."""

    def __init__(
        self,
        send: Callable[[bytes], None],
        selection: Filter | None,
        start: datetime | None,
        stop: datetime | None,
    ) -> None:
        self.send = send
        self.start = start
        self._selection = selection
        self._stop = stop
        self._leave: Callable[[], None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def active(self) -> bool:
        return self._leave is not None

    def wants(self, event: Notification) -> bool:
        if (self.start and event.time < self.start) or (self._stop and event.time > self._stop):
            return False
        try:
            return self._selection is None or bool(self._selection.apply({event.name: event.data}))
        except DataError:
            # Too costly to evaluate. It is not tried again, and the client is told that nothing more comes.
            self._stop = datetime.min.replace(tzinfo=UTC)
            if self.active:
                self._complete()
            return False

    def mark(self, name: str) -> None:
        self.send(_envelope(datetime.now(UTC), f'<{name} xmlns="{STREAMS}"/>'))

    def begin(self, leave: Callable[[], None]) -> None:
        self._leave = leave
        if self._stop is not None:
            left_s = self._stop.timestamp() - time.time()
            if left_s > 0:
                self._timer = asyncio.get_running_loop().call_later(left_s, self._complete)
            else:
                self._complete()

    def _complete(self) -> None:
        self.end()
        self.mark("notificationComplete")

    def end(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._leave:
            self._leave()
            self._leave = None
