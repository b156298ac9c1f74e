"""One end of a fabric link: its carrier, whether it is in service, and the errors that it receives."""

from dataclasses import dataclass
from functools import lru_cache
from math import expm1, log1p
from typing import TYPE_CHECKING

from ddcos.sdk.counters import LinkCounters
from ddcos.sdk.events import LinkChanged, LinkErrors, LinkPeer
from ddcos.sdk.tables import FabricLink

if TYPE_CHECKING:
    from ddcos_lab.hardware.chip.chip import VirtualChip

FULL_CELL_BYTES = 256
FEC_CODEWORD_BYTES = 680
"""RS(544, 514) over 10-bit symbols."""
_ERROR_REPORT_S = 1.0
_LINK_UP_BURST_S = 0.05
_UNPROGRAMMED = FabricLink()


@lru_cache(maxsize=4096)
def members(mask: int) -> tuple[int, ...]:
    return tuple(bit for bit in range(mask.bit_length()) if mask >> bit & 1)


def chance_of_error(ber: float, size_bytes: int) -> float:
    return 1.0 if ber >= 1 else -expm1(8 * size_bytes * log1p(-ber))


@dataclass(slots=True)
class VirtualCable:
    """The two fibres of one link. A cable of several links has one of these for each."""

    delay_s: float
    cut: bool = False
    ber: float = 0.0
    """In both directions, and after FEC."""
    link_up_errors: int = 0
    silent_loss: float = 0.0
    """The share of data cells that vanish on it, with no error at either end."""


UNPLUGGED = VirtualCable(0.0)


class LinkEnd:
    __slots__ = (
        "bad_cells",
        "cable",
        "carrier",
        "chip",
        "crc_errors",
        "far",
        "fec_corrected",
        "fec_uncorrectable",
        "free_at",
        "in_bytes",
        "in_cells",
        "index",
        "mute",
        "out_bytes",
        "out_cells",
        "report_due",
        "reported",
        "tx_ber",
    )

    def __init__(self, chip: "VirtualChip", index: int) -> None:
        self.chip = chip
        self.index = index
        self.far: LinkEnd | None = None
        self.cable = UNPLUGGED
        self.carrier = False
        self.mute = False
        """What this end sends does not arrive, though both ends keep carrier."""
        self.tx_ber = 0.0
        """After FEC, in what this end sends alone."""
        self.free_at = 0.0
        """When the cells queued on this link will have been sent."""
        self.reported: LinkChanged | None = None
        self.report_due = False
        self.clear_counters()

    @property
    def box_link(self) -> int:
        return self.chip.platform.layout.box_link(self.chip.number, self.index)

    @property
    def port(self) -> str:
        return self.chip.platform.layout.name(self.box_link)

    @property
    def name(self) -> str:
        return f"{self.chip.box.name}:{self.port}"

    def clear_counters(self) -> None:
        self.in_cells = self.out_cells = self.in_bytes = self.out_bytes = 0
        self.crc_errors = self.fec_corrected = self.fec_uncorrectable = self.bad_cells = 0

    def counters(self) -> LinkCounters | None:
        if not (
            self.in_cells or self.out_cells or self.crc_errors or self.fec_corrected or self.fec_uncorrectable
        ):
            return None
        traffic = self.in_cells, self.out_cells, self.in_bytes, self.out_bytes
        return LinkCounters(*traffic, self.crc_errors, self.fec_corrected, self.fec_uncorrectable)

    def status(self) -> LinkChanged:
        far = self.far
        if far is None or not self.carrier or far.mute:
            return LinkChanged(self.index, self.carrier, None)
        identity = far.chip.identity
        peer = LinkPeer(identity.switch_id, far.index) if identity else None
        if self.chip.learner:
            return LinkChanged(self.index, True, peer, active=bool(self.chip.in_service >> self.index & 1))
        return LinkChanged(self.index, True, peer, far._isolated())

    def refresh(self) -> None:
        """Works out the state of both ends after anything that may have changed it."""
        far = self.far
        self.chip.world.path_cache.forget()
        if far is None:
            self._settle(False, False)
            return
        if self.chip.world.spoiled and (self.worst_ber or self.cable.silent_loss):
            self.chip.world.path_cache.suspects.add(self)
        carrier = not self.cable.cut and self._lit() and far._lit()
        # Chips that learn talk over each link themselves, so they notice a dead direction with no agent.
        one_way = self.chip.world.learning and (self.mute or far.mute)
        in_service = carrier and not one_way and not self._isolated() and not far._isolated()
        self._settle(carrier, in_service)
        far._settle(carrier, in_service)

    @property
    def received_ber(self) -> float:
        return max(self.cable.ber, self.far.tx_ber) if self.far else 0.0

    @property
    def worst_ber(self) -> float:
        return max(self.received_ber, self.tx_ber)

    def set_ber(self, ber: float, one_way: bool = False) -> None:
        """A rate for both directions replaces those for either."""
        far = self.far
        assert far is not None
        if one_way:
            self.tx_ber = ber
        else:
            self.cable.ber, self.tx_ber, far.tx_ber = ber, 0.0, 0.0
        if ber:
            self.chip.world.spoil()
            self.chip.world.path_cache.suspects.add(self)
        for end in (self, far):
            end.chip.box.fabric_optics = None
            if end.received_ber:
                end.note_errors()

    def note_errors(self, bad_cells: int = 0) -> None:
        """Makes sure that the errors seen, and those that the cable will cause, are reported."""
        self.bad_cells += bad_cells
        if not self.report_due:
            self.report_due = True
            self.chip.world.clock.after(_ERROR_REPORT_S, self._report_errors)

    def _lit(self) -> bool:
        return self.chip.powered and self.chip.tables.fabric_links.get(self.index, _UNPROGRAMMED).enabled

    def _isolated(self) -> bool:
        chip = self.chip
        if chip.identity is None or chip.identity.isolated:
            return True
        return chip.tables.fabric_links.get(self.index, _UNPROGRAMMED).isolated

    def _settle(self, carrier: bool, in_service: bool) -> None:
        chip, bit = self.chip, 1 << self.index
        chip.box.fabric_optics = None
        if carrier != self.carrier:
            self.carrier = carrier
            chip.with_carrier ^= bit
            if not carrier:
                chip.world.carrier_losses += 1
            if carrier and self.cable.link_up_errors:
                chip.world.hold(_LINK_UP_BURST_S, self._report_burst, self.cable.link_up_errors)
            if carrier and self.received_ber:
                self.note_errors()
        if in_service != bool(chip.in_service & bit):
            chip.in_service ^= bit
            if chip.learner:
                chip.learner.relink(bit)
        if chip.session and (status := self.status()) != self.reported:
            self.reported = status
            chip.session.report(status)

    def _report_burst(self, errors: int) -> None:
        if self.carrier:
            self._count_errors(_LINK_UP_BURST_S, errors, errors)

    def _report_errors(self) -> None:
        self.report_due = False
        crc_errors, codewords, self.bad_cells = self.bad_cells, 0, 0
        if self.carrier and self.received_ber:
            crc_errors += self._errored(FULL_CELL_BYTES)
            codewords = self._errored(FEC_CODEWORD_BYTES)
            self.note_errors()
        if self.chip.powered and (crc_errors or codewords):
            self._count_errors(_ERROR_REPORT_S, crc_errors, codewords)

    def _errored(self, size_bytes: int) -> int:
        expected = self._received(_ERROR_REPORT_S, size_bytes) * chance_of_error(
            self.received_ber, size_bytes
        )
        return int(expected + self.chip.world.random.random())

    def _received(self, period_s: float, size_bytes: int) -> int:
        """A link is always full: it carries empty cells when it has no data."""
        return int(period_s * self.chip.platform.fabric_speed_gbps * 1e9 / 8 / size_bytes)

    def _count_errors(self, period_s: float, crc_errors: int, codewords: int) -> None:
        self.crc_errors += crc_errors
        self.fec_uncorrectable += codewords
        if self.chip.session:
            cells = self._received(period_s, FULL_CELL_BYTES)
            self.chip.session.report(LinkErrors(self.index, cells, crc_errors, codewords))
