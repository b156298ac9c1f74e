"""An agent beside Debian's netconfd: the same client sends both the same routes, edits and commits.

Each server is a process of its own. The agent's commit also reaches its virtual chip and its disk. netconfd
is measured among 1,000 routes only, since among 10,000 one commit takes it many seconds.
"""

import asyncio
import contextlib
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import AsyncIterator
from ipaddress import IPv4Address
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.figures import Figure, report
from benchmarks.netconfd import netconfd
from ddcos.config import DatastoreId, Edit, Op, Writer, from_json
from ddcos.fabric.loader import load_fabric
from ddcos.netconf.client import NetconfClient
from ddcos.security.passwords import hash_password, new_password
from ddcos.security.pki import Authority, new_host_key, public_host_key
from ddcos.security.users import User, UserRole
from ddcos_agent.daemon import tune_collector
from ddcos_agent.folder import Credentials, prepare_folder
from ddcos_agent.service import Box
from ddcos_controller.intent.compile import compile_box
from ddcos_lab.hardware import Rack

EDITS = 40
_INTENT = Path(__file__).resolve().parent.parent / "examples" / "small.yaml"
_BOX = "ncp-1-1"
_YANG = "urn:ietf:params:xml:ns:yang:"
_FIRST_PREFIX = IPv4Address("100.64.0.0")


def _edit(routes: range, next_hop: str) -> str:
    entries = "".join(
        f"<route><destination-prefix>{_FIRST_PREFIX + 256 * number}/24</destination-prefix>"
        f"<next-hop><next-hop-address>{next_hop}</next-hop-address></next-hop></route>"
        for number in routes
    )
    return (
        f'<edit-config><target><candidate/></target><config><routing xmlns="{_YANG}ietf-routing">'
        "<control-plane-protocols><control-plane-protocol>"
        f'<type xmlns:rt="{_YANG}ietf-routing">rt:static</type><name>benchmark</name><static-routes>'
        f'<ipv4 xmlns="{_YANG}ietf-ipv4-unicast-routing">{entries}</ipv4>'
        "</static-routes></control-plane-protocol></control-plane-protocols></routing></config></edit-config>"
    )


async def _timed_ms(client: NetconfClient, *operations: str) -> float:
    start = time.perf_counter()
    for operation in operations:
        await client.call(operation)
    return (time.perf_counter() - start) * 1000


async def _workload(client: NetconfClient, routes: int) -> tuple[float, float]:
    """Milliseconds to load the routes, and the median to change one's next hop; each with its commit."""
    ports = load_fabric(_INTENT).host_ports(_BOX)
    old, new = (str(port.ipv4.host) for port in (ports["eth1"], ports["eth2"]) if port.ipv4)
    load_ms = await _timed_ms(client, _edit(range(routes), old), "<commit/>")
    changed = range(0, routes, routes // EDITS)
    edit_ms = [await _timed_ms(client, _edit(range(n, n + 1), new), "<commit/>") for n in changed]
    running = await client.call("<get-config><source><running/></source></get-config>")
    hops = [(leaf.text or "").strip() for leaf in running.iterfind(".//{*}next-hop-address")]
    if (len(hops), hops.count(new)) != (routes, len(changed)):
        raise RuntimeError(f"{client.address} does not hold the routes that it acknowledged")
    return load_ms, statistics.median(edit_ms)


async def _run_box(folder: Path, parent: Connection) -> None:
    fabric = load_fabric(_INTENT)
    box = Box(folder, Rack.from_fabric(fabric).session(_BOX))
    await box.start()
    tree = from_json(box.store.schema.root, compile_box(fabric, [(1, bytes(32))], _BOX))
    await box.store.edit(
        DatastoreId.RUNNING, [Edit(Op.MERGE, (), tree)], Writer(user="admin", protocol="console")
    )
    parent.send(box.listen.netconf_port)
    await asyncio.to_thread(parent.poll, None)
    await box.stop()


def _serve(folder: Path, parent: Connection) -> None:
    tune_collector()  # as `ddcos agent` does
    asyncio.run(_run_box(folder, parent))


@contextlib.asynccontextmanager
async def _agent(folder: Path) -> AsyncIterator[NetconfClient]:
    password, host_key, authority = new_password(), new_host_key(), Authority.create()
    tls, admin = authority.issue_server(_BOX), User("admin", UserRole.ADMIN, hash_password(password))
    prepare_folder(folder, Credentials(host_key, tls.certificate, tls.key, authority.certificate, (admin,)))
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(folder, theirs))
    process.start()
    theirs.close()
    try:
        port = await asyncio.to_thread(ours.recv)
        client = await NetconfClient.connect(
            "127.0.0.1",
            port,
            username="admin",
            password=password,
            host_key=public_host_key(host_key),
            timeout_s=600,
        )
        with contextlib.closing(client):
            yield client
    finally:
        ours.close()
        process.join()


async def _measure(folder: Path) -> list[Figure]:
    async with netconfd(folder / "netconfd") as client:
        peer_load_ms, peer_edit_ms = await _workload(client, 1000)
    async with _agent(folder / "small") as client:
        load_ms, edit_ms = await _workload(client, 1000)
    async with _agent(folder / "large") as client:
        large_load_ms, large_edit_ms = await _workload(client, 10_000)
    edit = "NETCONF one-leaf edit and commit"
    return [
        Figure(
            f"{edit}, 1,000 routes",
            edit_ms,
            "ms",
            at_most=peer_edit_ms / 10,
            peer="netconfd",
            peer_value=peer_edit_ms,
        ),
        Figure(f"{edit}, 10,000 routes", large_edit_ms, "ms", at_most=3 * edit_ms),
        Figure(
            "NETCONF load and commit, 1,000 routes", load_ms, "ms", peer="netconfd", peer_value=peer_load_ms
        ),
        Figure(
            "NETCONF load and commit, 1,000 routes, netconfd ÷ ours", peer_load_ms / load_ms, "×", at_least=3
        ),
        Figure("NETCONF load and commit, 10,000 routes", large_load_ms, "ms"),
    ]


def measure() -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_measure(Path(folder)))


if __name__ == "__main__":
    report(measure())
