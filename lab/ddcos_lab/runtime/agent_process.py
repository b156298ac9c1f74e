"""One lab agent in a process of its own. It answers the lab line by line, and ends when the lab does."""

import asyncio
import json
import os
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path

from ddcos.sdk.backends import open_chips
from ddcos_agent.daemon import tune_collector
from ddcos_agent.service import Box, Listen
from ddcos_agent.software.launcher import launch
from ddcos_lab.peering.speaker import lab_speaker
from ddcos_lab.runtime.agents import set_management


def _tell(**message: object) -> None:
    print(json.dumps(message), flush=True)


async def _run(folder: Path, listen: Listen, chip_urls: list[str]) -> None:
    chips = await open_chips(chip_urls)
    restart, reboot = partial(_tell, restart=False), partial(_tell, restart=True)
    box = Box(folder, chips, listen, restart, reboot, lab_speaker(folder, os.getppid()))
    await box.start(management=False)
    while question := (await asyncio.to_thread(sys.stdin.readline)).strip():
        answer = (
            box.busy if question == "busy" else asdict(await set_management(box, question == "management-up"))
        )
        _tell(answer=answer)
    await box.stop()


if __name__ == "__main__":
    launch(Path(sys.argv[1]))
    tune_collector()
    asyncio.run(_run(Path(sys.argv[1]), Listen(**json.loads(sys.argv[2])), sys.argv[3:]))
