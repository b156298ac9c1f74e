"""The surface of a compiled YANG schema: what a client of a box sees, deviations included."""

import hashlib

from ddcos.config.schema import types
from ddcos.config.schema.nodes import CONTAINER, LEAF, LEAF_LIST

_SPELT_OUT_CHARS = 60


def describe(schema):
    surface = {}
    for module in schema.modules.values():
        if module.implemented:
            surface[(f"module {module.name}",)] = {
                "namespace": module.namespace,
                "has": sorted(module.features) or None,
            }
    for name, bases in schema.identities.items():
        if not name.startswith("iana-"):
            surface[(f"identity {name}",)] = {"has": sorted(bases) or None}
    _add_children(surface, (), schema.root, written=True)
    for name, rpc in schema.rpcs.items():
        top = (f"rpc {name}",)
        surface[top] = {}
        for part, node in (("input", rpc.input), ("output", rpc.output)):
            surface[*top, part] = {}
            _add_children(surface, (*top, part), node, written=part == "input", data=False)
    for name, notification in schema.notifications.items():
        surface[(f"notification {name}",)] = {}
        _add_children(surface, (f"notification {name}",), notification, written=False, data=False)
    return surface


def _add_children(surface, path, parent, written, data=True):
    for choice in parent.choices:
        surface[*path, f"choice {choice.name}"] = {
            "default": choice.default,
            "required": (written and choice.mandatory and not choice.within) or None,
        }
    for member, node in parent.children.items():
        writable = written and (node.config or not data)
        facts = surface[*path, member] = _facts(node, writable)
        facts["config"] = (data and writable) or None
        if node.kind in (LEAF, LEAF_LIST):
            facts |= _type_facts(surface, (*path, member), node.type, facts.pop("rules"))
        _add_children(surface, (*path, member), node, writable, data)


def _mandatory(node):
    """RFC 7950 §3."""
    if node.kind is CONTAINER and not node.presence:
        inner = (child for child in node.children.values() if child.config == node.config and not child.cases)
        return any(map(_mandatory, inner)) or any(c.mandatory and not c.within for c in node.choices)
    return node.mandatory or node.min_elements > 0


def _facts(node, writable):
    rules = [
        *(f"must {_squeezed(must.xpath.text)}" for must in node.musts),
        *(f"when {_squeezed(when.xpath.text)}" for when in node.whens),
        *(f"unique {' '.join(leaf.name for leaf in unique)}" for unique in node.uniques),
    ]
    default = node.default
    counted = node.min_elements or node.max_elements
    return {
        "kind": None if node.kind is LEAF else node.kind.value,
        "keys": [key.name for key in node.keys] or None,
        "presence": node.presence or None,
        "user-ordered": node.user_ordered or None,
        "case": "/".join(f"{choice.name}.{case}" for choice, case in node.cases) or None,
        "required" if writable else "always": _mandatory(node) or None,
        "count": [[node.min_elements, node.max_elements]] if counted else None,
        "default": default if isinstance(default, int | None) else str(default),
        "units": node.units,
        "secret": node.deny_read or None,
        "rules": rules or None,
    }


def _type_facts(surface, path, kind, rules):
    facts, rules = {"type": type(kind).__name__.removesuffix("Type").lower()}, list(rules or ())
    match kind:
        case types.IntegerType():
            low, high = kind.bounds.intervals[0]
            whole = high - low + 1 == 2 ** int(kind.base.partition("int")[2])
            facts |= {"type": kind.base, "range": None if whole else _intervals(kind.bounds, int)}
        case types.DecimalType():
            facts |= {"fraction-digits": kind.fraction_digits, "range": _intervals(kind.bounds, float)}
        case types.StringType() | types.BinaryType():
            lengths = _intervals(kind.length, int)
            facts["length"] = None if lengths == [[0, 2**64 - 1]] else lengths
            rules += map(_pattern, getattr(kind, "patterns", ()))
        case types.EnumerationType():
            facts["values"] = [f"{name}={number}" for name, number in kind.numbers.items()]
        case types.BitsType():
            facts["values"] = [f"{name}={position}" for name, position in kind.positions.items()]
        case types.IdentityType():
            # IANA's registries are hundreds long, and only grow.
            names = {name.partition(":")[0] if name.startswith("iana-") else name for name in kind.identities}
            facts["values"] = sorted(names)
        case types.UnionType():
            for place, member in enumerate(kind.members, 1):
                inner = (*path, f"member {place}")
                surface[inner] = _type_facts(surface, inner, member, None)
    if kind.leafref and kind.requires_instance:
        rules.append(f"names a {kind.leafref.target!r}")
    return facts | {"rules": rules or None}


def _intervals(bounds, number):
    return [[number(low), number(high)] for low, high in bounds.intervals]


def _pattern(pattern):
    text = pattern.expression
    if len(text) > _SPELT_OUT_CHARS:
        text = f"#{hashlib.sha256(text.encode()).hexdigest()[:8]}"
    return f"{'not ' * pattern.inverted}pattern {text}"


def _squeezed(text):
    return " ".join(text.split())
