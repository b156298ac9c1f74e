"""The way to the CPU: traps with their policers, and a netdev for each port."""

from ddcos.sdk.syncd.inventory import DEFAULT_TRAP_GROUP, RECYCLE
from ddcos.sdk.syncd.sai import SaiType
from ddcos.sdk.syncd.sai_objects import DefaultObject, SaiObject, Value, adjust, create

ERRORS_A_SECOND = 6000
"""Enough for echoes from a thousand NCPs, which come home as packets whose TTL has run out."""


def _policer(name: str, packets_a_second: int) -> SaiObject:
    settings = {"METER_TYPE": "PACKETS", "MODE": "SR_TCM", "RED_PACKET_ACTION": "DROP"}
    return create(
        SaiType.POLICER, f"the policer for {name}", CIR=packets_a_second, CBS=packets_a_second, **settings
    )


def _traps(name: str, queue: int, rate: int, *types: str, priority: int | None = None) -> list[SaiObject]:
    group = create(
        SaiType.HOSTIF_TRAP_GROUP, f"the trap group for {name}", QUEUE=queue, POLICER=_policer(name, rate)
    )
    settings: dict[str, Value] = {"PACKET_ACTION": "TRAP", "TRAP_GROUP": group, "TRAP_PRIORITY": priority}
    return [create(SaiType.HOSTIF_TRAP, f"the {type} trap", TRAP_TYPE=type, **settings) for type in types]


_PUNTING = (
    create(
        SaiType.HOSTIF_TABLE_ENTRY, "the netdev channel", TYPE="WILDCARD", CHANNEL_TYPE="NETDEV_PHYSICAL_PORT"
    ),
    *_traps("discovery", 3, 2000, "ARP_REQUEST", "ARP_RESPONSE", "IPV6_NEIGHBOR_DISCOVERY", "LLDP"),
    *_traps("own addresses", 2, 6000, "IP2ME"),
    *_traps("errors", 1, ERRORS_A_SECOND, "TTL_ERROR", "L3_MTU_ERROR"),
)
ROUTING_PROTOCOLS = _traps("routing protocols", 4, 10_000, "BGP", "BGPV6", "BFD", "BFDV6", priority=4)
"""IP2ME matches these packets too; SONiC gives them this priority to win."""
UNROUTED = adjust(SaiType.HOSTIF_TRAP_GROUP, DEFAULT_TRAP_GROUP, POLICER=_policer("unrouted packets", 600))
"""For packets that have no route, or are for an unknown host."""


def netdev_name(port: str) -> str:
    """The box's management ports may be called `eth1` too."""
    return "ddc-inband" if port == RECYCLE else f"ddc-{port.replace('/', '-')}"


def host_interface(port: str) -> list[SaiObject]:
    name = netdev_name(port)
    return [
        *_PUNTING,
        create(SaiType.HOSTIF, name, TYPE="NETDEV", OBJ_ID=DefaultObject(port), NAME=name, OPER_STATUS=True),
    ]
