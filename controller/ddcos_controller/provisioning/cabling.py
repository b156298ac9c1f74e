"""Whether a new box's cabling checks out, and where a blank one is plugged in. No I/O."""

import math
from collections import Counter
from dataclasses import dataclass

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.ztp.messages import SeenPeer
from ddcos_controller.provisioning.registry import Device
from ddcos_controller.telemetry.view import FabricView


@dataclass(frozen=True, slots=True)
class Cabling:
    planned: int
    verified: int
    faults: list[str]
    """Cables that are wrong, or dark although the far box is up."""
    needed: int
    unit: str = "cables"

    @property
    def waiting_for(self) -> str | None:
        if self.faults:
            more = f" (and {len(self.faults) - 1} more)" if len(self.faults) > 1 else ""
            return f"its cabling: {self.faults[0]}{more}"
        if self.verified < self.needed:
            verified = f"{self.verified} of {self.planned} {self.unit} verified"
            return f"its neighbours: {verified}, {self.needed} needed"
        return None


def check_cabling(view: FabricView, name: str, serial: str) -> Cabling | None:
    """None until the box reports, configured. A neighbour that is away is not the box's fault."""
    plan, state = view.plan, view.live.get(name)
    if not (plan and state and state.about.box == name and state.about.serial.upper() == serial.upper()):
        return None
    peers, verified, spared, faults = view.peers[name], 0, 0, []
    if not peers.keys() <= state.links.keys():
        return None
    for port, link in state.links.items():
        far, miscabled = peers.get(port), link.state == "miscabled"
        if far and not miscabled and (link.peer_box, link.peer_port) == (far.box, far.port):
            verified += 1
        elif far and any(_meant_to_be_out(plan, end) for end in (Endpoint(name, port), far)):
            spared += 1
        elif miscabled:
            faults.append(f"{name}:{port}: {link.reason}")
        elif far and (far.box in view.live or link.peer_box):
            faults.append(
                f"{name}:{port} to {far}: {'the far end gives no id' if link.carrier else 'no carrier'}"
            )
    needed = math.ceil((len(peers) - spared) * plan.intent.topology.min_capacity)
    return Cabling(len(peers), verified, faults, max(needed, min(1, len(peers) - spared)), _unit(plan))


def _unit(plan: Fabric) -> str:
    return "cables" if plan.topology.links_per_cage == 1 else "links"


def _far_port(plan: Fabric, peer: SeenPeer) -> str:
    return plan.ids.port_name(peer.switch_id, peer.far_link)


def _meant_to_be_out(plan: Fabric, end: Endpoint) -> bool:
    return end in plan.drained_links or plan.link_settings(end).enabled is False


def place_of(view: FabricView, device: Device) -> tuple[str, str] | None:
    """The planned box whose cables a blank one has, and the evidence."""
    plan = view.plan
    if plan is None:
        return None
    votes = Counter(
        near.box
        for each in device.neighbours
        if (near := view.peers.get(plan.ids.box_name(each.switch_id), {}).get(_far_port(plan, each)))
    )
    if votes:
        name, count = votes.most_common(1)[0]
        evidence = f"{count} of its {len(device.neighbours)} lit {_unit(plan)} are those of {name}"
        return (name, evidence) if 2 * count > votes.total() else None
    # A site's own script reads no chip. The neighbours then show light, but no id, where the box is.
    lit = [
        name
        for name, box in plan.boxes.items()
        if name not in view.live
        and device.platform in ("", box.platform.name)
        and any(link.carrier and link.peer_switch_id is None for link in view.far_links(name))
    ]
    return (lit[0], f"only the neighbours of {lit[0]} see a blank box") if len(lit) == 1 else None
