"""From a file's bytes to rows of cells: line ends, separators and quotes."""

import csv
import io
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from ddcos.base.errors import BadInput
from ddcos.base.text import SPREADSHEET, to_text

MAX_BYTES = 16 * 2**20

Cells = tuple[int, list[str]]
"""A row's number, counted from 1, and its cells."""

SEPARATORS = (",", ";", "\t", "|")

_END = "\x03"
_BLANKS_AFTER_QUOTE = re.compile(r'" +$', re.MULTILINE)


def read_file(path: Path, limit_bytes: int = MAX_BYTES) -> bytes:
    """The bytes of a file, or of standard input for `-`."""
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(limit_bytes + 1)
        else:
            with path.open("rb") as file:
                data = file.read(limit_bytes + 1)
    except OSError as error:
        raise BadInput(f"{path}: cannot be read ({error.strerror}); check the file's name") from error
    check_size(data, str(path), limit_bytes)
    return data


def check_size(data: bytes, name: str, limit_bytes: int = MAX_BYTES) -> None:
    if len(data) > limit_bytes:
        raise BadInput(f"{name}: is larger than {limit_bytes // 2**20} MiB; check that it is the right file")


def decode(data: bytes, name: str) -> str:
    """Text with `\\n` line ends, from UTF-8, UTF-16, UTF-32 or Windows-1252."""
    check_size(data, name)
    text = to_text(data, name, SPREADSHEET).replace("\ufeff", "").rstrip("\x1a\x00")
    if "\x00" in text:
        raise BadInput(f"{name}: is not a text file; save it as CSV or xlsx")
    return re.sub(r"\r\r\n|\r\n?", "\n", text)


def split(text: str, separator: str, name: str) -> Iterator[Cells]:
    """Rows, each numbered by the line on which it starts."""
    if separator == " ":
        text = _BLANKS_AFTER_QUOTE.sub('"', text)
    # An unclosed quote takes in all that follows it, the last line included, and that gives it away.
    reader = csv.reader(io.StringIO(f"{text}\n{_END}"), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if cells and cells[-1].endswith(f"\n{_END}"):
                raise BadInput(f"{name}:{line}: a quotation mark is never closed; close or remove it")
            if cells != [_END]:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"{name}:{line}: a cell does not end; look for an unclosed quotation mark") from error
