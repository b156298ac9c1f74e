"""From a document's values to a msgspec struct, with errors that name the key at fault."""

import re
from typing import TypeVar

import msgspec

from ddcos.fabric.problems import Malformed
from ddcos.wording import suggest

_Struct = TypeVar("_Struct", bound=msgspec.Struct)


def to_struct(value: object, kind: type[_Struct], advice: str) -> _Struct:
    """Raises `Malformed`, with a path that starts inside the value and a reason that ends in `advice`."""
    known = kind.__struct_encode_fields__
    for key in value if isinstance(value, dict) else ():
        if key not in known:
            raise Malformed(f"unknown key; {suggest(key, known)}", (key,))
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        reason, _, place = str(error).partition(" - at `$.")
        raise Malformed(f"{reason}; {advice}", tuple(re.findall(r"^[a-z-]+", place))) from None
