import io
import zipfile

import openpyxl
import pytest

from ddcos.base.errors import BadInput
from ddcos.sheets import MAX_BYTES, Column, read_table, refuse_rows, write_csv, write_xlsx

SERIALS = (Column("serial", ("serial number",), identifier=True), Column("name"))
CLEAN = "serial,name\n00123,ncp-1-1\nAB-7,ncf-1-2\n"
EXPECTED = [{"serial": "00123", "name": "ncp-1-1"}, {"serial": "AB-7", "name": "ncf-1-2"}]


def read(data, name="list.csv"):
    return [row.cells for row in read_table(data, name, SERIALS).rows]


def workbook(*sheets, formats=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    for cell, number_format in formats:
        sheet[cell].number_format = number_format
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("separator", [",", ";", "\t", "|", ", ", "   "])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_every_encoding_separator_and_line_end_reads_the_same(encoding, separator, line_end):
    text = "Lieferung für Halle 2\n" + CLEAN.replace(",", separator)
    assert read(text.replace("\n", line_end).encode(encoding)) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "Name,Rack,SERIAL NUMBER\nncp-1-1,A,00123\nncf-1-2,B,AB-7",
        'Delivery, 19" racks\n"open quote\n;;\n\n' + CLEAN.replace("\n", "\n\n,\n"),
        "sep=;\n" + CLEAN.replace(",", ";") + "Total;2\n",
        '"serial","name"\n="00123"," ncp-1-1\xa0"\n\'AB-7,ncf‑1–2\u200b\n\x1a',
        "# serial,name\n00123,ncp-1-1\n# spare, for later\nserial,name\nAB-7,ncf-1-2,,,\n",
        'serial;name;note\n00123;ncp-1-1;"two,\nlines"\nAB-7;ncf-1-2;a,b,c,d\n',
    ],
)
def test_untidy_tables_read_like_the_clean_one(text):
    assert read(text.encode()) == EXPECTED


def test_a_row_that_only_resembles_a_comment_or_a_total_is_kept():
    assert read(b"rack,serial,name\n#N/A,00123,ncp-1-1\n#####\nTOTAL-2,AB-7,ncf-1-2\n") == EXPECTED


def test_a_workbook_keeps_the_zeros_that_it_shows():
    rows = [["Delivery"], [], [None, "Name", "Serial"], [None, "ncp-1-1", 123], [], [None, "ncf-1-2", "AB-7"]]
    data = workbook([["Read me"]], rows, formats=[("C4", "00000")])
    assert read(data, "list.xlsx") == EXPECTED
    assert read_table(data, "list.xlsx", SERIALS).rows[1].place == "list.xlsx, sheet Sheet1, row 6"


def test_every_sheet_that_has_the_columns_is_read():
    data = workbook([["serial", "name"], ["00123", "ncp-1-1"]], [["name", "serial"], ["ncf-1-2", "AB-7"]])
    assert read(data) == EXPECTED


def bomb():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(100 * 2**20))
    return file.getvalue()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"", "list.csv: is empty; start it with the header serial,name"),
        (lambda: b"00123,ncp-1-1\n", "no row names the columns"),
        (lambda: b"serial,name,Serial\n1,a,2\n", "list.csv:1: two columns are headed 'serial'"),
        (
            lambda: b'serial,name,note\n1,a,\n2,b,"oops\n3,c,\n',
            "list.csv:3: a quotation mark is never closed",
        ),
        (lambda: b"title\nserial,name\n1.23457E+11,a\n", r"list.csv:3: .* 1.23457E\+11; format the column"),
        (lambda: workbook([["serial", "name"], [12345678901234567, "a"]]), "row 2: a spreadsheet has made"),
        (lambda: b"serial,name\n#N/A,a\n1,b\n", "list.csv:2: the serial is the spreadsheet's error #N/A"),
        (lambda: workbook([["name", "serial"], ["#REF!", "1"]]), "row 2: the name is the spreadsheet's"),
        (lambda: workbook([["serial", "name"]])[:900], "is not a whole xlsx workbook"),
        (lambda: b"\xd0\xcf\x11\xe0" + bytes(99), "is an xls file"),
        (lambda: b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(1, 200)), "is not a text file"),
        (lambda: b"x" * (MAX_BYTES + 1), "larger than 16 MiB"),
        (bomb, "unpacks to more than"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_place(make, message):
    with pytest.raises(BadInput, match=message):
        read(make())


def test_bad_rows_are_named_together():
    rows = read_table(("serial,name\n" + "1,a\n" * 12).encode(), "list.csv", SERIALS).rows
    with pytest.raises(BadInput, match=r"(?s)^list.csv:2: no\n.*list.csv:11: no\nand 2 more bad rows$"):
        refuse_rows([(row, "no") for row in rows])


FORMULAS = ["=1+1", "+1", "-2+3", "@SUM(A1)", '=HYPERLINK("x","y")']


def test_exported_text_is_no_formula_and_reads_back():
    rows = [(formula, "x") for formula in FORMULAS]
    text = write_csv(("serial", "name"), rows)
    assert all(line.lstrip(b'"').startswith(b"'") for line in text.splitlines()[1:])
    assert b";=" not in write_csv(("a",), [("x;=1+1",)])
    book = write_xlsx(("serial", "name"), rows, "List")
    assert {cell.data_type for row in openpyxl.load_workbook(io.BytesIO(book)).active for cell in row} == {
        "s"
    }
    for data in (text, book):
        assert [row["serial"] for row in read(data)] == FORMULAS
