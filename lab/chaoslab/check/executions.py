"""One job ID does not prove that the work ran once. An [executions] route does."""

from dataclasses import replace

from chaoslab.check.caller import Caller, sentence
from chaoslab.check.finding import Finding
from chaoslab.check.watch import Watch
from chaoslab.target.session import TargetError

_ONCE = "Start the work only in the request that made the job, never in one that found its key."
_CORRECT = "Correct [executions] in the target file, or remove it."


async def with_count(caller: Caller, finding: Finding, operation: str, watch: Watch) -> Finding:
    """`watch` is over, and was of the operation's job."""
    if finding.verdict not in ("pass", "warn"):
        return finding

    def unknown(reason: str, fix: str) -> Finding:
        summary = f"There was one job ID, but its executions could not be counted: {reason}"
        return Finding("unknown", summary, fix=fix)

    if not watch.has_ended:
        return unknown("the job did not end.", "")
    try:
        count = await caller.count_executions(operation)
    except TargetError as error:
        return unknown(sentence(error), _CORRECT)
    if count == 0:
        return unknown("the route counted 0 for a job that had ended.", _CORRECT)
    # More than one only where key-mismatch made a job, which is its own failure.
    if count <= len(caller.jobs[operation]):
        return replace(finding, summary=f"{finding.summary} The work ran once.")
    if watch.end == "failed":
        reason = f"the job failed, so its {count} executions may be the server's own retries."
        return unknown(reason, "Use a `body` whose job succeeds.")
    asked = caller.request_line(caller.api.executions(operation))
    summary = f"{finding.summary} But the work ran {count} times."
    return Finding("fail", summary, [f"{asked} -> {count}"], _ONCE)
