"""A blank pod of 136 boxes provisions itself, and two of them are replaced; on virtual chips."""

import time
from collections.abc import Iterator

from benchmarks import labs
from benchmarks.figures import Figure
from ddcos.base.errors import DdcosError

SMALL = {"example": "small.yaml"}


def measure(example: str = "pod.yaml") -> Iterator[Figure]:
    with labs.scratch_lab(example, "--ztp") as (lab, ready_s):
        started = time.monotonic()
        lab.ddcos("verify")
        verified_s = ready_s + time.monotonic() - started
        if (counts := lab.json("ztp", "status")["counts"]) != {"ready": len(lab.inventory["boxes"])}:
            raise DdcosError(f"the pod is not provisioned: {counts}")
        yield Figure("blank pod: provisioned and verified", verified_s, "s", at_most=60)
        yield Figure("blank pod: CPU until then", labs.cpu_s(labs.processes(lab)), "CPU-s")
        for role in ("ncf", "ncp"):
            name, serial = f"{role}-1-2", f"NEW-{role}"
            lab.ddcos("lab", "replace", name, "--serial", serial)
            started = time.monotonic()
            lab.ddcos("replace", name, "--serial", serial)
            yield Figure(f"pod: {role.upper()} replaced, key rotated", time.monotonic() - started, "s")
            lab.ddcos("lab", "wait")
            lab.ddcos("verify")
