"""The reference tables name exactly what the code offers. The intent's keys are checked beside its loader."""

import re

from ddcos.models import MODULES
from tests.compatibility.offered import SURFACES
from tests.manual import command_page
from tests.manual.pages import DOCS, rows, section, spans

_METHODS = ("GET", "PUT", "POST", "PATCH", "DELETE")


def offered(name, depth=1):
    return {path[-1] for path in SURFACES[name]() if len(path) == depth}


def first_column(text):
    return [span for row in rows(text) for span in spans(row[0])]


def expand(name):
    """`a_{b,c}` stands for `a_b` and `a_c`."""
    if braces := re.fullmatch(r"(.*?)\{(.*?)\}(.*)", name):
        return [each for part in braces[2].split(",") for each in expand(braces[1] + part + braces[3])]
    return [name]


def test_the_command_page_is_current():
    assert command_page.PAGE.read_text() == command_page.render(), "run: python -m tests.manual.command_page"


def test_the_routes_are_those_of_the_api():
    listed, methods = set(), []
    for span in first_column(section("rest.md", "Routes")):
        method, _, url = span.partition(" ")
        methods.append(method)
        if url:  # "`GET` and `PUT boxes`" is two routes
            listed |= {f"{each} {re.sub('[A-Z][A-Z:]+', '*', url)}" for each in methods}
            methods = []
    routes = [route.replace(" /api/v1/", " ") for route in offered("rest") if " /api/v1/" in route]
    served = {re.sub(r"\{.*?\}|(?<=show/).*", "*", route) for route in routes if route.startswith(_METHODS)}
    assert listed == served


def test_the_views_are_those_of_the_api():
    views = {route.rpartition("/")[2] for route in offered("rest") if "/show/" in route}
    assert set(first_column(section("monitoring.md", "Views").split("###")[0])) == views


def test_the_metrics_and_the_labels_of_a_box_are_those_that_are_served():
    text, surface = section("monitoring.md", "Metrics"), SURFACES["metrics"]()
    assert {f"ddcos_{name}" for span in first_column(text) for name in expand(span)} == offered("metrics", 2)
    for names, labels in rows(text.partition("The controller's")[0]):
        metrics = [f"ddcos_{name}" for span in spans(names) for name in expand(span)]
        served = {label for metric in metrics for label in surface["box", metric]["has"] or ()}
        assert set(spans(labels.partition(" (")[0])) == served, names


def test_the_alarms_are_those_that_can_be_raised():
    assert set(first_column(section("monitoring.md", "Alarms"))) == offered("alarms")


def test_the_alerts_are_those_of_the_rules():
    rules = (DOCS.parent / "deploy" / "prometheus" / "alerts.yml").read_text()
    assert set(first_column(section("monitoring.md", "Prometheus"))) == set(
        re.findall(r"alert: (\w+)", rules)
    )


def test_the_models_page_names_our_modules_and_their_roots_rpcs_and_notifications():
    text = (DOCS / "models.md").read_text().partition("\n## ")[0]
    named = {span for span in spans(text) if span.startswith(("ddcos-", "/"))}
    ours = {name for name in MODULES if name.startswith("ddcos-")}
    for top in offered("yang"):
        kind, _, name = top.rpartition(" ")
        if name.startswith("ddcos-") and kind in ("", "rpc", "notification"):
            ours.add(name if kind else f"/{name.partition(':')[2]}")
    assert ours == named - {"/hardware", "/system-state", "/interfaces-state"}
