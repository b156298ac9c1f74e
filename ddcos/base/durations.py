"""Moments in time: read as people write them, and given back as dates."""

import re
from datetime import UTC, datetime, timedelta

from ddcos.base.errors import BadInput

_SPAN = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def parse_since(text: str) -> datetime:
    """`30m` ago, or an ISO 8601 time, which is UTC unless it says otherwise."""
    return _parse(text, -1)


def parse_until(text: str) -> datetime:
    """`30d` from now, or an ISO 8601 time that is still to come."""
    if (moment := _parse(text, 1)) <= datetime.now(UTC):
        raise BadInput(f"'{text[:60]}' is not in the future")
    return moment


def _parse(text: str, direction: int) -> datetime:
    try:
        if match := _SPAN.fullmatch(text.strip().lower()):
            return datetime.now(UTC) + direction * timedelta(seconds=float(match[1]) * _SECONDS[match[2]])
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise BadInput(f"'{text[:60]}' is not a time; write 90s, 30m, 12h, 7d or 2026-01-31T09:00") from None


def date(unix_s: float) -> datetime:
    return datetime.fromtimestamp(round(unix_s, 3), UTC)
