"""The pieces that messages are made of: lists, counts, ranges, hints and users' own values.

It needs only the standard library, so it is cheap for commands to import.
"""

import difflib
import re
from collections.abc import Iterable, Sequence
from itertools import groupby

_NAMED = 4
_QUOTED_CHARACTERS = 80


def quoted(value: object) -> str:
    """A user's value, made safe and short enough for a message."""
    text = str(value)
    return repr(text if len(text) <= _QUOTED_CHARACTERS else text[: _QUOTED_CHARACTERS - 3] + "...")


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message: the closest choice, or else all of them."""
    known = list(choices)
    close = difflib.get_close_matches(word[:100].lower(), known, n=1)
    return f"did you mean '{close[0]}'?" if close else f"use one of: {', '.join(known)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("x") else "s")


def some(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def spans(ascending: Iterable[int]) -> str:
    """`7`, or `[1-8,21]`, as in the intent's selectors."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(ascending), lambda pair: pair[1] - pair[0])]
    text = ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return text if text.isdigit() else f"[{text}]"


def ranges(names: Iterable[str]) -> str:
    """`fab[1-8,21] ncp-2-5`, for names that end in ascending numbers."""
    groups = groupby(names, lambda name: name.rstrip("0123456789"))
    return " ".join(stem + spans(int(name[len(stem) :]) for name in group) for stem, group in groups)


def natural(name: str) -> list[tuple[str, int]]:
    """A sort key that puts `eth2` before `eth10`."""
    return [(text, int(number or 0)) for text, number in re.findall(r"([^0-9]*)([0-9]{0,9})", name)]


def routing_table(tenant: str) -> str:
    return f"tenant {tenant}" if tenant else "the default table"
