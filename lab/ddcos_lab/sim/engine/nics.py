"""RoCEv2 queue pairs: posting messages, pacing, receiving in order, and going back after a loss.

Notifications and NAKs take the path's fixed delay and no bandwidth. The timer never fires while a packet
of its queue pair is still on the way.
"""

import math

from ddcos_lab.sim.engine.compiled import compiled
from ddcos_lab.sim.engine.dcqcn import NOTIFICATION_INTERVAL_PS, recover
from ddcos_lab.sim.engine.events import draw, free_item, new_item, pop, post, push, schedule
from ddcos_lab.sim.engine.state import (
    BINS_PER_OCTAVE,
    BY_FLOWLET,
    DELAY_BINS,
    GATE_OPEN,
    NAK,
    NONE,
    NOTIFICATION,
    PACED,
    TIMEOUT,
    WIRE_OVERHEAD_BYTES,
    State,
)

_PS_PER_BYTE_AT_1G = 8000


@compiled
def post_message(s: State, number: int) -> int:
    """Gives the queue pair that now has work, if any."""
    run, message = s.run[0], s.messages[number]
    if message.pair == NONE:
        _finish(s, number)
        return NONE
    pair = s.pairs[message.pair]
    pair.end_psn += (message.bytes - 1) // run.payload_bytes + 1
    message.end_psn = pair.end_psn
    if pair.last_message != NONE:
        s.messages[pair.last_message].next = number
    pair.last_message = number
    if pair.sending == NONE:
        pair.sending = number
    if pair.receiving == NONE:
        pair.receiving = number
    return int(message.pair)


@compiled
def activate(s: State, number: int) -> None:
    run, pair = s.run[0], s.pairs[number]
    if not pair.active and pair.sending != NONE:
        pair.active = True
        post(run, s.items, s.wheel, PACED, number, 0, max(run.now, pair.due_at))


@compiled
def next_packet(s: State, lane: int) -> int:
    """From the queue pair whose turn it is; 0 if that has nothing to send after all."""
    run, turns = s.run[0], s.queues[lane]
    turn = pop(turns, s.items)
    number = s.items[turn].subject
    pair = s.pairs[number]
    item = _make_packet(s, number) if pair.sending != NONE else 0
    if pair.sending == NONE:
        pair.active = False
        free_item(run, s.items, turn)
    elif pair.due_at > run.now:
        schedule(run, s.items, s.wheel, turn, PACED, pair.due_at)
    else:
        push(turns, s.items, turn)
    return item


@compiled
def _make_packet(s: State, number: int) -> int:
    run, pair = s.run[0], s.pairs[number]
    message, job = s.messages[pair.sending], s.jobs[pair.job]
    if run.balance == BY_FLOWLET and run.now - pair.sent_at > run.flowlet_gap_ps:
        pair.entropy = draw(run)
    item = new_item(run, s.items, 0)
    packet = s.items[item]
    packet.pair, packet.psn, packet.size = number, pair.next_psn, run.payload_bytes
    packet.born_at, packet.entropy, packet.marked = run.now, pair.entropy, False
    pair.next_psn += 1
    if pair.next_psn == message.end_psn:
        packet.size = (message.bytes - 1) % run.payload_bytes + 1
        pair.sending = message.next
    job.retransmitted += pair.next_psn <= pair.highest_psn
    job.packets += 1
    job.sent_bytes += packet.size
    pair.highest_psn = max(pair.highest_psn, pair.next_psn)
    pair.in_flight += 1
    pair.sent_at = run.now

    recover(pair, run.now)
    gap_ps = packet.size * _PS_PER_BYTE_AT_1G / message.limit_gbps
    if pair.rate_gbps < pair.line_gbps:
        gap_ps = max(gap_ps, (packet.size + WIRE_OVERHEAD_BYTES) * _PS_PER_BYTE_AT_1G / pair.rate_gbps)
    # Waiting for its turn costs a queue pair no rate, but one that was held for long does not burst.
    pair.due_at = max(pair.due_at + int(gap_ps), run.now)
    return item


@compiled
def receive(s: State, item: int) -> None:
    run, packet = s.run[0], s.items[item]
    number = packet.pair
    pair = s.pairs[number]
    job = s.jobs[pair.job]
    fixed_ps = pair.fixed_ps + (packet.size + WIRE_OVERHEAD_BYTES) * pair.fixed_byte_ps
    queueing_ps = max(0, run.now - packet.born_at - fixed_ps)
    job.arrivals += 1
    job.fixed_ps += fixed_ps
    job.queueing_ps += queueing_ps
    job.worst_queueing_ps = max(job.worst_queueing_ps, queueing_ps)
    delay_bin = int(BINS_PER_OCTAVE * math.log2(1 + queueing_ps / 1000))
    s.delays[pair.job * DELAY_BINS + min(delay_bin, DELAY_BINS - 1)] += 1

    if packet.marked and pair.dcqcn and run.now - pair.notified_at >= NOTIFICATION_INTERVAL_PS:
        pair.notified_at = run.now
        job.notifications += 1
        post(run, s.items, s.wheel, NOTIFICATION, number, 0, run.now + pair.fixed_ps)

    ahead = packet.psn - pair.expected_psn
    job.out_of_order += ahead > 0
    if ahead > run.reorder_packets and (
        pair.nak_psn != pair.expected_psn or run.now - pair.nak_at > run.timeout_ps
    ):
        pair.nak_psn, pair.nak_at = pair.expected_psn, run.now
        post(run, s.items, s.wheel, NAK, number, 0, run.now + pair.fixed_ps)
    if not (0 <= ahead <= run.reorder_packets and _place(s, item)):
        job.discarded_bytes += packet.size
        free_item(run, s.items, item)
    while pair.early_head and s.items[pair.early_head].psn == pair.expected_psn:
        ready = pair.early_head
        pair.early_head = s.items[ready].next
        job.delivered_bytes += s.items[ready].size
        free_item(run, s.items, ready)
        pair.expected_psn += 1
        message = pair.receiving
        if pair.expected_psn == s.messages[message].end_psn:
            pair.receiving = s.messages[message].next
            _finish(s, message)
    packet_gone(s, number)


@compiled
def _place(s: State, item: int) -> bool:
    """Sorts a packet in among those that wait for an earlier one. False if it is there already."""
    packet = s.items[item]
    pair = s.pairs[packet.pair]
    before, after = 0, pair.early_head
    if after and s.items[pair.early_tail].psn < packet.psn:
        before, after = pair.early_tail, 0
    while after and s.items[after].psn < packet.psn:
        before, after = after, s.items[after].next
    if after and s.items[after].psn == packet.psn:
        return False
    packet.next = after
    if before:
        s.items[before].next = item
    else:
        pair.early_head = item
    if not after:
        pair.early_tail = item
    return True


@compiled
def packet_gone(s: State, number: int) -> None:
    run, pair = s.run[0], s.pairs[number]
    pair.in_flight -= 1
    if not pair.in_flight and pair.sending == NONE and pair.receiving != NONE:
        pair.timeout_at = max(run.now, pair.sent_at + run.timeout_ps)
        post(run, s.items, s.wheel, TIMEOUT, number, 0, pair.timeout_at)


@compiled
def _finish(s: State, number: int) -> None:
    run, message = s.run[0], s.messages[number]
    message.finished_at = run.now
    if message.into != NONE:
        gate = s.gates[message.into]
        gate.waiting -= 1
        if not gate.waiting:
            post(run, s.items, s.wheel, GATE_OPEN, message.into, 0, run.now)
