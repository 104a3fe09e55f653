"""`chaoslab advise`."""

import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from chaoslab.engines.sim.pool import run_all
from chaoslab.errors import LabError, UsageError
from chaoslab.features.advise import keep, sentences, table
from chaoslab.features.advise.advice import Advice, candidates, usual_advice
from chaoslab.features.advise.draft import Draft, draft_scenario
from chaoslab.features.advise.measures import measures_for
from chaoslab.features.advise.verdict import judge
from chaoslab.features.advise.workload import Typed, Workload, read_workload
from chaoslab.plan.selection import select_runs
from chaoslab.runtime.progress import progress_bar
from chaoslab.scenario.load import parse
from chaoslab.store.out_folder import claim
from chaoslab.store.run_folder import REPORT, RunFolder
from chaoslab.store.shell import as_argument, as_text
from chaoslab_reports.checker.run import Run
from chaoslab_reports.render.publish import report_of
from chaoslab_reports.wording import counted


def advise_on(
    typed: Typed, *, devices: int | None, seed: int, save: Path | None, out: Path | None
) -> int:
    """The exit status."""
    workload = read_workload(typed)
    advice = usual_advice(workload)
    compare, left_out = candidates(workload, advice)
    draft = draft_scenario(workload, compare, devices=devices, seed=seed)
    text = keep.file_text(draft, typed.command())
    parse(text, "the scenario for this workload")  # so that no file is left that cannot run
    if save and not out:
        keep.save_as(save, text)  # if that is refused, no new folder is left behind
    with claim(out) as claimed:
        path = keep.save_as(save, text) if save else keep.save_in(claimed.path, text)
        file = as_argument(path)
        specs = select_runs([file], [], engine="sim", seeds=[seed], devices=None)
        folder = RunFolder.create(claimed, specs)

        _say(sentences.workload_lines(workload, draft))
        _say(sentences.advice_lines(advice, left_out))
        options = ["--seed", str(seed)] if seed != 1 else []
        replay = as_text(shlex.join(["chaoslab", "run", file, *options]))
        try:
            with progress_bar(f"Simulating {counted(len(specs), 'candidate')}") as show_progress:
                run_all(specs, folder.keep, show_progress)
            runs = folder.assess()
            status = _show_results(workload, advice, draft, runs)
            print("Drawing the report...", file=sys.stderr)
            folder.publish(report_of(runs, folder.history_of).files())
        except (KeyboardInterrupt, LabError, UsageError) as error:
            print(f"The scenario is kept: {replay}")
            raise folder.stop_short(error) from None
    print(f"Scenario: {path}\nThe same numbers again: {replay}\nReport: {folder.path / REPORT}")
    return status


def _show_results(workload: Workload, advice: Advice, draft: Draft, played: Sequence[Run]) -> int:
    runs = {run.start.strategy: run for run in played}
    measures = measures_for(workload)
    figures = {
        name: {measure: found for measure in measures if (found := measure.of(run))}
        for name, run in runs.items()
    }
    measures = [m for m in measures if any(m in own for own in figures.values())]
    sample = counted(draft.scenario.devices.count, "simulated device")
    stand_in = ", on the shortened jobs" if draft.shortened else ""
    print(f"Measured on {sample} for each candidate, with one operation each{stand_in}:")
    print("\n".join(table.table_lines(measures, figures, runs)), end="\n\n")
    _say([table.legend(measures)])
    if unsound := [run for run in played if run.verdict == "inconclusive"]:
        reasons = (f"  {run.start.strategy}: {'; '.join(run.reasons)}." for run in unsound)
        _say(["The measurement cannot tell, because a run was inconclusive.", *reasons])
        return 3
    verdict = judge(advice.strategy, figures)
    _say(sentences.verdict_lines(verdict))
    premise = sentences.premise_lines(verdict, runs[advice.strategy])
    _say([*premise, *sentences.caution_lines(verdict, runs), sentences.RULE])
    return 0


def _say(lines: Iterable[str]) -> None:
    """As one paragraph."""
    width = min(100, shutil.get_terminal_size((100, 24)).columns)
    for line in lines:
        indent = "    " if line.startswith(" ") else ""
        print(textwrap.fill(line, width, subsequent_indent=indent, break_on_hyphens=False))
    print(flush=True)
