"""Copies what people did directly on boxes from each box's own log into the controller's audit trail.

The leader keeps one silent gNMI stream to each box. It tells when the log has grown, and when a box that
was away is back.
"""

import asyncio
import contextlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from ddcos.base.backoff import Backoff
from ddcos.gnmi.client import Mode, Subscription
from ddcos.gnmi.errors import GnmiError
from ddcos.views.reading import bare
from ddcos_controller.access.audit import AuditEntry
from ddcos_controller.cluster.leadership import stored_epoch
from ddcos_controller.inventory import Inventory
from ddcos_controller.rollout.boxes import on_each
from ddcos_controller.southbound.connections import Southbound, closing_as_error
from ddcos_controller.southbound.driver import BoxError, Unreachable
from ddcos_controller.store.base import batches
from ddcos_controller.store.watch_cache import WatchCache

CURSORS = "box-audit/"
_LOG = "/ddcos-system:audit"
_LAST = f"{_LOG}/last-sequence"
_EPOCH = re.compile(r"\bepoch (\d+)$")
_MAX_BY_KEY = 200
_GATHER_S = 60
_READ_TIMEOUT_S = 10
_FIRST_RETRY_S = 0.25
_LAST_RETRY_S = 5.0


class _Cursor(msgspec.Struct):
    serial: str
    sequence: int


class BoxAudit:
    def __init__(
        self, cache: WatchCache, inventory: Inventory, southbound: Southbound, returned: Callable[[str], None]
    ) -> None:
        self._cache = cache
        self._inventory = inventory
        self._southbound = southbound
        self._returned = returned
        self._grown: set[str] = set()

    async def watch(self) -> None:
        """The leader's task."""
        boxes = self._inventory.boxes
        streams: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            group.create_task(self._gather_now_and_then())
            while await self._cache.changed.until(lambda: streams.keys() != set(boxes)):
                for name in streams.keys() - set(boxes):
                    streams.pop(name).cancel()
                for name in set(boxes) - streams.keys():
                    streams[name] = group.create_task(self._follow(name))

    async def _follow(self, box: str) -> None:
        backoff, away = Backoff(_FIRST_RETRY_S, _LAST_RETRY_S), False
        while True:
            with contextlib.suppress(GnmiError, BoxError), closing_as_error():
                client = self._southbound.gnmi(box)
                async for batch in client.subscribe([Subscription(_LAST, Mode.ON_CHANGE)]):
                    self._grown.add(box)
                    if batch.sync and away:
                        away = False
                        backoff.reset()
                        self._returned(box)
            away = True
            await asyncio.sleep(backoff.next_s())

    async def _gather_now_and_then(self) -> None:
        while True:
            await asyncio.sleep(_GATHER_S)
            grown, self._grown = self._grown, set()
            if grown:
                await self.gather(sorted(grown))

    async def gather(self, boxes: Sequence[str]) -> dict[str, BoxError]:
        """Any replica may do this at any time: an entry stored twice is one entry. Returns the failures."""
        stored = await self._cache.store.scan(CURSORS)
        entries: dict[str, bytes] = {}
        cursors: dict[str, bytes] = {}

        async def read(box: str) -> None:
            client, serial = self._southbound.gnmi(box), self._inventory.boxes[box].serial
            saved = stored.get(CURSORS + box)
            cursor = msgspec.json.decode(saved.value, type=_Cursor) if saved else _Cursor(serial, 0)
            try:
                with closing_as_error():
                    async with asyncio.timeout(_READ_TIMEOUT_S):
                        last = int(await client.get(_LAST) or 0)
                        after = cursor.sequence if cursor.serial == serial and cursor.sequence <= last else 0
                        if last == after:
                            return
                        found = await self._entries(box, after, last)
            except (GnmiError, TimeoutError) as error:
                raise Unreachable(box, str(error) or "it did not answer in time") from None
            # Read after the entries, so that it covers every leader that wrote one of them.
            stamped = any(_EPOCH.search(entry.get("source", "")) for entry in found)
            epoch = await stored_epoch(self._cache.store) if stamped else 0
            for entry in found:
                if not _by_controller(entry, epoch):
                    entries.update(_converted(box, entry).stored(f"{box}-{entry['sequence']}"))
            cursors[CURSORS + box] = msgspec.json.encode(_Cursor(serial, last))

        _, errors = await on_each(boxes, read)
        for batch in batches(entries | cursors):
            await self._cache.store.transact(batch)
        return errors

    async def _entries(self, box: str, after: int, last: int) -> list[dict[str, Any]]:
        client = self._southbound.gnmi(box)
        found: list[dict[str, Any]]
        if last - after <= _MAX_BY_KEY:
            paths = [f"{_LOG}/entry[sequence={number}]" for number in range(after + 1, last + 1)]
        else:
            paths = [f"{_LOG}/entry[sequence=*]"]
        try:
            found = list((await client.get_all(paths)).values())
        except GnmiError:  # some have already left the box's log
            found = list((await client.get_all([f"{_LOG}/entry[sequence=*]"])).values())
        return [entry for entry in map(bare, found) if after < int(entry["sequence"]) <= last]


def _by_controller(entry: dict[str, Any], epoch: int) -> bool:
    """Any client may send an election id. One that was too low, or is above every leader's, is not ours."""
    claimed = _EPOCH.search(entry.get("source", ""))
    return claimed is not None and int(claimed[1]) <= epoch and entry.get("result") != "access-denied"


def _converted(box: str, entry: dict[str, Any]) -> AuditEntry:
    result, detail = entry.get("result", "ok"), entry.get("detail", "")
    return AuditEntry(
        time=entry["time"],
        user=entry.get("user", ""),
        source=f"{entry.get('protocol', '')} {entry.get('source', '')}".strip(),
        box=box,
        action=entry.get("operation", ""),
        result="ok" if result == "ok" else "refused",
        detail=detail if result == "ok" else f"{result}: {detail}".removesuffix(": "),
    )
