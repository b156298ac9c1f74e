"""The controller and the commands as the processes that users run."""

import asyncio
import contextlib
import os
import subprocess
import sys

from tests.support import eventually, require


class Daemon:
    def __init__(self, folder, *arguments, environment=None):
        self.folder, self.arguments, self.environment = folder, arguments, environment or {}

    async def start(self):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "url").unlink(missing_ok=True)
        command = [
            sys.executable,
            "-m",
            "ddcos_controller",
            "--state",
            self.folder,
            "--listen",
            "127.0.0.1:0",
        ]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*command, *self.arguments], stderr=log, env=os.environ | self.environment
            )
        await eventually(lambda: (self.folder / "url").exists() or self.process.poll() is not None, 90)
        assert self.process.poll() is None, self.log
        self.url = (self.folder / "url").read_text().strip()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def token(self):
        return (self.folder / "admin.token").read_text().strip()

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextlib.asynccontextmanager
async def running_daemon(folder, *arguments, environment=None):
    daemon = Daemon(folder, *arguments, environment=environment)
    try:
        await daemon.start()
        yield daemon
    finally:
        daemon.kill()


async def ddcos(*arguments, **environment):
    """Runs a command with only these DDCOS_ variables, and checks that it shows no traceback."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("DDCOS_")}
    done = await asyncio.to_thread(
        subprocess.run,
        [require("ddcos"), *map(str, arguments)],
        env=inherited | {"DDCOS_LAB": os.devnull} | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done
