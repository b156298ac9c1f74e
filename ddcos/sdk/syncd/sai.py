"""The part of SAI that this back end uses: object types, attributes and counters. Nothing else is sent.

Names are short here (`MTU` on a `PORT`), and get their prefixes on the wire.
"""

import enum
from typing import NamedTuple

REQUIRED = (1, 16)
"""SONiC 202505. Bulk gets and counter polling stop an older syncd. Every name here is in this release."""

NULL = "oid:0x0"
SUCCESS = "SAI_STATUS_SUCCESS"


class SaiType(enum.IntEnum):
    """An object type, with the number that its ids carry."""

    PORT = 1
    VIRTUAL_ROUTER = 3
    NEXT_HOP = 4
    NEXT_HOP_GROUP = 5
    ROUTER_INTERFACE = 6
    HOSTIF = 13
    HOSTIF_TRAP_GROUP = 17
    POLICER = 18
    WRED = 19
    QOS_MAP = 20
    QUEUE = 21
    SCHEDULER = 22
    SCHEDULER_GROUP = 23
    BUFFER_POOL = 24
    BUFFER_PROFILE = 25
    INGRESS_PRIORITY_GROUP = 26
    SWITCH = 33
    HOSTIF_TRAP = 34
    HOSTIF_TABLE_ENTRY = 35
    NEIGHBOR_ENTRY = 36
    ROUTE_ENTRY = 37
    VLAN = 38
    VLAN_MEMBER = 39
    NEXT_HOP_GROUP_MEMBER = 45
    BRIDGE = 57
    BRIDGE_PORT = 58
    SYSTEM_PORT = 93

    @property
    def wire(self) -> str:
        return f"SAI_OBJECT_TYPE_{self.name}"

    def attribute(self, name: str) -> str:
        return f"SAI_{self.name}_ATTR_{name}"

    def counter(self, name: str) -> str:
        return f"SAI_{self.name}_STAT_{name}"


ENTRIES = frozenset({SaiType.NEIGHBOR_ENTRY, SaiType.ROUTE_ENTRY})
"""Types that have a JSON key in place of an id."""


class Access(enum.Enum):
    READ_ONLY = enum.auto()
    CREATE_ONLY = enum.auto()
    CREATE_AND_SET = enum.auto()


class Attribute(NamedTuple):
    type: str
    access: Access = Access.CREATE_AND_SET
    mandatory: bool = False
    """At every creation that this back end makes."""
    targets: tuple[SaiType, ...] = ()
    nullable: bool = False
    prefix: str = ""
    """Of an enum's names."""
    names: tuple[str, ...] = ()
    """The enum's names that this back end sends."""
    limits: tuple[int, int] | None = None
    """A range narrower than the type's."""

    def fixed(self) -> "Attribute":
        return self._replace(access=Access.CREATE_ONLY)

    def needed(self) -> "Attribute":
        return self._replace(mandatory=True)

    def read(self) -> "Attribute":
        return self._replace(access=Access.READ_ONLY)


def _enum(prefix: str, *names: str) -> Attribute:
    return Attribute("INT32", prefix=f"SAI_{prefix}_", names=names)


def _id(*targets: SaiType) -> Attribute:
    return Attribute("OBJECT_ID", targets=targets)


def _optional(*targets: SaiType) -> Attribute:
    return Attribute("OBJECT_ID", targets=targets, nullable=True)


def _children(*targets: SaiType) -> Attribute:
    return Attribute("OBJECT_LIST", Access.READ_ONLY, targets=targets)


_BOOL, _U8, _U32, _U64, _MAC, _CALLBACK = map(
    Attribute, ("BOOL", "UINT8", "UINT32", "UINT64", "MAC", "POINTER")
)
_ACTION = _enum("PACKET_ACTION", "DROP", "FORWARD", "TRAP")

LINK_ACTIVE = "HOST_TX_READY_STATUS"
"""A fabric port is ready only while neither end, nor its chip, is isolated. FBOSS calls that active."""

TRAPS = (
    "ARP_REQUEST",
    "ARP_RESPONSE",
    "IPV6_NEIGHBOR_DISCOVERY",
    "LLDP",
    "IP2ME",
    "TTL_ERROR",
    "L3_MTU_ERROR",
    "BGP",
    "BGPV6",
    "BFD",
    "BFDV6",
)

ATTRIBUTES: dict[SaiType, dict[str, Attribute]] = {
    SaiType.SWITCH: {
        "INIT_SWITCH": _BOOL.fixed().needed(),
        "TYPE": _enum("SWITCH_TYPE", "VOQ", "FABRIC").fixed(),
        "SWITCH_ID": _U32.fixed().needed(),
        "MAX_SYSTEM_CORES": _U32.fixed(),
        "SYSTEM_PORT_CONFIG_LIST": Attribute("SYSTEM_PORT_CONFIG_LIST").fixed(),
        "SWITCH_HARDWARE_INFO": Attribute("INT8_LIST").fixed(),
        "SRC_MAC_ADDRESS": _MAC,
        "PORT_STATE_CHANGE_NOTIFY": _CALLBACK,
        "SWITCH_SHUTDOWN_REQUEST_NOTIFY": _CALLBACK,
        "QUEUE_PFC_DEADLOCK_NOTIFY": _CALLBACK,
        "PFC_DLR_PACKET_ACTION": _ACTION,
        "ECN_ECT_THRESHOLD_ENABLE": _BOOL,
        "SWITCH_ISOLATE": _BOOL,
        "CREDIT_WD": _BOOL,
        "CREDIT_WD_TIMER": Attribute("UINT32", limits=(10, 1000)),
        "DEFAULT_VIRTUAL_ROUTER_ID": _id(SaiType.VIRTUAL_ROUTER).read(),
        "DEFAULT_VLAN_ID": _id(SaiType.VLAN).read(),
        "DEFAULT_1Q_BRIDGE_ID": _id(SaiType.BRIDGE).read(),
        "DEFAULT_TRAP_GROUP": _id(SaiType.HOSTIF_TRAP_GROUP).read(),
        "CPU_PORT": _id(SaiType.PORT).read(),
        "PORT_LIST": _children(SaiType.PORT),
        "FABRIC_PORT_LIST": _children(SaiType.PORT),
        "SYSTEM_PORT_LIST": _children(SaiType.SYSTEM_PORT),
        "AVAILABLE_IPV4_ROUTE_ENTRY": _U32.read(),
        "AVAILABLE_IPV4_NEIGHBOR_ENTRY": _U32.read(),
        "AVAILABLE_NEXT_HOP_GROUP_ENTRY": _U32.read(),
        "AVAILABLE_SYSTEM_VOQS": _U32.read(),
    },
    SaiType.PORT: {
        "HW_LANE_LIST": Attribute("UINT32_LIST").fixed().needed(),
        "OPER_STATUS": _enum("PORT_OPER_STATUS", "UP").read(),
        "QOS_QUEUE_LIST": _children(SaiType.QUEUE),
        "INGRESS_PRIORITY_GROUP_LIST": _children(SaiType.INGRESS_PRIORITY_GROUP),
        "QOS_SCHEDULER_GROUP_LIST": _children(SaiType.SCHEDULER_GROUP),
        "SPEED": _U32.needed(),
        "FEC_MODE": _enum("PORT_FEC_MODE", "NONE", "RS", "FC"),
        "MTU": _U32,
        "ADMIN_STATE": _BOOL,
        "QOS_DSCP_TO_TC_MAP": _optional(SaiType.QOS_MAP),
        "QOS_TC_TO_QUEUE_MAP": _optional(SaiType.QOS_MAP),
        "QOS_TC_TO_PRIORITY_GROUP_MAP": _optional(SaiType.QOS_MAP),
        "QOS_PFC_PRIORITY_TO_QUEUE_MAP": _optional(SaiType.QOS_MAP),
        "PRIORITY_FLOW_CONTROL_MODE": _enum("PORT_PRIORITY_FLOW_CONTROL_MODE", "COMBINED"),
        "PRIORITY_FLOW_CONTROL": _U8,
        "PFC_TC_DLD_INTERVAL": Attribute("MAP_LIST"),
        "PFC_TC_DLR_INTERVAL": Attribute("MAP_LIST"),
        "FABRIC_ATTACHED": _BOOL.read(),
        "FABRIC_ATTACHED_SWITCH_ID": _U32.read(),
        "FABRIC_ATTACHED_PORT_INDEX": _U32.read(),
        "FABRIC_ISOLATE": _BOOL,
        LINK_ACTIVE: _enum("PORT_HOST_TX_READY_STATUS", "READY").read(),
    },
    SaiType.SYSTEM_PORT: {
        "CONFIG_INFO": Attribute("SYSTEM_PORT_CONFIG").fixed().needed(),
        "QOS_VOQ_LIST": _children(SaiType.QUEUE),
        "ADMIN_STATE": _BOOL,
        "QOS_TC_TO_QUEUE_MAP": _optional(SaiType.QOS_MAP),
    },
    SaiType.QUEUE: {
        "TYPE": _enum("QUEUE_TYPE", "MULTICAST").fixed().needed(),
        "INDEX": _U8.fixed().needed(),
        "WRED_PROFILE_ID": _optional(SaiType.WRED),
        "BUFFER_PROFILE_ID": _optional(SaiType.BUFFER_PROFILE),
        "ENABLE_PFC_DLDR": _BOOL,
    },
    SaiType.INGRESS_PRIORITY_GROUP: {"BUFFER_PROFILE": _optional(SaiType.BUFFER_PROFILE)},
    SaiType.SCHEDULER_GROUP: {
        "CHILD_LIST": _children(SaiType.SCHEDULER_GROUP, SaiType.QUEUE),
        "SCHEDULER_PROFILE_ID": _optional(SaiType.SCHEDULER),
    },
    SaiType.SCHEDULER: {
        "SCHEDULING_TYPE": _enum("SCHEDULING_TYPE", "STRICT", "DWRR"),
        "SCHEDULING_WEIGHT": Attribute("UINT8", limits=(1, 100)),
    },
    SaiType.QOS_MAP: {
        "TYPE": _enum(
            "QOS_MAP_TYPE", "DSCP_TO_TC", "TC_TO_QUEUE", "TC_TO_PRIORITY_GROUP", "PFC_PRIORITY_TO_QUEUE"
        )
        .fixed()
        .needed(),
        "MAP_TO_VALUE_LIST": Attribute("QOS_MAP_LIST").needed(),
    },
    SaiType.BUFFER_POOL: {
        "TYPE": _enum("BUFFER_POOL_TYPE", "BOTH").fixed().needed(),
        "SIZE": _U64.needed(),
        "THRESHOLD_MODE": _enum("BUFFER_POOL_THRESHOLD_MODE", "DYNAMIC").fixed(),
        "XOFF_SIZE": _U64,
    },
    SaiType.BUFFER_PROFILE: {
        "POOL_ID": _id(SaiType.BUFFER_POOL).fixed().needed(),
        "RESERVED_BUFFER_SIZE": _U64.needed(),
        "THRESHOLD_MODE": _enum("BUFFER_PROFILE_THRESHOLD_MODE", "STATIC").fixed().needed(),
        "SHARED_STATIC_TH": _U64,
        "XOFF_TH": _U64,
        "XON_TH": _U64,
        "XON_OFFSET_TH": _U64,
    },
    SaiType.WRED: {
        "ECN_MARK_MODE": _enum("ECN_MARK_MODE", "GREEN"),
        "GREEN_MIN_THRESHOLD": _U32,
        "GREEN_MAX_THRESHOLD": _U32,
        "GREEN_DROP_PROBABILITY": Attribute("UINT32", limits=(0, 100)),
        "ECN_GREEN_MIN_THRESHOLD": _U32,
        "ECN_GREEN_MAX_THRESHOLD": _U32,
        "ECN_GREEN_MARK_PROBABILITY": Attribute("UINT32", limits=(0, 100)),
    },
    SaiType.VLAN: {"MEMBER_LIST": _children(SaiType.VLAN_MEMBER)},
    SaiType.VLAN_MEMBER: {},
    SaiType.BRIDGE: {"PORT_LIST": _children(SaiType.BRIDGE_PORT)},
    SaiType.BRIDGE_PORT: {"TYPE": _enum("BRIDGE_PORT_TYPE", "PORT").fixed().needed()},
    SaiType.VIRTUAL_ROUTER: {},
    SaiType.ROUTER_INTERFACE: {
        "VIRTUAL_ROUTER_ID": _id(SaiType.VIRTUAL_ROUTER).fixed().needed(),
        "TYPE": _enum("ROUTER_INTERFACE_TYPE", "PORT").fixed().needed(),
        "PORT_ID": _id(SaiType.PORT, SaiType.SYSTEM_PORT).fixed(),
        "SRC_MAC_ADDRESS": _MAC,
        "MTU": _U32,
    },
    SaiType.NEIGHBOR_ENTRY: {
        "DST_MAC_ADDRESS": _MAC.needed(),
        "ENCAP_INDEX": _U32,
        "IS_LOCAL": _BOOL,
        "NO_HOST_ROUTE": _BOOL,
    },
    SaiType.NEXT_HOP: {
        "TYPE": _enum("NEXT_HOP_TYPE", "IP").fixed().needed(),
        "IP": Attribute("IP_ADDRESS").fixed().needed(),
        "ROUTER_INTERFACE_ID": _id(SaiType.ROUTER_INTERFACE).fixed().needed(),
    },
    SaiType.NEXT_HOP_GROUP: {"TYPE": _enum("NEXT_HOP_GROUP_TYPE", "DYNAMIC_UNORDERED_ECMP").fixed().needed()},
    SaiType.NEXT_HOP_GROUP_MEMBER: {
        "NEXT_HOP_GROUP_ID": _id(SaiType.NEXT_HOP_GROUP).fixed().needed(),
        "NEXT_HOP_ID": _id(SaiType.NEXT_HOP).needed(),
    },
    SaiType.ROUTE_ENTRY: {
        "PACKET_ACTION": _ACTION,
        "NEXT_HOP_ID": _optional(
            SaiType.NEXT_HOP, SaiType.NEXT_HOP_GROUP, SaiType.ROUTER_INTERFACE, SaiType.PORT
        ),
    },
    SaiType.POLICER: {
        "METER_TYPE": _enum("METER_TYPE", "PACKETS").fixed().needed(),
        "MODE": _enum("POLICER_MODE", "SR_TCM").fixed().needed(),
        "CIR": _U64,
        "CBS": _U64,
        "RED_PACKET_ACTION": _ACTION,
    },
    SaiType.HOSTIF_TRAP_GROUP: {"QUEUE": _U32, "POLICER": _optional(SaiType.POLICER)},
    SaiType.HOSTIF_TRAP: {
        "TRAP_TYPE": _enum("HOSTIF_TRAP_TYPE", *TRAPS).fixed().needed(),
        "PACKET_ACTION": _ACTION.needed(),
        "TRAP_PRIORITY": _U32,
        "TRAP_GROUP": _id(SaiType.HOSTIF_TRAP_GROUP),
    },
    SaiType.HOSTIF_TABLE_ENTRY: {
        "TYPE": _enum("HOSTIF_TABLE_ENTRY_TYPE", "WILDCARD").fixed().needed(),
        "CHANNEL_TYPE": _enum("HOSTIF_TABLE_ENTRY_CHANNEL_TYPE", "NETDEV_PHYSICAL_PORT").fixed().needed(),
    },
    SaiType.HOSTIF: {
        "TYPE": _enum("HOSTIF_TYPE", "NETDEV").fixed().needed(),
        "OBJ_ID": _id(SaiType.PORT).fixed(),
        "NAME": Attribute("CHARDATA").fixed(),
        "OPER_STATUS": _BOOL,
    },
}

PORT_COUNTERS = (
    *(
        f"IF_{way}_{what}"
        for way in ("IN", "OUT")
        for what in ("OCTETS", "UCAST_PKTS", "NON_UCAST_PKTS", "DISCARDS")
    ),
    "IF_IN_ERRORS",
    "IF_IN_FEC_CORRECTABLE_FRAMES",
    "IF_IN_FEC_NOT_CORRECTABLE_FRAMES",
    *(
        f"PFC_{n}_{way}_{what}"
        for n in range(8)
        for way in ("RX", "TX")
        for what in ("PKTS", "PAUSE_DURATION_US")
    ),
)
LINK_COUNTERS = (
    *("IF_IN_FABRIC_DATA_UNITS", "IF_OUT_FABRIC_DATA_UNITS", "IF_IN_OCTETS", "IF_OUT_OCTETS", "IF_IN_ERRORS"),
    *("IF_IN_FEC_CORRECTABLE_FRAMES", "IF_IN_FEC_NOT_CORRECTABLE_FRAMES"),
)
FLOW_COUNTERS = ("PACKETS", "BYTES", "DROPPED_PACKETS")
QUEUE_COUNTERS = (*FLOW_COUNTERS, "WRED_ECN_MARKED_PACKETS")
VOQ_COUNTERS = (*FLOW_COUNTERS, "CURR_OCCUPANCY_BYTES", "CREDIT_WD_DELETED_PACKETS")
"""Without ECN marks: those are counted on the egress queue, and asking a VOQ fails the whole read."""
WATERMARK_COUNTERS = ("WATERMARK_BYTES",)
SWITCH_COUNTERS = ("REACHABILITY_DROP", "PACKET_INTEGRITY_DROP")

COUNTERS: dict[SaiType, frozenset[str]] = {
    SaiType.PORT: frozenset(PORT_COUNTERS + LINK_COUNTERS),
    SaiType.QUEUE: frozenset(QUEUE_COUNTERS + VOQ_COUNTERS + WATERMARK_COUNTERS),
    SaiType.INGRESS_PRIORITY_GROUP: frozenset(FLOW_COUNTERS),
    SaiType.SWITCH: frozenset(SWITCH_COUNTERS),
}
