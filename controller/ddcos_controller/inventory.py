"""How to reach and trust each box. The controller finds boxes in no other way."""

import asyncio
import base64
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Annotated

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from ddcos.base.errors import BadInput, Refused
from ddcos.platform.ids import Role, Slot
from ddcos_controller.errors import NotFound
from ddcos_controller.store.base import Conflict, batches
from ddcos_controller.store.watch_cache import WatchCache

_Port = Annotated[int, Field(ge=1, le=65535)]
_Line = Annotated[str, Field(min_length=1, max_length=256, pattern=r"^[^\x00-\x1f\x7f]+$")]
_Pem = Annotated[str, Field(max_length=32_768)]


class BoxAddress(BaseModel):
    """The part of an inventory entry that anyone may see."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    serial: _Line
    host: str = Field(max_length=253, pattern=r"^[A-Za-z0-9_.:-]+$", description="A name or an address.")
    netconf_port: _Port = 830
    gnmi_port: _Port = 9339
    metrics_port: _Port = 9830
    host_key: str = Field(max_length=4096, description="As in known_hosts: `ssh-ed25519 AAAA…`.")


class InventoryEntry(BoxAddress):
    username: _Line
    password: _Line = Field(repr=False)
    ca: _Pem = Field(description="PEM. The box's gNMI certificate must be signed by it.")
    client_cert: _Pem | None = None
    client_key: _Pem | None = Field(default=None, repr=False)

    @property
    def login(self) -> tuple[object, ...]:
        """All but the certificates. A connection stays good while these stay the same."""
        ports = self.netconf_port, self.gnmi_port
        return self.serial, self.host, ports, self.host_key, self.username, self.password

    @field_validator("host_key")
    @classmethod
    def _is_host_key(cls, text: str) -> str:
        try:
            kind, data = text.split()[:2]
            base64.b64decode(data, validate=True)
            serialization.load_ssh_public_key(f"{kind} {data}".encode())
        except (ValueError, UnsupportedAlgorithm):
            raise ValueError("must be an SSH public key, such as 'ssh-ed25519 AAAA…'") from None
        return f"{kind} {data}"

    @field_validator("ca", "client_cert")
    @classmethod
    def _is_certificate(cls, text: str | None) -> str | None:
        if text is not None and not _holds_certificate(text):
            raise ValueError("must be the text of a PEM certificate, not a path")
        return text

    @model_validator(mode="after")
    def _has_both_halves(self) -> "InventoryEntry":
        if (self.client_cert is None) != (self.client_key is None):
            raise ValueError("client_cert and client_key go together")
        if self.client_key is not None and not re.search("-----BEGIN [A-Z ]*PRIVATE KEY", self.client_key):
            raise ValueError("client_key must be the text of a PEM private key, not a path")
        return self


@lru_cache(maxsize=16)
def _holds_certificate(text: str) -> bool:
    try:
        return bool(x509.load_pem_x509_certificates(text.encode()))
    except ValueError:
        return False


def in_order(names: Iterable[str]) -> list[str]:
    """Box names as people list them: ncp-1-2 before ncp-1-10, and NCPs before NCFs before spines."""
    roles = list(Role)

    def place(name: str) -> tuple[int, int, int, str]:
        slot = Slot.parse(name)
        return (roles.index(slot.role), slot.group, slot.number, "") if slot else (len(roles), 0, 0, name)

    return sorted(names, key=place)


class Inventory:
    def __init__(self, cache: WatchCache) -> None:
        self._cache = cache
        self._writing = asyncio.Lock()
        self.boxes = cache.table("box", InventoryEntry, InventoryEntry.model_validate_json)

    def box(self, name: str) -> InventoryEntry:
        if name not in self.boxes:
            raise NotFound(f"{name} is not in the inventory; 'ddcos show boxes' lists those that are")
        return self.boxes[name]

    async def put(self, boxes: Mapping[str, InventoryEntry]) -> list[str]:
        """Adds or replaces entries, none unless all are acceptable. Returns the names that changed."""
        for name in boxes:
            if not Slot.parse(name):
                raise BadInput(f"'{name}' is not a box name such as ncp-1-1, ncf-1-1 or spine-1-1")
        async with self._writing:
            await self._cache.sync()
            after = {**self.boxes, **boxes}
            for serial, count in Counter(box.serial for box in after.values()).items():
                if count > 1:
                    holders = " and ".join(in_order(n for n, box in after.items() if box.serial == serial))
                    raise Refused(f"serial {serial} would belong to {holders}; a serial names one box")
            changed = in_order(name for name, box in boxes.items() if self.boxes.get(name) != box)
            writes = {self.boxes.key(name): boxes[name].model_dump_json().encode() for name in changed}
            for batch in batches(writes):
                await self._cache.write(batch)
        return changed

    async def amend(self, name: str, old: InventoryEntry, **changes: str) -> InventoryEntry:
        """Changes an entry unless it is no longer `old`: a box that has gone must not be brought back."""
        new = old.model_copy(update=changes)
        async with self._writing:
            await self._cache.sync()
            if self.boxes.get(name) != old:
                raise Conflict
            if new != old:
                await self._cache.write({self.boxes.key(name): new.model_dump_json().encode()})
        return new

    async def remove(self, name: str) -> None:
        await self._cache.sync()
        self.box(name)
        await self._cache.write({self.boxes.key(name): None})
