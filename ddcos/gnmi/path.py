"""gNMI paths as values, as text and as protobuf messages. Knows nothing of schemas."""

import re
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

from ddcos.gnmi.errors import invalid
from ddcos.gnmi.stubs import gnmi_pb2

ANY = "*"
ANY_DEPTH = "..."
MAX_ELEMENTS = 64

_ORIGIN = re.compile(r"([\w.-]+):(?=/)")
_NAME = re.compile(r"[^/\[\]]+")
_KEY = re.compile(r"\[([^=\[\]]+)=((?>[^\\\]]|\\.)*+)\]", re.DOTALL)
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)


class Elem(NamedTuple):
    """One step of a path. `keys` are sorted by name, since the wire does not order them."""

    name: str
    keys: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        escaped = ((key, value.replace("\\", "\\\\").replace("]", "\\]")) for key, value in self.keys)
        return self.name + "".join(f"[{key}={value}]" for key, value in escaped)


class Path:
    """An immutable path that hashes in constant time, because collectors use one as a key for every leaf."""

    __slots__ = ("_hash", "elems", "key_values", "names", "origin")

    def __init__(self, elems: Iterable[Elem] = (), origin: str = "") -> None:
        self.elems = tuple(elems)
        self.origin = origin
        self.names = tuple([sys.intern(elem.name.rpartition(":")[2]) for elem in self.elems])
        self.key_values = tuple([value for elem in self.elems for _, value in elem.keys])
        self._hash = hash((origin, self.elems))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Path) and self.elems == other.elems and self.origin == other.origin

    def __str__(self) -> str:
        return (f"{self.origin}:/" if self.origin else "/") + "/".join(map(str, self.elems))

    def __repr__(self) -> str:
        return f"Path({str(self)!r})"

    def key(self, name: str) -> str | None:
        """The value of the innermost key of that name."""
        return next((value for elem in reversed(self.elems) for key, value in elem.keys if key == name), None)

    def startswith(self, other: "Path") -> bool:
        return self.elems[: len(other.elems)] == other.elems

    def to_message(self) -> Any:
        elems = [gnmi_pb2.PathElem(name=elem.name, key=dict(elem.keys)) for elem in self.elems]
        return gnmi_pb2.Path(origin=self.origin, elem=elems)


def parse_path(text: str) -> Path:
    """Reads `origin:/a/b[key=value]/c`. In a key's value, a backslash escapes `]` and itself."""
    origin = _ORIGIN.match(text)
    position = origin.end() if origin else 0
    position += text.startswith("/", position)
    elems: list[Elem] = []
    while position < len(text):
        name = _NAME.match(text, position)
        if name is None:
            raise _unreadable(text, position, "a name")
        position = name.end()
        keys: dict[str, str] = {}
        while key := _KEY.match(text, position):
            if key[1] in keys:
                raise _unreadable(text, position, f"a key other than {key[1]}")
            keys[key[1]] = _ESCAPED.sub(r"\1", key[2])
            position = key.end()
        elems.append(Elem(name[0], tuple(sorted(keys.items()))))
        if position < len(text) and text[position] != "/":
            raise _unreadable(text, position, "/ or [key=value]")
        position += 1
        _check_length(len(elems))
    return Path(elems, origin[1] if origin else "")


def _unreadable(text: str, position: int, expected: str) -> Exception:
    return invalid(f"cannot read the path {text[:200]!r}: expected {expected} at character {position + 1}")


def _check_length(elements: int) -> None:
    if elements > MAX_ELEMENTS:
        raise invalid(f"a path may have at most {MAX_ELEMENTS} elements")


def _elems_of(message: Any) -> list[Elem]:
    _check_length(max(len(message.elem), len(message.element)))
    if message.element and not message.elem:
        # The form that gNMI 0.4 replaced; some collectors still send it.
        return list(parse_path("/" + "/".join(message.element)).elems)
    return [Elem(elem.name, tuple(sorted(elem.key.items()))) for elem in message.elem]


def join_messages(prefix: Any, path: Any) -> Path:
    """The whole path that a prefix and a path message spell together (gNMI §2.4.1)."""
    if prefix.origin and path.origin and prefix.origin != path.origin and not prefix.elem:
        raise invalid(f"the prefix has origin {prefix.origin!r} and a path has {path.origin!r}; set one only")
    head, tail = _elems_of(prefix), _elems_of(path)
    origin = prefix.origin or path.origin
    if head and tail and path.origin and path.origin != prefix.origin and ":" not in tail[0].name:
        # pygnmi moves the `module:` of a path's first element into its origin, even below a prefix.
        tail[0] = tail[0]._replace(name=f"{path.origin}:{tail[0].name}")
        origin = prefix.origin
    joined = Path(head + tail, origin)
    _check_length(len(joined.elems))
    if "" in joined.names or any(not key for elem in joined.elems for key, _ in elem.keys):
        raise invalid(f"the path {joined} has an element or a key with an empty name")
    return joined
