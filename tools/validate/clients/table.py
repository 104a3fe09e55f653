"""The comparison as a data file, and a case in full for the terminal."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from chaoslab_reports.wording import counted
from tools.results import tables
from tools.validate.clients import app_cases, stack_cases
from tools.validate.clients.comparison import Row
from tools.validate.clients.tally import Tally

SETUPS = {
    "stack": f"Unless the case says otherwise, `watchdog-only` follows one {stack_cases.JOB_S} s "
    f"job, whose connections are dropped after {stack_cases.DROPPED_AFTER_S} s. Times run from the "
    "fault or from a later tap, and with 20 devices from the end of each job.",
    "app": f"Unless the case says otherwise, `default` has a {app_cases.HEARTBEAT_S} s heartbeat "
    f"and a {app_cases.WATCHDOG_S} s watchdog, which is longer for `offline`. Times must agree "
    f"within {app_cases.SLACK_S} s.",
}


def write(path: Path, rows: Sequence[Row], versions: dict[str, str]) -> None:
    tables.write(path, [*map(_row, rows)])
    conditions = {
        "versions": ", ".join(f"{name} {version}" for name, version in sorted(versions.items())),
        "cases_played_again_after_lag": sum(row.rounds > 1 for row in rows),
        **{f"cases_that_test_the_{part}": setup for part, setup in SETUPS.items()},
    }
    tables.note_conditions(path, conditions)


def _row(row: Row) -> tables.Row:
    case = row.case
    return {
        "tests_the": "app" if case in app_cases.APP_CASES else "stack",
        "case": case.name,
        "stack": case.stack.name,
        "protocol": f"HTTP/{case.spec.scenario.network.http}",
        "agreement": "agrees" if row.verdict == "same" else row.verdict,
        "real_result": _counts(row.real),
        "model_shown_after_s": _times(row.model),
        "real_shown_after_s": _times(row.real),
        "known_difference": case.limit.text if case.limit and row.verdict != "same" else None,
    }


def in_full(row: Row) -> str:
    """All that was compared, for the terminal."""

    def written(side: Tally) -> str:
        requests = " + ".join(f"{n} {route}" for route, n in sorted(side.requests.items()))
        times = ", ".join("never" if at is None else f"{at:.1f}" for at in side.shown_after)
        return f"{_counts(side)}; {requests}; shown after {times}"

    head = f"{row.case.title}: {row.verdict}, with up to {row.real.lag_s:.1f} s of lag"
    return f"{head}\n  model: {written(row.model)}\n  real:  {written(row.real)}"


def _counts(side: Tally) -> str:
    several = len(side.outcomes) > 1
    parts = [f"{n} {name}" if several else name for name, n in Counter(side.outcomes).items()]
    parts.append(counted(side.jobs, "job"))
    if side.connections is not None:
        parts.append(counted(side.connections, "connection"))
    return ", ".join(parts)


def _times(side: Tally) -> str:
    times = [after for after in side.shown_after if after is not None]
    if len(times) > 2:
        return f"median {median(times):.1f}, worst {max(times):.1f}"
    return " and ".join(f"{after:.1f}" for after in times) or "never"
