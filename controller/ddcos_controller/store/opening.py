"""Opens a store: tells a new one from one that was emptied, finds its key, and checks every record."""

import asyncio
import contextlib
import logging
import time
from pathlib import Path

from ddcos.base.errors import BadInput, Refused
from ddcos.security.files import write_private
from ddcos_controller.store.base import (
    FORMAT_KEY,
    LEADER_KEY,
    RESTORE_ADVICE,
    Conflict,
    DamagedRecord,
    Store,
    batches,
    is_expendable,
)
from ddcos_controller.store.sealed import SealedStore, StoreKey
from ddcos_controller.store.settings import StoreSettings

FORMAT = 2
"""The layout of keys and values. Raise it when an older controller would misread them.

1: values in clear, and each revision whole. 2: values sealed, and revisions as differences.
"""

SQLITE_FILE = "controller.db"
KEY_FILE = "encryption.key"
_USED_FILE = "store.used"
_KEY_CHECK = "key-check"
_SEALING = "sealing"
"""Present while some values of a format 1 store may still be in clear."""
_SET_ASIDE = "damaged/"

log = logging.getLogger(__name__)


async def open_store(settings: StoreSettings, folder: Path) -> SealedStore:
    inner: Store
    if settings.url == "sqlite":
        from ddcos_controller.store.sqlite import SqliteStore

        place = "sqlite"
        inner = SqliteStore(folder / SQLITE_FILE, may_create=not _has_used(folder, place))
    elif settings.url.startswith("etcd://"):
        from ddcos_controller.store.etcd import EtcdStore

        inner = EtcdStore(settings)
        place = f"etcd {inner.prefix}"
    else:
        raise BadInput(f"--store {settings.url}: write 'sqlite' or 'etcd://HOST:PORT,HOST:PORT[/PREFIX]'")
    try:
        if await _format(inner) is None and (_has_used(folder, place) or await inner.count("live/")):
            raise Refused(
                f"{inner.name} has been emptied, so it is not taken for a new store; {RESTORE_ADVICE}"
            )
        store = await _with_key(inner, settings.encryption_key or folder / KEY_FILE, settings.lease_s)
        if await inner.get(_SEALING):
            await _seal_the_rest(inner, store)
        for key in settings.set_aside:
            await _set_aside(inner, key)
        await _check_records(inner, store)
        if not (folder / _USED_FILE).exists() or not _has_used(folder, place):
            write_private(folder / _USED_FILE, place + "\n")
    except BaseException:
        await inner.close()
        raise
    return store


def _has_used(folder: Path, place: str) -> bool:
    """Whether this folder's controller has run on that store before."""
    if (folder / _USED_FILE).exists():
        return (folder / _USED_FILE).read_bytes().strip() == place.encode()
    # Format 1 left no such note, but every controller that has run has a history.
    return (folder / "history.db").exists() and (place == "sqlite" or not (folder / SQLITE_FILE).exists())


async def _format(store: Store) -> int | None:
    if (entry := await store.get(FORMAT_KEY)) is None:
        return None
    if not entry.value.isdigit():
        raise DamagedRecord(store.name, FORMAT_KEY)
    if int(entry.value) > FORMAT:
        raise Refused(
            f"{store.name} holds data in format {int(entry.value)}, and this controller "
            f"reads up to format {FORMAT}; run the newer ddcos that wrote it"
        )
    return int(entry.value)


async def _with_key(inner: Store, path: Path, lease_s: int) -> SealedStore:
    """Gives the key to a store that has none yet, making it if need be; then checks that it is the one."""
    made = False
    if await _format(inner) != FORMAT:
        await _await_older_replicas(inner, lease_s)
    while (found := await inner.get(FORMAT_KEY)) is None or int(found.value) != FORMAT:
        made |= not path.exists()
        store = SealedStore(inner, StoreKey.read(path) if path.exists() else StoreKey.create(path))
        writes = {FORMAT_KEY: b"%d" % FORMAT, _KEY_CHECK: b""} | ({_SEALING: b""} if found else {})
        with contextlib.suppress(Conflict):  # another replica started at the same moment
            await store.transact(writes, expect={FORMAT_KEY: found.version if found else 0})
    advice = f"copy {KEY_FILE} from the controller that made the store, or name your copy with --store-key"
    if not path.exists():
        raise Refused(f"{inner.name} is encrypted, and its key {path} is missing; {advice}")
    store = SealedStore(inner, StoreKey.read(path))
    try:
        if await store.get(_KEY_CHECK):
            return store
    except DamagedRecord:
        if made:
            path.unlink()
        raise Refused(f"{path} is not the key that {inner.name} is encrypted with; {advice}") from None
    raise DamagedRecord(inner.name, _KEY_CHECK)


async def _await_older_replicas(inner: Store, lease_s: int) -> None:
    """One that ran on would write secrets in clear. While any runs, one of them holds the lead."""
    deadline = time.monotonic() + 2 * lease_s + 2
    while await _format(inner) == 1:
        with contextlib.suppress(TimeoutError):
            claim = await asyncio.wait_for(inner.claim(LEADER_KEY, b"an upgrade of the store"), 1)
            return await claim.release()
        if time.monotonic() > deadline:
            raise Refused(
                f"an older controller still leads {inner.name}; stop every replica, then start this one"
            )


async def _seal_the_rest(inner: Store, store: SealedStore) -> None:
    """It may be cut short and begun again, also on two replicas at once."""
    log.info("encrypting %s under %s; keep a copy of that key", inner.name, store.key.path)

    def in_clear(key: str, value: bytes) -> bool:
        with contextlib.suppress(DamagedRecord):
            store.unseal(key, value)
            return False
        return True

    async for page in inner.pages():
        clear = {key: entry.value for key, entry in page.items() if in_clear(key, entry.value)}
        waiting = batches(clear)
        while waiting:
            batch = waiting.pop()
            try:
                await store.transact(batch, {key: page[key].version for key in batch})
            except Conflict:  # the other replica has sealed some of them
                waiting += [{key: value} for key, value in batch.items() if len(batch) > 1]
    await inner.scrub()
    await inner.transact({_SEALING: None})


async def _set_aside(inner: Store, key: str) -> None:
    if not is_expendable(key):
        raise BadInput(f"--set-aside {key}: the controller cannot do without that record; {RESTORE_ADVICE}")
    if entry := await inner.get(key):
        await inner._transact({key: None, _SET_ASIDE + key: entry.value}, {key: entry.version})
        log.warning("moved %s to %s%s", key, _SET_ASIDE, key)


async def _check_records(inner: Store, store: SealedStore) -> None:
    async for page in inner.pages():
        for key, entry in page.items():
            if not key.startswith(_SET_ASIDE):
                store.unseal(key, entry.value)
