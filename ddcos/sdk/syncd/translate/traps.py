"""The way to the CPU: traps with their policers, and a netdev for each port."""

from ddcos.sdk.syncd.inventory import RECYCLE
from ddcos.sdk.syncd.sai import SaiType
from ddcos.sdk.syncd.sai_objects import DefaultObject, SaiObject, create

_GROUPS = {
    "discovery": (3, 2000, ("ARP_REQUEST", "ARP_RESPONSE", "IPV6_NEIGHBOR_DISCOVERY", "LLDP")),
    "own addresses": (2, 6000, ("IP2ME",)),
    "errors": (1, 600, ("TTL_ERROR", "L3_MTU_ERROR")),
}
"""Each with its CPU queue, its packets a second, and its traps."""


def _traps(name: str, queue: int, rate: int, types: tuple[str, ...]) -> list[SaiObject]:
    settings = {"METER_TYPE": "PACKETS", "MODE": "SR_TCM", "RED_PACKET_ACTION": "DROP"}
    policer = create(SaiType.POLICER, f"the policer for {name}", CIR=rate, CBS=rate, **settings)
    group = create(SaiType.HOSTIF_TRAP_GROUP, f"the trap group for {name}", QUEUE=queue, POLICER=policer)
    return [
        create(
            SaiType.HOSTIF_TRAP, f"the {type} trap", TRAP_TYPE=type, PACKET_ACTION="TRAP", TRAP_GROUP=group
        )
        for type in types
    ]


_PUNTING = (
    create(
        SaiType.HOSTIF_TABLE_ENTRY, "the netdev channel", TYPE="WILDCARD", CHANNEL_TYPE="NETDEV_PHYSICAL_PORT"
    ),
    *(trap for name, group in _GROUPS.items() for trap in _traps(name, *group)),
)


def netdev_name(port: str) -> str:
    """The box's management ports may be called `eth1` too."""
    return "ddc-inband" if port == RECYCLE else f"ddc-{port.replace('/', '-')}"


def host_interface(port: str) -> list[SaiObject]:
    name = netdev_name(port)
    return [
        *_PUNTING,
        create(SaiType.HOSTIF, name, TYPE="NETDEV", OBJ_ID=DefaultObject(port), NAME=name, OPER_STATUS=True),
    ]
