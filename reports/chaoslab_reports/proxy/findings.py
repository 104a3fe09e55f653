"""All that follows from a history, and the verdict on it."""

from collections import Counter
from functools import cached_property
from typing import Any, Literal, get_args

from chaoslab_reports.checker.causes import UNCOUNTED
from chaoslab_reports.history.events import EndState
from chaoslab_reports.history.index import NOTHING_DONE
from chaoslab_reports.proxy import load
from chaoslab_reports.proxy.exposure import Exposure, exposures
from chaoslab_reports.proxy.history import History, Job
from chaoslab_reports.proxy.operations import Operation, operations
from chaoslab_reports.proxy.results import Outcome, result_of
from chaoslab_reports.wording import counted

RESULT_FORMAT = 1


class Findings:
    def __init__(self, history: History) -> None:
        self.history = history
        self.operations = operations(history)
        self.submits = [submit for each in self.operations for submit in each.submits]
        self.results = [result_of(job, history) for job in history.jobs]
        self.outcomes = Counter(result.outcome for result in self.results)
        told = {submit.job for submit in self.submits if submit.accepted_at is not None}
        self.orphans = {job for job in range(len(history.jobs)) if job not in told}
        self.confirmed = sum(each.confirmed for each in self.operations)
        self.suspected = sum(each.suspected for each in self.operations)
        self.submit_retries = len(self.submits) - len(self.operations)
        self.follow_retries = load.follow_retries(history)
        self.during_faults, self.outside_faults = load.rates(history)
        self.peak_rps = max(load.per_second(history).values(), default=0)
        self.exposures = exposures(history, self.operations)
        self.failed = [index for index, job in enumerate(history.jobs) if _state(job) == "failed"]
        self.stopped, self.maybe_stopped = self._stopped_by_faults()

    @property
    def exposed(self) -> int | None:
        """Operations that a fault had its effect on: all, where there was no fault."""
        if not all(each.recorded for each in self.exposures):
            return None
        if not (self.exposures or self.history.unfired or self.history.skipped):
            return len(self.operations)
        return len(set().union(*(each.operations for each in self.exposures)))

    def _stopped_by_faults(self) -> tuple[list[int], list[int]]:
        """The jobs that met a fault and then failed or never ended: for certain, and in doubt.

        It is certain where equal submits that met no fault made jobs that all succeeded.
        """
        stopped: dict[int, int | None] = {}
        controls: dict[int | None, set[bool]] = {}
        for number, operation in enumerate(self.operations):
            met = [each.fault.at for each in self.exposures if number in each.operations]
            body = operation.submits[0].body
            for index in operation.jobs:
                job = self.history.jobs[index]
                state = _state(job)
                broke = state == "failed" or (state is None and job.overdue)
                if not any(job.ended_at is None or at <= job.ended_at for at in met):
                    controls.setdefault(body, set()).update([broke] if state or broke else [])
                elif broke:
                    stopped[index] = body
        certain = [index for index, body in stopped.items() if controls.get(body) == {False}]
        return certain, [index for index in stopped if index not in certain]

    @cached_property
    def doubts(self) -> list[str]:
        """Why the counts may be too low, or may say nothing of the faults."""
        history, doubts = self.history, []
        if not history.requests:
            doubts.append("no request came: point the app at the proxy's address")
        elif not self.submits:
            doubts.append("no request matched the `method` and `path` of the target's [submit]")
        elif not history.jobs:
            doubts.append("no submit was answered with a job ID")
        if unexplained := sum(
            each.reached_target and each.job is None and each.target_status not in NOTHING_DONE
            for each in self.submits
        ):
            doubts.append(
                f"{counted(unexplained, 'submit')} reached the target and got an error or no job "
                "ID, and may have made jobs unseen"
            )
        elif history.jobs and (dropped := sum(map(_has_no_answer, self.operations))):
            doubts.append(
                f"{counted(dropped, 'operation')} got neither a job nor a refusal, and the proxy "
                "cannot see whether the app told the person"
            )
        answers = Counter(submit.job for submit in self.submits)
        if echoed := sum(job.echoed and answers[i] > 1 for i, job in enumerate(history.jobs)):
            doubts.append(
                f"the ID of {counted(echoed, 'job')} comes from what the app sent, so a repeated "
                "submit gets the same ID even if the work runs again"
            )
        if self.maybe_stopped:
            doubts.append(
                f"{counted(len(self.maybe_stopped), 'job')} failed or never ended after a fault, "
                "which may be the cause; to tell, first let an equal job succeed without faults"
            )
        doubts += [_without_effect(each) for each in self.exposures if not each.operations]
        doubts += [
            f"skipped {fault}: only a person can do that, and the proxy cannot see it done"
            for fault in history.skipped
        ]
        doubts += [f"this fault's time never came: {fault}" for fault in history.unfired]
        return doubts + history.doubts

    @property
    def verdict(self) -> Literal["pass", "fail", "inconclusive"]:
        if (
            self.confirmed
            or self.stopped
            or self.outcomes["never_fetched"]
            or self.outcomes["late"]
        ):
            return "fail"
        settled = self.outcomes["fetched"] == len(self.results)
        return "pass" if settled and not (self.suspected or self.doubts) else "inconclusive"

    def as_data(self) -> dict[str, Any]:
        history = self.history
        return {
            "format": RESULT_FORMAT,
            "verdict": self.verdict,
            "scenario": history.scenario,
            "seed": history.seed,
            "wall_s": round(history.until, 3),
            "metrics": {
                "requests": len(history.requests),
                "submits": len(self.submits),
                "jobs": len(history.jobs),
                "operations": len(self.operations),
                "exposed": self.exposed,
                "failed_jobs": len(self.failed),
                "stopped_jobs": len(self.stopped),
                "duplicate_jobs": self.confirmed,
                "suspected_duplicate_jobs": self.suspected,
                "submit_retries": self.submit_retries,
                "follow_retries": self.follow_retries,
                **{outcome: self.outcomes[outcome] for outcome in get_args(Outcome)},
                "storm_rate": self.during_faults.per_minute,
                "calm_rate": self.outside_faults.per_minute,
                "peak_rps": self.peak_rps,
            },
            "jobs": [
                {
                    "id": job.name,
                    "state": job.state,
                    "id_reached_app": index not in self.orphans,
                    **vars(self.results[index]),
                }
                for index, job in enumerate(history.jobs)
            ],
            "faults": [_fault_data(each) for each in self.exposures],
            "skipped": history.skipped,
            "doubts": self.doubts,
            "limitations": [UNCOUNTED],
        }


def _state(job: Job) -> EndState | None:
    """By its status route, or else as the app was told."""
    return job.state or next((fetch.state for fetch in job.fetches), None)


def _has_no_answer(operation: Operation) -> bool:
    """Neither a job nor the target's own refusal."""
    last = operation.submits[-1]
    return not operation.jobs and not (last.status and last.status == last.target_status)


def _without_effect(exposure: Exposure) -> str:
    fault = exposure.fault
    why = {
        "lost-response": "it discarded no answer about a job",
        "network": "no request about a job crossed the link while it lasted",
    }.get(fault.kind, "the app was waiting for no job then")
    return f"{fault.kind} at {fault.at:.1f} s had no effect: {why}"


def _fault_data(exposure: Exposure) -> dict[str, Any]:
    fault = exposure.fault
    effects = {
        "exposed": len(exposure.operations),
        "discarded": len(exposure.discarded),
        "discarded_submits": sum(each.route == "submit" for each in exposure.discarded),
    }
    return {
        "kind": fault.kind,
        "at": fault.at,
        "ended_at": fault.ended_at,
        "fired_by": fault.fired_by,
        **(effects if exposure.recorded else dict.fromkeys(effects)),
    }
