"""Long lists of names, made short enough to read. It is cheap for commands to import."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

_NAMED = 4


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def ranges(names: Iterable[str]) -> str:
    """`fab[1-8,21] ncp-2-5`, for names that end in ascending numbers."""
    texts = []
    for stem, group in groupby(names, lambda name: name.rstrip("0123456789")):
        numbers = enumerate(int(name[len(stem) :]) for name in group)
        runs = [[n for _, n in run] for _, run in groupby(numbers, lambda pair: pair[1] - pair[0])]
        text = ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
        texts.append(stem + (text if text.isdigit() else f"[{text}]"))
    return " ".join(texts)


def natural(name: str) -> list[tuple[str, int]]:
    """A sort key that puts `eth2` before `eth10`."""
    return [(text, int(number or 0)) for text, number in re.findall(r"([^0-9]*)([0-9]{0,9})", name)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("x") else "s")
