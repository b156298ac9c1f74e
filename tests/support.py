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


def missing(reason):
    """Skips the test, except in CI, where everything must be installed."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{reason}, and CI must have it")
    pytest.skip(reason)


def require(program):
    """The path of a program that the test needs."""
    folders = [str(Path(sys.executable).parent), os.environ.get("PATH", ""), "/usr/sbin", "/sbin"]
    return shutil.which(program, path=os.pathsep.join(folders)) or missing(f"{program} is not installed")


async def eventually(condition, timeout_s=30):
    """The first true result of `condition`, which may be a plain or an async function."""
    deadline = time.monotonic() + timeout_s
    while True:
        result = condition()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        assert time.monotonic() < deadline, f"still {result!r} after {timeout_s} s"
        await asyncio.sleep(0.02)


def wait_until(condition, timeout_s=30):
    """`eventually` for tests that run no event loop."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout_s} s"
        time.sleep(0.05)
    return result
