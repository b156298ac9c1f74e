"""Cables a real syncd's virtual switch to the doubles.

That switch makes up its links' far ends and routes nothing. So this reads what syncd has stored, tells the
switch through its channel for unit tests what each lane would see, and carries in-band frames.
"""

import asyncio
import json
from contextlib import suppress
from types import SimpleNamespace

from ddcos.packets import ethernet, ip
from ddcos.sdk.syncd.database import Database
from tests.ddcos.sdk.syncd.double.silicon import Silicon

_CHANNEL = "SAI_VS_UNITTEST_CHANNEL"
_SEEN = ("FABRIC_ATTACHED_SWITCH_ID", "FABRIC_ATTACHED_PORT_INDEX", "HOST_TX_READY_STATUS", "FABRIC_ATTACHED")


class VirtualSwitch(Silicon):
    library = None

    def __init__(self, name, socket, layout, cabling):
        super().__init__(name, None, cabling)
        self.library = SimpleNamespace(layout=layout, port_names={port: port for port in layout.links})
        self._database = Database(socket)
        self._stored, self._ids, self._told = {}, {}, {}

    def _of_type(self, type):
        found = ((key.partition(":"), fields) for key, fields in self._stored.items())
        return {key: fields for (each, _, key), fields in found if each == type}

    def setting(self, port, name, default=None):
        return self._stored[f"PORT:{self._ids[port]}"].get(name, default) if port in self._ids else None

    @property
    def isolated(self):
        return self._switch.get("SWITCH_ISOLATE")

    @property
    def switch_id(self):
        return self._switch.get("SWITCH_ID")

    @property
    def _switch(self):
        return next(iter(self._of_type("SWITCH").values()), {})

    def report_ports(self):
        pass

    async def run(self, recycle):
        """`recycle` is a socket at the far end of the recycle port."""
        try:
            while True:
                frames = []
                with suppress(OSError):
                    while True:
                        frames.append(ethernet.Frame.parse(recycle.recv(65536)))
                self._stored = await self._database.objects()
                await self._show_far_ends()
                for frame in frames:
                    self._carry(frame)
                await asyncio.sleep(0.1)
        finally:
            await self._database.close()

    async def _show_far_ends(self):
        redis, links = self._database.asic, self.library.layout.links
        real_ids = await redis.hgetall("VIDTORID")
        # It makes its fabric ports last, in the order of its lane map.
        ports = sorted(
            self._of_type("PORT").keys() & real_ids.keys(), key=lambda key: int(real_ids[key][4:], 16)
        )
        self._ids = dict(zip(links, ports[-len(links) :], strict=True)) if self.switch_id and ports else {}
        dark_first = sorted(self._ids, key=lambda port: bool(self.cabling.peer(self.name, port)))
        seen = {
            (port, name): value for port in dark_first for name in _SEEN if (value := self.read(port, name))
        }
        if news := [each for each in seen if seen[each] != self._told.get(each)]:
            pipeline = redis.pipeline().publish(_CHANNEL, '["enable_unittests","true"]')
            for port, name in news:
                key = f"SAI_OBJECT_TYPE_PORT:{real_ids[self._ids[port]]}"
                pipeline.publish(
                    _CHANNEL, json.dumps(["set_ro", key, f"SAI_PORT_ATTR_{name}", seen[port, name]])
                )
            # It counts no packets while unit tests are on.
            await pipeline.publish(_CHANNEL, '["enable_unittests","false"]').execute()
        self._told = seen

    def _carry(self, frame):
        if frame.ethertype != ethernet.IPV4:
            return
        packet = ip.Packet.parse(frame.payload)
        for key, neighbor in self._of_type("NEIGHBOR_ENTRY").items():
            for chip in self.cabling.chips.values():
                owns = (
                    chip is not self
                    and chip.switch_id
                    and chip.library.read(chip.library.switch, "SRC_MAC_ADDRESS")
                    == neighbor["DST_MAC_ADDRESS"]
                )
                if owns and json.loads(key)["ip"] == packet.destination and self.cabling.reaches(self, chip):
                    chip.encapsulate(neighbor["ENCAP_INDEX"], packet)
