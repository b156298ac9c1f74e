"""Real processes that start through the launcher, with releases of one small file."""

import fcntl
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

from ddcos_agent.software.shelf import Lineup, Shelf, Trial, copy_data
from ddcos_lab.scripting import DDCOS

START = """
import importlib.util, pathlib, sys
from ddcos_agent.software import launcher
launcher.before_agent_command(sys.argv[1:])
print(launcher.running, pathlib.Path(sys.argv[2], "running.db").read_text(), flush=True)
if importlib.util.find_spec("behaviour"):
    import behaviour
"""
STALLS = """
import asyncio, time
from ddcos_agent.software import launcher
async def serve():
    launcher.START_S = 2
    holding = asyncio.create_task(launcher.hold_off_alarm(300))
    await asyncio.sleep(2.1)
    print("served", flush=True)
    time.sleep(60)
asyncio.run(serve())
"""
RELEASES = {"good": "", "hangs": "import time; time.sleep(60)", "stalls": STALLS}


@pytest.fixture
def shelf(tmp_path):
    shelf = Shelf(tmp_path)
    (tmp_path / "running.db").write_text("today")
    for release, behaviour in RELEASES.items():
        (shelf.releases / release).mkdir(parents=True)
        (shelf.releases / release / "behaviour.py").write_text(behaviour)
    return shelf


def start(shelf, *options):
    command = [sys.executable, "-c", START, "--state", shelf.state, *options]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout.strip()


def choose(shelf, **trial):
    shelf.save(Lineup(version("ddcos"), "good", trial=Trial(**trial)))


def test_release_that_hangs_is_ended_and_the_old_one_returns_with_its_data(shelf):
    choose(shelf, release="hangs", order="7", timeout_s=1)
    assert start(shelf)[0] == -signal.SIGALRM
    (shelf.state / "running.db").write_text("ruined")
    assert start(shelf) == (0, "good today")
    assert shelf.load().failure.order == "7"


def test_release_that_stalls_later_is_ended_long_before_its_trial_runs_out(shelf):
    choose(shelf, release="stalls", timeout_s=300)
    assert start(shelf) == (-signal.SIGALRM, "stalls today\nserved")


def test_going_back_to_a_release_that_cannot_read_todays_data_gives_it_its_own(shelf):
    copy_data(shelf.state, shelf.data_of_previous)
    (shelf.state / "running.db").write_text("newer")
    choose(shelf, release="base", timeout_s=60, going_back=True, needs_old_data=True)
    assert start(shelf) == (0, "base today")
    assert start(shelf) == (0, "good newer")


def test_neither_a_repair_nor_a_second_agent_ends_a_trial(shelf):
    choose(shelf, release="hangs", timeout_s=60, begun=True)
    assert start(shelf, "--repair") == (0, "good today")
    with (shelf.state / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert start(shelf) == (0, "good today")
    assert shelf.on_trial


def test_release_that_root_installs_later_wins(shelf):
    shelf.save(Lineup("0.0.1", "good"))
    assert start(shelf) == (0, "base today")


def test_agent_command_becomes_the_chosen_release(shelf):
    (shelf.releases / "good" / "sitecustomize.py").write_text("import os; os._exit(42)")
    shelf.save(Lineup(version("ddcos"), "good"))
    assert subprocess.run([DDCOS, "agent", "--state", shelf.state]).returncode == 42
