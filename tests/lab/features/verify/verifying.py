"""Verifies an API on the virtual clock: the command's own scenarios, early stop and report."""

import json
from dataclasses import dataclass

import trio

from chaoslab.engines.live.early_stop import CountedJobs, EarlyStop, Progress, UnansweredSubmits
from chaoslab.engines.wiring import Wiring
from chaoslab.features.check.results import CheckResult, Probe, ProbeResult
from chaoslab.features.verify import scenarios
from chaoslab.features.verify.run import plan_scenarios, time_a_submit
from chaoslab.runtime.recorder import Recorder
from chaoslab.systems.target.preflight import run_preflight
from chaoslab.systems.target.system import TargetSystem
from chaoslab.target_file.load import parse_target
from chaoslab_reports.analysis.verification import Verification, judge
from chaoslab_reports.checker.run import assess
from chaoslab_reports.render.verification_outputs import verification_report
from lab.systems.target.virtual_target import against


async def play_together(specs, scheduler):
    """The histories of runs that share a target, each stopped as the live engine would stop it."""
    began, histories = trio.current_time(), {}

    def clock():
        return trio.current_time() - began

    async def play(spec):
        recorder = Recorder(clock)
        wiring = Wiring(spec, scheduler, recorder)
        async with trio.open_nursery() as nursery:
            await wiring.start_system(TargetSystem(spec, scheduler, recorder, jobs), nursery)
            for planned in wiring.plan.devices:
                wiring.add_simulated_device(planned.index)
            wiring.begin(nursery)
            submits = UnansweredSubmits(recorder, spec.target.answer_timeout)
            with trio.move_on_after(spec.scenario.duration):
                await EarlyStop(spec, jobs, clock).wait(
                    lambda: [Progress(wiring.standing(), submits.due_by())]
                )
            wiring.end()
            nursery.cancel_scope.cancel()
        histories[spec.scenario.name] = await wiring.history(recorder.events, recorder.now())

    jobs = CountedJobs(clock)
    async with trio.open_nursery() as runs:
        for spec in specs:
            runs.start_soon(play, spec)
    return histories


@dataclass
class Tried:
    record: Verification
    histories: dict
    took: float

    def history_of(self, run):
        return self.histories[run.start.scenario]

    @property
    def found(self):
        return judge(self.record, list(map(assess, self.histories.values())), self.history_of)

    @property
    def unusual(self):
        return {each.id: each.verdict for each in self.found.scenarios if each.verdict != "pass"}

    @property
    def files(self):
        report = verification_report(self.found, self.history_of, "out")
        return {name: content.decode() for name, content in report.files()}

    @property
    def results(self):
        return json.loads(self.files["results.json"])


def verify_scenarios(api, *, more="", job_timeout=120, text=None, late="pass", seed=1):
    """The scenarios, after one made-up probe. The real probes have their own tests."""
    text = text or api.target("http://127.0.0.1:9", executions=True, job_timeout=job_timeout)
    target = parse_target(text + more, "api.toml")
    check = CheckResult([Probe("events-late", ProbeResult(late, ""), accepted=False)], True)

    async def main(scheduler):
        began, best = trio.current_time(), scenarios.transports_of(target)[0].name
        preflight = await run_preflight(target, [best], apps_leave=True)
        stored, specs = plan_scenarios(target, preflight, check, await time_a_submit(target))
        histories = await play_together(specs, scheduler)
        return Tried(stored, histories, trio.current_time() - began)

    return against(api, main, seed)
