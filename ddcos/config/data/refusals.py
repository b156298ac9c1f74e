"""Errors that name a place in a tree, worded alike by every codec and check."""

import difflib

from ddcos.base.wording import quoted
from ddcos.config.data.errors import DataError
from ddcos.config.data.paths import format_path
from ddcos.config.data.tree import Path
from ddcos.config.schema.nodes import Node


def refusal(
    node: Node, path: Path, tag: str, message: str, app_tag: str | None = None, **info: str
) -> DataError:
    """An error at `path`; `node` is any node of its schema."""
    details = {name.replace("_", "-"): value for name, value in info.items()}
    error = DataError(tag, message, path=path, app_tag=app_tag, info=details)
    error.where = format_path(node.schema, path)
    return error


def unknown_member(parent: Node, path: Path, name: str) -> DataError:
    bare = name.rpartition(":")[2][:200]
    by_name = {child.name: child for child in parent.children.values()}
    close = [by_name[match] for match in difflib.get_close_matches(bare, by_name, n=1)]
    hint = f"; did you mean {close[0].name} in {close[0].module} ({close[0].namespace})?" if close else ""
    message = f"the schema has no {quoted(name)} here{hint}"
    return refusal(parent, path, "unknown-element", message, bad_element=bare)


def bad_value(node: Node, path: Path, error: ValueError) -> DataError:
    message = f"the value is not valid: {getattr(error, 'reason', '')}" if node.deny_read else str(error)
    return refusal(node, path, "invalid-value", message, getattr(error, "app_tag", None))


def repeated(node: Node, path: Path) -> DataError:
    return refusal(node, path, "bad-element", "it is given twice; give it once", bad_element=node.name)


def not_configuration(node: Node, path: Path) -> DataError:
    message = f"{node.name} is state, which cannot be configured"
    return refusal(node, path, "invalid-value", message, bad_element=node.name)


def missing_key(leaf: Node, path: Path) -> DataError:
    return refusal(
        leaf, path, "missing-element", f"the entry needs its key {leaf.name}", bad_element=leaf.name
    )


def repeated_value(leaf_list: Node, path: Path) -> DataError:
    return refusal(leaf_list, path, "bad-element", "a value is given twice", bad_element=leaf_list.name)
