"""What holds of every command, found by walking the help as a user would."""

import re

import pytest

from ddcos.cli import catalogue
from tests.lab.direct import DirectLab

CHANGING = {
    *("apply", "confirm", "rollback", "restore", "drain", "undrain", "restart", "replace", "ztp import"),
    *(f"lab {name}" for name in ("down", "cut", "mend", "swap", "power", "stop", "start", "errors", "storm")),
    "lab replace",
}
REPORTING = re.compile(
    r"plan|status|show.*|verify|diff|history|drift|audit|trace|diagnose|sim|cables check|ztp status"
    r"|lab (up|inventory|wait|tables|ping|chaos)"
)


def leaves(lab, words):
    text = lab.ddcos(*words, "--help").stdout
    _, group, listing = text.partition("\nCommands:\n")
    if not group:
        yield " ".join(words), text
    for name in re.findall(r"^  (\S+)", listing, re.MULTILINE):
        yield from leaves(lab, [*words, name])


@pytest.mark.parametrize("name", catalogue())
def test_every_command_has_an_example_and_the_conventional_flags(name, tmp_path):
    for command, text in leaves(DirectLab(tmp_path), [name]):
        assert f"ddcos {command}" in " ".join(text.partition("Example")[2].split()), command
        assert "--json" in text or not (command in CHANGING or REPORTING.fullmatch(command)), command
        assert command not in CHANGING or "--dry-run" in text, command
