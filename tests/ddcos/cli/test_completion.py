"""Tab completion, in the real shells."""

import os
import pty
import select
import subprocess
from pathlib import Path

import pytest

from tests.support import require, wait_until


@pytest.fixture
def environment(tmp_path):
    (tmp_path / "fabric.yaml").touch()
    folder = Path(require("ddcos")).parent
    return {"PATH": f"{folder}:{os.environ['PATH']}", "HOME": str(tmp_path), "TERM": "dumb"}


def completed(shell, setup, lines, environment):
    """What each line has become after Tab, at an interactive shell's prompt."""
    ours, theirs = pty.openpty()
    home = Path(environment["HOME"])
    log = home / "lines"
    log.touch()
    # Ctrl-A goes to the start of the line, which is then echoed instead of run.
    keys = "".join(f"{line}\t\x01echo >>lines \n" for line in lines)
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    process = subprocess.Popen(shell, **streams, env=environment, cwd=home, start_new_session=True)

    def done():
        while select.select([ours], [], [], 0)[0]:
            os.read(ours, 65536)
        found = log.read_text().splitlines()
        return len(found) == len(lines) and found

    try:
        os.write(ours, f"{setup}\n{keys}".encode())
        return wait_until(done, 120)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


CASES = {
    "ddcos rollb": "ddcos rollback",
    "ddcos lab power of": "ddcos lab power off",
    "ddcos lab ping ncp-1-1:eth1 ncp-1-2:eth1 --cou": "ddcos lab ping ncp-1-1:eth1 ncp-1-2:eth1 --count",
    "ddcos apply fab": "ddcos apply fabric.yaml",
}


@pytest.mark.parametrize(
    ("shell", "flag", "setup"),
    [("bash", "--norc", ":"), ("zsh", "--no-rcs", "bindkey -e; autoload compinit; compinit -u -D")],
)
def test_tab_completes_commands_choices_options_and_files(shell, flag, setup, environment):
    setup += f'; eval "$(ddcos completion {shell})"'
    assert completed([require(shell), flag, "-i"], setup, list(CASES), environment) == list(CASES.values())


def test_fish_offers_subcommands_views_and_files(environment):
    asks = "".join(
        f"; complete -C '{line}'" for line in ("ddcos lab inv", "ddcos show reach", "ddcos apply fab")
    )
    done = subprocess.run(
        [require("fish"), "--no-config", "-c", f"ddcos completion fish | source{asks}"],
        env=environment,
        cwd=environment["HOME"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.splitlines() == [
        "inventory\tShow how to connect to the controller and to each box.",
        "reachability",
        "fabric.yaml",
    ]
