"""A box's Prometheus metrics, as text. Written directly, since the client library renders far more slowly."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

from ddcos.sdk.counters import ClassCounters, Counters, LinkCounters, PortCounters, Sensors
from ddcos.sdk.drops import DROP_REASONS
from ddcos_agent.box_agent import BoxAgent
from ddcos_agent.core.bgp.views import SessionState
from ddcos_agent.core.views import LinkState, PeerState
from ddcos_agent.northbound.alarms import Alarms
from ddcos_agent.northbound.readings import Readings
from ddcos_agent.northbound.state.chip import usage
from ddcos_agent.northbound.state.system import software_version
from ddcos_agent.northbound.state.voqs import EgressNames, class_totals, worst_voqs

_Rows = Iterable[tuple[str, float]]

# Metric, the field that it shows, help.
_PORT = (
    ("port_receive_bytes_total", "in_bytes", "Bytes received from the host."),
    ("port_transmit_bytes_total", "out_bytes", "Bytes sent to the host."),
    ("port_receive_packets_total", "in_packets", "Packets received from the host."),
    ("port_transmit_packets_total", "out_packets", "Packets sent to the host."),
    ("port_receive_drops_total", "in_discards", "Packets from the host that were discarded."),
    ("port_transmit_drops_total", "out_discards", "Packets for the host that were discarded at the port."),
    ("port_receive_errors_total", "in_errors", "Damaged or oversize frames received."),
    ("port_fec_corrected_total", "fec_corrected", "Codewords that FEC repaired."),
    ("port_fec_uncorrectable_total", "fec_uncorrectable", "Codewords that FEC could not repair."),
    ("port_roce_in_lossy_packets_total", "roce_in_lossy_packets", "RoCE packets received in a lossy class."),
)
_CLASS = (
    ("class_receive_bytes_total", "in_bytes", "Bytes received in a traffic class."),
    ("class_transmit_bytes_total", "out_bytes", "Bytes sent in a traffic class."),
    ("class_receive_drops_total", "in_drops", "Packets received in a traffic class and discarded."),
    ("pfc_storm_drops_total", "storm_drops", "Packets discarded by the PFC watchdog."),
)
_LINK = (
    ("fabric_link_receive_cells_total", "in_cells", "Data cells received."),
    ("fabric_link_transmit_cells_total", "out_cells", "Data cells sent."),
    ("fabric_link_receive_bytes_total", "in_bytes", "Bytes received in data cells."),
    ("fabric_link_transmit_bytes_total", "out_bytes", "Bytes sent in data cells."),
    ("fabric_link_crc_errors_total", "crc_errors", "Cells received with a bad CRC."),
    ("fabric_link_fec_corrected_total", "fec_corrected", "Codewords that FEC repaired."),
    ("fabric_link_fec_uncorrectable_total", "fec_uncorrectable", "Codewords that FEC could not repair."),
)
_VOQ_CLASS = (
    ("voq_enqueued_bytes_total", "bytes", "Bytes queued in all VOQs of a class."),
    ("voq_credit_bytes_total", "credit_bytes", "Credit granted to all VOQs of a class."),
    ("voq_drops_total", "drops", "Packets dropped by all VOQs of a class."),
    ("voq_ecn_marks_total", "ecn_marks", "Packets marked CE by all VOQs of a class."),
    ("voq_depth_bytes", "depth_bytes", "Bytes now held by all VOQs of a class."),
)
_WORST_VOQ = (
    ("worst_voq_depth_bytes", "depth_bytes", "Depth of each of the few deepest VOQs."),
    ("worst_voq_watermark_bytes", "watermark_bytes", "Recent peak depth of each of the few deepest VOQs."),
)
_AGENT = (
    ("agent_messages_sent_total", "messages_sent", "Messages sent to other agents."),
    ("agent_messages_received_total", "messages_received", "Messages received from other agents."),
    ("agent_table_writes_total", "table_writes", "Writes to the chip's tables."),
    ("agent_write_failures_total", "write_failures", "Writes that the chip refused."),
    ("agent_audit_repairs_total", "audit_repairs", "Table entries that the self-audit repaired."),
)
_TABLE = (
    ("table_used_entries", "used", "Entries in use in a chip table."),
    ("table_limit_entries", "limit", "Entries that a chip table can hold."),
)
_BGP = (
    ("bgp_received_prefixes", "received", "Prefixes that a BGP peer announces."),
    ("bgp_accepted_prefixes", "accepted", "Prefixes that are imported from a BGP peer."),
    ("bgp_announced_prefixes", "announced", "Prefixes that are announced to a BGP peer."),
    ("bgp_session_losses_total", "drops", "Times that an established BGP session has ended."),
)
_OPTIC = (
    ("optic_receive_power_dbm", "rx_dbm", "Optical power received."),
    ("optic_transmit_power_dbm", "tx_dbm", "Optical power sent."),
    ("optic_temperature_celsius", "celsius", "An optic's temperature."),
)
_LANE = (
    ("optic_lane_receive_power_dbm", "lane_rx_dbm", "Optical power received on one lane of a cage."),
    ("optic_lane_transmit_power_dbm", "lane_tx_dbm", "Optical power sent on one lane of a cage."),
)

REFUSALS = (
    *("bad-mac", "malformed", "malformed-record", "misaddressed", "outside-id-block", "oversized"),
    *("oversized-record", "replayed", "truncated", "unexpected-link", "unknown-key", "unknown-version"),
    *("unproven-incarnation", "host-bad-mac", "host-malformed", "host-outside-subnet", "host-unknown-port"),
    *("too-many-hosts", "too-many-lldp-neighbors"),
)
"""Like every counter, each is served from zero: `rate` cannot see the burst with which a series is born."""


class _Page:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def family(self, name: str, about: str, rows: _Rows) -> None:
        name = f"ddcos_{name}"
        # + 0: True is written 1
        if samples := [f"{name}{labels} {value + 0}\n" for labels, value in rows if value is not None]:
            kind = "counter" if name.endswith("_total") else "gauge"
            self.lines += [f"# HELP {name} {about}\n# TYPE {name} {kind}\n", *samples]

    def fields(self, families: Iterable[tuple[str, str, str]], sources: Mapping[str, object]) -> None:
        for name, field, about in families:
            self.family(name, about, ((labels, getattr(source, field)) for labels, source in sources.items()))


@lru_cache(maxsize=16_384)
def _labels(names: str, *values: object) -> str:
    texts = (str(value).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") for value in values)
    return "{" + ",".join(f'{name}="{text}"' for name, text in zip(names.split(), texts, strict=True)) + "}"


@lru_cache(maxsize=16_384)
def _port_labels(port: str, host: str | None, names: str = "", *values: object) -> str:
    if host is None:
        return _labels(f"port {names}", port, *values)
    server, _, nic = host.partition(":")
    return _labels(f"port host nic {names}", port, server, nic, *values)


async def render_metrics(
    agent: BoxAgent, readings: Readings, alarms: Alarms, hosts: Mapping[str, str]
) -> str:
    """`hosts` names the host of each port that has one. Without the chip, no port or link is up or down."""
    page = _Page()
    counters, sensors = await readings.counters(), await readings.sensors()
    reached = counters is not None and not any(chip.lost for chip in agent.chips)
    page.family("chip_up", "Whether the agent can reach every chip of its box.", [("", reached)])
    raised = ((_labels("kind resource", alarm.kind, alarm.resource), 1) for alarm in alarms.raised())
    page.family("box_alarm_active", "An alarm that this box has raised.", raised)
    _box(page, agent)
    if counters:
        _links(page, agent)
        _ports(page, agent, hosts)
        _routing(page, agent)
        _traffic(page, agent, counters, hosts)
        _voqs(page, agent, counters)
    if sensors:
        _sensors(page, sensors)
    return "".join(page.lines)


def _box(page: _Page, agent: BoxAgent) -> None:
    config, chip, counters = agent.config, agent.description, agent.counters()
    name, fabric = (config.slot.name, config.fabric) if config else ("", "")
    names, hostname = "name hostname fabric platform serial version", (config and config.hostname) or name
    about = _labels(names, name, hostname, fabric, chip.platform, chip.serial, software_version())
    page.family("box_info", "What this box is.", [(about, 1)])
    page.fields(_AGENT, {"": counters})
    refusals = dict.fromkeys(REFUSALS, 0) | counters.refusals
    refused = ((_labels("reason", reason), count) for reason, count in refusals.items())
    page.family("agent_refused_total", "Messages and host frames that the agent refused.", refused)
    page.fields(
        _TABLE, {_labels("table", used.name): used for used in usage(agent.first.tables(), chip.limits)}
    )
    if config and chip.host_cages:
        peers = Counter(peer.state for peer in agent.first.peers())
        by_state = ((_labels("state", state), peers[state]) for state in PeerState)
        page.family("directory_peers", "Other NCPs, by the state of their records.", by_state)
    if reachability := agent.reachability():
        page.family("reachable_ncps", "NCPs that this box has a way to.", [("", len(reachability))])


def _links(page: _Page, agent: BoxAgent) -> None:
    planned = {agent.layout.name(link.link): link.state for link in agent.links() if link.expected}
    up = [(_labels("port", port), state is LinkState.UP) for port, state in planned.items()]
    page.family("fabric_link_up", "Whether a planned fabric link is in service.", up)
    states = ((_labels("port state", *item), 1) for item in planned.items() if item[1] is not LinkState.UP)
    page.family(
        "fabric_link_out_of_service", "A planned link that is not in service, with its state.", states
    )
    if planned:
        ratio = sum(in_service for _, in_service in up) / len(planned)
        page.family("fabric_capacity_ratio", "The share of planned fabric links in service.", [("", ratio)])


def _ports(page: _Page, agent: BoxAgent, hosts: Mapping[str, str]) -> None:
    configured = agent.config.ports if agent.config else {}
    ports = {_port_labels(name, hosts.get(name)): port for name, port in configured.items()}
    page.fields([("port_enabled", "enabled", "Whether a host port is enabled.")], ports)
    up = ((labels, agent.first.port_up(port.name)) for labels, port in ports.items())
    page.family("port_up", "Whether a host port has carrier.", up)
    speeds = ((labels, port.speed_gbps * 10**9 // 8) for labels, port in ports.items())
    page.family("port_speed_bytes_per_second", "A host port's speed.", speeds)


def _routing(page: _Page, agent: BoxAgent) -> None:
    config, router = agent.config, agent.first.router
    if config is None or router is None:
        return
    names = {port.system_port: name for name, port in config.ports.items()}
    hops = (hop for hop in sorted(router.own.next_hops) if hop.system_port in names)
    alive = (
        (_labels("port address", names[hop.system_port], hop.address), not router.death(hop)) for hop in hops
    )
    page.family("next_hop_up", "Whether a next hop on one of this box's ports answers.", alive)
    sessions = {_labels("port peer", each.port, each.peer): each for each in agent.first.bgp_sessions()}
    up = ((labels, each.state is SessionState.ESTABLISHED) for labels, each in sessions.items())
    page.family("bgp_session_up", "Whether a BGP session is established.", up)
    page.fields(_BGP, sessions)
    peers = config.bgp.peers if config.bgp else ()
    limits = ((_labels("port peer", peer.port, peer.address), peer.max_prefixes) for peer in peers)
    page.family("bgp_limit_prefixes", "Prefixes that a BGP peer may announce.", limits)


def _traffic(page: _Page, agent: BoxAgent, counters: Counters, hosts: Mapping[str, str]) -> None:
    # Idle ports and links show zeros, so that `increase` sees their first traffic and their first error.
    config = agent.config
    ports = dict.fromkeys(config.ports if config else (), PortCounters()) | counters.ports
    links = (
        dict.fromkeys(filter(agent.knows, config.links if config else ()), LinkCounters()) | counters.links
    )
    page.fields(_PORT, {_port_labels(name, hosts.get(name)): port for name, port in ports.items()})
    page.fields(_LINK, {_labels("port", agent.layout.name(n)): link for n, link in links.items()})
    indexes = [each.index for each in config.qos.classes] if config and config.qos else []
    idle = dict.fromkeys(indexes, ClassCounters())
    classes = {(name, n): each for name, port in ports.items() for n, each in (idle | port.classes).items()}
    page.fields(_CLASS, {_port_labels(p, hosts.get(p), "class", n): each for (p, n), each in classes.items()})
    pauses = [
        (_port_labels(name, hosts.get(name), "class direction", index, direction), frames, pause_ns)
        for (name, index), each in classes.items()
        for direction, frames, pause_ns in (
            ("sent", each.pause_frames_sent, each.pause_sent_ns),
            ("received", each.pause_frames_received, each.pause_received_ns),
        )
    ]
    page.family("pfc_pause_frames_total", "PFC frames.", ((labels, frames) for labels, frames, _ in pauses))
    paused = ((labels, pause_ns / 1e9) for labels, _, pause_ns in pauses)
    page.family("pfc_pause_seconds_total", "Time paused: sent pauses the host, received the NCP.", paused)
    reasons = dict.fromkeys(DROP_REASONS, 0) | counters.drops
    drops = ((_labels("reason", reason), count) for reason, count in reasons.items())
    page.family("chip_drops_total", "Packets and cells that the chip discarded.", drops)


def _voqs(page: _Page, agent: BoxAgent, counters: Counters) -> None:
    qos = agent.config.qos if agent.config else None
    totals = class_totals(counters.voqs, [each.index for each in qos.classes] if qos else [])
    page.fields(_VOQ_CLASS, {_labels("class", index): total for index, total in totals.items()})
    egress = EgressNames(agent.first.tables())
    worst = {
        _labels("egress_box egress_port class", *egress(voq.system_port), voq.traffic_class): voq
        for voq in worst_voqs(counters.voqs)
    }
    page.fields(_WORST_VOQ, worst)


def _sensors(page: _Page, sensors: Sensors) -> None:
    fans = {_labels("fan", f"fan{n}"): fan for n, fan in enumerate(sensors.fans, 1)}
    page.fields([("fan_ok", "ok", "Whether a fan works."), ("fan_speed_rpm", "rpm", "A fan's speed.")], fans)
    page.fields([("fan_speed_percent", "percent", "A fan's share of its full speed.")], fans)
    temperatures = {_labels("sensor", name): each for name, each in sensors.temperatures.items()}
    page.fields([("temperature_celsius", "celsius", "A temperature inside the box.")], temperatures)
    supplies = {_labels("psu", f"psu{n}"): supply for n, supply in enumerate(sensors.power_supplies, 1)}
    page.fields([("psu_ok", "ok", "Whether a power supply works.")], supplies)
    page.fields([("psu_power_watts", "watts", "A power supply's load.")], supplies)
    page.fields(_OPTIC, {_labels("port", cage): optic for cage, optic in sensors.optics.items()})
    for name, field, about in _LANE:
        levels = (
            (_labels("port lane", cage, number), dbm)
            for cage, optic in sensors.optics.items()
            for number, dbm in enumerate(getattr(optic, field), 1)
        )
        page.family(name, about, levels)
