"""The two lines in clear with which a backup begins: one that names it, and one of JSON."""

import msgspec

from ddcos.base.errors import BadInput

NAME = b"ddcos backup, scrypt aes-256-gcm frames\n"
PLAIN_1 = b"ddcos backup, gzip\n"
SEALED_1 = b"ddcos backup, scrypt aes-256-gcm gzip\n"
"""The names of format 1, which has no second line."""
MAX_LINE_BYTES = 8192


class BackupHeader(msgspec.Struct, frozen=True):
    format: int
    revision: int = 0
    job: str = ""
    """The one that made that revision, which tells two histories apart."""
    salt: bytes = b""
    passphrase_at: str = ""
    """Where the passphrase was kept, if ddcos chose it."""


def require_name(line: bytes) -> None:
    if line not in (NAME, PLAIN_1, SEALED_1):
        raise BadInput(
            "this is not a file that 'ddcos backup' wrote; check its name, or copy it again as binary"
        )


def damaged(cause: object) -> BadInput:
    return BadInput(f"the backup is damaged or cut short ({cause}); use another copy")


def parse_preface(line: bytes) -> BackupHeader:
    try:
        return msgspec.json.decode(line, type=BackupHeader)
    except ValueError as error:
        raise damaged(error) from None
