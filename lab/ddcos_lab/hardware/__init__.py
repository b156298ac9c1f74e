"""Virtual chips, cables and hosts. `Rack` holds them all."""

from ddcos_lab.hardware.faults import Grey
from ddcos_lab.hardware.hosts.ping import PingResult
from ddcos_lab.hardware.rack import Rack

__all__ = ["Grey", "PingResult", "Rack"]
