"""Every view that one box can give of itself, which the console and `show --direct` offer."""

from collections.abc import Awaitable, Callable
from typing import Any

from ddcos.views import bgp, boxes, optics, ports, routes, tables
from ddcos.views.rows import Shown
from ddcos.views.source import Source

VIEWS: dict[str, Callable[[Source], Awaitable[Shown[Any]]]] = {
    "alarms": boxes.alarms,
    "bgp": bgp.sessions,
    "boxes": boxes.boxes,
    "hardware": boxes.hardware,
    "links": ports.links,
    "neighbors": tables.neighbors,
    "optics": optics.optics,
    "ports": ports.ports,
    "qos": ports.qos,
    "reachability": tables.reachability,
    "routes": routes.routes,
    "voqs": ports.voqs,
}
