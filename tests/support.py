"""What every test may use: waiting on a condition, and asking for a real program."""

import asyncio
import inspect
import os
import shutil
import sys
import time
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parent.parent
EXAMPLES = REPO / "examples"
TOOLS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "ddcos-ci"
"""Where `.ci/run` installs what is not Debian's."""
_LONGEST_REST_S = 0.25


def missing(reason):
    """Skips the test, except in CI, where everything must be installed."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{reason}, and CI must have it")
    pytest.skip(reason)


def require(program):
    """The path of a program that the test needs."""
    folders = [str(Path(sys.executable).parent), os.environ.get("PATH", ""), "/usr/sbin", "/sbin"]
    return shutil.which(program, path=os.pathsep.join(folders)) or missing(f"{program} is not installed")


def _rest_s(least_s, asked_at):
    """A condition that is costly to ask is asked less often, so that waiting does not take a core."""
    return max(least_s, min(3 * (time.monotonic() - asked_at), _LONGEST_REST_S))


async def eventually(condition, timeout_s=30):
    """The first true result of `condition`, which may be a plain or an async function."""
    deadline = time.monotonic() + timeout_s
    while True:
        asked_at, result = time.monotonic(), condition()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        assert time.monotonic() < deadline, f"still {result!r} after {timeout_s} s"
        await asyncio.sleep(_rest_s(0.02, asked_at))


def wait_until(condition, timeout_s=30):
    """`eventually` for tests that run no event loop."""
    deadline = time.monotonic() + timeout_s
    while True:
        asked_at, result = time.monotonic(), condition()
        if result:
            return result
        assert time.monotonic() < deadline, f"still {result!r} after {timeout_s} s"
        time.sleep(_rest_s(0.05, asked_at))
