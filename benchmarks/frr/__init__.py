"""Our lab beside Debian's FRR as an eBGP leaf-spine, both in the shape of `thin.yaml`.

FRR programs a kernel and our lab programs a model.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from benchmarks.figures import Figure


SMALL = {"example": "small.yaml"}


def measure(example: str = "thin.yaml") -> Iterator["Figure"]:
    # Imported late, since the processes that are measured import this package too.
    from benchmarks.frr.comparison import compare
    from benchmarks.labs import EXAMPLES

    return compare(EXAMPLES / example)
