"""Small histories, written an event at a time."""

from typing import Any, Self

from chaoslab_reports.checker.run import Run, assess
from chaoslab_reports.history import events as h
from chaoslab_reports.history.events import Expectation

REMEDY = (Expectation("shown", "==", "all"), Expectation("duplicate_jobs", "==", 0))
CONTROL = (Expectation("missed_terminal", ">", 0),)
UNDOES = {"release": "reserve", "refund": "charge", "recall": "ship"}


class History:
    def __init__(self, *events: h.Event, end: float = 300, **start: Any) -> None:
        self._events = list(events)
        self._end = end
        self._start = start
        self._devices = 0

    def add(self, *events: h.Event) -> Self:
        self._events += events
        return self

    def operations(
        self,
        count: int = 1,
        *,
        tap: float = 0,
        done: float | None = 10,
        shown: float | None = 11,
        jobs: int = 1,
        state: h.EndState = "completed",
        screen: Any = None,
        progress_delay: float | None = None,
    ) -> Self:
        """Each on a device of its own: device 3 has operation d3-1 and job j3."""
        for device in range(self._devices, self._devices + count):
            operation, job = f"d{device}-1", f"j{device}"
            self.add(h.Tapped(tap, device, operation), h.RequestSeen(tap, device, "POST", "/jobs"))
            self.add(h.Traffic(self._end, device, 5000))
            for name in [job, *(f"{job}-{copy}" for copy in range(1, jobs))][:jobs]:
                self.add(h.JobCreated(tap, operation, name))
                if done is not None:
                    self.add(h.JobEnded(done, name, state))
            if jobs:
                self.add(h.Accepted(tap, operation, job))
            if progress_delay is not None:
                self.add(h.JobProgressed(tap + 1, job, 0.5))
                self.add(h.ProgressShown(tap + 1 + progress_delay, operation, job, 0.5))
            if shown is not None:
                named = job if jobs and screen != "error" else None
                self.add(h.EndShown(shown, operation, screen or state, named))
        self._devices += count
        return self

    def fault(
        self,
        kind: str,
        at: float,
        until: float | None = None,
        device: int | None = None,
        **flags: bool,
    ) -> Self:
        index = len(self._start.get("faults", ()))
        self._start["faults"] = (*self._start.get("faults", ()), f"{kind} at {at:g} s")
        self.add(h.FaultBegan(at, index, kind, device, "the link", until is not None, **flags))
        if until is not None and until <= self._end:
            self.add(h.FaultEnded(until, index, device))
        return self

    def step(
        self, name: str, at: float, *, job: str = "j0", effect: bool = True, ends: bool = True
    ) -> Self:
        """One attempt, which takes half a second if the worker sees it out."""
        self.add(h.StepBegan(at, job, name, effect, UNDOES.get(name)))
        return self.add(h.StepEnded(at + 0.5, job, name)) if ends else self

    def crash(self, at: float, down: float = 2) -> Self:
        return self.fault("worker-crash", at, at + down, kills_worker=True)

    def events(self) -> list[h.Event]:
        start = {
            "format": h.FORMAT,
            "scenario": "tunnel",
            "strategy": "careful",
            "engine": "sim",
            "seed": 1,
            "duration": self._end,
            "patience": 60,
            "devices": ("mobile",) * max(1, self._devices),
            **self._start,
        }
        ordered = sorted(self._events, key=lambda event: event.at)
        return [h.RunStarted(0, **start), *ordered, h.RunEnded(self._end)]

    def run(self) -> Run:
        events = self.events()
        start = events[0]
        replay = f"chaoslab run {start.scenario} --strategy {start.strategy} --seed {start.seed}"
        return assess(events, wall_s=0.25, replay=replay)
