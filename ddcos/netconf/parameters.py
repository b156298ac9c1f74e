"""Reads the parameters of a standard operation, and refuses those it does not have."""

import re
from collections.abc import Sequence
from datetime import datetime

from lxml.etree import _Element as Element

from ddcos.base.wording import quoted
from ddcos.config import DataError, DatastoreId
from ddcos.netconf.messages import protocol_error, split_name
from ddcos.netconf.names import BASE, WITH_DEFAULTS

_UINT32_MAX = 4294967295
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")
_NOT_OFFERED = {
    "startup": "there is no startup datastore: every change to running is already saved",
    "url": "the :url capability is not supported; send the configuration in <config>",
}


class Parameters:
    """The children of an operation. One in no namespace counts as the standard one, as ncclient sends it."""

    def __init__(self, operation: Element, *allowed: str) -> None:
        own_namespace, self._operation = split_name(operation.tag)
        self._found: dict[str, Element] = {}
        for element in operation:
            namespace, name = split_name(element.tag)
            if name in _NOT_OFFERED:
                raise protocol_error("operation-not-supported", _NOT_OFFERED[name], bad_element=name)
            if name not in allowed:
                takes = ", ".join(allowed) or "no parameters"
                message = f"<{self._operation}> has no <{name}>; it takes {takes}"
                raise protocol_error("unknown-element", message, bad_element=name)
            if namespace not in ("", BASE, own_namespace, WITH_DEFAULTS):
                message = f"<{name}> must be in namespace {own_namespace or BASE}"
                raise protocol_error("unknown-namespace", message, bad_element=name, bad_namespace=namespace)
            if name in self._found:
                raise protocol_error("bad-element", f"<{name}> is given twice", bad_element=name)
            self._found[name] = element

    def get(self, name: str) -> Element | None:
        return self._found.get(name)

    def required(self, name: str) -> Element:
        if name not in self._found:
            raise protocol_error("missing-element", f"<{self._operation}> needs <{name}>", bad_element=name)
        return self._found[name]

    def text(self, name: str) -> str | None:
        element = self._found.get(name)
        return None if element is None else (element.text or "").strip()

    def choice(self, name: str, values: Sequence[str]) -> str:
        """One of `values`; the first if the parameter is absent."""
        text = self.text(name)
        if text is not None and text not in values:
            raise self._invalid(name, f"one of {', '.join(values)}")
        return text or values[0]

    def positive(self, name: str, default: int | None = None) -> int:
        if default is not None and name not in self._found:
            return default
        text = (self.required(name).text or "").strip()
        if not re.fullmatch(r"\+?[0-9]{1,20}", text) or not 1 <= int(text) <= _UINT32_MAX:
            raise self._invalid(name, f"a whole number from 1 to {_UINT32_MAX}")
        return int(text)

    def time(self, name: str) -> datetime | None:
        text = self.text(name)
        if text is None:
            return None
        if _RFC_3339.fullmatch(text.upper()):
            try:
                return datetime.fromisoformat(text.upper())
            except ValueError:
                pass
        message = f"<{name}> must be a time with its zone, such as 2030-01-31T12:00:00Z"
        raise protocol_error("bad-element", message, bad_element=name)

    def datastore(self, name: str) -> DatastoreId:
        return DatastoreId(self._one_of(name, "running", "candidate")[0])

    def source(self) -> DatastoreId | Element:
        """A datastore, or the <config> element that stands in for one."""
        name, element = self._one_of("source", "running", "candidate", "config")
        return element if name == "config" else DatastoreId(name)

    def _one_of(self, name: str, *allowed: str) -> tuple[str, Element]:
        found = Parameters(self.required(name), *allowed)._found
        if len(found) != 1:
            message = f"<{name}> must hold exactly one of {', '.join(allowed)}"
            raise protocol_error("bad-element" if found else "missing-element", message, bad_element=name)
        return found.popitem()

    def _invalid(self, name: str, expected: str) -> DataError:
        message = f"<{name}> must be {expected}, not {quoted(self.text(name))}"
        return protocol_error("invalid-value", message, bad_element=name)
