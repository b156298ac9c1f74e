"""What provisioning keeps in the store, and each replica's copy of it."""

import asyncio
import contextlib
import enum
from collections.abc import AsyncIterator, Iterable
from datetime import UTC, datetime

import msgspec

from ddcos.security.users import User
from ddcos.ztp.messages import SeenPeer
from ddcos.ztp.serials import serial_key
from ddcos_controller.intent.revisions import Revisions
from ddcos_controller.inventory import Inventory
from ddcos_controller.maintenance.backup import SITE
from ddcos_controller.store.base import Writes
from ddcos_controller.store.watch_cache import WatchCache

_PREFIX = f"{SITE}ztp/"
_SETTINGS, _SERIALS, _DEVICES = f"{_PREFIX}settings", f"{_PREFIX}serials", f"{_PREFIX}device/"


class ZtpListener(msgspec.Struct, frozen=True):
    listen: str
    certificate: str
    key: str
    device_ca: str


class ZtpConfig(msgspec.Struct, frozen=True):
    listener: ZtpListener | None = None
    ca: tuple[str, str] | None = None
    """The certificate and key that sign the boxes' certificates."""
    users: tuple[User, ...] = ()
    withheld: tuple[str, ...] = ()
    """Restored users that no box has. They may have been removed after the backup."""
    renewing_cas: tuple[tuple[str, str], ...] = ()
    """Further CAs, which only renew what they have signed."""
    former_cas: tuple[str, ...] = ()
    """Certificates of CAs that `ca` has replaced. Whatever still rests on one is moved over."""


class ZtpStage(enum.StrEnum):
    HELD = "held"
    CLAIMED = "claimed"
    """It has been given a name and a certificate."""
    ENROLLED = "enrolled"
    """It is in the inventory, and kept out of service."""
    READY = "ready"
    RETIRED = "retired"


class Device(msgspec.Struct, frozen=True):
    """A piece of hardware that has asked, or that has been replaced."""

    serial: str
    stage: ZtpStage
    since: datetime
    name: str = ""
    platform: str = ""
    address: str = ""
    neighbours: tuple[SeenPeer, ...] = ()
    fingerprint: str = ""
    """Of the keys that it claimed with."""
    revoked: tuple[str, ...] = ()
    """Fingerprints that it had when it was replaced, which are never accepted again."""
    host_key: str = ""
    certificate: str = ""
    password: str = ""
    """The controller's on this box."""
    waived: bool = False
    """An operator has let it into service whatever its cabling."""
    trouble: str = ""
    refusal: str = ""
    """The last claim for this serial that was refused."""

    @property
    def claimed(self) -> bool:
        return self.stage not in (ZtpStage.HELD, ZtpStage.RETIRED)

    def retired(self, name: str) -> "Device":
        """Without its secrets. If a wiped box is asking under this serial, its address stays to say so."""
        revoked = (*self.revoked, self.fingerprint) if self.fingerprint else self.revoked
        address = self.address if self.refusal else ""
        return Device(
            self.serial, ZtpStage.RETIRED, datetime.now(UTC), name, self.platform, address, revoked=revoked
        )


class SerialName(msgspec.Struct, frozen=True, array_like=True):
    serial: str
    name: str


class Registry:
    """The records lie under `site/`, for backups. A mirrored key tells every replica when to read them."""

    def __init__(self, cache: WatchCache, inventory: Inventory, revisions: Revisions) -> None:
        self._cache = cache
        self._inventory = inventory
        self._revisions = revisions
        self._bell = cache.table("ztp", bytes, bytes)
        self._editing = asyncio.Lock()
        self._versions: dict[str, int] = {}
        self._version = 0
        self._seen: object = None
        self.settings = ZtpConfig()
        self.listed: dict[str, SerialName] = {}
        """By `serial_key`, as is `devices`."""
        self.devices: dict[str, Device] = {}
        cache.followers.append(self._follow)

    def device(self, serial: str) -> Device | None:
        return self.devices.get(serial_key(serial))

    def holders(self) -> dict[str, str]:
        """For each name that a box has taken, its serial."""
        claimed = {device.name: device.serial for device in self.devices.values() if device.claimed}
        return claimed | {name: box.serial for name, box in self._inventory.boxes.items()}

    def held_by(self, serial: str) -> str | None:
        """The name that this serial has taken."""
        key = serial_key(serial)
        return next((name for name, held in self.holders().items() if serial_key(held) == key), None)

    def in_inventory(self, serial: str) -> str | None:
        name = self.held_by(serial)
        return name if name in self._inventory.boxes else None

    @contextlib.asynccontextmanager
    async def editing(self) -> AsyncIterator[None]:
        """Around reading and then writing. Against other replicas, `write` checks versions."""
        async with self._editing:
            await self._cache.sync()
            yield

    async def write(
        self,
        audit: Writes | None = None,
        *,
        devices: Iterable[Device] = (),
        forgotten: Iterable[str] = (),
        listed: dict[str, SerialName] | None = None,
        settings: ZtpConfig | None = None,
    ) -> None:
        """One transaction. Raises `Conflict` if another replica has changed these or the serial list."""
        writes: dict[str, bytes | None] = {_DEVICES + serial_key(serial): None for serial in forgotten}
        writes |= {_DEVICES + serial_key(each.serial): msgspec.json.encode(each) for each in devices}
        for key, record in ((_SERIALS, listed), (_SETTINGS, settings)):
            if record is not None:
                writes[key] = msgspec.json.encode(record)
        expect = {key: self._versions.get(key, 0) for key in (*writes, _SERIALS)}
        await self._cache.store.transact({**writes, **(audit or {}), self._bell.key("changed"): b"1"}, expect)
        await self._cache.sync()

    async def _follow(self) -> None:
        # A restore rings no bell, but it does write the inventory or the rollout state.
        seen = (self._bell.generation, self._inventory.boxes.generation, self._revisions.state.latest)
        if seen == self._seen:
            return
        delta = await self._cache.store.changed(_PREFIX, self._version)
        versions, devices = self._versions, dict(self.devices)
        if len(versions.keys() | delta.entries.keys()) != delta.total:
            delta, versions, devices = await self._cache.store.changed(_PREFIX, 0), {}, {}
        for key, entry in delta.entries.items():
            if key == _SETTINGS:
                self.settings = msgspec.json.decode(entry.value, type=ZtpConfig)
            elif key == _SERIALS:
                self.listed = msgspec.json.decode(entry.value, type=dict[str, SerialName])
            else:
                devices[key.removeprefix(_DEVICES)] = msgspec.json.decode(entry.value, type=Device)
        self._versions = versions | {key: entry.version for key, entry in delta.entries.items()}
        self.devices, self._version, self._seen = devices, delta.version, seen
