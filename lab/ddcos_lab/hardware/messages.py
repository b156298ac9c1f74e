"""How what an agent sends reaches another agent. Left alone, a message arrives at once."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ddcos.sdk.events import HostFrame, InbandMessage, LinkMessage, Packet
from ddcos_lab.hardware.cells import crosses, follow
from ddcos_lab.hardware.drops import Drop, Loss
from ddcos_lab.hardware.links import LinkEnd
from ddcos_lab.hardware.world import MessageKind

if TYPE_CHECKING:
    from ddcos_lab.hardware.chip import VirtualChip


def send(chip: "VirtualChip", packet: Packet) -> None:
    if isinstance(packet, LinkMessage):
        _send_over_link(chip, packet)
    elif isinstance(packet, InbandMessage):
        _send_inband(chip, packet)
    else:
        chip.world.frames_in += 1
        if chip.pipeline is None:
            chip.drop(Drop.PORT_DOWN)
        elif isinstance(packet, HostFrame):
            chip.pipeline.send_frame(packet.port, packet.frame)
        else:
            chip.pipeline.route_for_agent(packet.vrf, packet.packet)


def inband_peer(chip: "VirtualChip", switch_id: int) -> "VirtualChip | None":
    """The NCP that this chip's in-band entry leads to, if that NCP knows the entry for its own."""
    entry = chip.tables.inband_ports.get(switch_id)
    if entry is None or chip.identity is None:
        return None
    arrival = follow(chip, chip.identity.plan.owner(entry.system_port))
    if arrival is None:
        return None
    peer = arrival[0]
    ours = peer.identity and peer.identity.switch_id == switch_id
    return peer if ours and peer.tables.inband_ports.get(switch_id) == entry else None


def _send_over_link(chip: "VirtualChip", message: LinkMessage) -> None:
    end = chip.links[message.link] if 0 <= message.link < len(chip.links) else None
    if end is None or end.far is None or chip.learner or not crosses(end):
        chip.drops[Loss.LINK_MESSAGE] += 1
    else:
        _carry("link", chip, end.far.chip, _arrive_over_link, end, end.far, message.payload)


def _arrive_over_link(end: LinkEnd, far: LinkEnd, payload: bytes) -> None:
    if end.far is far and far.carrier:
        _hand_over(far.chip, LinkMessage(far.index, payload))
    else:
        end.chip.drops[Loss.LINK_MESSAGE] += 1


def _send_inband(chip: "VirtualChip", message: InbandMessage) -> None:
    peer = inband_peer(chip, message.switch_id)
    if peer is None or chip.identity is None:
        chip.drops[Loss.INBAND_MESSAGE] += 1
    else:
        _carry(
            "inband", chip, peer, _hand_over, peer, InbandMessage(chip.identity.switch_id, message.payload)
        )


def _carry(
    kind: MessageKind, source: "VirtualChip", target: "VirtualChip", arrive: Callable[..., None], *what: Any
) -> None:
    world = source.world
    world.messages[kind] += 1
    if world.interference is None:
        arrive(*what)
        return
    for delay_s in world.interference(kind, source.name, target.name):
        if delay_s > 0:
            world.hold(delay_s, arrive, *what)
        else:
            arrive(*what)


def _hand_over(chip: "VirtualChip", message: Packet) -> None:
    if chip.session is None or not chip.session.offer(message):
        chip.drops[Loss.MESSAGE_NO_AGENT] += 1
