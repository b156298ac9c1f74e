import pytest

from ddcos.config import DataError, from_json, load_schema, to_json, validate
from ddcos.config.schema import kept
from ddcos.models import MODULES


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "FILE", tmp_path / "schema")
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    return []


def schema_for(recipe, compiles):
    return kept.kept_schema(recipe, lambda: compiles.append(recipe) or load_schema(MODULES, MODULES))


def test_second_start_compiles_nothing_and_has_the_same_nodes(compiles):
    first, second = schema_for("a", compiles), schema_for("a", compiles)
    assert compiles == ["a"] and first is not second
    assert list(map(repr, first.root.walk())) == list(map(repr, second.root.walk()))
    assert (first.modules, first.content_id) == (second.modules, second.content_id)


def test_kept_schema_still_judges_data(compiles):
    schema_for("a", compiles)
    schema = schema_for("a", compiles)
    tenants = {"ddcos-tenant:tenants": {"tenant": [{"name": "red", "uses": ["red"]}]}}
    tree = from_json(schema.root, tenants)
    assert to_json(schema.root, tree) == tenants
    with pytest.raises(DataError, match="cannot use itself"):
        validate(schema, tree)


def test_other_modules_are_compiled_afresh(compiles):
    for recipe in "ab":
        schema_for(recipe, compiles)
    assert compiles == ["a", "b"]


def test_edited_module_is_compiled_afresh(compiles, tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "_PACKAGE", tmp_path)
    (tmp_path / "yang").mkdir()
    for text in ("old", "new"):
        (tmp_path / "yang/ours.yang").write_text(text)
        schema_for("a", compiles)
    assert len(compiles) == 2


def test_damaged_file_is_compiled_afresh(compiles):
    schema_for("a", compiles)
    kept.FILE.write_bytes(kept.FILE.read_bytes()[:-100])
    schema_for("a", compiles)
    assert len(compiles) == 2


def test_folder_that_cannot_be_written_is_no_error(compiles, tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "FILE", tmp_path / "missing/schema")
    assert schema_for("a", compiles).modules
