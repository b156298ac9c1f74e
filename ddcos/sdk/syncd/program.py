"""One attachment to a created switch: its tables, the objects that they need, and each write's result."""

import logging
from collections.abc import Sequence, Set
from typing import Any

from ddcos.sdk.admission import Admission
from ddcos.sdk.chip import Cause, ChipUnavailable, Failure
from ddcos.sdk.counters import Counters
from ddcos.sdk.syncd import features, readback, sai
from ddcos.sdk.syncd.board import Board
from ddcos.sdk.syncd.client import SaiClient
from ddcos.sdk.syncd.counting import CounterSources, VoqLifetimes
from ddcos.sdk.syncd.features import Feature
from ddcos.sdk.syncd.inventory import SwitchInventory, discover
from ddcos.sdk.syncd.notes import START_AFRESH, Notes
from ddcos.sdk.syncd.polling import Polling
from ddcos.sdk.syncd.reconciler import Reconciler
from ddcos.sdk.syncd.store import SaiStore
from ddcos.sdk.syncd.translate import limits
from ddcos.sdk.syncd.translate.routing import route_place
from ddcos.sdk.syncd.translate.view import View
from ddcos.sdk.syncd.translation import IDENTITY, Translator, items, units
from ddcos.sdk.tables import FibKey, HostPort, Identity, Table, Tables, Write

log = logging.getLogger(__name__)


def _warn_of(lacking: Set[Feature]) -> None:
    for feature in sorted(lacking):
        log.warning("%s", feature.lacked)


class Program:
    def __init__(
        self,
        client: SaiClient,
        notes: Notes,
        board: Board,
        boot: Identity,
        inventory: SwitchInventory,
        lacking: Set[Feature],
    ) -> None:
        self._client = client
        self._notes = notes
        self._admission = Admission(board.platform, learning=True)
        self._store = SaiStore(client.switch, inventory.places)
        self._voq_lifetimes = VoqLifetimes()
        self._polling = Polling(client)
        self._reconciler = Reconciler(client, notes, self._store, self._polling)
        self._translation = Translator(self._store)
        self._leaving: dict[tuple[Table, Any], tuple[Any, ...]] = {}
        self._failed_routes: dict[FibKey, list[str]] = {}
        """Those that nobody wants, and that could not be removed."""
        self._sources: CounterSources | None = None
        self.view = View(board, boot, inventory, lacking)

    @classmethod
    async def attach(cls, client: SaiClient, notes: Notes, board: Board, boot: Identity) -> "Program":
        """Claims what exists, and finishes what an earlier agent left half done. Otherwise it only reads."""
        await client.learn_ids()
        await notes.upgrade()
        inventory = await discover(client, board, frozenset((await notes.names()).values()))
        lacking = await features.disclaimed(client, board.is_ncp) | await notes.refused()
        _warn_of(lacking)
        self = cls(client, notes, board, boot, inventory, lacking)
        await self._load()
        before: dict[tuple[Table, Any], Any] = {}
        for write in await notes.entries():
            if failure := self._admit(write, before):
                reason = f"{board.path} no longer fits what the chip holds ({failure.detail})"
                raise ChipUnavailable(f"{reason}; put the old file back, or {START_AFRESH}")
        await self._settle(before)
        return self

    async def _load(self) -> None:
        client, store, ids = self._client, self._store, await self._notes.names()
        store.load(await client.database.objects(), ids | self.view.inventory.bridging)
        lost = {name: key for name, key in ids.items() if name not in store.made}
        client.validator.alive.difference_update(lost.values())
        await self._notes.forget(lost)
        self._reconciler.adopt()
        await self._reconciler.find_voqs()

    def refusal(self, write: Write) -> Failure | None:
        """What is known before the library is asked."""
        old = self.view.tables[write.table].get(write.key)
        return self._admission.check(write, old) or limits.refusal(self.view, write)

    def _admit(self, write: Write, before: dict[tuple[Table, Any], Any]) -> Failure | None:
        table, key, value = write
        entries = self.view.tables[table]
        if failure := self.refusal(write):
            return failure
        self._admission.admit(write, entries.get(key))
        before.setdefault((table, key), entries.get(key))
        if value is None:
            entries.pop(key, None)
        else:
            entries[key] = value
        return None

    async def apply(self, writes: Sequence[Write]) -> list[Failure | None]:
        before: dict[tuple[Table, Any], Any] = {}
        held_back = self._held_back(writes)
        refusals = [held_back.get(n) or self._admit(write, before) for n, write in enumerate(writes)]
        tables = self.view.tables
        now = (Write(table, key, tables[table].get(key)) for table, key in before)
        await self._notes.write_entries(each for each in now if each.value != before[each[:2]])
        await self._settle(before)
        return [refusal or self._result(*write[:2]) for write, refusal in zip(writes, refusals, strict=True)]

    def _held_back(self, writes: Sequence[Write]) -> dict[int, Failure]:
        """By position, the removals of live ports that would make way for a port that is refused."""
        ports = [(n, write) for n, write in enumerate(writes) if write.table is Table.PORTS]
        refused = {
            write.value.cage: refusal
            for _, write in ports
            if isinstance(write.value, HostPort) and (refusal := self.refusal(write))
        }
        leaving = ((n, self.view.tables.ports.get(write.key)) for n, write in ports if write.value is None)
        return {n: refused[port.cage] for n, port in leaving if port and port.cage in refused}

    async def _settle(self, before: dict[tuple[Table, Any], Any]) -> None:
        tables, translation = self.view.tables, self._translation
        translation.update(self.view, before)
        await self._reconciler.run()
        while refused := self._reconciler.refused - self.view.lacking:
            await self._notes.refuse(refused)
            self.view.lacking |= refused
            _warn_of(refused)
            translation.update(self.view, {}, everything=True)
            await self._reconciler.run()
        translation.prune()
        if any(table in (Table.QOS, Table.PORTS, Table.SYSTEM_PORTS) for table, _ in before):
            self._sources = None
        self._failed_routes = {}
        for name in self._reconciler.failures:
            if name not in self._store.desired and (place := route_place(name)):
                self._failed_routes.setdefault(place[0], []).append(name)
        leaving, self._leaving = self._leaving, {}
        if not translation.leftovers:
            return
        for table, key in {*leaving, *before}:
            current = {
                unit for item in items(table, tables[table].get(key)) for unit in units(table, key, item)
            }
            earlier = dict.fromkeys((*leaving.get((table, key), ()), *items(table, before.get((table, key)))))
            gone = (item for item in earlier if current.isdisjoint(units(table, key, item)))
            if left := tuple(item for item in gone if translation.left_over(units(table, key, item))):
                self._leaving[table, key] = left

    def _result(self, table: Table, key: Any) -> Failure | None:
        store, translation, failures = self._store, self._translation, self._reconciler.failures
        if not store.pending:
            return None
        value = self.view.tables[table].get(key)
        entries = (*items(table, value), *self._leaving.get((table, key), ()))
        own = [unit for item in entries for unit in units(table, key, item)]
        if value is None and table in (Table.IDENTITY, Table.FABRIC_LINKS):
            own.append(IDENTITY)
        names = translation.missing(own) + translation.left_over(own)
        if key == readback.STRAYS:
            names += [name for name in failures if name not in store.desired]
        elif table is Table.FIB:
            names += self._failed_routes.get(key, ())
        for name in names:
            if name in failures:
                return failures[name]
        for name in names:
            if name in store.desired and not store.desired[name].created and not store.place(name):
                return Failure(Cause.UNSUPPORTED, f"the SAI library lists no {name}")
        if not names:
            return None
        return next(
            iter(failures.values()), Failure(Cause.HARDWARE, f"{names[0]} waits for an object in use")
        )

    async def read_back(self) -> Tables:
        await self._load()
        self._translation.prune()
        return readback.read_back(self.view, self._store, self._translation, self._leaving)

    def transmitting(self) -> set[str]:
        """Those of the board's `sonic-ports` that syncd has enabled, in whole or in part."""
        board, store = self.view.board, self._store
        ready = {name for name in board.file.ports if store.attributes(name).get("ADMIN_STATE") == "true"}
        for port in board.file.sonic_ports:
            for chip, link in map(board.platform.layout.on_chip, board.platform.links(port)):
                lanes = self.view.inventory.links.get(link, ()) if chip == board.chip else ()
                if any(store.attributes(lane).get("ADMIN_STATE") == "true" for lane in lanes):
                    ready.add(port)
        return ready

    async def start_polling(self) -> CounterSources:
        if self._sources is None:
            self._sources = CounterSources(self.view)
            await self._polling.follow(self._sources.groups())
        return self._sources

    async def counters(self) -> Counters:
        client, sources = self._client, await self.start_polling()
        switch = await client.read_counters(sai.SaiType.SWITCH, client.switch, sai.SWITCH_COUNTERS)
        return sources.counters(await client.database.polled(), switch, self._voq_lifetimes)
