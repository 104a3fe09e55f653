"""Jobs arrive steadily, and the worker is killed. The lab's own measures judge the history."""

import json
import time
from collections import Counter
from dataclasses import dataclass

import trio

from chaoslab.systems.reference.server import step_event
from chaoslab_reports.checker.run import Run, assess
from chaoslab_reports.history import events as h

from .stack import CUT_OFF, GIVE_UP_S, Stack

JOBS = 60
ARRIVAL_GAP_S = 0.1
JOB_S = 3
REFUSE_EVERY = 3
# One for each round. Compensations are under way by then. The last is after every arrival, which
# leaves whatever request the worker had open at its back end unanswered.
KILLS_AT_S = (4.55, 4.55, 6.25)


@dataclass(frozen=True)
class Crash:
    run: Run
    lost: int  # accepted, and never ended
    misjudged: int  # ended otherwise than the job's body asked
    went_back: int  # repeats of any step but the one that its job had last begun at the kill
    owed: int  # compensations
    turned_away: int  # submits that found no server at first

    @property
    def repeated(self) -> int:
        return int(self.run.metrics["steps_repeated"] or 0)

    @property
    def missed(self) -> int:
        return int(self.run.metrics["compensations_missed"] or 0)

    @property
    def takeover_s(self) -> float | None:
        return self.run.metrics["takeover_s"]

    @property
    def harmed(self) -> int:
        return self.lost + self.misjudged + self.missed

    @property
    def cut(self) -> int:
        """Attempts that had taken effect when they were cut short."""
        return sum(cut.attempt.effect for each in self.run.operations for cut in each.work.cuts)


async def crash_trial(stack: Stack, steps: int, name: str, kill_at: float = KILLS_AT_S[0]) -> Crash:
    began = time.time()
    events: list[h.Event] = []
    ends: dict[str, bool | None] = {}  # whether each job ended as asked
    turned_away: set[str] = set()

    def now() -> float:
        return time.time() - began

    async def operate(number: int) -> None:
        await trio.sleep(number * ARRIVAL_GAP_S)
        operation, refused, tapped_at = f"{name}-{number}", number % REFUSE_EVERY == 0, now()
        body = {"duration": JOB_S, "progressEvents": 0, "multiStep": steps > 1, "fail": refused}
        while True:
            try:
                job = (await stack.ask("/jobs", body, operation))["jobId"]
                break
            except CUT_OFF:
                turned_away.add(operation)
                await trio.sleep(0.2)
        events.extend([h.Tapped(tapped_at, 0, operation), h.JobCreated(tapped_at, operation, job)])
        ends[job] = None
        with trio.move_on_after(GIVE_UP_S):
            state = await _end_of(stack, job)
            ends[job] = state == ("failed" if refused else "completed")
            events.extend([h.JobEnded(now(), job, state), h.EndShown(now(), operation, state, job)])

    async with trio.open_nursery() as nursery:
        for number in range(JOBS):
            nursery.start_soon(operate, number)
        await trio.sleep(kill_at)
        await stack.kill_worker()
        killed_at = now()
        events.append(
            h.FaultBegan(killed_at, 0, "worker-crash", None, "kill -9", True, kills_worker=True)
        )
        await stack.replace_worker()
        events.append(h.FaultEnded(now(), 0, None))

    events += [
        step_event(entry.at - began, entry.job, entry.step, entry.what, entry.undoes)
        for entry in stack.ledger.entries()
        if entry.job in ends
    ]
    start = h.RunStarted(
        *(0, h.FORMAT, name, "default", "live", 0, now(), GIVE_UP_S, ("web",)),
        faults=("worker-crash",),
        backend=stack.backend,
        steps=steps,
    )
    run = assess([start, *sorted(events, key=lambda event: event.at), h.RunEnded(now())])
    # The signal takes a moment to land, and no new worker comes within a second.
    latest = {
        e.job: e.step for e in events if isinstance(e, h.StepBegan) and e.at < killed_at + 0.5
    }
    repeats = Counter((r.job, r.step) for each in run.operations for r in each.work.repeats)
    went_back = sum(count - (latest.get(job) == step) for (job, step), count in repeats.items())
    outcomes = list(ends.values())
    owed = (steps - 1) * len(range(0, JOBS, REFUSE_EVERY))
    return Crash(
        run, outcomes.count(None), outcomes.count(False), went_back, owed, len(turned_away)
    )


async def _end_of(stack: Stack, job: str) -> h.EndState:
    after = 0
    while True:
        try:
            answer = await stack.call(f"/jobs/{job}/poll?after={after}")
        except CUT_OFF:
            answer = None
        if answer is None or answer.status != 200:
            await trio.sleep(0.5)
            continue
        for event in json.loads(answer.body)["events"]:
            after = event["eventId"]
            if event["status"] in ("completed", "failed"):
                return "completed" if event["status"] == "completed" else "failed"
