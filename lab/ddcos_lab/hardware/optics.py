"""Lasers that fade. The figures are plausible, not measured: errors rise tenfold with each decibel lost."""

from math import comb, expm1, log1p
from typing import TYPE_CHECKING

from ddcos_lab.hardware.fabric.links import FEC_CODEWORD_BYTES, LinkEnd, chance_of_error
from ddcos_lab.hardware.hosts.wire import HostCable

if TYPE_CHECKING:
    from ddcos_lab.hardware.world import RackContext

MOST_FADE_DB = 10.0
NEW_BER = 1e-10

_STEP_S = 1.0
_SYMBOLS, _SYMBOL_BITS, _MENDED_SYMBOLS = 544, 10, 15
_NEVER_BER = 1e-18


def after_fec(ber: float) -> float:
    """The bit error rate that spoils as many codewords as RS(544, 514) fails to mend."""
    bad = -expm1(_SYMBOL_BITS * log1p(-ber))
    beyond = range(_MENDED_SYMBOLS + 1, _SYMBOLS + 1)
    spoiled = sum(comb(_SYMBOLS, n) * bad**n * (1 - bad) ** (_SYMBOLS - n) for n in beyond)
    left = min(ber, -log1p(-min(spoiled, 1 - 1e-9)) / (8 * FEC_CODEWORD_BYTES))
    return left if left > _NEVER_BER else 0.0


class FadingLaser:
    """That of one fabric link's end, or of the NIC on a host's cable."""

    def __init__(self, sender: LinkEnd | HostCable) -> None:
        self._sender = sender
        self._world: RackContext = sender.chip.world
        self.lost_db = self._target_db = self._step_db = 0.0
        self._world.lasers[sender] = self
        self._world.clock.after(_STEP_S, self._step)

    def fade(self, to_db: float, over_s: float) -> None:
        self._target_db, self._step_db = to_db, abs(to_db - self.lost_db) * _STEP_S / max(over_s, _STEP_S)
        if not over_s:
            self._set(to_db)

    def _set(self, lost_db: float) -> None:
        self.lost_db, ber = lost_db, after_fec(_before_fec(lost_db))
        self._world.changes += 1
        if isinstance(sender := self._sender, HostCable):
            if sender.port:
                sender.port.count_codewords()
            sender.ber = ber
        elif sender.far:
            sender.set_ber(ber, one_way=True)
        else:
            sender.tx_ber, sender.chip.box.fabric_optics = ber, None
            self._world.spoil()

    def _step(self) -> None:
        sender, left_db = self._sender, self._target_db - self.lost_db
        if left_db:
            self._set(self.lost_db + max(-self._step_db, min(left_db, self._step_db)))
        if not (self.lost_db or self._target_db):
            del self._world.lasers[sender]
            return
        if isinstance(sender, HostCable):
            if port := sender.port:
                port.counters.fec_corrected += self._corrected(port.entry.speed_gbps)
        elif sender.far and sender.carrier and not sender.mute:
            sender.far.fec_corrected += self._corrected(sender.chip.platform.fabric_speed_gbps)
        self._world.clock.after(_STEP_S, self._step)

    def _corrected(self, speed_gbps: int) -> int:
        codewords = _STEP_S * speed_gbps * 1e9 / 8 / FEC_CODEWORD_BYTES
        return round(codewords * chance_of_error(_before_fec(self.lost_db), FEC_CODEWORD_BYTES))


def _before_fec(lost_db: float) -> float:
    return min(0.5, NEW_BER * float(10**lost_db))
