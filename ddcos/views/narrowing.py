"""Cuts a view down to the rows about the ports, or the prefix, that were named."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from ipaddress import ip_interface

from pydantic import BaseModel

from ddcos.base.errors import BadInput
from ddcos.base.wording import quoted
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
            case rows.PortRow() | rows.LinkRow() | rows.LaneRow() | rows.BgpRow():
                ports = [f"{row.box}:{row.port}"]
            case rows.QosRow() | rows.SprayRow():
                ports = [f"{row.box}:{port}" for port in row.ports]
            case rows.VoqRow() | rows.NeighborRow() | rows.RouteRow():
                ports = [row.egress]
            case rows.SensorRow():
                cage = f"{row.box}:{row.part.removesuffix('-optic')}"
                ports = [port for port in self.ports if port.replace(".", "/").partition("/")[0] == cage]
            case rows.AlarmRow():
                return self.touches((row.resource, *row.affects))
            case _:
                return True
        return row.box in self.boxes or any(port in self.ports for port in ports)


NOTHING = RowFilter((), ())


@dataclass(frozen=True, slots=True)
class RouteFilter:
    prefixes: tuple[str, ...] = ()
    """Of these, longest first, each table shows the first that it forwards by. With none, all routes."""
    unused: bool = False
    """Also the paths that lost, or cannot be used."""

    @classmethod
    def of(cls, wanted: str | None, unused: bool = False) -> "RouteFilter":
        """A prefix stands for itself, and an address for its longest match."""
        if wanted is None:
            return cls((), unused)
        try:
            given = ip_interface(wanted.strip())
        except ValueError:
            given = None
        if given is None or "%" in wanted:
            raise BadInput(f"{quoted(wanted)} is no prefix or address; give one like 10.99.0.0/24")
        network = given.network
        if given.ip != network.network_address:
            raise BadInput(f"{given} has host bits set; give the prefix {network}, or the address {given.ip}")
        steps = range(1 if "/" in wanted else network.prefixlen + 1)
        return cls(tuple(str(network.supernet(step)) for step in steps), unused)


ROUTES_IN_USE = RouteFilter()
