"""Whether an operation's work ran once: by [executions], or else as far as job IDs can show it."""

import re
from dataclasses import replace

import trio

from chaoslab.features.check.client import Caller, Reply, sentence
from chaoslab.features.check.findings import Finding, blocked_by
from chaoslab.features.check.jobs import Jobs
from chaoslab.systems.target.session import TargetError

COUNT_LAG_S = 0.5  # work that was begun again just after the first ends just after it too

_ONCE = (
    "Start the work only in the request that made the job, never in one that found its key, and "
    "store the key and the job in one step. If that is so, see whether the queue redelivers."
)
_REDELIVERY = (
    "The client did not repeat, so the idempotency key is not the cause. Look for redelivery: a "
    "queue whose visibility timeout or lock is shorter than the job hands it out again. Or a proxy "
    "retries a slow submit on a second node. Have the worker claim the job before it works, keep "
    "keys in a store that all nodes share, and turn off the proxy's retries of a submit."
)
_SETTLE = (
    "A 5xx does not undo a job: a timeout in front of the handler answers while the handler goes "
    "on. Store the key and the job in one step, so that the retry finds the job."
)
_RESUBSCRIBED = (
    "Start the work when the job is submitted, never when someone subscribes: an app subscribes "
    "again whenever its stream drops. If that is so, see whether the queue redelivers."
)
_SUCCEED = "Use a `body` whose job succeeds."
_CORRECT = "Correct [executions] in the target file, or remove it."
_ADD = "Add an [executions] route to the target file, which counts how often the work really ran."


class Executions:
    """The judge of counts. It waits for an operation's jobs before it asks."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs, self._caller = jobs, jobs.caller
        self._unrepeated = 1  # how often the work ran for a submit that was not repeated

    async def count(self, operation: str) -> int | Finding:
        """The number of runs, or why it is not known."""
        jobs = self._caller.operations[operation].jobs
        watches = [self._jobs.watches[job] for job in jobs if job in self._jobs.watches]
        for watch in watches:
            await watch.over.wait()
            await trio.sleep_until(watch.over_at + COUNT_LAG_S)
        try:
            count = await self._caller.count_executions(operation)
        except TargetError as error:
            return _uncounted(sentence(error), _CORRECT)
        failed = any(watch.end == "failed" for watch in watches)
        if failed and count > len(jobs):
            reason = f"the job failed, so its {count} executions may be the server's own retries."
            return _uncounted(reason, _SUCCEED)
        if failed and not count:
            return _uncounted("the job failed, and the route counted 0.", _SUCCEED)
        if count <= len(jobs) and not all(watch.has_ended for watch in watches):
            return _uncounted("the job did not end.", "")
        return count or _uncounted("the route counted 0 for a job that had ended.", _CORRECT)

    async def probe_once(
        self, first: Reply, lone: Reply, *, dropped: bool, keys_hold: bool
    ) -> dict[str, Finding]:
        """work-once, and events-drop if the work ran twice only where the stream was `dropped`.

        It comes before `confirm`, which then does not blame a key for the same.
        """
        count, known = await self.count(lone.operation), self._caller.operations[first.operation]
        # The first job ended a job's time ago, so a second run that began late shows by now.
        earlier = await self.count(first.operation)
        ran_again = isinstance(earlier, int) and earlier > len(known.jobs) + len(known.errors)
        if count == 1 and ran_again:
            await trio.sleep(self._jobs.first.took)  # to tell whether its repeats were the cause
            count = await self.count(lone.operation)
        if count == 1 and ran_again and not keys_hold and len(known.jobs) > 1:
            summary = f"The work of {len(known.jobs)} jobs ran {earlier} times."
            line = self._line(first.operation, earlier)
            return {"work-once": Finding("fail", summary, [line], _REDELIVERY)}
        finding = count if isinstance(count, Finding) else self._judge_once(lone, count)
        if finding.verdict != "fail":
            return {"work-once": finding}
        if dropped and earlier == len(known.jobs):
            summary = (
                f"The work ran {count} times for a job whose subscriber left and came back, and "
                "once for a job that kept its own."
            )
            return {
                "work-once": Finding("pass", "A job that kept its subscriber ran once."),
                "events-drop": Finding("fail", summary, finding.exchange, _RESUBSCRIBED),
            }
        assert isinstance(count, int)
        self._unrepeated = count - len(self._caller.operations[lone.operation].errors)
        return {"work-once": finding}

    def _judge_once(self, reply: Reply, count: int) -> Finding:
        if count == 1:
            return Finding("pass", "A job that was submitted once ran once.")
        errors = self._caller.operations[reply.operation].errors
        exchange = [*errors, self._caller.submit_line(reply, "never repeated")]
        exchange.append(self._line(reply.operation, count))
        if count <= 1 + len(errors):
            summary = "Its submit had to be retried, which may be why the work ran more than once."
            return Finding("warn", summary, exchange)
        summary = f"The work ran {count} times with no repeat from the client."
        return Finding("fail", summary, exchange, _REDELIVERY)

    async def confirm(
        self, finding: Finding, operation: str, count: int | Finding | None = None, fix: str = _ONCE
    ) -> Finding:
        """A probe's finding, once the work behind it has been counted. `count` is a known one."""
        known = self._caller.operations[operation]
        if finding.verdict == "fail" or not (finding.was_tried and known.jobs):
            return finding
        doubted = finding.verdict == "unknown"  # proven harm still outranks that
        if not self._caller.target.executions:
            return finding if doubted else _doubt_of_ids(self._caller, operation) or finding
        count = count or await self.count(operation)
        if isinstance(count, Finding):
            return finding if doubted else count
        # More than one job only where another probe made it, and has failed for that.
        if count <= len(known.jobs):
            once = " The work ran once." * (count == 1)
            return replace(finding, summary=finding.summary.removesuffix(once) + once)
        if count <= len(known.jobs) * self._unrepeated:
            return blocked_by("work-once", "the work runs again even with no repeat")
        summary = f"{finding.summary} But the work ran {count} times."
        exchange = [*(each.line for each in known.unseen[:3]), self._line(operation, count)]
        return Finding("fail", summary, exchange, _SETTLE if known.errors else fix)

    def _line(self, operation: str, count: object) -> str:
        return f"{self._caller.request_line(self._caller.api.executions(operation))} -> {count}"


def _uncounted(reason: str, fix: str) -> Finding:
    summary = f"There was one job ID, but its executions could not be counted: {reason}"
    return Finding("unknown", summary, fix=fix)


def _doubt_of_ids(caller: Caller, operation: str) -> Finding | None:
    """Why one job ID does not show that there was one job."""
    known, submit = caller.operations[operation], caller.submission(operation)
    if any(caller.api.is_echo(job, submit) for job in known.jobs.values()):
        summary = (
            "Cannot tell: the job's ID comes from the key or the operation that was sent, so it "
            "would be the same if the work ran again."
        )
        return Finding("unknown", summary, fix=_ADD)
    for unseen in sorted(known.unseen, key=lambda each: each.doubt == "warn"):
        if not leaves_no_room(caller.first_seen, unseen.at):
            what = "the abandoned submit" if unseen.abandoned else "a submit that got an error"
            summary = f"Cannot tell: {what} may have made a job of which nobody was told."
            if unseen.doubt == "warn":
                summary = (
                    "The retry of an abandoned submit gave a job. Whether that submit had made "
                    "another was not seen; a sound API often looks like this."
                )
            return Finding(unseen.doubt, summary, [each.line for each in known.unseen[:3]], _ADD)
    return None


def leaves_no_room(first_seen: dict[str, float], at: float) -> bool:
    """Whether the IDs are a counter, and all its values from before that time on were seen."""
    forms, before, after = set(), list[int](), list[int]()
    for job, seen_at in first_seen.items():
        if not (parts := re.fullmatch(r"(.*?)(\d{1,18})(\D*)", job.partition("?")[0])):
            return False
        forms.add((parts[1], parts[3]))
        (before if seen_at < at else after).append(int(parts[2]))
    if len(forms) > 1 or not before or not after or min(after) < max(before):
        return False
    # From the first, since a job that was made before that time may have been seen only later.
    return max(after) - min(before) + 1 == len({*before, *after})
