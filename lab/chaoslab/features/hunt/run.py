"""`chaoslab hunt`: what it is asked for, what it prints and the files that it keeps."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

from chaoslab.config.times import write_range
from chaoslab.engines.sim.pool import worker_pool
from chaoslab.engines.sim.twice import play_again
from chaoslab.errors import LabError, UsageError
from chaoslab.features.hunt.draw import Choices, blank_schedule, choices_of
from chaoslab.features.hunt.search import NO_FILE, Hunt, Search, server_of
from chaoslab.features.hunt.server import REFERENCE, Server
from chaoslab.features.hunt.strategies import strategy_of
from chaoslab.features.hunt.trial import Apart, Trial
from chaoslab.plan.possible import require_possible
from chaoslab.plan.selection import require_strategy
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.progress import progress_bar
from chaoslab.scenario.client import ClientModule
from chaoslab.scenario.describe import describe_fault
from chaoslab.scenario.flaws import FLAWS
from chaoslab.scenario.load import load, say_what_it_hides
from chaoslab.scenario.model import Scenario
from chaoslab.scenario.write import write_scenario
from chaoslab.store.out_folder import OutFolder, claim
from chaoslab.store.run_folder import FOUND
from chaoslab.store.shell_quoting import run_command
from chaoslab.target_file.load import load_target
from chaoslab_clients.stacks import STACKS
from chaoslab_clients.strategy import BUILT_IN
from chaoslab_reports.analysis.overall_verdict import EXIT_STATUS
from chaoslab_reports.analysis.timeline import timeline_of
from chaoslab_reports.checker.causes import UNOBSERVED
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history.events import Diverged, Event
from chaoslab_reports.render.sentences.own_code import divergence_lines
from chaoslab_reports.render.sentences.timeline import explanation, outcome_label
from chaoslab_reports.stats.confidence import bound
from chaoslab_reports.wording import counted, listed, seconds

UNFINISHED = "unfinished.toml"  # a harmful schedule, from a hunt that was cut short
_FILES = (FOUND, UNFINISHED, *(f"{reason}.toml" for reason in get_args(Apart)))
# Each follows "in 3 schedules".
_COUNTED_APART: dict[Apart, str] = {
    "begun-again": "a job that a restart had cut short was begun again. That is safe only if its "
    "steps can be repeated",
    "own-failure": "a job failed, as some of this app's jobs do without faults",
    "accepted": "there was harm of a kind that [check] accepts",
}


class _Replay(NamedTuple):
    """A schedule's history, and where a second run of it first differed."""

    events: list[Event]
    diverged: Diverged | None


def hunt_for_harm(
    strategy: str | None,
    scenario: str | None,
    *,
    target: str | None = None,
    schedules: int,
    seed: int,
    out: Path | None,
    **fixed: str | None,
) -> int:
    """Hunts, prints and keeps what it finds, and gives the exit status.

    `fixed` holds the options that take a key out of the draw, such as `http`.
    """
    source = NO_FILE if scenario is None else load(scenario)
    search = Search(_hunt_of(strategy, source, scenario, target, seed, choices_of(source, fixed)))
    with claim(out) if out else nullcontext() as claimed:
        if claimed:
            _require_writable(claimed, scenario)
        try:
            title = f"Trying {counted(schedules, 'schedule')}"
            with progress_bar(title) as show_progress, worker_pool(schedules) as pool:
                search.run(pool, schedules, show_progress)
                is_doubled = search.hunt.runs_own_code and not search.broken
                shown = search.shrunk or (search.first if is_doubled else None)
                work = partial(_replay, search.hunt)
                replay = pool.submit(work, shown.schedule).result() if shown else _Replay([], None)
        except (KeyboardInterrupt, LabError) as error:
            raise _cut_short(search, schedules, claimed, error) from None
        return _conclude(search, replay, claimed)


def _hunt_of(
    strategy: str | None,
    source: Scenario,
    file: str | None,
    target_file: str | None,
    seed: int,
    choices: Choices,
) -> Hunt:
    if target_file is None:
        return Hunt.of_strategy(
            _blank_for(strategy or "default", source, file), REFERENCE, seed, choices
        )
    target = load_target(target_file)
    if not target.app:
        raise UsageError(
            f"{target.argument}: a hunt needs the virtual clock, and so `app` in place of "
            "`base_url`. For a server on sockets, use `chaoslab verify`."
        )
    if strategy is not None:
        blank = _blank_for(strategy, source, file)
        require_possible(RunSpec(replace(blank, argument="--strategy"), blank.compare[0]), target)
        return Hunt.of_strategy(blank, server_of(target, blank=blank), seed, choices)
    if source.own_strategies:
        raise UsageError(
            f"{file} defines {listed(source.own_strategies)}. Name one with --strategy, or leave "
            "out --scenario to put the server alone on trial."
        )
    hunt = Hunt.of_server(source, server_of(target), seed, choices)
    ways = listed(strategy_of(each).transport for each in hunt.blanks)
    took = seconds(hunt.server.job_s)
    print(f"Hunting {target.app.entry} over {ways}. A job takes {took}.", file=sys.stderr)
    return hunt


def _replay(hunt: Hunt, schedule: Scenario) -> _Replay:
    events = hunt.server.play(schedule)
    spec = hunt.server.spec_of(schedule)
    return _Replay(events, play_again(spec, events) if hunt.runs_own_code else None)


def _conclude(search: Search, replay: _Replay, out: OutFolder | None) -> int:
    """Gives the result. An earlier hunt's case goes, since it could be taken for this one's."""
    hunt = search.hunt
    if search.harmful and search.shrunk:
        _tell_of_harm(search, search.harmful, search.shrunk, replay, out)
        return EXIT_STATUS["fail"]
    if out:
        out.update([], remove=_FILES)
    if search.met_a_fault and not search.broken:
        print(_survival(search))
        _say_if_it_differs(replay, "so a hunt may miss what another one finds")
    for reason, count in Counter(each.apart for each in search.apart).items():
        if reason and reason != "unjudged" and not search.broken:
            _tell_apart(search, reason, count, out)
    if unjudged := search.unjudged:
        path = _keep(out, "unjudged.toml", unjudged.schedule)
        count = sum(bool(each.problem) for each in search.apart)
        which = f"Inconclusive: {counted(count, 'schedule')} could not be judged. In the first,"
        if search.broken:
            which = f"Schedule {search.tried + 1:,} could not be judged:"
        if unjudged.code_stopped:
            which = f"Schedule {search.tried + 1:,} was stopped."
        error = UsageError if unjudged.code_stopped else LabError
        raise error(f"{which} {unjudged.problem}\nReplay: {_command(path, hunt.server)}")
    if not search.met_a_fault:
        but = " that it survived" * bool(search.apart)
        raise LabError(
            f"Inconclusive: no fault had any effect on an operation{but}. Raise --schedules."
        )
    return EXIT_STATUS["pass"]


def _tell_of_harm(
    search: Search, drawn: Trial, case: Trial, replay: _Replay, out: OutFolder | None
) -> None:
    assert case.harmed
    number, label = search.tried + 1, outcome_label(case.harmed)
    print(_findings(search.hunt, number, drawn, case))
    text = (
        f"Shrunk from schedule {number} of a hunt with seed {search.hunt.seed}: "
        f"an operation was {label}"
    )
    path = _keep(out, FOUND, replace(case.schedule, description=text), replaces=_FILES)
    print(f"Written to {path}", end="\n\n")
    command = _command(path, search.hunt.server)
    run = assess(replay.events, replay=command)
    harms = next((each.harms for each in run.operations if each.id == case.harmed.id), None)
    if harms == case.harmed.harms:
        _say_if_it_differs(replay, "so the file may not show this harm each time")
        print(explanation(run, timeline_of(replay.events, case.harmed.id)))
    else:
        print(
            f"The file does not replay: an operation was {label} in one run, and not in the next."
        )
        _say_if_it_differs(replay, "which is why")
        print(f"Try it: {command}")


def _say_if_it_differs(replay: _Replay, consequence: str) -> None:
    if replay.diverged:
        warning = f"Warning: two runs of one schedule differed, {consequence}."
        print(warning, *divergence_lines(replay.diverged), sep="\n", end="\n\n")


def _tell_apart(search: Search, reason: Apart, count: int, out: OutFolder | None) -> None:
    if search.no_remedy and reason == "no-remedy":
        example, what = search.no_remedy, "a late result, with no remedy in a page"
        print(_without_remedy(search, example))
    else:
        example, what = next(e for e in search.apart if e.apart == reason), _COUNTED_APART[reason]
        print(f"Counted apart: in {counted(count, 'schedule')} {what}.")
    text = f"From a hunt with seed {search.hunt.seed}: {what}"
    path = _keep(out, f"{reason}.toml", replace(example.schedule, description=text))
    print(f"Replay: {_command(path, search.hunt.server)}")


def _command(path: Path, server: Server) -> str:
    return run_command(path, *server.replay_options)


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
            f"Replay: {_command(path, search.hunt.server)}"
        )
    return LabError(said)


def _keep(
    out: OutFolder | None, name: str, schedule: Scenario, replaces: Sequence[str] = ()
) -> Path:
    with nullcontext(out) if out else claim(None) as folder:
        folder.update([(name, write_scenario(schedule, folder.path).encode())], remove=replaces)
    return folder.path / name


def _findings(hunt: Hunt, number: int, drawn: Trial, shrunk: Trial) -> str:
    schedule = shrunk.schedule
    before, after = (
        f"{counted(each.devices.count, 'device')} and {counted(len(each.faults), 'fault')}"
        for each in (drawn.schedule, schedule)
    )
    size = f"It has {after}" if before == after else f"It shrank from {before} to {after}"
    victim = schedule.compare[0]
    verdict = f"breaks {hunt.name}" if hunt.tries_server else f"harms {victim}"
    lines = [f"Schedule {number:,} {verdict}. {size}.", *_described(schedule)]
    if again := schedule.devices.tap_again_after:
        lines.append(f"  a second tap after {write_range(again)}")
    if hunt.tries_server and strategy_of(schedule).watchdog is None:
        lines.append("  no watchdog, which would hide a lost end; no fault here calls for one")
    return "\n".join(lines)


def _described(schedule: Scenario) -> list[str]:
    kinds = dict.fromkeys(schedule.devices.kinds())
    on = f"with {listed(schedule.devices.stack_of(kind).words for kind in kinds)}"
    if isinstance(schedule.strategies[schedule.compare[0]], ClientModule):
        on = f"on a {listed(kinds)} device"
    setup = f"Over HTTP/{schedule.network.http}, {on}"
    return [f"  {line}" for line in (setup, *map(describe_fault, schedule.faults))]


def _without_remedy(search: Search, example: Trial) -> str:
    late = [trial.schedule for trial in search.apart if trial.apart == "no-remedy"]
    setups = Counter(
        f"{each.devices.stack_of('web').words} over HTTP/{each.network.http}" for each in late
    )
    where = listed(f"{count:,} on {setup}" for setup, count in setups.most_common())
    summary = (
        f"Counted apart: in {counted(len(late), 'schedule')} a page showed a result "
        f"late, and has no remedy ({where}). There is no harm when the browser is made to honour "
        "the strategy's keys. For example:"
    )
    return "\n".join([summary, *_described(example.schedule)])


def _survival(search: Search) -> str:
    hunt = search.hunt
    survived = f"{search.tried - len(search.apart):,} of " * bool(search.apart)
    return (
        f"{hunt.name} survived {survived}{counted(search.tried, 'schedule')} (seed "
        f"{hunt.seed}, {counted(search.operations, 'operation')}): no operation came to harm.\n"
        f"{_scope(hunt)}\n"
        f"A fault had its effect on an operation in {search.met_a_fault:,} of them. "
        f"The share of such schedules that do harm could still be {bound(0, search.met_a_fault)} "
        "(95% confidence)."
    )


def _scope(hunt: Hunt) -> str:
    """What the schedules were drawn from, and what the hunt could not see."""
    choices, target = hunt.choices, hunt.server.target
    drawn = f"They were drawn from {listed(f'HTTP/{each}' for each in choices['http'])}"
    if hunt.has_own_client:
        lines = [f"{drawn}, on the client's own network stack."]
    else:
        names = choices["mobile"] * (choices["kind"] != ("web",))
        names += choices["browser"] * (choices["kind"] != ("mobile",))
        models = listed(STACKS[name].words for name in names)
        lines = [f"{drawn}, with models of {models}."]
        lines[0] += " iOS is unmeasured." * (choices["kind"] != ("web",))
    if target and target.accept:
        lines.append(f"They allowed for what [check] accepts: {listed(target.accept)}.")
    if target and not (target.executions or target.submit.harmless_repeats):
        lines.append(f"Note: {UNOBSERVED}.")
    return "\n".join(lines)
