"""Finds the wanted columns in a table, wherever its header is, and gives each row as clean text."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ddcos.base.errors import BadInput
from ddcos.base.wording import quoted
from ddcos.sheets import workbook
from ddcos.sheets.text import SEPARATORS, Cells, check_size, decode, split

HEADER_WITHIN_ROWS = 50
MAX_NAMED_ROWS = 10

_INVISIBLE = re.compile("[\u200b-\u200f\u202a-\u202e\u2060\ufeff\xad]")
_DASHES = re.compile("[\u2010-\u2015\u2212]")
_AS_TEXT = re.compile(r'="(.*)"|\'(.*?)\'?|[“”‘](.*)[”’]', re.DOTALL)
_SPOILT = re.compile(r"[0-9]([.,][0-9]+)?E\+[0-9]+|[0-9]{4}-[0-9]{2}-[0-9]{2} 00:00:00")
_TOTAL = re.compile(r"(grand |sub)?totals?(?![-./]?\w)", re.IGNORECASE)
_FAILED_FORMULA = re.compile(r"#N/?[ABDV]|#\S+[!?]|#{3,}")
"""`#N/A`, `#REF!` and their translations, and what a column that is too narrow shows."""


class Column(NamedTuple):
    name: str
    aliases: tuple[str, ...] = ()
    """Other headings, best first. Case, blanks and punctuation never matter."""
    required: bool = True
    identifier: bool = False
    """A value that a spreadsheet has made into `1.23E+11` or a date is refused: its digits are lost."""


class Row(NamedTuple):
    place: str
    """For messages: `serials.csv:7`, or `serials.xlsx, sheet Racks, row 7`."""
    cells: Mapping[str, str]
    """By column name; empty for an empty cell and for an optional column that the table lacks."""


class Sheet(NamedTuple):
    layout: int
    """Which of the layouts asked for the table has."""
    rows: list[Row]


class _Header(NamedTuple):
    layout: int
    positions: dict[str, int]
    line: int


def read_table(
    data: bytes, name: str, *layouts: Sequence[Column], matters: Callable[[Row], bool] = bool
) -> Sheet:
    """Reads CSV, TSV or xlsx that has the columns of one of `layouts`; the first that fits is used.

    Title rows, blank rows, `#` comments, repeated headers, a closing total and other columns are left out.
    Every visible sheet of a workbook that has the columns is read. Raises `BadInput`, also for a cell that a
    spreadsheet has damaged, in a row that `matters`.
    """
    check_size(data, name)
    table = (_read_workbook if workbook.is_workbook(data) else _read_text)(data, name, layouts)
    columns = layouts[table.layout]
    refuse_rows([(row, damage) for row in table.rows if (damage := _damage(row, columns)) and matters(row)])
    return table


def _read_text(data: bytes, name: str, layouts: Sequence[Sequence[Column]]) -> Sheet:
    text = decode(data, name)
    # Each line alone, so that a stray quotation mark in a title cannot hide the header.
    lines = text.split("\n")
    head = list(
        itertools.islice(((n, s) for n, s in enumerate(lines, 1) if s.strip(",;\t ")), HEADER_WITHIN_ROWS)
    )
    # Spaces are the last resort: split by them, a title such as "cables from A to B" passes for a header.
    for separators in (SEPARATORS, (" ",)):
        found = [
            (header, separator)
            for separator in separators
            if (header := _find_header(_split_each(head, separator), layouts, f"{name}:"))
        ]
        if found:
            break
    else:
        raise _no_header(name, layouts, head[0][1] if head else None)
    header, separator = min(found, key=lambda each: (each[0].line, -len(each[0].positions)))
    body = "\n" * header.line + "\n".join(lines[header.line :])
    return Sheet(header.layout, _rows(split(body, separator, name), header, layouts, f"{name}:"))


def refuse_rows(problems: Sequence[tuple[Row, str]]) -> None:
    """Raises one `BadInput` that names the bad rows, if there are any. Call it before using any row."""
    if problems:
        lines = [f"{row.place}: {reason}" for row, reason in problems[:MAX_NAMED_ROWS]]
        if len(problems) > MAX_NAMED_ROWS:
            lines.append(f"and {len(problems) - MAX_NAMED_ROWS:,} more bad rows")
        raise BadInput("\n".join(lines))


def _read_workbook(data: bytes, name: str, layouts: Sequence[Sequence[Column]]) -> Sheet:
    table, first_row = None, None
    for title, rows in workbook.read_sheets(data, name).items():
        place = f"{name}, sheet {title}, row "
        first_row = first_row or (",".join(rows[0][1]) if rows else None)
        header = _find_header(rows[:HEADER_WITHIN_ROWS], layouts, place)
        if header and (table is None or header.layout == table.layout):
            table = table or Sheet(header.layout, [])
            table.rows.extend(_rows((row for row in rows if row[0] > header.line), header, layouts, place))
    if table is None:
        raise _no_header(name, layouts, first_row)
    return table


def _split_each(lines: Iterable[tuple[int, str]], separator: str) -> Iterator[Cells]:
    for number, line in lines:
        try:
            yield from ((number, cells) for _, cells in split(line, separator, ""))
        except BadInput:
            continue


def _find_header(rows: Iterable[Cells], layouts: Sequence[Sequence[Column]], place: str) -> _Header | None:
    for line, cells in rows:
        headings = [_key(cell) for cell in cells]
        for layout, columns in enumerate(layouts):
            present = {
                column.name: key
                for column in columns
                if (key := next((key for key in _keys(column) if key in headings), None))
            }
            if all(column.name in present for column in columns if column.required):
                for key in present.values():
                    if headings.count(key) > 1:
                        heading = quoted(cells[headings.index(key)].strip())
                        raise BadInput(f"{place}{line}: two columns are headed {heading}; rename one")
                return _Header(layout, {name: headings.index(key) for name, key in present.items()}, line)
    return None


def _rows(
    rows: Iterable[Cells], header: _Header, layouts: Sequence[Sequence[Column]], place: str
) -> list[Row]:
    columns = layouts[header.layout]
    required = [column for column in columns if column.required]
    headings = {column.name: _keys(column) for column in required}
    blank = {column.name: "" for column in columns}
    result: list[Row] = []
    last_is_total = False
    for line, cells in rows:
        found = {name: _clean(cells[at]) for name, at in header.positions.items() if at < len(cells)}
        if not any(found.values()) or _is_comment(cells):
            continue
        if all(_key(found.get(name, "")) in keys for name, keys in headings.items()):
            continue
        if len(result) == workbook.MAX_ROWS:
            raise BadInput(f"{place}{line}: there are more than {workbook.MAX_ROWS:,} rows; shorten the list")
        result.append(Row(f"{place}{line}", blank | found))
        last_is_total = bool(_TOTAL.match(cells[0].strip()))
    if last_is_total:
        result.pop()
    return result


def _damage(row: Row, columns: Sequence[Column]) -> str | None:
    for column in columns:
        value = row.cells[column.name]
        if column.identifier and _SPOILT.fullmatch(value):
            return f"a spreadsheet has made the {column.name} {value}; format the column as text and retype"
        if column.required and _FAILED_FORMULA.fullmatch(value):
            return f"the {column.name} is the spreadsheet's error {value[:20]}; mend that cell and save again"
    return None


def _is_comment(cells: list[str]) -> bool:
    """`# spares` is one; a row whose first cell is the label `#12`, as NetBox writes it, is not."""
    first = cells[0].strip()
    is_value = first[1:].isdigit() or _FAILED_FORMULA.fullmatch(first)
    return first.startswith(("#", "```")) and not (is_value and any(cells[1:]))


def _clean(cell: str) -> str:
    if not cell.isascii():
        cell = _DASHES.sub("-", _INVISIBLE.sub("", unicodedata.normalize("NFKC", cell)))
    cell = cell.strip()
    marked = _AS_TEXT.fullmatch(cell)
    return marked[marked.lastindex or 0].strip() if marked else cell


def _key(heading: str) -> str:
    return "".join(filter(str.isalnum, heading[:200].casefold()))


def _keys(column: Column) -> list[str]:
    return [_key(heading) for heading in (column.name, *column.aliases)]


def _no_header(name: str, layouts: Sequence[Sequence[Column]], first_row: str | None) -> BadInput:
    wanted = ",".join(column.name for column in layouts[0] if column.required)
    if first_row is None:
        return BadInput(f"{name}: is empty; start it with the header {wanted}")
    return BadInput(
        f"{name}: no row names the columns (the first is {quoted(first_row)}); put the header {wanted}"
        " above the list"
    )
