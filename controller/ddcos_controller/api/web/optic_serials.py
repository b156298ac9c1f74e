"""Where each optic is, by its serial. Serials are not streamed, so the boxes are read when one is sought."""

import asyncio
import time

from ddcos.gnmi.client import GnmiClient, Subscription
from ddcos.views.reading import ask
from ddcos_controller.telemetry.service import Telemetry

_SERIALS = "/ietf-hardware:hardware/component[name=*]/serial-num"
_SUFFIX = "-optic"


class OpticSerials:
    """A reading serves as long as a sample of the sensors does, so that typing errors load no box."""

    def __init__(self) -> None:
        self._cages: dict[str, dict[str, str]] = {}
        self._read_s: dict[str, float] = {}
        self._turn = asyncio.Lock()

    async def by_box(self, telemetry: Telemetry) -> dict[str, dict[str, str]]:
        """The serial in each cage. A box that does not answer keeps those that it last had."""
        async with self._turn:
            view, fresh_s = telemetry.view, time.monotonic() - telemetry.collector.pace.sensors_s
            due = [name for name in view.live if self._read_s.get(name, fresh_s) <= fresh_s]
            self._cages |= (await ask(telemetry.connect, due, _serials)).found
            self._read_s |= dict.fromkeys(due, time.monotonic())
            return {name: self._cages[name] for name in view.names if name in self._cages}


async def _serials(_: str, client: GnmiClient) -> dict[str, str]:
    return {
        path.key_values[0].removesuffix(_SUFFIX): serial
        async for batch in client.subscribe([Subscription(_SERIALS)], once=True)
        for path, serial in batch.updates
        if path.key_values[0].endswith(_SUFFIX)
    }
