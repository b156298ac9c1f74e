"""The values of the secrets that intents name. Revisions and boxes know each by a random tag."""

import re
from collections.abc import Mapping
from datetime import datetime
from secrets import token_hex
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from ddcos.base.errors import BadInput, Refused
from ddcos.base.wording import some
from ddcos.config import write_only
from ddcos.fabric.intent.model import Intent
from ddcos.fabric.intent.secrets import named_secrets
from ddcos.security.passwords import MAX_PASSWORD_BYTES, hash_password, storable
from ddcos_controller.store.base import DamagedRecord, Store, Writes

_T = TypeVar("_T")
_NAMES = "site/secret/"
_VALUES = "intent/secret/"
"""A backup holds both prefixes. Replaced values stay, for boxes that still hold an earlier revision."""


class Secret(msgspec.Struct, frozen=True):
    tag: str
    value: str
    password_hash: str

    def __repr__(self) -> str:
        return f"Secret({self.tag})"

    @property
    def leaf(self) -> str:
        """For a string leaf that is marked `nacm:default-deny-all`. The box never gives it back."""
        return write_only(self.tag, self.value)


Secrets = Mapping[str, Secret]
NO_SECRETS: Secrets = {}


class SecretRecord(msgspec.Struct, frozen=True):
    tag: str
    time: datetime
    user: str


def new_secret(value: str) -> Secret:
    """Takes milliseconds."""
    if re.search("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", value):
        raise BadInput("a secret is one line of text; this one has a line break or a control character")
    if not 0 < (size := len(value.encode())) <= MAX_PASSWORD_BYTES:
        raise BadInput(f"a secret has 1 to {MAX_PASSWORD_BYTES:,} bytes; this one has {size:,}")
    is_hash = re.fullmatch(r"\$6\$(rounds=[0-9]+\$)?[\w./]{1,16}\$[\w./]{86}", value, re.ASCII)
    return Secret(token_hex(8), value, storable(value) if is_hash else hash_password(value))


def made_up_secrets(intent: Intent) -> Secrets:
    """For a fabric that only exists in one process."""
    return {name: new_secret(token_hex(16)) for name in named_secrets(intent)}


class SecretStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def records(self) -> dict[str, SecretRecord]:
        found = await self._store.scan(_NAMES)
        return {
            key.removeprefix(_NAMES): self._decoded(key, each.value, SecretRecord)
            for key, each in found.items()
        }

    async def value(self, name: str, tag: str) -> Secret:
        key = f"{_VALUES}{name}/{tag}"
        entry = await self._store.get(key)
        return self._decoded(key, entry.value if entry else b"", Secret)

    def _decoded(self, key: str, data: bytes, kind: type[_T]) -> _T:
        try:
            return msgspec.json.decode(data, type=kind)
        except msgspec.DecodeError:
            raise DamagedRecord(self._store.name, key) from None

    async def for_intent(self, intent: Intent, in_use: Secrets) -> Secrets:
        """Those that an intent names. A value that the boxes have is newer than any record of it."""
        named = named_secrets(intent)
        records = await self.records() if named.keys() - in_use.keys() else {}
        if missing := [name for name in named if name not in in_use and name not in records]:
            places = some([f"{name} ({named[name]})" for name in missing])
            raise Refused(
                f"the intent names a secret that is not set: {places}; "
                f"run 'ddcos secret set {missing[0]}' first"
            )
        return {name: in_use.get(name) or await self.value(name, records[name].tag) for name in named}

    def storing(self, name: str, secret: Secret) -> Writes:
        return {f"{_VALUES}{name}/{secret.tag}": msgspec.json.encode(secret)}

    def naming(self, name: str, record: SecretRecord) -> Writes:
        return {_NAMES + name: msgspec.json.encode(record)}

    async def erasing(self, name: str) -> Writes:
        """Earlier revisions keep the tags and hashes, by which a box that is behind is compared."""
        found = await self._store.scan(f"{_VALUES}{name}/")
        secrets = {key: self._decoded(key, each.value, Secret) for key, each in found.items()}
        erased = {
            key: msgspec.json.encode(replace(each, value="")) for key, each in secrets.items() if each.value
        }
        return {**erased, _NAMES + name: None}
