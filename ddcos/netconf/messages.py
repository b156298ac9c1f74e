"""NETCONF's envelopes (RFC 6241 §4, §8.1): hello, rpc, rpc-reply and rpc-error. No I/O and no state."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from xml.sax import saxutils

from lxml.etree import _Element as Element

from ddcos.config import DataError, Schema, parse_xml, xml_path
from ddcos.config.codec.xml_text import YANG_NAMESPACE, escape
from ddcos.netconf.framing import HEAD_BYTES
from ddcos.netconf.limits import NetconfLimits
from ddcos.netconf.names import BASE, BASE_1_0, BASE_1_1, EPOCH

OK = "<ok/>"
DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'
_MAX_ERROR_CHARS = 2000
_XML_NAMESPACE = "http://www.w3.org/XML/1998/namespace"
_MESSAGE_ID = re.compile(rb"""\smessage-id\s*=\s*(["'])([\w:.+/=@ -]*)\1""")
_PREFIX = re.compile(rb"\sxmlns:([^\s=]+)")
_BASE_ERROR_INFO = ("session-id", "bad-attribute", "bad-element", "bad-namespace")
_YANG_ERROR_INFO = ("non-unique", "missing-choice")  # RFC 7950 §15


@dataclass(frozen=True, slots=True)
class RpcRequest:
    operation: Element
    namespace: str
    name: str
    epoch: int | None


def protocol_error(tag: str, message: str, **info: str) -> DataError:
    """`bad_element="x"` becomes <bad-element> in the error's <error-info>."""
    return DataError(tag, message, type="protocol", info={k.replace("_", "-"): v for k, v in info.items()})


def split_name(tag: str) -> tuple[str, str]:
    """The namespace (empty if none) and the local name."""
    namespace, _, name = tag.rpartition("}")
    return namespace[1:], name


def hello(capabilities: Iterable[str], session_id: int) -> bytes:
    listed = "".join(f"<capability>{escape(uri)}</capability>" for uri in capabilities)
    return (
        f'{DECLARATION}<hello xmlns="{BASE}"><capabilities>{listed}</capabilities>'
        f"<session-id>{session_id}</session-id></hello>"
    ).encode()


def speaks_1_1(client_hello: bytes) -> bool:
    """Whether the client's hello agrees on base:1.1 rather than 1.0. Raises DataError if on neither."""
    root = parse_xml(client_hello)
    if root.tag != f"{{{BASE}}}hello":
        raise protocol_error("operation-failed", f"the first message must be <hello> in namespace {BASE}")
    if root.find(f"{{{BASE}}}session-id") is not None:
        raise protocol_error("operation-failed", "a client's <hello> must have no <session-id>")
    listed = root.iterfind(f"{{{BASE}}}capabilities/{{{BASE}}}capability")
    offered = {(element.text or "").strip().partition("?")[0] for element in listed}
    if not offered & {BASE_1_0, BASE_1_1}:
        raise protocol_error("operation-failed", f"<hello> must offer {BASE_1_0} or {BASE_1_1}")
    return BASE_1_1 in offered


def parse(message: bytes, limits: NetconfLimits) -> Element:
    # Resolving one prefixed value costs as much as there are prefixes in scope.
    if len(set(_PREFIX.findall(message))) > limits.prefixes:
        reason = f"a message may declare at most {limits.prefixes:,} different namespace prefixes"
        raise DataError("too-big", reason, type="rpc")
    return parse_xml(message, limits.message_bytes)


def read_request(rpc: Element) -> RpcRequest:
    namespace, name = split_name(rpc.tag)
    if name != "rpc":
        raise DataError(
            "unknown-element", f"expected <rpc>, not <{name}>", type="rpc", info={"bad-element": name}
        )
    if namespace != BASE:
        info = {"bad-element": name, "bad-namespace": namespace}
        raise DataError("unknown-namespace", f"<rpc> must be in namespace {BASE}", type="rpc", info=info)
    if rpc.get("message-id") is None:
        info = {"bad-attribute": "message-id", "bad-element": "rpc"}
        raise DataError("missing-attribute", "<rpc> needs a message-id attribute", type="rpc", info=info)
    operations = list(islice(rpc, 2))
    if not operations:
        raise protocol_error("missing-element", "<rpc> must hold an operation", bad_element="rpc")
    if len(operations) > 1:
        extra = split_name(operations[1].tag)[1]
        raise protocol_error("unknown-element", "<rpc> may hold only one operation", bad_element=extra)
    return RpcRequest(operations[0], *split_name(operations[0].tag), _epoch(rpc))


def _epoch(rpc: Element) -> int | None:
    text = rpc.get(f"{{{EPOCH}}}epoch")
    if text is None:
        return None
    if not re.fullmatch("[0-9]{1,19}", text) or int(text) >= 1 << 63:
        info = {"bad-attribute": "epoch", "bad-element": "rpc"}
        raise DataError("bad-attribute", "epoch must be a whole number below 2^63", type="rpc", info=info)
    return int(text)


def echoed_attributes(rpc: Element) -> str:
    """The request's attributes and prefixes, which its reply must repeat (RFC 6241 §4.2)."""
    declared = {prefix: uri for prefix, uri in rpc.nsmap.items() if prefix}
    prefixes = {uri: prefix for prefix, uri in declared.items()} | {_XML_NAMESPACE: "xml"}
    text = [f" xmlns:{prefix}={saxutils.quoteattr(uri)}" for prefix, uri in declared.items()]
    # lxml looks each value up by name, which is quadratic; XPath reads them in one pass.
    values = rpc.xpath("@*", smart_strings=False) if len(rpc.attrib) > 8 else rpc.attrib.values()
    assert isinstance(values, list)
    for key, value in zip(rpc.attrib.keys(), values, strict=True):
        namespace, name = split_name(str(key))
        qualified = f"{prefixes[namespace]}:{name}" if namespace else name
        text.append(f" {qualified}={saxutils.quoteattr(str(value))}")
    return "".join(text)


def salvaged_attributes(message: bytes) -> str:
    """The message-id of a request that cannot be parsed, without which a client waits for ever."""
    match = _MESSAGE_ID.search(message, 0, HEAD_BYTES)
    return f' message-id="{match[2].decode()}"' if match else ""


def reply(attributes: str, body: str) -> bytes:
    # Never prefixed: scrapli finds a failure by searching the text for "<rpc-error>".
    return f'{DECLARATION}<rpc-reply xmlns="{BASE}"{attributes}>{body}</rpc-reply>'.encode()


def rpc_error(schema: Schema, error: DataError, base_1_1: bool = True) -> str:
    tag, kind = error.tag, error.type
    if tag == "malformed-message":
        tag, kind = tag if base_1_1 else "operation-failed", "rpc"  # RFC 6241 appendix A
    elif tag == "lock-denied":
        kind = "protocol"
    parts = [
        f"<error-type>{kind}</error-type><error-tag>{tag}</error-tag><error-severity>error</error-severity>"
    ]
    if error.app_tag:
        parts.append(f"<error-app-tag>{escape(error.app_tag)}</error-app-tag>")
    if error.path:
        path, prefixes = xml_path(schema, error.path)
        declared = "".join(f" xmlns:{prefix}={saxutils.quoteattr(uri)}" for prefix, uri in prefixes.items())
        parts.append(f"<error-path{declared}>{escape(path)}</error-path>")
    # Most clients show only the message, so it names the place as well.
    parts.append(f'<error-message xml:lang="en">{escape(str(error)[:_MAX_ERROR_CHARS])}</error-message>')
    if error.info:
        parts.append(f"<error-info>{_error_info(error.info)}</error-info>")
    return f"<rpc-error>{''.join(parts)}</rpc-error>"


def _error_info(info: Mapping[str, str]) -> str:
    parts = []
    for name, text in info.items():
        if name in _BASE_ERROR_INFO:
            declared = ""
        elif name in _YANG_ERROR_INFO:
            declared = f' xmlns="{YANG_NAMESPACE}"'
        else:
            declared = ' xmlns="urn:ddcos:error-info"'
        parts.append(f"<{name}{declared}>{escape(text[:_MAX_ERROR_CHARS])}</{name}>")
    return "".join(parts)
