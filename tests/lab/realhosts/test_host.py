"""A real host's frames on its cable, in a rack so slow that one pause lasts minutes."""

import asyncio
import os

from ddcos.hostconfig.server import plan_nics
from ddcos.packets import ethernet, ip, pfc
from ddcos.packets.ethernet import Frame
from ddcos_lab.realhosts import namespace
from ddcos_lab.realhosts.host import RealHost
from tests.lab.hardware.bench import ROCE, ROCE_DSCP, Bench, plan
from tests.lab.realhosts.programs import require_namespaces
from tests.support import eventually, require

END = "ncp-1-1:eth1"


async def test_a_pause_holds_back_a_real_hosts_frames_of_that_class_alone():
    require_namespaces()
    bench = Bench(plan(ncps=2), rate_scale=1e-6)
    rack, port, seen = bench.rack, bench.fabric.host_port(END), []
    mac = rack.chips["ncp-1-1"].pipeline.mac

    def note(frame, towards_chip, _at):
        if towards_chip and (parsed := Frame.parse(frame)).ethertype == ethernet.IPV4:
            seen.append(ip.Packet.parse(parsed.payload).dscp)

    rack.tap(END, note)
    host = RealHost([rack.host(END)], plan_nics(bench.fabric, [port], ["eth0"]), lambda: rack.detach(END))
    (nic,) = host.nics
    rack.attach(END, nic)
    try:
        keeper = await host.admit(os.getpid())
        nic.receive(pfc.frame(mac, {ROCE: pfc.MAX_QUANTA}))
        # Longer than a NIC may take to react, at this scale.
        await rack.clock.sleep(1.5)
        ping, gateway = f"{require('ping')} -c 1 -W 0.01", port.ipv4.ncp
        script = f"{ping} -Q {ROCE_DSCP << 2} {gateway}; {ping} {gateway}"
        program = await asyncio.create_subprocess_exec(
            *namespace.command("enter", str(keeper), "sh", "-c", script)
        )
        await program.wait()
        assert await eventually(lambda: seen) == [0]
        nic.receive(pfc.frame(mac, {ROCE: 0}))
        await eventually(lambda: seen == [0, ROCE_DSCP])
    finally:
        host.end()
        rack.close()
    await eventually(lambda: not os.path.exists(f"/proc/{keeper}"))
