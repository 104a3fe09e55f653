"""What a run against a target cannot know, and what it may not store."""

from msgspec.structs import replace

from chaoslab.target.model import Target
from chaoslab.target.redactor import Redactor
from chaoslab_reports.checker.causes import UNOBSERVED
from chaoslab_reports.history import events as h


def blind_spots(target: Target) -> tuple[tuple[str, str], ...]:
    """Assumptions for the report."""
    counted = "the job IDs that the gateway saw for each operation, lost responses included"
    return (
        ("Target", f"{target.argument}; it decides how long jobs take, and which fail"),
        (
            "Duplicates",
            f"{counted}, or its count of executions if that is higher"
            if target.executions
            else f"{counted}; {UNOBSERVED}",
        ),
        (
            "Not known",
            "when progress was made, so there is no progress_seen; nor exactly when jobs ended",
        ),
    )


def redacted(event: h.Event, redact: Redactor) -> h.Event:
    """These are the only parts of a history that come from the target or its file."""
    if isinstance(event, h.RequestSeen):
        return replace(event, path=redact.excerpt(event.path))
    if isinstance(event, h.SubmitAnswered) and event.problem:
        return replace(event, problem=redact.excerpt(event.problem))
    job = getattr(event, "job", None)
    return replace(event, job=redact.job_name(job)) if job else event
