"""Reads the edges of a Graphviz file, such as PTM's `topology.dot`."""

import re
from collections.abc import Iterator

from ddcos.base.errors import BadInput
from ddcos.sheets import Row

_SKIPPED = r"\s+|//[^\n]*|\#[^\n]*|/\*.*?\*/"
_START = re.compile(rf"(?>{_SKIPPED})*+(?:strict\s+)?(?:di)?graph\b[^{{,;]*\{{", re.DOTALL | re.IGNORECASE)
_TOKEN = re.compile(
    rf"""(?P<skipped>{_SKIPPED})
    |["“](?P<quoted>(?>[^"”\\\n]|\\.)*+)["”]
    |(?P<edge>--|->)
    |(?P<bare>(?>[\w.]|-(?![->])|/(?![/*]))++)
    |(?P<sign>[\[\]{{}}:;,=])
    |(?P<other>.)""",
    re.DOTALL | re.VERBOSE,
)


def is_dot(text: str) -> bool:
    return bool(_START.match(text))


def read_edges(text: str, name: str) -> Iterator[Row]:
    """Each edge as a row with the cells `a_box`, `a_port`, `b_box` and `b_port`."""
    node: list[str] = []
    left: list[str] = []
    continues, depth, node_line = False, 0, 1
    for line, kind, value in _tokens(text, name):
        if kind == "name" and (continues or not node):
            node, continues, node_line = [*node, value], False, line
            continue
        if kind == ":" and node and not continues:
            continues = True
            continue
        if continues or kind == ":" or (not node and (left or kind == "edge")):
            raise BadInput(f'{name}:{line}: an edge is incomplete; write "BOX":"PORT" -- "BOX":"PORT"')
        if left:
            cells = zip(("a_box", "a_port", "b_box", "b_port"), (*_end(left), *_end(node)), strict=True)
            yield Row(f"{name}:{node_line}", dict(cells))
        left, node, node_line = node if kind == "edge" else [], [value] if kind == "name" else [], line
        depth += (kind == "{") - (kind == "}")
    if depth:
        raise BadInput(f"{name}: the braces do not pair up, so the file may be cut short; export it again")


def _end(node: list[str]) -> tuple[str, str]:
    device, _, port = node[0].partition(":") if len(node) == 1 else (node[0], "", node[1])
    return device.strip(), port.strip()


def _tokens(text: str, name: str) -> Iterator[tuple[int, str, str]]:
    """Line, kind and text. Attribute lists are left out."""
    line, in_attributes = 1, False
    for match in _TOKEN.finditer(text):
        kind = match.lastgroup or "other"
        value = match[kind]
        if kind == "sign" and value in "[]":
            in_attributes = value == "["
        elif kind == "skipped" or in_attributes:
            pass
        elif kind == "other":
            raise BadInput(f"{name}:{line}: {value!r} cannot stand here; put each name in quotation marks")
        elif kind in ("quoted", "bare"):
            yield line, "name", re.sub(r'\\(["\\])', r"\1", value)
        else:
            yield line, value if kind == "sign" else kind, value
        line += value.count("\n")
