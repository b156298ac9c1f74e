"""Runs the `console` blocks of a page as a reader would, and compares what they show."""

import os
import re
import shlex
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ddcos_lab.scripting import DDCOS
from tests.lab.direct import DirectLab
from tests.manual.pages import FENCED
from tests.support import REPO, require, wait_until

# These only read, and follow the hardware sooner than a reader can type but not at once.
_CATCHING_UP = re.compile(
    r"ddcos (status|show|diagnose|log|cables check|ztp status|certificates)|curl .*/metrics"
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?")
_PROGRAMS = ("curl", "jq", "ping")


def _comparable(text):
    """Spaces count for nothing, since a table's columns are as wide as their contents."""
    return "".join(_DATE.sub("DATE", text).split())


class Step(NamedTuple):
    line: str
    shown: str

    def matches(self, done):
        status = 1 if self.line.endswith("# exits with 1") else 0
        pattern = ".*".join(re.escape(_comparable(part)) for part in self.shown.split("..."))
        outputs = (done.stdout + done.stderr, done.stderr + done.stdout)
        return done.returncode == status and any(re.fullmatch(pattern, _comparable(o)) for o in outputs)


def steps(page):
    sessions = "".join(block for kind, block in FENCED.findall(page) if kind == "console")
    return [Step(*each.split("\n", 1)) for each in re.split(r"^\$ ", sessions, flags=re.MULTILINE)[1:]]


@contextmanager
def reader_in(folder, monkeypatch):
    """A shell beside the examples, with ddcos installed."""
    monkeypatch.chdir(folder)
    (folder / "examples").symlink_to(REPO / "examples")
    lab = DirectLab(folder / ".lab")
    lab.environment["PATH"] = f"{Path(DDCOS).parent}{os.pathsep}{os.environ['PATH']}"
    try:
        yield lab
    finally:
        lab.ddcos("lab", "down")


def run(line, lab):
    words = shlex.split(line, comments=True)
    if words[0] == "ddcos" and not {"|", ">"} & set(words):
        return lab.ddcos(*words[1:], check=False)
    for program in _PROGRAMS:
        if program in words:
            require(program)
    exported = line.removeprefix("export ").partition("=")[0] if words[0] == "export" else None
    script = f'{line} && printf %s "${exported}"' if exported else line
    done = subprocess.run(["bash", "-c", script], env=lab.environment, capture_output=True, text=True)
    if exported:
        lab.environment[exported], done.stdout = done.stdout, ""
    return done


def follow(step, lab):
    def attempt():
        done = run(step.line, lab)
        print(f"$ {step.line}\n{done.stdout}{done.stderr}")
        return step.matches(done)

    assert wait_until(attempt) if _CATCHING_UP.match(step.line) else attempt(), step
