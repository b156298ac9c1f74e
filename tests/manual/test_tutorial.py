"""The tutorial's commands, run in order in an empty folder, show what the page says."""

import re
import shlex
import subprocess
from typing import NamedTuple

from tests.lab.direct import DirectLab
from tests.manual.pages import DOCS, FENCED
from tests.support import wait_until

# These read telemetry, which follows the hardware sooner than a reader can type but not at once.
FOLLOWING_TELEMETRY = ("ddcos diagnose", "ddcos cables check", "ddcos ztp status")


class Step(NamedTuple):
    line: str
    shown: str

    def matches(self, done):
        """Spaces count for nothing, since a table's columns are as wide as their contents."""
        status = 1 if self.line.endswith("# exits with 1") else 0
        pattern = ".*".join(re.escape("".join(part.split())) for part in self.shown.split("..."))
        outputs = (done.stdout + done.stderr, done.stderr + done.stdout)
        return done.returncode == status and any(re.fullmatch(pattern, "".join(o.split())) for o in outputs)


def steps(page):
    sessions = "".join(block for kind, block in FENCED.findall(page) if kind == "console")
    return [Step(*each.split("\n", 1)) for each in re.split(r"^\$ ", sessions, flags=re.MULTILINE)[1:]]


def follow(step, lab):
    program, *words = shlex.split(step.line, comments=True)

    def attempt():
        if program == "ddcos":
            done = lab.ddcos(*words, check=False)
        else:
            done = subprocess.run([program, *words], capture_output=True, text=True)
        print(f"$ {step.line}\n{done.stdout}{done.stderr}")
        return step.matches(done)

    assert wait_until(attempt) if step.line.startswith(FOLLOWING_TELEMETRY) else attempt(), step


def test_every_command_shows_what_the_tutorial_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (DOCS / "tutorial.md").read_text()
    walk = steps(page)
    assert len(walk) == page.count("\n$ ") > 0
    lab = DirectLab(tmp_path / ".lab")
    try:
        for step in walk:
            follow(step, lab)
    finally:
        lab.ddcos("lab", "down")


def test_other_output_or_another_exit_status_is_noticed():
    (step,) = steps("```console\n$ ddcos status\nBoxes ... up\nAlarms  none\n```\n")
    for status, output, same in (
        (0, "Boxes  6 up\nAlarms none\n", True),
        (1, "Boxes  6 up\nAlarms none\n", False),
        (0, "Boxes  6 up\nAlarms 1\n", False),
        (0, "Boxes  6 up\nAlarms none\nMore\n", False),
    ):
        assert step.matches(subprocess.CompletedProcess([], status, output, "")) is same
