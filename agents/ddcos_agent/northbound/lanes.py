"""Follows each lane's light and corrected errors, to name an optic that is failing while FEC still hides it.

Optics differ by several decibels when new, so a lane is judged against its own best. That is forgotten when
its optic is changed, or when it returns from darkness at another level, as after work at the far end.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from ddcos.sdk.counters import DARK_DBM, Optic

CODEWORD_BITS = 5440
"""RS(544, 514) over 10-bit symbols, which mends a bit error rate of up to 2.4e-4 (IEEE 802.3 clause 119)."""
FADE_DB = 2.0
HIGH_BER = 1e-5
RISEN_BER = 1e-7
"""This is a fault only in a lane that was once `RISE` times better."""
RISE = 100
SAME_LEVEL_DB = 0.5
RECOVERED = 0.75
"""A lane is well again below this share of each limit."""
SAMPLES = 3
"""Each figure is the best of so many readings, so that a link's training or a nudged plug is no trend."""

_LIT_DBM = DARK_DBM + 10
_LEAST_BER = 1e-10


class Carried(NamedTuple):
    """A fabric link or a host port. Those of a cage share its lanes equally, in order."""

    port: str
    speed_gbps: int


class Trend(msgspec.Struct, gc=False):
    serial: str
    best_rx_dbm: float
    best_tx_dbm: float
    rx_dbm: tuple[float, ...]
    """The last few readings with light, as are the next two."""
    tx_dbm: tuple[float, ...]
    bers: tuple[float, ...] = ()
    best_ber: float = 1.0
    dark: bool = False
    fault: str = ""

    @property
    def rx_fade_db(self) -> float:
        return self.best_rx_dbm - max(self.rx_dbm)

    @property
    def tx_fade_db(self) -> float:
        return self.best_tx_dbm - max(self.tx_dbm)

    @property
    def ber(self) -> float | None:
        return min(self.bers) if len(self.bers) == SAMPLES else None

    @property
    def worsened(self) -> bool:
        faded = max(self.rx_fade_db, self.tx_fade_db) >= SAME_LEVEL_DB
        return faded or (self.ber or 0) >= 10 * max(self.best_ber, _LEAST_BER)


class LaneView(NamedTuple):
    name: str
    """`fab7.3` or `eth2.5`; a cage with one lane gives it its own name."""
    cage: str
    port: str
    serial: str | None
    rx_dbm: float | None
    tx_dbm: float | None
    best_rx_dbm: float | None
    ber: float | None
    """Before FEC. None until it has been measured."""
    fault: str


def bit_error_rate(corrected: int, speed_gbps: int, period_s: float) -> float:
    """Errors are taken to be independent, so that a codeword is clean with the chance exp(-bits × rate)."""
    codewords = speed_gbps * 1e9 * period_s / CODEWORD_BITS
    return -math.log1p(-min(corrected / codewords, 0.999)) / CODEWORD_BITS


class LaneWatch:
    def __init__(self, remembered: Mapping[str, Trend]) -> None:
        self._trends = dict(remembered)
        """By `CAGE.LANE`. A cage gets them once its readings have moved, or it has had errors."""
        self._followed = {name.partition(".")[0] for name in remembered}
        self._cages: Mapping[str, Sequence[Carried]] = {}
        self._optics: Mapping[str, Optic] = {}
        self._corrected: Mapping[str, int] = {}
        self._read_s: list[float] = []

    def update(
        self,
        cages: Mapping[str, Sequence[Carried]],
        optics: Mapping[str, Optic],
        corrected: Mapping[str, int],
        now_s: float,
    ) -> None:
        """`corrected` has the total of each port that has had any."""
        for cage, ports in cages.items():
            optic, before = optics.get(cage), self._optics.get(cage)
            if cage not in self._followed:
                steady = optic == before if before else not (optic and _too_dim(optic, optic.rx_dbm))
                if steady and not (corrected and any(each.port in corrected for each in ports)):
                    continue
                self._followed.add(cage)
                for number, _, rx_dbm, tx_dbm in _lanes(ports, before or optic):
                    trend = self._trends[f"{cage}.{number}"] = _new(before or optic, rx_dbm, tx_dbm)
                    if len(self._read_s) > SAMPLES and not trend.dark:
                        trend.bers, trend.best_ber = (0.0,) * SAMPLES, 0.0
            for number, (port, speed_gbps), rx_dbm, tx_dbm in _lanes(ports, optic):
                grown = corrected.get(port, 0) - self._corrected.get(port, 0)
                known = bool(self._read_s) and now_s > self._read_s[-1] and grown >= 0
                ber = bit_error_rate(grown, speed_gbps, now_s - self._read_s[-1]) if known else None
                self._follow(f"{cage}.{number}", optic, rx_dbm, tx_dbm, ber)
        self._cages, self._optics, self._corrected = cages, optics, corrected
        self._read_s = [*self._read_s[-SAMPLES:], now_s]

    def _follow(
        self, name: str, optic: Optic | None, rx_dbm: float, tx_dbm: float, ber: float | None
    ) -> None:
        trend = self._trends.get(name)
        if trend and min(rx_dbm, tx_dbm) < _LIT_DBM:
            trend.dark, trend.fault = True, ""
            return
        if (
            trend is None
            or trend.serial != (optic.serial if optic else "")
            or (trend.dark and abs(rx_dbm - trend.rx_dbm[-1]) > SAME_LEVEL_DB)
        ):
            trend = self._trends[name] = _new(optic, rx_dbm, tx_dbm)
            ber = None
        elif trend.dark:
            trend.dark, ber = False, None
        trend.rx_dbm = (*trend.rx_dbm[1 - SAMPLES :], rx_dbm)
        trend.tx_dbm = (*trend.tx_dbm[1 - SAMPLES :], tx_dbm)
        trend.best_rx_dbm = max(trend.best_rx_dbm, min(trend.rx_dbm))
        trend.best_tx_dbm = max(trend.best_tx_dbm, min(trend.tx_dbm))
        if ber is not None:
            trend.bers = (*trend.bers[1 - SAMPLES :], ber)
            if len(trend.bers) == SAMPLES:
                trend.best_ber = min(trend.best_ber, max(trend.bers))
        trend.fault = "" if trend.dark else _fault(trend, optic)

    def remembered(self) -> dict[str, Trend]:
        """What a restarted agent could not measure again."""
        return {name: trend for name, trend in self._trends.items() if trend.worsened}

    def lanes(self) -> Iterator[LaneView]:
        for cage in self._cages:
            yield from self._views(cage)

    def failing(self) -> dict[str, LaneView]:
        """By port, its dimmest failing lane."""
        cages = {name.partition(".")[0] for name, trend in self._trends.items() if trend.fault}
        views = [
            view for cage in sorted(cages & self._cages.keys()) for view in self._views(cage) if view.fault
        ]
        return {view.port: view for view in sorted(views, key=lambda view: -(view.rx_dbm or 0))}

    def _views(self, cage: str) -> Iterator[LaneView]:
        optic = self._optics.get(cage)
        lanes = list(_lanes(self._cages[cage], optic))
        for number, (port, _), rx_dbm, tx_dbm in lanes:
            trend = self._trends.get(name := f"{cage}.{number}")
            name = name if len(lanes) > 1 else cage
            clean = 0.0 if len(self._read_s) > 1 and rx_dbm >= _LIT_DBM else None
            ber, fault = (None if trend.dark else trend.ber, trend.fault) if trend else (clean, "")
            if optic:
                best_dbm = trend.best_rx_dbm if trend else rx_dbm
                yield LaneView(name, cage, port, optic.serial, rx_dbm, tx_dbm, best_dbm, ber, fault)
            else:
                yield LaneView(name, cage, port, None, None, None, None, ber, fault)


def _lanes(ports: Sequence[Carried], optic: Optic | None) -> Iterator[tuple[int, Carried, float, float]]:
    """Each lane's number, port and light. Where there is no optic, as on copper, the light is steady."""
    received = (optic.lane_rx_dbm or (optic.rx_dbm,)) if optic else (0.0,)
    sent = (optic.lane_tx_dbm or (optic.tx_dbm,)) if optic else (0.0,)
    count = max(len(ports), len(received))
    for lane in range(count):
        levels = (max(DARK_DBM, each[lane * len(each) // count]) for each in (received, sent))
        yield lane + 1, ports[lane * len(ports) // count], next(levels), next(levels)


def _new(optic: Optic | None, rx_dbm: float, tx_dbm: float) -> Trend:
    dark = min(rx_dbm, tx_dbm) < _LIT_DBM
    return Trend(optic.serial if optic else "", rx_dbm, tx_dbm, (rx_dbm,), (tx_dbm,), dark=dark)


def _too_dim(optic: Optic, rx_dbm: float) -> bool:
    return optic.low_rx_dbm is not None and _LIT_DBM <= rx_dbm < optic.low_rx_dbm


def _fault(trend: Trend, optic: Optic | None) -> str:
    """In whole decibels and decades, so that an alarm's text seldom changes."""
    share, signs = RECOVERED if trend.fault else 1.0, []
    if trend.tx_fade_db >= FADE_DB * share:
        signs.append(f"its laser has faded by {trend.tx_fade_db:.0f} dB")
    if trend.rx_fade_db >= FADE_DB * share:
        signs.append(f"it receives {trend.rx_fade_db:.0f} dB less light than it did")
    elif optic and _too_dim(optic, max(trend.rx_dbm)):
        signs.append(f"it receives less than the {optic.low_rx_dbm:g} dBm that the optic needs")
    limit = min(HIGH_BER, max(RISEN_BER, RISE * trend.best_ber))
    if trend.ber and trend.ber >= limit * share:
        signs.append(f"FEC corrects one bit in 1e{-round(math.log10(trend.ber))}")
    return ", and ".join(signs)
