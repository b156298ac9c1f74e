"""The event loop."""

from collections.abc import Callable

from ddcos_lab.sim.engine import cells, nics, ports
from ddcos_lab.sim.engine import state as kinds
from ddcos_lab.sim.engine.compiled import compiled, entry_point, source_digest
from ddcos_lab.sim.engine.dcqcn import slow_down
from ddcos_lab.sim.engine.events import TICK_BITS, WHEEL_TICKS, free_item, pop, post, push
from ddcos_lab.sim.engine.state import NONE, State

_NEVER = 1 << 62


@compiled
def _handle(s: State, item: int) -> None:
    run, event = s.run[0], s.items[item]
    kind, subject, size = event.kind, event.subject, event.size
    port = voq = pair = NONE
    if kind == kinds.ARRIVAL:
        port, voq = ports.arrive(s, item)
    elif kind == kinds.REASSEMBLED:
        port = cells.reach_egress(s, item)
    elif kind == kinds.PACED:
        lane = s.pairs[subject].lane
        push(s.queues[lane], s.items, item)
        port = s.lanes[lane].port
    else:
        free_item(run, s.items, item)
        if kind == kinds.PORT_FREE:
            s.ports[subject].busy, port = False, subject
        elif kind == kinds.REQUEST:
            port = cells.hear_request(s, subject, size)
        elif kind == kinds.GRANT:
            s.voqs[subject].granted += size
            voq = subject
        elif kind == kinds.FABRIC_CLEAR:
            s.voqs[subject].held_back, voq = False, subject
        elif kind == kinds.PORT_WOKEN:
            port = subject
        elif kind == kinds.PAUSE:
            port = _obey_pause(s, subject, size > 0)
        elif kind == kinds.GATE_OPEN:
            _open_gate(s, subject)
        elif kind == kinds.MESSAGE_POSTED:
            pair = nics.post_message(s, subject)
        elif kind == kinds.NOTIFICATION:
            slow_down(s.pairs[subject], run.now)
        elif s.pairs[subject].retransmits and (kind == kinds.NAK or s.pairs[subject].timeout_at == run.now):
            pair, sender = subject, s.pairs[subject]
            sender.sending, sender.next_psn, sender.timeout_at = sender.receiving, sender.expected_psn, NONE
    if pair != NONE:
        nics.activate(s, pair)
    if voq != NONE:
        cells.serve_voq(s, voq)
    if port != NONE and not s.ports[port].busy:
        ports.serve(s, port)


@compiled
def _obey_pause(s: State, number: int, pause: bool) -> int:
    run, lane = s.run[0], s.lanes[number]
    lane.paused = pause
    run.paused_lanes += 1 if pause else -1
    if pause:
        lane.paused_at = run.now
    else:
        lane.paused_ps += run.now - lane.paused_at
    return int(lane.port)


@compiled
def _open_gate(s: State, gate: int) -> None:
    run = s.run[0]
    for number in range(s.gates[gate].first, s.gates[gate].last):
        message = s.messages[number]
        message.posted_at = run.now + message.delay_ps
        post(run, s.items, s.wheel, kinds.MESSAGE_POSTED, number, 0, message.posted_at)


def _compile(digest: int) -> Callable[[State, int, int], int]:
    def advance(s: State, until_ps: int, most_events: int) -> int:
        """Stops at a time, after about so many events, or when the pool of items must grow.

        The result is the digest, so that it is closed over and an edit to any file here recompiles.
        """
        run = s.run[0]
        idle_ticks, soonest = 0, _NEVER
        while run.pending and most_events > 0 and run.tick << TICK_BITS < until_ps:
            bucket = s.wheel[run.tick & (WHEEL_TICKS - 1)]
            first_put_off = 0
            while bucket.head:
                if bucket.head == first_put_off and not _any_due(s, first_put_off):
                    break
                if run.live_items + run.spare_items > len(s.items):
                    return digest
                item = pop(bucket, s.items)
                at = s.items[item].at
                if at >> TICK_BITS > run.tick:
                    push(bucket, s.items, item)
                    first_put_off, soonest = first_put_off or item, min(soonest, at)
                else:
                    run.pending -= 1
                    run.now, idle_ticks, most_events = at, 0, most_events - 1
                    _handle(s, item)
            run.tick += 1
            idle_ticks += 1
            if idle_ticks == 1:
                soonest = _NEVER
            elif idle_ticks > WHEEL_TICKS and run.pending:
                run.tick, idle_ticks = max(run.tick, min(soonest, until_ps) >> TICK_BITS), 0
        return digest

    return entry_point(advance)


@compiled
def _any_due(s: State, item: int) -> bool:
    while item and s.items[item].at >> TICK_BITS > s.run[0].tick:
        item = s.items[item].next
    return item != 0


advance = _compile(source_digest())
