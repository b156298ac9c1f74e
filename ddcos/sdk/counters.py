"""What a chip counts and senses. Whatever has never counted anything is absent, and reads as zero."""

import msgspec

DARK_DBM = -40.0
"""0.1 µW, the least that a module can report (CMIS 5, page 11h)."""


class ClassCounters(msgspec.Struct, omit_defaults=True):
    """One traffic class on one host port."""

    in_packets: int = 0
    in_bytes: int = 0
    in_drops: int = 0
    out_packets: int = 0
    out_bytes: int = 0
    pause_frames_sent: int = 0
    pause_sent_ns: int = 0
    pause_frames_received: int = 0
    pause_received_ns: int = 0
    storm_drops: int = 0


class PortCounters(msgspec.Struct, omit_defaults=True):
    in_packets: int = 0
    in_bytes: int = 0
    in_discards: int = 0
    in_errors: int = 0
    out_packets: int = 0
    out_bytes: int = 0
    out_discards: int = 0
    roce_in_lossy_packets: int = 0
    classes: dict[int, ClassCounters] = {}
    in_oversize_frames: int = 0
    """Those of `in_errors` that were larger than the MTU."""
    fec_uncorrectable: int = 0
    """Codewords, which a bad cable spoils even while it is idle."""
    fec_corrected: int = 0
    """Codewords that FEC mended, over all the port's lanes."""


class LinkCounters(msgspec.Struct, omit_defaults=True):
    """Data cells only: messages between agents are not counted."""

    in_cells: int = 0
    out_cells: int = 0
    in_bytes: int = 0
    out_bytes: int = 0
    crc_errors: int = 0
    fec_corrected: int = 0
    """Codewords that FEC mended. They arrive on an idle or isolated link too."""
    fec_uncorrectable: int = 0


class VoqCounters(msgspec.Struct, omit_defaults=True):
    system_port: int
    traffic_class: int
    packets: int = 0
    bytes: int = 0
    depth_bytes: int = 0
    watermark_bytes: int = 0
    """The greatest depth in the last ten seconds or so."""
    credit_bytes: int = 0
    drops: int = 0
    ecn_marks: int = 0


class Counters(msgspec.Struct, omit_defaults=True):
    ports: dict[str, PortCounters] = {}
    links: dict[int, LinkCounters] = {}
    voqs: list[VoqCounters] = []
    drops: dict[str, int] = {}
    """Every packet or cell that the chip discarded, by reason: see `drops.DROP_REASONS`."""


class Fan(msgspec.Struct, frozen=True):
    ok: bool
    rpm: int | None
    percent: float | None = None
    """Of full speed. A box may give only this."""


class PowerSupply(msgspec.Struct, frozen=True):
    ok: bool
    watts: float | None


class Temperature(msgspec.Struct, frozen=True):
    celsius: float
    limit_celsius: float | None = None


class Optic(msgspec.Struct, frozen=True):
    serial: str
    rx_dbm: float
    """Of the dimmest lane, as is `tx_dbm`. No light at all reads as `DARK_DBM`."""
    tx_dbm: float
    celsius: float
    lane_rx_dbm: tuple[float, ...] = ()
    """For each of the cage's electrical lanes, in order; empty if the module does not tell them apart."""
    lane_tx_dbm: tuple[float, ...] = ()
    low_rx_dbm: float | None = None
    """The module's own warning threshold for received light."""


class Sensors(msgspec.Struct, frozen=True):
    fans: tuple[Fan, ...] = ()
    power_supplies: tuple[PowerSupply, ...] = ()
    optics: dict[str, Optic] = {}
    """By cage: `fab3`, `eth7`."""
    temperatures: dict[str, Temperature] = {}
    """By the vendor's names."""
