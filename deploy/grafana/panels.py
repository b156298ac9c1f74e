"""The three kinds of panel that the dashboards are made of, and the frame around them."""

import json
from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as look
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = stat.Panel | table.Panel | timeseries.Panel

_SOURCE = look.DataSourceRef("prometheus", "${datasource}")
_GRID_WIDTH = 24
_BOX_PAGE = "/d/ddcos-box?var-box=${__value.raw}&${datasource:queryparam}&${__url_time_range}"


def _query(expr: str, index: int = 0) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(_SOURCE).expr(expr).ref_id(chr(ord("A") + index))


def figure(title: str, about: str, expr: str, unit: str = "none", **steps: float | None) -> stat.Panel:
    """One number. `steps` are colours in rising order, each with the value that it starts at."""
    thresholds = [model.Threshold(start, colour) for colour, start in (steps or {"text": None}).items()]
    return (
        stat.Panel()
        .title(title)
        .description(about)
        .with_target(_query(expr).instant())
        .unit(unit)
        .no_value("unknown")
        .graph_mode(look.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(thresholds))
        .height(4)
    )


def graph(title: str, about: str, unit: str, lines: Mapping[str, str]) -> timeseries.Panel:
    """`lines` gives the query of each legend."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(look.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(look.TooltipDisplayMode.MULTI).sort(look.SortOrder.DESCENDING)
    queries = (_query(expr, n).range().legend_format(name) for n, (name, expr) in enumerate(lines.items()))
    return (
        timeseries.Panel()
        .title(title)
        .description(about)
        .targets([*queries])
        .unit(unit)
        .no_value("None")
        .axis_soft_min(0)
        .legend(legend.placement(look.LegendPlacement.BOTTOM))
        .tooltip(tooltip)
        .height(8)
    )


def listing(title: str, about: str, expr: str, value: str = "", unit: str = "none") -> table.Panel:
    """A row for each series, with a column named `value` if one is given. A box links to its dashboard."""
    columns = {"excludeByName": {"Time": True, "Value": not value}, "renameByName": {"Value": value}}
    link = model.DynamicConfigValue("links", [{"title": "Open this box", "url": _BOX_PAGE}])
    return (
        table.Panel()
        .title(title)
        .description(about)
        .with_target(_query(expr).instant().format(PromQueryFormat.TABLE))
        .with_transformation(model.DataTransformerConfig("organize", options=columns))
        .override_by_name("hostname", [link])
        .override_by_name(value or "Value", [model.DynamicConfigValue("unit", unit)])
        .no_value("None")
        .cell_options(look.TableAutoCellOptions())
        .height(8)
    )


def variable(name: str, query: str, several: bool) -> dashboard.QueryVariable:
    chosen = (
        dashboard.QueryVariable(name)
        .datasource(_SOURCE)
        .query(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_ASC)
    )
    if several:
        # `.*` also matches the spines, which are in no pod.
        chosen.multi(True).include_all(True).all_value(".*").current(
            model.VariableOption(True, "All", "$__all")
        )
    return chosen


def page(
    name: str, title: str, question: str, rows: Sequence[Sequence[Panel]], *variables: dashboard.QueryVariable
) -> str:
    """A dashboard's JSON. The panels of a row share its width equally."""
    others = dashboard.DashboardLink("ddcos").type(model.DashboardLinkType.DASHBOARDS).tags(["ddcos"])
    built = (
        dashboard.Dashboard(f"ddcos: {title}")
        .uid(f"ddcos-{name}")
        .description(question)
        .tags(["ddcos"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.keep_time(True).include_vars(True))
        .variables([dashboard.DatasourceVariable("datasource").type("prometheus"), *variables])
    )
    sized = (panel.span(_GRID_WIDTH // len(row)) for row in rows for panel in row)
    for number, panel in enumerate(sized, 1):
        built.with_panel(panel.id(number).datasource(_SOURCE))
    document = json.loads(JSONEncoder().encode(built.build()))
    # The SDK adds defaults that Grafana's schema does not have, and hides the links in a menu.
    for each in document["templating"]["list"]:
        del each["auto"], each["auto_count"], each["auto_min"]
    for each in document["panels"]:
        each["options"].pop("footer", None)
    del document["links"][0]["placement"]
    return json.dumps(document, indent=1, sort_keys=True) + "\n"
