"""The lab's child processes. None outlives the lab, however the lab ends.

Run as a module, this is the `ddcos` command, tied to its parent by standard input.
"""

import asyncio
import os
import sys
import threading
from asyncio.subprocess import PIPE, Process


async def spawn(module: str, *arguments: str, talks: bool = False) -> Process:
    """Starts a module whose standard input is a pipe that closes when the lab ends."""
    return await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", module, *arguments, stdin=PIPE, stdout=PIPE if talks else sys.stderr
    )


async def kill(process: Process | None) -> None:
    if process is not None and process.returncode is None:
        process.kill()
        await process.wait()


def _end_with_parent() -> None:
    while os.read(0, 4096):
        pass
    os._exit(0)


if __name__ == "__main__":
    from ddcos.cli.main import main

    threading.Thread(target=_end_with_parent, daemon=True).start()
    main()
