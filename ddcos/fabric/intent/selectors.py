"""The syntax of names: endpoints, and lists with ranges as Slurm writes them, `gpu-[001-004,009],store-1`.

What a name stands for is the question of `places`.
"""

import itertools
import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from ddcos.base.wording import quoted
from ddcos.documents.problems import Malformed
from ddcos.platform.port_names import fabric_link

MAX_NAMES = 100_000
MAX_NAME_LENGTH = 1024
MAX_SELECTOR_LENGTH = 500_000
"""A scattered job's host list is long: this holds every NIC of the largest fabric, spelt out."""

_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"\s*+([0-9]{1,18})\s*+(?:[-–]\s*+([0-9]{1,18})\s*+)?")
_PLAIN = re.compile(r"[^\[\],\s]*")
_WORD = re.compile(r"(?>\[[^\[\]]*+\]|[^,\s])++")
_PHRASE = re.compile(r"(?>\[[^\[\]]*+\]|[^,])++")


class Endpoint(NamedTuple):
    box: str
    port: str

    def __str__(self) -> str:
        return f"{self.box}:{self.port}"

    @property
    def is_fabric(self) -> bool:
        return self.port.startswith("fab")

    @property
    def link(self) -> int:
        """The box link of an end that is one link: `fab1` is 0, and `fab2.1` is 8."""
        link = fabric_link(self.port)
        assert link is not None, f"{self} is not a link"
        return link

    @classmethod
    def parse(cls, text: str) -> "Endpoint":
        """Checks only the form; `Fabric.endpoint` also checks that the port exists."""
        box, _, port = (part.strip() for part in text.lower().partition(":"))
        if not box or not port:
            raise Malformed(f"{quoted(text)} is not an endpoint; write BOX:PORT, such as ncp-1-1:eth1")
        return cls(box, port)


def expand(selector: str, limit: int = MAX_NAMES) -> list[str]:
    """Every name of a list, in order, repeats included."""
    return expand_all((selector,), limit)


def expand_all(selectors: Iterable[str], limit: int = MAX_NAMES) -> list[str]:
    """The limit holds for all the selectors together."""
    return expand_items((item for selector in selectors for item in split(selector)), limit)


def split(selector: str, at_spaces: bool = True) -> list[str]:
    """The items of a list, ranges unexpanded. An empty list is one empty name, so it never means "all"."""
    if len(selector) > MAX_SELECTOR_LENGTH:
        raise Malformed(f"{quoted(selector)} is longer than {MAX_SELECTOR_LENGTH:,} characters; use ranges")
    if _PLAIN.fullmatch(selector):
        return [selector]
    if at_spaces:
        return _WORD.findall(":".join(part.strip() for part in selector.split(":"))) or [""]
    return [item for phrase in _PHRASE.findall(selector) if (item := phrase.strip())] or [""]


def expand_items(items: Iterable[str], limit: int = MAX_NAMES) -> list[str]:
    """Last bracket fastest. A bracket holds numbers and ranges; leading zeros set the width."""
    names: list[str] = []
    for item in items:
        pieces = _BRACKETS.split(item)
        texts, brackets = pieces[::2], [_ranges(item, inside) for inside in pieces[1::2]]
        if any("[" in text or "]" in text for text in texts):
            raise Malformed(f"the brackets of {quoted(item)} do not pair up; write a range as [1-8]")
        if sum(map(len, texts)) + sum(max(width for _, width in each) for each in brackets) > MAX_NAME_LENGTH:
            raise Malformed(f"{quoted(item)} is longer than {MAX_NAME_LENGTH} characters; shorten it")
        if len(names) + math.prod(sum(len(numbers) for numbers, _ in each) for each in brackets) > limit:
            others = ", with the names before it," if names else ""
            raise Malformed(f"{quoted(item)}{others} stands for more than {limit:,} names; narrow its ranges")
        choices = [
            [f"{number:0{width}}{after}" for numbers, width in bracket for number in numbers]
            for bracket, after in zip(brackets, texts[1:], strict=True)
        ]
        names += [texts[0] + "".join(chosen) for chosen in itertools.product(*choices)]
    return names


def _ranges(selector: str, inside: str) -> list[tuple[range, int]]:
    ranges = []
    for part in inside.split(","):
        match = _RANGE.fullmatch(part)
        if not match:
            raise Malformed(f"{quoted(part)} in {quoted(selector)} is not a range; write [1-8] or [1,3,5-7]")
        first, last = match[1], match[2] or match[1]
        if int(first) > int(last):
            raise Malformed(f"a range in {quoted(selector)} runs backwards; write [{last}-{first}]")
        ranges.append((range(int(first), int(last) + 1), len(first)))
    return ranges
