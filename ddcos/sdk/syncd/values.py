"""The text forms of SAI ids, keys and values, as syncd's parser wants them."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ddcos.sdk.syncd.sai import NULL, Attribute, SaiType

QOS_FIELDS = ("dot1p", "dscp", "fc", "mpls_exp", "pg", "prio", "qidx", "tc")
GREEN = "SAI_PACKET_COLOR_GREEN"
CALLBACK = "0x1"
"""syncd puts its own function in place of any pointer."""


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def object_id(kind: SaiType, switch_index: int, index: int) -> str:
    return f"oid:{switch_index << 56 | kind << 48 | index:#x}"


def type_number(oid: str) -> int:
    return int(oid[4:], 16) >> 48 & 0xFF


def entry_key(kind: SaiType, address: str, parent: str, switch: str) -> str:
    """Of a route in a virtual router, or of a neighbour on a router interface."""
    if kind is SaiType.ROUTE_ENTRY:
        return f'{{"dest":"{address}","switch_id":"{switch}","vr":"{parent}"}}'
    return f'{{"ip":"{address}","rif":"{parent}","switch_id":"{switch}"}}'


def entry_parts(kind: SaiType, key: str) -> tuple[str, str]:
    """The address and the parent."""
    fields = json.loads(key)
    return (fields["dest"], fields["vr"]) if kind is SaiType.ROUTE_ENTRY else (fields["ip"], fields["rif"])


def text(attribute: Attribute, value: str | int) -> str:
    if isinstance(value, int):
        return str(value).lower()
    # syncd gives MAC addresses back in upper case.
    return value.upper() if attribute.type == "MAC" else attribute.prefix + value


def number_list(items: Iterable[object]) -> str:
    texts = list(map(str, items))
    return f"{len(texts)}:{','.join(texts) or 'null'}"


def list_items(value: str) -> list[str]:
    count, _, items = value.partition(":")
    return items.split(",") if int(count) else []


def struct_list(items: list[object]) -> str:
    return compact({"count": len(items), "list": items})


def map_list(pairs: Mapping[int, int]) -> str:
    return struct_list([{"key": key, "value": value} for key, value in pairs.items()])


def qos_map(key_field: str, value_field: str, pairs: Mapping[int, int]) -> str:
    """An entry that leaves a field out kills syncd."""
    blank = {"color": GREEN, **dict.fromkeys(QOS_FIELDS, 0)}
    return struct_list(
        [
            {"key": blank | {key_field: key}, "value": blank | {value_field: value}}
            for key, value in pairs.items()
        ]
    )


class SystemPortConfig(NamedTuple):
    attached_core_index: int
    attached_core_port_index: int
    attached_switch_id: int
    num_voq: int
    port_id: int
    speed: int
    """In Mb/s."""

    @property
    def fields(self) -> dict[str, str]:
        """syncd stops at a JSON number here."""
        return dict(zip(self._fields, map(str, self), strict=True))

    @classmethod
    def parse(cls, value: str) -> "SystemPortConfig":
        fields = json.loads(value)
        return cls(*(int(fields[name]) for name in cls._fields))


_NO_CONFIG = compact(SystemPortConfig(0, 0, 0, 0, 0, 0).fields)


def placeholder(attribute: Attribute, size: int) -> str:
    """What a get sends in place of a value. A list's is the buffer, and an empty one kills syncd."""
    if attribute.type.endswith("_LIST"):
        return number_list([NULL if attribute.targets else 0] * max(size, 1))
    if attribute.names:
        # syncd logs a warning for a number that the enum lacks, and some lack 0.
        return attribute.prefix + attribute.names[0]
    return {"BOOL": "false", "OBJECT_ID": NULL, "SYSTEM_PORT_CONFIG": _NO_CONFIG}.get(attribute.type, "0")
