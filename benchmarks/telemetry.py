"""What it costs to collect a pod's telemetry under simulated all-to-all traffic.

    python -m benchmarks.telemetry

A pod's lab is too slow to keep a collector busy, so its boxes' streams are recorded, and a second process
plays them again over TLS, one round of samples after the other. Each round is judged and goes into the
history before the next. This process's CPU time is counted whole, with gRPC's threads.
"""

import asyncio
import gc
import itertools
import multiprocessing
import tempfile
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import grpc

from benchmarks import labs
from benchmarks.figures import Figure, report
from ddcos.base.errors import DdcosError
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.planner import Fabric
from ddcos.gnmi.batch import decode_batch
from ddcos.gnmi.client import GnmiClient
from ddcos.gnmi.stubs import gnmi_pb2
from ddcos.gnmi.wire import SYNC_RESPONSE
from ddcos.security.pki import Authority
from ddcos_controller.telemetry.collector import pace_for, subscriptions
from ddcos_controller.telemetry.service import Telemetry
from ddcos_lab.scripting import ScriptedLab

HOST = "127.0.0.1"
SAMPLES = 4
"""Of the counters, which are sampled less often than the queues."""
SMALL = {"example": "small.yaml"}
_TIMEOUT_S = 600

_Streams = Mapping[str, list[bytes]]
"""Each box's messages, as it sent them."""


async def _record(lab: ScriptedLab) -> _Streams:
    inventory = lab.inventory
    pace, tls = pace_for(len(inventory["boxes"])), Path(inventory["ca"]).read_bytes()
    login = [(key, inventory[key]) for key in ("username", "password")]

    async def one(box: Any) -> tuple[str, list[bytes]]:
        wanted = [each.to_message() for each in subscriptions(box["name"], pace)]
        request = gnmi_pb2.SubscribeRequest(subscribe={"subscription": wanted, "encoding": "PROTO"})
        address, credentials = f"{box['host']}:{box['gnmi_port']}", grpc.ssl_channel_credentials(tls)
        async with grpc.aio.secure_channel(address, credentials, [("grpc.enable_http_proxy", 0)]) as channel:
            call = channel.unary_stream("/gnmi.gNMI/Subscribe")(request.SerializeToString(), metadata=login)
            messages = [await call.read()]
            while messages[-1] != SYNC_RESPONSE:
                messages.append(await call.read())
            until_s = time.monotonic() + SAMPLES * pace.counters_s
            while time.monotonic() < until_s:
                messages.append(await call.read())
        return box["name"], messages

    async with asyncio.timeout(_TIMEOUT_S):
        return dict(await asyncio.gather(*map(one, inventory["boxes"])))


def _rounds(messages: list[bytes]) -> list[list[bytes]]:
    """The first sync, then each sample, whose messages share a timestamp."""
    synced = messages.index(SYNC_RESPONSE) + 1
    samples = itertools.groupby(messages[synced:], lambda message: decode_batch(message).timestamp_ns)
    return [messages[:synced], *(list(sample) for _, sample in samples)]


def _play_boxes(key: bytes, certificate: bytes, pipe: Connection) -> None:
    """Is sent each round as `_Streams`, and tells the boxes apart by the name that logs in."""

    async def serve() -> None:
        queues: dict[str, asyncio.Queue[bytes]] = {name: asyncio.Queue() for name in pipe.recv()}

        async def subscribe(_request: Any, context: Any) -> AsyncIterator[bytes]:
            queue = queues[dict(context.invocation_metadata())["username"]]
            while True:
                yield await queue.get()

        methods = {"Subscribe": grpc.unary_stream_rpc_method_handler(subscribe)}
        server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("gnmi.gNMI", methods)])
        port = server.add_secure_port(f"{HOST}:0", grpc.ssl_server_credentials([(key, certificate)]))
        await server.start()
        pipe.send(port)
        while True:
            for name, messages in (await asyncio.to_thread(pipe.recv)).items():
                for message in messages:
                    queues[name].put_nowait(message)

    asyncio.run(serve())


@asynccontextmanager
async def _played(plan: Fabric) -> AsyncIterator[tuple[Telemetry, Connection]]:
    authority = Authority.create()
    issued = authority.issue_server("box", [HOST])
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    player = spawn.Process(target=_play_boxes, args=(issued.key, issued.certificate, theirs), daemon=True)
    player.start()
    theirs.close()
    ours.send(list(plan.boxes))
    port = ours.recv()
    with tempfile.TemporaryDirectory() as folder:
        telemetry = Telemetry(
            lambda name: GnmiClient(HOST, port, ca=authority.certificate, username=name),
            Path(folder, "history.db"),
        )
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                yield telemetry, ours
        finally:
            await telemetry.close()
            player.kill()
            player.join()


async def _collect(plan: Fabric, streams: _Streams) -> list[tuple[int, float]]:
    """The leaves of each round, and the CPU-seconds that it took."""
    rounds = [
        dict(zip(streams, each, strict=True)) for each in zip(*map(_rounds, streams.values()), strict=False)
    ]
    costs = []
    async with _played(plan) as (telemetry, player):
        collector = telemetry.collector
        telemetry.follow(plan, dict.fromkeys(plan.boxes, HOST), {})
        for each in rounds:
            leaves = sum(len(decode_batch(sent).values) for messages in each.values() for sent in messages)
            player.send(each)
            wanted, began_s = collector.leaves + leaves, time.process_time()
            while collector.leaves < wanted or not all(box.live for box in collector.boxes.values()):
                await asyncio.sleep(0.02)
            telemetry.flush()
            costs.append((leaves, time.process_time() - began_s))
        if collector.breaks or telemetry.view.links_up != plan.topology.link_count:
            raise DdcosError("the collector did not take in what the boxes had sent")
    return costs


def figures(plan: Fabric, streams: _Streams) -> Iterator[Figure]:
    gc.set_threshold(50_000, 20, 20)  # as in the controller, and every other `ddcos` command
    (first_leaves, first_s), *later = asyncio.run(_collect(plan, streams))
    leaves, cpu_s = map(sum, zip(*later, strict=True))
    name = f"collector, {len(streams)} recorded streams"
    yield Figure(name, leaves / cpu_s, "leaves/CPU-s", at_least=1_000_000)
    yield Figure(f"{name}: connecting and the first sync", first_s, "CPU-s")
    yield Figure(f"{name}: leaves in the first sync", first_leaves, "")


def measure(example: str = "pod.yaml") -> Iterator[Figure]:
    with labs.scratch_lab(example) as (lab, _):
        lab.ddcos("lab", "traffic", "all-to-all")
        with lab.api() as api:
            plan = Fabric(parse_intent(api.get("intent").raise_for_status().json()))
        streams = asyncio.run(_record(lab))
    yield from figures(plan, streams)


if __name__ == "__main__":
    report(measure())
