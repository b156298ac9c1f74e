"""How many leaves the collector takes in per CPU-second, over real TLS gNMI streams.

    python -m benchmarks.telemetry

A second process plays a pod's boxes: it serves ready-made samples of rising link counters as fast as they
are read. Only this process's CPU time is counted, with gRPC's threads, decoding, the rows and the history.
"""

import asyncio
import multiprocessing
import tempfile
import time
from collections.abc import AsyncIterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import grpc

from benchmarks.figures import Figure, report
from ddcos.gnmi.client import GnmiClient
from ddcos.gnmi.path import parse_path
from ddcos.gnmi.stubs import gnmi_pb2
from ddcos.security.pki import Authority
from ddcos.views.state import LINK_COUNTERS
from ddcos_controller.telemetry.service import Telemetry

BOXES = 136
SAMPLES = 40
LINKS = 96
LEAVES = ("in-cells", "out-cells", "in-bytes", "out-bytes")
HOST = "127.0.0.1"


def _samples() -> list[bytes]:
    paths = [
        parse_path(f"{LINK_COUNTERS[0]}/link[port=fab{link + 1}]/{leaf}").to_message()
        for link in range(LINKS)
        for leaf in LEAVES
    ]
    return [
        gnmi_pb2.SubscribeResponse(
            update={
                "update": [{"path": p, "val": {"uint_val": 10**9 * sample + n}} for n, p in enumerate(paths)]
            }
        ).SerializeToString()
        for sample in range(SAMPLES)
    ]


def _play_boxes(key: bytes, certificate: bytes, pipe: Connection) -> None:
    samples, sync = _samples(), gnmi_pb2.SubscribeResponse(sync_response=True).SerializeToString()

    async def serve() -> None:
        go = asyncio.Event()

        async def subscribe(_request: Any, _context: Any) -> AsyncIterator[bytes]:
            yield sync
            await go.wait()
            for sample in samples:
                yield sample
            await asyncio.Event().wait()

        methods = {"Subscribe": grpc.unary_stream_rpc_method_handler(subscribe)}
        server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("gnmi.gNMI", methods)])
        pipe.send(server.add_secure_port(f"{HOST}:0", grpc.ssl_server_credentials([(key, certificate)])))
        await server.start()
        await asyncio.to_thread(pipe.recv)
        go.set()
        await server.wait_for_termination()

    asyncio.run(serve())


async def _collect(port: int, ca: bytes, pipe: Connection, folder: Path) -> float:
    telemetry = Telemetry(lambda _: GnmiClient(HOST, port, ca=ca), folder / "history.db")
    telemetry.follow(None, {f"ncf-1-{n + 1}": port for n in range(BOXES)}, {})
    running = asyncio.create_task(telemetry.run())
    leaves = BOXES * SAMPLES * LINKS * len(LEAVES)
    try:
        async with asyncio.timeout(300):
            await telemetry.changed.until(lambda: all(box.live for box in telemetry.collector.boxes.values()))
            began_s = time.process_time()
            pipe.send("go")
            while telemetry.collector.leaves < leaves:
                await asyncio.sleep(0.05)
        telemetry.flush()
        return leaves / (time.process_time() - began_s)
    finally:
        running.cancel()
        await telemetry.close()


def measure() -> list[Figure]:
    authority = Authority.create()
    issued = authority.issue_server("box", [HOST])
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    boxes = spawn.Process(target=_play_boxes, args=(issued.key, issued.certificate, theirs))
    boxes.start()
    theirs.close()
    try:
        with tempfile.TemporaryDirectory() as folder:
            rate = asyncio.run(_collect(ours.recv(), authority.certificate, ours, Path(folder)))
    finally:
        boxes.kill()
        boxes.join()
    return [Figure(f"collector, {BOXES} TLS streams", rate, "leaves/CPU-s", at_least=200_000)]


if __name__ == "__main__":
    report(measure())
