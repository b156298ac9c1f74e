"""What happens to a packet that joins or leaves a VOQ or a switch's queue: limits, PFC and ECN."""

from ddcos_lab.sim.engine.compiled import compiled
from ddcos_lab.sim.engine.events import draw, pop, post, push
from ddcos_lab.sim.engine.state import BUFFER_OVERHEAD_BYTES, PAUSE, State

_PAUSE_FRAME_BYTES = 84


@compiled
def admit(s: State, number: int, item: int) -> bool:
    run, packet, queue = s.run[0], s.items[item], s.queues[number]
    box, lane = s.boxes[queue.box], s.lanes[packet.subject]
    size = packet.size + BUFFER_OVERHEAD_BYTES
    depth = queue.bytes + size
    if depth > queue.limit_bytes:
        return False
    packet.in_hbm = False
    if box.hbm_limit:
        packet.in_hbm = depth > queue.on_chip_bytes or box.on_chip_bytes + size > box.on_chip_limit
        if packet.in_hbm and box.hbm_bytes + size > box.hbm_limit:
            return False
    elif not lane.xoff_bytes and depth > box.on_chip_limit - box.on_chip_bytes:
        # A shared buffer's dynamic threshold: no lossy queue may hold more than is still free.
        return False

    if lane.xoff_bytes:
        if lane.pausing and lane.held_bytes >= lane.xoff_bytes:
            if (
                lane.headroom_used + size > lane.headroom_bytes
                or box.headroom_bytes + size > box.headroom_limit
            ):
                return False
            lane.headroom_used += size
            lane.headroom_peak_bytes = max(lane.headroom_peak_bytes, lane.headroom_used)
            box.headroom_bytes += size
        lane.held_bytes += size
        if not lane.pausing and lane.held_bytes >= lane.xoff_bytes:
            lane.pauses += 1
            _tell_sender(s, packet.subject, True)

    if packet.in_hbm:
        box.hbm_bytes += size
        box.hbm_peak_bytes = max(box.hbm_peak_bytes, box.hbm_bytes)
    else:
        box.on_chip_bytes += size
    if queue.ecn_max_bytes and queue.bytes > queue.ecn_min_bytes and not packet.marked:
        ramp = (queue.bytes - queue.ecn_min_bytes) / max(1, queue.ecn_max_bytes - queue.ecn_min_bytes)
        if ramp >= 1 or draw(run) < ramp * queue.ecn_chance * 2.0**32:
            packet.marked = True
            s.jobs[s.pairs[packet.pair].job].marks += 1
    queue.bytes = depth
    queue.peak_bytes = max(queue.peak_bytes, depth)
    run.queued_bytes += size
    push(queue, s.items, item)
    return True


@compiled
def release(s: State, number: int) -> int:
    """Takes the first packet out of a queue."""
    queue = s.queues[number]
    item = pop(queue, s.items)
    packet = s.items[item]
    box, lane = s.boxes[queue.box], s.lanes[packet.subject]
    size = packet.size + BUFFER_OVERHEAD_BYTES
    queue.bytes -= size
    s.run[0].queued_bytes -= size
    if packet.in_hbm:
        box.hbm_bytes -= size
    else:
        box.on_chip_bytes -= size
    if lane.xoff_bytes:
        lane.held_bytes -= size
        if lane.pausing:
            resume = lane.held_bytes <= lane.xon_bytes
            freed = lane.headroom_used if resume else min(size, lane.headroom_used)
            lane.headroom_used -= freed
            box.headroom_bytes -= freed
            if resume:
                _tell_sender(s, packet.subject, False)
    return item


@compiled
def _tell_sender(s: State, number: int, pause: bool) -> None:
    """A pause frame waits for the frame that is on the wire, crosses the cable, and is acted on late."""
    run, lane = s.run[0], s.lanes[number]
    lane.pausing = pause
    sender = s.ports[lane.port]
    back = s.ports[sender.reverse]
    at = max(run.now, back.free_at) + _PAUSE_FRAME_BYTES * back.byte_ps + back.delay_ps + sender.response_ps
    post(run, s.items, s.wheel, PAUSE, number, int(pause), at)
