"""Tables that only some runs have: whom the faults reached, and how messages and steps fared."""

from collections.abc import Callable
from dataclasses import dataclass

from chaoslab_reports.analysis.cell import Cell
from chaoslab_reports.analysis.sweeps.sweep import Sweep
from chaoslab_reports.stats.confidence import bound
from chaoslab_reports.wording import NOT_APPLICABLE, seconds

Rows = dict[str, list[Cell]]


@dataclass(frozen=True)
class SideTable:
    name: str
    title: str
    subject: str  # what a scenario that has it is called
    legend: str
    columns: dict[str, Callable[[Cell], str]]
    harms: tuple[str, ...]  # the columns in which a count means that something went wrong
    applies: Callable[[Cell], bool]
    brief_points: int = 0  # the largest sweep that has it outside the page

    def rows(self, rows: Rows) -> Rows:
        kept = {name: [c for c in row if self.applies(c)] for name, row in rows.items()}
        return {name: row for name, row in kept.items() if row}

    def brief_rows(self, sweep: Sweep) -> Rows:
        return self.rows(sweep.rows) if len(sweep.points) <= self.brief_points else {}

    def figures(self, cell: Cell) -> dict[str, str]:
        return {heading: figure(cell) for heading, figure in self.columns.items()}

    def is_alarming(self, heading: str, figure: str) -> bool:
        return heading in self.harms and figure not in ("0", NOT_APPLICABLE)


def row_label(cell: Cell) -> str:
    return cell.strategy + " (unclear)" * (cell.standing == "unclear")


def _total(metric: str) -> Callable[[Cell], str]:
    return lambda cell: f"{sum(each):,.0f}" if (each := cell.per_seed(metric)) else NOT_APPLICABLE


def _time(kind: str, rank: int) -> Callable[[Cell], str]:
    return lambda cell: seconds(cell.tally.time(kind, rank))


def _harmed_of_exposed(cell: Cell) -> str:
    exposed = cell.tally.exposed
    return f"{exposed.harmed:,}" if exposed and exposed.size else NOT_APPLICABLE


def _rate_over_exposed(cell: Cell) -> str:
    exposed = cell.tally.exposed
    if not (exposed and exposed.size) or exposed.undecided or cell.standing == "unclear":
        return NOT_APPLICABLE
    return bound(exposed.harmed, exposed.size)


def _discarded(cell: Cell, *, submits: bool = False) -> str:
    effects = [effect for run in cell.counted for effect in run.fault_effects]
    each = [e.submit_answers_discarded if submits else e.answers_discarded for e in effects]
    counts = [count for count in each if count is not None]
    return f"{sum(counts):,}" if counts else NOT_APPLICABLE


def _exposure_is_news(cell: Cell) -> bool:
    exposed = cell.tally.exposed
    return bool(exposed and exposed.size < cell.tally.size) or _discarded(cell) != NOT_APPLICABLE


EXPOSURE = SideTable(
    name="Exposure",
    title="Operations that the faults reached",
    subject="Effect of the faults",
    legend=(
        "An operation is exposed if a fault had its effect on it. The rate is that of going wrong "
        "among those, as a 95% interval. Lost answers are those that a lost-response discarded."
    ),
    columns={
        "Exposed": _total("exposed"),
        "Went wrong": _harmed_of_exposed,
        "True rate": _rate_over_exposed,
        "Lost answers": _discarded,
        "To submits": lambda cell: _discarded(cell, submits=True),
    },
    harms=("Went wrong",),
    applies=_exposure_is_news,
    brief_points=12,
)

MESSAGES = SideTable(
    name="Messages",
    title="Messages in both directions",
    subject="Two-way scenario",
    legend=(
        "Send runs from the person's message to the server's store, and receive from the job's "
        'event to the screen. "Never" means that the percentile falls on a message that had not '
        "arrived."
    ),
    columns={
        "Messages": _total("messages"),
        "Lost": _total("messages_lost"),
        "Repeated": _total("messages_repeated"),
        "Out of order": _total("messages_reordered"),
        "Send p50": _time("send", 50),
        "Send p99": _time("send", 99),
        "Receive p50": _time("receive", 50),
        "Receive p99": _time("receive", 99),
    },
    harms=("Lost", "Repeated", "Out of order"),
    applies=lambda cell: cell.runs[0].start.two_way,
)

STEPS = SideTable(
    name="Steps",
    title="Steps and compensations",
    subject="Scenario with a ledger",
    legend=(
        "A repeated step took effect again: that is at-least-once delivery, and is not counted as "
        "going wrong. A missed compensation is a step left in effect by a job that failed or was "
        "forgotten, or left undone by one that completed. Time to take over runs from a worker's "
        'death until the last step that it cut short is taken up; "never" is not by the end of '
        "the run. Counts are totals over the seeds."
    ),
    columns={
        "Back end": lambda cell: cell.runs[0].start.backend,
        "Steps repeated": _total("steps_repeated"),
        "Compensations missed": _total("compensations_missed"),
        "Time to take over": lambda cell: cell.spread("takeover_s", seconds),
    },
    harms=("Compensations missed",),
    applies=lambda cell: cell.runs[0].start.steps > 0,
    brief_points=12,
)

SIDE_TABLES = (EXPOSURE, MESSAGES, STEPS)
