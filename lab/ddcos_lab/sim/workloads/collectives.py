"""Plain patterns, and collectives whose buffer, algbw and busbw are those of nccl-tests."""

from typing import Annotated, Literal

import numpy as np

from ddcos_lab.sim.sprays import Ints
from ddcos_lab.sim.traffic import NO_GATE, START, Traffic, check_flow_count
from ddcos_lab.sim.workloads.options import JobArgs, Option, Width
from ddcos_lab.sim.workloads.options import size as bytes_of

_PerFlow = Annotated[int, bytes_of("bytes of each flow")]
_Buffer = Annotated[int, bytes_of("bytes of the whole buffer")]
_Order = Annotated[Literal["ports", "random"], Option("the order of the hosts in the ring")]
_Slices = Annotated[int, Option("parts of a step that travel one behind another, to hide latency", most=64)]


def permutation(ask: JobArgs, size: _PerFlow = 8_000_000, ports: Width = 0) -> Traffic:
    """Each host sends to one other, chosen at random, and receives from one."""
    traffic = Traffic(ask.widths(ports))
    hosts = np.arange(len(traffic.widths))
    partners = ask.random.permutation(hosts)
    while (partners == hosts).any():
        partners = ask.random.permutation(hosts)
    traffic.send("transfer", hosts, partners, size)
    return traffic


def incast(ask: JobArgs, size: _PerFlow = 8_000_000, ports: Width = 0) -> Traffic:
    """Every other host sends to the first."""
    traffic = Traffic(ask.widths(ports))
    traffic.send("transfer", np.arange(1, len(traffic.widths)), 0, size)
    return traffic


def all_to_all(ask: JobArgs, size: _Buffer = 16 * 2**20, ports: Width = 0) -> Traffic:
    """Each of n hosts sends an nth of its buffer to every other, all at once."""
    count = len(widths := ask.widths(ports))
    traffic = Traffic(widths, buffer_bytes=size, bus_factor=(count - 1) / count)
    if ask.summed and len(set(widths)) == 1:
        traffic.each_pair_bytes = -(-size // count)
    else:
        spell_out_all_to_all(traffic, -(-size // count))
    return traffic


def spell_out_all_to_all(traffic: Traffic, pair_bytes: int) -> None:
    count = len(traffic.widths)
    check_flow_count(count * (count - 1))
    hosts = np.arange(count)[:, None]
    # Each host begins with its next neighbour, so that they do not all begin with the same one.
    traffic.send("transfer", hosts, (hosts + np.arange(1, count)) % count, pair_bytes)
    traffic.each_pair_bytes = 0


def all_reduce(
    ask: JobArgs, size: _Buffer = 16 * 2**20, ports: Width = 0, ring: _Order = "ports", slices: _Slices = 2
) -> Traffic:
    """A ring of n hosts passes nths of the buffer on in 2(n − 1) steps."""
    return _ring(ask, size, ports, ring, slices, laps=2)


def all_gather(
    ask: JobArgs, size: _Buffer = 16 * 2**20, ports: Width = 0, ring: _Order = "ports", slices: _Slices = 2
) -> Traffic:
    """A ring of n hosts passes nths of the gathered buffer on in n − 1 steps."""
    return _ring(ask, size, ports, ring, slices, laps=1)


def reduce_scatter(
    ask: JobArgs, size: _Buffer = 16 * 2**20, ports: Width = 0, ring: _Order = "ports", slices: _Slices = 2
) -> Traffic:
    """A ring of n hosts passes nths of the input buffer on in n − 1 steps; adding takes no time."""
    return _ring(ask, size, ports, ring, slices, laps=1)


def _ring(ask: JobArgs, size: int, ports: int, order: str, slices: int, laps: int) -> Traffic:
    count = len(widths := ask.widths(ports))
    traffic = Traffic(widths, buffer_bytes=size, bus_factor=laps * (count - 1) / count)
    hosts = ask.random.permutation(count) if order == "random" else np.arange(count)
    steps, step_bytes = laps * (count - 1), -(-size // count)
    if ask.summed:
        traffic.send("ring", hosts, np.roll(hosts, -1), steps * step_bytes)
    else:
        for slice_bytes in even_parts(step_bytes, min(slices, step_bytes)):
            pass_round(traffic, "ring", hosts, steps, slice_bytes)
    return traffic


def pass_round(
    traffic: Traffic, phase: str, hosts: Ints, steps: int, size: int, after: int = START, into: int = NO_GATE
) -> None:
    """Each host sends to the next, and again each time that it has received."""
    check_flow_count(steps * len(hosts))
    received = traffic.gates(steps - 1, len(hosts))
    afters = np.vstack([np.full(len(hosts), after), np.roll(received, 1, axis=1)])
    traffic.send(
        phase, hosts, np.roll(hosts, -1), size, afters, np.vstack([received, np.full(len(hosts), into)])
    )


def even_parts(total: int, count: int) -> list[int]:
    return [total // count + (part < total % count) for part in range(count)]
