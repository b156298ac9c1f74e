import subprocess
import sys

import pytest

from ddcos.config import SchemaError, load_schema
from tests.ddcos.config.samples import FEATURES, SCHEMA, YANG, path


def test_a_schema_is_compiled_once():
    assert load_schema(["rich-extra", "rich"], FEATURES, [YANG]) is SCHEMA


def test_importing_the_layer_does_not_import_pyang():
    code = "import sys, ddcos.config; sys.exit('pyang' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_modules_are_described_for_the_yang_library():
    rich = SCHEMA.modules["rich"]
    assert (rich.revision, rich.features, rich.deviations) == ("2025-01-01", ("on",), ("rich-extra",))
    assert rich.source == (YANG / "rich.yang").read_text()
    assert [part.name for part in rich.submodules] == ["rich-parts"]
    assert rich.implemented and not SCHEMA.modules["ietf-inet-types"].implemented


def test_features_and_deviations_shape_the_tree():
    members = SCHEMA.node(path("/types")).children
    assert "present" in members and "absent" not in members and "dropped" not in members
    assert members["secret"].deny_read and not members["text"].deny_read
    assert "ietf-netconf-acm:nacm" not in SCHEMA.root.children


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("container c { action go; }", "action go: not supported"),
        ("container c { notification n; }", "notification n: not supported"),
        ("anydata a;", "anydata a: not supported"),
        ('leaf a { type string; must "$x"; }', "$x"),
        ("leaf a { type nothing; }", "nothing"),
        ('feature f; leaf a { if-feature f; type int8; } leaf b { type leafref { path "/a"; } }', "no leaf"),
    ],
)
def test_what_cannot_be_enforced_fails_at_load_with_its_line(tmp_path, body, complaint):
    (tmp_path / "m.yang").write_text(f'module m {{ yang-version 1.1; namespace "urn:m"; prefix m;\n{body} }}')
    with pytest.raises(SchemaError) as caught:
        load_schema(["m"], search=[tmp_path])
    assert "m.yang:2" in str(caught.value) and complaint in str(caught.value)


def test_an_unknown_module_or_feature_is_named():
    with pytest.raises(SchemaError, match="no YANG module poor"):
        load_schema(["poor"])
    with pytest.raises(SchemaError, match="no feature of"):
        load_schema(["rich"], {"rich": ["of"]}, [YANG])
