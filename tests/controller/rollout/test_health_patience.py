"""How long the check between commit and confirmation waits for a problem to pass, in virtual time."""

import asyncio

from ddcos_controller.rollout.health import lasting_problems
from ddcos_lab.virtual_time import VirtualTimeLoop


def judge(look_s, mended_at_s):
    """The lasting problems and the time of the verdict, for a box that is slow to look at."""

    async def run():
        loop = asyncio.get_running_loop()
        began = loop.time()

        async def check():
            await asyncio.sleep(look_s)
            return [] if loop.time() - began > mended_at_s else ["ncp-1-1 no longer answers"]

        return await lasting_problems([check], patience_s=20), loop.time() - began

    with asyncio.Runner(loop_factory=VirtualTimeLoop) as runner:
        return runner.run(run())


def test_a_slow_first_look_does_not_use_up_the_patience():
    assert judge(look_s=30, mended_at_s=45)[0] == []


def test_a_problem_that_lasts_is_reported_once_the_patience_is_over():
    problems, took_s = judge(look_s=1, mended_at_s=1000)
    assert problems == ["ncp-1-1 no longer answers"]
    assert 21 <= took_s <= 23
