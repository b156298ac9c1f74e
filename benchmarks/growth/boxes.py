"""Growth with boxes, up to a pod. The costs are those of the lab's process and the controller together.

Every NCP holds every other's ports, so part of the job itself grows with the square of their number.
The controller samples a larger fabric less often, which lowers its cost of idling.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks import labs
from benchmarks.figures import Figure
from benchmarks.growth.scaling import Cost, Sizes, cpu_ms, growth
from ddcos.base.errors import DdcosError

_NCFS = {3: 1, 14: 4, 136: 40}


def _intent(boxes: int, folder: Path) -> Path:
    """The pod with fewer boxes, and as many parallel links as their ports allow."""
    intent = yaml.safe_load((labs.EXAMPLES / "pod.yaml").read_text())
    ncp, ncf, ncfs = intent["topology"]["ncp"], intent["topology"]["ncf"], _NCFS[boxes]
    ncp["links-per-ncf"] = min(ncf["per-pod"] // ncfs, ncp["per-pod"] // (boxes - ncfs))
    ncp["per-pod"], ncf["per-pod"] = boxes - ncfs, ncfs
    path = folder / "intent.yaml"
    path.write_text(yaml.safe_dump(intent))
    return path


def _costs(boxes: int) -> list[Cost]:
    with (
        tempfile.TemporaryDirectory() as folder,
        labs.scratch_lab(_intent(boxes, Path(folder))) as (lab, _),
        lab.api() as api,
    ):
        every, intent = labs.processes(lab), api.get("intent").raise_for_status().json()

        def change() -> None:
            answer = api.put("intent", json=intent | {"hosts": intent["hosts"] | {"mtu": 4200}})
            if answer.is_error or len(answer.json()["changed"]) != boxes - _NCFS[boxes]:
                raise DdcosError(f"the change did not land on every NCP: {answer.text[:500]}")
            lab.ddcos("lab", "wait")

        return [
            Cost("start-up", 1000 * labs.cpu_s(every), "CPU-ms"),
            Cost("memory", labs.memory_mib(every), "MiB"),
            Cost("idling", 1000 * labs.idle_cores(lab), "CPU-ms/s"),
            Cost("a change to every NCP", cpu_ms(every, change), "CPU-ms"),
            Cost("verify", cpu_ms(every, lambda: lab.ddcos("verify")), "CPU-ms"),
        ]


def figures() -> Iterator[Figure]:
    return growth("box", "boxes", Sizes(*_NCFS), _costs)
