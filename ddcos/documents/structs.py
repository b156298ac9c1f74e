"""From a document's values to a msgspec struct, with errors that name the key at fault."""

import re
from typing import Literal, TypeVar, get_args, get_origin

import msgspec

from ddcos.base.wording import quoted, suggest
from ddcos.documents.problems import Malformed

_Struct = TypeVar("_Struct", bound=msgspec.Struct)


def to_struct(value: object, kind: type[_Struct], advice: str) -> _Struct:
    """Raises `Malformed`: its path starts inside the value, and its reason ends in `advice`."""
    known = kind.__struct_encode_fields__
    for key in value if isinstance(value, dict) else ():
        if key not in known:
            raise Malformed(f"unknown key; {suggest(key, known)}", (key,))
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        reason, _, place = str(error).partition(" - at `$.")
        path = tuple(re.findall(r"^[a-z-]+", place))
        types = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
        if path and isinstance(value, dict) and get_origin(types[path[0]]) is Literal:
            given = str(value[path[0]])
            reason, advice = f"{quoted(given)} is no choice here", suggest(given, get_args(types[path[0]]))
        raise Malformed(f"{reason}; {advice}", path) from None
