"""proxy.json, which is also what the control URL answers with."""

from typing import Any, get_args

from chaoslab_reports.analysis.proxy import FiredFault, ProxyFindings
from chaoslab_reports.checker.missed import FetchOutcome

FORMAT = 1


def proxy_result(found: ProxyFindings) -> dict[str, Any]:
    run = found.run
    return {
        "format": FORMAT,
        "verdict": run.verdict,
        "scenario": run.start.scenario,
        "seed": run.start.seed,
        "protocols": {http: vars(use) for http, use in found.protocols.items()},
        "wall_s": round(found.history.end, 3),
        "metrics": {
            "requests": len(found.history.requests),
            "submits": found.submits,
            "jobs": len(found.jobs),
            "operations": len(run.operations),
            "exposed": found.exposed,
            "failed_jobs": found.failed,
            "stopped_jobs": found.stopped,
            "duplicate_jobs": found.confirmed,
            "suspected_duplicate_jobs": found.suspected,
            "submit_retries": found.submit_retries,
            "follow_retries": found.follow_retries,
            **{outcome: found.outcomes[outcome] for outcome in get_args(FetchOutcome)},
            "storming": found.storming,
            "storm_rate": found.during_faults.per_minute,
            "calm_rate": found.outside_faults.per_minute,
            "peak_rps": run.peak_rps,
        },
        "jobs": [
            {
                "id": job.record.id,
                "state": job.record.ended.state if job.record.ended else None,
                "id_reached_app": job.id_reached_app,
                **vars(job.fetch),
            }
            for job in found.jobs
        ],
        "faults": list(map(_fault, found.faults)),
        "skipped": found.skipped,
        "doubts": [doubt.reason for doubt in run.doubts],
        "limitations": run.limitations,
    }


def _fault(fault: FiredFault) -> dict[str, Any]:
    effect = fault.effect
    none = None if effect.exposed is None else 0
    return {
        "kind": fault.window.began.kind,
        "at": fault.window.began.at,
        "ended_at": fault.ended_at,
        "fired_by": fault.fired_by,
        "exposed": effect.exposed,
        "discarded": effect.answers_discarded or none,
        "discarded_submits": effect.submit_answers_discarded or none,
    }
