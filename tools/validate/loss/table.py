"""The comparisons with Linux as a data file."""

import platform
from pathlib import Path

from tools.results import tables

from .cases import CASES, HISTORY_EVENTS
from .comparison import TIMER_SHARE, Comparison, Findings, percentile, share_within
from .rows import KEEP_ALIVE_S, RETRIES, RTT_S, Row

SLOW_S = 10
QUICK_S = 0.3


def write(path: Path, findings: Findings) -> None:
    rows = [_row(each.row, each, _agreement(each)) for each in findings.rows]
    rows += [
        _row(wrong, each, "WRONG MODEL NOT NOTICED" if each.agrees else "wrong model rejected")
        for wrong, each in findings.controls
    ]
    tables.write(path, rows)
    first = findings.rows[0]
    conditions = {
        "kernel": f"Linux {platform.release().partition('-')[0]} with cubic",
        "round_trip_ms": 1000 * RTT_S,
        "packets_dropped": findings.kernel.dropped,
        "tcp_retries2": RETRIES,
        "keep_alive_interval_s": KEEP_ALIVE_S,
        "events_in_the_long_history": HISTORY_EVENTS,
        "least_time_to_finish_a_trial_s": first.row.patience,
        "allowance_for_kernel_timers_percent": 100 * TIMER_SHARE,
        "allowance_for_relay_lag_percent": round(100 * (first.stretch - TIMER_SHARE), 1),
        "allowance_for_event_loop_lag_ms": round(1000 * findings.kernel.lag),
    }
    tables.note_conditions(path, conditions)


def _agreement(each: Comparison) -> str:
    return "agrees" if each.agrees else "stated limit" if each.row.limit else "DIFFERS"


def _row(modelled: Row, each: Comparison, agreement: str) -> tables.Row:
    row: tables.Row = {
        "case": CASES[each.row.case][1],
        "linux_loss": each.row.conditions,
        "model_loss": modelled.conditions,
        "agreement": agreement,
        "gap_points": round(100 * each.gap, 1),
        "gap_allowed_points": round(100 * each.allowed, 1),
    }
    for side, times in (("model", each.model), ("linux", each.kernel)):
        row |= {
            f"{side}_trials": len(times),
            f"{side}_p50_s": round(percentile(times, 50), 2),
            f"{side}_p90_s": round(percentile(times, 90), 2),
            f"{side}_within_300_ms_percent": round(100 * share_within(times, QUICK_S)),
            f"{side}_over_10_s_percent": round(100 * (1 - share_within(times, SLOW_S)), 1),
        }
    return row
