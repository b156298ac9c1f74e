"""The only doors through which XML and JSON from outside come in, and their limits."""

import json
import re
from decimal import Decimal
from typing import Any, NoReturn

from lxml import etree

from ddcos.base.wording import quoted
from ddcos.config.data.errors import DataError

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 64
MAX_TAGS = 2_000_000
MAX_JSON_ITEMS = 1_000_000

_HOLDERS = (dict, list)

Element = etree._Element

_BEFORE_ROOT = re.compile(rb"(?>\s++|<\?.*?\?>|<!--.*?-->)*+", re.DOTALL)
_TOO_DEEP = etree.XPath("boolean(" + "/*" * (MAX_DEPTH + 1) + ")")


def _too_big(what: str) -> DataError:
    return DataError("too-big", f"the message {what}; send it in smaller parts", type="rpc")


def _too_deep() -> DataError:
    return _too_big(f"nests more than {MAX_DEPTH} deep")


def _malformed(reason: str) -> DataError:
    return DataError("malformed-message", reason, type="rpc")


def parse_xml(data: bytes, max_bytes: int = MAX_BYTES) -> Element:
    """The root element of a UTF-8 document that has no DTD, and so no entities of its own."""
    if len(data) > max_bytes:
        raise _too_big(f"has more than {max_bytes:,} bytes")
    if data.count(b"<") > MAX_TAGS:
        raise _too_big(f"has more than {MAX_TAGS:,} tags")
    data = data.removeprefix(b"\xef\xbb\xbf").lstrip()
    prolog = _BEFORE_ROOT.match(data)
    if prolog and data.startswith(b"<!", prolog.end()) and not data.startswith(b"<!--", prolog.end()):
        raise _malformed("a DTD or entity declaration is not allowed (RFC 6241 §3.2); remove it")
    # The encoding is fixed (RFC 6241 §3), so that the check above has read what the parser reads.
    parser = etree.XMLParser(
        encoding="utf-8", resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
    )
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        if "depth" in str(error).lower():
            raise _too_deep() from None
        reason = "".join(filter(str.isprintable, str(error.msg)[:200]))
        raise _malformed(f"the XML is not well-formed: {reason}") from None
    if _TOO_DEEP(root):
        raise _too_deep()
    return root


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen = set()
        for name, _ in pairs:
            if name in seen:
                raise ValueError(f"the member {quoted(name)} appears twice")
            seen.add(name)
    return members


def _constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def parse_json(data: bytes | str, max_bytes: int = MAX_BYTES) -> Any:
    """A JSON value, with fractions as Decimal so that none is rounded."""
    if len(data) > max_bytes:
        raise _too_big(f"has more than {max_bytes:,} bytes")
    try:
        text = data if isinstance(data, str) else data.decode("utf-8-sig")
        # The parser lets no other thread run during an array of scalars, so that is bounded beforehand.
        if text.count(",") + text.count("[") > MAX_JSON_ITEMS:
            raise _too_big(f"has more than {MAX_JSON_ITEMS:,} items")
        value = json.loads(text, object_pairs_hook=_object, parse_float=Decimal, parse_constant=_constant)
    except RecursionError:
        raise _too_deep() from None
    except (ValueError, ArithmeticError) as error:
        raise _malformed(f"the JSON is not well-formed: {error}") from None
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        holders = [item for item in level if type(item) in _HOLDERS]
        level = [inner for item in holders for inner in (item.values() if type(item) is dict else item)]
        if not level:
            return value
    raise _too_deep()
