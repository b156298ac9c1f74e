"""XPath's conversions, and its functions of strings and numbers alone (XPath 1.0 §4.2, §4.4)."""

import math
import re
from collections.abc import Callable
from decimal import Decimal

_NUMBER = re.compile(r"[ \t\r\n]*-?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)[ \t\r\n]*")


def text_to_number(text: str) -> float:
    return float(text) if _NUMBER.fullmatch(text) else math.nan


def number_to_text(number: float) -> str:
    if math.isnan(number):
        return "NaN"
    if math.isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    return str(int(number)) if number.is_integer() else f"{Decimal(repr(number)):f}"


def _whole(rounding: Callable[[float], int]) -> Callable[[float], float]:
    return lambda number: math.copysign(rounding(number), number) if math.isfinite(number) else number


ROUNDINGS = {
    "floor": _whole(math.floor),
    "ceiling": _whole(math.ceil),
    "round": _whole(lambda number: math.floor(number + 0.5)),
}


def arithmetic(operator: str, a: float, b: float) -> float:
    if operator == "div":
        return a / b if b else a * math.copysign(math.inf, b)
    if operator == "mod":
        return math.fmod(a, b) if b and math.isfinite(a) else math.nan
    return a + b if operator == "+" else a - b if operator == "-" else a * b


def substring(text: str, start: float, length: float | None = None) -> str:
    first = ROUNDINGS["round"](start)
    end = math.inf if length is None else first + ROUNDINGS["round"](length)
    if not first < end or end < 1 or first > len(text):
        return ""
    return text[int(max(first, 1)) - 1 : int(min(end, len(text) + 1)) - 1]


def _translate(text: str, old: str, new: str) -> str:
    table: dict[int, str] = {}
    for index, character in enumerate(old):
        table.setdefault(ord(character), new[index : index + 1])
    return text.translate(table)


STRING_FUNCTIONS: dict[str, Callable[..., str | float | bool]] = {
    "string": lambda text: text,
    "concat": lambda *texts: "".join(texts),
    "starts-with": str.startswith,
    "contains": lambda text, part: part in text,
    "substring-before": lambda text, part: text[: max(text.find(part), 0)],
    "substring-after": lambda text, part: text.partition(part)[2] if part else text,
    "string-length": lambda text: float(len(text)),
    "normalize-space": lambda text: re.sub(r"[ \t\r\n]+", " ", text).strip(" "),
    "translate": _translate,
    "lang": lambda language: False,  # YANG data has no xml:lang
}
