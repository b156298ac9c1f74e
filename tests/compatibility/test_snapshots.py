"""The code offers all that the snapshots hold; and each comparison fails on a break, and only on one."""

import types
from typing import Annotated, Literal

import pytest
import typer

from ddcos.config import load_schema
from tests.compatibility import commands, offered, python, schemas, surface, yang


@pytest.mark.parametrize("name", offered.SURFACES)
def test_nothing_recorded_is_removed_or_changed(name):
    assert surface.breaks(surface.recorded()[name], surface.as_recorded(offered.SURFACES[name]())) == []


@pytest.mark.parametrize("name", offered.SURFACES)
def test_every_addition_is_recorded(name):
    added = surface.as_recorded(offered.SURFACES[name]()).keys() - surface.recorded()[name].keys()
    assert not added, "run 'python -m tests.compatibility', so that later releases keep these too"


def _run(source):
    module = types.ModuleType("sample")
    vars(module).update(Annotated=Annotated, Literal=Literal, typer=typer)
    exec(source, vars(module))
    return module


def _yang(source, folder):
    folder.mkdir()
    (folder / "sample.yang").write_text(source)
    return yang.describe(load_schema(["sample"], search=[folder]))


def _rest(source, _):
    module = _run(f"from fastapi import *\nfrom pydantic import BaseModel, Field\napp = FastAPI()\n{source}")
    return schemas.describe_openapi(module.app.openapi())


def _document(source, _):
    module = _run(f"from pydantic import BaseModel, Field\n{source}")
    return schemas.describe_schemas({"file": module.File.model_json_schema()})


def _commands(source, _):
    app = _run(f"app = typer.Typer(add_completion=False)\napp.callback()(lambda: None)\n{source}").app
    return commands.describe(dict(commands.walk("sample", typer.main.get_command(app))))


_SAMPLES = {
    "yang": (
        _yang,
        """module sample { yang-version 1.1; namespace "urn:sample"; prefix s;
        identity kind; identity fan { base kind; }
        container box {
          leaf mtu { type uint16 { range "1280..9216"; } default 9000; units octets; }
          leaf mode { type enumeration { enum up; enum down; } }
          list port { key "name"; max-elements 8;
            leaf name { type string { length "1..63"; } } leaf lane { type uint8; mandatory true; } }
          container state { config false; leaf load { type uint8; } }
          /* more */ }
        rpc reset { input { leaf all { type boolean; } } }
        notification changed { leaf what { type identityref { base kind; } } } }""",
    ),
    "rest": (
        _rest,
        """
class Edit(BaseModel):
    mtu: int = Field(9000, ge=1280)
class Done(BaseModel):
    revision: int
@app.put("/ports")
def put_ports(edit: Edit, dry_run: bool = False) -> Done: ...
""",
    ),
    "document": (
        _document,
        """
class Hosts(BaseModel):
    speed: Literal["100g", "200g"] = "200g"
    name: str | None = Field(None, max_length=63)
class File(BaseModel):
    hosts: list[Hosts]
""",
    ),
    "commands": (
        _commands,
        """
@app.command()
def ping(source: str, count: Annotated[int, typer.Option("--count", "-c", max=100)] = 5,
         driver: Literal["netconf", "gnmi"] = "netconf"): ...
""",
    ),
    "metrics": (
        lambda page, _: offered.describe_metrics("box", page),
        '# HELP ddcos_depth Bytes held.\n# TYPE ddcos_depth gauge\nddcos_depth{port="eth1"} 1\n',
    ),
    "python": (
        lambda source, _: python.describe(_run(source)),
        """
import enum, msgspec, typing
class Cause(enum.StrEnum):
    FULL = "table-full"
class Route(msgspec.Struct):
    prefix: str
    port: int = 0
class Chip(typing.Protocol):
    async def apply(self, writes: list[Route]) -> None: ...
""",
    ),
}

# The sample, a text in it, what replaces that, and words of the break; None for a change that is allowed.
_PLANTED = [
    ("yang", "leaf mtu", "leaf size", "mtu is gone"),
    ("yang", "uint16", "uint32", "type was"),
    ("yang", "1280..9216", "1500..9216", "range was"),
    ("yang", "1280..9216", "68..9600", None),
    ("yang", "default 9000", "default 1500", "default was"),
    ("yang", "units octets", "units bits", "units was"),
    ("yang", "enum up; enum down;", "enum down; enum up;", "values was"),
    ("yang", "enum down;", "enum down; enum testing;", None),
    ("yang", 'key "name"', 'key "name lane"', "keys was"),
    ("yang", "max-elements 8", "max-elements 4", "count was"),
    ("yang", '"1..63";', '"1..32";', "length was"),
    ("yang", '"1..63";', '"1..63"; pattern "e.*";', "rules was"),
    ("yang", "/* more */", 'must "mtu > 2000";', "rules was"),
    ("yang", "leaf mode {", "leaf mode { config false;", "config was"),
    ("yang", "leaf mode {", "leaf mode { mandatory true;", "required was"),
    ("yang", "mandatory true;", "", None),
    (
        "yang",
        "/* more */",
        "container c { leaf id { type int8; mandatory true; } }",
        "c is new, and required",
    ),
    ("yang", "/* more */", 'container c { presence "on"; leaf id { type int8; mandatory true; } }', None),
    ("yang", "leaf load", "leaf heat { type int8; mandatory true; } leaf load", None),
    ("yang", "identity fan { base kind; }", "identity psu { base kind; }", "identity sample:fan is gone"),
    ("yang", "rpc reset", "rpc clear", "rpc sample:reset is gone"),
    ("yang", "input {", "input { leaf why { type string; mandatory true; }", "why is new, and required"),
    ("yang", "leaf what", "leaf which", "notification sample:changed > what is gone"),
    ("yang", "urn:sample", "urn:other", "namespace was"),
    ("rest", '"/ports"', '"/port"', "PUT /ports is gone"),
    ("rest", "dry_run: bool = False", "dry_run: bool = True", "default was"),
    ("rest", "edit: Edit,", "edit: Edit, box: str,", "query box is new, and required"),
    ("rest", "edit: Edit,", 'edit: Edit, box: str = "",', None),
    ("rest", "ge=1280", "gt=1280", "range was"),
    ("rest", "mtu: int", "mtu: float", None),
    ("rest", "mtu: int", "speed: str\n    mtu: int", "speed is new, and required"),
    ("rest", "revision: int", "revision: int | None", "gives was"),
    ("rest", "revision: int", "revision: int = 0", "always was"),
    ("rest", "revision: int", "revision: int\n    state: str", None),
    ("rest", '"/ports"', '"/ports", status_code=201', "200 application/json is gone"),
    ("document", '"100g", ', "", "values was"),
    ("document", '"100g", ', '"100g", "400g", ', None),
    ("document", "str | None", "str", "accepts was"),
    ("document", "max_length=63", "max_length=62", "length was"),
    ("document", "max_length=63", 'max_length=63, pattern="^a"', "rules was"),
    ("document", "Hosts", "Servers", None),
    ("commands", "def ping", "def pong", "sample ping is gone"),
    ("commands", ', "-c"', "", "-c is gone"),
    ("commands", '"-c"', '"-c", "-n"', None),
    ("commands", "= 5", "= 4", "default was"),
    ("commands", "max=100", "max=99", "range was"),
    ("commands", "source: str", "source: int", "type was"),
    ("commands", "source: str", "source: str, target: str", "argument 2 is new, and required"),
    ("commands", "source: str", "source: str, fast: bool = False", None),
    ("commands", ', "gnmi"', "", "values was"),
    ("metrics", "ddcos_depth", "ddcos_deep", "ddcos_depth is gone"),
    ("metrics", "gauge", "untyped", "type was"),
    ("metrics", "Bytes", "Cells", "meaning was"),
    ("metrics", "port=", "name=", "has was"),
    ("metrics", "port=", 'class="3",port=', None),
    ("python", '"table-full"', '"full"', "values was"),
    ("python", "prefix: str", "vrf: str\n    prefix: str", "prefix: place was"),
    ("python", "port: int = 0", "port: int = 0\n    via: str = ''", None),
    ("python", "port: int", "port: str", "type was"),
    ("python", "async def", "def", "async was"),
    ("python", "    async def", "    def reset(self): ...\n    async def", ".reset is new, and required"),
]


@pytest.mark.parametrize(("sample", "old", "new", "words"), _PLANTED)
def test_a_planted_change_is_a_break_or_an_addition(sample, old, new, words, tmp_path):
    describe, source = _SAMPLES[sample]
    assert old in source
    before = surface.as_recorded(describe(source, tmp_path / "before"))
    after = surface.as_recorded(describe(source.replace(old, new), tmp_path / "after"))
    found = surface.breaks(before, after)
    assert any(words in each for each in found) if words else found == [], found


def test_recording_takes_additions_and_writes_nothing_on_a_break(tmp_path):
    first = {"a": {("x",): {"type": "int"}}, "b": {("y",): {}}}
    more = first | {"a": first["a"] | {("x", "z"): {"default": 1}}}
    assert surface.record(first, tmp_path) == surface.record(more, tmp_path) == []
    assert surface.record({"a": first["a"], "b": {("y",): {}, ("w",): {}}}, tmp_path) == ["a: x > z is gone"]
    assert surface.record({"a": more["a"]}, tmp_path) == ["b: y is gone"]
    assert surface.recorded(tmp_path) == more


def test_a_break_is_recorded_only_if_the_newest_release_announces_it(tmp_path):
    changelog = (
        "# Log\n\n## 2\n\n### Breaking changes\n\n`--x` is gone.\n\n### New\n\n`--y`\n\n## 1\n\n`--z`\n"
    )
    accepted, flags = surface.announced(changelog), {("c",): {}} | {("c", f"--{n}"): {} for n in "xyz"}
    assert surface.record({"a": flags}, tmp_path) == []
    assert surface.record({"a": {("c",): {}}}, tmp_path, accepted) == [
        "a: c > --y is gone",
        "a: c > --z is gone",
    ]
    del flags["c", "--x"]
    assert surface.record({"a": flags}, tmp_path, accepted) == [] and surface.recorded(tmp_path) == {
        "a": flags
    }
