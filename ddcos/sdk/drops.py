"""Every reason for which a chip discards something: what it means, and what to do about it."""

import enum
from typing import NamedTuple


class Stage(enum.Enum):
    """Where something was dropped, which decides who is to blame."""

    FRAME = enum.auto()
    """It could not be received. The port counts it in `in_errors`."""
    INGRESS = enum.auto()
    """The host's packet could not be forwarded. The port counts it in `in_discards`."""
    POLICY = enum.auto()
    """It was dropped on purpose, which is no fault. The port counts it in `in_discards`."""
    BUFFER = enum.auto()
    """Its queue was full. The sender's port counts it in `in_discards`."""
    EGRESS = enum.auto()
    """Its port could not send it, and counts it in `out_discards`."""
    HOST = enum.auto()
    """It reached its host's NCP, whose agent could not find that host. No port counts it."""
    TABLES = enum.auto()
    """The chip's tables or thresholds did not suit a packet that the fabric had accepted."""
    CELLS = enum.auto()
    """The chip lost cells, or had no way for them."""
    AFTERMATH = enum.auto()
    """The packet was lost to a fault that may be in any other box."""
    MESSAGE = enum.auto()
    """It was an agent's own, and is sent again. No host's traffic was lost."""


class DropReason(NamedTuple):
    stage: Stage
    cause: str
    fix: str
    """`{0}` is the port or the box."""


_VERIFY = "'ddcos verify' names the wrong entry; if the box's next audit leaves it, restart the box"
_HOST_CONFIG = "set the host up as 'ddcos host-config {0}' prints"
_LINKS = "'ddcos show links' lists the links that are out, and 'ddcos verify' checks the rest"
_FIBRE = "'ddcos show links {0}' names the link; clean or replace its fibre and optics"
_AGENTS = "none is needed, unless 'ddcos status' shows an agent or a link that is away"

DROP_REASONS = {
    "frame-crc": DropReason(
        Stage.FRAME, "they were damaged on the cable", "clean or replace the cable at {0}"
    ),
    "malformed": DropReason(Stage.FRAME, "their headers were not valid", "check the sender's NIC and driver"),
    "oversize": DropReason(
        Stage.FRAME, "they were larger than a port's MTU", "give all hosts the ports' MTU"
    ),
    "wrong-mac": DropReason(
        Stage.INGRESS, "they were not sent to the gateway's MAC address", "flush the host's neighbour cache"
    ),
    "unknown-protocol": DropReason(
        Stage.INGRESS,
        "they were not IP, ARP, LLDP or PFC",
        "stop the host from tagging VLANs, bridging or sending RoCE v1 on this port",
    ),
    "source-address": DropReason(
        Stage.INGRESS,
        "their source address is not one of this port's, as when Linux sends one rail's traffic on another",
        f"{_HOST_CONFIG}, source rules included; if it is, run 'ddcos cables check' and 'ddcos verify'",
    ),
    "inband-protected": DropReason(
        Stage.INGRESS, "they were sent to the agents' own addresses", "stop the program that sends them"
    ),
    "no-route": DropReason(
        Stage.INGRESS,
        "the port's routing table has no route to their destination",
        "'ddcos trace {0} ADDRESS' says why; correct the address or the tenant, or add a route",
    ),
    "discard-route": DropReason(
        Stage.POLICY,
        "the route to their destination discards, on purpose",
        "none is needed if that is meant; 'ddcos trace {0} ADDRESS' names the route",
    ),
    "no-neighbor": DropReason(
        Stage.INGRESS,
        "their next hop does not answer ARP or neighbour discovery",
        "check the host or router that 'ddcos trace {0} ADDRESS' names",
    ),
    "punt-policer": DropReason(
        Stage.INGRESS,
        "more was sent to the agent than it accepts",
        "look for a scan, an ARP storm, or traffic to a host that is away",
    ),
    "no-agent": DropReason(
        Stage.INGRESS, "they were for the agent, which was away", "start the agent, if it is not back"
    ),
    "voq-full": DropReason(
        Stage.BUFFER, "the queue for their destination was full", "pace the senders, or use a lossless class"
    ),
    "hbm-full": DropReason(
        Stage.BUFFER,
        "the chip's whole buffer was full",
        "pace the senders; 'ddcos show voqs' names the queues",
    ),
    "port-down": DropReason(Stage.EGRESS, "their port had no carrier", "check the host and the cable at {0}"),
    "pfc-storm": DropReason(
        Stage.EGRESS, "their host never stopped pausing", "check the NIC on {0}, and its driver"
    ),
    "host-silent": DropReason(
        Stage.HOST,
        "their host has carrier, but had not answered ARP or neighbour discovery",
        "'ddcos verify' names the silent hosts; set each up as 'ddcos host-config' prints",
    ),
    "neighbor-missing": DropReason(
        Stage.TABLES, "their host is here, but the sender's NCP has no entry for it", _VERIFY
    ),
    "no-identity": DropReason(Stage.TABLES, "the chip has no switch id", "configure the box: 'ddcos apply'"),
    "no-interface": DropReason(Stage.TABLES, "their port has no router interface", _VERIFY),
    "no-system-port": DropReason(Stage.TABLES, "the chip does not know their egress port", _VERIFY),
    "no-voq": DropReason(Stage.TABLES, "the chip has no queue for their class and port", _VERIFY),
    "no-encap": DropReason(Stage.TABLES, "the egress chip does not know their host", _VERIFY),
    "wrong-vrf": DropReason(Stage.TABLES, "their egress port is in another tenant", _VERIFY),
    "headroom-exceeded": DropReason(
        Stage.TABLES,
        "a host went on sending in a lossless class after it was paused",
        "turn PFC on as 'ddcos host-config' prints, and give the port its true cable-length-m",
    ),
    "unreachable": DropReason(Stage.CELLS, "no fabric link leads to their NCP", _LINKS),
    "cell-unreachable": DropReason(Stage.CELLS, "the chip has no link towards their NCP", _VERIFY),
    "cell-misrouted": DropReason(Stage.CELLS, "they reached the wrong NCP", _VERIFY),
    "cell-hop-limit": DropReason(Stage.CELLS, "they went round in a loop", _VERIFY),
    "cell-link-failed": DropReason(Stage.CELLS, "their link failed as they crossed it", _FIBRE),
    "cell-crc": DropReason(Stage.CELLS, "they arrived damaged", _FIBRE),
    "cell-internal": DropReason(Stage.CELLS, "the chip has an internal fault", "drain {0}, and replace it"),
    "lost-in-fabric": DropReason(Stage.AFTERMATH, "none of their cells arrived", _LINKS),
    "reassembly-timeout": DropReason(Stage.AFTERMATH, "some of their cells never arrived", _LINKS),
    "credit-watchdog": DropReason(
        Stage.AFTERMATH,
        "their egress port granted no credit",
        "look for a pausing host or a dead NCP in 'ddcos status', then run 'ddcos verify'",
    ),
    "power-off": DropReason(Stage.AFTERMATH, "their box lost power", "check the power of {0}"),
    "link-message-undeliverable": DropReason(Stage.MESSAGE, "an agent's link was out", _AGENTS),
    "inband-message-undeliverable": DropReason(Stage.MESSAGE, "an agent had no way to another", _AGENTS),
    "message-no-agent": DropReason(Stage.MESSAGE, "they were for the agent, which was away", _AGENTS),
    "unsendable": DropReason(Stage.MESSAGE, "the agent's own frames could not be sent", _AGENTS),
}
_UNKNOWN = DropReason(Stage.TABLES, "this release does not know the reason", "upgrade the controller")


def drop_reason(name: str) -> DropReason:
    """A newer box may count a reason that is not listed here. It is taken for a loss."""
    return DROP_REASONS.get(name, _UNKNOWN)
