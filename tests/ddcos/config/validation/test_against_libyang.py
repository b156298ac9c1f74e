"""libyang is the oracle: on seeded configurations both give the same verdict and the same canonical data."""

import json
import random
import re
import sys
from collections import Counter

import pytest

from ddcos.config import (
    DataError,
    NodeKind,
    add_defaults,
    from_json,
    from_xml,
    parse_xml,
    to_json,
    to_xml,
    validate,
)
from ddcos.models import MODULES, box_schema
from tests.ddcos.config.samples import DOCUMENT, SCHEMA, mutated
from tests.support import missing

BOX_DOCUMENT = {
    "ietf-interfaces:interfaces": {
        "interface": [
            {"name": "eth1", "type": "iana-if-type:ethernetCsmacd", "ietf-ip:ipv4": {"mtu": 9000}},
            {"name": "eth2", "type": "ddcos-fabric:fabric-port"},
        ]
    }
}


class Libyang:
    def __init__(self, schema, folder):
        try:
            import oopt_gnpy_libyang as ly
        except ImportError:
            missing(f"oopt-gnpy-libyang has no wheel for this {sys.platform} machine")
        self.ly = ly
        ly.set_log_options(ly.LogOptions.Store)
        for module in schema.modules.values():
            for part in (module, *module.submodules):
                (folder / f"{part.name}@{part.revision}.yang").write_text(part.source)
        self.context = ly.Context(str(folder), ly.ContextOptions.NoYangLibrary)
        for module in schema.modules.values():
            if module.implemented:
                self.context.load_module(module.name, module.revision, list(module.features))

    def read(self, text, form="JSON"):
        """The data with its defaults, or the error."""
        ly = self.ly
        self.context.clean_all_errors()
        parsing = ly.ParseOptions.Strict | ly.ParseOptions.NoState
        try:
            data = self.context.parse_data(
                text, getattr(ly.DataFormat, form), parsing, ly.ValidationOptions.NoState
            )
        except ly.Error:
            return self.context.errors()[0]
        return json.loads(
            data.print(ly.DataFormat.JSON, ly.PrintFlags.Siblings | ly.PrintFlags.WithDefaultsAll)
        )


def comparable(node, members):
    """Without empty containers, and without the order and spelling that are the server's to choose."""
    result = {}
    for member, value in members.items():
        child = node.children[member]
        if child.kind is NodeKind.CONTAINER:
            value = comparable(child, value)
            if not value and not child.presence:
                continue
        elif child.kind in (NodeKind.LIST, NodeKind.LEAF_LIST):
            value = [comparable(child, entry) for entry in value] if child.kind is NodeKind.LIST else value
            value = (
                value if child.user_ordered else sorted(value, key=lambda v: json.dumps(v, sort_keys=True))
            )
        elif child.type.base == "identityref" and ":" not in value:
            value = f"{child.module}:{value}"
        result[member] = value
    return result


def walk_together(schema, document, oracle, seed, steps):
    rng, verdicts = random.Random(seed), Counter()
    for _ in range(steps):
        proposal = mutated(rng, schema, document)
        if rng.random() < 0.3:
            proposal = mutated(rng, schema, proposal)
        theirs = oracle.read(json.dumps(proposal, ensure_ascii=False))
        try:
            tree = from_json(schema.root, proposal)
            validate(schema, tree)
        except DataError as error:
            assert not isinstance(theirs, dict), f"only we refuse: {error}\n{proposal}"
            verdicts[error.app_tag or error.tag] += 1
            continue
        if not isinstance(theirs, dict) and re.search(r'string "." length is not allowed', theirs.message):
            continue  # libyang brings a newer ietf-inet-types, whose host names have two letters at least
        assert isinstance(theirs, dict), (
            f"only libyang refuses: {theirs.message} {theirs.data_path}\n{proposal}"
        )
        ours = comparable(schema.root, to_json(schema.root, add_defaults(schema, tree)))
        assert ours == comparable(schema.root, theirs)
        xml = to_xml(schema.root, tree)
        assert ours == comparable(schema.root, oracle.read(xml, "XML"))
        assert to_xml(schema.root, from_xml(schema.root, parse_xml(f"<c>{xml}</c>".encode()))) == xml
        verdicts["valid"] += 1
        document = proposal
    return verdicts


@pytest.mark.parametrize("seed", [1, 2])
def test_libyang_agrees_on_every_construct(tmp_path, seed):
    oracle = Libyang(SCHEMA, tmp_path)
    verdicts = sum(
        (walk_together(SCHEMA, DOCUMENT, oracle, f"{seed}.{n}", 100) for n in range(10)), Counter()
    )
    assert verdicts["valid"] > 200
    assert set(verdicts) >= {
        *("invalid-value", "missing-element", "bad-element", "unknown-element", "data-missing"),
        *("must-violation", "data-not-unique", "instance-required", "missing-choice", "too-few-elements"),
    }


def test_libyang_agrees_on_the_modules_of_a_box(tmp_path):
    schema = box_schema()
    assert set(MODULES) <= set(schema.modules)
    oracle = Libyang(schema, tmp_path)
    verdicts = sum((walk_together(schema, BOX_DOCUMENT, oracle, n, 150) for n in range(6)), Counter())
    assert verdicts["valid"] > 100
    assert verdicts.total() - verdicts["valid"] > 100
