"""From desired state to writes: the difference, its order, retries, and repair after an audit."""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Any

from ddcos.base.wording import routing_table
from ddcos.platform.port_names import fabric_port_name
from ddcos.sdk.chip import Cause, Failure
from ddcos.sdk.fib import prefix_text
from ddcos.sdk.tables import ROUTING_TABLES, Table, Tables, Write
from ddcos_agent.core.context import NEVER, Context
from ddcos_agent.core.views import AlarmKind, FailingWrite

FIRST_RETRY_S = 0.05
LONGEST_RETRY_S = 5.0
BUSY_ATTEMPTS = 6
"""A write that has failed this often is a standing fault, no longer work in progress."""

_TABLES = tuple(Table)


@dataclass(slots=True)
class _Failed:
    value: Any
    failure: Failure
    attempts: int
    since_s: float
    retry_s: float


class Programmer:
    """Desired state is `tables`, overlaid with the writes that are waiting, under way or failing."""

    def __init__(
        self,
        context: Context,
        tables: Tables,
        box: str,
        box_name: Callable[[int], str],
        port_name: Callable[[int], str] = fabric_port_name,
    ) -> None:
        self._context = context
        self._box = box
        self._box_name = box_name
        self._port_name = port_name
        self.tables = tables
        self._entries = {table: tables[table] for table in _TABLES}
        self._waiting: dict[Table, dict[Any, Any]] = {table: {} for table in _TABLES}
        self._in_flight = False
        self.failed: dict[tuple[Table, Any], _Failed] = {}
        self.due_s = NEVER

    def set(self, table: Table, key: Any, value: Any) -> None:
        self._waiting[table][key] = value

    def set_many(self, table: Table, keys: Iterable[Any], value: Any) -> None:
        self._waiting[table].update(dict.fromkeys(keys, value))

    def replace_table(self, table: Table, entries: dict[Any, Any]) -> None:
        self.set_many(table, self.keys(table), None)
        self._waiting[table].update(entries)

    def keys(self, table: Table) -> list[Any]:
        """Every key that is in the chip or on its way there."""
        failed = (key for failed_table, key in self.failed if failed_table is table)
        return [*self._entries[table], *self._waiting[table], *failed]

    def differences(self) -> Set[tuple[Table, Any]]:
        """The entries that `set` has changed since the last writes were taken."""
        changed = set()
        for table, waiting in self._waiting.items():
            for key, value in waiting.items():
                failed = self.failed.get((table, key))
                if value != (failed.value if failed else self._entries[table].get(key)):
                    changed.add((table, key))
        return changed

    @property
    def idle(self) -> bool:
        """Every desired entry has been tried at least once."""
        return not self._in_flight and not any(self._waiting.values())

    @property
    def busy(self) -> bool:
        return not self.idle or any(failed.attempts < BUSY_ATTEMPTS for failed in self.failed.values())

    def take(self) -> list[Write]:
        """Removals come first, dependants before what they depend on, so that they make room.

        Those of routes, groups and next hops come last instead, when what replaces them is in place.
        """
        if self.due_s <= self._context.now_s:
            for (table, key), failed in self.failed.items():
                if failed.retry_s <= self._context.now_s:
                    self._waiting[table].setdefault(key, failed.value)
        removals: list[Write] = []
        updates: list[Write] = []
        last: list[Write] = []
        for table, waiting in self._waiting.items():
            if not waiting:
                continue
            entries, gone = self._entries[table], last if table in ROUTING_TABLES else removals
            for key, value in waiting.items():
                old = entries.get(key)
                # A failed write may have landed in part, so it is repeated even if it seems needless.
                if (old is not value and old != value) or (self.failed and (table, key) in self.failed):
                    (gone if value is None else updates).append(Write(table, key, value))
            waiting.clear()
        writes = removals[::-1] + updates + last[::-1]
        self._in_flight = bool(writes)
        return writes

    def written(self, writes: Sequence[Write], results: Sequence[Failure | None]) -> None:
        context, entries = self._context, self._entries
        troubled = bool(self.failed)
        self._in_flight = False
        for (table, key, value), failure in zip(writes, results, strict=True):
            if failure is not None:
                self._fail(table, key, value, failure)
                troubled = True
                continue
            if value is None:
                entries[table].pop(key, None)
            else:
                entries[table][key] = value
            if troubled:
                self.failed.pop((table, key), None)
        context.counters.table_writes += len(writes)
        context.changes.tables = True
        if troubled:
            self.due_s = min((failed.retry_s for failed in self.failed.values()), default=NEVER)
            self._alarm()

    def _fail(self, table: Table, key: Any, value: Any, failure: Failure) -> None:
        context = self._context
        context.counters.write_failures += 1
        old = self.failed.get((table, key))
        attempts = old.attempts + 1 if old and old.value == value else 1
        wait_s = min(FIRST_RETRY_S * 2 ** min(attempts - 1, 10), LONGEST_RETRY_S)
        since_s = old.since_s if old else context.wall_s
        self.failed[table, key] = _Failed(value, failure, attempts, since_s, context.now_s + wait_s)

    def audit(self, actual: Tables) -> None:
        """Takes the chip's word for what it holds, and queues a write for whatever is not as it was left."""
        counters = self._context.counters
        counters.audits += 1
        for table, believed in self._entries.items():
            found = actual[table]
            if found == believed:
                continue
            for key in [*believed, *(key for key in found if key not in believed)]:
                if believed.get(key) != found.get(key) and (table, key) not in self.failed:
                    self._waiting[table].setdefault(key, believed.get(key))
                    counters.audit_repairs += 1
            believed.clear()
            believed.update(found)

    def failing(self) -> list[FailingWrite]:
        return [
            FailingWrite(table, self.entry_name(table, key), failed.failure, failed.attempts, failed.since_s)
            for (table, key), failed in self.failed.items()
        ]

    def entry_name(self, table: Table, key: Any) -> str:
        match table:
            case Table.IDENTITY | Table.QOS:
                return self._box
            case Table.PORTS | Table.ROUTER_INTERFACES:
                return str(key)
            case Table.FABRIC_LINKS:
                return self._port_name(key)
            case Table.REACHABILITY | Table.INBAND_PORTS:
                return self._box_name(key)
            case Table.NEXT_HOPS | Table.NEXT_HOP_GROUPS:
                return f"id {key}"
            case Table.FIB:
                return f"the prefixes from {prefix_text(key, 0)} in {routing_table(key.vrf)}"
            case Table.SYSTEM_PORTS | Table.NEIGHBORS:
                return self._box_name(key.owner)

    def _alarm(self) -> None:
        failing = self.failing()
        for kind, full in ((AlarmKind.TABLE_FULL, True), (AlarmKind.WRITE_FAILED, False)):
            writes = [write for write in failing if (write.failure.cause is Cause.TABLE_FULL) == full]
            if not writes:
                self._context.clear_alarm(kind, self._box)
                continue
            first = writes[0]
            more = f" and {len(writes) - 1} more" if len(writes) > 1 else ""
            text = (
                f"{self._box} cannot write the {first.table} entry for {first.entry}{more}: "
                f"{first.failure.detail}. It keeps what it has, and goes on trying"
            )
            self._context.raise_alarm(kind, self._box, text)
