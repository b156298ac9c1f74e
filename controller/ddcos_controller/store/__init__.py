"""Where the controller keeps what it must not forget: SQLite for one replica, etcd for several."""

from ddcos_controller.store.base import Claim, Conflict, Damaged, Entry, Store, Writes
from ddcos_controller.store.opening import FORMAT, open_store
from ddcos_controller.store.settings import StoreSettings

__all__ = [
    "FORMAT",
    "Claim",
    "Conflict",
    "Damaged",
    "Entry",
    "Store",
    "StoreSettings",
    "Writes",
    "open_store",
]
