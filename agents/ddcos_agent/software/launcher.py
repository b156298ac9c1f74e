"""The first step of every start: become the release that the box's folder names.

A release on trial gets one start, under an alarm that outlives `exec` and that ends the process however
it hangs. Whatever ends it, the service manager's next start finds the trial begun and not accepted, and
puts the old release and its data back. Nothing of that rests on the new release's code.
"""

import argparse
import asyncio
import fcntl
import logging
import os
import signal
import sys
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from msgspec.structs import replace

from ddcos_agent.software.shelf import BASE, FailedTrial, Lineup, Shelf, copy_data

DEFAULT_STATE = Path("/var/lib/ddcos")
START_S = 60
"""For a release on trial to start, or to stall. It is half of the fabric's default grace time."""
_RELEASE = "_DDCOS_RELEASE"

log = logging.getLogger(__name__)

running: str | None = None
"""The release that this process is. None where a process holds many boxes, and so cannot be replaced."""


def before_agent_command(words: Sequence[str]) -> None:
    """Before the options are read, since only the chosen release knows them all."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--state", type=Path, nargs="?", default=DEFAULT_STATE)
    state = parser.parse_known_args(words)[0].state
    launch(
        state or DEFAULT_STATE,
        serves={"--repair", "--reset-admin", "--check", "--help", "-h"}.isdisjoint(words),
    )


def launch(state: Path, serves: bool = True) -> None:
    """Returns only in the release that should run."""
    global running
    if _RELEASE in os.environ:
        running = Path(os.environ[_RELEASE]).name
        return
    running, shelf = BASE, Shelf(state.absolute())
    signal.alarm(0)
    if (choice := shelf.load()) is None or (choice.current, choice.trial) == (BASE, None):
        return
    if os.geteuid() == 0 and (owner := state.stat()).st_uid:  # root must not run what that user can write
        os.setgroups([])
        os.setgid(owner.st_gid)
        os.setuid(owner.st_uid)
    if choice.base_version != version("ddcos"):
        return  # root has installed another release since, and means that one
    release = _advance(shelf, choice) if serves and not _is_in_use(state) else choice.current
    if not shelf.has(release):
        log.warning("%s is gone, so the release that root installed runs", shelf.releases / release)
    elif release != BASE:
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment(shelf, release))


def _is_in_use(state: Path) -> bool:
    """A second agent, started by mistake, is about to be refused. It must not touch the first one's data."""
    with (state / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _advance(shelf: Shelf, choice: Lineup) -> str:
    """Begins a trial, or ends one that has failed. A power cut at any step is mended by the next start."""
    if (trial := choice.trial) is None:
        return choice.current
    if not trial.begun:
        try:
            copy_data(shelf.state, shelf.data_before_trial)
            shelf.save(replace(choice, trial=replace(trial, begun=True)))
        except OSError as error:
            log.warning("release %s is not tried, since the data cannot be saved: %s", trial.release, error)
            return choice.current
        if trial.needs_old_data:
            copy_data(shelf.data_of_previous, shelf.state)
        signal.alarm(min(START_S, trial.timeout_s))
        return trial.release
    log.warning("release %s was not found healthy; going back to %s", trial.release, choice.current)
    copy_data(shelf.data_before_trial, shelf.state)
    shelf.save(replace(choice, trial=None, failure=FailedTrial(trial.release, trial.order)))
    return choice.current


async def hold_off_alarm(timeout_s: int) -> None:
    """Runs for as long as the trial does. An agent that hangs is ended before its peers give it up."""
    end_s = time.monotonic() + timeout_s
    while (left_s := round(end_s - time.monotonic())) > 0:
        signal.alarm(min(START_S, left_s))
        await asyncio.sleep(0.5)


def base_environment() -> dict[str, str]:
    """As it was before a release was chosen."""
    variables = dict(os.environ)
    if folder := variables.pop(_RELEASE, None):
        others = [each for each in variables.pop("PYTHONPATH", "").split(os.pathsep) if each != folder]
        variables |= {"PYTHONPATH": os.pathsep.join(others)} if others else {}
    return variables


def environment(shelf: Shelf, release: str) -> dict[str, str]:
    variables = base_environment()
    if release == BASE:
        return variables
    folder = str(shelf.releases / release)
    path = os.pathsep.join(filter(None, (folder, variables.get("PYTHONPATH"))))
    return variables | {_RELEASE: folder, "PYTHONPATH": path}


def base_path() -> list[str]:
    """Where the packages that root installed are."""
    return [each for each in sys.path if each != os.environ.get(_RELEASE)]
