"""Serving a port's classes, and taking in a packet at the far end of its cable."""

from ddcos_lab.sim.engine import cells, nics
from ddcos_lab.sim.engine.buffers import admit, release
from ddcos_lab.sim.engine.compiled import compiled
from ddcos_lab.sim.engine.events import free_item, mix, post, schedule
from ddcos_lab.sim.engine.state import (
    ARRIVAL,
    BY_PACKET,
    NIC,
    NONE,
    PORT_FREE,
    SCHEDULER,
    SWITCH,
    WIRE_OVERHEAD_BYTES,
    State,
)


@compiled
def serve(s: State, number: int) -> None:
    """Strict classes first, the highest first; then weighted fair queueing."""
    run, port = s.run[0], s.ports[number]
    chosen, earliest = NONE, 0.0
    for each in range(number * run.classes, (number + 1) * run.classes):
        lane = s.lanes[each]
        if s.queues[each].head and not lane.paused:
            start = max(lane.finish, port.virtual_time) if lane.weight else -1.0
            if chosen == NONE or start <= earliest:
                chosen, earliest = each, start
    if chosen == NONE:
        return

    item = size = 0
    if port.kind == SCHEDULER:
        size = cells.grant(s, chosen)
    elif port.kind == NIC:
        item = nics.next_packet(s, chosen)
    elif port.kind == SWITCH:
        item = release(s, chosen)
    else:
        item = cells.leave_egress(s, chosen)
    if item:
        size = s.items[item].size + WIRE_OVERHEAD_BYTES
    lane = s.lanes[chosen]
    if lane.weight:
        port.virtual_time, lane.finish = earliest, earliest + size / lane.weight
    port.busy = True
    port.sent_bytes += size
    port.free_at = max(port.free_at, run.now) + size * port.byte_ps
    post(run, s.items, s.wheel, PORT_FREE, number, 0, port.free_at)
    if item:
        s.items[item].subject = chosen
        schedule(run, s.items, s.wheel, item, ARRIVAL, port.free_at + port.delay_ps)


@compiled
def arrive(s: State, item: int) -> tuple[int, int]:
    """Gives the port and the VOQ that may now have work."""
    run, packet = s.run[0], s.items[item]
    sender = s.lanes[packet.subject].port
    box, number = s.ports[sender].far_box, packet.pair
    if box == NONE:
        nics.receive(s, item)
        return NONE, NONE

    pair, port = s.pairs[number], NONE
    if pair.voq != NONE:
        queue = s.voqs[pair.voq].queue
    else:
        route, port = s.routes[pair.destination * len(s.boxes) + box], pair.last_port
        if route.width:
            if run.balance == BY_PACKET:
                route.cursor = (route.cursor + 1) % route.width
            else:
                route.cursor = mix(packet.entropy + box * 0x9E3779B1) * route.width >> 32
            port = s.members[route.first + route.cursor]
        queue = packet.subject + (port - sender) * run.classes

    if admit(s, queue, item):
        if pair.voq != NONE:
            s.voqs[pair.voq].enqueued += packet.size + WIRE_OVERHEAD_BYTES
        return port, pair.voq
    job = s.jobs[pair.job]
    job.drops += 1
    job.dropped_bytes += packet.size
    free_item(run, s.items, item)
    nics.packet_gone(s, number)
    return NONE, NONE
