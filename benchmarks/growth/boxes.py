"""Growth with boxes, up to a pod. The costs are those of the lab's process and the controller together.

Every NCP holds every other's ports, so part of the job itself grows with the square of their number.
The part `pod` gives these figures, since it has a pod running.
"""

import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from benchmarks import labs
from benchmarks.figures import Figure
from benchmarks.growth.scaling import Cost, Sizes, cpu_ms, growth
from benchmarks.rollout import set_every_mtu
from ddcos_lab.scripting import ScriptedLab

_NCFS = {3: 1, 14: 4}
"""By the number of boxes."""


def _intent(boxes: int, folder: Path) -> Path:
    """The pod with fewer boxes, and as many parallel links as their ports allow."""
    intent = yaml.safe_load((labs.EXAMPLES / "pod.yaml").read_text())
    ncp, ncf, ncfs = intent["topology"]["ncp"], intent["topology"]["ncf"], _NCFS[boxes]
    ncp["links-per-ncf"] = min(ncf["per-pod"] // ncfs, ncp["per-pod"] // (boxes - ncfs))
    ncp["per-pod"], ncf["per-pod"] = boxes - ncfs, ncfs
    path = folder / "intent.yaml"
    path.write_text(yaml.safe_dump(intent))
    return path


def costs(lab: ScriptedLab) -> list[Cost]:
    """Of a lab that has just started."""
    every, ask = labs.processes(lab), labs.asker(lab)
    start_ms, memory_mib = 1000 * labs.cpu_s(every), labs.memory_mib(every)

    def change() -> None:
        set_every_mtu(lab, 4100)
        ask("wait", timeout_s=600)

    return [
        Cost("start-up", start_ms, "CPU-ms", ratio_at_most=2),
        Cost("memory", memory_mib, "MiB"),
        Cost("a change to every NCP", cpu_ms(every, change), "CPU-ms"),
        Cost("verify", cpu_ms(every, lambda: lab.ddcos("verify")), "CPU-ms"),
    ]


def figures(boxes: int, largest: Sequence[Cost], starts: int) -> Iterator[Figure]:
    """The two small labs differ by a twentieth of their cost, so each is the median of several starts."""
    runs: dict[int, list[Sequence[Cost]]] = {size: [] for size in _NCFS}
    for size in [*_NCFS] * starts:
        with (
            tempfile.TemporaryDirectory() as folder,
            labs.scratch_lab(_intent(size, Path(folder))) as (lab, _),
        ):
            runs[size].append(costs(lab))
    runs[boxes] = [largest]

    def medians(size: int) -> list[Cost]:
        each_cost = zip(*runs[size], strict=True)
        return [same[0]._replace(value=statistics.median(cost.value for cost in same)) for same in each_cost]

    return growth("box", "boxes", Sizes(*runs), medians)
