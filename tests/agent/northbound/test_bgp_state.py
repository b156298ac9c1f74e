"""A whole box with a BGP peer, as its clients see it."""

import pytest

from ddcos.config import DataError
from ddcos.packets import bgp
from ddcos_agent.speaker import process
from ddcos_lab.peering.peer import ModelledPeer, as_prefix
from tests.agent.core.scenarios import fabric
from tests.agent.recorder.test_recorder import read
from tests.agent.running import running_box
from tests.support import eventually

PORT = "ncp-1-1:eth36"
PLAIN = fabric(ports=[{"select": PORT, "ipv4": "192.0.2.1/31"}])
PEERED = fabric(
    ports=[{"select": PORT, "ipv4": "192.0.2.1/31"}],
    bgp={"asn": 65000, "peers": [{"port": PORT, "asn": 65100, "import": ["198.51.0.0/16"]}]},
)


async def test_a_session_is_in_the_state_and_its_ending_in_the_log(tmp_path):
    async with running_box(tmp_path, fabric=PEERED) as box, box.gnmi(reader=True) as client:
        peer = ModelledPeer.on(box.rack.host(PORT), "192.0.2.0", 65100)
        peer.announce(map(as_prefix, ("198.51.100.0/24", "203.0.113.0/24")))
        await eventually(lambda: box.service.agent.first.bgp_sessions()[0].received)
        state = await client.get("/ddcos-bgp-state:bgp-state/sessions")
        (session,) = next(iter(state.values()))
        assert [session[key] for key in ("state", "received", "accepted", "modelled")] == [
            "established",
            2,
            1,
            True,
        ]

        peer.send(bgp.message(bgp.UPDATE, b"\xff"))
        await eventually(lambda: not peer.established)
        up, down = await read(box, kinds=["bgp"])
        assert (up.kind, down.kind, "rubbish" in down.text) == ("bgp-up", "bgp-down", True)


async def test_a_real_box_without_bird_refuses_a_peer_and_names_the_package(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "_environment", lambda: {"PATH": str(tmp_path)})
    async with running_box(tmp_path, fabric=PLAIN) as box:
        box.speaker = None
        await box.restart()
        with pytest.raises(DataError, match="install the package bird2"):
            await box.configure(PEERED)
        assert box.service.agent.config.bgp is None
