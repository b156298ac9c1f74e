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


def secret_file(folder, secret="a secret of enough bytes\n", name="secret"):
    (folder / name).write_text(secret)
    return folder / name


@asynccontextmanager
async def virtual(folder, learning=False):
    rack = Rack.from_fabric(FABRIC, learning=learning)

    async def open_session(box):
        return rack.session(box)

    yield Rig(open_session, rack.cut)
    rack.close()


@asynccontextmanager
async def remote(folder, tcp=False):
    rack, query, urls = Rack.from_fabric(FABRIC), f"?secret-file={secret_file(folder)}", {}
    async with AsyncExitStack() as stack:
        stack.callback(rack.close)
        for box in FABRIC.boxes:
            url = "tcp://127.0.0.1:0" if tcp else f"unix://{folder}/{box}"
            server = await serve(partial(rack.session, box), url + query)
            stack.push_async_callback(server.close)
            urls[box] = (f"tcp://127.0.0.1:{server.port}" if tcp else url) + query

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
