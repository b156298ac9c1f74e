"""Passwords, passphrases, keys and certificates, read from the files that options name."""

from pathlib import Path

from ddcos.errors import BadInput
from ddcos.sheets import read_file
from ddcos.text import marked_encoding


def read_secret(path: Path) -> str:
    """The text, less the line end that editors add."""
    data = read_file(path)
    try:
        return data.decode(marked_encoding(data) or "utf-8-sig").strip("\r\n")
    except UnicodeError:
        raise BadInput(f"{path} is not text; save it as UTF-8, and certificates and keys as PEM") from None
