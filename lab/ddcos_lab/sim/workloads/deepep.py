"""DeepEP's expert-parallel dispatch and combine, with the gating and the byte counts of its benchmarks."""

from typing import Annotated

import numpy as np

from ddcos.base.errors import BadInput
from ddcos_lab.sim.sprays import Ints
from ddcos_lab.sim.traffic import NO_GATE, START, Traffic, check_flow_count
from ddcos_lab.sim.workloads.options import JobArgs, Option
from ddcos_lab.sim.workloads.options import size as bytes_of

SERVER_GPUS = 8
H800_NVLINK_GB_PER_S = 160
_SCALE_BYTES_PER_128 = 4
_LOW_LATENCY_HEADER_BYTES = 16
_MOST_SCORES = 2_000_000_000

_Tokens = Annotated[int, Option("tokens of each rank", most=65_536)]
_Size = Annotated[int, bytes_of("bytes of a rank's tokens in BF16; if given, it sets tokens", least=0)]
_Hidden = Annotated[int, Option("values in a token", 128, 65_536)]
_Experts = Annotated[int, Option("experts in all, rounded up to the same number on each rank", most=4096)]
_TopK = Annotated[int, Option("experts that each token goes to", most=64)]
_Groups = Annotated[int, Option("servers that a token may go to; 0 for any", 0, 4096)]
_Nvlink = Annotated[bool, Option("whether a server's GPUs use NVLink; otherwise all goes by the NIC")]
_Width = Annotated[int, Option("ports of each rank", most=64)]
_NvlinkSpeed = Annotated[int, Option("its GB/s for each GPU")]


def normal(
    ask: JobArgs,
    tokens: _Tokens = 4096,
    size: _Size = 0,
    hidden: _Hidden = 7168,
    experts: _Experts = 256,
    top_k: _TopK = 8,
    groups: _Groups = 4,
    nvlink: _Nvlink = True,
    nvlink_speed: _NvlinkSpeed = H800_NVLINK_GB_PER_S,
    ports: _Width = 1,
) -> Traffic:
    """A token goes once to each server that needs it, to the GPU of the same index, then over NVLink."""
    gpus = _server_gpus(ask, ports)
    ranks, tokens = ask.hosts(ports, multiple_of=gpus), -(-size // (2 * hidden)) or tokens
    traffic = Traffic([ports] * ranks, usual_class="expert-bulk")
    rank = np.arange(ranks)
    copies, local = np.zeros((ranks, ranks), np.int64), np.zeros(ranks, np.int64)
    for source, chosen in enumerate(_gate(ask, ranks, gpus, tokens, experts, top_k, groups)):
        wanted = np.zeros((tokens, ranks), bool)
        np.put_along_axis(wanted, chosen, True, axis=1)
        if nvlink:
            entries = rank[source % gpus :: gpus]
            by_server = wanted.reshape(tokens, len(entries), -1)
            copies[source, entries] = by_server.any(axis=2).sum(axis=0)
            local[entries] += by_server.sum(axis=(0, 2)) - wanted[:, entries].sum(axis=0)
        else:
            copies[source] = wanted.sum(axis=0)
    traffic.facts["copies_per_token"] = copies.sum() / (ranks * tokens)
    np.fill_diagonal(copies, 0)
    traffic.facts["remote_copies_per_token"] = copies.sum() / (ranks * tokens)
    source_rank, destination = np.nonzero(copies)
    counts, local_us = copies[source_rank, destination], local.max() / nvlink_speed / 1e3
    _exchange(traffic, source_rank, destination, counts, local_us, _fp8(hidden), hidden)
    return traffic


def low_latency(
    ask: JobArgs,
    tokens: _Tokens = 128,
    size: _Size = 0,
    hidden: _Hidden = 7168,
    experts: _Experts = 256,
    top_k: _TopK = 8,
    groups: _Groups = 0,
    nvlink: _Nvlink = True,
    nvlink_speed: _NvlinkSpeed = H800_NVLINK_GB_PER_S,
    ports: _Width = 1,
) -> Traffic:
    """One message for each token and expert goes straight to the expert's rank."""
    gpus = _server_gpus(ask, ports)
    ranks, tokens = ask.hosts(ports, multiple_of=gpus), -(-size // (2 * hidden)) or tokens
    check_flow_count(2 * ranks * tokens * top_k)
    traffic = Traffic([ports] * ranks, usual_class="expert-low-latency")
    destination = np.concatenate(_gate(ask, ranks, gpus, tokens, experts, top_k, groups)).ravel()
    source = np.repeat(np.arange(ranks), tokens * top_k)
    apart = gpus if nvlink else 1
    remote = source // apart != destination // apart
    local = np.bincount(source[~remote & (source != destination)], minlength=ranks)
    traffic.facts["copies_per_token"] = top_k
    traffic.facts["remote_copies_per_token"] = remote.sum() / (ranks * tokens)
    dispatch_bytes, local_us = _fp8(hidden) + _LOW_LATENCY_HEADER_BYTES, local.max() / nvlink_speed / 1e3
    _exchange(traffic, source[remote], destination[remote], np.array(1), local_us, dispatch_bytes, hidden)
    return traffic


def _server_gpus(ask: JobArgs, ports: int) -> int:
    """A GPU has `ports` of its server's NICs."""
    if not ask.servers:
        return SERVER_GPUS
    if len(sizes := sorted(set(ask.servers))) > 1 or sizes[0] % ports:
        raise BadInput(
            f"its servers must be alike, with {ports} NIC{'s' * (ports > 1)} for each GPU, but have"
            f" {' or '.join(map(str, sizes))} that are up; choose others with --on"
        )
    return sizes[0] // ports


def _fp8(hidden: int) -> int:
    return hidden + -(-hidden // 128) * _SCALE_BYTES_PER_128


def _exchange(
    traffic: Traffic,
    source: Ints,
    destination: Ints,
    copies: Ints,
    local_us: float,
    dispatch_bytes: int,
    hidden: int,
) -> None:
    """Combine, in BF16, begins when all of dispatch has arrived.

    `local_us` is the busiest GPU's time on NVLink for each byte of a token.
    """
    if not len(source):
        traffic.notes.append("Nothing leaves the server; use more than 8 ranks, or nvlink=no.")
    dispatched = int(traffic.gates(1)[0])
    for phase, ends, token_bytes, after, into in (
        ("dispatch", (source, destination), dispatch_bytes, START, dispatched),
        ("combine", (destination, source), 2 * hidden, dispatched, NO_GATE),
    ):
        traffic.send(phase, *ends, copies * token_bytes, after, into)
        traffic.wait(phase, local_us * token_bytes, after, into)
        traffic.facts[f"{phase}_bytes_per_copy"] = token_bytes


def _gate(
    ask: JobArgs, ranks: int, gpus: int, tokens: int, experts: int, top_k: int, groups: int
) -> list[Ints]:
    """For each rank, the ranks of each token's experts: the best of those in its best servers."""
    per_rank, servers = -(-experts // ranks), -(-ranks // gpus)
    groups = min(groups or servers, servers)
    if top_k > (allowed := per_rank * ranks // servers * groups):
        raise BadInput(f"top-k={top_k} is more than the {allowed} experts that a token may choose; lower it")
    if max(ranks, 32) * tokens * per_rank * ranks > _MOST_SCORES:
        raise BadInput(
            f"gating {tokens:,} tokens on {ranks:,} ranks is too much; use fewer tokens or --hosts"
        )
    chosen = []
    for _ in range(ranks):
        scores = ask.random.random((tokens, servers, per_rank * ranks // servers), np.float32)
        if groups < servers:
            losers = np.argsort(scores.max(axis=2), axis=1)[:, :-groups]
            scores[np.arange(tokens)[:, None], losers] = -1
        chosen.append(np.argpartition(scores.reshape(tokens, -1), -top_k, axis=1)[:, -top_k:] // per_rank)
    return chosen
