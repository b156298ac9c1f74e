"""How cells cross the fabric: by each chip's reachability table, and nothing else.

A packet's cells are counts per link, and their whole way is worked out when they leave the ingress chip.
"""

from typing import TYPE_CHECKING

from ddcos_lab.hardware.chip.drops import Loss
from ddcos_lab.hardware.fabric.links import FULL_CELL_BYTES, LinkEnd, chance_of_error, members

if TYPE_CHECKING:
    from ddcos_lab.hardware.chip.chip import VirtualChip

MAX_LINKS_CROSSED = 4
HOP_S = 300e-9
"""Through one chip, besides any queue."""


def usable_links(chip: "VirtualChip", destination: int) -> tuple[int, ...]:
    """Cells already inside the fabric may drain over isolated links; an NCP never starts on one."""
    listed = (
        chip.learner.links_to(destination) if chip.learner else chip.tables.reachability.get(destination, 0)
    )
    return members(listed & chip.in_service or (0 if chip.ncp else listed & chip.with_carrier))


def crosses(end: LinkEnd) -> bool:
    """Whether one control cell sent from this end arrives."""
    if not end.carrier or end.mute:
        return False
    ber = max(end.cable.ber, end.tx_ber) if end.tx_ber else end.cable.ber
    return not ber or end.chip.world.random.random() >= chance_of_error(ber, FULL_CELL_BYTES)


def follow(source: "VirtualChip", destination: int, data: bool = False) -> "tuple[VirtualChip, float] | None":
    """Where and how much later one cell arrives. It moves no cursor or counter. Only `data` vanishes."""
    if source.identity and source.identity.switch_id == destination:
        return source, 0.0
    chip, delay_s = source, 0.0
    for _ in range(MAX_LINKS_CROSSED):
        links = usable_links(chip, destination)
        if not links:
            return None
        # Chance, not turns: a retry in step with other traffic would meet the same bad link for ever.
        end = chip.links[links[int(chip.world.random.random() * len(links))]]
        if end.far is None or not crosses(end):
            return None
        chip = end.far.chip
        if data and (_struck(chip, 1, end.cable.silent_loss) or _struck(chip, 1, chip.faults.silent_loss)):
            return None
        delay_s += end.cable.delay_s + HOP_S * chip.world.stretch
        if chip.ncp:
            return (chip, delay_s) if chip.identity and chip.identity.switch_id == destination else None
        grey = chip.faults.grey
        if grey and grey.harms(destination) and chip.world.random.random() < grey.drop + grey.corrupt:
            return None
    return None


class Spray:
    """One packet's cells, sent in turn over each chip's links to the destination."""

    __slots__ = (
        "_cell_bytes",
        "_destination",
        "arrived",
        "cells",
        "delay_s",
        "first_links",
        "path",
        "wait_s",
    )

    def __init__(self, source: "VirtualChip", destination: int, size_bytes: int, cell_bytes: int) -> None:
        header_bytes = source.platform.cell_header_bytes
        self.cells = -(-size_bytes // (cell_bytes - header_bytes))
        self._cell_bytes = -(-size_bytes // self.cells) + header_bytes
        self._destination = destination
        self.arrived: dict[VirtualChip, int] = {}
        """Cells by the NCP that took them for its own; two can, if they have one switch id."""
        self.path: list[tuple[LinkEnd, int]] = []
        """Each link used, with its cells. The first `first_links` leave the ingress chip."""
        self.delay_s = 0.0
        self.wait_s = 0.0
        """The longest queue met on any link."""
        holders = self._hop({source: self.cells})
        self.first_links = len(self.path)
        for _ in range(MAX_LINKS_CROSSED - 1):
            if not holders:
                return
            holders = self._hop(holders)
        for chip, cells in holders.items():
            chip.drops[Loss.CELL_HOP_LIMIT] += cells

    def _hop(self, holders: "dict[VirtualChip, int]") -> "dict[VirtualChip, int]":
        destination, cell_bytes, path = self._destination, self._cell_bytes, self.path
        world = next(iter(holders)).world
        now = last_free_at = world.clock.now
        cable_s = 0.0
        reached: dict[VirtualChip, int] = {}
        for chip, cells in holders.items():
            links = usable_links(chip, destination)
            if not links:
                chip.drops[Loss.CELL_UNREACHABLE] += cells
                continue
            grey, corrupt = chip.faults.grey, 0.0
            if grey and not chip.ncp and grey.harms(destination):
                if lost := _lose(chip, Loss.CELL_INTERNAL, cells, grey.drop):
                    chip.note_discards(lost)
                    cells -= lost
                corrupt = grey.corrupt
            if chip.faults.silent_loss:
                cells -= _struck(chip, cells, chip.faults.silent_loss)
            width = len(links)
            cursor = chip.cursors.get(destination, 0)
            chip.cursors[destination] = (cursor + cells) % width
            each, extra = divmod(cells, width)
            for turn in range(width if each else extra):
                count = each + (turn < extra)
                end = chip.links[links[(cursor + turn) % width]]
                far, cable, size = end.far, end.cable, count * cell_bytes
                assert far is not None
                path.append((end, count))
                end.out_cells += count
                end.out_bytes += size
                end.free_at = free_at = (end.free_at if end.free_at > now else now) + size * chip.link_byte_s
                if free_at > last_free_at:
                    last_free_at = free_at
                if cable.delay_s > cable_s:
                    cable_s = cable.delay_s
                if end.mute or end.tx_ber or cable.ber or corrupt or cable.silent_loss:
                    count = _survivors(end, far, count, cell_bytes, corrupt)
                    if not count:
                        continue
                far.in_cells += count
                far.in_bytes += count * cell_bytes
                reached[far.chip] = reached.get(far.chip, 0) + count
        self.wait_s = max(self.wait_s, last_free_at - now)
        self.delay_s += last_free_at - now + cable_s + HOP_S * world.stretch
        for chip in [chip for chip in reached if chip.ncp]:
            cells = reached.pop(chip)
            if chip.identity and chip.identity.switch_id == destination:
                self.arrived[chip] = self.arrived.get(chip, 0) + cells
            else:
                chip.drops[Loss.CELL_MISROUTED] += cells
        return reached


def _survivors(end: LinkEnd, far: LinkEnd, cells: int, cell_bytes: int, corrupt: float) -> int:
    if end.mute:
        end.chip.drops[Loss.CELL_LINK_FAILED] += cells
        return 0
    cells -= _struck(far.chip, cells, end.cable.silent_loss)
    if corrupted := _lose(far.chip, Loss.CELL_CRC, cells, corrupt):
        far.note_errors(corrupted)
    # The cable's own errors are reported by its rate, whether or not they hit data.
    cells -= corrupted
    return cells - _lose(far.chip, Loss.CELL_CRC, cells, chance_of_error(far.received_ber, cell_bytes))


def _struck(chip: "VirtualChip", cells: int, share: float) -> int:
    return sum(chip.world.random.random() < share for _ in range(cells)) if share else 0


def _lose(chip: "VirtualChip", reason: Loss, cells: int, share: float) -> int:
    lost = _struck(chip, cells, share)
    if lost:
        chip.drops[reason] += lost
    return lost
