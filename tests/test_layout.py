"""What import-linter cannot hold of the source's layout."""

import re
from collections import defaultdict
from pathlib import Path

import pytest

import ddcos
import ddcos_agent
import ddcos_controller
import ddcos_lab

PACKAGES = [ddcos, ddcos_agent, ddcos_controller, ddcos_lab]
# The manual shows the first of each pair, and the second names a schema of the REST API.
PROMISED_TWICE = {
    "Box": {"ddcos_agent/service.py", "ddcos_controller/api/boxes.py"},
    "Cause": {"ddcos/sdk/chip.py", "ddcos_controller/assurance/diagnose/cases.py"},
}


@pytest.mark.parametrize("package", PACKAGES, ids=lambda p: p.__name__)
def test_a_package_has_at_most_six_loose_modules(package):
    assert len(list(Path(package.__file__).parent.glob("[!_]*.py"))) <= 6


def test_a_public_class_name_has_one_meaning():
    places = defaultdict(set)
    for package in PACKAGES:
        root = Path(package.__file__).parent
        for file in root.rglob("*.py"):
            for name in re.findall(r"^class ([A-Z]\w*)", file.read_text(), re.MULTILINE):
                places[name].add(file.relative_to(root.parent).as_posix())
    assert {name: files for name, files in places.items() if len(files) > 1} == PROMISED_TWICE
