"""From bytes to text, for every reader of files; and facts about characters that formats share."""

import codecs
import math
import re

from ddcos.base.errors import BadInput

NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
"""The characters that XML 1.0 cannot hold, even escaped (§2.2)."""

CERTAIN = ("utf_8", "utf_16", "utf_32")
"""UTF-8, or what a byte order mark names. For secrets, where a wrong guess would go unnoticed."""
UNICODE = (*CERTAIN, "utf_16_le", "utf_16_be")
SPREADSHEET = (*UNICODE, "cp1252", "latin_1")


def to_text(data: bytes, name: object, encodings: tuple[str, ...] = CERTAIN) -> str:
    """The text, less its byte order mark."""
    from charset_normalizer import from_bytes  # here, since most processes never need it

    # Any bytes would pass for Chinese in UTF-16, but its line ends hold zeros.
    possible = [each for each in encodings if b"\0" in data or not each.startswith("utf_16_")]
    readings = from_bytes(
        data.removeprefix(codecs.BOM_UTF8),
        cp_isolation=possible,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    if not readings:
        raise BadInput(f"{name}: is not text, or is cut short; save it as UTF-8")
    # Not `best()`, which expects prose: it takes some UTF-8 tables for Windows-1252.
    return str(max(readings, key=lambda each: (_ascii_share(str(each)), -encodings.index(each.encoding))))


def _ascii_share(text: str) -> float:
    """Keys, names and numbers are ASCII in every file that ddcos reads. Zeros count against a reading."""
    return (len(text.encode("ascii", "ignore")) - 3 * text.count("\0")) / max(len(text), 1)
