"""The keys that a box claims with. They are saved first: the controller knows the box again by them."""

import msgspec

from ddcos.security.pki import new_request, public_host_key
from ddcos_agent.folder import DamagedFolder, StateFolder

KEYS_FILE = "ztp-keys.json"
CLAIM_AGAIN_FILE = "ztp-claim-again"
"""A repair leaves this when the box lacks something that the controller gave it."""


class Keys(msgspec.Struct, frozen=True):
    host_key: str
    tls_key: str
    request: str


def save_keys(folder: StateFolder, host_key: bytes, tls_key: bytes | None = None) -> None:
    request, tls_key = new_request("ddcos box", tls_key)
    keys = Keys(host_key.decode(), tls_key.decode(), request.decode())
    folder.write(folder.path / KEYS_FILE, msgspec.json.encode(keys))


def load_keys(folder: StateFolder) -> Keys:
    def decode(content: bytes) -> Keys:
        keys = msgspec.json.decode(content, type=Keys)
        public_host_key(keys.host_key.encode())
        new_request("ddcos box", keys.tls_key.encode())
        return keys

    return decode(folder.read(folder.path / KEYS_FILE, decode))


def keys_are_whole(folder: StateFolder) -> bool:
    try:
        load_keys(folder)
    except DamagedFolder:
        return False
    return True
