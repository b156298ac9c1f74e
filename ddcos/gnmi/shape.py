"""A schema as gNMI sees it: each node with its path element and its value's encoders worked out once."""

import enum
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from ddcos.base.cache import AgingCache
from ddcos.config import Node, NodeKind, to_json
from ddcos.gnmi import wire
from ddcos.gnmi.errors import unimplemented
from ddcos.gnmi.path import Elem

Encoder = Callable[[Any], bytes]
Key = tuple[Any, ...]


class Encoding(enum.IntEnum):
    JSON = 0
    PROTO = 2
    JSON_IETF = 4

    @classmethod
    def requested(cls, number: int) -> "Encoding":
        if number not in tuple(cls):
            raise unimplemented("that encoding is unsupported; ask for JSON, JSON_IETF or PROTO")
        return cls(number)


@dataclass(eq=False)
class NodeShape:
    """A container, a keyed list, or a value: a leaf, a leaf-list, or a list that no path can enter."""

    name: str
    module: str
    member: str
    """Its name in trees."""
    spelling: str
    """Its name in a reply's path, where the client did not spell it."""
    config: bool
    json: Callable[[Any, bool], Any]
    """Its value, or one entry of a list, as JSON; the flag asks for RFC 7951."""
    scalar: Encoder | None = None
    """Set on values alone."""
    children: dict[str, "NodeShape"] = field(default_factory=dict)
    keys: tuple["NodeShape", ...] = ()
    rows: dict[str, "NodeShape"] = field(default_factory=dict)
    """The members of each entry of a list without keys."""
    presence: bool = False
    has_defaults: bool = False
    parse: Callable[[str], Any] = str
    text: Callable[[Any], str] = str

    @cached_property
    def elem(self) -> bytes:
        return wire.elem(Elem(self.spelling))

    @cached_property
    def has_state(self) -> bool:
        return not self.config or any(child.has_state for child in self.children.values())

    @cached_property
    def flat(self) -> bool:
        return all(child.scalar for child in self.children.values())

    @cached_property
    def height(self) -> int:
        """How many levels lie below it. Only a leaf or a leaf-list has none."""
        if self.scalar and not self.rows:
            return 0
        return 1 + max((child.height for child in (self.rows or self.children).values()), default=0)

    def encode_json(self, value: Any, encoding: Encoding) -> bytes:
        ietf = encoding is not Encoding.JSON
        return wire.json_value(self.json(value, ietf), ietf)


def _entry_elem(entry: tuple[NodeShape, str, Key]) -> bytes:
    shape, spelling, key = entry
    keys = sorted((leaf.name, leaf.text(value)) for leaf, value in zip(shape.keys, key, strict=True))
    return wire.elem(Elem(spelling, tuple(keys)))


entry_elems = AgingCache(_entry_elem, limit=1 << 16)
"""By a list, its spelling and a key. New keys never stop coming: audit entries, routes, the deepest VOQs."""


def _scalar_encoder(leaf_type: Any) -> Encoder:
    base: str = leaf_type.base
    if base == "union":
        return lambda value: _scalar_encoder(leaf_type.member_for(value))(value)
    if base.startswith("uint"):
        return wire.uint_value
    if base.startswith("int"):
        return wire.int_value
    special: dict[str, Encoder] = {
        "boolean": wire.bool_value,
        "empty": lambda _: wire.bool_value(True),
        "decimal64": wire.double_value,
        "binary": wire.binary_value,
    }
    return special.get(base, wire.string_value)


@lru_cache(maxsize=16)
def native_shape(root: Node, qualified: bool) -> NodeShape:
    """With `qualified`, names in paths carry a module as in RFC 7951; otherwise only if ambiguous."""
    return _shape(root, "", qualified)


def _shape(node: Node, spelling: str, qualified: bool) -> NodeShape:
    def json(value: Any, ietf: bool) -> Any:
        return to_json(node, value, entry=bool(node.keys), ietf=ietf)

    shape = NodeShape(node.name, node.module, node.member, spelling, node.config, json)
    shape.presence, shape.has_defaults = node.presence, node.has_defaults
    if node.kind in (NodeKind.LEAF, NodeKind.LEAF_LIST):
        one = _scalar_encoder(node.type)
        shape.scalar = (
            one if node.kind is NodeKind.LEAF else lambda items: wire.leaf_list_value(map(one, items))
        )
        shape.parse, shape.text = node.type.parse, node.type.text
    elif node.kind is NodeKind.CONTAINER or node.keys:
        uses = Counter(child.name for child in node.children.values())
        for member, child in node.children.items():
            name = member if qualified or uses[child.name] > 1 else child.name
            shape.children[member] = _shape(child, name, qualified)
        shape.keys = tuple(shape.children[key.member] for key in node.keys)
    else:
        shape.scalar = lambda value: shape.encode_json(value, Encoding.JSON_IETF)
        shape.rows = {member: _shape(child, member, qualified) for member, child in node.children.items()}
    return shape
