"""The overall verdict in words, with the runs at fault and the comparison with a baseline."""

from collections.abc import Sequence

from chaoslab_reports.analysis.overall_verdict import OverallVerdict, Problem
from chaoslab_reports.analysis.stacks import set_apart
from chaoslab_reports.analysis.strategy_result import StrategyResult
from chaoslab_reports.analysis.sweeps import SweptResult
from chaoslab_reports.checker.verdicts import Verdict
from chaoslab_reports.history.events import RunStarted
from chaoslab_reports.render.document import Banner
from chaoslab_reports.render.escaping import printable
from chaoslab_reports.render.sentences.baseline import baseline_headline
from chaoslab_reports.render.sentences.sweeps import where
from chaoslab_reports.wording import counted, listed


def banner(found: OverallVerdict) -> Banner:
    """What every output opens with."""
    said = [interrupted(found.unfinished)] * bool(found.unfinished)
    if found.comparison:
        said.append(baseline_headline(found.comparison))
    # What decided comes first, and runs that met their expectations decide no failure.
    if found.verdict in ("fail", "inconclusive") and found.runs and not found.runs[found.verdict]:
        said.reverse()
    else:
        said.insert(0, _of_runs(found))
    if found.harm_allowed:
        said.append(
            f"Harm in {counted(found.harm_allowed, 'run')} was expected, accepted or only compared."
        )
    return Banner(found.verdict, " ".join(said), found.limitations)


def interrupted(unfinished: int) -> str:
    return (
        f"Cut short: {counted(unfinished, 'planned run')} did not finish, "
        "so these results are incomplete."
    )


def run_name(start: RunStarted, among: Sequence[RunStarted] = ()) -> str:
    """A run's name, with its protocol and stacks if those that it is `among` differ in them."""
    made_on = set_apart([start], among)
    name = f"{start.scenario} / {start.strategy}, seed {start.seed}"
    return printable(f"{name} ({made_on})" if made_on else name)


def problem_lines(problem: Problem) -> list[str]:
    if problem.alike == 1 or not problem.region:
        return problem.run.reasons
    others = f"the first of {counted(problem.alike, 'such run')}, {where(problem.region)}"
    return [*problem.run.reasons, f"{others}; junit.xml has each"]


def verdict_label(result: StrategyResult) -> str:
    if result.verdict in ("pass", "none"):
        return result.verdict
    label = "FAIL" if result.verdict == "fail" else "inconclusive"
    count = sum(run.verdict == result.verdict for run in result.runs)
    whole = counted(len(result.runs), "run" if isinstance(result, SweptResult) else "seed")
    return label if len(result.runs) == 1 else f"{label} in {count:,} of {whole}"


def _of_runs(found: OverallVerdict) -> str:
    counts, total = found.runs, found.runs.total()
    phrases: dict[Verdict, str] = {
        "fail": "violated an expectation",
        "inconclusive": f"{'was' if counts['inconclusive'] == 1 else 'were'} inconclusive",
        "pass": f"met {'its' if counts['pass'] == 1 else 'their'} expectations",
        "none": "had no expectation that applied",
    }
    if not total:
        return "No run finished."
    if len(counts) == 1:
        return f"{'The run' if total == 1 else f'All {total:,} runs'} {phrases[min(counts)]}."
    parts = (f"{counts[name]:,} {phrase}" for name, phrase in phrases.items() if counts[name])
    return f"Of {counted(total, 'run')}, {listed(parts)}."
