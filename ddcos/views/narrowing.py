"""Cuts a view down to the rows about the ports that were named."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from pydantic import BaseModel

from ddcos.views import rows
from ddcos.views.rows import Row, Shown


@dataclass(frozen=True, slots=True)
class RowFilter:
    boxes: Collection[str]
    """Those that were named as a whole."""
    ports: Collection[str]

    def narrow(self, shown: Shown[Row]) -> Shown[Row]:
        if self.ports:
            shown.items = [row for row in shown.items if self._keeps(row)]
        return shown

    def touches(self, resources: Iterable[str]) -> bool:
        """Whether any of these boxes and ports was named, or is in or around one that was."""
        around = {port.partition(":")[0] for port in self.ports}
        return any(r in self.ports or r in around or r.partition(":")[0] in self.boxes for r in resources)

    def _keeps(self, row: BaseModel) -> bool:
        match row:
            case rows.PortRow() | rows.LinkRow():
                ports = [f"{row.box}:{row.port}"]
            case rows.QosRow() | rows.SprayRow():
                ports = [f"{row.box}:{port}" for port in row.ports]
            case rows.VoqRow() | rows.NeighborRow() | rows.RouteRow():
                ports = [row.egress]
            case rows.SensorRow():
                cage = f"{row.box}:{row.part.removesuffix('-optic')}"
                ports = [port for port in self.ports if port.partition("/")[0] == cage]
            case rows.AlarmRow():
                return self.touches((row.resource, *row.affects))
            case _:
                return True
        return row.box in self.boxes or any(port in self.ports for port in ports)


NOTHING = RowFilter((), ())
