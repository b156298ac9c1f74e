"""What an operator says about traffic classes, and the profiles that say it for them."""

import msgspec


class ClassSpec(msgspec.Struct, frozen=True, cache_hash=True):
    """One traffic class. A figure left as None is derived."""

    index: int
    """0 to 7; also the 802.1Qbb priority."""
    name: str
    dscp: tuple[int, ...] = ()
    """Hosts are told to use the first."""
    lossless: bool = False
    weight: int = 10
    """0 means strict priority."""
    ecn: bool = False
    headroom_bytes: int | None = None
    xoff_bytes: int | None = None
    xon_bytes: int | None = None
    ecn_min_bytes: int | None = None
    ecn_max_bytes: int | None = None
    ecn_max_percent: int | None = None
    on_chip_bytes: int | None = None
    limit_bytes: int | None = None


class QosSpec(msgspec.Struct, frozen=True, cache_hash=True):
    classes: tuple[ClassSpec, ...]
    cell_bytes: int | None = None
    headroom_pool_bytes: int | None = None
    credit_watchdog_ms: int = 500
    pfc_detect_ms: int = 200
    """0 turns the PFC watchdog off."""
    pfc_restore_ms: int = 200


CNP_DSCP = 48

_BEST_EFFORT = ClassSpec(0, "best-effort", weight=5)
_CNP = ClassSpec(6, "cnp", (CNP_DSCP,), weight=0)

PROFILES: dict[str, tuple[ClassSpec, ...]] = {
    "roce": (_BEST_EFFORT, ClassSpec(3, "roce", (26, 24), lossless=True, weight=95, ecn=True), _CNP),
    "pfc-only": (_BEST_EFFORT, ClassSpec(3, "roce", (26, 24), lossless=True, weight=95)),
    # DeepEP runs without congestion control, so its two classes are never marked.
    "moe": (
        _BEST_EFFORT,
        ClassSpec(2, "storage", (18,), lossless=True, weight=15, ecn=True),
        ClassSpec(3, "expert-bulk", (26, 24), lossless=True, weight=30),
        ClassSpec(4, "expert-low-latency", (34,), lossless=True, weight=50),
        _CNP,
    ),
}
