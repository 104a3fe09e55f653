"""All that follows from a history, and the verdict on it."""

from collections import Counter
from functools import cached_property
from typing import Any, Literal, get_args

from chaoslab_reports.proxy import load
from chaoslab_reports.proxy.history import History
from chaoslab_reports.proxy.operations import operations
from chaoslab_reports.proxy.results import Outcome, result_of
from chaoslab_reports.wording import counted

RESULT_FORMAT = 1
# These say that nothing was done. After any other answer, or none, a job may have been made.
_NOTHING_DONE = (307, 308, *range(400, 500), 503)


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
            each.reached_target and each.job is None and each.target_status not in _NOTHING_DONE
            for each in self.submits
        ):
            doubts.append(
                f"{counted(unexplained, 'submit')} reached the target and got an error or no job "
                "ID, and may have made jobs unseen"
            )
        doubts += [f"this fault's time never came: {fault}" for fault in history.unfired]
        return doubts + history.doubts

    @property
    def verdict(self) -> Literal["pass", "fail", "inconclusive"]:
        if self.confirmed or self.outcomes["never_fetched"]:
            return "fail"
        settled = self.outcomes["fetched"] == len(self.results)
        return "pass" if settled and not (self.suspected or self.doubts) else "inconclusive"

    def as_data(self) -> dict[str, Any]:
        history = self.history
        return {
            "format": RESULT_FORMAT,
            "scenario": history.scenario,
            "seed": history.seed,
            "wall_s": round(history.until, 3),
            "verdict": self.verdict,
            "metrics": {
                "requests": len(history.requests),
                "submits": len(self.submits),
                "jobs": len(history.jobs),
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
            "faults": [
                {"kind": f.kind, "at": f.at, "ended_at": f.ended_at, "fired_by": f.fired_by}
                for f in history.faults
            ],
            "skipped": history.skipped,
            "doubts": self.doubts,
        }
