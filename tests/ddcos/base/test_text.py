import pytest

from ddcos.base.errors import BadInput
from ddcos.base.text import SPREADSHEET, UNICODE, to_text

# Short, and unlike prose, so a detector that goes by language misreads them.
TEXTS = ["a,b\n“x”\n", "AB-7 ÄÖÜ fab12\n", ",,,,,,,,,", "serial,name\n;;;;\n°C\t°C,[[[[ AB-7™\tx9$Kq!~", "µ,"]


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_a_table_reads_as_it_was_written(encoding):
    assert [to_text(text.encode(encoding), "file", SPREADSHEET) for text in TEXTS] == TEXTS


def test_a_title_in_an_unknown_code_page_does_not_hide_the_rows():
    assert to_text("ケーブル\na,b\n".encode("shift-jis"), "file", SPREADSHEET).endswith("\na,b\n")


@pytest.mark.parametrize("data", [b"name: a\n# caf\xe9\n", b"name: ab\n# caf\xe9\n"])
def test_a_code_page_is_not_taken_for_unicode(data):
    with pytest.raises(BadInput, match="file: is not text"):
        to_text(data, "file", UNICODE)


@pytest.mark.parametrize("secret", ["+/v8 coding: utf-7", "p\0a\0s\0s\0", "密码", "Ã©"])
def test_a_secret_that_is_valid_utf8_is_taken_as_that(secret):
    assert to_text(secret.encode(), "file") == secret
