"""Names with ranges in them, such as `ncp-1-[1-2]:eth[1-8]` and `gpu-[001-064]`, and endpoints."""

import itertools
import math
import re
from typing import NamedTuple

from ddcos.fabric.problems import Malformed
from ddcos.wording import quoted

MAX_NAMES = 100_000
MAX_SELECTOR_LENGTH = 1024

_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"\s*([0-9]{1,9})\s*(?:[-–]\s*([0-9]{1,9})\s*)?")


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
        """A fabric port's link number as the chip counts it: `fab1` is 0."""
        return int(self.port.removeprefix("fab")) - 1

    @classmethod
    def parse(cls, text: str) -> "Endpoint":
        """Checks only the form; `Fabric.endpoint` also checks that the port exists."""
        box, _, port = (part.strip() for part in text.lower().partition(":"))
        if not box or not port:
            raise Malformed(f"{quoted(text)} is not an endpoint; write BOX:PORT, such as ncp-1-1:eth1")
        return cls(box, port)


def expand(selector: str, limit: int = MAX_NAMES) -> list[str]:
    """Every name, last bracket fastest. A bracket holds numbers and ranges; leading zeros set the width."""
    if len(selector) > MAX_SELECTOR_LENGTH:
        raise Malformed(f"{quoted(selector)} is longer than {MAX_SELECTOR_LENGTH} characters; split it")
    if "[" not in selector and "]" not in selector and limit > 0:
        return [selector.strip()]
    pieces = _BRACKETS.split(selector.strip())
    texts, brackets = pieces[::2], [_ranges(selector, inside) for inside in pieces[1::2]]
    if any("[" in text or "]" in text for text in texts):
        raise Malformed(f"the brackets of {quoted(selector)} do not pair up; write a range as [1-8]")
    count = math.prod(sum(len(numbers) for numbers, _ in bracket) for bracket in brackets)
    if count > limit:
        raise Malformed(f"{quoted(selector)} stands for more than {limit:,} names; narrow its ranges")
    choices = [
        [f"{number:0{width}}{after}" for numbers, width in bracket for number in numbers]
        for bracket, after in zip(brackets, texts[1:], strict=True)
    ]
    return [texts[0] + "".join(chosen) for chosen in itertools.product(*choices)]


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
