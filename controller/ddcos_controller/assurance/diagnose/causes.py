"""Tells the causes apart. Queues are a sign of four of them, so incast is what remains."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ddcos.base.wording import counted, ranges, some
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.platform.ids import Role
from ddcos.sdk.drops import Stage, drop_reason
from ddcos.views.links import chip_number
from ddcos_controller.assurance.diagnose.cases import Case, Cases, Cause
from ddcos_controller.assurance.diagnose.evidence import WATERMARK_MEMORY_S, Evidence, Queues, Total
from ddcos_controller.assurance.diagnose.scope import Scope
from ddcos_controller.inventory import in_order
from ddcos_controller.telemetry import alarms
from ddcos_controller.telemetry.alarms import Alarm
from ddcos_controller.telemetry.history import AlarmRecord
from ddcos_controller.telemetry.symptoms import Metric
from ddcos_controller.telemetry.view import FabricView, link_of

_TAKES_LINKS = frozenset(
    {
        alarms.BOX_DOWN,
        alarms.BOX_ISOLATED,
        alarms.DRAINED,
        "link-down",
        "link-flapping",
        "link-one-way",
        "miscabled",
        "duplicate-id",
        "wrong-key",
        "peer-silent",
    }
)
# These are part of every bring-up, so they count only while they last.
_NOT_UP_YET = frozenset({alarms.BOX_BLANK, alarms.BOX_MISSING, "link-unidentified"})
_CHIP_FAULTS = frozenset(
    {alarms.TABLE_DAMAGED, "cells-discarded", "table-full", "write-failed", "chip-lost", "agent-failed"}
)
_CABLES_TOLD_APART = 2
_ERRORS = {
    Metric.CRC_ERRORS: "CRC error",
    Metric.FEC_UNCORRECTABLE: "uncorrectable FEC codeword",
    Metric.DAMAGED_FRAMES: "damaged frame",
}


class Causes:
    def __init__(
        self, view: FabricView, plan: Fabric, scope: Scope, evidence: Evidence, cases: Cases, slack_s: float
    ) -> None:
        self._slack_s = slack_s
        self._view = view
        self._plan = plan
        self._scope = scope
        self._evidence = evidence
        self._until_s = cases.until_s
        self._cases = cases
        self._held_back = {end.partition(":")[0] for end in evidence.held_back if end in scope.ports}
        self._lost = [
            record
            for record in evidence.records
            if record.kind in _TAKES_LINKS
            or (record.kind == "chip-lost" and record.grouped)
            or (record.kind in _NOT_UP_YET and record.cleared_s is None)
        ]

    def find(self) -> None:
        self._alarms()
        self._pausing()
        self._speeds()
        self._dscp()
        self._mtu()
        self._bit_errors()
        self._failing_optics()
        self._capacity()
        self._congestion()

    def doubts(self, unconfirmed: Iterable[tuple[Alarm, float]]) -> Iterator[str]:
        during = (alarm for alarm, since_s in unconfirmed if since_s <= self._until_s)
        if links := [alarm.resource for alarm in during if self._relies_on(alarm)]:
            yield f"One end reports a fault of {some(links)}, and the other has not yet; ask again shortly."

    def _records(self, kind: str) -> Iterator[AlarmRecord]:
        return (record for record in self._evidence.records if record.kind == kind)

    def _matters(self, port: str, queues: Queues | None) -> bool:
        """A port outside the selection does too, if the NCP that held a selected host back queued for it."""
        return self._scope.has_port(port) or bool(queues and queues.ingress & self._held_back)

    def _alarms(self) -> None:
        """Those that need no more evidence than their own."""
        for record in self._evidence.records:
            cause = (
                Cause.PACKET_LOSS
                if record.kind in (alarms.PACKET_LOSS, alarms.CELLS_LOST)
                else Cause.CHIP_FAULT
            )
            if (cause is Cause.PACKET_LOSS or record.kind in _CHIP_FAULTS) and (
                self._relies_on(record) or (cause is Cause.PACKET_LOSS and self._missed_packets(record))
            ):
                what, _, fix = (
                    record.text.partition("; ") if cause is Cause.PACKET_LOSS else (record.text, "", "")
                )
                case = self._cases.add(cause, record.resource, record, f"{what}.")
                case.related = record.affects
                if record.kind == alarms.CELLS_LOST:
                    case.fix(f"drain {record.resource}, and replace its fibre and optics")
                elif fix:
                    case.fix(fix)

    def _missed_packets(self, record: AlarmRecord) -> bool:
        """Whether the scope's NCPs missed packets meanwhile, which may have been lost anywhere."""
        return any(
            box in self._scope.ncps
            and drop_reason(reason).stage is Stage.AFTERMATH
            and drops.meets(record.raised_s, record.cleared_s or self._until_s, self._slack_s)
            for (box, reason), drops in self._evidence.drops.items()
        )

    def _relies_on(self, record: AlarmRecord | Alarm) -> bool:
        """On any of the boxes and cables that it names."""
        ends = [record.resource, *record.affects]
        ends += [str(link) for end in ends if ":fab" in end for link in self._view.link_ends(end)]
        lower = (self._lower_end(end) if ":" in end else end for end in ends)
        return any(self._scope.relies_on(end, ends) for end in lower)

    def _lower_end(self, text: str) -> str:
        """Of a cage, a half or a link: its first link's. A chip goes by its box."""
        box, _, port = text.partition(":")
        if chip_number(text):
            return box
        links = self._view.links_of(text) if port.startswith("fab") else ()
        return next((str(link_of(*link).lower) for link in links), text)

    def _pausing(self) -> None:
        behind = self._evidence.queues_behind_pause
        for record in self._records("pfc-storm"):
            if self._matters(record.resource, behind.get(record.resource)):
                self._cases.add(
                    Cause.PAUSING_NIC, record.resource, record, "The PFC watchdog declared a storm."
                )
        for port, total in self._evidence.paused.items():
            if self._matters(port, behind.get(port)):
                paused_s, drops = (total.amounts[Metric.PAUSED_NS] / 1e9, total.amounts[Metric.STORM_DROPS])
                lines = [f"Its host paused it for {paused_s:.3g} s."] if paused_s else []
                lines += [f"The watchdog discarded {counted(drops, 'packet')}."] if drops else []
                self._cases.add(Cause.PAUSING_NIC, port, total, *lines)
        for port, queues in behind.items():
            if (Cause.PAUSING_NIC, port) in self._cases:
                self._add_queues(Cause.PAUSING_NIC, port, queues)

    def _speeds(self) -> None:
        for record in self._records(alarms.WRONG_SPEED):
            if self._matters(record.resource, self._evidence.queues.get(record.resource)):
                self._cases.add(Cause.WRONG_SPEED, record.resource, record, f"{record.text}.")
        job = self._scope.job
        for usual_gbps, count in Counter(port.speed_gbps for port in job).most_common(1):
            for port in job if 2 * count > len(job) else ():
                if port.speed_gbps < usual_gbps:
                    text = f"The intent sets it to {port.speed_gbps}G; most of these have {usual_gbps}G."
                    self._cases.add(
                        Cause.WRONG_SPEED, str(port.endpoint), Total(self._until_s, self._until_s), text
                    ).ongoing = True

    def _dscp(self) -> None:
        right = ", ".join(str(dscp) for each in self._plan.qos.classes if each.lossless for dscp in each.dscp)
        for port, total in self._evidence.misclassified.items():
            if self._scope.has_port(port):
                packets = counted(total.amounts[Metric.LOSSY_ROCE], "RoCE packet")
                text = f"{packets} from its host arrived in a lossy class"
                self._cases.add(
                    Cause.WRONG_DSCP, port, total, f"{text}; lossless are DSCP {right or 'none'}."
                )

    def _mtu(self) -> None:
        for port, total in self._evidence.oversize.items():
            if self._scope.has_port(port):
                frames = counted(total.amounts[Metric.OVERSIZE_FRAMES], "frame")
                self._cases.add(Cause.WRONG_MTU, port, total, f"Its host sent {frames} above the port's MTU.")

    def _bit_errors(self) -> None:
        alarmed = {}
        for record in self._records("link-errors"):
            for link in (
                link for end in (record.resource, *record.affects) for link in self._view.link_ends(end)
            ):
                alarmed[str(link)] = record.resource, record.affects
            if self._relies_on(record) if record.affects else self._scope.has_port(record.resource):
                self._cases.add(
                    Cause.BIT_ERRORS, record.resource, record, f"{record.text}."
                ).related = record.affects
        for resource, total in self._evidence.errors.items():
            end = Endpoint.parse(resource)
            far = self._view.peers.get(end.box, {}).get(end.port)
            lower, *upper = map(str, link_of(end, far) if far else [end])
            if self._scope.relies_on(lower, upper) if end.is_fabric else self._scope.has_port(resource):
                lower, upper = alarmed.get(resource, (lower, upper))
                counts = " and ".join(
                    counted(amount, _ERRORS[sign]) for sign, amount in total.amounts.items()
                )
                self._cases.add(
                    Cause.BIT_ERRORS, lower, total, f"{resource} received {counts}."
                ).related = upper

    def _failing_optics(self) -> None:
        for record in self._records(alarms.OPTIC_DEGRADING):
            if self._relies_on(record) if record.affects else self._scope.has_port(record.resource):
                case = self._cases.add(Cause.FAILING_OPTIC, record.resource, record, f"{record.text}.")
                case.related = record.affects

    def _capacity(self) -> None:
        by_box: defaultdict[str, list[AlarmRecord]] = defaultdict(list)
        for record in self._lost:
            if self._relies_on(record):
                by_box[record.resource.partition(":")[0]].append(record)
        for box, records in by_box.items():
            resources = list(dict.fromkeys(record.resource for record in records))
            together = len(resources) > _CABLES_TOLD_APART
            for record in records:
                case = self._cases.add(Cause.LOST_CAPACITY, box if together else record.resource, record)
                case.related += [end for end in record.affects if end not in case.related]
                if record.kind == alarms.MISCABLED and not together:
                    case.fix(record.text.rpartition("; ")[2])
                if len(case.evidence) <= _CABLES_TOLD_APART:
                    self._cases.add(case.cause, case.resource, record, f"{record.text}.")
            if together:
                self._cases[Cause.LOST_CAPACITY, box].evidence.append(
                    f"{len(resources)} were out: {some(resources)}."
                )
        for case in self._cases.values():
            if case.cause is Cause.LOST_CAPACITY:
                case.evidence += self._what_was_left(case)

    def _links_left(self, ncp: str, first_s: float, last_s: float) -> int:
        """The fewest that it had at any one time in this span."""
        peers = self._view.peers.get(ncp, {})
        ports_to = defaultdict(list, {ncp: list(peers)})
        for port, far in peers.items():
            ends = (Endpoint(ncp, port), far)
            parts = (
                str(each)
                for end in ends
                for each in (end, self._view.cable_end(end), str(end).partition(".")[0])
            )
            for name in {far.box, self._view.chip(far), *parts}:
                ports_to[name].append(port)
        changes = []
        for record in self._lost:
            if record.raised_s <= last_s and first_s <= (record.cleared_s or last_s):
                ports = {port for end in (record.resource, *record.affects) for port in ports_to.get(end, ())}
                changes += [(record.raised_s, 1, ports), (record.cleared_s or float("inf"), -1, ports)]
        faults, most_out = Counter[str](), 0
        for _, step, ports in sorted((change for change in changes if change[2]), key=lambda c: c[:2]):
            faults.update(dict.fromkeys(ports, step))
            most_out = max(most_out, len(+faults))
        return len(peers) - most_out

    def _what_was_left(self, case: Case) -> list[str]:
        box, _, port = (self._lower_end(case.resource) if ":" in case.resource else case.resource).partition(
            ":"
        )
        slot = self._plan.boxes[box].slot if box in self._plan.boxes else None
        if slot is None or slot.role is Role.SPINE or (slot.role is Role.NCF and port):
            return []
        ncp = box if slot.role is Role.NCP else self._plan.topology.pod_ncps[slot.group][0]
        left, planned = self._links_left(ncp, case.first_s, case.last_s), len(self._view.peers[ncp])
        speedup = f"speed-up {self._plan.speedup * left / planned:.2f} instead of {self._plan.speedup:.2f}"
        return (
            [f"That left {ncp} as few as {left} of its {planned} fabric links: {speedup}."]
            if left < planned
            else []
        )

    def _congestion(self) -> None:
        demand_gbps: Counter[str] = Counter()
        for port, queues in self._evidence.queues.items():
            if queues.ingress != {port.partition(":")[0]}:
                demand_gbps.update(
                    dict.fromkeys({port.partition(":")[0], *queues.ingress}, queues.speed_gbps)
                )
        usual_gbps = self._plan.usual_wire.speed_gbps if self._evidence.queues else 0
        for port, queues in self._evidence.queues.items():
            if not self._matters(port, queues):
                continue
            slow = self._cases.get((Cause.WRONG_SPEED, port))
            # A queue is reported after it formed, perhaps when the speed is right again.
            began_s = queues.first_s - WATERMARK_MEMORY_S
            if slow and (slow.ongoing or slow.last_s >= began_s) and slow.first_s <= queues.last_s:
                self._add_queues(Cause.WRONG_SPEED, port, queues)
            elif starved := self._starved(port, queues, demand_gbps):
                self._add_queues(Cause.LOST_CAPACITY, starved, queues, port)
            elif queues.speed_gbps < usual_gbps and len(queues.ingress) == 1:
                text = f"It ran at {queues.speed_gbps}G where most have {usual_gbps}G; one NCP overran it."
                self._cases.add(Cause.WRONG_SPEED, port, queues, text)
                self._add_queues(Cause.WRONG_SPEED, port, queues)
            else:
                self._cases.add(
                    Cause.INCAST,
                    port,
                    queues,
                    f"More was sent to it than its {queues.speed_gbps}G; its host did not pause.",
                )
                self._add_queues(Cause.INCAST, port, queues)

    def _starved(self, port: str, queues: Queues, demand_gbps: Counter[str]) -> str | None:
        """An NCP on the way that had too few links left to fill the ports that were waited for."""
        link_gbps = self._plan.topology.ncp_platform.fabric_speed_gbps
        for ncp in (port.partition(":")[0], *sorted(queues.ingress)) if self._lost else ():
            left = self._links_left(ncp, queues.first_s, queues.last_s)
            if left < len(self._view.peers.get(ncp, ())) and left * link_gbps < demand_gbps[ncp]:
                return ncp
        return None

    def _add_queues(self, cause: Cause, resource: str, queues: Queues, port: str = "it") -> None:
        ingress, amounts = in_order(queues.ingress), queues.amounts
        text = (
            f"VOQs on {counted(len(ingress), 'NCP')} ({ranges(ingress)}) waited for {port},"
            f" up to {queues.deepest_bytes:,} B deep, with {counted(amounts[Metric.ECN_MARKS], 'ECN mark')}"
            f" and {counted(amounts[Metric.VOQ_DROPS], 'drop')}."
        )
        case = self._cases.add(cause, resource, queues, text)
        case.related += [box for box in ingress if box not in case.related]
