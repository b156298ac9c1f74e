"""The tutorial's commands, run in order in a fresh folder, show what the page says."""

import subprocess

from tests.manual.pages import DOCS
from tests.manual.sessions import follow, reader_in, steps


def test_every_command_shows_what_the_tutorial_says(tmp_path, monkeypatch):
    page = (DOCS / "tutorial.md").read_text()
    walk = steps(page)
    assert len(walk) == page.count("\n$ ") > 0
    with reader_in(tmp_path, monkeypatch) as lab:
        for step in walk:
            follow(step, lab)


def test_other_output_or_another_exit_status_is_noticed():
    (step,) = steps("```console\n$ ddcos status\nBoxes ... up\nAlarms  none\n```\n")
    for status, output, same in (
        (0, "Boxes  6 up\nAlarms none\n", True),
        (1, "Boxes  6 up\nAlarms none\n", False),
        (0, "Boxes  6 up\nAlarms 1\n", False),
        (0, "Boxes  6 up\nAlarms none\nMore\n", False),
    ):
        assert step.matches(subprocess.CompletedProcess([], status, output, "")) is same
