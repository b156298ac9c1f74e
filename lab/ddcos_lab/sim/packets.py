"""Runs jobs through the packet engine, on either fabric."""

from collections.abc import Sequence

import numpy as np

from ddcos.base.errors import BadInput
from ddcos.cli.terminal import Report
from ddcos.fabric.qos.headroom import FRAME_OVERHEAD_BYTES
from ddcos_lab.sim import results
from ddcos_lab.sim.ddc import Ddc
from ddcos_lab.sim.engine import state
from ddcos_lab.sim.engine.events import TICK_BITS, WHEEL_TICKS
from ddcos_lab.sim.engine.loop import advance
from ddcos_lab.sim.engine.state import NONE, Records, State
from ddcos_lab.sim.framing import Framing, first_ncp, framing_for
from ddcos_lab.sim.leaf_spine import LeafSpine
from ddcos_lab.sim.messages import Messages, MessageTimes, cut, distinct
from ddcos_lab.sim.network import HOP_PS, Network
from ddcos_lab.sim.results import ByteCounts, Curves, Figures, Result, Spread
from ddcos_lab.sim.settings import Balance, FabricKind, SimSettings
from ddcos_lab.sim.snapshot import Snapshot
from ddcos_lab.sim.sprays import Floats, Ints
from ddcos_lab.sim.traffic import PlacedJob

MAX_PACKETS = 2_000_000_000
MAX_DURATION_S = 3600
_MOST_SENDS_PER_PACKET = 100
_EVENTS_PER_CALL = 2_000_000
_MOST_SAMPLES = 300
_FIRST_STEP_PS = 500_000
_SPARE_ITEMS = 16
_TIMES = ("posted_at", "finished_at")
_BALANCES = {Balance.FLOW: state.BY_FLOW, Balance.FLOWLET: state.BY_FLOWLET, Balance.PACKET: state.BY_PACKET}


def simulate(
    snapshot: Snapshot, jobs: Sequence[PlacedJob], settings: SimSettings, report: Report | None = None
) -> Result:
    report = report or (lambda _text, _done, _total: None)
    report(f"Laying out the {settings.fabric} run", 0, 0)
    mtu = min(snapshot.ports[number].mtu for job in jobs for number in job.ports)
    framing = framing_for(snapshot, mtu)
    messages = cut(jobs, first_ncp(snapshot)[1], framing.payload_bytes, settings.queue_pairs_in_use)
    packets = _count_packets(messages, framing)
    real = messages["bytes"] > 0
    first, pair = distinct(messages[real], "job", "source", "destination", "traffic_class", "stream", "part")
    kind = Ddc if settings.fabric is FabricKind.DDC else LeafSpine
    network = kind(snapshot, messages[real][first], settings)

    s = _lay_out(network, messages, len(jobs), framing, mtu)
    s.messages["pair"][real] = pair
    if not advance.signatures:  # type: ignore[attr-defined]
        report("Loading the engine (the first run ever compiles it)", 0, 0)
    s, curves = _run(s, packets, f"Simulating the {network.description.partition(',')[0]}", report)

    times = (np.where(s.messages[name] == NONE, np.nan, s.messages[name] / 1e6) for name in _TIMES)
    outcome = MessageTimes(*times)
    result = results.summarise(
        jobs, messages, outcome, settings.fabric.value, "packet", network.description, settings.seed
    )
    curves.flow_completion_us, result.curves = result.curves.flow_completion_us, curves
    _add_counters(result, s, network)
    return result


def _count_packets(messages: Messages, framing: Framing) -> int:
    packets = int((-(-messages["bytes"] // framing.payload_bytes)).sum())
    if packets > MAX_PACKETS:
        raise BadInput(
            f"that would be {packets:,} packets, and the limit is {MAX_PACKETS:,}; use a smaller --size,"
            " fewer --hosts, or --model flow"
        )
    if (messages["bytes"] * 8e-9 / messages["limit_gbps"]).max(initial=0) > MAX_DURATION_S:
        raise BadInput(f"a flow would take over {MAX_DURATION_S} s at its rate limit; raise the limit")
    return packets


def _lay_out(network: Network, messages: Messages, jobs: int, framing: Framing, mtu: int) -> State:
    settings = network.settings
    posts: Records = np.zeros(len(messages), state.MESSAGE)
    for name in ("pair", "next", *_TIMES):
        posts[name] = NONE
    for name in ("bytes", "into", "limit_gbps"):
        posts[name] = messages[name]
    posts["delay_ps"] = np.rint(messages["delay_us"] * 1e6)
    count = int(max(messages["after"].max(initial=0), messages["into"].max(initial=0))) + 1
    gates: Records = np.zeros(count, state.GATE)
    gates["waiting"] = np.bincount(messages["into"][messages["into"] != NONE], minlength=count)
    bounds = np.searchsorted(messages["after"], np.arange(count + 1))
    gates["first"], gates["last"] = bounds[:-1], bounds[1:]

    # Item 0 ends lists. The next ones are the first events: gates that wait for nothing open at once.
    opening = np.flatnonzero(gates["waiting"] == 0)
    spare = int(np.diff(bounds).max()) + _SPARE_ITEMS + _most_side_effects(network, gates)
    items: Records = np.zeros(2 * (len(opening) + spare), state.ITEM)
    events = items[1 : len(opening) + 1]
    events["kind"], events["subject"] = state.GATE_OPEN, opening
    events["next"][:-1] = np.arange(2, len(opening) + 1)
    wheel: Records = np.zeros(WHEEL_TICKS, state.BUCKET)
    wheel[0] = 1, len(opening)

    run: Records = np.zeros(1, state.RUN)
    for name, value in {
        "pending": len(opening),
        "live_items": len(opening) + 1,
        "unused_item": len(opening) + 1,
        "spare_items": spare,
        "draws": np.random.default_rng([settings.seed, 3]).integers(1 << 32),
        "classes": len(network.classes),
        "payload_bytes": framing.payload_bytes,
        "cell_payload_bytes": framing.cell_bytes - framing.cell_header_bytes,
        "cell_header_bytes": framing.cell_header_bytes,
        "credit_bytes": max(network.ncp.platform.credit_bytes, mtu + FRAME_OVERHEAD_BYTES),
        "hop_ps": HOP_PS,
        "balance": _BALANCES[settings.balance] if settings.fabric is FabricKind.ECMP else state.BY_FLOW,
        "flowlet_gap_ps": settings.flowlet_gap_us * 1e6,
        "reorder_packets": settings.reorder_packets_in_use,
        "timeout_ps": settings.timeout_us * 1e6,
    }.items():
        run[name] = value
    laid_out = {name: getattr(network, name) for name in State._fields if hasattr(network, name)}
    return State(
        run=run,
        items=items,
        wheel=wheel,
        places=np.zeros(framing.cells, np.uint32),
        messages=posts,
        gates=gates,
        jobs=np.zeros(jobs, state.JOB),
        delays=np.zeros(jobs * state.DELAY_BINS, np.int64),
        **laid_out,
    )


def _most_side_effects(network: Network, gates: Records) -> int:
    """A bound on the other events that one can cause: every lane resumed, or a window of gates opened."""
    return len(network.lanes) + min(len(gates), network.settings.reorder_packets_in_use + 1)


def _run(s: State, packets: int, text: str, report: Report) -> tuple[State, Curves]:
    run, samples = s.run[0], [(0.0, 0, 0, 0)]
    total_bytes, step_ps, until_ps = int(s.messages["bytes"].sum()), _FIRST_STEP_PS, _FIRST_STEP_PS
    while run["pending"] and s.jobs["packets"].sum() <= _MOST_SENDS_PER_PACKET * packets + 1000:
        advance(s, until_ps, _EVENTS_PER_CALL)
        if run["live_items"] + run["spare_items"] > len(s.items):
            s = s._replace(items=np.concatenate([s.items, np.zeros_like(s.items)]))
        delivered = int(s.jobs["delivered_bytes"].sum())
        report(text, delivered, total_bytes)
        if run["tick"] << TICK_BITS >= until_ps or not run["pending"]:
            at_us = (until_ps if run["pending"] else int(run["now"])) / 1e6
            samples.append((at_us, delivered, int(run["queued_bytes"]), int(run["paused_lanes"])))
            if len(samples) > _MOST_SAMPLES:
                samples, step_ps = samples[::2], 2 * step_ps
            until_ps += step_ps
    curves = Curves()
    curves.time_us, curves.delivered_bytes, curves.queued_bytes, curves.paused_ports = map(
        list, zip(*samples, strict=True)
    )
    return s, curves


def _add_counters(result: Result, s: State, network: Network) -> None:
    delays = s.delays.reshape(len(s.jobs), -1)
    _add_packets(result, s.jobs, delays.sum(axis=0))
    for number, job in enumerate(result.jobs):
        _add_packets(job, s.jobs[number : number + 1], delays[number])
    worst_us = int(s.jobs["worst_queueing_ps"].max()) / 1e6
    result.curves.queueing_delay_us = _delays_at(delays.sum(axis=0), np.linspace(0, 1, 1001), worst_us)

    now, hosts, lanes = int(s.run["now"][0]), len(network.hosts), s.lanes
    blocked = lanes["paused"] & (s.ports["kind"][lanes["port"]] != state.SCHEDULER)
    paused_us = (lanes["paused_ps"] + blocked * (now - lanes["paused_at"])) / 1e6
    result.pause_us = float(paused_us.sum())
    result.host_pause_us = float(paused_us[lanes["port"] < hosts].sum())
    result.pauses = int(lanes["pauses"].sum())
    result.headroom_peak_bytes = int(lanes["headroom_peak_bytes"].max(initial=0))
    result.deepest_queue_bytes = int(s.queues["peak_bytes"].max(initial=0))
    result.hbm_peak_bytes = int(s.boxes["hbm_peak_bytes"].max(initial=0))
    sent, delivered, dropped, discarded = (
        int(s.jobs[f"{name}_bytes"].sum()) for name in ("sent", "delivered", "dropped", "discarded")
    )
    stuck = _stuck_bytes(s) if s.run["live_items"][0] > 1 else 0
    result.ledger = ByteCounts(sent, delivered, dropped, discarded, stuck)

    duration_us = result.completion_us or now / 1e6
    result.add_links(network.fabric_links, network.fabric_bytes(), duration_us)
    result.host_links = results.link_loads(
        [host.endpoint for host in network.hosts],
        s.ports["sent_bytes"][hosts : 2 * hosts],
        np.array([host.speed_gbps for host in network.hosts]),
        duration_us,
    )
    if result.completion_us is None and s.run["pending"][0]:
        result.stalled = f"given up after sending each packet {_MOST_SENDS_PER_PACKET} times on average"
    elif result.completion_us is None and not blocked.any():
        result.stalled = "packets were lost, and never sent again"
    elif result.completion_us is None:
        result.stalled = (
            f"PFC deadlock after {now / 1e6:,.0f} µs: {int(blocked.sum())} ports stay paused for ever"
        )


def _stuck_bytes(s: State) -> int:
    """Counted from the packets themselves, so that the ledger is a check and not an identity."""
    following, sizes, kinds = (s.items[name].tolist() for name in ("next", "size", "kind"))
    port_kinds = s.ports["kind"][s.lanes["port"]]
    holds_packets = np.ones(len(s.queues), bool)
    holds_packets[: len(s.lanes)] = np.isin(port_kinds, (state.SWITCH, state.EGRESS))
    total = 0
    for item in (*s.queues["head"][holds_packets], *s.pairs["early_head"], *s.wheel["head"]):
        while item:
            total += sizes[item] if kinds[item] in (state.ARRIVAL, state.REASSEMBLED) else 0
            item = following[item]
    return total


def _add_packets(figures: Figures, jobs: Records, delays: Ints) -> None:
    figures.packets, figures.drops = int(jobs["packets"].sum()), int(jobs["drops"].sum())
    figures.ecn_marks, figures.retransmitted = int(jobs["marks"].sum()), int(jobs["retransmitted"].sum())
    figures.congestion_notifications = int(jobs["notifications"].sum())
    figures.out_of_order = int(jobs["out_of_order"].sum())
    if arrivals := int(jobs["arrivals"].sum()):
        figures.fixed_delay_us = float(jobs["fixed_ps"].sum()) / arrivals / 1e6
        worst_us = int(jobs["worst_queueing_ps"].max()) / 1e6
        p50, p90, p99 = _delays_at(delays, np.array([0.5, 0.9, 0.99]), worst_us)
        figures.queueing_delay_us = Spread(
            float(jobs["queueing_ps"].sum()) / arrivals / 1e6, p50, p90, p99, worst_us
        )


def _delays_at(counts: Ints, shares: Floats, worst_us: float) -> list[float]:
    if not counts.any():
        return []
    bins = np.searchsorted(np.cumsum(counts), np.maximum(shares * counts.sum(), 1))
    middles_us = (2 ** ((bins + 0.5 * (bins > 0)) / state.BINS_PER_OCTAVE) - 1) / 1000
    return [min(float(each), worst_us) for each in middles_us]
