"""The contract suite's rig for the syncd back end: doubles, or for the first NCP a real syncd.

`DDCOS_TEST_SYNCD` names the real one's Redis socket, and `DDCOS_TEST_SYNCD_BOARD` its board file.
Each test empties its database and shuts it down, so something must start it again: docs/contributing.md.
"""

import asyncio
import os
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import pytest
from redis.asyncio import Redis

from ddcos.packets import arp
from ddcos.sdk.backends import open_chip
from ddcos.sdk.syncd.board import load_board
from ddcos.sdk.syncd.netdevs import open_netdev
from tests.ddcos.sdk.syncd.boards import bench
from tests.ddcos.sdk.syncd.double.daemon import DOORBELL, cancel
from tests.ddcos.sdk.syncd.double.library import Layout
from tests.ddcos.sdk.syncd.virtual_switch import VirtualSwitch
from tests.support import EXAMPLES, eventually

REAL = os.environ.get("DDCOS_TEST_SYNCD")
FAR_END = os.environ.get("DDCOS_TEST_SYNCD_HOST")
RECYCLE_END = os.environ.get("DDCOS_TEST_SYNCD_RECYCLE")
REAL_BOARD = os.environ.get("DDCOS_TEST_SYNCD_BOARD", str(EXAMPLES / "boards" / "ncp.yaml"))
REAL_BOX = "ncp-1-1"
HOST_MAC = "02:00:00:00:aa:01"


def vet(test):
    if REAL and not (FAR_END and RECYCLE_END):
        pytest.fail(f"{test} needs the netdevs DDCOS_TEST_SYNCD_HOST and DDCOS_TEST_SYNCD_RECYCLE")


async def _blank_real_syncd():
    async with Redis(unix_socket_path=REAL, db=1, decode_responses=True, protocol=2) as redis:

        async def subscribers():
            listening = (await redis.pubsub_numsub(DOORBELL))[0][1]
            return {client["id"] for client in await redis.client_list("pubsub")} if listening else set()

        async def restarted():
            return await subscribers() - old

        old = await eventually(subscribers, 120)
        await (
            redis.pipeline()
            .flushdb()
            .select(2)
            .flushdb()
            .publish("RESTARTQUERY", '["COLD","COLD"]')
            .execute()
        )
        await eventually(restarted, 120)


async def _ask_for_gateway(send, address):
    for _ in range(600):
        # A veth refuses frames while its other end is down.
        with suppress(OSError):
            send(arp.request(HOST_MAC, address.host, address.ncp))
        await asyncio.sleep(0.1)


@asynccontextmanager
async def syncd_rig(folder, fabric):
    """Gives `open` and `cut`. The host on the first NCP's eth1 keeps asking for its gateway."""
    async with bench(folder, fabric, lanes=4) as doubles, AsyncExitStack() as stack:
        if REAL:
            await _blank_real_syncd()
            send = stack.enter_context(open_netdev(FAR_END, 1500)).send
            recycle = stack.enter_context(open_netdev(RECYCLE_END, 9100))
            recycle.setblocking(False)
            switch = VirtualSwitch(REAL_BOX, REAL, Layout.of(load_board(REAL_BOARD)), doubles.cabling)
            stack.push_async_callback(cancel, asyncio.create_task(switch.run(recycle)))
        else:
            silicon = (await doubles.start(REAL_BOX)).silicon
            send = lambda frame: silicon.receive("eth1", frame)  # noqa: E731
        host = asyncio.create_task(_ask_for_gateway(send, fabric.host_port(f"{REAL_BOX}:eth1").ipv4))
        stack.push_async_callback(cancel, host)

        async def open_session(box):
            if not REAL or box != REAL_BOX:
                return await doubles.open(box)
            chip = await open_chip(f"syncd://{REAL}?board={REAL_BOARD}")
            stack.push_async_callback(chip.close)
            return chip

        yield open_session, doubles.cabling.cut
