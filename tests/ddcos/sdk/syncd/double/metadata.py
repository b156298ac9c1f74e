"""The attributes that the double knows: the back end's, and those that only a recorded session uses."""

from ddcos.sdk.syncd import sai
from ddcos.sdk.syncd.sai import Access, Attribute, SaiType

TYPES = {kind.name: int(kind) for kind in SaiType} | {"LAG": 2}

_COUNT = Attribute("UINT32", Access.READ_ONLY)
_BOOL, _U32 = Attribute("BOOL"), Attribute("UINT32")
_MORE = {
    "SWITCH": dict.fromkeys(
        ("NUMBER_OF_SYSTEM_PORTS", "NUMBER_OF_FABRIC_PORTS", "NUMBER_OF_ACTIVE_PORTS"), _COUNT
    ),
    "PORT": {
        "TYPE": Attribute("INT32", Access.READ_ONLY, prefix="SAI_PORT_TYPE_"),
        "SYSTEM_PORT": Attribute("OBJECT_ID", Access.READ_ONLY, targets=(SaiType.SYSTEM_PORT,)),
        "FABRIC_ATTACHED_SWITCH_TYPE": Attribute("INT32", Access.READ_ONLY, prefix="SAI_SWITCH_TYPE_"),
        "QOS_NUMBER_OF_QUEUES": _COUNT,
        "QOS_PFC_PRIORITY_TO_PRIORITY_GROUP_MAP": Attribute(
            "OBJECT_ID", targets=(SaiType.QOS_MAP,), nullable=True
        ),
    },
    "SYSTEM_PORT": {
        "TYPE": Attribute("INT32", Access.READ_ONLY, prefix="SAI_SYSTEM_PORT_TYPE_"),
        "PORT": Attribute("OBJECT_ID", Access.READ_ONLY, targets=(SaiType.PORT,)),
        "QOS_NUMBER_OF_VOQS": _COUNT,
    },
    "QUEUE": {
        "PARENT_SCHEDULER_NODE": Attribute("OBJECT_ID", mandatory=True, targets=(SaiType.SCHEDULER_GROUP,)),
        "SCHEDULER_PROFILE_ID": Attribute("OBJECT_ID", targets=(SaiType.SCHEDULER,), nullable=True),
        "PFC_DLR_INIT": _BOOL,
        "PAUSE_STATUS": _BOOL.read(),
    },
    "BUFFER_PROFILE": {"SHARED_DYNAMIC_TH": Attribute("INT8")},
    "WRED": {"GREEN_ENABLE": _BOOL},
    "NEIGHBOR_ENTRY": {"ENCAP_IMPOSE_INDEX": _BOOL},
    "LAG": {"SYSTEM_PORT_AGGREGATE_ID": _U32.fixed()},
}
ATTRIBUTES = {
    name: (sai.ATTRIBUTES[SaiType[name]] if name != "LAG" else {}) | _MORE.get(name, {}) for name in TYPES
}
BY_FULL_NAME = {
    f"SAI_{type}_ATTR_{name}": (type, name) for type, attributes in ATTRIBUTES.items() for name in attributes
} | {"SAI_SWITCH_ATTR_PORT_NUMBER": ("SWITCH", "NUMBER_OF_ACTIVE_PORTS")}

NO_TEXT_FORM = {"SAI_PORT_ATTR_FABRIC_REACHABILITY", "SAI_PORT_ATTR_ERR_STATUS_LIST"}
FIRST_ATTRIBUTES = {"PORT": "TYPE", "WRED": "GREEN_ENABLE"}
"""Number 0 of each. syncd reduces a name to its number without looking at the object type."""

ENUM_NAMES = {
    attribute.prefix + name
    for attributes in ATTRIBUTES.values()
    for attribute in attributes.values()
    for name in attribute.names
} | {
    "SAI_QOS_MAP_TYPE_PFC_PRIORITY_TO_PRIORITY_GROUP",
    "SAI_BUFFER_PROFILE_THRESHOLD_MODE_DYNAMIC",
    "SAI_ECN_MARK_MODE_ALL",
}
NO_ZERO = {"SAI_QUEUE_TYPE_", "SAI_PORT_OPER_STATUS_"}
"""The enums for which a real syncd warned of the number 0."""
COUNTER_NAMES = {kind.counter(name) for kind, names in sai.COUNTERS.items() for name in names} | {
    "SAI_INGRESS_PRIORITY_GROUP_STAT_XOFF_ROOM_WATERMARK_BYTES",
    "SAI_BUFFER_POOL_STAT_WATERMARK_BYTES",
}
