"""Waits until the NCPs' chips show that a job's ports have entered its tenant, or left it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection

from ddcos import readback
from ddcos.fabric.plan.planner import Fabric
from ddcos.gnmi.client import GnmiClient
from ddcos.sdk.tables import Table
from ddcos.views.reading import Connect, ask
from ddcos_controller.scheduling.records import Allocation

_TABLE = f"/ddcos-chip:tables/table[name={Table.SYSTEM_PORTS}]"
_BLOCK = _TABLE + "/block[owner={}][part=0]/"
_FIRST_REST_S = 0.03
_LAST_REST_S = 0.5
_BYSTANDER_S = 3.0
"""How long an NCP that the job does not use may take to answer, before it is left until last."""


class TenantSpread:
    """An NCP announces its system ports, hosts and routes as one record, so the first stand for all.

    Chips that agree have one digest, and each table and block is fetched from only one of them.
    """

    def __init__(self, plan: Fabric, allocation: Allocation, owners: Collection[str], entered: bool) -> None:
        self._allocation = allocation
        self._entered = entered
        self._ports = {plan.boxes[box].switch_id: set(allocation.ports[box]) for box in owners}
        self._verdicts: dict[object, bool] = {}
        self._asking: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def wait(self, connect: Connect, ncps: Collection[str], patience_s: float) -> list[str]:
        """Returns those that were not seen to have it."""
        deadline_s, rest_s = time.monotonic() + patience_s, _FIRST_REST_S
        waiting, silent, away = list(ncps) if self._ports else [], list[str](), list[str]()
        while (waiting or silent) and time.monotonic() < deadline_s:
            await asyncio.sleep(rest_s)
            rest_s = min(1.5 * rest_s, _LAST_REST_S)
            if not waiting:  # the rush is over, so one that is silent again is dead, and not just busy
                waiting, dead = await self._round(connect, silent)
                away, silent = away + dead, []
                continue
            # While one lacks it, asking all the others only slows them.
            lacking, unheard = await self._round(connect, waiting[-1:])
            if lacking and rest_s < _LAST_REST_S:
                continue
            others = await self._round(connect, waiting[:-1])
            waiting, silent = others[0] + lacking, silent + unheard + others[1]
        return waiting + silent + away

    async def _round(self, connect: Connect, boxes: list[str]) -> tuple[list[str], list[str]]:
        """Those to ask again, and those that did not answer and that the job can do without."""
        has = (await ask(connect, boxes, self._timely)).found
        silent = [box for box in boxes if has.get(box) is None and box not in self._allocation.ports]
        return [box for box in boxes if not has.get(box) and box not in silent], silent

    async def _timely(self, box: str, client: GnmiClient) -> bool | None:
        try:
            async with asyncio.timeout(None if box in self._allocation.ports else _BYSTANDER_S):
                digest = await client.get(_TABLE + "/digest")
        except TimeoutError:
            return None
        async with self._asking[digest]:
            if digest not in self._verdicts:
                return await self._judge(client)
        return self._verdicts[digest]

    async def _judge(self, client: GnmiClient) -> bool:
        found = await client.get_all(
            [_TABLE + "/digest", *(_BLOCK.format(o) + "digest" for o in self._ports)]
        )
        digests = {path.key("owner"): digest for path, digest in found.items()}
        blocks = {owner: digests.get(str(owner)) for owner in self._ports}
        unknown = [owner for owner, digest in blocks.items() if digest and digest not in self._verdicts]
        paths = [_BLOCK.format(owner) + leaf for owner in unknown for leaf in ("digest", "packed")]
        read = await client.get_all(paths) if paths else {}
        leaves = {(path.key("owner"), path.names[-1]): value for path, value in read.items()}
        for owner in unknown:
            if (str(owner), "packed") in leaves:
                ports = readback.unpack_block(Table.SYSTEM_PORTS, leaves[str(owner), "packed"])
                inside = {port.name for port in ports if port.vrf == self._allocation.tenant}
                wanted = self._ports[owner] if self._entered else set()
                self._verdicts[leaves[str(owner), "digest"]] = inside == wanted
        verdicts = [self._verdicts.get(digest) if digest else not self._entered for digest in blocks.values()]
        if None not in verdicts:
            self._verdicts[digests.get(None)] = all(verdicts)
        return all(verdicts)
