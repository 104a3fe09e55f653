"""The short hunt of `verify`. What it finds becomes one more of the folder's runs."""

from dataclasses import replace

from msgspec import structs

from chaoslab.engines.sim.twice import run_all_and_compare
from chaoslab.features.hunt.search import Search, short_hunt
from chaoslab.features.hunt.server import REPLAY_SEED
from chaoslab.features.hunt.trial import Trial
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import without_file
from chaoslab.scenario.write import write_scenario
from chaoslab.store.run_folder import RunFolder
from chaoslab.systems.target.against import against_app
from chaoslab.target_file.model import Target
from chaoslab.target_file.scenarios import SCENARIOS
from chaoslab_reports.analysis.verification import HUNT, HuntRecord, Verification, judge
from chaoslab_reports.checker.doubts import COUNT_WOULD_SETTLE
from chaoslab_reports.wording import counted

SCHEDULES = 40


def hunt_into(folder: RunFolder, target: Target, verification: Verification) -> Verification:
    """Hunts once the scenarios have been played, and gives the verification with the result."""
    found = judge(verification, folder.assess(), folder.history_of)
    # A hunt stops at its first harm, so one that is known already would hide the rest.
    known = [probe.id for probe in found.probes if probe.verdict == "fail"]
    known += [each.id for each in found.scenarios if each.verdict != "pass" and each.id != HUNT]
    search = short_hunt(target, schedules=SCHEDULES, without=known)
    # The verdict already says that it leaves out work that no count shows.
    uncounted = [each for each in search.apart if COUNT_WOULD_SETTLE in each.problem]
    unjudged = [each for each in search.apart if each.problem and each not in uncounted]
    record = HuntRecord(
        schedules=search.tried + bool(search.harmful),
        operations=search.operations,
        harmful=bool(search.harmful),
        problem="" if search.harmful else target.redact(_problem_of(search, unjudged)),
        apart=sum(not each.problem for each in search.apart),
        uncounted=len(uncounted),
        without=tuple(name for name in dict.fromkeys((*known, *target.accept)) if name != HUNT),
    )
    runs = {}
    if case := search.shrunk or next(iter(unjudged), None):
        text = write_scenario(replace(case.schedule, description=SCENARIOS[HUNT]))
        scenario = without_file(text, HUNT)
        spec = against_app(RunSpec(scenario, scenario.compare[0], "sim", REPLAY_SEED), target)
        place, runs = folder.add(spec), {scenario.network.http: HUNT}
        run_all_and_compare([spec], lambda _, *run: folder.keep(place, *run), lambda share: None)
    scenarios = (
        structs.replace(s, runs=runs) if s.id == HUNT else s for s in verification.scenarios
    )
    return structs.replace(verification, scenarios=tuple(scenarios), hunt=record)


def _problem_of(search: Search, unjudged: list[Trial]) -> str:
    if search.broken:
        return f"In schedule {search.tried + 1}, {search.broken.problem}"
    if unjudged:
        count = counted(len(unjudged), "schedule")
        return f"{count} could not be judged. In the first, {unjudged[0].problem}"
    return "" if search.met_a_fault else "No fault had any effect on an operation."
