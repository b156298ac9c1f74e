"""3FS: clients read chunks from any replica, and write them along a chain. Disks and CPUs take no time."""

from typing import Annotated

import numpy as np

from ddcos.base.errors import BadInput
from ddcos_lab.sim.sprays import Ints
from ddcos_lab.sim.traffic import NO_GATE, START, Traffic, check_flow_count
from ddcos_lab.sim.workloads.options import JobArgs, Option
from ddcos_lab.sim.workloads.options import size as bytes_of

_MIB = 2**20
_CLIENTS_PER_NODE = 500 / 180

_Size = Annotated[int, bytes_of("bytes for each client")]
_Chunk = Annotated[int, bytes_of("bytes of one transfer")]
_Storage = Annotated[int, Option("storage nodes, which take the first ports; 0 for the usual share", 0)]
_StoragePorts = Annotated[int, Option("ports of each storage node", most=64)]
_ClientPorts = Annotated[int, Option("ports of each client", most=64)]
_Depth = Annotated[int, Option("transfers that a client has under way", most=4096)]
_Replicas = Annotated[int, Option("length of a chain", most=16)]


class _Cluster:
    """Hosts are the storage nodes, then the clients."""

    def __init__(
        self, ask: JobArgs, storage: int, wide: int, narrow: int, clients_each: float, least: int = 1
    ) -> None:
        self.random = ask.random
        self.storage = storage or max(least, round(ask.ports / (wide + clients_each * narrow)))
        clients = (ask.ports - self.storage * wide) // narrow
        if self.storage < least:
            raise BadInput(f"a chain of {least} needs as many storage nodes; raise storage or lower replicas")
        if clients < 1:
            raise BadInput(
                f"storage nodes take {self.storage} × {wide} ports, and leave no client on {ask.ports}; raise"
                f" --hosts to {self.storage * wide + narrow}, or give storage fewer nodes or ports"
            )
        self.clients = self.storage + np.arange(clients)[:, None]
        self.traffic = Traffic([wide] * self.storage + [narrow] * clients, usual_class="storage")
        self.traffic.facts.update(storage_nodes=self.storage, clients=clients)

    def read(self, phase: str, size: int, chunk: int, depth: int, after: int = START) -> int:
        """Gives the gate that opens when all of it has arrived."""
        sizes, nodes = self._stripe(size, chunk)
        afters, intos, done = self._window(nodes.shape, depth, after)
        self.traffic.send(phase, nodes, self.clients, sizes, afters, intos)
        return done

    def write(self, phase: str, size: int, chunk: int, depth: int, replicas: int, after: int = START) -> int:
        """Each node of a chain passes a chunk on once it has all of it."""
        sizes, heads = self._stripe(size, chunk)
        afters, intos, done = self._window(heads.shape, depth, after)
        # Chains that begin at one node go on to different ones, as a balanced chain table has them.
        longest = max(1, (self.storage - 1) // max(1, replicas - 1))
        stride = self.random.integers(1, longest + 1, heads.shape)
        senders = self.clients
        for hop in range(replicas):
            nodes = (heads + hop * stride) % self.storage
            stored = intos if hop == replicas - 1 else self.traffic.gates(*heads.shape)
            self.traffic.send(phase, senders, nodes, sizes, afters, stored)
            senders, afters = nodes, stored
        return done

    def _stripe(self, size: int, chunk: int) -> tuple[Ints, Ints]:
        """Each chunk's size, and its node for each client: all nodes in turn, in the client's own order."""
        count = -(-size // chunk)
        check_flow_count(count * len(self.clients))
        sizes = np.minimum(chunk, size - chunk * np.arange(count))
        order = self.random.permuted(np.tile(np.arange(self.storage), (len(self.clients), 1)), axis=1)
        return sizes, order[:, np.arange(count) % self.storage]

    def _window(self, shape: tuple[int, ...], depth: int, after: int) -> tuple[Ints, Ints, int]:
        """A client begins chunk n when chunk n − `depth` has arrived."""
        done = int(self.traffic.gates(1)[0])
        afters, intos = np.full(shape, after), np.full(shape, done)
        if shape[1] > depth:
            afters[:, depth:] = intos[:, :-depth] = self.traffic.gates(shape[0], shape[1] - depth)
        return afters, intos, done


def read(
    ask: JobArgs,
    size: _Size = 64 * _MIB,
    chunk: _Chunk = _MIB,
    depth: _Depth = 64,
    storage: _Storage = 0,
    storage_ports: _StoragePorts = 2,
    ports: _ClientPorts = 1,
) -> Traffic:
    """Clients read large chunks from all storage nodes, of which there are usually 180 to 500 clients."""
    cluster = _Cluster(ask, storage, storage_ports, ports, clients_each=_CLIENTS_PER_NODE)
    cluster.read("read", size, chunk, depth)
    return cluster.traffic


def dataloader(
    ask: JobArgs,
    size: _Size = 32 * _MIB,
    sample: Annotated[int, bytes_of("bytes of one sample")] = 128 * 1024,
    batch: Annotated[int, Option("samples that a client fetches at once", most=65_536)] = 64,
    storage: _Storage = 0,
    storage_ports: _StoragePorts = 2,
    ports: _ClientPorts = 1,
) -> Traffic:
    """Clients read batches of small samples from random nodes; a batch begins when the last is whole."""
    cluster = _Cluster(ask, storage, storage_ports, ports, clients_each=_CLIENTS_PER_NODE)
    traffic, clients, count = cluster.traffic, cluster.clients, -(-size // sample)
    check_flow_count(count * len(clients))
    number = np.arange(count) // batch
    whole = traffic.gates(len(clients), int(number[-1]))
    bounds = np.hstack([np.full_like(clients, START), whole, np.full_like(clients, NO_GATE)])
    nodes = ask.random.integers(cluster.storage, size=(len(clients), count))
    sizes = np.minimum(sample, size - sample * np.arange(count))
    traffic.send("read", nodes, clients, sizes, bounds[:, number], bounds[:, number + 1])
    return traffic


def checkpoint(
    ask: JobArgs,
    size: _Size = 64 * _MIB,
    chunk: _Chunk = _MIB,
    depth: _Depth = 64,
    replicas: _Replicas = 3,
    storage: _Storage = 0,
    storage_ports: _StoragePorts = 2,
    ports: _ClientPorts = 1,
) -> Traffic:
    """All clients write at once, and each chunk goes from client to head, and along its chain to the tail."""
    cluster = _Cluster(ask, storage, storage_ports, ports, clients_each=_CLIENTS_PER_NODE, least=replicas)
    cluster.write("write", size, chunk, depth, replicas)
    return cluster.traffic


def graysort(
    ask: JobArgs,
    size: _Size = 32 * _MIB,
    chunk: _Chunk = _MIB,
    depth: _Depth = 64,
    replicas: _Replicas = 3,
    storage: _Storage = 0,
    storage_ports: _StoragePorts = 2,
    ports: _ClientPorts = 1,
) -> Traffic:
    """Partitioning, then sorting: in each, every client reads its share and writes as much, at once."""
    cluster = _Cluster(ask, storage, storage_ports, ports, clients_each=2, least=replicas)
    after = START
    for phase in ("partition", "sort"):
        ends = [cluster.read(phase, size, chunk, depth, after)]
        ends.append(cluster.write(phase, size, chunk, depth, replicas, after))
        after = int(cluster.traffic.gates(1)[0])
        cluster.traffic.wait(phase, 0, ends, after)
    return cluster.traffic


def kvcache(
    ask: JobArgs,
    size: _Size = 64 * _MIB,
    chunk: _Chunk = 512 * 1024,
    depth: _Depth = 64,
    misses: Annotated[float, Option("bytes written for each byte read", 0, 1)] = 0.1,
    replicas: _Replicas = 3,
    storage: _Storage = 0,
    storage_ports: _StoragePorts = 2,
    ports: _ClientPorts = 1,
) -> Traffic:
    """Inference servers read cached blocks, and meanwhile write the blocks that they had to compute."""
    cluster = _Cluster(ask, storage, storage_ports, ports, clients_each=1, least=replicas if misses else 1)
    cluster.read("cache", size, chunk, depth)
    if written := round(size * misses):
        cluster.write("cache", written, chunk, depth, replicas)
    return cluster.traffic
