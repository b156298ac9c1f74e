"""Views of host ports, fabric links, queues and their thresholds."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from ddcos.base.wording import natural
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.topology import Topology
from ddcos.gnmi.client import GnmiClient
from ddcos.views.links import lost_chips
from ddcos.views.lldp import heard_name
from ddcos.views.readback import link_number
from ddcos.views.reading import bare, read_state
from ddcos.views.rows import LinkRow, PortRow, QosRow, Shown, Transition, VoqRow
from ddcos.views.source import Source
from ddcos.views.state import (
    ALARMS,
    EGRESS_VOQS,
    IDENTITY,
    PFC,
    PORT_TRAFFIC,
    PORTS,
    UNKNOWN,
    USAGE,
    VOQS,
    BoxState,
    VoqReading,
)

_FABRIC = "/ddcos-fabric:fabric-state"
_BLIND = {"state": UNKNOWN, "reason": "the agent has lost its chip"}
_THRESHOLDS = "/ddcos-qos:qos-state/thresholds/port[name={}]"


async def _entries(client: GnmiClient, path: str, member: str, **options: Any) -> list[dict[str, Any]]:
    return [bare(entry) for entry in bare(await client.get(path, **options) or {}).get(member, [])]


async def ports(source: Source) -> Shown[PortRow]:
    async def read(name: str, client: GnmiClient) -> list[PortRow]:
        state = await read_state(client, IDENTITY + ALARMS + PORTS + PORT_TRAFFIC + PFC)
        configured = await _entries(client, "/ietf-interfaces:interfaces", "interface", data_type="config")
        return [_port(name, entry, state) for entry in configured if entry["name"] in state.ports]

    return await source.rows(source.ncps, read)


def _port(box: str, entry: dict[str, Any], state: BoxState) -> PortRow:
    name = entry["name"]
    port = state.ports[name]
    status = port.oper_status if state.sees_chip else UNKNOWN
    families = [entry[family] for family in ("ipv4", "ipv6") if family in entry]
    classes = [counts for key, counts in state.classes.items() if key[0] == name]
    return PortRow(
        box=box,
        port=name,
        state=status if port.admin_status == "up" else "disabled",
        speed_gbps=port.speed_gbps or None,
        mtu=min((family["mtu"] for family in families if "mtu" in family), default=None),
        tenant=port.tenant or None,
        addresses=[
            f"{each['ip']}/{each['prefix-length']}"
            for family in families
            for each in family.get("address", [])
        ],
        host=heard_name(state.speakers(name)) or entry.get("host-port", {}).get("expected-host"),
        description=entry.get("description"),
        in_packets=port.in_unicast_pkts,
        out_packets=port.out_unicast_pkts,
        in_bytes=port.in_octets,
        out_bytes=port.out_octets,
        discards=port.in_discards + port.out_discards,
        errors=port.in_errors,
        pause_sent_s=sum(each.pause_sent_ns for each in classes) / 1e9,
        pause_received_s=sum(each.pause_received_ns for each in classes) / 1e9,
    )


async def links(source: Source) -> Shown[LinkRow]:
    async def read(name: str, client: GnmiClient) -> list[LinkRow]:
        ends = await _entries(client, f"{_FABRIC}/links", "link")
        histories = {
            e["port"]: e["transition"] for e in await _entries(client, f"{_FABRIC}/link-history", "link")
        }
        state = await read_state(client, IDENTITY + ALARMS)
        if not state.sees_chip:
            ends = [end | _BLIND for end in ends]
        elif source.plan and name in source.plan.boxes and (lost := lost_chips(state)):
            ends += _planned_links(source.plan.topology, name, lost)
        counts = {e["port"]: e for e in await _entries(client, f"{_FABRIC}/link-counters", "link")}
        return [
            _link(name, end, histories.get(end["port"], []), counts.get(end["port"], {}))
            for end in sorted(ends, key=lambda end: link_number(end["port"]))
            if end["state"] != "unused" or end.get("carrier")
        ]

    return await source.rows(source.names, read)


def _planned_links(topology: Topology, box: str, chips: set[int]) -> Iterator[dict[str, Any]]:
    for port, far in topology.expected_peers(box).items():
        if (chip := topology.chip_of(Endpoint(box, port)).number) in chips:
            yield {"port": port, "chip": chip, "expected-box": far.box, "expected-port": far.port, **_BLIND}


def _link(box: str, end: dict[str, Any], history: list[dict[str, Any]], counts: dict[str, Any]) -> LinkRow:
    peer_box = end.get("peer-box") or f"switch-{end.get('peer-switch-id')}"
    return LinkRow(
        box=box,
        port=end["port"],
        chip=end.get("chip", 1),
        state=end["state"],
        reason=end.get("reason", ""),
        since=end.get("since") if history else None,
        peer=f"{peer_box}:{end['peer-port']}" if "peer-port" in end else None,
        expected=f"{end['expected-box']}:{end['expected-port']}" if "expected-box" in end else None,
        history=[
            Transition(time=each.get("time"), state=each["state"], reason=each.get("reason", ""))
            for each in history
        ],
        **{
            name: int(counts.get(name.replace("_", "-"), 0))
            for name in ("in_cells", "out_cells", "crc_errors", "fec_uncorrectable")
        },
    )


async def voqs(source: Source) -> Shown[VoqRow]:
    """Each NCP's total and its worst few; for one NCP, every egress port that it has queued for too."""

    async def read(name: str, client: GnmiClient) -> list[VoqRow]:
        state = await read_state(client, USAGE + VOQS + (() if source.whole_fabric else EGRESS_VOQS))
        return list(_voq_rows(name, state)) if "voqs" in state.usage else []

    return await source.rows(source.ncps, read)


def _voq_rows(box: str, state: BoxState) -> Iterator[VoqRow]:
    classes = [asdict(each) for each in state.voq_classes.values()] or [asdict(VoqReading())]
    total = {
        name: (max if name == "watermark_bytes" else sum)([each[name] for each in classes])
        for name in classes[0]
    }
    yield VoqRow(box=box, egress="all", traffic_class=None, voqs=state.usage["voqs"].used, **total)
    for (egress, index, port), voq in sorted(
        state.worst_voqs.items(), key=lambda item: -item[1].watermark_bytes
    ):
        yield VoqRow(box=box, egress=f"{egress}:{port}", traffic_class=int(index), voqs=None, **asdict(voq))
    for (egress, port), voq in sorted(state.egress_voqs.items(), key=lambda item: natural(":".join(item[0]))):
        yield VoqRow(box=box, egress=f"{egress}:{port}", traffic_class=None, voqs=None, **asdict(voq))


async def qos(source: Source) -> Shown[QosRow]:
    """A box explains its own numbers with `ddcos.fabric.qos.lossless.explain`; alike ports are read once."""

    async def read(name: str, client: GnmiClient) -> list[QosRow]:
        alike = defaultdict(list)
        for path, wire in (await client.get_all([_THRESHOLDS.format("*") + "/wire"])).items():
            alike[wire].append(path.key_values[0])
        for names in alike.values():
            names.sort(key=natural)
        classes = await _entries(client, "/ddcos-qos:qos", "class", data_type="config") if alike else []
        dscp = {each["index"]: each.get("dscp", []) for each in classes}
        return [
            QosRow(
                box=name,
                ports=names,
                wire=wire,
                traffic_class=each["index"],
                class_name=each["name"],
                lossless=each["lossless"],
                dscp=dscp.get(each["index"], []),
                setting=figure["name"],
                value=int(figure["value"]),
                why=figure["why"],
            )
            for wire, names in alike.items()
            for each in await _entries(client, _THRESHOLDS.format(names[0]), "class")
            for figure in each["figure"]
        ]

    return await source.rows(source.ncps, read)
