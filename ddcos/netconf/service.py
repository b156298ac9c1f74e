"""What the sessions of one server share, and the state that it reports about them (RFC 6022)."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import Any, Protocol

from ddcos.config import Datastore, DatastoreId, Selection, Tree, Writer
from ddcos.netconf import library
from ddcos.netconf.events import EventStream, timestamp
from ddcos.netconf.limits import NetconfLimits
from ddcos.security.audit import AuditLog
from ddcos.security.users import Authenticator

_SESSION_COUNTERS = ("in-rpcs", "in-bad-rpcs", "out-rpc-errors", "out-notifications")
_SERVER_COUNTERS = ("in-bad-hellos", "in-sessions", "dropped-sessions", *_SESSION_COUNTERS)


class SessionHandle(Protocol):
    """A session, as the others see it."""

    who: Writer
    login_time: datetime
    counters: Counter[str]
    finished: asyncio.Event
    """Set once its locks are free and its confirmed commit is undone."""

    def end(self, reason: str, killed_by: int | None = None) -> None: ...


class NetconfService:
    def __init__(
        self,
        store: Datastore,
        users: Authenticator,
        audit: AuditLog,
        limits: NetconfLimits,
        read_only_rpcs: Collection[str] = (),
    ) -> None:
        self.store = store
        self.users = users
        self.audit = audit
        self.limits = limits
        self.read_only_rpcs = read_only_rpcs
        self.stream = EventStream(store.schema, limits)
        self.sessions: dict[int, SessionHandle] = {}
        self.counters: Counter[str] = Counter()
        self._started = datetime.now(UTC)
        self._detach: list[Callable[[], None]] = []

    def attach(self) -> None:
        """Starts to listen to the datastore, and to supply whichever of our state its schema has."""
        schema = self.store.schema
        self._detach.append(self.store.listen(self.stream.heard))
        self._provide("ietf-netconf-monitoring:netconf-state", self._netconf_state)
        self._provide("ietf-yang-library:yang-library", lambda: library.yang_library(schema))
        self._provide("ietf-yang-library:modules-state", lambda: library.modules_state(schema))
        self._provide("nc-notifications:netconf", self.stream.state)

    def detach(self) -> None:
        while self._detach:
            self._detach.pop()()

    async def kill(self, victims: Collection[SessionHandle], killer: Writer) -> None:
        if killer.session not in self.sessions:  # or two sessions could wait for each other's end
            return
        for victim in victims:
            victim.end("killed", killed_by=killer.session)
        for victim in victims:
            await victim.finished.wait()

    def _provide(self, member: str, compute: Callable[[], Tree]) -> None:
        async def provider(_: Selection) -> Tree:
            return compute()

        if member in self.store.schema.root.children:
            self._detach.append(self.store.provide(f"/{member}", provider))

    def _netconf_state(self) -> Tree:
        schema = self.store.schema
        state = {
            "capabilities": {"capability": library.capabilities(schema)},
            "datastores": {"datastore": {(target.value,): self._datastore(target) for target in DatastoreId}},
            "schemas": library.schema_list(schema),
            "statistics": {
                "netconf-start-time": timestamp(self._started),
                **_counter32(self.counters, _SERVER_COUNTERS),
            },
        }
        if self.sessions:
            state["sessions"] = {"session": {(n,): _session(peer) for n, peer in self.sessions.items()}}
        return state

    def _datastore(self, target: DatastoreId) -> Tree:
        entry: dict[str, Any] = {"name": target.value}
        if lock := self.store.locks.get(target):
            holder = {"locked-by-session": lock.who.session, "locked-time": timestamp(lock.since)}
            entry["locks"] = {"global-lock": holder}
        return entry


def _counter32(counters: Counter[str], names: tuple[str, ...]) -> dict[str, int]:
    return {name: counters[name] % (1 << 32) for name in names}


def _session(peer: SessionHandle) -> Tree:
    return {
        "session-id": peer.who.session,
        "transport": "ietf-netconf-monitoring:netconf-ssh",
        "username": peer.who.user,
        "source-host": peer.who.host,
        "login-time": timestamp(peer.login_time),
        **_counter32(peer.counters, _SESSION_COUNTERS),
    }
