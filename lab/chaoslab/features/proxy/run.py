"""One run of a real app: the usual wiring, with faults on demand and a verdict at any time."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from operator import attrgetter

import msgspec
import trio

from chaoslab.config.times import write_time
from chaoslab.engines.fault_scheduler import ScheduledFault
from chaoslab.engines.live.lag import DEVICE_TURNS, let_lag_be_noted
from chaoslab.engines.wiring import Wiring
from chaoslab.faults.record import Fault
from chaoslab.features.proxy.device import RealApp
from chaoslab.features.proxy.system import LineKind, ProxiedTarget
from chaoslab.features.proxy.tls import Certificate
from chaoslab.plan.plan import random_stream, time_fault
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.ordering import Moment
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.timers import run_scheduler
from chaoslab.scenario.describe import assumptions, describe_fault, preset_limits
from chaoslab.scenario.model import Scenario
from chaoslab.target_file.model import Target
from chaoslab_reports.analysis.proxy import ProxyFindings
from chaoslab_reports.history import events as h
from chaoslab_reports.render.reports.proxy import duplicates

_LOOK_EVERY_S = 0.25
_OF_FAULTS = {h.FaultBegan, h.FaultEnded, h.Exposed, h.AnswerDiscarded, h.Disrupted}


class ProxyRun:
    """A run that lasts until it is stopped. `show` gets a timed line for all that happens."""

    def __init__(
        self,
        scenario: Scenario,
        target: Target,
        seed: int,
        show: Callable[[float, LineKind, str], None],
    ) -> None:
        began = time.monotonic()
        self.recorder = recorder = Recorder(lambda: time.monotonic() - began)
        self._show = show
        self._scenario = replace(scenario, devices=replace(scenario.devices, count=1))
        spec, scheduler = RunSpec(self._scenario, "", "live", seed, target), Scheduler(recorder.now)
        self._wiring = Wiring(spec, scheduler, recorder)
        self._stack = scenario.devices.stack_of(self._wiring.plan.devices[0].kind)
        self._guesses_stack = scenario.devices.kind == "mixed"
        self.faults = self._wiring.faults
        self.faults.listener = self._tell_of_fault
        self.system = ProxiedTarget(target, scenario.proxy, scheduler, recorder, self.say)
        self._random = random_stream(seed, "control")
        self._fired = [(f, h.BY_HAND if f.type.by_hand else "scenario") for f in scenario.faults]
        self._began: dict[int, ScheduledFault] = {}
        self._until: float | None = None
        self._jobs_compared = 1
        self._told: set[str] = set()  # jobs whose results need no more watching

    @property
    def in_force(self) -> list[ScheduledFault]:
        """The faults that the proxy can heal."""
        return [each for each in self.faults.in_force if not each.planned.fault.type.by_hand]

    def say(self, kind: LineKind, text: str) -> None:
        self._show(self.recorder.now(), kind, self.system.anonymiser.without_keys(text))

    async def start(
        self,
        nursery: trio.Nursery,
        listeners: list[trio.SocketListener],
        certificate: Certificate | None = None,
    ) -> None:
        wiring, self._nursery = self._wiring, nursery
        nursery.start_soon(run_scheduler, wiring.scheduler)
        await wiring.start_system(self.system, nursery)
        route, agent = wiring.route(0), self._stack.user_agent * self._guesses_stack
        self.app = RealApp(route, self.system, self.faults, listeners, certificate, agent)
        wiring.devices.append(self.app)
        wiring.begin(nursery, since=self.app.next_time("request"))
        nursery.start_soon(self._watch_for_harm)

    def fire(self, fault: Fault, fired_by: str) -> ScheduledFault:
        """Adds a fault, timed from now or from the next time that its `after` comes."""
        planned = time_fault(len(self._fired), fault, self._random)
        self._fired.append((fault, fired_by))
        since = self.app.next_time(fault.after) if fault.after else Moment(self.recorder)
        if not fault.after:
            since.set()
        victim = self.system if fault.type.hits.is_shared else self.app
        return self.faults.add(self._nursery, planned, victim, since)

    async def stop(self) -> None:
        """Drops the app and puts the last questions. The caller then cancels the nursery."""
        self.app.serving.cancel()
        self._until = self.recorder.now()  # what those questions take is no part of the app's time
        await self.system.ask_once_more(self.app.submits_on_their_way)
        await self._tell_of_harm()
        await let_lag_be_noted(DEVICE_TURNS)
        self._wiring.end()

    def history(self) -> list[h.Event]:
        """The whole history as it is stored, as if the run ended now."""
        return list(self.system.anonymiser.for_storing(self._snapshot()))

    async def findings(self) -> ProxyFindings:
        """The result so far. A thread judges it, since that would delay the app in a long run."""
        await let_lag_be_noted(DEVICE_TURNS)
        return await trio.to_thread.run_sync(ProxyFindings, self._snapshot())

    def _snapshot(self) -> Iterator[h.Event]:
        """The history as of now. It is only copied here: whoever reads it does the sorting."""
        until = self.recorder.now() if self._until is None else self._until
        first, recorded = self._first_event(until), self.recorder.events.copy()
        if not self.recorder.stopped:
            recorded += self.system.latest()
            recorded += self.app.latest() if self._wiring.devices else ()  # if it has started

        def in_order() -> Iterator[h.Event]:
            events = [
                self._dated(event) if type(event) is h.FaultBegan else event
                for event in recorded
                if not (type(event) in _OF_FAULTS and event.at > until)
            ]
            yield first
            yield from sorted(events, key=attrgetter("at"))
            yield h.RunEnded(until)

        return in_order()

    def _dated(self, began: h.FaultBegan) -> h.FaultBegan:
        """Dates a fault as the request that set it off, which waited for it."""
        fault = self._began[began.fault]
        on_demand = began.fault >= len(self._scenario.faults) and not fault.planned.fault.after
        if fault.since and not (fault.planned.at or on_demand):
            return msgspec.structs.replace(began, at=fault.since.at)
        return began

    def _first_event(self, until: float) -> h.RunStarted:
        scenario, target, given = self._scenario, self.system.target, assumptions(self._scenario)
        injected = {n for n, f in self._began.items() if f.began and f.began.at <= until}
        return h.RunStarted(
            0.0,
            format=h.FORMAT,
            scenario=scenario.name,
            strategy="",
            engine="proxy",
            seed=self._wiring.spec.seed,
            duration=until,
            patience=scenario.patience,
            patience_after_faults=scenario.patience_after_faults,
            devices=(self._wiring.plan.devices[0].kind,),
            # One that was injected has its true times in the history.
            faults=tuple(
                _name(fault) if number in injected and by != h.BY_HAND else describe_fault(fault)
                for number, (fault, by) in enumerate(self._fired)
            ),
            fault_traits={fault.kind: fault.type.traits for fault, _ in self._fired},
            attributes_refusals=True,
            fired_by=tuple(by for _, by in self._fired),
            on_target=True,
            real_app=True,
            harmless_repeats=target.submit.harmless_repeats,
            protocols=tuple(sorted(self.app.protocols if self._wiring.devices else ())),
            asked_protocol=scenario.asked_http,
            assumptions=(
                ("Target", target.redact(target.argument)),
                ("Device", f"all that connects is one device, with {self._keep_alives()}"),
                *(given["network"], given["gateway"], given["patience"]),
                *preset_limits(scenario),
                *dict.fromkeys(
                    fault.type.assumption
                    for fault, by in self._fired
                    if fault.type.assumption and by != h.BY_HAND
                ),
            ),
        )

    def _keep_alives(self) -> str:
        if not self._stack.keep_alive:
            return "no TCP keep-alives"
        only = ", where its User-Agent says so" * self._guesses_stack
        return f"the TCP keep-alives of {self._stack.words}{only}"

    def _tell_of_fault(self, scheduled: ScheduledFault) -> None:
        planned, fault = scheduled.planned, scheduled.planned.fault
        self._began[planned.index] = scheduled
        long = f" for {write_time(planned.lasts)}" if fault.lasts and planned.lasts else ""
        if fault.type.by_hand:
            if not scheduled.over.is_set():
                task = fault.type.by_hand + f",{long}" * bool(long)
                self.say("fault", f"your turn ({fault.kind}): {task}")
        elif scheduled.over.is_set():
            idle = fault.type.traits.discards_answers and not scheduled.exposure.discarded
            self.say(
                "fault", f"{fault.kind} is over" + "; it discarded no answer about a job" * idle
            )
        else:
            if fault.type.takes_for and not long:
                long = f" until {fault.options.until() or 'it is healed'}"
            self.say("fault", f"{_name(fault)}{long} ({self._fired[planned.index][1]})")

    async def _watch_for_harm(self) -> None:
        while True:
            began = trio.current_time()
            await self._tell_of_harm()
            # However long the history grows, judging it takes a small share of the time.
            await trio.sleep(max(_LOOK_EVERY_S, 10 * (trio.current_time() - began)))

    async def _tell_of_harm(self) -> None:
        """Asks the checker whenever there is a new job, or a result has been long in coming."""
        jobs, patience = list(self.system.jobs.values()), self._scenario.patience
        slow = {job.name for job in jobs if job.waited >= patience} - self._told
        new = {job.name for job in jobs[self._jobs_compared :]}
        self._jobs_compared += len(new)
        if not (new or slow):
            return
        with trio.CancelScope(shield=True):  # or the line could be lost as the run stops
            found = await self.findings()
        for operation in found.run.operations:
            if any(job in new for job, _ in operation.fetches[1:]):
                tries = found.history.operations[operation.id].tries
                self.say("harm", f"duplicate. {duplicates(operation, tries)}")
        for job in found.jobs:
            name = job.record.id
            if name in slow - self._told and job.fetch.outcome != "not_fetched_yet":
                self._told.add(name)
                if job.fetch.missed:
                    self.say("harm", f"job {name} was not fetched in time: {job.fetch.reason}")


def _name(fault: Fault) -> str:
    return ", ".join([fault.kind, *fault.options.details()])
