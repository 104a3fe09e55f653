"""The worst case of some settings: one device, with a fault at the worst moment.

No packet is lost, and each backoff takes its longest delay, so no wait depends on the seed or is
flattered by luck. The person's messages do come at random, so costs are a mean over enough of them.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

import msgspec

from chaoslab.config.times import Range
from chaoslab.engines.sim.engine import simulate
from chaoslab.faults.record import Fault
from chaoslab.features.advise.settings import Settings, devices_on
from chaoslab.features.advise.sizing import calm_probe_devices, calm_probe_s
from chaoslab.features.advise.trials import (
    LOST_RESPONSE,
    Situation,
    added_wait,
    job_settings,
    scenario_of,
    situations,
)
from chaoslab.features.advise.workload import Workload
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.model import JobSettings, MessageSettings, Scenario
from chaoslab_clients.stacks import Stack
from chaoslab_reports.checker.run import Run, assess
from chaoslab_reports.history.index import HistoryIndex
from chaoslab_reports.stats.confidence import ratio

Probe = Literal["submit-drop", "late-drop", "handover", "background", "lost-response", "outage"]

SITUATION_OF: dict[Probe, Situation] = {
    "submit-drop": "nat-drop",
    "late-drop": "nat-drop",
    "handover": "handover",
    "background": "background",
    "lost-response": "lost-response",
    "outage": "outage",
}
_LEAST_RTT = 0.01  # a fault is aimed between two packets
_SETTLED_S = 70.0  # by then a stack has stopped any early keep-alives


class Reading(msgspec.Struct, frozen=True):
    """The worst that one probe did on one stack."""

    probe: Probe
    stack: str
    wait_s: float | None  # added to the job; None if the result was never shown
    harms: tuple[str, ...] = ()

    @property
    def wait(self) -> float:
        return math.inf if self.wait_s is None else self.wait_s


class CalmReading(msgspec.Struct, frozen=True):
    """The worst of the stacks with no fault. Costs are for one operation."""

    delay_s: float | None  # of the result, or of the median message; None if it was never shown
    progress_seen: float
    requests: float
    bytes: float
    radio_joules: float
    harms: tuple[str, ...] = ()


class Prober:
    """Probes settings on each stack that a workload may run on, and remembers what it found."""

    def __init__(self, workload: Workload, seed: int) -> None:
        self._workload, self._seed = workload, seed
        self._rtt = max(workload.link.rtt, _LEAST_RTT)
        self._known: dict[tuple[Settings, Probe], list[Reading]] = {}
        tried = situations(workload)
        self.probes = [
            probe
            for probe, situation in SITUATION_OF.items()
            if situation in tried and (workload.waits or probe != "late-drop")
        ]

    def read(self, settings: Settings, probes: Iterable[Probe] | None = None) -> list[Reading]:
        """The readings of some probes, or of all, where their faults happen."""
        wanted = [probe for probe in self.probes if probes is None or probe in probes]
        for probe in wanted:
            if (settings, probe) not in self._known:
                self._known[settings, probe] = list(self._readings(settings, probe))
        return [reading for probe in wanted for reading in self._known[settings, probe]]

    def calm(self, settings: Settings) -> CalmReading:
        workload, length = self._workload, calm_probe_s(self._workload)
        stacks = [workload.stacks_of(kind)[0] for kind in workload.mix]
        job = job_settings(workload, Range.exactly(length))
        count = calm_probe_devices(workload)
        alone = (self._scenario(settings, stack, job) for stack in stacks)
        runs = [
            self._play(replace(each, devices=replace(each.devices, count=count)))[0]
            for each in alone
        ]
        delays = [self._wait(run, length) for run in runs]
        if settings.record.polls and not settings.record.holds_submit:
            # A job that ends just after a poll waits a whole interval.
            delays.append(settings.strategy().poll_interval)
        delays += [run.metrics[f"{way}_p50_s"] or 0 for run in runs for way in ("send", "receive")]
        seen = (run.metrics["progress_seen"] for run in runs)

        def most(metric: str) -> float:
            return round(max(ratio(run.by_device[metric].values()) or 0 for run in runs), 1)

        return CalmReading(
            delay_s=_finite(max(delays)),
            progress_seen=round(min(1.0 if each is None else each for each in seen), 2),
            requests=most("requests"),
            bytes=most("bytes"),
            radio_joules=most("radio_joules"),
            harms=_harms(runs),
        )

    def _readings(self, settings: Settings, probe: Probe) -> Iterator[Reading]:
        workload = self._workload
        for kind in workload.mix:
            if all(rate.fault != SITUATION_OF[probe] for rate in workload.rates_of(kind)):
                continue
            for stack in workload.stacks_of(kind):
                jobs = self._jobs(settings, probe)
                runs = {job.duration.low: self._strike(settings, stack, probe, job) for job in jobs}
                wait = max(self._wait(run, length) for length, run in runs.items())
                yield Reading(probe, stack.name, _finite(wait), _harms(runs.values()))

    def _jobs(self, settings: Settings, probe: Probe) -> list[JobSettings]:
        """Jobs that speak just before they end, so that a watchdog has all its time still to go."""
        workload, subscribed = self._workload, 5 * self._rtt + 0.5
        if settings.record.holds_submit:  # the shortest job waits longest for the timeout
            return [JobSettings(Range.exactly(workload.job.low), progress_events=0)]
        if not workload.waits:  # how long the app is away decides which connections it still has
            return [JobSettings(Range.exactly(calm_probe_s(workload)), progress_events=0)]
        jobs = [JobSettings(Range.exactly(subscribed), progress_events=4)]
        if probe == "late-drop" and settings.heartbeat and workload.job.high > _SETTLED_S / 2:
            beats = math.ceil(min(workload.job.high, _SETTLED_S) / settings.heartbeat)
            length = beats * settings.heartbeat + subscribed
            jobs.append(JobSettings(Range.exactly(length), progress_events=0))
        return jobs

    def _strike(self, settings: Settings, stack: Stack, probe: Probe, job: JobSettings) -> Run:
        def play(fault: Fault) -> tuple[Run, HistoryIndex]:
            scenario = self._scenario(settings, stack, job, fault)
            network = replace(scenario.network, bandwidth=None)  # it would spoil the aim
            # The person's messages would find a dead connection sooner, but may not be there to.
            quiet = MessageSettings(every=scenario.messages.every and scenario.duration)
            return self._play(replace(scenario, network=network, messages=quiet))

        # A submit leaves after two round trips of handshakes, and arrives half of one later.
        in_flight = Range.exactly(2.25 * self._rtt)
        last_moment = Range.exactly(max(in_flight.low, 2.4 * self._rtt + job.duration.low))
        moment = last_moment if self._workload.waits else in_flight
        match probe:
            case "submit-drop":
                return play(Fault("nat-drop", in_flight))[0]
            case "late-drop":
                return play(Fault("nat-drop", moment))[0]
            case "handover":
                return play(Fault("handover", moment))[0]
            case "background":
                return play(Fault("suspend", moment, Range.exactly(self._workload.away)))[0]
            case "lost-response":
                return play(LOST_RESPONSE)[0]
        # The worst outage ends just after a try, once the backoff has reached its cap.
        lasts = 2 * settings.backoff_cap + settings.request_timeout + 30 * self._rtt
        _, history = play(Fault("outage", moment, Range.exactly(lasts)))
        last_try = max((r.at for r in history.requests if r.refused_with), default=lasts)
        return play(Fault("outage", moment, Range.exactly(last_try - moment.low + 0.01)))[0]

    def _scenario(
        self, settings: Settings, stack: Stack, job: JobSettings, *faults: Fault
    ) -> Scenario:
        scenario = scenario_of(self._workload, settings, job, *faults)
        return replace(
            scenario,
            strategies={"probed": settings.strategy(jitter="none")},
            devices=devices_on(stack),
            network=replace(scenario.network, rtt=self._rtt, loss=0.0),
        )

    def _play(self, scenario: Scenario) -> tuple[Run, HistoryIndex]:
        history = HistoryIndex(simulate(RunSpec(scenario, "probed", seed=self._seed)))
        return assess(history, by_kind=False), history

    @staticmethod
    def _wait(run: Run, job_s: float) -> float:
        return added_wait(run.operations[0], job_s, run.fault_windows)


def _finite(wait: float) -> float | None:
    return None if wait == math.inf else round(wait, 1)


def _harms(runs: Iterable[Run]) -> tuple[str, ...]:
    return tuple(sorted({harm for run in runs for each in run.operations for harm in each.harms}))
