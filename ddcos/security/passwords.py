"""The password formats of `iana-crypt-hash` (RFC 7317): $0$ clear text, $1$ MD5, $5$ SHA-256, $6$ SHA-512.

Python 3.13 has no `crypt` module, so the schemes are computed here with hashlib.
"""

import hashlib
import hmac
import re
import secrets
from collections.abc import Callable
from typing import Any

from ddcos.errors import BadInput

MAX_PASSWORD_BYTES = 1024  # SHA-crypt's work grows with the square of the length
MAX_ROUNDS = 1_000_000
_DEFAULT_ROUNDS = 5000
_MIN_ROUNDS = 1000
_ALPHABET = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_HASH = re.compile(
    r"\$(?P<scheme>[156])\$(?:rounds=(?P<rounds>[0-9]{1,12})\$)?"
    r"(?P<salt>[a-zA-Z0-9./]{1,16})\$(?P<digest>[a-zA-Z0-9./]{22,86})"
)

_Hash = Callable[[bytes], Any]
_HASHES: dict[str, _Hash] = {"1": hashlib.md5, "5": hashlib.sha256, "6": hashlib.sha512}

# Each scheme prints its digest in groups of bytes taken in an order of its own, most significant first.
_GROUPS: dict[str, list[tuple[int, ...]]] = {
    "1": [(0, 6, 12), (1, 7, 13), (2, 8, 14), (3, 9, 15), (4, 10, 5), (11,)],
    "5": [*(tuple(i + 10 * ((k - i) % 3) for k in range(3)) for i in range(10)), (31, 30)],
    "6": [*(tuple(i + 21 * ((k + i) % 3) for k in range(3)) for i in range(21)), (63,)],
}


def hash_password(password: str) -> str:
    """A $6$ hash with a fresh salt."""
    secret = password.encode()
    if not 0 < len(secret) <= MAX_PASSWORD_BYTES:
        raise BadInput(f"a password must have 1 to {MAX_PASSWORD_BYTES} bytes; this one has {len(secret)}")
    salt = "".join(secrets.choice(_ALPHABET) for _ in range(16))
    return f"$6${salt}${_digest('6', secret, salt.encode(), _DEFAULT_ROUNDS)}"


def storable(value: str) -> str:
    """What to store for a `crypt-hash` leaf: $0$ clear text is hashed, and a hash is kept."""
    if value.startswith("$0$"):
        return hash_password(value[3:])
    match = _HASH.fullmatch(value)
    if match is None:
        raise BadInput("a password must be $0$ and clear text, or a hash such as `openssl passwd -6` prints")
    if int(match["rounds"] or 0) > MAX_ROUNDS:
        raise BadInput(f"a password hash may have at most {MAX_ROUNDS:,} rounds; hash it with fewer")
    return value


def verify_password(password: str, stored: str) -> bool:
    """Whether `password` gives the hash `stored`. Takes milliseconds; anything but a hash matches nothing."""
    match = _HASH.fullmatch(stored)
    secret = password.encode(errors="replace")
    if match is None or len(secret) > MAX_PASSWORD_BYTES:
        return False
    rounds = max(int(match["rounds"] or _DEFAULT_ROUNDS), _MIN_ROUNDS)
    if rounds > MAX_ROUNDS:
        return False
    digest = _digest(match["scheme"], secret, match["salt"].encode(), rounds)
    return hmac.compare_digest(digest, match["digest"])


def new_password() -> str:
    """A random password of 144 bits that is safe in a shell, a URL and an option's value."""
    return secrets.token_hex(18)


def _digest(scheme: str, secret: bytes, salt: bytes, rounds: int) -> str:
    raw = _md5_crypt(secret, salt[:8]) if scheme == "1" else _sha_crypt(_HASHES[scheme], secret, salt, rounds)
    text = []
    for group in _GROUPS[scheme]:
        bits = int.from_bytes(bytes(raw[i] for i in group), "big")
        text += [_ALPHABET[bits >> 6 * k & 63] for k in range(len(group) + 1)]
    return "".join(text)


def _repeated(block: bytes, length: int) -> bytes:
    return (block * (length // len(block) + 1))[:length]


def _by_length_bits(length: int, one: bytes, zero: bytes) -> bytes:
    return b"".join(one if length >> bit & 1 else zero for bit in range(length.bit_length()))


def _md5_crypt(secret: bytes, salt: bytes) -> bytes:
    md5 = _HASHES["1"]
    alternate = md5(secret + salt + secret).digest()
    start = secret + b"$1$" + salt + _repeated(alternate, len(secret))
    return _stretch(
        md5, md5(start + _by_length_bits(len(secret), b"\0", secret[:1])).digest(), secret, salt, 1000
    )


def _sha_crypt(sha: _Hash, secret: bytes, salt: bytes, rounds: int) -> bytes:
    length = len(secret)
    alternate = sha(secret + salt + secret).digest()
    first = sha(
        secret + salt + _repeated(alternate, length) + _by_length_bits(length, alternate, secret)
    ).digest()
    secret_bytes = _repeated(sha(secret * length).digest(), length)
    salt_bytes = _repeated(sha(salt * (16 + first[0])).digest(), len(salt))
    return _stretch(sha, first, secret_bytes, salt_bytes, rounds)


def _stretch(function: _Hash, digest: bytes, secret: bytes, salt: bytes, rounds: int) -> bytes:
    middles = [(salt if i % 3 else b"") + (secret if i % 7 else b"") for i in range(21)]
    for i in range(rounds):
        middle = middles[i % 21]
        digest = function(secret + middle + digest if i & 1 else digest + middle + secret).digest()
    return digest
