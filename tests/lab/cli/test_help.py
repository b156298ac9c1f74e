"""What holds of every command, found by walking the help as a user would."""

import re

import pytest

from ddcos.cli.catalogue import catalogue
from tests.lab.direct import DirectLab

# Listed as exceptions, so that a new command must take the flags or be named here.
WITHOUT_A_REPORT = re.compile(r"controller|completion|lab exec|lab compose .*")
CHANGING_NO_FABRIC = re.compile(
    r"plan|schema|sim|status|show|verify|trace|diagnose|host-config|diff|history|intent|drift|audit|jobs|backup"
    r"|agent|controller|completion|cables .*|.* list|ztp (status|dhcp|settings)"
    r"|log|support-bundle|preflight|rehearse|slurm topology"
    r"|lab (up|inventory|wait|tables|ping|flow|capture|chaos|exec|compose hardware)"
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
        assert "--json" in text or WITHOUT_A_REPORT.fullmatch(command), command
        assert "--dry-run" in text or CHANGING_NO_FABRIC.fullmatch(command), command


def test_examples_are_not_wrapped_nor_summaries_cut(tmp_path):
    lab = DirectLab(tmp_path)
    example = "ddcos plan --gpus 1024 --grow-to 3456 -o fabric.yaml --bom order.csv"
    assert f"  Example: {example}\n" in lab.ddcos("plan", "-h").stdout
    assert "--hosts 128 --compare\n" in lab.ddcos("help", "sim").stdout
    assert "host announcement is pending." in " ".join(lab.ddcos("lab").stdout.split())
