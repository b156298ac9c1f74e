"""Gives `LaneWatch` the box's readings, and turns what it finds into alarms and `/ddcos-optics:lanes`."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache
from pathlib import Path

import msgspec

from ddcos.config import Selection, Tree
from ddcos.platform.port_names import FabricLayout
from ddcos.sdk.counters import Counters, Sensors
from ddcos.security.files import write_private
from ddcos_agent.box_agent import BoxAgent
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.northbound.lanes import Carried, LaneView, LaneWatch, Trend
from ddcos_agent.northbound.state.trees import keyed, present

log = logging.getLogger(__name__)


class Optics:
    def __init__(self, agent: BoxAgent, file: Path) -> None:
        """`file` keeps what worsened lanes were like before. A sound box never writes it."""
        self._agent = agent
        self._file = file
        remembered: dict[str, Trend] = {}
        with suppress(OSError, msgspec.DecodeError):
            remembered = msgspec.json.decode(file.read_bytes(), type=dict[str, Trend])
        self.watch = LaneWatch(remembered)
        self._saved = _gist(remembered)
        self._config: BoxConfig | None = None
        self._cages: dict[str, tuple[Carried, ...]] = {}

    def update(self, sensors: Sensors, counters: Counters, now_s: float) -> None:
        if (config := self._agent.config) is not self._config:
            self._config, self._cages = config, self._cages_in_use(config) if config else {}
        name = self._agent.layout.name
        corrected = {name(link): n for link, each in counters.links.items() if (n := each.fec_corrected)}
        corrected |= {port: n for port, each in counters.ports.items() if (n := each.fec_corrected)}
        self.watch.update(self._cages, sensors.optics, corrected, now_s)
        if (gist := _gist(remembered := self.watch.remembered())) != self._saved:
            self._saved = gist
            try:
                write_private(self._file, msgspec.json.encode(remembered))
            except OSError as error:
                log.warning("what fading lanes were like will be forgotten at the next start: %s", error)

    def faults(self) -> Iterator[tuple[str, str, str | None, str | None]]:
        """Each failing link or host port: its name, what is wrong, and a link's far box and port."""
        if (config := self._config) is None:
            return
        for port, lane in self.watch.failing().items():
            resource, link = f"{config.slot.name}:{port}", self._agent.layout.link(port)
            number = lane.name.removeprefix(lane.cage).replace(".", " lane ") if lane.name != port else ""
            where = f"{config.slot.name}:{lane.cage}{number}"
            optic = f"optic {lane.serial} in {where}" if lane.serial else where
            reason = f"getting worse at {optic}: {lane.fault}"
            if link is None:
                yield resource, f"{resource}: {reason}", None, None
            elif far := config.links[link].expected:
                box, far_port = (
                    config.plan.box_name(far.switch_id),
                    config.plan.port_name(far.switch_id, far.link),
                )
                yield resource, f"{resource} to {box}:{far_port}: {reason}", box, far_port

    async def state(self, _wanted: Selection) -> Tree:
        return present({"lane": keyed(map(_lane, self.watch.lanes()), "name")})

    def _cages_in_use(self, config: BoxConfig) -> dict[str, tuple[Carried, ...]]:
        layout, speed_gbps = self._agent.layout, self._agent.platform.fabric_speed_gbps
        planned = dict.fromkeys(
            layout.cage(link) for link, each in sorted(config.links.items()) if each.expected
        )
        cages = {cage: _fabric_cage(layout, cage, speed_gbps) for cage in planned}
        for port in sorted(config.ports.values(), key=lambda port: (port.cage, port.channel)):
            cage = f"eth{port.cage}"
            cages[cage] = (*cages.get(cage, ()), Carried(port.name, port.speed_gbps))
        return cages


@cache
def _fabric_cage(layout: FabricLayout, cage: str, speed_gbps: int) -> tuple[Carried, ...]:
    return tuple(Carried(layout.name(link), speed_gbps) for link in layout.links(cage))


def _gist(trends: dict[str, Trend]) -> dict[str, tuple[str, int]]:
    """It changes seldom, so that the disk is spared."""
    return {name: (trend.serial, round(2 * trend.rx_dbm[-1])) for name, trend in trends.items()}


def _lane(lane: LaneView) -> Tree:
    levels = {"rx-power": lane.rx_dbm, "tx-power": lane.tx_dbm, "best-rx-power": lane.best_rx_dbm}
    return present(
        {
            "name": lane.name,
            "port": lane.port,
            "optic-serial": lane.serial,
            **{name: Decimal(f"{dbm:.2f}") for name, dbm in levels.items() if dbm is not None},
            "pre-fec-ber": None if lane.ber is None else round(Decimal(f"{lane.ber:.2e}"), 18),
            "fault": lane.fault,
        }
    )
