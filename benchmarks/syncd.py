"""One NCP of the pod, programmed through the syncd back end.

syncd is the tests' double, a Python process on a real Redis. The counts of requests hold for any syncd;
the times say nothing about a chip.
"""

import asyncio
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.needs import program
from ddcos.fabric.loader import load_fabric
from ddcos.fabric.qos import lossless
from ddcos.platform.ids import ENCAP_BASE
from ddcos.sdk import fib
from ddcos.sdk.syncd.backend import SyncdChip, connect
from ddcos.sdk.tables import (
    BlockKey,
    FabricLink,
    FibKey,
    Identity,
    Neighbor,
    NextHop,
    NextHopGroup,
    RouterInterface,
    SystemPort,
    Table,
    Target,
    ToGroup,
    ToInterface,
    Write,
)
from ddcos_agent.core.directory.directory import inband_ports
from ddcos_agent.northbound.configuration import box_config
from ddcos_controller.intent.compile import compile_box

REPO = Path(__file__).resolve().parent.parent
BOARD = REPO / "examples" / "boards" / "ncp.yaml"
BOX = "ncp-1-1"
SMALL = {"example": "small.yaml", "routes": 2000}


def _batches(example: str) -> list[list[Write]]:
    """The box's own entries, then each owner's record by itself, as they would arrive."""
    fabric = load_fabric(REPO / "examples" / example)
    box, plan = fabric.boxes[BOX], fabric.ids
    config = box_config(compile_box(fabric, [(1, bytes(32))], BOX), box.platform)
    batches = [
        [
            Write(Table.IDENTITY, 0, Identity(box.switch_id, box.role, plan)),
            Write(Table.QOS, 0, lossless.derive_qos(fabric.qos, box.platform, plan.voqs_per_port)),
            *(Write(Table.PORTS, name, port.host_port) for name, port in config.ports.items()),
            *(
                Write(
                    Table.ROUTER_INTERFACES, name, RouterInterface(name, "", (f"10.64.0.{2 * port.cage}/31",))
                )
                for name, port in config.ports.items()
            ),
            *(Write(Table.FABRIC_LINKS, link, FabricLink(isolated=False)) for link in config.links),
            *(Write(Table.INBAND_PORTS, ncp, port) for ncp, port in inband_ports(plan).items()),
        ]
    ]
    for ncp in plan.ncp_ids:
        ports, neighbors = [], []
        subnets: dict[FibKey, dict[Target, int]] = {}
        for port in config.ports.values():
            id, subnet = plan.system_ports(ncp)[port.cage], f"10.64.{ncp}.{2 * port.cage}"
            ports.append(
                SystemPort(id, port.name, port.speed_gbps, port.mtu, "", plan.voqs_per_port, port.ecn)
            )
            host = f"10.64.{ncp}.{2 * port.cage + 1}"
            neighbors.append(Neighbor("", host, "02:00:00:00:00:01", id, ENCAP_BASE + port.cage))
            key, bit = fib.locate_prefix("", f"{subnet}/31")
            subnets.setdefault(key, {})[ToInterface("", id)] = 1 << bit
        blocks = {
            Table.SYSTEM_PORTS: tuple(ports),
            Table.NEIGHBORS: tuple(neighbors),
        }
        pages = [Write(Table.FIB, key, fib.make_page(masks)) for key, masks in subnets.items()]
        batches.append([*(Write(table, BlockKey(ncp), block) for table, block in blocks.items()), *pages])
    return batches


def _no_netdev(name: str, mtu: int) -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)


async def _apply(chip: SyncdChip, writes: list[Write]) -> None:
    if failures := [failure for failure in await chip.apply(writes) if failure]:
        raise RuntimeError(failures[0].detail)


async def _measure(url: str, example: str, routes: int) -> list[Figure]:
    batches = _batches(example)
    ports = sum(len(batch[0].value) for batch in batches[1:])
    *_, (_, last_owner, hosts), _ = batches[-1]
    batches[-1][1] = Write(Table.NEIGHBORS, last_owner, hosts[:-1])
    chip = await connect(url, _no_netdev)
    wire, started_s, cpu_s = chip.client.transport, time.perf_counter(), time.process_time()
    for batch in batches:
        await _apply(chip, batch)
    name = f"syncd double, {ports:,} system ports"
    figures = [
        Figure(f"{name}: requests", wire.requests, "requests"),
        Figure(f"{name}: time", time.perf_counter() - started_s, "s"),
        Figure(f"{name}: the agent's CPU", time.process_time() - cpu_s, "s"),
    ]
    requests, started_s = wire.requests, time.perf_counter()
    await _apply(chip, [Write(Table.NEIGHBORS, last_owner, hosts)])
    figures += [
        Figure(
            "syncd double, new remote neighbour: requests", wire.requests - requests, "requests", at_most=2
        ),
        Figure("syncd double, new remote neighbour: time", 1000 * (time.perf_counter() - started_s), "ms"),
    ]
    started_s = time.perf_counter()
    tables = await chip.read_back()
    figures.append(Figure("syncd double, read-back: time", time.perf_counter() - started_s, "s"))
    await chip.close()
    started_s = time.perf_counter()
    chip = await connect(url, _no_netdev)
    if await chip.read_back() != tables or sum(map(len, tables.system_ports.values())) != ports:
        raise RuntimeError("the chip does not hold what was written")
    figures.append(Figure("syncd double, agent restart: time", time.perf_counter() - started_s, "s"))
    await _apply(chip, [Write(table, *entry) for table in Table for entry in tables[table].items()])
    figures.append(
        Figure("syncd double, agent restart: writes", chip.client.transport.writes, "writes", at_most=0)
    )
    figures += await _routes(chip, hosts[:2], routes)
    await chip.close()
    return figures


async def _routes(chip: SyncdChip, hosts: Sequence[Neighbor], routes: int) -> list[Figure]:
    size = 1 << fib.page_bits(24)

    def page(number: int, count: int) -> Write:
        key = FibKey("", 32, 24, (11 << 16) // size + number)
        return Write(Table.FIB, key, fib.make_page({ToGroup(1): (1 << count) - 1}))

    hops = [
        Write(Table.NEXT_HOPS, n, NextHop("", each.system_port, each.address)) for n, each in enumerate(hosts)
    ]
    full, rest = divmod(routes, size)
    await _apply(chip, [*hops, Write(Table.NEXT_HOP_GROUPS, 1, NextHopGroup((0, 1)))])
    steps = {
        f"{routes:,} routes": ([*(page(n, size) for n in range(full)), page(full, rest)], None),
        "one more route": ([page(full, rest + 1)], 1),
        "their next hop is lost": (
            [Write(Table.NEXT_HOP_GROUPS, 1, NextHopGroup((0,))), hops[1]._replace(value=None)],
            2,
        ),
    }
    figures = []
    for name, (writes, most) in steps.items():
        before, cpu_s = chip.client.transport.writes, time.process_time()
        await _apply(chip, writes)
        figures += [
            Figure(
                f"syncd double, {name}: writes",
                chip.client.transport.writes - before,
                "requests",
                at_most=most,
            ),
            Figure(f"syncd double, {name}: the agent's CPU", time.process_time() - cpu_s, "s"),
        ]
    return figures


def measure(example: str = "pod.yaml", routes: int = 100_000) -> Iterator[Figure]:
    program("redis-server", "redis-server")
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tests.ddcos.sdk.syncd.double", f"{folder}/redis", str(BOARD)]
        with subprocess.Popen(command, cwd=REPO, stdout=subprocess.PIPE) as double:
            try:
                if not (double.stdout and double.stdout.readline()):
                    raise RuntimeError("the syncd double did not start")
                # Links are not polled, so that every request counted is one of programming.
                url = f"syncd://{folder}/redis?board={BOARD}&poll=3600"
                yield from asyncio.run(_measure(url, example, routes))
            finally:
                double.terminate()
    lost_s = subprocess.check_output([sys.executable, "-m", "tests.ddcos.sdk.syncd.border"], cwd=REPO)
    yield Figure("syncd doubles, a dead NCP leaves a route", float(lost_s), "s", at_most=1)
