"""The back ends that the contract suite runs on. To join it, add a rig to `RIGS`.

A rig is an async context manager that takes a scratch folder and gives a `Rig`. Behind it stand blank chips
for the boxes of `FABRIC`, cabled as planned, with a host on every host port.
"""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from ddcos.sdk.backends import open_chip
from ddcos.sdk.chip import Chip
from ddcos.sdk.remote.server import serve
from ddcos.security.pki import Authority
from ddcos_lab.hardware import Rack
from tests.ddcos.sdk.syncd.rig import syncd_rig
from tests.lab.hardware.bench import plan

FABRIC = plan(ncps=2)


@dataclass
class Rig:
    open: Callable[[str], Awaitable[Chip]]
    """A new session with a box's chip."""
    cut: Callable[[str], None]
    """Pulls the cable at `BOX:PORT`."""


def tls_options(folder, own, peer):
    """For the URL of the end `own`. Each end's key is made when it is first named."""
    for end in (own, peer):
        if not (folder / f"{end}.crt").exists():
            Authority.create(end).credential.save(folder / f"{end}.crt", folder / f"{end}.key")
    return f"?cert={folder}/{own}.crt&key={folder}/{own}.key&peer-cert={folder}/{peer}.crt"


@asynccontextmanager
async def virtual(folder, learning=False):
    rack = Rack.from_fabric(FABRIC, learning=learning)

    async def open_session(box):
        return rack.session(box)

    yield Rig(open_session, rack.cut)
    rack.close()


@asynccontextmanager
async def remote(folder, tcp=False):
    rack, urls = Rack.from_fabric(FABRIC), {}
    async with AsyncExitStack() as stack:
        stack.callback(rack.close)
        for box in FABRIC.boxes:
            url = (
                "tcp://127.0.0.1:0" + tls_options(folder, "chip", "agent")
                if tcp
                else f"unix://{folder}/{box}"
            )
            server = await serve(partial(rack.session, box), url)
            stack.push_async_callback(server.close)
            urls[box] = (
                f"tcp://127.0.0.1:{server.port}" + tls_options(folder, "agent", "chip") if tcp else url
            )

        async def open_session(box):
            chip = await open_chip(urls[box])
            stack.push_async_callback(chip.close)
            return chip

        yield Rig(open_session, rack.cut)


@asynccontextmanager
async def syncd(folder):
    async with syncd_rig(folder, FABRIC) as parts:
        yield Rig(*parts)


RIGS = {
    "virtual": virtual,
    "virtual-learning": partial(virtual, learning=True),
    "remote-unix": remote,
    "remote-tcp": partial(remote, tcp=True),
    "syncd": syncd,
}


async def hear(chip, wanted):
    """Reads events up to the batch that holds one that is wanted, and gives them all."""
    heard = []
    while not any(map(wanted, heard)):
        heard += await chip.events()
    return heard
