"""`chaoslab advise`: searches for the settings, measures their harm afresh, and reports."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from chaoslab.engines.sim.pool import run_all
from chaoslab.errors import LabError, UsageError, writing
from chaoslab.features.advise import sentences
from chaoslab.features.advise.advice import FORMAT, Advice
from chaoslab.features.advise.forecast import Forecast, cases_of, forecast
from chaoslab.features.advise.report import SLIDES, advice_document, report_files
from chaoslab.features.advise.search import Search, search
from chaoslab.features.advise.sizing import Sample, sample_for
from chaoslab.features.advise.trials import (
    RECOMMENDED,
    UNGUARDED,
    Option,
    Situation,
    saved_text,
    trial_specs,
)
from chaoslab.features.advise.usual import usual_pick
from chaoslab.features.advise.workload import Workload, WorkloadOptions, read_workload
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.interrupts import uninterrupted
from chaoslab.runtime.progress import progress_bar
from chaoslab.store.out_folder import claim
from chaoslab.store.run_folder import ADVICE, REPORT, RunFolder
from chaoslab.store.shell_quoting import run_command
from chaoslab_reports.analysis.overall_verdict import EXIT_STATUS
from chaoslab_reports.checker.run import Run
from chaoslab_reports.render.terminal import print_document


def advise_on(
    typed: WorkloadOptions, *, devices: int | None, seed: int, save: Path | None, out: Path | None
) -> int:
    """Runs the command, and gives its exit status."""
    workload = read_workload(typed)
    if out:
        with claim(out) as claimed:  # so that a refusal comes before the work
            claimed.require_writable([ADVICE])
    if save:
        _check_name(save)
    print("Tuning the timers...", file=sys.stderr)
    found = search(workload)
    options = options_of(found)
    sample = sample_for(workload, options, devices)
    trials = list(trial_specs(workload, options, sample.job, devices=sample.devices, seed=seed))
    command = typed.command() + f" --devices {devices}" * bool(devices)
    text = saved_text(workload, found.winner.settings, sample.job, typed.command())
    if save:
        save_as(save, text)  # if that is refused, no new folder is left behind
    with claim(out) as claimed:
        path = save or save_in(claimed.path, text)
        folder = RunFolder.create(claimed, [spec for _, spec in trials])
        # Each run has a file of its own, but those of a situation share a name, to be compared.
        named = [replace(s, scenario=replace(s.scenario, name=name)) for name, s in trials]
        try:
            with progress_bar("Measuring the harm") as show_progress:
                run_all(named, folder.keep, show_progress)
            runs = folder.assess()
            forecasts = forecasts_of(workload, options, sample, trials, runs)
            advice = _advice(workload, found, sample, forecasts, command, seed)
            folder.write(ADVICE, advice.encode())
            return report_on_advice(folder, advice, runs, scenario=path)
        except (KeyboardInterrupt, LabError, UsageError) as error:
            print(f"The scenario is kept: {run_command(path)}")
            raise folder.stop_short(error) from None


def report_on_advice(
    folder: RunFolder, advice: Advice, runs: Sequence[Run], scenario: Path | None = None
) -> int:
    """Writes the result files, prints the recommendation last, and gives the exit status."""
    print("Drawing the report...", file=sys.stderr)
    folder.publish(report_files(advice, folder, runs))
    print(f"Report: {folder.path / REPORT}\nSlides: {folder.path / SLIDES}")
    print(f"Scenario: {scenario}\n" if scenario else "")
    print_document(advice_document(advice))
    return EXIT_STATUS["inconclusive" if advice.forecasts[0].is_unclear else "none"]


def options_of(found: Search) -> list[Option]:
    """The winner, each other transport as tuned on its protocol, and the unguarded patterns."""
    winner, *others = (each.settings for each in found.candidates)
    rivals = [
        Option(f"tuned-{'adaptive' if each.fallback else each.transport}", each)
        for each in others
        if each.http == winner.http
    ]
    return [Option(RECOMMENDED, winner), *rivals, *(Option(name, winner) for name in UNGUARDED)]


def forecasts_of(
    workload: Workload,
    options: Sequence[Option],
    sample: Sample,
    trials: Sequence[tuple[Situation, RunSpec]],
    runs: Sequence[Run],
) -> tuple[Forecast, ...]:
    def of(option: Option) -> Forecast:
        cases = {
            situation: cases_of(workload, situation, spec, run)
            for (situation, spec), run in zip(trials, runs, strict=True)
            if spec.strategy_name == option.name
        }
        return forecast(workload, option, sample.job, cases)

    return tuple(map(of, options))


def _advice(
    workload: Workload,
    found: Search,
    sample: Sample,
    forecasts: tuple[Forecast, ...],
    command: str,
    seed: int,
) -> Advice:
    return Advice(
        format=FORMAT,
        recommendation=found.winner.settings,
        to_paste=found.winner.settings.to_paste(RECOMMENDED),
        meets_patience=found.meets_patience(found.winner),
        command=command,
        seed=seed,
        workload=sentences.workload_words(workload),
        patience_s=workload.patience,
        per_day=workload.per_day,
        mix=dict(workload.mix),
        stacks=tuple(stack.name for stack in workload.possible_stacks),
        steps=workload.steps,
        rates=workload.rates,
        assumed=tuple(sorted(workload.assumed & {"patience", "per_day", "mix"})),
        assumptions=tuple(sentences.assumptions(workload)),
        stand_in=sentences.stand_in(workload, sample.job),
        usual=usual_pick(workload),
        search=found,
        devices=sample.devices,
        forecasts=forecasts,
    )


def _check_name(path: Path) -> None:
    if path.suffix != ".toml":
        raise UsageError(f"--save: found {path}, expected a file name that ends in .toml.")
    if not path.parent.is_dir():
        raise UsageError(f"--save: there is no folder {path.parent}.")


def save_as(path: Path, text: str) -> Path:
    """Writes the scenario outside the manifest, so that no later run replaces or removes it."""
    if not _holds(path, text):
        raise UsageError(f"--save: {path} exists, and is not replaced. Choose another name.")
    return path


def save_in(folder: Path, text: str) -> Path:
    """Saves the scenario under the first name that is free."""
    paths = (folder / f"workload{f'-{n}' if n > 1 else ''}.toml" for n in count(1))
    return next(path for path in paths if _holds(path, text))


def _holds(path: Path, text: str) -> bool:
    """Whether the file has that text, making it if it is not there."""
    with writing(path), uninterrupted():
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            return path.is_file() and path.read_bytes() == text.encode()
        try:
            path.write_bytes(text.encode())
        except OSError:
            path.unlink()  # half a file would be in the way of the next try
            raise
    return True
