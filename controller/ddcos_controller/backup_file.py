"""The format of a backup: a line that names it, then gzipped JSON, encrypted if there is a passphrase."""

import gzip
import hashlib
import io
import secrets
import zlib

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ddcos.errors import BadInput, Refused
from ddcos_controller.store import FORMAT

MAX_UNPACKED_BYTES = 512 << 20
_PLAIN = b"ddcos backup, gzip\n"
_SEALED = b"ddcos backup, scrypt aes-256-gcm gzip\n"
_SALT_BYTES = 16
_NONCE = bytes(12)
"""Constant, because each backup has a salt, and so a key, of its own."""


class _Versioned(msgspec.Struct):
    format: int


class Backup(msgspec.Struct):
    epoch: int
    records: dict[str, bytes]
    """Keys and values as the store has them."""
    format: int = FORMAT


def _cipher(passphrase: str, salt: bytes) -> AESGCM:
    return AESGCM(hashlib.scrypt(passphrase.encode(), salt=salt, n=2**15, r=8, p=1, maxmem=2**26, dklen=32))


def pack(backup: Backup, passphrase: str | None) -> bytes:
    data = gzip.compress(msgspec.json.encode(backup), 6)
    if not passphrase:
        return _PLAIN + data
    salt = secrets.token_bytes(_SALT_BYTES)
    return _SEALED + salt + _cipher(passphrase, salt).encrypt(_NONCE, data, _SEALED)


def unpack(file: bytes, passphrase: str | None) -> Backup:
    if file.startswith(_SEALED):
        if not passphrase:
            raise BadInput("the backup is encrypted; give --passphrase-file or DDCOS_BACKUP_PASSPHRASE")
        salt, sealed = file[len(_SEALED) :][:_SALT_BYTES], file[len(_SEALED) + _SALT_BYTES :]
        try:
            data = _cipher(passphrase, salt).decrypt(_NONCE, sealed, _SEALED)
        except InvalidTag:
            raise BadInput("the passphrase is wrong, or the backup is damaged") from None
    elif file.startswith(_PLAIN):
        data = file[len(_PLAIN) :]
    else:
        raise BadInput(
            "this is not a file that 'ddcos backup' wrote; check its name, or copy it again as binary"
        )
    try:
        text = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_UNPACKED_BYTES + 1)
        if len(text) > MAX_UNPACKED_BYTES:
            raise BadInput(f"the backup unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")
        if (found := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
            raise Refused(
                f"the backup has format {found}, and this controller reads up to format {FORMAT}; "
                "restore it with the newer ddcos that wrote it"
            )
        return msgspec.json.decode(text, type=Backup)
    except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
        raise BadInput(f"the backup is damaged or cut short ({error}); use another copy") from None
