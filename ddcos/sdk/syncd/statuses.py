"""From the status of a refused SAI call to the shim's `Failure`."""

import re
from collections.abc import Sequence

from ddcos.sdk.chip import Cause, Failure
from ddcos.sdk.syncd.validation import BadSaiCall

_CAUSES = {
    Cause.TABLE_FULL: ("TABLE_FULL", "INSUFFICIENT_RESOURCES", "NO_MEMORY"),
    Cause.UNSUPPORTED: ("NOT_SUPPORTED", "NOT_IMPLEMENTED", "UNKNOWN_ATTRIBUTE"),
    Cause.INVALID: ("INVALID", "MANDATORY_ATTRIBUTE_MISSING"),
}
_RANGES = (
    "INVALID_ATTRIBUTE",
    "INVALID_ATTR_VALUE",
    "ATTR_NOT_IMPLEMENTED",
    "UNKNOWN_ATTRIBUTE",
    "ATTR_NOT_SUPPORTED",
)
"""saistatus.h: each has 0x10000 codes, one for each place in a call's attributes. Only place 0 has a name."""


def _named(status: str) -> tuple[str, int]:
    """The status's name, and the place of the attribute at fault; libraries count up or down to it."""
    if re.fullmatch("-[0-9]{1,9}", status):
        number = round(-int(status) / 0x10000)
        if 1 <= number <= len(_RANGES):
            return f"SAI_STATUS_{_RANGES[number - 1]}", abs(int(status) + number * 0x10000)
    return status, 0


def blamed(status: str | BadSaiCall, attributes: Sequence[str]) -> Sequence[str]:
    """The attribute that the status points at, or else all: many a library says place 0 for any."""
    place = _named(status)[1] if isinstance(status, str) else 0
    return attributes[place : place + 1] if 0 < place < len(attributes) else attributes


def failure(action: str, status: str | BadSaiCall, attributes: Sequence[str] = ()) -> Failure:
    if isinstance(status, BadSaiCall):
        return Failure(Cause.INVALID, f"cannot {action}: {status}")
    name, place = _named(status)
    cause = next((cause for cause, words in _CAUSES.items() if any(word in name for word in words)), None)
    culprit = f" for {attributes[place]}" if 0 < place < len(attributes) else ""
    return Failure(cause or Cause.HARDWARE, f"the SAI library would not {action}: {name}{culprit}")
