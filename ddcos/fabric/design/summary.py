"""A planned fabric in figures, and what an operator should know before buying it."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.qos.lossless import derive_qos, explain
from ddcos.platform.ids import Role


def summarize(fabric: Fabric) -> dict[str, Any]:
    """The JSON document of `ddcos plan`."""
    roles = Counter(box.role for box in fabric.boxes.values())
    ncp = fabric.topology.ncp_platform
    qos = derive_qos(fabric.qos, ncp, fabric.ids.voqs_per_port)
    wire = fabric.usual_wire
    figures = explain(fabric.qos, ncp, wire)
    return {
        "name": fabric.name,
        **{role.value: roles[role] for role in Role},
        "boxes": roles.total(),
        "chips": len(fabric.topology.chips),
        "host_ports": fabric.host_port_count,
        "fabric_cables": fabric.topology.cable_count,
        "fabric_links": fabric.topology.link_count,
        "split_cages": fabric.topology.split,
        "cables_per_ncf": fabric.topology.cables_per_ncf,
        "cables_per_spine": fabric.topology.cables_per_spine,
        "links_per_ncf": fabric.topology.links_per_ncf,
        "links_per_spine": fabric.topology.links_per_spine,
        "speedup": round(fabric.speedup, 2),
        "payload_speedup": round(fabric.speedup * (1 - ncp.cell_header_bytes / qos.cell_bytes), 2),
        "voqs_per_ncp": fabric.voqs_per_ncp,
        "voq_limit": ncp.voqs,
        "id_plan": msgspec.to_builtins(fabric.ids),
        "usual_port": wire._asdict(),
        "classes": [
            {
                "index": each.index,
                "name": each.name,
                "dscp": list(each.dscp),
                "lossless": each.lossless,
                "weight": each.weight,
                **{
                    figure.name.replace("-", "_"): figure.value
                    for figure in figures
                    if figure.traffic_class == each.index
                },
            }
            for each in qos.classes
        ],
        "warnings": list(warnings(fabric)),
    }


def new_warnings(old: Fabric | None, new: Fabric) -> list[str]:
    """What a change brings. The operator has already accepted those of the old fabric."""
    accepted = set(warnings(old)) if old else ()
    return [each for each in warnings(new) if each not in accepted]


def warnings(fabric: Fabric) -> Iterator[str]:
    topology, ncp = fabric.topology, fabric.topology.ncp_platform
    links = topology.ncfs_per_pod * topology.links_per_ncf
    fabric_gbps = links * ncp.fabric_speed_gbps
    host_gbps = fabric.busiest_ncp_gbps
    payload = 1 - ncp.cell_header_bytes / (fabric.qos.cell_bytes or ncp.max_cell_bytes)
    if host_gbps > fabric_gbps * payload:
        needed = math.ceil(host_gbps / (ncp.fabric_speed_gbps * payload))
        yield (
            f"the fabric is oversubscribed: an NCP has {host_gbps:,} Gb/s of host ports, but its {links}"
            f" fabric links carry {fabric_gbps * payload:,.0f} Gb/s after cell headers; line rate needs"
            f" {needed} links"
        )
    down = topology.ncps_per_pod * topology.links_per_ncf
    up = topology.spines_per_plane * topology.links_per_spine
    if topology.pods > 1 and up < down:
        yield (
            f"the fabric is oversubscribed between pods: an NCF has {down} links down and {up} up;"
            f" choose a per-plane that divides {topology.ncf_platform.fabric_ports // 2}"
        )
    half = topology.ncf_platform.fabric_ports // 2
    if not topology.spines_per_plane and (used := math.ceil(down / topology.links_per_cage)) > half:
        most = half * topology.links_per_cage // topology.links_per_ncf
        yield (
            f"this pod cannot take a second pod: its NCPs use {used} ports of each NCF, and spines need the"
            f" upper {half}; to grow later, start with spines and at most {most} NCPs per pod"
        )
    if not fabric.qos.pfc_detect_ms and any(each.lossless for each in fabric.qos.classes):
        yield "the PFC watchdog is off: a host that never stops pausing will stall everyone who sends to it"
