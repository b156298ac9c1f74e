"""`support-bundle` takes its file first, which is easily forgotten."""

import pytest

from ddcos.base.errors import BadInput
from ddcos_controller.cli.logs import support_bundle


def test_a_box_is_not_taken_for_the_file(tmp_path):
    with pytest.raises(BadInput, match="give the file to write first"):
        support_bundle(tmp_path / "ams1-leaf01")


def test_a_file_that_is_no_bundle_is_kept(tmp_path):
    (file := tmp_path / "sources.tar.gz").write_text("mine")
    with pytest.raises(BadInput, match="is no support bundle"):
        support_bundle(file)
    assert file.read_text() == "mine"
