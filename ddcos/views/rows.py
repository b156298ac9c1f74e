"""The objects that `show` lists."""

from datetime import datetime
from typing import Generic, TypeVar

from pydantic import BaseModel, Field

Row = TypeVar("Row", bound=BaseModel)


class Shown(BaseModel, Generic[Row]):
    items: list[Row]
    missing: dict[str, str] = Field(default={}, description="Boxes that could not be read, with the reason.")
    notes: list[str] = Field(default=[])


class AlarmRow(BaseModel):
    kind: str
    resource: str = Field(description="A box or an endpoint.")
    text: str
    affects: list[str] = Field(description="A cable's other end, or the other boxes that share this alarm.")
    grouped: int = Field(description="How many of the boxes' own alarms this one stands for.")
    raised: datetime
    cleared: datetime | None = None
    host: str | None = Field(default=None, description="The NIC, the server, or a list of them.")
    under: str | None = Field(
        default=None,
        description="A box whose own trouble hides this fault. It stands until it is seen to end.",
    )
    jobs: list[str] = Field(default=[], description="The allocations whose traffic it touches.")


class BoxRow(BaseModel):
    name: str
    role: str
    state: str = Field(description="`up`, `blank`, `stale` (the rest is as last heard) or `absent`.")
    reason: str | None = None
    heard: datetime | None = Field(default=None, description="When a stale box was last heard.")
    platform: str | None
    serial: str | None
    software: str | None
    revision: int
    links_up: int | None = Field(description="Null, like `ports_up`, unless the box is reporting.")
    links_total: int
    ports_up: int | None
    ports_total: int


class PortRow(BaseModel):
    box: str
    port: str
    state: str = Field(description="`up`, `down`, `disabled`, or `unknown` while the box has lost its chip.")
    speed_gbps: int | None
    mtu: int | None
    tenant: str | None
    addresses: list[str]
    host: str | None = Field(description="As it names itself by LLDP, or else as it is expected.")
    description: str | None
    in_packets: int
    out_packets: int
    in_bytes: int
    out_bytes: int
    discards: int
    errors: int
    pause_sent_s: float
    pause_received_s: float


class Transition(BaseModel):
    time: datetime | None
    state: str
    reason: str


class LinkRow(BaseModel):
    box: str
    port: str
    chip: int = 1
    state: str
    reason: str
    since: datetime | None
    peer: str | None = Field(description="The far end that the chip sees.")
    expected: str | None
    in_cells: int
    out_cells: int
    crc_errors: int
    fec_uncorrectable: int
    history: list[Transition] = Field(description="The last few changes, oldest first.")


class SprayRow(BaseModel):
    box: str
    chip: int = 1
    destinations: list[str] = Field(description="The NCPs that share these links.")
    ports: list[str] = Field(description="Whole cages, then halves, then single links.")
    source: str = Field(description="`programmed`, or `derived` from link peers where chips learn it.")


class VoqRow(BaseModel):
    box: str = Field(description="The ingress NCP, which holds the queue.")
    egress: str = Field(description="An endpoint, or `all` for the box's total.")
    traffic_class: int | None = Field(description="Null for all classes together.")
    voqs: int | None = Field(description="On a total: how many the chip has allocated.")
    depth_bytes: int
    watermark_bytes: int
    packets: int
    bytes: int
    credit_bytes: int
    drops: int
    ecn_marks: int


class QosRow(BaseModel):
    box: str
    ports: list[str] = Field(description="The ports that have this speed, MTU and cable length.")
    wire: str
    traffic_class: int
    class_name: str
    lossless: bool
    dscp: list[int]
    setting: str
    value: int
    why: str


class NeighborRow(BaseModel):
    box: str = Field(description="The NCP whose chip holds the entry.")
    tenant: str | None
    address: str
    mac: str
    egress: str
    system_port: int
    encap_index: int


class RouteRow(BaseModel):
    box: str = Field(description="The NCP whose chip holds the entry.")
    tenant: str | None
    prefix: str
    protocol: str = Field(description="`connected`, `static`, `bgp`, or `unknown` if only the chip has it.")
    via: str | None = Field(description="Null for a port's own subnet, and for a discard.")
    egress: str = Field(description="An endpoint, or `drop`.")
    system_port: int = Field(description="-1 for a discard.")
    active: bool = Field(description="The chip forwards by it.")
    reason: str = Field(description="Why it won or lost.")
    shared_from: str | None = Field(default=None, description="The other tenant that it leads into.")
    local_preference: int | None = Field(default=None, description="Like the next three, of a BGP path.")
    as_path_length: int | None = None
    origin: int | None = None
    med: int | None = None


class BgpRow(BaseModel):
    box: str
    port: str
    tenant: str | None
    peer: str
    asn: int
    state: str = Field(description="`established`, or another state of RFC 4271.")
    since: datetime | None = Field(description="When it became, or stopped being, established.")
    received: int = Field(description="The prefixes that the peer announces.")
    accepted: int = Field(description="Those of them that are imported.")
    announced: int
    last_error: str | None
    modelled: bool = Field(description="The peer is the lab's model of one.")


class LaneRow(BaseModel):
    box: str
    lane: str
    port: str = Field(description="The fabric link or the host port that uses it.")
    serial: str | None = Field(description="Of the optic. Null, like the light, if none can be read.")
    rx_dbm: float | None
    best_rx_dbm: float | None = Field(description="The most that it has steadily received with this optic.")
    tx_dbm: float | None
    pre_fec_ber: float | None = Field(description="Null until it has been measured, and in the dark.")
    fault: str = Field(description="How it has worsened, if it is failing.")


class SensorRow(BaseModel):
    box: str
    part: str
    ok: bool | None
    serial: str | None
    readings: dict[str, float] = Field(description="Each name ends in its unit.")
