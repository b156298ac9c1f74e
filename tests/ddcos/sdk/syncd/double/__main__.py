"""The double as a process that restarts on request: `python -m tests.ddcos.sdk.syncd.double SOCKET BOARD`."""

import asyncio
import signal
import sys
from contextlib import suppress
from pathlib import Path

from ddcos.sdk.syncd.board import load_board
from tests.ddcos.sdk.syncd.double.daemon import running_syncd
from tests.ddcos.sdk.syncd.double.library import Layout


async def main(socket, board):
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    with suppress(asyncio.CancelledError):
        async with running_syncd(Path(socket), Layout.of(load_board(board))) as syncd:
            print("ready", flush=True)
            while True:
                await asyncio.sleep(0.1)
                if not syncd.running:
                    await syncd.restart(empty=False)


asyncio.run(main(*sys.argv[1:]))
