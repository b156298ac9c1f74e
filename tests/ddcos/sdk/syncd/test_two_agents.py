"""`ddcos agent` twice, each in a network namespace with its own double and real netdevs."""

import asyncio
import random
import subprocess
from contextlib import AsyncExitStack

from ddcos.packets import arp, ethernet, icmp
from ddcos_agent.loop import Agent
from tests.agent.running import running_fabric
from tests.ddcos.sdk.rigs import FABRIC
from tests.ddcos.sdk.syncd.boards import box_config
from tests.ddcos.sdk.syncd.entries import ways
from tests.ddcos.sdk.syncd.namespace import Unavailable, network_namespace
from tests.ddcos.sdk.test_contract import ID, IDS, NCF, NCP, OTHER
from tests.support import eventually, missing, require

MACS = {NCP: "02:00:00:00:aa:01", OTHER: "02:00:00:00:aa:02"}
HOSTS = {box: FABRIC.host_port(f"{box}:eth1").ipv4 for box in MACS}


async def stop(process):
    process.terminate()
    await asyncio.to_thread(process.wait)


async def test_two_agents_exchange_records_and_program_each_others_neighbors(doubles, tmp_path):
    for program in ("unshare", "nsenter", "ip"):
        require(program)
    async with AsyncExitStack() as stack:
        try:
            namespaces = {box: stack.enter_context(network_namespace()) for box in MACS}
        except Unavailable:
            missing("this system has no network namespaces with TAP devices for this user")
        # Each box's folder gets its configuration on a virtual chip, and then moves to the double.
        async with running_fabric(tmp_path, FABRIC) as lab:
            folders = {box: lab.boxes[box].folder for box in MACS}
        ncf = Agent(await doubles.open(NCF, poll_s=0.5), random.Random(1))
        await ncf.start(box_config(FABRIC, NCF))
        stack.callback(ncf.stop)
        for box, namespace in namespaces.items():
            (await doubles.start(box, ports=None)).silicon.make_tap = namespace.make_tap
            options = ["--sdk", doubles.url(box, poll_s=0.5), "--state", folders[box]]
            process = subprocess.Popen([*namespace.enter, require("ddcos"), "agent", *options])
            stack.push_async_callback(stop, process)
        chips = {box: doubles.syncds[box].silicon for box in MACS}

        def answered(box):
            chips[box].receive("eth1", arp.request(MACS[box], HOSTS[box].host, HOSTS[box].ncp))
            frames = map(ethernet.Frame.parse, chips[box].sent["eth1"])
            return any(frame.destination == MACS[box] for frame in frames)

        await eventually(lambda: all([answered(box) for box in MACS]), 120)  # noqa: C419
        for box, peer in ((NCP, OTHER), (OTHER, NCP)):
            syncd, address = doubles.syncds[box], HOSTS[peer].host
            await eventually(lambda: isinstance(ways(syncd, "eth1", address), set), 120)  # noqa: B023
            [(system_port, mac, _)] = ways(syncd, "eth1", address)
            assert (system_port, mac) == (IDS.system_ports(ID[peer])[1], MACS[peer])
            ping = icmp.echo_request(HOSTS[box].host, address, 1, 1, b"across the fabric")
            chips[box].receive("eth1", ping.frame(IDS.router_mac(ID[box]), MACS[box]))
            delivered = ethernet.Frame.parse(chips[peer].sent["eth1"][-1])
            assert (delivered.destination.lower(), delivered.payload[:45]) == (
                MACS[peer],
                ping._replace(ttl=63).encode(),
            )
