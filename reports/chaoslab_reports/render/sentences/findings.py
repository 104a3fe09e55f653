"""The findings of `run` in words: the headline, each harm, and the other clear differences."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from chaoslab_reports.analysis import findings
from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.analysis.strategy_result import StrategyResult, Tally
from chaoslab_reports.analysis.sweeps import SweptResult
from chaoslab_reports.checker.metrics import HARMS, METRICS
from chaoslab_reports.checker.storms import STORM_REQUESTS, STORM_WITHIN_S
from chaoslab_reports.render import document as doc
from chaoslab_reports.stats.confidence import bound, interval
from chaoslab_reports.wording import NOT_APPLICABLE, between, counted, listed, number, percent

FORCED = "Faults are forced, so the results say what happens if, not how often."

_MOST_LINES = 4  # of strategies that did one harm
# The harms that open every report, each with its name and meaning.
_FIRST = {
    "duplicated": ("Duplicate jobs", "Counts operations whose job ran more than once."),
    "missed": ("Missed terminal states", "Counts jobs whose end the screen did not show in time."),
    "storming": (
        "Polling storms",
        f"Counts apps that sent a failing API {STORM_REQUESTS} requests in {STORM_WITHIN_S:g} s.",
    ),
}
# What comes before the figures of each difference.
_DIFFERENCES = {
    "notice_p99_s": "99% of results reached the screen within",
    "recovery_s": "99% of waiting results reached the screen after the outage within",
    "progress_seen": "the share of progress seen in time was",
    "send_p99_s": "99% of messages reached the server within",
    "receive_p99_s": "99% of messages reached the screen within",
    "requests": "requests per operation came to",
    "bytes": "data per operation came to",
    "radio_joules": "modelled radio energy per operation was",
}


def headline(matrix: ResultMatrix) -> str:
    """The report's answer in one sentence. It has no figure that another seed would change."""
    if all(result.unclear for result in matrix.results):
        return "The results are too unclear to say" if matrix.results else "No run finished"
    if len(matrix.compared) == 1:
        return _alone(matrix, matrix.compared[0])
    found = findings.headline(matrix)

    def who(names: Sequence[str], one: str, many: str) -> str:
        return f"{_names(matrix, names)} {one if len(names) == 1 else many}"

    parts, harmful = [], [name for name in found.front if name in found.harmful]
    if found.front and found.behind:
        parts.append(who(found.front, "does the least harm", "tie for the least harm"))
        if harmful == found.front:
            parts[0] += ", but not none"
        elif harmful:
            parts[0] += f", though {_names(matrix, harmful)} did some"
    elif len(found.front) == 1:
        parts.append(_alone(matrix, found.front[0]))
    elif harmful == found.front and found.front:
        parts.append(f"{_names(matrix, found.front)} each did harm, with no clear difference")
    elif harmful:
        parts.append(f"{_names(matrix, harmful)} did harm, but the sample gives no ranking")
    elif found.front:
        parts.append(_all_tie(matrix, found.front))
    if found.behind:
        parts.append(_behind(matrix, found.behind, "more" if found.front else "more harm"))
    if proven := [name for name in found.unclear if name in found.harmful]:
        parts.append(f"{_names(matrix, proven)} did harm, and how much is unclear")
    if rest := [name for name in found.unclear if name not in proven]:
        parts.append(who(rest, "is unclear", "are unclear"))
    return "; ".join(parts)


def _all_tie(matrix: ResultMatrix, names: Sequence[str]) -> str:
    """A repeated step is not ranked as harm, but may be all that tells strategies apart."""
    repeated = {run.start.strategy for run in matrix.runs if run.metrics["steps_repeated"]}
    tie, some = f"{_names(matrix, names)} tie", [name for name in names if name in repeated]
    if 0 < len(some) < len(names):
        return f"{tie} in the app, but only {_names(matrix, some)} repeated work"
    return f"{tie}, with little or no harm"


def _behind(matrix: ResultMatrix, behind: dict[str, list[str]], more: str) -> str:
    """Who does more harm than another, and where. A count of scenarios would vary by seed."""
    alike = defaultdict[str, list[str]](list)
    for name, (first, *others) in behind.items():
        where = " in several scenarios" if others else f" in {matrix.rows[first][0].title}"
        alike[where * (len(matrix.rows) > 1)].append(name)
    if len(alike) > 2:
        alike = defaultdict(list, {" in some scenario": list(behind)})
    (where, names), *rest = alike.items()
    said = f"{_names(matrix, names)} {'does' if len(names) == 1 else 'do'} {more}{where}"
    return said + "".join(f", and {_names(matrix, names)}{where}" for where, names in rest)


def _alone(matrix: ResultMatrix, strategy: str) -> str:
    own, name = matrix.of_strategy(strategy), _names(matrix, [strategy])
    whole = f"the {len(own)} scenarios that it ran in"

    def where(results: Sequence[StrategyResult]) -> str:
        if len(results) <= 2:
            return listed(each.title for each in results)
        return whole if len(results) == len(own) else f"{len(results)} of {whole}"

    if harmful := [each for each in own if each.did_harm]:
        return f"{name} did harm in {where(harmful)}"
    if unclear := [each for each in own if each.unclear]:
        return f"{name} is unclear in {where(unclear)}"
    little = "little or " * any(each.went_wrong for each in own)
    return f"{name} did {little}no harm in {where(own)}"


def measures(matrix: ResultMatrix) -> Iterator[doc.Measure]:
    """Duplicate jobs, missed terminal states and polling storms; then any other harm."""
    repeats = sum(run.metrics["steps_repeated"] or 0 for run in matrix.runs)
    for word, (name, meaning) in _FIRST.items():
        if word == "storming" and not findings.could_show_storm(matrix.results):
            said = f"Not tested: no app was turned away for {STORM_REQUESTS} s"
            yield doc.Measure(name, meaning, "muted", [said])
            continue
        tone, lines = _harm_lines(matrix, [word])
        if word == "duplicated" and repeats:
            lines.append(f"Counted apart: {counted(int(repeats), 'step')} took effect again")
        if word == "missed" and (wrong := sum(r.tally.count("wrong") for r in matrix.results)):
            lines.append(f"Counted apart: {counted(wrong, 'screen')} showed a wrong end")
        yield doc.Measure(name, meaning, tone, lines)
    seen = {harm for each in matrix.results if each.went_wrong for harm in each.tally.harms}
    if others := [word for word in HARMS if word in seen - _FIRST.keys()]:
        meaning = f"{listed(HARMS[word].present for word in others)}.".capitalize()
        yield doc.Measure("Other harm", meaning, *_harm_lines(matrix, others))


def _harm_lines(matrix: ResultMatrix, words: Sequence[str]) -> tuple[doc.Tone, list[doc.Line]]:
    found, lines = findings.harm_by_strategy(matrix, words), list[doc.Line]()
    if found.tied:
        lines.append(_tie(matrix, found.tied))
    elif found.none:
        everyone = len(found.none) == len(matrix.strategies)
        size = counted(sum(result.tally.size for result in matrix.results), "operation")
        lines.append(
            f"None in {size}" if everyone else f"None with {_names(matrix, found.none, 4)}"
        )
    done = list(found.done.items())
    told = done if len(done) <= _MOST_LINES else done[: _MOST_LINES - 1]
    for name, results in told:
        label = doc.Phrase(matrix.labels[name], "bad")
        lines.append((label, f": {_extent(matrix, results, words)}"))
    if rest := [name for name, _ in done[len(told) :]]:
        lines.append(("Also ", doc.Phrase(_names(matrix, rest, 4), "bad")))
    if found.unclear:
        lines.append(f"Unclear with {_names(matrix, found.unclear, 4)}")
    return "bad" if done else "muted" if found.unclear else "good", lines


def _tie(matrix: ResultMatrix, results: Sequence[StrategyResult]) -> str:
    """Each strategy's few missed results, and the most that any of their rates could be."""
    missed = Counter[str]()
    for each in results:
        missed[each.label] += each.tally.count("missed")
    most = max(interval(each.tally.count("missed"), each.tally.size)[1] for each in results)
    where = listed(dict.fromkeys(matrix.row_of[each.scenario] for each in results), 3)
    each_own = (f"{count:,} with {label}" for label, count in missed.items())
    said = listed(each_own, 5)
    return f"A tie{f' in {where}' * (len(matrix.rows) > 1)}: {said} (at most {percent(most)})"


def _extent(matrix: ResultMatrix, results: Sequence[StrategyResult], words: Sequence[str]) -> str:
    """How many operations came to those harms, and where."""
    tally = Tally(operation for each in results for operation in each.tally.operations)
    parts = {name: n for name, n in harm_counts(tally).items() if _word_of(name) in words}
    what = listed(f"{count:,} {name}" for name, count in parts.items())
    if len(results) == 1 and len(parts) == 1:
        ((name, count),) = parts.items()
        what = f"{count:,} of {tally.size:,} {name}"
    what += f", with {tally.undecided:,} more undecided" * bool(tally.undecided)
    rows = dict.fromkeys(matrix.row_of[each.scenario] for each in results)
    if len(rows) > 1:
        return f"{what} in {len(rows)} scenarios"
    place = f"in {results[0].title}"
    if sweep := matrix.sweeps.get(next(iter(rows))):
        place = f"at {len(results):,} of {len(sweep.points):,} points of {sweep.name}"
    overload = len(results) == 1 and words == ["storming"] and results[0].total("overload_s")
    over = f", over capacity for {figure(results[0], 'overload_s')}" if overload else ""
    return f"{what} {place}{over}"


def harm_counts(tally: Tally) -> dict[str, int]:
    """Operations by harm, with the missed results told apart."""
    found: dict[str, int] = {}
    for harm, count in tally.harms.items():
        parts = {"never shown": tally.count("never_shown"), "late": tally.count("late")}
        found |= parts if harm == "missed" else {harm: count}
    return {name: count for name, count in found.items() if count}


def _word_of(name: str) -> str:
    return "missed" if name in ("never shown", "late") else name


def _names(matrix: ResultMatrix, strategies: Iterable[str], most: int = 5) -> str:
    """Strategies within a sentence. A name of the user's is quoted, as it may be any word."""
    labels = ((name, matrix.labels[name]) for name in strategies)
    return listed((f'"{name}"' if name == label else label for name, label in labels), most)


def difference(found: findings.Difference) -> str:
    """A clear difference, without its scenario or full stop."""

    def side(values: dict[StrategyResult, float]) -> str:
        worded = METRICS[found.metric].estimate_unit.worded
        alike = defaultdict[str, list[str]](list)
        for result, value in sorted(values.items(), key=lambda pair: pair[1]):
            alike[worded(value)].append(result.label)
        return " and ".join(f"{text} with {listed(names, 4)}" for text, names in alike.items())

    return f"{_DIFFERENCES[found.metric]} {side(found.ahead)}, against {side(found.behind)}"


def differences(matrix: ResultMatrix) -> Iterator[str]:
    for found in findings.differences(matrix):
        yield f"In {next(iter(found.ahead)).title}, {difference(found)}."


def figure(result: StrategyResult, metric: str) -> str:
    """A metric with its unit: one figure, its range over the seeds, or a dash."""
    unit, values = METRICS[metric].unit, result.figures(metric)
    if metric == "overload_s":  # whole seconds
        return between([f"{number(value)} s" for value in values] or [NOT_APPLICABLE])
    return between([*map(unit.worded if unit.symbol else number, values)] or [NOT_APPLICABLE])


def counts(result: StrategyResult, of: str = " of ") -> list[str]:
    """The counts behind a standing, such as "3 of 500 duplicated"."""
    if isinstance(result, SweptResult):
        unclear = ("unclear", sum(point.unclear for point in result.points))
        whole = counted(len(result.points), "point")
        at = [(name, n) for name, n in (*result.harmed_points.most_common(), unclear) if n]
        at = at or [("all shown", len(result.points))]
        return [f"{name} at {n:,}{of}{whole}" for name, n in at]
    tally, exposed = result.tally, result.tally.partly_exposed
    named = harm_counts(tally) | {"undecided": tally.undecided, "awaiting messages": tally.awaiting}
    found = [f"{count:,}{of}{tally.size:,} {name}" for name, count in named.items() if count]
    if not found:
        found = [f"{tally.size:,}{of}{tally.size:,} shown" if tally.size else "no operations"]
    if exposed and exposed.harmed:
        found.append(f"{exposed.harmed:,}{of}{exposed.size:,} exposed harmed")
    elif exposed and exposed.size:
        found.append(f"{exposed.outcomes['shown']:,}{of}{exposed.size:,} exposed shown")
    elif exposed:
        found.append("none exposed")
    if left_out := len(result.runs) - len(result.counted):
        found.append(f"{counted(left_out, 'inconclusive seed')} left out")
    return found


def expected(result: StrategyResult) -> list[str]:
    """What was expected of each harm that a strategy did."""
    stated = dict.fromkeys(str(each) for own in result.expected.values() for each in own)
    silent = [word for word, own in result.expected.items() if not own]
    each_run = " in a run" * (len(result.runs) > 1)
    said = [f"expected {each}{each_run}" for each in stated]
    return said + [f"no limit on {listed(silent)}"] * bool(silent)


def who_is_who(matrix: ResultMatrix) -> str:
    """What the labels of the built-in strategies stand for."""
    labelled = [name for name, label in matrix.labels.items() if label != name]
    whole = [n for n in labelled if matrix.description(n).endswith("; every safeguard on")]
    said = [f"{_names(matrix, whole)} {'has' if len(whole) == 1 else 'have'} every safeguard on."]
    advised = (
        "SSE as advised is the pattern under test: an idempotency key, replay and one GET on "
        "reopening, with no watchdog."
    )
    return " ".join(said * bool(whole) + [advised] * ("as-advised" in labelled))


def ok_means(matrix: ResultMatrix) -> str:
    terms = (harm.absent for harm in HARMS.values() if any(map(harm.applies, matrix.starts)))
    sweeps = ", at every point of a sweep" * bool(matrix.sweeps)
    said = f'"ok" means that {listed(dict.fromkeys(terms))}{sweeps}.'
    repeats = any(run.metrics["steps_repeated"] for run in matrix.runs)
    return said + " A step that took effect again is counted apart, not as a second job." * repeats


def not_never(matrix: ResultMatrix) -> str:
    """The most harm that the smallest sample without any could hide."""
    least = min((r.least_sample for r in matrix.results if r.held_up), default=None)
    if least is None:
        return ""
    rate = f"the true rate of harm could be {bound(0, least)} (95% confidence interval)"
    partly = any(r.least_sample == least < r.tally.size for r in matrix.plain_results)
    return f'0 of {least:,}{" exposed" * partly} is not "never": {rate}.'


def timing_doubt(matrix: ResultMatrix) -> str:
    most = max((run.start.end_precision_s for run in matrix.runs), default=0.0)
    said = f"Jobs' ends were seen from outside, so times to notice may be {most:.2f} s too short."
    return said if most else ""


def provenance(matrix: ResultMatrix) -> str:
    seeds = matrix.seeds
    which = f"seed {seeds[0]}" if len(seeds) == 1 else f"{len(seeds)} seeds, pooled"
    return f"Measured by chaoslab on the {listed(matrix.engines)} engine, {which}."
