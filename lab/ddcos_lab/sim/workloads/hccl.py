"""MTIA 300's hierarchical collectives. Only what passes between racks crosses this fabric.

The algorithms are assumed, since none is published: a rack first works on the buffer by itself, each chip
then exchanges its shard with the chips that hold the same shard in other racks, and the rack finishes.
"""

from typing import Annotated, Literal

import numpy as np

from ddcos_lab.sim.traffic import START, Traffic, check_flow_count
from ddcos_lab.sim.workloads.collectives import even_parts, pass_round
from ddcos_lab.sim.workloads.options import JobArgs, Option
from ddcos_lab.sim.workloads.options import size as bytes_of

NICS = 12
NIC_GBPS = 800
RACK_CHIPS = 16

_Collective = Literal["all-reduce", "all-gather", "reduce-scatter", "all-to-all", "dlrm"]


def hccl(
    ask: JobArgs,
    collective: Annotated[_Collective, Option("dlrm is two all-to-alls, then an all-reduce")] = "all-reduce",
    size: Annotated[int, bytes_of("bytes of the whole buffer; for dlrm, of the embeddings")] = 64 * 2**20,
    dense: Annotated[int, bytes_of("for dlrm, bytes of the gradients")] = 64 * 2**20,
    scale_out: Annotated[int, Option("how many of a chip's twelve 800G NICs face this fabric", most=11)] = 2,
    ports: Annotated[int, Option("ports of each chip; 0 for as many as match those NICs", 0, 512)] = 0,
) -> Traffic:
    """Collectives over racks of 16 chips, of which the last may be short."""
    matching = -(-scale_out * NIC_GBPS // ask.port_gbps)
    width = ports or max(1, min(matching, ask.ports // (2 * RACK_CHIPS)))
    racks = _Racks(ask.hosts(width), width, (NICS - scale_out) * NIC_GBPS)
    traffic, chips = racks.traffic, len(racks.traffic.widths)
    if width < matching and not ports:
        traffic.notes.append(f"So that two racks fit, a chip has {width} of its {matching} ports.")
    if chips <= RACK_CHIPS:
        traffic.notes.append("Nothing leaves the rack; use more hosts.")
    if collective == "dlrm":
        racks.all_to_all("forward all-to-all", size)
        racks.all_to_all("backward all-to-all", size)
        racks.reduce("all-reduce", dense)
    else:
        (racks.all_to_all if collective == "all-to-all" else racks.reduce)(collective, size)
        traffic.buffer_bytes = size
        traffic.bus_factor = (2 if collective == "all-reduce" else 1) * (chips - 1) / chips
    flows = traffic.flows()
    sent = np.bincount(flows["source"], flows["bytes"], chips)
    traffic.facts.update(
        ports_per_chip=width, least_scale_out_bytes=sent.min(), most_scale_out_bytes=sent.max()
    )
    return traffic


class _Racks:
    """Adds phases one after another."""

    def __init__(self, chips: int, width: int, scale_up_gbps: int) -> None:
        self.traffic = Traffic([width] * chips)
        self._chips, self._scale_up_gbps = chips, scale_up_gbps
        self._firsts = np.arange(0, chips, RACK_CHIPS)
        self._sizes = np.minimum(RACK_CHIPS, chips - self._firsts)
        self._gate = START

    def reduce(self, collective: str, size: int) -> None:
        in_rack_bytes = size * (self._sizes[0] - 1) / self._sizes[0]
        if collective != "all-gather":
            self._in_rack("reduce-scatter in racks", in_rack_bytes, *self._next())
        phase, gates, racks = f"{collective} between racks", self._next(), len(self._sizes)
        if racks == 1:
            self._in_rack(phase, 0, *gates)
        elif collective == "all-reduce":
            for shard, shard_bytes in enumerate(even_parts(size, RACK_CHIPS)):
                holders = self._firsts + shard * self._sizes // RACK_CHIPS
                pass_round(self.traffic, phase, holders, 2 * (racks - 1), -(-shard_bytes // racks), *gates)
        else:
            # Each chip's own nth goes to, or comes from, one chip of every other rack.
            chip, rack = np.nonzero(np.arange(self._chips)[:, None] // RACK_CHIPS != np.arange(racks))
            peer = self._firsts[rack] + chip % RACK_CHIPS % self._sizes[rack]
            source, destination = (chip, peer) if collective == "all-gather" else (peer, chip)
            self.traffic.send(phase, source, destination, -(-size // self._chips), *gates)
        if collective != "reduce-scatter":
            self._in_rack("all-gather in racks", in_rack_bytes, *self._next())

    def all_to_all(self, phase: str, size: int) -> None:
        check_flow_count(self._chips**2)
        rack, gates, pair_bytes = np.arange(self._chips) // RACK_CHIPS, self._next(), -(-size // self._chips)
        source, turn = np.nonzero(np.ones((self._chips, self._chips), bool))
        destination = (source + turn) % self._chips
        apart = rack[source] != rack[destination]
        self.traffic.send(phase, source[apart], destination[apart], pair_bytes, *gates)
        self._in_rack(phase, pair_bytes * (self._sizes[0] - 1), *gates)

    def _in_rack(self, phase: str, size_bytes: float, after: int, into: int) -> None:
        self.traffic.wait(phase, size_bytes / (self._scale_up_gbps * 125), after, into)

    def _next(self) -> tuple[int, int]:
        """The gates that a new phase waits for, and opens."""
        after, self._gate = self._gate, int(self.traffic.gates(1)[0])
        return after, self._gate
