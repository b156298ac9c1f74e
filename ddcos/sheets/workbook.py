"""From an xlsx workbook to rows of cells, each as the text that the spreadsheet shows."""

import io
import re
import warnings
import zipfile
from typing import Any

from ddcos.base.errors import BadInput
from ddcos.sheets.text import Cells

MAX_UNPACKED_BYTES = 96 * 2**20
MAX_ROWS = 200_000
MAX_COLUMNS = 256
"""Columns further to the right are not looked at."""

_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_PADDED = re.compile(r"0+")
_EXACT_DIGITS = 15
"""A spreadsheet keeps this many digits of a number and turns the rest into zeros."""


def is_workbook(data: bytes) -> bool:
    return data.startswith((b"PK\x03\x04", _OLD_OFFICE))


def read_sheets(data: bytes, name: str) -> dict[str, list[Cells]]:
    """The rows of every visible sheet, by its title."""
    if data.startswith(_OLD_OFFICE):
        raise BadInput(f"{name}: is an xls file, or has a password; save it as plain xlsx or as CSV")
    import openpyxl

    try:
        _check_archive(data, name)
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
            return {sheet.title: _rows(sheet, name) for sheet in visible}
    except BadInput:
        raise
    except Exception as error:  # openpyxl lets through whatever zipfile, XML parsers or int() raise
        raise BadInput(f"{name}: is not a whole xlsx workbook; save it again as xlsx or as CSV") from error


def _check_archive(data: bytes, name: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            limit = f"{MAX_UNPACKED_BYTES // 2**20} MiB"
            raise BadInput(f"{name}: unpacks to more than {limit}; save the one sheet as CSV")


def _rows(sheet: Any, name: str) -> list[Cells]:
    sheet.reset_dimensions()  # some writers state a size that is too small
    rows: list[Cells] = []
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > 2**20 or len(rows) > MAX_ROWS:
            raise BadInput(f"{name}: sheet {sheet.title} has more than {MAX_ROWS:,} rows; shorten it")
        cells = [_shown(cell) for cell in row[:MAX_COLUMNS]]
        if any(cells):
            rows.append((number, cells))
    return rows


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float) or value != int(value):
        return str(value)
    if abs(value) >= 10**_EXACT_DIGITS:
        return f"{value:.{_EXACT_DIGITS - 1}E}"
    padded = _PADDED.fullmatch(cell.number_format or "")
    return str(int(value)).zfill(len(padded[0]) if padded else 0)
