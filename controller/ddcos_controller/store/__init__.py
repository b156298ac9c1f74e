"""Where the controller keeps what it must not forget: SQLite for one replica, etcd for several."""

from ddcos_controller.store.base import Conflict, DamagedRecord, KvPair, Lease, Store, Writes
from ddcos_controller.store.opening import FORMAT, open_store
from ddcos_controller.store.settings import StoreSettings
