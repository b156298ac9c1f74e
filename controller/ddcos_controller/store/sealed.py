"""Encrypts every value of a store, so that it reveals no secret and any damage to a record shows."""

import hashlib
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ddcos.base.errors import BadInput
from ddcos.base.text import to_text
from ddcos.security.files import write_private
from ddcos_controller.errors import Unavailable
from ddcos_controller.store.base import FORMAT_KEY, DamagedRecord, Delta, KvPair, Lease, Store, Writes

_NONCE_BYTES = 12
_MIN_KEY_CHARS = 32


@dataclass(frozen=True, slots=True)
class StoreKey:
    """One line of random text, in a file outside the store."""

    path: Path
    text: str = field(repr=False)

    @classmethod
    def create(cls, path: Path) -> "StoreKey":
        write_private(path, secrets.token_urlsafe(32) + "\n")
        return cls.read(path)

    @classmethod
    def read(cls, path: Path) -> "StoreKey":
        try:
            words = to_text(path.read_bytes(), path).split()
        except OSError as error:
            raise BadInput(f"cannot read the store's key {path}: {error.strerror}") from None
        if len(words) != 1 or len(words[0]) < _MIN_KEY_CHARS or not words[0].isascii():
            raise BadInput(
                f"{path} is not a store's key, which is one line of at least {_MIN_KEY_CHARS} random ASCII "
                "characters; put your copy back, or for a new store use 'openssl rand -hex 32'"
            )
        return cls(path, words[0])


class SealedStore(Store):
    """AES-256-GCM. The key's name is authenticated too, so a value cannot be moved to another."""

    def __init__(self, inner: Store, key: StoreKey) -> None:
        self.name = inner.name
        self.key = key
        self._inner = inner
        self._cipher = AESGCM(hashlib.sha256(key.text.encode()).digest())

    def seal(self, key: str, value: bytes) -> bytes:
        if key == FORMAT_KEY:  # every release must be able to read it
            return value
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, value, key.encode())

    def unseal(self, key: str, value: bytes) -> bytes:
        if key == FORMAT_KEY:
            return value
        try:
            return self._cipher.decrypt(value[:_NONCE_BYTES], value[_NONCE_BYTES:], key.encode())
        except (InvalidTag, ValueError):
            raise DamagedRecord(self.name, key) from None

    def _unsealed(self, entries: Mapping[str, KvPair]) -> dict[str, KvPair]:
        return {key: KvPair(self.unseal(key, entry.value), entry.version) for key, entry in entries.items()}

    async def get(self, key: str) -> KvPair | None:
        entry = await self._inner.get(key)
        return entry and self._unsealed({key: entry})[key]

    async def scan(
        self, prefix: str, *, start: str = "", before: str = "", limit: int = 0, reverse: bool = False
    ) -> dict[str, KvPair]:
        found = await self._inner.scan(prefix, start=start, before=before, limit=limit, reverse=reverse)
        return self._unsealed(found)

    async def count(self, prefix: str) -> int:
        return await self._inner.count(prefix)

    async def changed(self, prefix: str, after: int) -> Delta:
        delta = await self._inner.changed(prefix, after)
        return delta._replace(entries=self._unsealed(delta.entries))

    async def wait(self, prefix: str, after: int) -> None:
        await self._inner.wait(prefix, after)

    async def claim(self, key: str, value: bytes) -> Lease:
        return await self._inner.claim(key, self.seal(key, value))

    async def probe(self) -> None:
        try:
            await self._inner.probe()
            self.write_trouble = None
        except Unavailable as error:
            self.write_trouble = str(error)

    async def scrub(self) -> None:
        await self._inner.scrub()

    async def close(self) -> None:
        await self._inner.close()

    async def _transact(self, writes: Writes, expect: Mapping[str, int]) -> int:
        sealed = {key: None if value is None else self.seal(key, value) for key, value in writes.items()}
        try:
            return await self._inner._transact(sealed, expect)
        except Unavailable as error:
            self.write_trouble = str(error)
            raise
