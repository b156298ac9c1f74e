"""Every reason for which the virtual hardware discards something."""

import enum


class Drop(enum.StrEnum):
    """Frames. Each frame that enters and does not leave is counted under exactly one of these."""

    FRAME_CRC = "frame-crc"
    MALFORMED = "malformed"
    OVERSIZE = "oversize"
    WRONG_MAC = "wrong-mac"
    UNKNOWN_PROTOCOL = "unknown-protocol"
    SOURCE_ADDRESS = "source-address"
    INBAND_PROTECTED = "inband-protected"
    NO_IDENTITY = "no-identity"
    NO_INTERFACE = "no-interface"
    NO_ROUTE = "no-route"
    DISCARD_ROUTE = "discard-route"
    NO_NEIGHBOR = "no-neighbor"
    NO_SYSTEM_PORT = "no-system-port"
    NO_VOQ = "no-voq"
    NO_ENCAP = "no-encap"
    WRONG_VRF = "wrong-vrf"
    UNREACHABLE = "unreachable"
    VOQ_FULL = "voq-full"
    HBM_FULL = "hbm-full"
    HEADROOM = "headroom-exceeded"
    CREDIT_WATCHDOG = "credit-watchdog"
    PFC_STORM = "pfc-storm"
    LOST_IN_FABRIC = "lost-in-fabric"
    REASSEMBLY_TIMEOUT = "reassembly-timeout"
    PORT_DOWN = "port-down"
    PUNT_POLICER = "punt-policer"
    NO_AGENT = "no-agent"
    POWER_OFF = "power-off"


class Loss(enum.StrEnum):
    """Cells, and messages between agents. A frame that loses a cell is counted as a `Drop` too."""

    CELL_UNREACHABLE = "cell-unreachable"
    CELL_MISROUTED = "cell-misrouted"
    CELL_HOP_LIMIT = "cell-hop-limit"
    CELL_LINK_FAILED = "cell-link-failed"
    CELL_CRC = "cell-crc"
    CELL_INTERNAL = "cell-internal"
    LINK_MESSAGE = "link-message-undeliverable"
    INBAND_MESSAGE = "inband-message-undeliverable"
    MESSAGE_NO_AGENT = "message-no-agent"
