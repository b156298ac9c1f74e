"""A passphrase is the same whichever editor or shell saved it."""

import pytest

from ddcos.base.errors import BadInput
from ddcos_controller.cli.secrets import read_secret


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_marks_and_line_ends_are_no_part_of_a_secret(encoding, tmp_path):
    (tmp_path / "secret").write_bytes(" grüne Tür \r\n".encode(encoding))
    assert read_secret(tmp_path / "secret") == " grüne Tür "


def test_an_unknown_encoding_is_refused_and_not_guessed(tmp_path):
    (tmp_path / "secret").write_bytes("grüne Tür".encode("cp1252"))
    with pytest.raises(BadInput, match="save it as UTF-8"):
        read_secret(tmp_path / "secret")
