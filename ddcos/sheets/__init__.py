"""Tables as people save them: one reader for every list that users bring, and one writer for exports."""

from ddcos.sheets.reader import Column, Row, Sheet, read_table, refuse_rows
from ddcos.sheets.text import MAX_BYTES, decode, read_file
from ddcos.sheets.writer import write_csv, write_file, write_xlsx
