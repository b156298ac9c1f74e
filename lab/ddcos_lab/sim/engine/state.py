"""The records that the engine works on. Times are picoseconds, and every reference is an array index."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ddcos_lab.sim import framing

NONE = -1

WIRE_OVERHEAD_BYTES = framing.WIRE_OVERHEAD_BYTES
BUFFER_OVERHEAD_BYTES = framing.BUFFER_OVERHEAD_BYTES

# Kinds of event, each with what its `subject` is.
ARRIVAL = 0  # the lane that sent the packet
REASSEMBLED = 1  # the VOQ that sent it
PORT_FREE = 2  # port
PORT_WOKEN = 3  # port
PAUSE = 4  # lane; `size` is 1 to stop and 0 to resume
REQUEST = 5  # VOQ
GRANT = 6  # VOQ
FABRIC_CLEAR = 7  # VOQ
GATE_OPEN = 8  # gate
MESSAGE_POSTED = 9  # message
PACED = 10  # queue pair
NOTIFICATION = 11  # queue pair
NAK = 12  # queue pair
TIMEOUT = 13  # queue pair

# Kinds of port, each with what waits in its lanes.
NIC = 0  # queue pairs
SWITCH = 1  # packets
SCHEDULER = 2  # VOQs; it hands out an egress port's credit
EGRESS = 3  # packets that have crossed a DDC's fabric

BY_FLOW, BY_FLOWLET, BY_PACKET = range(3)

BINS_PER_OCTAVE = 16
DELAY_BINS = 40 * BINS_PER_OCTAVE
"""Bin b holds queueing delays from 2^(b / BINS_PER_OCTAVE) - 1 nanoseconds."""


def _record(integers: str, **others: str) -> np.dtype[np.void]:
    return np.dtype([*((name, "i8") for name in integers.split()), *others.items()], align=True)


RUN = _record(
    "now tick pending free_item unused_item live_items spare_items draws"
    " classes payload_bytes cell_payload_bytes cell_header_bytes credit_bytes hop_ps"
    " balance flowlet_gap_ps reorder_packets timeout_ps queued_bytes paused_lanes"
)
ITEM = _record("at next subject pair psn size born_at", entropy="u4", kind="u1", marked="?", in_hbm="?")
"""An event, a packet, or a place in a line. It is in one list at a time; item 0 ends every list."""
BUCKET = _record("head tail")
PORT = _record(
    "kind far_box reverse byte_ps delay_ps response_ps free_at sent_bytes", virtual_time="f8", busy="?"
)
"""Anything that serves its lanes at a fixed rate. `far_box` is NONE where the cable ends at a host."""
LANE = _record(
    "port weight paused_at paused_ps pauses"
    " held_bytes xoff_bytes xon_bytes headroom_bytes headroom_used headroom_peak_bytes",
    finish="f8",
    paused="?",
    pausing="?",
)
"""One class of one port, with the PFC account that the box at the far end keeps of it."""
QUEUE = _record(
    "head tail bytes peak_bytes box limit_bytes on_chip_bytes ecn_min_bytes ecn_max_bytes", ecn_chance="f8"
)
"""Queue n belongs to lane n. The VOQs' queues follow."""
VOQ = _record(
    "queue destination scheduler_lane egress_lane control_ps enqueued asked granted sent demand last_at",
    held_back="?",
)
BOX = _record("on_chip_bytes on_chip_limit hbm_bytes hbm_limit hbm_peak_bytes headroom_bytes headroom_limit")
ROUTE = _record("", first="u4", width="u4", cursor="u4")
"""By NCP or leaf, then by box: a run of `members`, which are links in a DDC and ports otherwise."""
LINK = _record("free_at sent_bytes", far_box="u4", byte_ps="i4", delay_ps="i8")
PAIR = _record(
    "job lane voq destination last_port fixed_ps fixed_byte_ps entropy"
    " sending receiving last_message next_psn highest_psn end_psn expected_psn in_flight due_at sent_at"
    " early_head early_tail nak_psn nak_at timeout_at notified_at timer_at stage",
    line_gbps="f8",
    rate_gbps="f8",
    target_gbps="f8",
    alpha="f8",
    dcqcn="?",
    retransmits="?",
    active="?",
)
"""A queue pair: both of its ends."""
MESSAGE = _record("pair bytes delay_ps into next end_psn posted_at finished_at", limit_gbps="f8")
GATE = _record("waiting first last")
"""When `waiting` more messages have arrived, messages `first` up to `last` are posted."""
JOB = _record(
    "packets retransmitted drops marks notifications out_of_order arrivals"
    " sent_bytes delivered_bytes dropped_bytes discarded_bytes worst_queueing_ps",
    fixed_ps="f8",
    queueing_ps="f8",
)

Records = NDArray[Any]


class State(NamedTuple):
    run: Records
    items: Records
    wheel: Records
    ports: Records
    lanes: Records
    queues: Records
    voqs: Records
    boxes: Records
    routes: Records
    members: Records
    links: Records
    places: Records
    """Scratch space: the box or the link that each cell of one packet is in."""
    pairs: Records
    messages: Records
    gates: Records
    jobs: Records
    delays: Records
    """`DELAY_BINS` counts for each job."""
