"""Passwords, passphrases, keys and certificates, read from the files that options name."""

from pathlib import Path

from ddcos.base.text import to_text
from ddcos.sheets import read_file


def read_secret(path: Path) -> str:
    """The text, less the line end that editors add."""
    return to_text(read_file(path), path).strip("\r\n")
