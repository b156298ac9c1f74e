"""Tells xcvrd, SONiC's optics daemon, what orchagent and portsyncd would: it keeps a laser off until then.

It waits for `PortConfigDone`, finds the ports in CONFIG_DB, and starts a module once its port is both
`admin_status` up and `host_tx_ready`. A write may make it start the module afresh, so only differences go.
"""

from collections.abc import Set

from ddcos.platform.port_names import host_lane
from ddcos.sdk.syncd.board import Board
from ddcos.sdk.syncd.database import APPL_DB, CONFIG_DB, STATE_DB, Command, Database

_Fields = dict[tuple[int, str, str], str]
"""By database, key and field."""


class Xcvrd:
    def __init__(self, database: Database, board: Board) -> None:
        self._database = database
        self._board = board
        self._told: Set[str] | None = None

    def forget(self) -> None:
        self._told = None

    async def tell(self, ready: Set[str]) -> None:
        """Takes the ports, by the board's names, whose SerDes transmit."""
        if ready == self._told or not self._board.file.sonic_ports:
            return
        wanted = self._fields(ready)
        reads = [each for db, key, field in wanted for each in (("SELECT", str(db)), ("HGET", key, field))]
        found = (await self._database.run(reads))[1::2]
        changes: dict[tuple[int, str], list[str]] = {}
        for ((db, key, field), value), old in zip(wanted.items(), found, strict=True):
            if value != old:
                changes.setdefault((db, key), []).extend((field, value))
        writes: list[Command] = []
        for (db, key), flat in changes.items():
            writes += [("SELECT", str(db)), ("HSET", key, *flat)]
        await self._database.run(writes)
        self._told = ready

    def _fields(self, ready: Set[str]) -> _Fields:
        file, fields = self._board.file, _Fields()
        for port, name in file.sonic_ports.items():
            listed, place, index = (
                file.ports.get(port),
                host_lane(port),
                file.optics.get(port.partition("/")[0]),
            )
            if listed and place and index is not None:
                settings = {
                    "index": str(index),
                    "lanes": ",".join(map(str, listed.lanes)),
                    "speed": str(listed.speed_gbps * 1000),
                    "subport": str(place[1] if "/" in port else 0),
                    "admin_status": "up" if port in ready else "down",
                }
                fields |= {(CONFIG_DB, f"PORT|{name}", field): value for field, value in settings.items()}
            fields[STATE_DB, f"PORT_TABLE|{name}", "host_tx_ready"] = str(port in ready).lower()
        fields[APPL_DB, "PORT_TABLE:PortConfigDone", "count"] = str(len(file.sonic_ports))
        return fields
