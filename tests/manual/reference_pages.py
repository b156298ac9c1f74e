"""Writes what stands between `<!-- name -->` and `<!-- end -->` in docs/reference.

Routes, metrics and modules come from the compatibility snapshots, which other tests hold equal to the code.
"""

import json
import re
from collections import defaultdict

import yaml

from ddcos.fabric.intent.model import Intent
from tests.compatibility.surface import recorded
from tests.manual.pages import DOCS
from tests.support import REPO

PAGES = [DOCS / "reference" / f"{name}.md" for name in ("intent", "metrics", "models", "rest")]
_METHODS = ("GET", "PUT", "POST", "PATCH", "DELETE")


def intent_keys():
    schema = Intent.model_json_schema()
    return _keys(schema, schema["$defs"], depth=0)


def _keys(section, sections, depth):
    for key, about in section["properties"].items():
        forms = about.get("anyOf", [about])
        inner = next(filter(None, (form.get("items", form).get("$ref") for form in forms)), None)
        inner = inner and sections[inner.rpartition("/")[2]]
        listed = inner and any("items" in form for form in forms)
        default = "required" if key in section.get("required", ()) else _default(about.get("default"))
        choices = ", ".join(f"`{choice}`" for form in forms for choice in form.get("enum", ()))
        text = [
            choices and f"One of {choices}.",
            about.get("description") or (inner or {}).get("description"),
        ]
        name = f"`{key}{'[]' if listed else ''}`{f' ({default})' if default else ''}"
        yield f"{'  ' * depth}- {name}{':' if any(text) else ''} {' '.join(filter(None, text))}".rstrip()
        if inner:
            yield from _keys(inner, sections, depth + 1)


def _default(value):
    if value is None or isinstance(value, list | dict):
        return None
    return f"`{value}`" if isinstance(value, str) else json.dumps(value).removesuffix(".0")


def _metrics(source):
    by_labels = defaultdict(list)
    for (origin, *name), facts in recorded()["metrics"].items():
        if origin == source and name:
            by_labels[tuple(facts.get("has", ()))].append(name[0].removeprefix("ddcos_"))
    yield from ("| Metrics | Labels |", "|---|---|")
    for labels, names in by_labels.items():
        yield f"| {_spans(names)} | {_spans(labels)} |"


def _spans(names):
    return ", ".join(f"`{name}`" for name in names)


def box_metrics():
    return _metrics("box")


def controller_metrics():
    return _metrics("controller")


def alerts():
    groups = yaml.safe_load((REPO / "deploy" / "prometheus" / "alerts.yml").read_text())["groups"]
    by_severity = defaultdict(list)
    for rule in (rule for group in groups for rule in group["rules"]):
        by_severity[rule["labels"]["severity"]].append(rule["alert"])
    yield from ("| Severity | Alerts |", "|---|---|")
    for severity, names in by_severity.items():
        yield f"| {severity} | {_spans(names)} |"


def routes():
    methods = defaultdict(list)
    for top, *below in recorded()["rest"]:
        method, found, route = top.partition(" /api/v1/")
        if found and method in _METHODS and not below:
            methods[route].append(method)
    yield "```text"
    width = max(map(len, methods))
    for route, each in sorted(methods.items()):
        yield f"{route:{width}}  {' '.join(sorted(each, key=_METHODS.index))}"
    yield "```"


def modules():
    offers = defaultdict(lambda: {"": [], "rpc": [], "notification": []})
    for top, *below in recorded()["yang"]:
        kind, _, name = top.rpartition(" ")
        module, _, node = name.partition(":")
        if module.startswith("ddcos-") and kind in ("", "rpc", "notification") and not below:
            offers[module][kind].append(node if kind else f"/{node}")
    yield from ("| Module | Roots | RPCs | Notifications |", "|---|---|---|---|")
    for module, kinds in sorted(offers.items()):
        yield f"| `{module}` | {' | '.join(map(_spans, kinds.values()))} |"


_PARTS = {
    part.__name__: part for part in (intent_keys, box_metrics, controller_metrics, alerts, routes, modules)
}


def render(page):
    def filled(place):
        return "\n".join([f"<!-- {place[1]} -->", "", *_PARTS[place[1]](), "", "<!-- end -->"])

    return re.sub(r"<!-- (\w+) -->.*?<!-- end -->", filled, page.read_text(), flags=re.DOTALL)
