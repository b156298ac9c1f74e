"""QoS maps, buffers, ECN curves, schedulers and the two watchdogs. Profiles are shared by content."""

import hashlib
from functools import lru_cache

from ddcos.sdk.syncd import values
from ddcos.sdk.syncd.features import Feature
from ddcos.sdk.syncd.sai import SaiType
from ddcos.sdk.syncd.sai_objects import SaiObject, adjust, create
from ddcos.sdk.syncd.translate.view import View
from ddcos.sdk.tables import EcnCurve, PfcThresholds, Qos, TrafficClass

_DSCP_COUNT = 64
_ECN_ON = adjust(SaiType.SWITCH, "switch ECN", ECN_ECT_THRESHOLD_ENABLE=True)


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def watches_pfc(view: View) -> bool:
    return bool(view.qos and view.qos.pfc_detect_ms) and Feature.PFC_WATCHDOG not in view.lacking


def qos(view: View) -> list[SaiObject]:
    entry = view.qos
    if entry is None:
        return []
    watched = watches_pfc(view)
    watchdogs = adjust(
        SaiType.SWITCH,
        "switch watchdogs",
        CREDIT_WD_TIMER=entry.credit_watchdog_ms,
        CREDIT_WD=True,
        QUEUE_PFC_DEADLOCK_NOTIFY=view.given(Feature.PFC_STORM_REPORTS, values.CALLBACK) if watched else None,
        PFC_DLR_PACKET_ACTION="DROP" if watched else None,
    )
    return [watchdogs, pool(view), *maps(entry).values()]


@lru_cache(maxsize=4)
def maps(entry: Qos) -> dict[str, SaiObject]:
    """By the port attribute that takes each. A class's egress queue has the index of its VOQ."""
    classes = {dscp: each.index for each in entry.classes for dscp in each.dscp}
    queues = {each.index: each.voq for each in entry.classes}
    lists = {
        "DSCP_TO_TC": values.qos_map(
            "dscp", "tc", {dscp: classes.get(dscp, 0) for dscp in range(_DSCP_COUNT)}
        ),
        "TC_TO_QUEUE": values.qos_map("tc", "qidx", queues),
        "TC_TO_PRIORITY_GROUP": values.qos_map("tc", "pg", {index: index for index in queues}),
        "PFC_PRIORITY_TO_QUEUE": values.qos_map("prio", "qidx", queues),
    }
    return {
        f"QOS_{type}_MAP": create(SaiType.QOS_MAP, f"the {type} map", TYPE=type, MAP_TO_VALUE_LIST=text)
        for type, text in lists.items()
    }


def pool(view: View) -> SaiObject:
    return _pool(view.board.platform.hbm_bytes, view.qos.headroom_pool_bytes if view.qos else 0)


@lru_cache(maxsize=4)
def _pool(size_bytes: int, headroom_bytes: int) -> SaiObject:
    settings = {"TYPE": "BOTH", "THRESHOLD_MODE": "DYNAMIC"}
    return create(
        SaiType.BUFFER_POOL, "the buffer pool", SIZE=size_bytes, XOFF_SIZE=headroom_bytes, **settings
    )


def _profile(name: str, pool: SaiObject, limit_bytes: int, **thresholds: int) -> SaiObject:
    return create(
        SaiType.BUFFER_PROFILE,
        name,
        POOL_ID=pool,
        RESERVED_BUFFER_SIZE=0,
        THRESHOLD_MODE="STATIC",
        SHARED_STATIC_TH=limit_bytes,
        **thresholds,
    )


def ingress_profile(pool: SaiObject, pfc: PfcThresholds) -> SaiObject:
    """Pauses begin at the shared threshold: SAI's `XOFF_TH` is the size of the headroom."""
    return _profile(
        f"the ingress profile {pfc.xoff_bytes}/{pfc.xon_bytes}/{pfc.headroom_bytes}",
        pool,
        pfc.xoff_bytes,
        XOFF_TH=pfc.headroom_bytes,
        XON_TH=pfc.xon_bytes,
        XON_OFFSET_TH=pfc.xoff_bytes - pfc.xon_bytes,
    )


@lru_cache(maxsize=64)
def voq_profile(pool: SaiObject, limit_bytes: int) -> SaiObject:
    return _profile(f"the VOQ profile {limit_bytes}", pool, limit_bytes)


@lru_cache(maxsize=256)
def ecn_profile(curve: EcnCurve, own_curve: bool) -> SaiObject:
    """It only marks. A drop curve below the pause threshold would make a lossless class lose packets."""
    numbers = f"{curve.min_bytes}/{curve.max_bytes}/{curve.max_percent}"
    if not own_curve:
        # saiwred.h: without GREEN_ENABLE, this curve drops nothing.
        return create(
            SaiType.WRED,
            f"the WRED curve {numbers}",
            ECN_MARK_MODE="GREEN",
            GREEN_MIN_THRESHOLD=curve.min_bytes,
            GREEN_MAX_THRESHOLD=curve.max_bytes,
            GREEN_DROP_PROBABILITY=curve.max_percent,
        )
    return create(
        SaiType.WRED,
        f"the ECN curve {numbers}",
        [_ECN_ON],
        ECN_MARK_MODE="GREEN",
        ECN_GREEN_MIN_THRESHOLD=curve.min_bytes,
        ECN_GREEN_MAX_THRESHOLD=curve.max_bytes,
        ECN_GREEN_MARK_PROBABILITY=curve.max_percent,
    )


def scheduler(each: TrafficClass) -> SaiObject:
    if not each.weight:
        return create(SaiType.SCHEDULER, "the strict scheduler", SCHEDULING_TYPE="STRICT")
    name = f"the scheduler of weight {each.weight}"
    return create(SaiType.SCHEDULER, name, SCHEDULING_TYPE="DWRR", SCHEDULING_WEIGHT=each.weight)
