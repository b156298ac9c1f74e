"""A request's <filter>, of either type, applied to a datastore's data or to a notification."""

from dataclasses import dataclass, replace
from typing import Protocol

from lxml.etree import _Element as Element

from ddcos.base.wording import quoted
from ddcos.config import Path, Schema, Tree, xpath_filter, xpath_matches, xpath_paths
from ddcos.netconf.limits import NetconfLimits
from ddcos.netconf.messages import protocol_error
from ddcos.netconf.names import BASE, NOTIFICATION
from ddcos.netconf.subtree import SubtreeFilter


class Filter(Protocol):
    def paths(self) -> list[Path] | None:
        """What must be read to apply the filter; None for everything."""

    def apply(self, tree: Tree) -> Tree: ...


@dataclass(frozen=True, slots=True)
class _XPathOnData:
    schema: Schema
    expression: str
    prefixes: dict[str | None, str]

    def paths(self) -> list[Path] | None:
        return xpath_paths(self.schema, self.expression, self.prefixes)

    def apply(self, tree: Tree) -> Tree:
        return xpath_filter(self.schema, tree, self.expression, self.prefixes)


@dataclass(frozen=True, slots=True)
class _XPathOnEvents(_XPathOnData):
    max_steps: int

    def apply(self, tree: Tree) -> Tree:
        ((name, data),) = tree.items()
        passes = xpath_matches(self.schema, self.expression, self.prefixes, name, data, self.max_steps)
        return tree if passes else {}


def data_filter(schema: Schema, element: Element, limits: NetconfLimits) -> Filter:
    if (expression := _expression(element)) is not None:
        return _XPathOnData(schema, expression, dict(element.nsmap))
    return SubtreeFilter(element, schema.root, schema.root.children, limits)


def event_filter(schema: Schema, element: Element, limits: NetconfLimits) -> Filter:
    """Its trees have one member: the notification, as `module:name`."""
    if (expression := _expression(element)) is not None:
        selection = _XPathOnEvents(schema, expression, dict(element.nsmap), limits.event_filter_steps)
        selection.paths()  # a syntax error belongs in the reply, not at the first event
        return selection
    return SubtreeFilter(
        element, schema.root, schema.notifications, replace(limits, filter_steps=limits.event_filter_steps)
    )


def _attribute(element: Element, name: str) -> str | None:
    spellings = (name, f"{{{BASE}}}{name}", f"{{{NOTIFICATION}}}{name}")
    return next((value for key in spellings if (value := element.get(key)) is not None), None)


def _expression(element: Element) -> str | None:
    """The XPath expression, or None for a subtree filter."""
    kind = _attribute(element, "type") or "subtree"
    if kind == "subtree":
        return None
    if kind != "xpath":
        message = f"a filter's type must be subtree or xpath, not {quoted(kind)}"
        raise protocol_error("bad-attribute", message, bad_attribute="type", bad_element="filter")
    expression = _attribute(element, "select")
    if expression is None:
        message = "an XPath filter needs a select attribute"
        raise protocol_error("missing-attribute", message, bad_attribute="select", bad_element="filter")
    return expression
