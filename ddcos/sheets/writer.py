"""Writes tables that a spreadsheet opens without running anything in them."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from ddcos.base.errors import BadInput
from ddcos.base.text import NOT_IN_XML

Cell = str | int | float | None

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|['\t\r]")


def write_csv(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> bytes:
    """UTF-8. Text that could start a formula gets a leading apostrophe, which `read_table` removes."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows([_inert(cell) for cell in row] for row in rows)
    return text.getvalue().encode(errors="replace")


def _inert(cell: Cell) -> Cell:
    if not isinstance(cell, str):
        return cell
    # Where the list separator is a semicolon, a spreadsheet starts a new cell at each one.
    cell = re.sub(r"(?<=[;\t\n\r])(?=[ \"]*[=+\-@])", "'", cell)
    return f"'{cell}" if _FORMULA.match(cell) else cell


def write_xlsx(header: Sequence[str], rows: Iterable[Sequence[Cell]], title: str) -> bytes:
    """One sheet, in which text is stored as text whatever it looks like."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet(title)
    sheet.freeze_panes = "A2"

    def stored(value: Cell) -> object:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, NOT_IN_XML.sub("\ufffd", value))
        cell.data_type = "s"
        return cell

    for row in (header, *rows):
        sheet.append([stored(value) for value in row])
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def write_file(path: Path, data: bytes) -> None:
    """To standard output for `-`."""
    if str(path) == "-":
        sys.stdout.buffer.write(data)
        return
    try:
        path.write_bytes(data)
    except OSError as error:
        raise BadInput(f"{path}: cannot be written ({error.strerror}); choose another place") from error
