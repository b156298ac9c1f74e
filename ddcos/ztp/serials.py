"""What a serial number may look like, and when two are the same."""

import re

from ddcos.base.errors import BadInput
from ddcos.base.wording import quoted

_SERIAL = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:+/-]{0,63}")


def checked_serial(text: str) -> str:
    if not _SERIAL.fullmatch(serial := text.strip()):
        raise BadInput(
            f"{quoted(text)} is not a serial number; write it as on the label, "
            "in up to 64 letters, digits and . _ : + / -"
        )
    return serial


def serial_key(serial: str) -> str:
    """People type labels in either case. Zeros in front count."""
    return serial.upper()
