"""Where the controller keeps what it must not forget: SQLite for one replica, etcd for several."""

from dataclasses import dataclass
from pathlib import Path

from ddcos.errors import BadInput, Refused
from ddcos_controller.store.base import Claim, Conflict, Entry, Store, Writes

__all__ = ["FORMAT", "Claim", "Conflict", "Entry", "Store", "StoreSettings", "Writes", "open_store"]

FORMAT = 1
"""The layout of keys and values. Raise it when an older controller would misread them."""


@dataclass(frozen=True, slots=True)
class StoreSettings:
    url: str = "sqlite"
    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    lease_s: int = 5


async def open_store(settings: StoreSettings, folder: Path) -> Store:
    store: Store
    if settings.url == "sqlite":
        from ddcos_controller.store.sqlite import SqliteStore

        store = SqliteStore(folder / "controller.db")
    elif settings.url.startswith("etcd://"):
        from ddcos_controller.store.etcd import EtcdStore

        store = EtcdStore(settings)
    else:
        raise BadInput(f"--store {settings.url}: write 'sqlite' or 'etcd://HOST:PORT,HOST:PORT[/PREFIX]'")
    try:
        await _check_format(store)
    except BaseException:
        await store.close()
        raise
    return store


async def _check_format(store: Store) -> None:
    while (entry := await store.get("format")) is None:
        try:
            await store.transact({"format": b"%d" % FORMAT}, expect={"format": 0})
        except Conflict:
            continue  # another replica started at the same moment
    if not entry.value.isdigit() or int(entry.value) > FORMAT:
        raise Refused(
            f"{store.name} holds data in format {entry.value.decode(errors='replace')}, and this controller "
            f"reads up to format {FORMAT}; run the newer ddcos that wrote it"
        )
