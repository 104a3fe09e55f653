"""The tables of `run`'s report. Most have a row for each strategy, under its scenario."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from chaoslab_reports.analysis.findings import delay_metric
from chaoslab_reports.analysis.result_matrix import ResultMatrix, ResultRows
from chaoslab_reports.analysis.strategy_result import StrategyResult, Tally
from chaoslab_reports.analysis.sweeps import SweepResults
from chaoslab_reports.checker.metrics import HARM_OF, HARMS, METRICS
from chaoslab_reports.checker.outcomes import OUTCOME_METRICS
from chaoslab_reports.checker.verdicts import Verdict
from chaoslab_reports.render import document as doc
from chaoslab_reports.render.sentences import sweeps
from chaoslab_reports.render.sentences.findings import counts, expected, figure
from chaoslab_reports.render.sentences.verdict import verdict_label
from chaoslab_reports.stats.confidence import bound
from chaoslab_reports.wording import NOT_APPLICABLE, number, percent, seconds

VERDICT_TONES: dict[Verdict, doc.Tone] = {
    "fail": "bad",
    "inconclusive": "unclear",
    "pass": "plain",
    "none": "muted",
}

# A column's figure: a metric's name, or a function that gives None where it does not apply.
_Figure = str | Callable[[StrategyResult], doc.Cell | str | None]
_Figures = dict[str, _Figure]  # by heading


def _total(metric: str) -> _Figure:
    return lambda result: _count(result.total(metric), metric in HARM_OF)


def _count(count: float | None, is_harm: bool = False) -> doc.Cell | None:
    tone: doc.Tone = "bad" if is_harm and count else "plain"
    return None if count is None else doc.Cell(f"{count:,.0f}", tone)


def _harmed_of_exposed(result: StrategyResult) -> doc.Cell | None:
    exposed = result.tally.exposed
    return _count(exposed.harmed, is_harm=True) if exposed and exposed.size else None


def _rate_over_exposed(result: StrategyResult) -> str | None:
    exposed = result.tally.exposed
    if not (exposed and exposed.size) or exposed.undecided or result.unclear:
        return None
    return bound(exposed.harmed, exposed.size)


def _discarded(result: StrategyResult, *, submits: bool = False) -> doc.Cell | None:
    effects = [effect for run in result.counted for effect in run.fault_effects]
    each = [e.submit_answers_discarded if submits else e.answers_discarded for e in effects]
    known = [count for count in each if count is not None]
    return _count(sum(known) if known else None)


@dataclass(frozen=True)
class OptionalTable:
    """A table that only some scenarios have."""

    name: str
    title: str
    legend: str
    figures: _Figures
    applies: Callable[[StrategyResult], bool]
    too_wide: Sequence[_Figure] = ()  # the figures for which a terminal has no room
    brief_points: int = 0  # the largest sweep that has it outside the page

    def blocks(self, matrix: ResultMatrix, rows: ResultRows, of: str) -> list[doc.Block]:
        """The legend and the table, if it applies to any of the rows. `of` says what those are."""
        kept = {name: own for name, row in rows.items() if (own := [*filter(self.applies, row)])}
        table = replace(_figure_table(matrix, kept, self.figures, self.too_wide), group_heading=of)
        return [doc.Only(doc.OFF_TERMINAL, [doc.Paragraph(self.legend)]), table] if kept else []


OPTIONAL_TABLES = (
    OptionalTable(
        "Exposure",
        "Operations that the faults reached",
        "An operation is exposed if a fault had its effect on it. The rate is that of going wrong "
        "among those, as a 95% interval. Lost answers are those that a lost-response discarded.",
        {
            "Exposed": _total("exposed"),
            "Went wrong": _harmed_of_exposed,
            "True rate": _rate_over_exposed,
            "Lost answers": _discarded,
            "To submits": lambda result: _discarded(result, submits=True),
        },
        lambda result: bool(result.tally.partly_exposed or _discarded(result)),
        brief_points=12,
    ),
    OptionalTable(
        "Messages",
        "Messages in both directions",
        "Send runs from the person's message to the server's store, and receive from the job's "
        'event to the screen. "Never" means that the percentile falls on a message that had not '
        "arrived.",
        {
            "Messages": _total("messages"),
            "Lost": _total("messages_lost"),
            "Repeated": _total("messages_repeated"),
            "Out of order": _total("messages_reordered"),
            "Send p50": "send_p50_s",
            "Send p99": "send_p99_s",
            "Receive p50": "receive_p50_s",
            "Receive p99": "receive_p99_s",
        },
        lambda result: result.start.two_way,
        too_wide=("send_p50_s", "receive_p50_s"),
    ),
    OptionalTable(
        "Steps",
        "Steps and compensations",
        "A repeated step took effect again: that is at-least-once delivery, and is not counted as "
        "going wrong. A missed compensation is a step left in effect by a job that failed or was "
        "forgotten, or left undone by one that completed. Time to take over runs from a worker's "
        'death until the last step that it cut short is taken up; "never" is not by the end of '
        "the run. Counts are totals over the seeds.",
        {
            "Back end": lambda result: result.start.backend,
            "Steps repeated": _total("steps_repeated"),
            "Compensations missed": _total("compensations_missed"),
            "Time to take over": "takeover_s",
        },
        lambda result: result.start.steps > 0,
        brief_points=12,
    ),
)
_COSTS: _Figures = {
    "Wait p50": "wait_p50_s",
    "Wait p99": "wait_p99_s",
    "Notice p50": "notice_p50_s",
    "Notice p99": "notice_p99_s",
    "Progress seen": "progress_seen",
    "Requests per operation": "requests",
    "Connections per operation": "connections",
    "Data per operation": "bytes",
    "Energy per operation (model)": "radio_joules",
    "Peak requests a second": "peak_rps",
    "Peak connections": "peak_connections",
    "Storm rate": "storm_rate",
    "Overload": lambda result: figure(result, "overload_s") if result.start.capacity else None,
    "Recovery": "recovery_s",
}
_OVERVIEW: _Figures = {"Progress seen": "progress_seen", "Requests per op": "requests"}


def overview(matrix: ResultMatrix) -> doc.Table:
    """What came of each strategy in each scenario, and what was expected."""
    delays = {name: delay_metric(row) for name, row in matrix.plain.items()}

    def rows(result: StrategyResult) -> Iterator[doc.TableRow]:
        metric = delays[result.scenario]
        delay = figure(result, metric) + "*" * (metric == "recovery_s")
        yield [
            _both_names(result),
            _standing(result),
            delay,
            *_cells(result, _OVERVIEW),
            _verdict(result),
        ]

    figures = [doc.Column("Notice p99", True), *_columns(_OVERVIEW, list(_OVERVIEW.values()))]
    table = _table(["Operations", *figures, "Verdict"], _named(matrix), rows)
    return replace(table, group_heading="Scenario")


def costs(matrix: ResultMatrix, rows: ResultRows) -> doc.Table:
    """The costs, without the columns that no run has anything for."""
    results = [result for row in rows.values() for result in row]
    figures = {name: of for name, of in _COSTS.items() if any(_cell(r, of) for r in results)}
    return _figure_table(matrix, rows, figures)


def outcome_counts(matrix: ResultMatrix, outcomes: Sequence[str]) -> doc.Table:
    """Each count with its interval; of the exposed too, and of web and mobile where they differ."""

    def cell(result: StrategyResult, tally: Tally, outcome: str) -> doc.Cell | str:
        if not _can_count(result, outcome):
            return NOT_APPLICABLE
        count = tally.count(outcome)
        # Undecided operations could still fall either way, so a bound would promise too much.
        is_open = tally.undecided if outcome == "overdue" else tally.outcomes["undecided"]
        return doc.Cell(
            f"{count:,} of {tally.size:,}",
            "bad" if count and outcome != "shown" else "plain",
            note="" if result.unclear or is_open else bound(count, tally.size),
        )

    def rows(result: StrategyResult) -> Iterator[doc.TableRow]:
        parts = [(_name(result), result.tally)]
        if (exposed := result.tally.partly_exposed) and exposed.size:
            parts.append((doc.Cell("exposed", "muted"), exposed))
        if result.kinds_differ:
            parts += [(doc.Cell(kind, "muted"), tally) for kind, tally in result.by_kind.items()]
        for name, tally in parts:
            undecided = doc.Cell(f"{tally.undecided:,}", "bad" if tally.undecided else "plain")
            yield [name, *(cell(result, tally, outcome) for outcome in outcomes), undecided]

    words = {"other": "Wrong, lost or refused", "never_shown": "Never shown"}
    headings = [words.get(outcome, outcome.capitalize()) for outcome in outcomes]
    return _table([*headings, "Undecided"], _named(matrix), rows)


def outcomes_to_count(matrix: ResultMatrix) -> list[str]:
    """The columns of counts: the outcomes, and each other harm that these runs can count."""
    results, first = (
        matrix.plain_results,
        ["shown", "duplicated", "late", "never_shown", "storming", "other"],
    )
    rest = (word for word in HARMS if word not in (*first, *OUTCOME_METRICS))
    return first + [word for word in rest if any(_can_count(r, word) for r in results)]


def _can_count(result: StrategyResult, outcome: str) -> bool:
    harm = HARMS.get(outcome)
    return harm is None or harm.applies(result.start) or outcome in result.tally.harms


def every_metric(matrix: ResultMatrix) -> doc.Table:
    """A row for each run, and for its web and mobile devices."""
    runs = [run for result in matrix.plain_results for run in result.runs]
    metrics = [m for m in METRICS.values() if any(r.metrics[m.name] is not None for r in runs)]
    words: dict[str, Callable[[float | None], str]]
    words = {"count": number, "number": number, "seconds": seconds, "share": percent}

    def rows(result: StrategyResult) -> Iterator[doc.TableRow]:
        for run in result.runs:
            kinds = list(run.metrics_by_kind.items()) if len(run.metrics_by_kind) > 1 else []
            about = [result.strategy, str(run.start.seed), run.verdict]
            for kind, found in [("all", run.metrics), *kinds]:
                yield [*about, kind, *(words[m.unit.kind](found[m.name]) for m in metrics)]
                about = [""] * len(about)

    headings = (metric.name + " (model)" * bool(metric.model) for metric in metrics)
    return _table(["seed", "verdict", "devices", *headings], _named(matrix), rows)


def sweep_overview(sweep: SweepResults) -> doc.Table:
    """Each strategy over the whole sweep. A terminal has no room for the metrics."""

    def rows(result: StrategyResult) -> Iterator[doc.TableRow]:
        ranges = (sweeps.value_range(sweep, metric, result.strategy) for metric in sweep.readings)
        yield [_both_names(result), _standing(result), *ranges, _verdict(result)]

    metrics = (doc.Column(sweeps.heading(metric), True, ["markdown"]) for metric in sweep.readings)
    return _table(["Operations", *metrics, "Verdict"], {"": [*sweep.results]}, rows)


def sweep_points(matrix: ResultMatrix, sweep: SweepResults) -> doc.Table:
    """Each strategy at each point, with its intervals and replay commands."""
    points = {result: point for point, row in sweep.points.items() for result in row.values()}

    def cell(result: StrategyResult, metric: str) -> doc.Cell | str:
        reading = sweep.readings[metric][points[result]].get(result.strategy)
        if reading is None:
            return NOT_APPLICABLE
        note = "inconclusive" if reading.inconclusive else sweeps.band(metric, reading.estimate)
        return doc.Cell(sweeps.worded(metric, reading.estimate.value), note=note)

    def rows(result: StrategyResult) -> Iterator[doc.TableRow]:
        blocks: list[doc.Block] = []
        for run in result.runs:
            blocks += map(doc.Paragraph, run.reasons or [check.reason for check in run.checks])
            blocks.append(doc.ShellCommand(run.replay))
        replay = doc.Cell("", details=doc.Details("replay", blocks))
        cells = (cell(result, metric) for metric in sweep.readings)
        yield [_name(result), doc.Cell([*counts(result)]), *cells, _verdict(result), replay]

    headings = ["Operations", *map(sweeps.heading, sweep.readings), "Verdict", ""]
    return replace(_table(headings, _named(matrix, sweep.rows), rows), long=True)


def _table(
    headings: Iterable[str | doc.Column],
    results: ResultRows,
    rows_of: Callable[[StrategyResult], Iterable[doc.TableRow]],
) -> doc.Table:
    """A table of strategies, in the groups that `results` has."""
    columns = [doc.Column(h) if isinstance(h, str) else h for h in ("Strategy", *headings)]
    groups = {name: [row for r in own for row in rows_of(r)] for name, own in results.items()}
    return doc.Table(columns, groups)


def _figure_table(
    matrix: ResultMatrix, results: ResultRows, figures: _Figures, too_wide: Sequence[_Figure] = ()
) -> doc.Table:
    columns = _columns(figures, too_wide)
    named = _named(matrix, results)
    return _table(columns, named, lambda r: [[_name(r), *_cells(r, figures)]])


def _named(matrix: ResultMatrix, rows: ResultRows | None = None) -> ResultRows:
    """The rows, by default those that are no sweep, each under its label."""
    rows = matrix.plain if rows is None else rows
    return {matrix.labelled(name, row): row for name, row in rows.items()}


def _columns(figures: _Figures, too_wide: Sequence[_Figure] = ()) -> Iterator[doc.Column]:
    for heading, of in figures.items():
        yield doc.Column(heading, True, doc.OFF_TERMINAL if of in too_wide else doc.EVERYWHERE)


def _cells(result: StrategyResult, figures: _Figures) -> list[doc.Cell | str]:
    return [_cell(result, of) or NOT_APPLICABLE for of in figures.values()]


def _cell(result: StrategyResult, of: _Figure) -> doc.Cell | str | None:
    if isinstance(of, str):
        return figure(result, of) if result.figures(of) else None
    return of(result)


def _both_names(result: StrategyResult) -> str:
    """A strategy's name, after its label where the name does not say which transport it is."""
    is_sse = result.strategy == "default" and result.label != result.strategy
    return "SSE (default)" if is_sse else result.strategy


def _tone(result: StrategyResult) -> doc.Tone:
    return "bad" if result.did_harm else "unclear" if result.unclear else "good"


def _name(result: StrategyResult) -> doc.Cell:
    doubt = doc.Phrase(" (unclear)" * result.unclear, media=doc.OFF_PAGE)
    return doc.Cell((doc.Phrase(_both_names(result), badge=_tone(result)), doubt))


def _standing(result: StrategyResult) -> doc.Cell:
    first, *rest = counts(result, "/")
    if result.went_wrong and result.kinds_differ:
        rest += [f"{kind}: {each.harmed:,}/{each.size:,}" for kind, each in result.by_kind.items()]
    mark = {"bad": "BAD", "unclear": "?"}.get(_tone(result), "tie" if result.went_wrong else "ok")
    return doc.Cell([f"{mark:<3} {first}", *(f"    {text}" for text in rest)], _tone(result))


def _verdict(result: StrategyResult) -> doc.Cell:
    """The verdict, and where there was harm, what was expected of it."""
    notes = (doc.Phrase(text, "muted") for text in expected(result))
    return doc.Cell([verdict_label(result), *notes], VERDICT_TONES[result.verdict])
