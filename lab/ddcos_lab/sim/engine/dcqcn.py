"""DCQCN's reaction point. As in HPCC's simulator, cuts that follow each other keep the target rate.

It leaves out the byte counter, and every vendor's own variant.
"""

from typing import Any

from ddcos_lab.sim.engine.compiled import compiled

NOTIFICATION_INTERVAL_PS = 50_000_000
_TIMER_PS = 55_000_000
_GAIN = 1 / 256
_FAST_RECOVERY_STAGES = 5
_ADDITIVE_SHARE = 0.005 / 25
"""Of the line rate: 5 Mb/s for every 25G."""
_HYPER_SHARE = 0.05 / 25
_LEAST_GBPS = 0.1


@compiled
def recover(pair: Any, now: int) -> None:
    """Runs the timer's periods that have passed, so that an idle queue pair costs no events."""
    while pair.timer_at and pair.timer_at <= now:
        pair.timer_at += _TIMER_PS
        pair.alpha *= 1 - _GAIN
        if pair.stage >= _FAST_RECOVERY_STAGES:
            share = _ADDITIVE_SHARE if pair.stage == _FAST_RECOVERY_STAGES else _HYPER_SHARE
            pair.target_gbps = min(pair.line_gbps, pair.target_gbps + share * pair.line_gbps)
        pair.stage += 1
        pair.rate_gbps = (pair.rate_gbps + pair.target_gbps) / 2


@compiled
def slow_down(pair: Any, now: int) -> None:
    recover(pair, now)
    if pair.stage:
        pair.target_gbps = pair.rate_gbps
    pair.rate_gbps = max(_LEAST_GBPS, pair.rate_gbps * (1 - pair.alpha / 2))
    pair.alpha += _GAIN * (1 - pair.alpha)
    pair.stage, pair.timer_at = 0, now + _TIMER_PS
