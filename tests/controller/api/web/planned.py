"""A view of a planned fabric with faults written into it, for sizes that are too dear to run."""

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.loader import load_fabric
from ddcos.views.state import BoxInfo, BoxState, LinkReading
from ddcos_controller.telemetry.collector import StreamState, Watched
from ddcos_controller.telemetry.view import FabricView, Wiring
from tests.support import EXAMPLES


def planned_view(example, links=None, stale=()):
    """`links` gives the state of a cable by either end."""
    wiring, up = Wiring(load_fabric(EXAMPLES / f"{example}.yaml")), LinkReading("up")
    boxes = {
        name: Watched(
            name,
            BoxState(BoxInfo(name), dict.fromkeys(peers, up)),
            StreamState.STALE if name in stale else StreamState.LIVE,
        )
        for name, peers in wiring.peers.items()
    }
    for text, state in (links or {}).items():
        near = Endpoint.parse(text)
        for end in (near, wiring.peers[near.box][near.port]):
            boxes[end.box].state.links[end.port] = LinkReading(state, f"it is {state}")
    return FabricView(wiring, boxes)
