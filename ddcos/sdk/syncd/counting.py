"""From the counters that syncd polls to the shim's."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from ddcos.sdk.counters import ClassCounters, Counters, LinkCounters, PortCounters, VoqCounters
from ddcos.sdk.forwarding import OwnedPort
from ddcos.sdk.syncd import polling
from ddcos.sdk.syncd.client import PollGroup
from ddcos.sdk.syncd.inventory import voq_name
from ddcos.sdk.syncd.translate.routing import system_port_object
from ddcos.sdk.syncd.translate.view import View

Polled = Mapping[str, Mapping[str, str]]
Place = tuple[int, int]
"""A VOQ's system port and class."""

_LEVELS = ("CURR_OCCUPANCY_BYTES", "WATERMARK_BYTES")


def numbers(polled: Polled, key: str | None) -> Counter[str]:
    return Counter({name: int(text) for name, text in polled.get(key or "", {}).items() if text.isdecimal()})


class VoqLifetimes:
    """Keeps what removed VOQs had counted, so that no sum over VOQs falls when a port goes."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[Place, Counter[str]]] = {}
        self._ended: defaultdict[Place, Counter[str]] = defaultdict(Counter)

    def read(self, polled: Polled, voqs: Mapping[str, Place]) -> defaultdict[Place, Counter[str]]:
        for key in self._last.keys() - voqs.keys():
            place, count = self._last.pop(key)
            if count["PACKETS"] or count["DROPPED_PACKETS"]:
                self._ended[place].update({name: n for name, n in count.items() if name not in _LEVELS})
        self._last |= {key: (place, numbers(polled, key)) for key, place in voqs.items() if polled.get(key)}
        queues = defaultdict(Counter[str], self._last.values())
        for place, count in self._ended.items():
            queues[place] = queues[place] + count
        return queues


class CounterSources:
    """The objects that count for the entries of one view."""

    def __init__(self, view: View) -> None:
        inventory = view.inventory
        self._classes = {each.index: each.voq for each in view.qos.classes} if view.qos else {0: 0}
        self._links = {link: list(ports.values()) for link, ports in inventory.links.items()}
        self._ports = {name: inventory.ports[name] for name in view.tables.ports}
        self._system_ports = {name: port.system_port for name, port in view.tables.ports.items()}
        pairs = [(name, index, voq) for name in self._ports for index, voq in self._classes.items()]
        self._queues = {(name, index): inventory.key(f"{name} queue {voq}") for name, index, voq in pairs}
        self._groups = {
            (name, index): inventory.key(f"{name} priority group {index}") for name, index, _ in pairs
        }
        self._voqs: dict[str, tuple[int, int]] = {}
        for block, ports in view.tables.system_ports.items():
            for port in ports:
                name = system_port_object(view, OwnedPort(block.owner, port)).name
                for index, voq in self._classes.items():
                    if key := inventory.key(voq_name(name, voq)):
                        self._voqs[key] = port.id, index

    def groups(self) -> dict[PollGroup, set[str]]:
        return {
            polling.LINKS: {key for keys in self._links.values() for key in keys},
            polling.PORTS: set(self._ports.values()),
            polling.QUEUES: set(filter(None, self._queues.values())),
            polling.PRIORITY_GROUPS: set(filter(None, self._groups.values())),
            polling.VOQS: set(self._voqs),
            polling.WATERMARKS: set(self._voqs),
        }

    def counters(self, polled: Polled, switch: Mapping[str, int], voqs: VoqLifetimes) -> Counters:
        ports = {name: self._port(polled, name) for name in self._ports}
        links = {
            link: _link(sum((numbers(polled, key) for key in keys), Counter()))
            for link, keys in self._links.items()
        }
        queues = voqs.read(polled, self._voqs)
        for (name, index), queue in self._queues.items():
            # Marks are counted at the egress, so they show on the owner's VOQ for the whole fabric.
            if marks := numbers(polled, queue)["WRED_ECN_MARKED_PACKETS"]:
                queues[self._system_ports[name], index]["MARKS"] = marks
        drops = {
            "cell-unreachable": switch.get("REACHABILITY_DROP", 0),
            "reassembly-timeout": switch.get("PACKET_INTEGRITY_DROP", 0),
            "credit-watchdog": sum(each["CREDIT_WD_DELETED_PACKETS"] for each in queues.values()),
            "voq-full": sum(each["DROPPED_PACKETS"] for each in queues.values()),
        }
        return Counters(
            {name: port for name, port in ports.items() if port != PortCounters()},
            {link: counters for link, counters in links.items() if counters != LinkCounters()},
            [_voq(*place, count) for place, count in sorted(queues.items())],
            {reason: count for reason, count in drops.items() if count},
        )

    def _port(self, polled: Polled, name: str) -> PortCounters:
        port, classes = numbers(polled, self._ports[name]), {}
        for index in self._classes:
            group = numbers(polled, self._groups[name, index])
            queue = numbers(polled, self._queues[name, index])
            counters = ClassCounters(
                in_packets=group["PACKETS"],
                in_bytes=group["BYTES"],
                in_drops=group["DROPPED_PACKETS"],
                out_packets=queue["PACKETS"],
                out_bytes=queue["BYTES"],
                pause_frames_sent=port[f"PFC_{index}_TX_PKTS"],
                pause_sent_ns=1000 * port[f"PFC_{index}_TX_PAUSE_DURATION_US"],
                pause_frames_received=port[f"PFC_{index}_RX_PKTS"],
                pause_received_ns=1000 * port[f"PFC_{index}_RX_PAUSE_DURATION_US"],
                storm_drops=queue["DROPPED_PACKETS"],
            )
            if counters != ClassCounters():
                classes[index] = counters
        return PortCounters(
            in_packets=port["IF_IN_UCAST_PKTS"] + port["IF_IN_NON_UCAST_PKTS"],
            in_bytes=port["IF_IN_OCTETS"],
            in_discards=port["IF_IN_DISCARDS"],
            in_errors=port["IF_IN_ERRORS"],
            out_packets=port["IF_OUT_UCAST_PKTS"] + port["IF_OUT_NON_UCAST_PKTS"],
            out_bytes=port["IF_OUT_OCTETS"],
            out_discards=port["IF_OUT_DISCARDS"],
            classes=classes,
            fec_corrected=port["IF_IN_FEC_CORRECTABLE_FRAMES"],
            fec_uncorrectable=port["IF_IN_FEC_NOT_CORRECTABLE_FRAMES"],
        )


def _link(count: Counter[str]) -> LinkCounters:
    return LinkCounters(
        in_cells=count["IF_IN_FABRIC_DATA_UNITS"],
        out_cells=count["IF_OUT_FABRIC_DATA_UNITS"],
        in_bytes=count["IF_IN_OCTETS"],
        out_bytes=count["IF_OUT_OCTETS"],
        crc_errors=count["IF_IN_ERRORS"],
        fec_corrected=count["IF_IN_FEC_CORRECTABLE_FRAMES"],
        fec_uncorrectable=count["IF_IN_FEC_NOT_CORRECTABLE_FRAMES"],
    )


def _voq(system_port: int, traffic_class: int, count: Counter[str]) -> VoqCounters:
    return VoqCounters(
        system_port,
        traffic_class,
        packets=count["PACKETS"],
        bytes=count["BYTES"],
        depth_bytes=count["CURR_OCCUPANCY_BYTES"],
        watermark_bytes=count["WATERMARK_BYTES"],
        drops=count["DROPPED_PACKETS"] + count["CREDIT_WD_DELETED_PACKETS"],
        ecn_marks=count["MARKS"],
    )
