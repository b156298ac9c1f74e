"""What import-linter cannot hold of the source's layout."""

from pathlib import Path

import pytest

import ddcos
import ddcos_agent
import ddcos_controller
import ddcos_lab


@pytest.mark.parametrize(
    "package", [ddcos, ddcos_agent, ddcos_controller, ddcos_lab], ids=lambda p: p.__name__
)
def test_a_package_has_at_most_six_loose_modules(package):
    assert len(list(Path(package.__file__).parent.glob("[!_]*.py"))) <= 6
