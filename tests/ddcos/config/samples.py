"""The test modules, a valid configuration for them, and seeded mutations of any configuration."""

import json
from functools import cache
from pathlib import Path

from ddcos.config import NodeKind, apply_edits, edits_from_xml, from_json, load_schema, parse_path, parse_xml

YANG = Path(__file__).parent / "yang"
FEATURES = {"rich": ["on"]}
SCHEMA = load_schema(["rich", "rich-extra"], FEATURES, [YANG])
DOCUMENT = {
    "rich:types": {"text": "hello", "tags": ["a"]},
    "rich:ports": {
        "port": [
            {"name": "a", "number": 1, "medium": "rich:copper", "lane": [{"id": 1}, {"id": 2}]},
            {"name": "c", "number": 2, "medium": "rich:single-mode", "optic": {"wavelength": 1310}},
        ]
    },
    "rich:routes": {
        "route": [
            {"prefix": "10.0.0.0/8", "table": 1, "port": "a", "lane": 1, "label": 1},
            {"prefix": "10.1.0.0/16", "table": 1, "number": 2},
        ]
    },
    "rich:policy": {"rule": [{"name": "z", "ports": ["a"]}, {"name": "y"}]},
}
TREE = from_json(SCHEMA.root, DOCUMENT)


def path(text):
    return parse_path(SCHEMA, text)


def config(inner):
    return parse_xml(
        '<config xmlns="urn:test:rich" xmlns:nc="urn:ietf:params:xml:ns:netconf:base:1.0" '
        'xmlns:yang="urn:ietf:params:xml:ns:yang:1" xmlns:r="urn:test:rich" '
        f'xmlns:wd="urn:ietf:params:xml:ns:netconf:default:1.0">{inner}</config>'.encode()
    )


def edited(inner, default="merge", tree=TREE):
    return apply_edits(SCHEMA, tree, edits_from_xml(SCHEMA, config(inner), default))


def with_routes(count):
    routes = [
        {"prefix": f"10.{n // 256}.{n % 256}.0/24", "table": 1, "port": "a", "label": n, "metric": 1}
        for n in range(count)
    ]
    return from_json(SCHEMA.root, {**DOCUMENT, "rich:routes": {"route": routes}})


_STRINGS = {
    "ipv4-address": ["10.0.0.1", "10.0.0.2", "10.0.0.256"],
    "ipv6-address": ["2001:DB8:0:0::1", "::ffff:1.2.3.4", "1::2::3"],
    "ipv4-prefix": ["10.0.0.0/8", "10.1.2.3/16", "0.0.0.0/0", "10.0.0.0/33"],
    "ipv6-prefix": ["2001:DB8::1/64", "::/0", "::/129"],
    "mac-address": ["00:aa:bb:cc:dd:ee", "00:aa"],
}
_VALUES = {
    "string": ["a", "a", "c", "d", "e", "b1", "eth1", "eth2", "Zürich <&>", "", "abcdefghi"],
    "binary": ["YQ==", "YWJj", "YWJjZA==", "!"],
    "boolean": [True, False, True, False, "True"],
    "empty": [[None]] * 5 + [True],
    "decimal64": ["1.50", "-1.5", "-1.51", "+7", "0.001", "100.01", "x"],
    "bits": ["a", "b a", "", "a a", "q"],
    "instance-identifier": [
        "/rich:ports/port[name='c']",
        "/rich:ports/port[name='a']/lane[id='2']",
        "/rich:types/tags[.='a']",
        "/rich:ports/port",
        "/rich:nothing",
    ],
}


def _value(rng, kind):
    if kind.base == "union":
        return _value(rng, rng.choice(kind.members))
    if "int" in kind.base:
        low, high = rng.choice(kind.bounds.intervals)
        number = rng.choice([1, 1, 2, 2, 3, 10, 60, 100, low, high, rng.choice([low - 1, high + 1])])
        return str(number) if kind.base.endswith("64") else number
    if kind.base == "enumeration":
        return rng.choice([*kind.numbers, *kind.numbers, "blue"])
    if kind.base == "identityref":
        return rng.choice([*kind.identities][:8] * 3 + ["rich:medium"])
    name = getattr(kind, "name", "").removesuffix("-no-zone")
    return rng.choice(_STRINGS.get(name) or _VALUES[kind.base])


@cache
def _configurable(schema):
    return [node for node in schema.root.walk() if node.config and node.parent]


def mutated(rng, schema, document):
    """A copy of RFC 7951 JSON with one node set, added, moved or removed; valid or not."""
    document = holder = json.loads(json.dumps(document))
    target = rng.choice(_configurable(schema))
    for node in target.lineage:
        if node is target and node.member in holder and rng.random() < 0.5:
            siblings = holder[node.member]
            if node.kind in (NodeKind.LIST, NodeKind.LEAF_LIST) and len(siblings) > 1:
                moved = siblings.pop(rng.randrange(len(siblings)))
                siblings += [moved] * (rng.random() < 0.3)
            else:
                del holder[node.member]
            break
        for rival in node.rivals if rng.random() < 0.8 else ():
            holder.pop(rival, None)
        if node.kind is NodeKind.CONTAINER:
            holder = holder.setdefault(node.member, {})
        elif node.kind is NodeKind.LIST:
            entries = holder.setdefault(node.member, [])
            if node is target or not entries:
                needed = [child for child in node.children.values() if child.is_key or child.mandatory]
                entries.append({leaf.member: _value(rng, leaf.type) for leaf in needed})
            holder = rng.choice(entries)
        elif node.kind is NodeKind.LEAF_LIST:
            holder.setdefault(node.member, []).append(_value(rng, node.type))
        else:
            holder[node.member] = _value(rng, node.type)
    return _without_empty_containers(schema.root, document)


def _without_empty_containers(node, members):
    """libyang takes an empty container as a choice of its case; RFC 7950 §7.5.1 gives it no meaning."""
    for member, value in list(members.items()):
        child = node.children[member]
        if child.kind is NodeKind.LIST:
            for entry in value:
                _without_empty_containers(child, entry)
        elif (
            child.kind is NodeKind.CONTAINER
            and not _without_empty_containers(child, value)
            and not child.presence
        ):
            del members[member]
    return members
