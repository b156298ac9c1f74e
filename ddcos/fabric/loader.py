"""From an intent's file or bytes to a planned `Fabric`. Every error gives file, line and a way out."""

import re
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ddcos.base.wording import quoted, suggest
from ddcos.documents.problems import KeyPath, Malformed, at, dotted
from ddcos.documents.reader import ParsedDocument
from ddcos.fabric.intent.entries import validated
from ddcos.fabric.intent.model import Intent
from ddcos.fabric.intent.section import Section
from ddcos.fabric.plan.planner import Fabric
from ddcos.platform.catalogue import builtin_platforms, parse_platform, user_platforms

MAX_REPORTED = 10

_EXPECTED = {
    "int": "a whole number, without a unit",
    "float": "a number such as 30 or 0.5, without a unit",
    "finite": "a number",
    "bool": "true or false",
    "string": "text (in quotes if it has brackets or ': ')",
    "tuple": "a list, each entry starting with '- '",
}
_BOUNDS = {"gt": "more than", "ge": "at least", "le": "at most"}


def load_fabric(path: Path | str) -> Fabric:
    return _plan(ParsedDocument.read(path))


def parse_fabric(data: bytes | str, name: str = "intent", like: Fabric | None = None) -> Fabric:
    """`name` stands for the file in errors."""
    return _plan(ParsedDocument(data, name), like)


def replan(value: object, like: Fabric | None) -> Fabric:
    """The same as `Fabric(parse_intent(value))`, and the quicker the less it differs from `like`."""
    return Fabric(_validate(value, None, like.intent if like else None), like)


def parse_intent(value: object) -> Intent:
    """From JSON values, such as an edited `Intent.document()`. Errors have a path but no line."""
    return _validate(value, None)


def _plan(document: ParsedDocument, like: Fabric | None = None) -> Fabric:
    with document.locating():
        fabric = Fabric(_with_user_platforms(_validate(document.value, document)), like)
        fabric.check_new()
        return fabric


def _with_user_platforms(intent: Intent) -> Intent:
    """Copies platforms from the user's folders into the intent, so that it means the same anywhere."""
    topology = intent.topology
    names = {boxes.platform for boxes in (topology.ncp, topology.ncf, topology.spine) if boxes}
    names -= {*builtin_platforms(), *(platform.name for platform in intent.platforms)}
    if not names:
        return intent
    found = [platform for name, platform in user_platforms().items() if name in names]
    return intent.model_copy(update={"platforms": (*intent.platforms, *found)})


def _validate(value: object, document: ParsedDocument | None, like: Intent | None = None) -> Intent:
    if isinstance(value, dict):
        value = {key: each for key, each in value.items() if key != "$schema"}
        if isinstance(value.get("platforms"), list):
            value["platforms"] = [_platform(*each) for each in enumerate(value["platforms"])]
    try:
        return validated(value, like) if isinstance(value, dict) else Intent.model_validate(value)
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
    # A misspelt key is also a missing one, and a list whose entries are all wrong is also too short.
    causes = [error for error in errors if error["type"] not in ("missing", "too_short")] or errors
    first, *others = (Malformed(_reason(error), error["loc"]) for error in causes[:MAX_REPORTED])
    for other in others:
        if document:
            other.file, other.line = document.name, document.line(other.path)
        first.reason += f"\n{other}"
    if len(causes) > MAX_REPORTED:
        first.reason += f"\nand {len(causes) - MAX_REPORTED:,} more"
    raise first


def _platform(position: int, value: object) -> object:
    with at("platforms", position):
        return parse_platform(value)


def _reason(error: ErrorDetails) -> str:
    kind, path, given, context = error["type"], error["loc"], error["input"], error.get("ctx", {})
    shown = "a mapping" if isinstance(given, dict) else "a list" if isinstance(given, list) else quoted(given)
    if kind == "extra_forbidden":
        return f"unknown key; {_where_it_belongs(str(path[-1]), path[:-1])}"
    if kind in ("missing", "too_short"):
        return f"a value is required; add '{path[-1]}: ...'"
    if kind == "value_error":
        return str(context["error"])
    if kind == "literal_error":
        return f"{shown} is not known; {suggest(str(given), re.findall(r'[a-z-]{3,}', context['expected']))}"
    if kind == "model_type":
        return f"found {shown}; write 'key: value' pairs with the keys {', '.join(_keys(_section(path)))}"
    if kind == "too_long":
        return f"too many; list at most {context['max_length']}"
    if kind == "string_too_long":
        return f"too long; use at most {context['max_length']} characters"
    for bound, words in _BOUNDS.items():
        if bound in context:
            return f"{shown} is out of range; use {words} {context[bound]:.15g}"
    expected = _EXPECTED.get(kind.partition("_")[0])
    return f"found {shown}; write {expected}" if expected else error["msg"]


def _where_it_belongs(key: str, parent: KeyPath) -> str:
    homes = [path for path, section in _sections(Intent, ()) if key in _keys(section)]
    here = _keys(_section(parent))
    if homes and not {f"{key}s", key.removesuffix("s")}.intersection(here):
        return f"it belongs under {' or '.join(dotted(path) or 'the top level' for path in homes)}"
    return suggest(key.replace("_", "-"), here)


def _keys(section: type[Section]) -> list[str]:
    return [field.alias or name for name, field in section.model_fields.items()]


def _section(path: KeyPath) -> type[Section]:
    return dict(_sections(Intent, ())).get(tuple(key for key in path if isinstance(key, str)), Intent)


def _sections(section: type[Section], path: KeyPath) -> list[tuple[KeyPath, type[Section]]]:
    found = [(path, section)]
    for name, field in section.model_fields.items():
        candidates: tuple[Any, ...] = (field.annotation, *get_args(field.annotation))
        for inner in candidates:
            if isinstance(inner, type) and issubclass(inner, Section):
                found += _sections(inner, (*path, field.alias or name))
    return found
