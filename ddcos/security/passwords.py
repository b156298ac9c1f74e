"""The password formats of `iana-crypt-hash` (RFC 7317): $0$ clear text, $1$ MD5, $5$ SHA-256, $6$ SHA-512."""

import hmac
import re
import secrets

from passlib.registry import get_crypt_handler

from ddcos.base.errors import BadInput

MAX_PASSWORD_BYTES = 1024  # SHA-crypt's work grows with the square of the length
MAX_ROUNDS = 1_000_000
_DEFAULT_ROUNDS = 5000
_MIN_ROUNDS = 1000
_SCHEMES = {"1": "md5_crypt", "5": "sha256_crypt", "6": "sha512_crypt"}
_HASH = re.compile(
    r"\$(?P<scheme>[156])\$(?:rounds=(?P<rounds>[0-9]{1,12})\$)?"
    r"(?P<salt>[a-zA-Z0-9./]{1,16})\$(?P<digest>[a-zA-Z0-9./]{22,86})"
)


def hash_password(password: str) -> str:
    """A $6$ hash with a fresh salt."""
    secret = password.encode()
    if not 0 < len(secret) <= MAX_PASSWORD_BYTES:
        raise BadInput(f"a password must have 1 to {MAX_PASSWORD_BYTES} bytes; this one has {len(secret)}")
    if b"\0" in secret:
        raise BadInput("a password cannot hold a NUL character; if it comes from a file, save that as UTF-8")
    return str(get_crypt_handler(_SCHEMES["6"]).using(rounds=_DEFAULT_ROUNDS).hash(secret))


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
    if match is None or len(secret) > MAX_PASSWORD_BYTES or b"\0" in secret:
        return False
    rounds = max(int(match["rounds"] or _DEFAULT_ROUNDS), _MIN_ROUNDS)
    if rounds > MAX_ROUNDS:
        return False
    # As crypt(3) does, and the library's own parser does not: too few rounds are raised, a long salt is cut.
    scheme, salt = match["scheme"], match["salt"]
    settings = {"salt": salt[:8]} if scheme == "1" else {"salt": salt, "rounds": rounds}
    computed = get_crypt_handler(_SCHEMES[scheme]).using(**settings).hash(secret)
    return hmac.compare_digest(computed.rpartition("$")[2], match["digest"])


def new_password() -> str:
    """A random password of 144 bits that is safe in a shell, a URL and an option's value."""
    return secrets.token_hex(18)
