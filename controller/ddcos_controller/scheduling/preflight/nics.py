"""Judges each NIC by itself: its NCP, its carrier, its place, its port's settings and its counters."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ddcos.allocated import is_job
from ddcos.base.wording import counted, routing_table, some
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.ports import PlannedPort
from ddcos.fabric.qos import lossless
from ddcos.sdk.tables import HostPort
from ddcos.views.graph import Graph
from ddcos.views.lldp import UNSURE_OF_NIC, LldpMatch, speaker_name
from ddcos.views.readback import NO_FIB, ChipDump
from ddcos.views.reading import Answers
from ddcos.views.state import UP, BoxState
from ddcos_controller.assurance.verify import expected
from ddcos_controller.scheduling.preflight.findings import Candidates, Unfitness
from ddcos_controller.telemetry import alarms
from ddcos_controller.telemetry.history import AlarmRecord
from ddcos_controller.telemetry.hosts import HostWatch
from ddcos_controller.telemetry.symptoms import Metric, Window

OF_ITS_PEERS = 0.9
"""An NCP with less than this of its best peer's links is the weak one, if its hosts can fill what is left."""
PAUSED_SHARE = 0.1
"""Of the time. Any NIC pauses briefly under load."""
_PUT_RIGHT = "'ddcos drift' shows a direct edit, and 'ddcos verify' a damaged table"


def check_ncps(
    found: Candidates,
    plan: Fabric,
    graph: Graph,
    chips: Answers[ChipDump],
    states: Mapping[str, BoxState],
    records: Sequence[AlarmRecord],
    unreleased: Mapping[Endpoint, str],
) -> None:
    down = {record.resource for record in records if record.kind == alarms.BOX_DOWN}
    planned = plan.topology.ncfs_per_pod * plan.topology.links_per_ncf
    shares = {box.name: len(graph.far[box.name]) / planned for box in plan.topology.ncps}
    for box in found.by_ncp:
        chip, state = chips.found.get(box), states.get(box)
        if box in plan.drained_boxes:
            found.of_ncp(box, Unfitness.NCP_DOWN, "is drained", f"run 'ddcos undrain {box}' when it is ready")
        elif (chip is None or state is None) and box in down:
            found.of_ncp(box, Unfitness.NCP_DOWN, "is down", f"check the power and the agent of {box}")
        elif chip is None or state is None or not chip.has_fib:
            why = NO_FIB if chip and state else chips.missing.get(box, "it did not answer")
            fix = f"check the agent and the management port of {box}"
            for port in found.sound(box):
                if job := unreleased.get(port.endpoint):
                    what = f"is still kept apart: {box} has not been told that job {job} has ended"
                    found.of_port(port, Unfitness.WRONG_TENANT, what, fix)
            found.of_ncp(box, Unfitness.UNKNOWN, f"cannot be read: {why}", fix, unfit=False)
        elif not (chip.tables.identity and state.sees_chip):
            what = "has lost its chip, or has no configuration"
            found.of_ncp(box, Unfitness.NCP_DOWN, what, f"see 'ddcos show alarms {box}'")
        elif len(shares) > 1:
            best = max(shares[peer] for peer in plan.topology.pod_ncps[plan.boxes[box].slot.group])
            _check_capacity(found, plan, box, state, shares[box], best, planned)


def _check_capacity(
    found: Candidates, plan: Fabric, box: str, state: BoxState, share: float, best: float, planned: int
) -> None:
    gbps = share * planned * plan.boxes[box].platform.fabric_speed_gbps
    hosts_gbps = sum(port.speed_gbps for port in state.ports.values() if port.oper_status == UP)
    has, floor = (
        f"has {round(share * planned)} of its {planned} fabric links",
        plan.intent.topology.min_capacity,
    )
    fix = f"'ddcos show links {box}' gives each link's state"
    if share < floor or not share:
        found.of_ncp(box, Unfitness.LOST_CAPACITY, f"{has}, below min-capacity {floor:g}", fix)
    elif share < OF_ITS_PEERS * best and gbps < hosts_gbps:
        what = f"{has}: {gbps:,.0f} Gb/s for hosts of {hosts_gbps:,} Gb/s"
        found.of_ncp(box, Unfitness.LOST_CAPACITY, what, fix)
    elif share < 1:
        found.notes.append(f"{box} {has}.")


def check_ports(
    found: Candidates,
    plan: Fabric,
    chips: Mapping[str, ChipDump],
    states: Mapping[str, BoxState],
    hosts: HostWatch,
    records: Sequence[AlarmRecord],
) -> None:
    raised = {
        (record.kind, end): record.text for record in records for end in (record.resource, *record.affects)
    }
    unsure: defaultdict[LldpMatch, list[str]] = defaultdict(list)
    for box in list(found.sound_ncps()):
        tables, state, wanted = chips[box].tables, states[box], expected.host_ports(plan, box)
        if tables.qos != {0: lossless.derive_qos(plan.qos, plan.boxes[box].platform, plan.ids.voqs_per_port)}:
            found.of_ncp(box, Unfitness.WRONG_DSCP, "has other traffic classes than the intent's", _PUT_RIGHT)
        for port in found.sound(box):
            end, watched = str(port.endpoint), hosts.port(port.endpoint)
            entry, reading = tables.ports.get(port.name), state.ports.get(port.name)
            if text := raised.get((alarms.HOST_MISCABLED, end)):
                what, _, fix = text.rpartition("; ")
                found.of_port(port, Unfitness.WRONG_HOST, f"is miscabled: {what}", fix)
            elif watched and (speaker := watched.judgement.speaker):
                what = f"has {speaker_name(speaker)} instead"
                found.of_port(port, Unfitness.WRONG_HOST, what, "'ddcos cables check' says what to move")
            elif entry is None or reading is None:
                found.of_port(port, Unfitness.CHIP_FAULT, "has no entry in the chip", _PUT_RIGHT)
            elif not entry.enabled:
                found.of_port(
                    port, Unfitness.PORT_DOWN, "is shut", f"run 'ddcos port set {end} enabled=true'"
                )
            elif reading.oper_status != UP:
                found.of_port(port, Unfitness.PORT_DOWN, "has no carrier", "check the NIC and its cable")
            elif ("pfc-storm", end) in state.alarms:
                found.of_port(port, Unfitness.PAUSING_NIC, "does not stop sending PFC pauses", _CHECK_NIC)
            else:
                _check_entry(found, port, entry, wanted[port.name], reading.tenant)
                if port.host:
                    unsure[watched.judgement.verdict if watched else LldpMatch.UNHEARD].append(port.host)
    if unheard := unsure[LldpMatch.UNHEARD]:
        found.doubts.append(f"Not known to be on the right port, since no LLDP is heard: {some(unheard)}.")
    if unsure[LldpMatch.UNSURE]:
        found.doubts.append(f"The right server has {some(unsure[LldpMatch.UNSURE])}, but {UNSURE_OF_NIC}.")


_CHECK_NIC = "check the NIC, its PCIe link and its driver"


def _check_entry(
    found: Candidates, port: PlannedPort, entry: HostPort, wanted: HostPort, tenant: str
) -> None:
    if entry.speed_gbps != wanted.speed_gbps:
        found.of_port(
            port, Unfitness.WRONG_SPEED, f"runs at {entry.speed_gbps}G, not {wanted.speed_gbps}G", _PUT_RIGHT
        )
    elif entry.mtu != wanted.mtu:
        found.of_port(port, Unfitness.WRONG_MTU, f"has MTU {entry.mtu}, not {wanted.mtu}", _PUT_RIGHT)
    elif (entry.pfc, entry.ecn) != (wanted.pfc, wanted.ecn):
        found.of_port(
            port, Unfitness.WRONG_DSCP, "has other PFC or ECN thresholds than the intent's", _PUT_RIGHT
        )
    elif tenant != port.tenant:
        what = f"is in {routing_table(tenant)}, not {routing_table(port.tenant)}"
        changing = is_job(tenant) or is_job(port.tenant)
        found.in_motion |= changing
        fix = "a job is starting or ending on it; try again" if changing else _PUT_RIGHT
        found.of_port(port, Unfitness.WRONG_TENANT, what, fix, unfit=not changing)


def check_counters(found: Candidates, windows: Iterable[Window], span_s: float, mtus_since_s: float) -> None:
    counts: defaultdict[str, Counter[Metric]] = defaultdict(Counter)
    for window in windows:
        for resource, metric, amount in window.symptoms:
            # A frame that was above an earlier MTU says nothing of the present one.
            if metric is not Metric.OVERSIZE_FRAMES or window.began_s >= mtus_since_s:
                counts[resource][metric] += amount
    lately = f"in the last {span_s:.0f} s"
    for port in found.sound():
        if not (own := counts.get(str(port.endpoint))):
            continue
        settings = f"give it the settings of 'ddcos host-config {port.endpoint}'"
        if (paused_s := own[Metric.PAUSED_NS] / 1e9) > PAUSED_SHARE * span_s:
            found.of_port(
                port, Unfitness.PAUSING_NIC, f"paused its port for {paused_s:.3g} s {lately}", _CHECK_NIC
            )
        elif errors := own[Metric.DAMAGED_FRAMES] + own[Metric.FEC_UNCORRECTABLE]:
            what = f"had {counted(errors, 'uncorrected error')} {lately}"
            found.of_port(port, Unfitness.BIT_ERRORS, what, "clean or replace its cable and optics")
        # These two may be the doing of the last job's program, so they do not make the server unfit.
        elif packets := own[Metric.LOSSY_ROCE]:
            what = f"sent {counted(packets, 'RoCE packet')} in a lossy class {lately}"
            found.of_port(port, Unfitness.WRONG_DSCP, what, settings, unfit=False)
        elif frames := own[Metric.OVERSIZE_FRAMES]:
            what = f"sent {counted(frames, 'frame')} above its MTU of {port.mtu} {lately}"
            found.of_port(port, Unfitness.WRONG_MTU, what, settings, unfit=False)
