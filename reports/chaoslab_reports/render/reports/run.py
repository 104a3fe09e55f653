"""The report of `run` and `report`: the terminal's text, summary.md and report.html in one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from chaoslab_reports.analysis.baseline import BaselineComparison
from chaoslab_reports.analysis.findings import delay_metric
from chaoslab_reports.analysis.overall_verdict import OverallVerdict, Problem, problems
from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.analysis.stacks import ran_on
from chaoslab_reports.analysis.strategy_result import StrategyResult
from chaoslab_reports.analysis.sweeps import SweepResults
from chaoslab_reports.checker.metrics import HARMS
from chaoslab_reports.checker.outcomes import OUTCOME_METRICS
from chaoslab_reports.checker.run import Run
from chaoslab_reports.history.events import Event
from chaoslab_reports.render import document as doc
from chaoslab_reports.render.reports import run_tables as tables
from chaoslab_reports.render.reports.own_code import own_code_sections
from chaoslab_reports.render.sentences import findings, sweeps, timeline, verdict
from chaoslab_reports.render.sentences.baseline import (
    baseline_headline,
    regression_lines,
    remark_lines,
)
from chaoslab_reports.wording import count_range, listed

if TYPE_CHECKING:
    from chaoslab_reports.render.charts.run import RunFigures

_MOST_SENTENCES = 6
_VARIES = "varies with the sweep; at the first point: "
_MEANINGS = {
    "exposed": "A fault had its effect on the operation. The others say nothing about it.",
    "undecided": "The run ended too soon to tell.",
}


class RunReport:
    """Builds the document. Only the page's parts read a history or draw, and only when shown."""

    def __init__(
        self,
        matrix: ResultMatrix,
        found: OverallVerdict,
        history_of: Callable[[Run], Iterable[Event]],
    ) -> None:
        self._matrix, self._found, self._history_of = matrix, found, history_of
        self._anchors = {name: f"sweep-{index}" for index, name in enumerate(matrix.sweeps, 1)}

    def document(self) -> doc.Document:
        matrix, comparison, at_fault = self._matrix, self._found.comparison, problems(self._matrix)
        links = [doc.Phrase("See why.", link="verdicts")] * bool(at_fault)
        if comparison and comparison.noteworthy:
            links.append(doc.Phrase("See the comparison.", link="baseline"))
        return doc.Document(
            title="chaoslab results",
            banner=replace(verdict.banner(self._found), links=links),
            headline=findings.headline(matrix),
            measures=list(findings.measures(matrix)) if matrix.runs else [],
            overview=[doc.on_page(self._first_chart())],
            answer=[
                *own_code_sections(matrix.runs),
                *([_problems(matrix, at_fault)] if at_fault else []),
                *([_comparison(comparison)] if comparison else []),
            ],
            evidence=list(self._evidence()) if matrix.runs else [],
            figures=lambda: self._figures.all,
        )

    @cached_property
    def _figures(self) -> "RunFigures":
        # Matplotlib is slow to import, and most commands and worker processes never draw.
        from chaoslab_reports.render.charts.run import RunFigures

        return RunFigures(self._matrix, self._history_of, self._found.unfinished)

    def _first_chart(self) -> Iterator[doc.Block]:
        figures = self._figures
        of_sweeps = [figure for own in figures.sweeps.values() for figure in own]
        yield doc.Gallery([figures.outcomes] if self._matrix.plain else of_sweeps[:1])

    def _evidence(self) -> Iterator[doc.Block]:
        matrix = self._matrix
        if differences := list(findings.differences(matrix)):
            yield doc.Section("Other clear differences", _first_few(differences))
        if matrix.plain:
            yield doc.folded("grid", "Scenario by strategy", tables.overview(matrix), *self._key())
        yield from map(self._sweep, matrix.sweeps.values())
        if matrix.plain:
            yield doc.on_page(self._harms())
            for optional in tables.OPTIONAL_TABLES:
                if blocks := optional.blocks(matrix, matrix.plain, "Scenario"):
                    yield doc.folded(optional.name.lower(), optional.title, *blocks)
            yield doc.on_page(self._times_and_costs())
        else:
            yield doc.off_page(self._key())
        yield from map(doc.on_page, (self._timeline(), self._assumptions(), self._replay()))

    def _key(self) -> Iterator[doc.Block]:
        matrix = self._matrix
        tie = any(each.went_wrong and not each.did_harm for each in matrix.results)
        recovery = any(delay_metric(row) == "recovery_s" for row in matrix.plain.values())
        yield _note(
            findings.ok_means(matrix),
            "BAD: not so.",
            "tie: a few results were missed, but not significantly more than with any other "
            "strategy." * tie,
            "?: too unclear to say." * any(each.unclear for each in matrix.results),
            "Notice runs from a job's end to the screen." * bool(matrix.plain),
            "*: recovery, which runs from the outage's end." * recovery,
            "The verdict says only whether the scenario's expectations held.",
            findings.who_is_who(matrix),
            findings.not_never(matrix),
            findings.timing_doubt(matrix),
        )
        yield _note(ran_on(matrix.starts))

    def _sweep(self, sweep: SweepResults) -> doc.Block:
        first = sweep.results[0].runs[0]
        failed = any(result.verdict == "fail" for result in sweep.results)
        see = doc.Phrase("See where.", link="verdicts")
        warning = [doc.Notice(("An expectation was violated in this sweep. ", see))] * failed
        said: list[doc.Line | list[doc.Line]] = [*sweeps.standings(sweep)]
        for metric in sweep.readings:
            each = (
                f"{label} {sweeps.value_range(sweep, metric, name)}"
                for name, label in sweep.labels.items()
            )
            ranges = doc.Phrase("; ".join(each), "muted", media=["terminal"])
            said.append([f"{sweeps.finding(sweep, metric)}.", ranges])
        more = doc.Paragraph(
            "Figures are the least and the greatest over the points. Unless --no-report is given, "
            "report.html has the charts, and each point with its intervals and command"
            + (", such as:" if first.replay else ".")
        )
        blocks: list[doc.Block] = [
            doc.on_page([doc.Paragraph(first.start.description)]),
            _note(sweeps.extent(sweep)),
            doc.on_page(warning),
            doc.Bullets(said),
            doc.off_page([tables.sweep_overview(sweep)]),
            doc.Only(["markdown"], [more, doc.ShellCommand(first.replay)]),
            doc.on_page(self._sweep_points(sweep)),
        ]
        for optional in tables.OPTIONAL_TABLES:
            if inner := optional.blocks(self._matrix, sweep.rows, "Point"):
                brief = len(sweep.points) <= optional.brief_points
                folded = doc.Details(f"{optional.name} at every point", inner, open=brief)
                blocks.append(folded if brief else doc.on_page([folded]))
        title = f"Sweep: {self._matrix.labelled(sweep.name, sweep.results)}"
        return doc.folded(self._anchors[sweep.name], title, *blocks)

    def _sweep_points(self, sweep: SweepResults) -> Iterator[doc.Block]:
        yield doc.Gallery(
            self._figures.sweeps[sweep.name], "No figure differs, so there is no chart."
        )
        points = tables.sweep_points(self._matrix, sweep)
        yield doc.Details("Every point, with its 95% intervals and replay commands", [points])
        yield doc.Details("Costs at every point", [tables.costs(self._matrix, sweep.rows)])

    def _harms(self) -> Iterator[doc.Block]:
        outcomes = tables.outcomes_to_count(self._matrix)
        told = (*outcomes, *OUTCOME_METRICS)
        meanings = {word: harm.meaning for word, harm in HARMS.items() if word in told} | _MEANINGS
        chart = doc.Gallery([self._figures.harms], "No conclusive run did harm.")
        counts = tables.outcome_counts(self._matrix, outcomes)
        first = doc.SideBySide([chart, doc.Definitions(list(meanings.items()))])
        in_full = doc.Details("Every count", [counts])
        yield doc.folded("harms", "Every harm, with its confidence interval", first, in_full)

    def _times_and_costs(self) -> Iterator[doc.Block]:
        matrix = self._matrix
        about = doc.Paragraph(
            "From a job's end to the screen, counting only time in the foreground. Higher and "
            'further left is better. "Never" means not by the end of the run. A scenario in which '
            "the strategies do not differ has no chart."
        )
        charts = doc.Gallery(self._figures.notice, "There is no difference to draw.")
        yield doc.folded("notice", "Time to notice", about, charts)
        charts = doc.Gallery(self._figures.requests, "There is no difference to draw.")
        yield doc.folded("load", "Requests per second", charts)
        energy = any(result.figures("radio_joules") for result in matrix.plain_results)
        about = _note(
            "A strategy that went wrong can look cheap because it stopped asking. Wait runs from "
            "the tap to the result. Progress seen is the share of progress events on the screen "
            "within 2 s. Storm rate is requests per waiting device per minute of a fault.",
            "Energy comes from a model of a radio, and is not a measurement." * energy,
            "Seeds are pooled; a figure that cannot be pooled is given as its range."
            * (len(matrix.seeds) > 1),
            tone="plain",
        )
        costs, metrics = tables.costs(matrix, matrix.plain), tables.every_metric(matrix)
        in_full = doc.Details("Every metric of every run, with web and mobile apart", [metrics])
        yield doc.folded("costs", "Costs and all metrics", about, costs, in_full)

    def _timeline(self) -> Iterator[doc.Block]:
        block: doc.Block = _note(
            "No conclusive run has an operation that went wrong, refusals aside."
        )
        if self._figures.example:
            run, found, figure = self._figures.example
            name = verdict.run_name(run.start, self._matrix.setups)
            which = f"{name}, operation {found.operation.id}. "
            command = doc.Phrase("chaoslab explain", code=True)
            events = []
            for entry in found.entries:
                texts = (f"{entry.at:.2f} s", *timeline.describe(found, entry))
                events.append([doc.Phrase(text, "bad" if entry.bad else "plain") for text in texts])
            about = doc.Paragraph((which, command, " tells the story of any other."))
            why = [doc.Paragraph((text.replace("`", ""),)) for text in timeline.conclusion(found)]
            story: list[doc.Block] = [
                about,
                *why,
                doc.EventList(events),
                doc.ShellCommand(run.replay),
            ]
            told = doc.Section("", story)
            block = doc.SideBySide([doc.Gallery([figure]), told])
        yield doc.folded("timeline", "One operation that went wrong", block)

    def _assumptions(self) -> Iterator[doc.Block]:
        matrix, styles = self._matrix, self._figures.styles
        about = _note(
            findings.FORCED,
            findings.provenance(matrix),
            "For one seed, every strategy meets the same taps, job durations and fault times. "
            "Intervals of counts are Wilson's, two-sided at 95%, and treat operations as "
            "independent; a shared gateway or fault makes them less so.",
            "The sim engine runs on a virtual clock over a modelled link, and charges nothing for "
            "CPU." * ("sim" in matrix.engines),
            tone="plain",
        )
        strategies = [
            (doc.Phrase(name, swatch=styles[name].colour), _descriptions(matrix, name))
            for name in matrix.strategies
        ]
        details = (
            doc.Section("Strategies", [doc.Definitions(strategies)]),
            doc.SideBySide([doc.Section(name, [_given(matrix, name)]) for name in matrix.rows]),
        )
        yield doc.folded("assumptions", "Assumptions", about, *details)

    def _replay(self) -> Iterator[doc.Block]:
        about: list[str | doc.Phrase] = ["Each run's command, and what was expected of it."]
        for index, (name, anchor) in enumerate(self._anchors.items()):
            about += [", " if index else " Those of a sweep are in its table of points: "]
            about += [doc.Phrase(name, link=anchor)]
        blocks: list[doc.Block] = [doc.Paragraph((*about, "." * bool(self._anchors)))]
        for scenario, row in self._matrix.plain.items():
            runs: list[doc.Block] = []
            for run in (run for result in row for run in result.runs):
                who = doc.Phrase(f"{run.start.strategy}, seed {run.start.seed}", strong=True)
                checks = "; ".join(check.reason for check in run.checks) or "nothing was expected"
                runs.append(doc.Paragraph((who, f" (verdict: {run.verdict}): {checks}.")))
                runs.append(doc.ShellCommand(run.replay))
            title = self._matrix.labelled(scenario, row)
            blocks.append(doc.Details(title, runs, open=len(self._matrix.runs) <= 6))
        yield doc.folded("replay", "Replay", *blocks)


def _problems(matrix: ResultMatrix, found: list[Problem]) -> doc.Block:
    sections = []
    for problem in found:
        run = problem.run
        title = f"{run.verdict.upper()} {verdict.run_name(run.start, matrix.setups)}"
        why = doc.Bullets(verdict.problem_lines(problem), verbatim=True)
        tone = tables.VERDICT_TONES[run.verdict]
        sections.append(doc.Section(title, [why, doc.ShellCommand(run.replay)], tone=tone))
    return doc.Section("Violated and inconclusive runs", sections, anchor="verdicts")


def _comparison(comparison: BaselineComparison) -> doc.Block:
    sections = []
    for pair in comparison.noteworthy:
        remarks = (doc.Phrase(line, "muted") for line in remark_lines(pair))
        why = doc.Bullets([*regression_lines(pair), *remarks], verbatim=True)
        tone: doc.Tone = "bad" if pair.regressions else "plain"
        title = f"{'WORSE' if pair.regressions else pair.standing}: {pair.name}"
        sections.append(doc.Section(title, [why, doc.ShellCommand(pair.replay)], tone=tone))
    return doc.Section(baseline_headline(comparison), sections, anchor="baseline")


def _note(*sentences: str, tone: doc.Tone = "muted") -> doc.Paragraph:
    return doc.Paragraph(" ".join(filter(None, sentences)), tone)


def _first_few(sentences: list[str]) -> list[doc.Block]:
    first, rest = sentences[:_MOST_SENTENCES], sentences[_MOST_SENTENCES:]
    if len(rest) <= 2:
        return [doc.Bullets(sentences)]
    return [doc.Bullets(first), doc.Details(f"{len(rest)} more", [doc.Bullets(rest)])]


def _descriptions(matrix: ResultMatrix, strategy: str) -> list[doc.Line]:
    """What a strategy does: several texts, if scenarios define the name differently."""
    scenarios = defaultdict[str, list[str]](list)
    for result in matrix.of_strategy(strategy):
        first, *others = dict.fromkeys(run.start.strategy_description for run in result.runs)
        scenarios[_VARIES * bool(others) + first].append(result.scenario)
    if len(scenarios) == 1:
        return [*scenarios]
    return [f"In {listed(where)}: {text}" for text, where in scenarios.items()]


def _given(matrix: ResultMatrix, scenario: str) -> doc.Definitions:
    """What a scenario's runs took as given, as their histories state it."""
    sweep = matrix.sweeps.get(scenario)
    points = [_stated(row) for row in (sweep.rows.values() if sweep else [matrix.rows[scenario]])]
    entries: list[tuple[doc.Line, list[doc.Line]]] = []
    for label in dict.fromkeys(label for point in points for label in point):
        first, *rest = values = points[0].get(label, ["none"])
        varies = any(point.get(label) != values for point in points)
        entries.append((label, [_VARIES * varies + first, *rest]))
    return doc.Definitions(entries)


def _stated(row: list[StrategyResult]) -> dict[str, list[str]]:
    start, runs = row[0].start, [run for result in row for run in result.runs]
    faults = [f"{text} ({_enacted(runs, index)})" for index, text in enumerate(start.faults)]
    found = {"Timed faults": faults or ["none"], "Duration": [f"{start.duration:,g} s"]}
    found["Protocol and stacks"] = [ran_on([run.start for run in runs])]
    for label, value in dict.fromkeys(pair for result in row for pair in result.start.assumptions):
        found.setdefault(label, []).append(value)
    return found


def _enacted(runs: list[Run], fault: int) -> str:
    began = (window.began for run in runs for window in run.fault_windows)
    if not (enactors := {each.enacted_by for each in began if each.fault == fault}):
        return "never took hold"
    effects = (effect for run in runs for effect in run.fault_effects[fault:][:1])
    counts = [effect.exposed for effect in effects if effect.exposed is not None]
    exposed = f"; operations exposed in a run: {count_range(counts)}" if counts else ""
    return f"enacted by {listed(sorted(enactors))}{exposed}"
