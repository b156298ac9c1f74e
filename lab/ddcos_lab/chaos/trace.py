"""Watches what agents write to their chips: a digest of the whole run, and whether state ever goes back."""

import asyncio
import hashlib
from collections.abc import Sequence
from typing import Any, cast

from ddcos.sdk.chip import Chip, Failure
from ddcos.sdk.tables import Table, Write


class WriteTrace:
    """The simulation only ever lowers a port's MTU, so a rising MTU means that an older record won."""

    def __init__(self) -> None:
        self._digest = hashlib.blake2b(digest_size=8)
        self._lowest_mtu: dict[tuple[str, int], int] = {}
        self.regressions: list[str] = []

    @property
    def digest(self) -> str:
        return self._digest.hexdigest()

    def watch(self, box: str, chip: Chip) -> Chip:
        return cast(Chip, _Watched(self, box, chip))

    def note(self, box: str, writes: Sequence[Write]) -> None:
        now = asyncio.get_running_loop().time()
        for table, key, value in writes:
            content = len(value) if isinstance(value, tuple) else value
            self._digest.update(f"{now} {box} {table} {key} {content}".encode())
            if table is Table.SYSTEM_PORTS and value:
                for port in value:
                    lowest = self._lowest_mtu.get((box, port.id), port.mtu)
                    if port.mtu > lowest:
                        self.regressions.append(
                            f"{box} went back to an older system port {port.id} at {now:.3f} s"
                        )
                    self._lowest_mtu[box, port.id] = min(lowest, port.mtu)


class _Watched:
    def __init__(self, trace: WriteTrace, box: str, chip: Chip) -> None:
        self._trace = trace
        self._box = box
        self._chip = chip

    def __getattr__(self, name: str) -> Any:
        return getattr(self._chip, name)

    async def apply(self, writes: Sequence[Write]) -> Sequence[Failure | None]:
        self._trace.note(self._box, writes)
        return await self._chip.apply(writes)
