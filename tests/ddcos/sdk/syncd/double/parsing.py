"""Reads requests as syncd does: what it cannot read stops it. Shares no code with the back end's guard."""

import json
import re
from functools import lru_cache
from ipaddress import ip_address, ip_network

from tests.ddcos.sdk.syncd.double import metadata

OID = re.compile(r"oid:0x[0-9a-f]+")
_KEYS = {
    "ROUTE_ENTRY": re.compile(rf'{{"dest":"([^" ]+)","switch_id":"({OID.pattern})","vr":"({OID.pattern})"}}'),
    "NEIGHBOR_ENTRY": re.compile(
        rf'{{"ip":"([^" ]+)","rif":"({OID.pattern})","switch_id":"({OID.pattern})"}}'
    ),
}
_CONFIG = {
    "attached_core_index",
    "attached_core_port_index",
    "attached_switch_id",
    "num_voq",
    "port_id",
    "speed",
}
_QOS = {"color", "dot1p", "dscp", "pg", "prio", "qidx", "tc"}
_SCALARS = {
    "BOOL": "true|false",
    "MAC": "[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}",
    "POINTER": "0x[0-9a-f]+",
    "OBJECT_ID": OID.pattern,
    "CHARDATA": ".{0,32}",
}


class Fatal(Exception):
    """syncd asks to be shut down, and answers no more."""


class Crash(Fatal):
    """The process dies."""


class NoBuffer(Exception):
    """A list with a count and no items, which is merely refused."""


def insist(condition, what):
    if not condition:
        raise Fatal(what)


def object_type(text):
    name = text.removeprefix("SAI_OBJECT_TYPE_")
    insist(name != text and name in metadata.TYPES, f"unknown object type {text}")
    return name


def key_ids(type, key):
    """The ids in an entry's key."""
    match = _KEYS[type].fullmatch(key)
    insist(match, f"bad key {key}")
    try:
        (ip_network if type == "ROUTE_ENTRY" else ip_address)(match[1])
    except ValueError as error:
        raise Fatal(str(error)) from error
    return match[2], match[3]


@lru_cache(maxsize=4096)
def attribute(type, full_name, text, getting=False):
    """The short name, and the value as the library gets it."""
    insist(full_name in metadata.BY_FULL_NAME, f"cannot read attribute {full_name}")
    owner, name = metadata.BY_FULL_NAME[full_name]
    if owner != type:
        insist(metadata.FIRST_ATTRIBUTES.get(owner) == name, f"{full_name} is not of a {type}")
        name = metadata.FIRST_ATTRIBUTES[type]
    try:
        return name, _value(metadata.ATTRIBUTES[type][name], text, getting)
    except (ValueError, KeyError, TypeError) as error:
        raise Fatal(f"{full_name}={text}: {error!r}") from error


def _value(known, text, getting):
    type = known.type
    if type in _SCALARS:
        insist(re.fullmatch(_SCALARS[type], text), f"{text} is no {type}")
        return text.upper() if type == "MAC" else text
    if known.prefix:
        insist(
            text.isdecimal() or (text in metadata.ENUM_NAMES and text.startswith(known.prefix)),
            f"enum {text}",
        )
    elif number := re.fullmatch(r"(U?)INT(\d+)", type):
        return str(int(text) % 2 ** int(number[2]) if number[1] else int(text))
    elif type == "IP_ADDRESS":
        ip_address(text)
    elif type == "SYSTEM_PORT_CONFIG":
        _config(json.loads(text))
    elif type in ("OBJECT_LIST", "UINT32_LIST", "INT8_LIST"):
        _flat_list(type, text, getting)
    else:
        document = json.loads(text)
        insist(document["count"] == len(document["list"]), "a list's count differs from its items")
        for item in document["list"]:
            if type == "SYSTEM_PORT_CONFIG_LIST":
                _config(item)
            elif type == "QOS_MAP_LIST" and not all(item[side].keys() >= _QOS for side in ("key", "value")):
                raise Crash("a QoS map entry lacks fields")
            elif type == "MAP_LIST":
                insist(isinstance(item["key"], int) and isinstance(item["value"], int), "not numbers")
    return text


def _config(item):
    insist(item.keys() == _CONFIG and all(isinstance(each, str) for each in item.values()), "not strings")


def _flat_list(type, text, getting):
    count, items = text.split(":", 1)
    if items == "null":
        if int(count):
            raise NoBuffer
        if getting and type == "OBJECT_LIST":
            raise Crash("an empty buffer for a list of ids")
        return
    items = items.split(",")
    insist(int(count) == len(items), "a list's count differs from its items")
    insist(all(OID.fullmatch(item) if type == "OBJECT_LIST" else item.isdecimal() for item in items), text)
