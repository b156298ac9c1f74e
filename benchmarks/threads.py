"""The most threads that a lab's process and its controller have at once, beside those of `small.yaml`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from benchmarks import labs
from benchmarks.figures import Figure
from benchmarks.rollout import set_every_mtu
from ddcos_lab.scripting import ScriptedLab

_SAMPLE_S = 0.1
_POOL_THREADS = 16
"""Pools of a fixed size start their threads when they are needed, which in a small lab is seldom."""
_NOTE = "Threads are the most at once in the lab's process and the controller, through changes and 'verify'."


@contextmanager
def watching(lab: ScriptedLab) -> Iterator[Callable[[], int]]:
    """Gives a function that tells the most so far."""
    inventory, ended, most = lab.inventory, threading.Event(), 0
    apart = {box["pid"] for box in inventory["boxes"]}
    watched = [psutil.Process(pid) for pid in inventory["pids"] if pid not in apart]

    def watch() -> None:
        nonlocal most
        with suppress(psutil.NoSuchProcess):
            while not ended.wait(_SAMPLE_S):
                most = max(most, sum(process.num_threads() for process in watched))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: most
    finally:
        ended.set()


def figures(name: str, threads: int) -> Iterator[Figure]:
    with labs.scratch_lab("small.yaml") as (lab, _), watching(lab) as most:
        set_every_mtu(lab, 4200)
        lab.ddcos("verify")
        few = most()
    yield Figure(f"{name}: threads", threads, "", at_most=99, peer="small.yaml", peer_value=few, note=_NOTE)
    yield Figure(f"{name}: threads more than small.yaml's", threads - few, "", at_most=_POOL_THREADS)
