"""Rules on the text of values: XSD patterns, and the canonical forms that RFC 6991's typedefs describe."""

import re
import socket
from collections.abc import Callable
from functools import lru_cache, partial

from lxml import etree

_XSD = "{http://www.w3.org/2001/XMLSchema}"
_PLAIN = re.compile(r"(?>[(|]|(?>[0-9a-z/:)]|\\\.|\[(?>[0-9a-z](?>-[0-9a-z])?)++\])(?>\?|\{[0-9]\})?)*+")
"""Letters, digits, ranges and choices. With no open repeat, a text cannot make it backtrack for long."""


class PatternTooCostly(ValueError):
    """libxml2 gave up backtracking."""


@lru_cache(maxsize=512)
def _validator(pattern: str) -> etree.XMLSchema:
    root = etree.Element(_XSD + "schema", nsmap={"xs": _XSD[1:-1]})
    simple = etree.SubElement(etree.SubElement(root, _XSD + "element", name="a"), _XSD + "simpleType")
    restriction = etree.SubElement(simple, _XSD + "restriction", base="xs:string")
    etree.SubElement(restriction, _XSD + "pattern", value=pattern)
    try:
        return etree.XMLSchema(root)
    except etree.XMLSchemaParseError:
        raise ValueError("the pattern is not an XSD regular expression") from None


@lru_cache(maxsize=512)
def matcher(pattern: str) -> Callable[[str], object]:
    """For a module's pattern, never a client's. `re` is five times as quick, where it means the same."""
    return re.compile(pattern).fullmatch if _PLAIN.fullmatch(pattern) else partial(matches, pattern)


def matches(pattern: str, text: str) -> bool:
    """YANG's patterns are XSD's (RFC 7950 §9.4.5), which libxml2 implements and `re` does not."""
    element = etree.Element("a")
    element.text = text
    try:
        return _validator(pattern).validate(element)
    except etree.LxmlError:
        raise PatternTooCostly("it takes too long to match against the pattern") from None


def _packed(family: int, address: str) -> bytes:
    try:
        return socket.inet_pton(family, address)
    except OSError:
        raise ValueError("it is not an IP address") from None


def _ipv6_address(text: str) -> str:
    address, percent, zone = text.partition("%")
    return socket.inet_ntop(socket.AF_INET6, _packed(socket.AF_INET6, address)) + percent + zone


def _prefix(family: int, text: str) -> str:
    address, _, given = text.partition("/")
    packed, length = _packed(family, address), int(given)
    host_bits = 8 * len(packed) - length
    network = int.from_bytes(packed) >> host_bits << host_bits
    return f"{socket.inet_ntop(family, network.to_bytes(len(packed)))}/{length}"


CANONICAL_FORMS: dict[str, Callable[[str], str]] = {
    "ietf-inet-types:ipv6-address": _ipv6_address,
    "ietf-inet-types:ipv4-prefix": partial(_prefix, socket.AF_INET),
    "ietf-inet-types:ipv6-prefix": partial(_prefix, socket.AF_INET6),
    "ietf-inet-types:domain-name": str.lower,
    "ietf-yang-types:mac-address": str.lower,
    "ietf-yang-types:phys-address": str.lower,
    "ietf-yang-types:hex-string": str.lower,
    "ietf-yang-types:uuid": str.lower,
}
