"""Derives buffer, PFC and ECN settings from a `QosSpec`, checks hand-set ones, and explains each figure.

The planner and every box use the same functions. Refusals are `Unbuildable`, with the arithmetic, and
with a path that starts inside the intent's `qos` and names a class by its index.
"""

import math
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from ddcos.documents.problems import Unbuildable
from ddcos.fabric.qos.classes import ClassSpec, QosSpec
from ddcos.fabric.qos.headroom import LinkParameters, bytes_in
from ddcos.platform.model import Platform
from ddcos.sdk.tables import EcnCurve, PfcThresholds, Qos, TrafficClass

HEADROOM_MARGIN = 1.25
"""Buffers are handed out in whole units, so packets take more room than their length."""

CREDIT_LOOP_US = 8
"""Allowed for a request and its credit to cross the fabric; a VOQ this deep is not yet congested."""

ECN_SPAN = 4
ECN_MAX_PERCENT = 20
"""With `ECN_SPAN`, the shape of the DCQCN curve in HPCC's evaluation."""

LOSSY_QUEUE_US = 160
ON_CHIP_QUEUES = 256
"""How many VOQs can be at their on-chip limit at once."""


_PFC_KEYS = ("headroom-bytes", "xoff-bytes", "xon-bytes")
_ECN_KEYS = ("ecn-min-bytes", "ecn-max-bytes", "ecn-max-percent")


class Figure(NamedTuple):
    """One number of one class, and where it comes from."""

    traffic_class: int
    name: str
    value: int
    why: str


class Thresholds(NamedTuple):
    pfc: tuple[PfcThresholds, ...]
    ecn: tuple[EcnCurve, ...]


@lru_cache(maxsize=64)
def derive_qos(spec: QosSpec, platform: Platform, voqs_per_port: int) -> Qos:
    """The chip's QoS entry. It does not depend on the ports, so changing one never rewrites it."""
    _check_classes(spec.classes, voqs_per_port)
    _check_chip(spec, platform)
    classes = []
    for voq, each in enumerate(sorted(spec.classes, key=lambda each: each.index)):
        on_chip, limit = (figure.value for figure in _queue_figures(each, platform))
        dscp = tuple(sorted(each.dscp))
        classes.append(
            TrafficClass(each.index, each.name, voq, dscp, each.lossless, each.weight, on_chip, limit)
        )
    return Qos(
        classes=tuple(classes),
        cell_bytes=spec.cell_bytes or platform.max_cell_bytes,
        headroom_pool_bytes=_pool_bytes(spec, platform),
        credit_watchdog_ms=spec.credit_watchdog_ms,
        pfc_detect_ms=spec.pfc_detect_ms,
        pfc_restore_ms=spec.pfc_restore_ms,
    )


@lru_cache(maxsize=4096)
def derive_thresholds(spec: QosSpec, platform: Platform, wire: LinkParameters) -> Thresholds:
    """The `pfc` and `ecn` of one host port."""
    pfc, ecn = [], []
    for each in sorted(spec.classes, key=lambda each: each.index):
        if each.ecn:
            ecn.append(EcnCurve(each.index, *(figure.value for figure in _ecn_figures(each, platform, wire))))
        if each.lossless:
            pfc.append(
                PfcThresholds(each.index, *(figure.value for figure in _pfc_figures(each, platform, wire)))
            )
    return Thresholds(tuple(pfc), tuple(ecn))


def check_buffers(spec: QosSpec, platform: Platform, wires: Iterable[LinkParameters]) -> None:
    """Refuses a set of ports, one `LinkParameters` each, that one NCP could not keep lossless all at once."""
    ports = [(derive_thresholds(spec, platform, wire).pfc, wire, n) for wire, n in Counter(wires).items()]
    needs = sorted(
        ((sum(each.headroom_bytes for each in pfc), n, wire) for pfc, wire, n in ports), reverse=True
    )
    total, pool = sum(size * n for size, n, _ in needs), _pool_bytes(spec, platform)
    if total > pool:
        terms = [f"{n} × {size:,} B ({wire})" for size, n, wire in needs[:4]] + ["..."] * (len(needs) > 4)
        fix = "use shorter cables, slower ports or fewer lossless classes"
        if total <= platform.headroom_pool_bytes:
            fix = f"set headroom-pool-bytes to {total} or more"
        reason = (
            f"the ports' headroom is {' + '.join(terms)} = {total:,} B, but the pool holds {pool:,} B; {fix}"
        )
        raise Unbuildable(reason, ("headroom-pool-bytes",))
    held: Counter[int] = Counter()
    for pfc, _, n in ports:
        held.update({each.traffic_class: n * (each.xoff_bytes + each.headroom_bytes) for each in pfc})
    for each in spec.classes:
        limit = _queue_figures(each, platform)[1].value
        if held[each.index] > limit:
            reason = (
                f"all ports sending to one VOQ can put Σ(XOFF + headroom) = {held[each.index]:,} B in it, but"
                f" its limit is {limit:,} B, so it would drop; raise limit-bytes or lower xoff-bytes"
            )
            raise _refusal(each, "limit-bytes", reason)
    if held.total() > platform.hbm_bytes:
        reason = f"lossless classes can hold Σ(XOFF + headroom) = {held.total():,} B"
        raise Unbuildable(f"{reason}, but HBM has {platform.hbm_bytes:,} B; lower xoff-bytes", ("classes",))


@lru_cache(maxsize=256)
def explain(spec: QosSpec, platform: Platform, wire: LinkParameters) -> tuple[Figure, ...]:
    """Every figure of every class on one port, with its arithmetic."""
    figures: list[Figure] = []
    for each in sorted(spec.classes, key=lambda each: each.index):
        figures += _pfc_figures(each, platform, wire) if each.lossless else ()
        figures += _ecn_figures(each, platform, wire) if each.ecn else ()
        figures += _queue_figures(each, platform)
    return tuple(figures)


def _figure(spec: ClassSpec, name: str, derived: int, why: str) -> Figure:
    chosen = getattr(spec, name.replace("-", "_"))
    if chosen is None:
        return Figure(spec.index, name, derived, why)
    return Figure(spec.index, name, chosen, f"set by hand; otherwise {derived:,}: {why}")


def _refusal(spec: ClassSpec, key: str, reason: str) -> Unbuildable:
    return Unbuildable(f"class {spec.name}: {reason}", ("classes", spec.index, key))


def _whole_kib(size_bytes: float) -> int:
    return math.ceil(size_bytes / 1024) * 1024


def _pool_bytes(spec: QosSpec, platform: Platform) -> int:
    return platform.headroom_pool_bytes if spec.headroom_pool_bytes is None else spec.headroom_pool_bytes


def _queue_figures(spec: ClassSpec, platform: Platform) -> tuple[Figure, Figure]:
    if spec.lossless:
        limit = _figure(
            spec, "limit-bytes", platform.hbm_bytes // 8, "an eighth of HBM; PFC acts long before"
        )
    else:
        top = platform.top_speed_gbps
        limit = _figure(
            spec, "limit-bytes", bytes_in(LOSSY_QUEUE_US / 1e6, top), f"{LOSSY_QUEUE_US} µs at {top}G"
        )
    buffer = platform.on_chip_buffer_bytes
    why = f"on-chip buffer {buffer:,} B ÷ {ON_CHIP_QUEUES} busy VOQs, at most the limit"
    on_chip = _figure(spec, "on-chip-bytes", min(buffer // ON_CHIP_QUEUES, limit.value), why)
    if limit.value > platform.hbm_bytes:
        raise _refusal(
            spec, limit.name, f"{limit.value:,} B is more than HBM's {platform.hbm_bytes:,} B; lower it"
        )
    if on_chip.value > min(buffer, limit.value):
        reason = (
            f"{on_chip.value:,} B on chip is more than the buffer ({buffer:,} B) or limit ({limit.value:,} B)"
        )
        raise _refusal(spec, on_chip.name, f"{reason}; use at most {min(buffer, limit.value)}")
    return on_chip, limit


def _ecn_range(spec: ClassSpec, wire: LinkParameters) -> tuple[Figure, Figure]:
    # The cable's share is capped, so that every box knows the highest curve that any other can publish.
    loop = bytes_in(CREDIT_LOOP_US / 1e6, wire.speed_gbps)
    extra = min(wire.cable_bytes + wire.frame_bytes, loop)
    start = _whole_kib(loop + extra)
    why = (
        f"{CREDIT_LOOP_US} µs credit loop {loop:,} + cable and one frame (at most as much) {extra:,}, in"
        " whole KiB"
    )
    if spec.ecn_max_bytes is not None and spec.ecn_max_bytes // ECN_SPAN < start:
        start, why = spec.ecn_max_bytes // ECN_SPAN, f"ECN maximum ÷ {ECN_SPAN}"
    low = _figure(spec, "ecn-min-bytes", start, why)
    return low, _figure(
        spec, "ecn-max-bytes", ECN_SPAN * low.value, f"{ECN_SPAN} × ECN minimum {low.value:,}"
    )


def _ecn_figures(spec: ClassSpec, platform: Platform, wire: LinkParameters) -> tuple[Figure, Figure, Figure]:
    low, high = _ecn_range(spec, wire)
    if low.value > high.value:
        reason = f"marking would start at {low.value:,} B, above its maximum of {high.value:,} B; swap them"
        raise _refusal(spec, low.name, reason)
    limit = _queue_figures(spec, platform)[1].value
    if high.value > limit:
        reason = f"at {wire} the VOQ drops at {limit:,} B, before the ECN maximum of {high.value:,} B"
        raise _refusal(spec, high.name, f"{reason}; lower ecn-max-bytes or raise limit-bytes")
    why = "the share marked just below the ECN maximum; above it, all are"
    return low, high, _figure(spec, "ecn-max-percent", ECN_MAX_PERCENT, why)


def _pfc_figures(spec: ClassSpec, platform: Platform, wire: LinkParameters) -> tuple[Figure, Figure, Figure]:
    in_flight_bytes = wire.in_flight_bytes
    why = f"{HEADROOM_MARGIN} × in flight ({wire.in_flight_sum()}), in whole KiB"
    headroom = _figure(spec, "headroom-bytes", _whole_kib(HEADROOM_MARGIN * in_flight_bytes), why)
    if headroom.value < in_flight_bytes:
        reason = (
            f"headroom of {headroom.value:,} B is less than what is in flight at {wire}:"
            f" {wire.in_flight_sum()}"
        )
        raise _refusal(spec, headroom.name, f"{reason}; use {in_flight_bytes} or more, or leave it out")

    # A VOQ is marked by its egress port's curve, and that port may be the fastest on the longest cable.
    ceiling = _ecn_range(spec, LinkParameters(platform.top_speed_gbps, wire.mtu, 1e6))[1].value
    level = "the highest ECN maximum of any port" if spec.ecn else "standing queue"
    why = f"{level} {ceiling:,} + 2 × in flight {in_flight_bytes:,}, in whole KiB"
    xoff = _figure(spec, "xoff-bytes", _whole_kib(ceiling + 2 * in_flight_bytes), why)
    if spec.ecn and xoff.value < (marked := _ecn_range(spec, wire)[1].value):
        reason = f"PFC would act before ECN at {wire}: XOFF {xoff.value:,} B < ECN maximum {marked:,} B"
        raise _refusal(spec, xoff.name, f"{reason}; raise xoff-bytes to {marked} or lower ecn-max-bytes")

    why = f"XOFF {xoff.value:,} − in flight {in_flight_bytes:,}, at least half of XOFF"
    xon = _figure(spec, "xon-bytes", max(xoff.value - in_flight_bytes, xoff.value // 2), why)
    if xon.value >= xoff.value:
        reason = f"XON {xon.value:,} B must be below XOFF {xoff.value:,} B at {wire}; lower xon-bytes"
        raise _refusal(spec, xon.name, reason)
    return xoff, xon, headroom


def _check_classes(classes: tuple[ClassSpec, ...], voqs_per_port: int) -> None:
    if len(classes) > voqs_per_port:
        reason = f"{len(classes)} classes need a VOQ each, but the id plan has {voqs_per_port} VOQs per port"
        raise Unbuildable(f"{reason}; use at most {voqs_per_port} classes", ("classes",))
    if all(each.index != 0 for each in classes):
        raise Unbuildable("no class takes unlisted DSCP values; add one with index 0", ("classes",))
    owners: dict[str, ClassSpec] = {}
    for each in classes:
        claims = [("index", each.index), ("name", each.name), *(("dscp", value) for value in each.dscp)]
        for key, value in claims:
            owner = owners.setdefault(f"{key} {value}", each)
            if owner is not each:
                raise _refusal(
                    each, key, f"{key} {value} already belongs to class {owner.name}; choose another"
                )
        for switch, keys in (("lossless", _PFC_KEYS), ("ecn", _ECN_KEYS)):
            for key in keys:
                if not getattr(each, switch) and getattr(each, key.replace("-", "_")) is not None:
                    raise _refusal(
                        each, key, f"{key} would have no effect; set {switch} to true, or remove it"
                    )


def _check_chip(spec: QosSpec, platform: Platform) -> None:
    low, high = platform.min_cell_bytes, platform.max_cell_bytes
    if spec.cell_bytes is not None and not low <= spec.cell_bytes <= high:
        reason = f"{platform.name} cannot send cells of {spec.cell_bytes} B; use {low} to {high}"
        raise Unbuildable(reason, ("cell-bytes",))
    if _pool_bytes(spec, platform) > platform.headroom_pool_bytes:
        reason = (
            f"{platform.name} has no headroom pool that large; use at most {platform.headroom_pool_bytes}"
        )
        raise Unbuildable(reason, ("headroom-pool-bytes",))
    detect, credit = spec.pfc_detect_ms, spec.credit_watchdog_ms
    if 2 * detect >= credit:
        reason = (
            f"the PFC watchdog can take {detect} ms + one poll of {detect} ms = {2 * detect} ms, but the"
            f" credit watchdog empties VOQs after {credit} ms; set pfc-detect-ms to at most"
            f" {(credit - 1) // 2} or credit-watchdog-ms above {2 * detect}"
        )
        raise Unbuildable(reason, ("pfc-detect-ms",))
