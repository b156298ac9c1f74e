"""Checks a request before it is sent. syncd checks almost nothing, and one bad request disables it."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from ipaddress import ip_address, ip_network
from typing import Any

from ddcos.base.wording import quoted
from ddcos.sdk.syncd import sai, values
from ddcos.sdk.syncd.sai import Access, Attribute, SaiType

_BITS = {"UINT8": 8, "UINT32": 32, "UINT64": 64}
_PATTERNS = {
    "BOOL": re.compile("true|false"),
    "MAC": re.compile("[0-9A-F]{2}(:[0-9A-F]{2}){5}"),
    "POINTER": re.compile("0x[0-9a-f]{1,16}"),
    # Only netdevs are named, and Linux allows 15 characters.
    "CHARDATA": re.compile("[A-Za-z0-9-]{1,15}"),
}
_DIGITS = re.compile("[0-9]{1,20}")


class BadSaiCall(ValueError):
    """The request was held back."""


class RequestValidator:
    def __init__(self, switch: str) -> None:
        self._switch = switch
        self.alive: set[str] = set()
        """The ids that syncd is known to hold. An id joins only once its creation is confirmed."""

    def attribute(self, kind: SaiType, name: str) -> Attribute:
        attribute = sai.ATTRIBUTES[kind].get(name)
        if attribute is None:
            raise BadSaiCall(f"a {kind.name} has no attribute {name}")
        return attribute

    def create(self, kind: SaiType, key: str, attributes: Mapping[str, str]) -> None:
        if kind in sai.ENTRIES:
            self._entry(kind, key)
        elif key in self.alive or values.type_number(key) != kind:
            raise BadSaiCall(f"{key} cannot be the id of a new {kind.name}")
        elif kind is not SaiType.SWITCH:
            self.exists(SaiType.SWITCH, self._switch)
        for name, attribute in sai.ATTRIBUTES[kind].items():
            if attribute.mandatory and name not in attributes:
                raise BadSaiCall(f"a new {kind.name} needs {name}")
        for name, value in attributes.items():
            self._value(kind, name, value, (Access.CREATE_ONLY, Access.CREATE_AND_SET))

    def change(self, kind: SaiType, key: str, name: str, value: str) -> None:
        self.exists(kind, key)
        self._value(kind, name, value, (Access.CREATE_AND_SET,))

    def remove(self, kind: SaiType, key: str) -> None:
        if kind is SaiType.SWITCH:
            raise BadSaiCall("syncd cannot remove a switch")
        self.exists(kind, key)

    def counters(self, kind: SaiType, names: Iterable[str]) -> None:
        if unknown := set(names) - sai.COUNTERS.get(kind, frozenset()):
            raise BadSaiCall(f"a {kind.name} has no counter {min(unknown)}")

    def exists(self, kind: SaiType, key: str) -> None:
        if kind in sai.ENTRIES:
            self._entry(kind, key)
        else:
            self._id(key, (kind,))

    def _id(self, oid: str, kinds: tuple[SaiType, ...]) -> None:
        if oid not in self.alive:
            raise BadSaiCall(f"syncd does not hold {oid}")
        if values.type_number(oid) not in kinds:
            raise BadSaiCall(f"{oid} is not a {' or '.join(kind.name for kind in kinds)}")

    def _entry(self, kind: SaiType, key: str) -> None:
        route = kind is SaiType.ROUTE_ENTRY
        try:
            address, parent = values.entry_parts(kind, key)
            canonical = str(ip_network(address) if route else ip_address(address))
        except (ValueError, KeyError, TypeError) as error:
            raise BadSaiCall(f"{key} is not the key of a {kind.name}") from error
        if "%" in key or key != values.entry_key(kind, canonical, parent, self._switch):
            raise BadSaiCall(f"{key} is not in canonical form")
        self._id(parent, (SaiType.VIRTUAL_ROUTER if route else SaiType.ROUTER_INTERFACE,))

    def _value(self, kind: SaiType, name: str, value: str, allowed: tuple[Access, ...]) -> None:
        attribute = self.attribute(kind, name)
        if attribute.access not in allowed:
            raise BadSaiCall(f"{kind.attribute(name)} is {attribute.access.name.lower().replace('_', '-')}")
        if attribute.type != "OBJECT_ID":
            check_value(kind, name, value)
        elif value != sai.NULL or not attribute.nullable:
            self._id(value, attribute.targets)


@lru_cache(maxsize=1024)
def check_value(kind: SaiType, name: str, value: str) -> None:
    """For any attribute but an id."""
    attribute = sai.ATTRIBUTES[kind][name]
    if attribute.type in _BITS:
        low, high = attribute.limits or (0, (1 << _BITS[attribute.type]) - 1)
        if not (_DIGITS.fullmatch(value) and low <= int(value) <= high):
            raise BadSaiCall(f"{kind.attribute(name)} must be between {low} and {high}, not {value}")
        return
    try:
        good = _well_formed(attribute, value)
    except (ValueError, KeyError, TypeError, AttributeError):
        good = False
    if not good:
        raise BadSaiCall(f"{kind.attribute(name)} cannot be {quoted(value)}")


def _well_formed(attribute: Attribute, value: str) -> bool:
    if attribute.names:
        return any(value == attribute.prefix + name for name in attribute.names)
    if attribute.type in _PATTERNS:
        return bool(_PATTERNS[attribute.type].fullmatch(value))
    if attribute.type == "IP_ADDRESS":
        return "%" not in value and str(ip_address(value)) == value
    if attribute.type in ("INT8_LIST", "UINT32_LIST"):
        items, bits = values.list_items(value), 7 if attribute.type == "INT8_LIST" else 32
        return value == values.number_list(items) and all(_numeral(item, bits) for item in items)
    document = json.loads(value)
    if attribute.type == "SYSTEM_PORT_CONFIG":
        return _config(document)
    items = document["list"]
    return document["count"] == len(items) > 0 and all(map(_ITEMS[attribute.type], items))


def _numeral(item: str, bits: int) -> bool:
    return bool(_DIGITS.fullmatch(item)) and int(item) >> bits == 0


def _small(number: Any, bits: int) -> bool:
    return type(number) is int and number >> bits == 0


def _config(item: Any) -> bool:
    return all(_numeral(item[field], 32) for field in values.SystemPortConfig._fields)


def _qos_side(side: Any) -> bool:
    return side["color"] == values.GREEN and all(_small(side[field], 8) for field in values.QOS_FIELDS)


_ITEMS: dict[str, Callable[[Any], bool]] = {
    "SYSTEM_PORT_CONFIG_LIST": _config,
    "MAP_LIST": lambda item: _small(item["key"], 32) and _small(item["value"], 31),
    "QOS_MAP_LIST": lambda item: _qos_side(item["key"]) and _qos_side(item["value"]),
}
