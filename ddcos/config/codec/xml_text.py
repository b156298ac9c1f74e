"""What readers and writers of XML share: the standard namespaces, and escaping."""

from ddcos.base.text import NOT_IN_XML

NETCONF_NAMESPACE = "urn:ietf:params:xml:ns:netconf:base:1.0"
YANG_NAMESPACE = "urn:ietf:params:xml:ns:yang:1"
DEFAULT_NAMESPACE = "urn:ietf:params:xml:ns:netconf:default:1.0"


def escape(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # A parser turns a bare carriage return into a line feed; and state may hold anything.
    return text if text.isprintable() else NOT_IN_XML.sub("\ufffd", text).replace("\r", "&#13;")
