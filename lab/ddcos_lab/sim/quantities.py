"""Numbers as people write them, with units. Each parser raises ValueError with the fix."""

import re
import unicodedata
from collections.abc import Mapping

_BYTES = {"": 1, "b": 1, "byte": 1, "bytes": 1}
for _power, _prefix in enumerate("kmgt", 1):
    # A bare K, M or G is binary, as in nccl-tests.
    _BYTES |= {f"{_prefix}b": 1000**_power, f"{_prefix}ib": 1024**_power, _prefix: 1024**_power}
_GBPS = {"": 1.0} | {
    prefix + suffix: factor
    for prefix, factor in (("m", 1e-3), ("g", 1.0), ("t", 1e3))
    for suffix in ("", "bps", "b/s", "bit/s")
}
_US = {"": 1.0, "ns": 1e-3, "us": 1.0, "μs": 1.0, "ms": 1e3, "s": 1e6}

_QUANTITY = re.compile(r"\+?([0-9.,][0-9.,' _’]*?)((?:e[+-]?[0-9]{1,3})?)\s*([a-zμ/]*)", re.IGNORECASE)
_GROUPED = re.compile(r"([1-9][0-9]{0,2}([.,' _’])(?:[0-9]{2,3}\2)*[0-9]{3})(?:(?!\2)[.,]([0-9]*))?")
_PLAIN = re.compile(r"[0-9]+[.,]?[0-9]*|[.,][0-9]+")


def parse_bytes(text: str) -> int:
    return round(_parse(text, _BYTES, "a size such as 8000000, 8MB or 8MiB", whole=True))


def parse_gbps(text: str) -> float:
    if text.rstrip().endswith(("B/s", "Bps")):
        raise ValueError("is in bytes a second; write bits, such as 70 or 70Gb/s")
    return _parse(text, _GBPS, "a rate in Gb/s such as 70, 12.5 or 500Mb/s")


def parse_us(text: str) -> float:
    return _parse(text, _US, "a time in µs such as 250, or with its unit: 2ms")


def parse_number(text: str) -> float:
    return _parse(text, {"": 1}, "a number such as 0.5")


def parse_count(text: str) -> int:
    value = _parse(text, {"": 1}, "a whole number such as 8", whole=True)
    return round(value)


def _parse(text: str, units: Mapping[str, float], example: str, whole: bool = False) -> float:
    match = (
        _QUANTITY.fullmatch(unicodedata.normalize("NFKC", text[:100]).strip()) if len(text) < 100 else None
    )
    if not match or (factor := units.get(match[3].lower())) is None:
        raise ValueError(f"cannot be read; write {example}")
    digits, counted = match[1].strip(), whole and factor == 1 and not match[2]
    grouped = _GROUPED.fullmatch(digits)
    if grouped and grouped[2] in ".," and grouped[1].count(grouped[2]) == 1 and grouped[3] is None:
        # One mark before three digits: a comma in a count groups them, and a point elsewhere is decimal.
        if counted == (grouped[2] == "."):
            raise ValueError("could hold a decimal or a thousands mark; write it without that mark")
        grouped = grouped if counted else None
    if grouped:
        digits = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"
    if not _PLAIN.fullmatch(digits):
        raise ValueError(f"cannot be read; write {example}")
    value = float(digits.replace(",", ".") + match[2]) * factor
    if value > 1e18 or (whole and factor == 1 and value != round(value)):
        raise ValueError(f"is {'too large' if value > 1e18 else 'not whole'}; write {example}")
    return value
