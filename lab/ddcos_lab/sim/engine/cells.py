"""A DDC's VOQs: asking for credit, being granted it, and spraying cells by the reachability tables."""

from ddcos_lab.sim.engine.buffers import release
from ddcos_lab.sim.engine.compiled import compiled
from ddcos_lab.sim.engine.events import free_item, new_item, pop, post, push, schedule
from ddcos_lab.sim.engine.state import (
    BUFFER_OVERHEAD_BYTES,
    FABRIC_CLEAR,
    GRANT,
    PORT_WOKEN,
    REASSEMBLED,
    REQUEST,
    WIRE_OVERHEAD_BYTES,
    State,
)

# These are the virtual chip's.
CREDIT_WINDOW_BYTES = 512 * 1024
SHALLOW_QUEUE_BYTES = 128 * 1024
FABRIC_QUEUE_PS = 2_000_000
_MAX_LINKS_CROSSED = 4


@compiled
def serve_voq(s: State, number: int) -> None:
    """Sends what credit allows, then asks for more."""
    run, voq = s.run[0], s.voqs[number]
    queue = s.queues[voq.queue]
    while queue.head and not voq.held_back:
        size = s.items[queue.head].size
        if voq.sent + size + WIRE_OVERHEAD_BYTES > voq.granted:
            break
        voq.sent += size + WIRE_OVERHEAD_BYTES
        item = release(s, voq.queue)
        delay_ps, wait_ps = run.hop_ps, 0
        if voq.control_ps:
            delay_ps, wait_ps = _spray(s, queue.box, voq.destination, size + BUFFER_OVERHEAD_BYTES)
        if wait_ps > FABRIC_QUEUE_PS:
            voq.held_back = True
            post(run, s.items, s.wheel, FABRIC_CLEAR, number, 0, run.now + wait_ps - FABRIC_QUEUE_PS)
        voq.last_at = max(voq.last_at, run.now + delay_ps)
        s.items[item].subject = number
        schedule(run, s.items, s.wheel, item, REASSEMBLED, voq.last_at)
    wanted = min(voq.enqueued, voq.sent + CREDIT_WINDOW_BYTES)
    if wanted > voq.asked:
        post(run, s.items, s.wheel, REQUEST, number, wanted - voq.asked, run.now + voq.control_ps)
        voq.asked = wanted


@compiled
def _spray(s: State, source: int, destination: int, size_bytes: int) -> tuple[int, int]:
    """Books a packet's cells on every link of their way. Gives the time taken and the longest queue met."""
    run = s.run[0]
    now, cells = run.now, (size_bytes - 1) // run.cell_payload_bytes + 1
    cell_bytes = (size_bytes - 1) // cells + 1 + run.cell_header_bytes
    first_route, delay_ps, wait_ps = destination * len(s.boxes), 0, 0
    places, routes = s.places, s.routes[first_route : first_route + len(s.boxes)]
    for cell in range(cells):
        places[cell] = source
    for _ in range(_MAX_LINKS_CROSSED):
        # Two passes, cell by cell, so that the processor can wait for many links' memory at once.
        moving = 0
        for cell in range(cells):
            route = routes[places[cell]]
            if route.width:
                turn = route.cursor
                route.cursor = turn + 1 if turn + 1 < route.width else 0
                places[moving] = s.members[route.first + turn]
                moving += 1
        if not moving:
            break
        cells, last_free_at, cable_ps = moving, now, 0
        for cell in range(cells):
            link = s.links[places[cell]]
            link.sent_bytes += cell_bytes
            link.free_at = free_at = max(link.free_at, now) + cell_bytes * link.byte_ps
            last_free_at, cable_ps = max(last_free_at, free_at), max(cable_ps, link.delay_ps)
            places[cell] = link.far_box
        wait_ps = max(wait_ps, last_free_at - now)
        delay_ps += last_free_at - now + cable_ps + run.hop_ps
    return delay_ps, wait_ps


@compiled
def hear_request(s: State, number: int, size_bytes: int) -> int:
    voq = s.voqs[number]
    if not voq.demand:
        push(s.queues[voq.scheduler_lane], s.items, new_item(s.run[0], s.items, number))
    voq.demand += size_bytes
    return int(s.lanes[voq.scheduler_lane].port)


@compiled
def grant(s: State, lane: int) -> int:
    """Gives one credit to the VOQ whose turn it is."""
    run, turns = s.run[0], s.queues[lane]
    turn = pop(turns, s.items)
    number = s.items[turn].subject
    voq = s.voqs[number]
    credit: int = min(voq.demand, run.credit_bytes)
    voq.demand -= credit
    if voq.demand:
        push(turns, s.items, turn)
    else:
        free_item(run, s.items, turn)
    post(run, s.items, s.wheel, GRANT, number, credit, run.now + voq.control_ps)
    return credit


@compiled
def reach_egress(s: State, item: int) -> int:
    voq = s.voqs[s.items[item].subject]
    queue = s.queues[voq.egress_lane]
    push(queue, s.items, item)
    queue.bytes += s.items[item].size + BUFFER_OVERHEAD_BYTES
    s.lanes[voq.scheduler_lane].paused = queue.bytes > SHALLOW_QUEUE_BYTES
    return int(s.lanes[voq.egress_lane].port)


@compiled
def leave_egress(s: State, lane: int) -> int:
    run, queue = s.run[0], s.queues[lane]
    item = pop(queue, s.items)
    queue.bytes -= s.items[item].size + BUFFER_OVERHEAD_BYTES
    scheduler = s.lanes[s.voqs[s.items[item].subject].scheduler_lane]
    if scheduler.paused and queue.bytes <= SHALLOW_QUEUE_BYTES:
        scheduler.paused = False
        post(run, s.items, s.wheel, PORT_WOKEN, scheduler.port, 0, run.now)
    return item
