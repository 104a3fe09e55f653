"""Runs as the rows of the findings' data files."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean, median

from chaoslab_reports.analysis.safeguards import SafeguardMatrix
from chaoslab_reports.analysis.stacks import protocols_of
from chaoslab_reports.checker.run import Run
from chaoslab_reports.estimates import estimate
from chaoslab_reports.history.events import DeviceKind
from tools.results.tables import Row

_COUNTS = (
    *("shown", "missed_terminal", "late", "never_shown", "wrong_outcome", "refused", "lost"),
    *("overdue_jobs", "messages", "messages_lost", "messages_repeated", "messages_reordered"),
    *("storming", "steps_repeated", "compensations_missed"),
)
_MEANS_OF_SEEDS = ("overload_s", "recovery_s")
_COSTS = {
    "requests": "requests_per_operation",
    "connections": "connections_per_operation",
    "bytes": "bytes_per_operation",
    "radio_joules": "joules_per_operation",
}
# Each metric that has a confidence interval, and its column.
_ESTIMATES = {
    **{name: name for name in ("wait_p50_s", "wait_p99_s", "notice_p50_s", "notice_p99_s")},
    "send_p50_s": "send_p50_s",
    "progress_seen": "share_of_progress_seen",
    "storm_rate": "requests_per_device_minute_in_fault",
    **_COSTS,
}


def run_rows(command: str, runs: Sequence[Run]) -> Iterator[Row]:
    """One for each point and strategy, over its seeds, and one more for each kind of device."""
    groups = defaultdict[tuple[str, str], list[Run]](list)
    for run in runs:
        keys = run.start.point.keys if run.start.point else ()
        groups[" ".join(f"{k.key}={k.label}" for k in keys), run.start.strategy].append(run)
    for (point, strategy), seeds in groups.items():
        kinds = seeds[0].metrics_by_kind
        for kind in (None, *(kinds if len(kinds) > 1 else ())):
            start = seeds[0].start
            yield {
                "command": f"chaoslab {command}",
                "point": point,
                "strategy": strategy,
                "strategy_is": start.strategy_description,
                "devices": kind or "all",
                "stacks": " ".join(s.name for k, s in start.stacks.items() if kind in (None, k)),
                "protocol": protocols_of([start]),
                **_figures([_of_kind(run, kind) if kind else run for run in seeds]),
            }


def _figures(runs: Sequence[Run]) -> Row:
    operations = [each for run in runs for each in run.operations]
    row: Row = {
        "seeds": len(runs),
        "operations": len(operations),
        "duplicated": sum("duplicated" in each.harms for each in operations),
    }
    for metric in (*_COUNTS, *_MEANS_OF_SEEDS):
        known = [value for run in runs if (value := run.metrics[metric]) is not None]
        row[metric] = None if not known else int(sum(known)) if metric in _COUNTS else fmean(known)
    # Unlike the time to notice, this counts time in the background.
    ends = ((each.server_done_at, each.shown_at) for each in operations)
    delays = [(shown or math.inf) - done for done, shown in ends if done is not None]
    row["end_to_screen_p50_s"] = median(delays) if delays else None
    found = {column: estimate(metric, runs) for metric, column in _ESTIMATES.items()}
    row |= {column: each and each.value for column, each in found.items()}
    for column, each in found.items():
        row |= {f"{column}_low": each and each.low, f"{column}_high": each and each.high}
    return row


def _of_kind(run: Run, kind: DeviceKind) -> Run:
    kinds = run.start.devices
    return replace(
        run,
        operations=[each for each in run.operations if each.kind == kind],
        metrics=run.metrics_by_kind[kind],
        by_device={
            metric: {device: part for device, part in parts.items() if kinds[device] == kind}
            for metric, parts in run.by_device.items()
        },
    )


def safeguard_rows(matrix: SafeguardMatrix) -> Iterator[Row]:
    """Under each fault, the run with every safeguard on, and each with one off that can act."""
    for fault in matrix.faults:
        for setup, all_on in fault.all_on.items():
            for column, transport in enumerate(matrix.transports):
                effects = {off: of[setup][column] for off, of in fault.effects.items()}
                for off, effect in {"none": None, **effects}.items():
                    if (sample := effect.sample if effect else all_on[column]) is None:
                        continue
                    shifts = {s.quantity: s.amount for s in (effect.shifts if effect else ())}
                    yield {
                        "fault": fault.name,
                        "protocol": f"HTTP/{setup.protocol}",
                        "stack": setup.stack,
                        "transport": transport,
                        "switched_off": off,
                        "safeguard_is": effect and effect.need,
                        "operations": len(sample.operations),
                        "harms": ", ".join(f"{n} {harm}" for harm, n in sample.harms.items()),
                        "mean_wait_s": fmean(each.wait_s for each in sample.operations),
                        "clear_change_in_wait_s": shifts.get("time"),
                        "clear_change_in_requests": shifts.get("requests"),
                        "clear_change_in_bytes": shifts.get("bytes"),
                        "fault_is": None if effect else fault.description,
                    }


def cost_rows(matrix: SafeguardMatrix) -> Iterator[Row]:
    """What an operation costs on each transport, with every safeguard on."""
    for transport in matrix.transports:
        for protocol in matrix.protocols:
            costs = {name: matrix.cost(transport, protocol, each) for each, name in _COSTS.items()}
            for place, faults in enumerate(("none", f"mean of {len(matrix.costed)}")):
                row = {"transport": transport, "protocol": f"HTTP/{protocol}", "faults": faults}
                yield row | {name: both[place] for name, both in costs.items()}
