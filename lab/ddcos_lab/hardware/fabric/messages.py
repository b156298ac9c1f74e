"""How what an agent sends reaches another agent. Left alone, a message arrives at once."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ddcos.base.masks import members
from ddcos.sdk.events import HostFrame, InbandEcho, InbandMessage, LinkMessage, Packet, RoutedPacket
from ddcos_lab.hardware.chip.drops import Drop, Loss
from ddcos_lab.hardware.fabric.cells import crosses, follow
from ddcos_lab.hardware.fabric.links import LinkEnd
from ddcos_lab.hardware.world import MessageKind

if TYPE_CHECKING:
    from ddcos_lab.hardware.chip.chip import VirtualChip

_FULL_SIZED_BYTES = 8000


def send(chip: "VirtualChip", packet: Packet) -> None:
    if type(packet) is LinkMessage:
        _send_over_link(chip, packet)
    elif type(packet) is InbandMessage:
        _send_inband(chip, packet)
    elif type(packet) is InbandEcho:
        _send_echo(chip, packet)
    else:
        chip.world.frames_in += 1
        if chip.pipeline is None:
            chip.drop(Drop.PORT_DOWN)
        elif isinstance(packet, HostFrame):
            chip.pipeline.send_frame(packet.port, packet.frame)
        elif isinstance(packet, RoutedPacket):
            chip.pipeline.route_for_agent(packet.vrf, packet.packet)


def inband_peer(chip: "VirtualChip", switch_id: int) -> "VirtualChip | None":
    """The NCP that this chip's in-band entry leads to, if that NCP knows the entry for its own."""
    entry = chip.tables.inband_ports.get(switch_id)
    if entry is None or chip.identity is None:
        return None
    if chip.learner and not chip.learner.reached() >> switch_id & 1:
        return None
    if chip.identity.plan.owner(entry.system_port) != switch_id:
        return None
    peer = chip.world.path_cache.arrival(chip, switch_id)
    if peer is None and (arrival := follow(chip, switch_id)):
        peer = arrival[0]
    if peer is None:
        return None
    return peer if peer.tables.inband_ports.get(switch_id) == entry else None


def _send_over_link(chip: "VirtualChip", message: LinkMessage) -> None:
    end = chip.links[message.link] if 0 <= message.link < len(chip.links) else None
    if end is None or end.far is None or chip.learner or not crosses(end):
        chip.drops[Loss.LINK_MESSAGE] += 1
    elif chip.world.interference is None:
        chip.world.messages["link"] += 1
        _hand_over(end.far.chip, LinkMessage(end.far.index, message.payload))
    else:
        _meddle("link", chip, end.far.chip, _arrive_over_link, end, end.far, message.payload)


def _arrive_over_link(end: LinkEnd, far: LinkEnd, payload: bytes) -> None:
    if end.far is far and far.carrier:
        _hand_over(far.chip, LinkMessage(far.index, payload))
    else:
        end.chip.drops[Loss.LINK_MESSAGE] += 1


def _send_inband(chip: "VirtualChip", message: InbandMessage) -> None:
    peer = inband_peer(chip, message.switch_id)
    if peer is None or chip.identity is None or _loses_a_cell(chip, message):
        chip.drops[Loss.INBAND_MESSAGE] += 1
        return
    message = InbandMessage(chip.identity.switch_id, message.payload)
    if chip.world.interference is None:
        chip.world.messages["inband"] += 1
        _hand_over(peer, message)
    else:
        _meddle("inband", chip, peer, _hand_over, peer, message)


def _send_echo(chip: "VirtualChip", echo: InbandEcho) -> None:
    world, returned = chip.world, 0
    for switch_id in members(echo.switch_ids):
        peer = inband_peer(chip, switch_id)
        if peer is None or chip.identity is None or inband_peer(peer, chip.identity.switch_id) is not chip:
            chip.drops[Loss.INBAND_MESSAGE] += 1
            continue
        # Like a credit, it passes between chips with no agent's help.
        for delay_s in world.interference("credit", chip.name, peer.name) if world.interference else (0,):
            if delay_s > 0:
                world.hold(delay_s, _hand_over, chip, InbandEcho(1 << switch_id))
            else:
                returned |= 1 << switch_id
    if returned:
        _hand_over(chip, InbandEcho(returned))


def _loses_a_cell(chip: "VirtualChip", message: InbandMessage) -> bool:
    """A full-sized message is data cells, as a host's packet is. For speed, others are one control cell."""
    size, platform = len(message.payload), chip.platform
    if size < _FULL_SIZED_BYTES or chip.world.lossless:
        return False
    cells = size // (platform.max_cell_bytes - platform.cell_header_bytes)
    return not all(follow(chip, message.switch_id, data=True) for _ in range(cells))


def _meddle(
    kind: MessageKind, source: "VirtualChip", target: "VirtualChip", arrive: Callable[..., None], *what: Any
) -> None:
    world = source.world
    world.messages[kind] += 1
    assert world.interference
    for delay_s in world.interference(kind, source.name, target.name):
        if delay_s > 0:
            world.hold(delay_s, arrive, *what)
        else:
            arrive(*what)


def _hand_over(chip: "VirtualChip", message: Packet) -> None:
    if chip.session is None or not chip.session.offer(message):
        chip.drops[Loss.MESSAGE_NO_AGENT] += 1
