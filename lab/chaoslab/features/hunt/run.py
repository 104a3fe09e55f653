"""`chaoslab hunt`: the search, what it prints and the files that it keeps."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from chaoslab.engines.sim.pool import Pool, worker_pool
from chaoslab.errors import LabError, UsageError
from chaoslab.features.hunt.draw import Choices, blank_schedule, choices_of, draw_schedule
from chaoslab.features.hunt.shrink import shrink
from chaoslab.features.hunt.trial import Trial, play, try_schedule
from chaoslab.plan.selection import require_strategy
from chaoslab.runtime.progress import progress_bar
from chaoslab.scenario.describe import describe_fault
from chaoslab.scenario.flaws import FLAWS
from chaoslab.scenario.load import load, parse, say_what_it_hides
from chaoslab.scenario.model import Scenario
from chaoslab.scenario.write import write_scenario
from chaoslab.store.out_folder import OutFolder, claim
from chaoslab.store.run_folder import FOUND, NO_REMEDY
from chaoslab.store.shell_quoting import run_command
from chaoslab_clients.stacks import STACKS
from chaoslab_clients.strategy import BUILT_IN
from chaoslab_reports.analysis.overall_verdict import EXIT_STATUS
from chaoslab_reports.analysis.timeline import timeline_of
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history.events import Event
from chaoslab_reports.render.sentences.timeline import explanation, outcome_label
from chaoslab_reports.stats.confidence import bound
from chaoslab_reports.wording import counted, listed

UNJUDGED = "unjudged.toml"
UNFINISHED = "unfinished.toml"  # a harmful schedule, from a hunt that was cut short
_FILES = (FOUND, NO_REMEDY, UNJUDGED, UNFINISHED)


@dataclass
class Search:
    """One hunt, and how far it has got. It stops at the first harm that has a remedy."""

    blank: Scenario
    seed: int
    choices: Choices
    tried: int = 0  # schedules that did no harm, or only harm with no remedy
    met_a_fault: int = 0  # schedules in which a fault had its effect on an operation
    operations: int = 0
    harmful: Trial | None = None  # the schedule after those, as it was drawn
    shrunk: Trial | None = None
    unjudged: Trial | None = None  # the schedule after those, if it could not be judged
    no_remedy: list[Trial] = field(default_factory=list)
    example: Trial | None = None  # the first of those, shrunk

    def run(self, pool: Pool, schedules: int, show_progress: Callable[[float], None]) -> None:
        """Tries schedules in the order of their numbers, so no result depends on the cores."""
        work = partial(_try_number, self.blank, self.seed, self.choices)
        shrunk = partial(shrink, choices=self.choices)
        for trial in pool.in_order(work, range(1, schedules + 1)):
            if trial.problem:
                self.unjudged = trial
                return
            if trial.no_remedy:
                self.no_remedy.append(trial)
            elif trial.harmed:
                self.harmful = trial
                self.shrunk = pool.submit(shrunk, trial).result()
                return
            self.tried += 1
            if not trial.harmed:
                self.met_a_fault += trial.met_a_fault
                self.operations += trial.operations
            show_progress(self.tried / schedules)
        if self.no_remedy:
            self.example = pool.submit(shrunk, self.no_remedy[0]).result()


def _try_number(blank: Scenario, seed: int, choices: Choices, number: int) -> Trial:
    return try_schedule(draw_schedule(blank, seed, number, choices))


def hunt_for_harm(
    strategy: str,
    scenario: str | None,
    *,
    schedules: int,
    seed: int,
    out: Path | None,
    **fixed: str | None,
) -> int:
    """Hunts, prints and keeps what it finds, and gives the exit status.

    `fixed` holds the options that take a key out of the draw, such as `http`.
    """
    source = parse('duration = "1m"', "found") if scenario is None else load(scenario)
    search = Search(_blank_for(strategy, source, scenario), seed, choices_of(source, fixed))
    with claim(out) if out else nullcontext() as claimed:
        if claimed:
            _require_writable(claimed, scenario)
        try:
            title = f"Trying {counted(schedules, 'schedule')}"
            with progress_bar(title) as show_progress, worker_pool(schedules) as pool:
                search.run(pool, schedules, show_progress)
                case = search.shrunk
                events = pool.submit(play, case.schedule).result() if case else []
        except (KeyboardInterrupt, LabError) as error:
            raise _cut_short(search, schedules, claimed, error) from None
        return _conclude(search, events, claimed)


def _conclude(search: Search, events: Sequence[Event], out: OutFolder | None) -> int:
    """Gives the result. An earlier hunt's case goes, since it could be taken for this one's."""
    if search.harmful and (case := search.shrunk) and case.harmed:
        number = search.tried + 1
        print(_findings(number, search.harmful, case))
        text = (
            f"Shrunk from schedule {number} of a hunt with seed {search.seed}: "
            f"an operation was {outcome_label(case.harmed)}"
        )
        path = _keep(out, FOUND, replace(case.schedule, description=text), replaces=_FILES)
        print(f"Written to {path}", end="\n\n")
        run = assess(events, replay=run_command(path))
        print(explanation(run, timeline_of(events, case.harmed.id)))
        return EXIT_STATUS["fail"]
    if search.unjudged:
        path = _keep(out, UNJUDGED, search.unjudged.schedule, replaces=_FILES)
        raise LabError(
            f"Schedule {search.tried + 1:,} could not be judged: {search.unjudged.problem}\n"
            f"Replay: {run_command(path)}"
        )
    if out:
        out.update([], remove=_FILES)
    if search.met_a_fault:
        print(_survival(search))
    if example := search.example:
        text = f"From a hunt with seed {search.seed}: a late result, with no remedy in a page"
        path = _keep(out, NO_REMEDY, replace(example.schedule, description=text))
        print(_counted_apart(search, example), f"Replay: {run_command(path)}", sep="\n")
    if not search.met_a_fault:
        but = " that it survived" * bool(example)
        raise LabError(
            f"Inconclusive: no fault had any effect on an operation{but}. Raise --schedules."
        )
    return EXIT_STATUS["pass"]


def _blank_for(typed: str, source: Scenario, file: str | None) -> Scenario:
    own = " For one of your own, name its file with --scenario." if file is None else ""
    name = require_strategy([source], typed, own)
    if not source.server.backend.embedded:
        backend = source.server.workers
        raise UsageError(f"A hunt runs on sim, and {backend} cannot. Use a file with the pool.")
    if beyond := [each for each in source.server_flaws.get(name, ()) if not FLAWS[each].in_hunts]:
        raise UsageError(
            f"A hunt has no provider, proxy or bad job, so it cannot try {listed(beyond)}."
        )
    if file is not None:
        say_what_it_hides(source)
        note = (
            f"Hunting {name}, with the patience and [server] of {file}, any protocol, stack or "
            "kind of device that it names, and nothing else of it."
        )
        if source.messages.every:
            note += " No messages are sent."
        if name in BUILT_IN and (others := source.own_strategies):
            note += f" That strategy is built in; the file defines {listed(others)}."
        print(note, file=sys.stderr)
    return blank_schedule(source, name)


def _require_writable(out: OutFolder, scenario: str | None) -> None:
    out.require_writable(_FILES)
    if scenario and Path(scenario).resolve() in [(out.path / name).resolve() for name in _FILES]:
        raise UsageError(f"This hunt would replace {scenario}. Use another --out.")


def _cut_short(
    search: Search, schedules: int, out: OutFolder | None, error: BaseException
) -> LabError:
    """Keeps any harm that was found, beside an earlier hunt's case and not in its place."""
    said = f"{str(error) or 'Interrupted.'} {search.tried:,} of {schedules:,} schedules were tried."
    if trial := search.shrunk or search.harmful:
        assert trial.harmed
        path = _keep(out, UNFINISHED, trial.schedule)
        said += (
            f" Harm was found: an operation was {outcome_label(trial.harmed)}. "
            f"Replay: {run_command(path)}"
        )
    return LabError(said)


def _keep(
    out: OutFolder | None, name: str, schedule: Scenario, replaces: Sequence[str] = ()
) -> Path:
    with nullcontext(out) if out else claim(None) as folder:
        folder.update([(name, write_scenario(schedule).encode())], remove=replaces)
    return folder.path / name


def _findings(number: int, drawn: Trial, shrunk: Trial) -> str:
    schedule = shrunk.schedule
    before, after = (
        f"{counted(each.devices.count, 'device')} and {counted(len(each.faults), 'fault')}"
        for each in (drawn.schedule, schedule)
    )
    size = f"It has {after}" if before == after else f"It shrank from {before} to {after}"
    lines = [f"Schedule {number:,} harms {schedule.compare[0]}. {size}."]
    return "\n".join([*lines, *_described(schedule)])


def _described(schedule: Scenario) -> list[str]:
    stacks = (schedule.devices.stack_of(kind).words for kind in schedule.devices.kinds())
    setup = f"Over HTTP/{schedule.network.http}, with {listed(dict.fromkeys(stacks))}"
    return [f"  {line}" for line in (setup, *map(describe_fault, schedule.faults))]


def _counted_apart(search: Search, example: Trial) -> str:
    setups = Counter(
        f"{each.devices.stack_of('web').words} over HTTP/{each.network.http}"
        for each in (trial.schedule for trial in search.no_remedy)
    )
    where = listed(f"{count:,} on {setup}" for setup, count in setups.most_common())
    summary = (
        f"Counted apart: in {counted(len(search.no_remedy), 'schedule')} a page showed a result "
        f"late, and has no remedy ({where}). There is no harm when the browser is made to honour "
        "the strategy's keys. For example:"
    )
    return "\n".join([summary, *_described(example.schedule)])


def _survival(search: Search) -> str:
    choices = search.choices
    survived = f"{search.tried - len(search.no_remedy):,} of " * bool(search.no_remedy)
    names = choices["mobile"] * (choices["kind"] != ("web",))
    names += choices["browser"] * (choices["kind"] != ("mobile",))
    return (
        f"{search.blank.compare[0]} survived {survived}{counted(search.tried, 'schedule')} (seed "
        f"{search.seed}, {counted(search.operations, 'operation')}): "
        "no operation came to harm.\n"
        f"They were drawn from {listed(f'HTTP/{each}' for each in choices['http'])}, with models "
        f"of {listed(STACKS[name].words for name in names)}."
        f"{' iOS is unmeasured.' * (choices['kind'] != ('web',))}\n"
        f"A fault had its effect on an operation in {search.met_a_fault:,} of them. "
        f"The share of such schedules that do harm could still be {bound(0, search.met_a_fault)} "
        "(95% confidence)."
    )
