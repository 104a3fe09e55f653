"""submit-accepted, submit-errors and work-once, and what the key probes share about submits."""

import re
from collections.abc import Sequence
from dataclasses import replace

import trio

from chaoslab.features.check.client import ProbeClient, SubmitAnswer
from chaoslab.features.check.jobs import ProbeJobs, StoredError
from chaoslab.features.check.results import (
    ProbeResult,
    combined,
    failed,
    not_tried,
    passed,
    unknown,
    warned,
)
from chaoslab.systems.target.session import TargetError
from chaoslab.target_file.template import slots
from chaoslab_clients.http.messages import Request

_HELD_S = 1.0
_SLOW_S = 2.0
ANSWER_FIRST = (
    "Store the job, answer with its ID at once, and do the work afterwards. The longer a submit "
    "is held open, the likelier it is that its answer is lost."
)
_RELEASE = (
    "Store only an answer that settles the matter. After a 5xx or a 429 that made no job, release "
    "the key, so that a retry does the work."
)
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
USE_SUCCEEDING_BODY = "Use a `body` whose job succeeds."
_CORRECT = "Correct [executions] in the target file, or remove it."
ADD_EXECUTIONS = "Add [executions] to the target file, which counts how often the work ran."

Count = int | ProbeResult  # how often some work ran, or why that is not known


class ExecutionCounter:
    """Tells whether an operation's work ran once: by [executions], or as far as job IDs show it."""

    def __init__(self, jobs: ProbeJobs) -> None:
        self.jobs, self._client = jobs, jobs.client
        self._unrepeated = 1  # how often the work ran for a submit that was not repeated
        self._may_be_queued = False

    async def drain_queue(self) -> None:
        """Sees one more job out, which is behind any work that a repeat has queued again."""
        try:
            last = self.jobs.track_answer(await self.jobs.new_job("last"))
        except TargetError:
            self._may_be_queued = True
        else:
            await last.over.wait()
            await trio.sleep(COUNT_LAG_S)
            self._may_be_queued = not last.has_ended

    async def count(self, operation: str) -> Count:
        """How often the work ran, once the operation's jobs are over."""
        jobs = self._client.operations[operation].jobs
        tracked_jobs = [tracked for job, tracked in self.jobs.by_id.items() if job in jobs]
        for tracked in tracked_jobs:
            await tracked.over.wait()
            await trio.sleep_until(tracked.over_at + COUNT_LAG_S)
        try:
            count = await self._client.count_executions(operation)
        except TargetError as error:
            return _uncounted(error.sentence, _CORRECT)
        job_failed = any(tracked.end == "failed" for tracked in tracked_jobs)
        if job_failed and count > len(jobs):
            reason = f"the job failed, so its {count} executions may be the server's own retries."
            return _uncounted(reason, USE_SUCCEEDING_BODY)
        if job_failed and not count:
            return _uncounted("the job failed, and [executions] counted 0.", USE_SUCCEEDING_BODY)
        if count <= len(jobs) and not all(tracked.has_ended for tracked in tracked_jobs):
            return _uncounted("the job did not end.", "")
        if count <= len(jobs) and self._may_be_queued:
            return _uncounted("one more job was refused or did not end, so work may be queued.", "")
        return count or _uncounted("[executions] counted 0 for a job that had ended.", _CORRECT)

    async def probe_work_once(
        self, first: SubmitAnswer, lone: SubmitAnswer, *, dropped: str, keys_hold: bool
    ) -> dict[str, ProbeResult]:
        """work-once, and the probe that `dropped` a stream, if the work ran twice only there.

        It comes before `confirm`, which then does not blame a key for the same.
        """
        count, known = await self.count(lone.operation), self._client.operations[first.operation]
        # The first job ended a job's time ago, so a second run that began late shows by now.
        earlier = await self.count(first.operation)
        ran_again = isinstance(earlier, int) and earlier > len(known.jobs) + len(known.errors)
        if count == 1 and ran_again:
            await trio.sleep(self.jobs.first.took)  # to tell whether its repeats were the cause
            count = await self.count(lone.operation)
        if count == 1 and ran_again and not keys_hold and len(known.jobs) > 1:
            summary = f"The work of {len(known.jobs)} jobs ran {earlier} times."
            line = self._client.count_line(first.operation, earlier)
            return {"work-once": failed(summary, [line], _REDELIVERY)}
        result = count if isinstance(count, ProbeResult) else self._judge_once(lone, count)
        if result.verdict != "fail":
            return {"work-once": result}
        if dropped and earlier == len(known.jobs):
            summary = (
                f"The work ran {count} times for a job whose subscriber left and came back, and "
                "once for a job that kept its own."
            )
            return {
                "work-once": passed("A job that kept its subscriber ran once."),
                dropped: failed(summary, result.exchange, _RESUBSCRIBED),
            }
        assert isinstance(count, int)
        self._unrepeated = count - len(self._client.operations[lone.operation].errors)
        return {"work-once": result}

    def _judge_once(self, answer: SubmitAnswer, count: int) -> ProbeResult:
        if count == 1:
            return passed("A job that was submitted once ran once.")
        errors = self._client.operations[answer.operation].errors
        exchange = [*errors, self._client.submit_line(answer, "never repeated")]
        exchange.append(self._client.count_line(answer.operation, count))
        if count <= 1 + len(errors):
            summary = "Its submit had to be retried, which may be why the work ran more than once."
            return warned(summary, exchange)
        summary = f"The work ran {count} times with no repeat from the client."
        return failed(summary, exchange, _REDELIVERY)

    async def confirm(
        self, result: ProbeResult, *operations: str, count: Count | None = None, fix: str = _ONCE
    ) -> ProbeResult:
        """A probe's result, once the work of its operations is counted. `count` is a known one."""
        client, ran_once = self._client, False
        for operation in operations:
            known = client.operations[operation]
            if result.verdict == "fail" or not (result.tried and known.jobs):
                continue
            if client.target.executions:
                runs = count or await self.count(operation)
            else:
                runs = _doubt_of_ids(client, operation) or 0
            if isinstance(runs, ProbeResult):
                if result.verdict != "unknown":
                    result, ran_once = runs, False
            # More than one job only where another probe made it, and has failed for that.
            elif runs <= len(known.jobs):
                ran_once |= runs == 1
            elif runs <= len(known.jobs) * self._unrepeated:
                return not_tried("the work runs again even with no repeat", see="work-once")
            else:  # proven harm outranks an `unknown`
                summary = f"{result.summary} But the work ran {runs} times."
                exchange = [*known.doubts, self._client.count_line(operation, runs)]
                return failed(summary, exchange, _SETTLE if known.errors else fix)
        return replace(result, summary=result.summary + " The work ran once." * ran_once)


def _uncounted(reason: str, fix: str) -> ProbeResult:
    summary = f"There was one job ID, but its executions could not be counted: {reason}"
    return unknown(summary, fix=fix)


def _doubt_of_ids(client: ProbeClient, operation: str) -> ProbeResult | None:
    """Why one job ID does not show that there was one job."""
    known, submit = client.operations[operation], client.submission(operation)
    if any(client.api.is_echo(job, submit) for job in known.jobs.values()):
        summary = (
            "Cannot tell: the job's ID comes from the key or the operation that was sent, so it "
            "would be the same if the work ran again."
        )
        return unknown(summary, fix=ADD_EXECUTIONS)
    for unconfirmed in sorted(known.unconfirmed, key=lambda each: each.doubt == "warn"):
        if not is_unbroken_counter(client.first_seen, unconfirmed.at):
            what = "the abandoned submit" if unconfirmed.abandoned else "a submit that got an error"
            summary = f"Cannot tell: {what} may have made a job of which nobody was told."
            if unconfirmed.doubt == "warn":
                summary = (
                    "The retry of an abandoned submit gave a job. Whether that submit had made "
                    "another was not seen; a sound API often looks like this."
                )
            return ProbeResult(unconfirmed.doubt, summary, known.doubts, ADD_EXECUTIONS)
    return None


def is_unbroken_counter(first_seen: dict[str, float], at: float) -> bool:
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


def judge_accepted(jobs: ProbeJobs, first: SubmitAnswer, lone: SubmitAnswer | None) -> ProbeResult:
    """submit-accepted: a submit is answered at once, and not only when its job has ended."""
    client = jobs.client

    def was_held(answer: SubmitAnswer) -> bool:
        tracked = jobs.track_answer(answer)
        at_once = tracked.end and not tracked.was_seen_running
        round_trip = tracked.round_trip if tracked.last else 0.0
        return bool(at_once) and answer.took > max(_HELD_S, 3 * round_trip)

    exchange = [client.submit_line(first, f"answered after {first.took:.1f} s")]
    took = first.took
    # A cold start before a very short job looks like a held submit, but only once.
    if lone and lone.job and was_held(first):
        took = lone.took
        exchange.append(client.submit_line(lone, f"another, after {took:.1f} s"))
        if was_held(lone):
            summary = "A submit is answered only once its job has ended."
            return failed(summary, exchange, ANSWER_FIRST)
    if took > _SLOW_S:
        return warned(f"A submit took {took:.1f} s.", exchange, ANSWER_FIRST)
    got = "a job ID" if client.target.submit.job_id else "a stream"
    return passed(f"A submit got {first.status} and {got} in {took * 1000:.0f} ms.")


async def probe_errors(executions: ExecutionCounter, *, keys_hold: bool) -> ProbeResult:
    """submit-errors: judges every submit that got a 5xx or no answer, in whichever probe."""
    jobs = executions.jobs
    found = [_judge_stored(jobs, stored) for stored in jobs.stored_errors]
    spoilt = {stored.first.operation for stored in jobs.stored_errors}
    for name, operation in list(jobs.client.operations.items()):
        if not operation.errors or name in spoilt:
            continue
        errors = "A submit got a 5xx or no answer"
        exchange = list(dict.fromkeys(operation.errors))[:3]
        if not operation.jobs:
            found.append(warned(f"{errors}, and no retry gave a job.", exchange))
        elif jobs.client.target.submit.harmless_repeats:
            found.append(passed(f"{errors}, and a retry gave a job.", exchange))
        elif not keys_hold:
            summary = f"{errors}. Such a submit may have made a job, so a retry may make a second."
            found.append(warned(summary, exchange))
        else:
            retried = passed(f"{errors}, and a retry with the key gave a job.", exchange)
            found.append(await executions.confirm(retried, name))
    return combined(found) or passed("No submit got a 5xx, or went unanswered.")


def _judge_stored(jobs: ProbeJobs, stored: StoredError) -> ProbeResult:
    line = jobs.client.submit_line
    summary = (
        f"A {stored.first.status} was stored as its key's answer: every retry gets the stored "
        "error, while a new key works. An app that retries never gets its job."
    )
    exchange = [
        line(stored.first, "a key, and its retries"),
        line(stored.fresh, "a new key"),
        line(stored.again, "the first key again"),
    ]
    return failed(summary, exchange, _RELEASE)


def incomplete_replay(answer: SubmitAnswer, exchange: Sequence[str]) -> ProbeResult:
    """The failure of a repeated submit whose answer lacks part of the first one's."""
    summary = (
        f"The answer to a repeated submit lacks {answer.lacks}, which the first answer had. An app "
        "whose first answer was lost cannot follow its job."
    )
    fix = "Replay the whole of the first answer: its headers as well as its status and its body."
    return failed(summary, exchange, fix)


def why_untriable(client: ProbeClient) -> ProbeResult | None:
    """Why the file gives no second request to send under one key, if it does not."""
    submit = client.target.submit
    other = "`other_form`" if submit.form else "`other_body`"
    if not submit.has_key:
        return not_tried("the API takes no key", 'Add "key-mismatch" to `accept` in [check].')
    if submit.other_body is None:
        # In a path or a header, another operation may be another scope for keys.
        if "operation" in set(slots(submit.body)) - set(slots([submit.path, submit.headers])):
            return None
        problem = "the file has no second body"
    elif submit.other_body == submit.body:
        problem = f"{other} is the same as the first"
    elif "key" in slots(submit.body) and "key" not in slots(submit.other_body):
        problem = f"{other} has no {{key}}"
    else:
        return None
    fix = f"Give [submit] an {other}: a different request that the API would also accept."
    return not_tried(problem, fix)


def mismatched(client: ProbeClient, used: str, spare: str) -> Request:
    """Another request under the key of `used`. Without a second body, it is that of `spare`."""
    given = client.target.submit.other_body is not None
    return client.submission(used if given else spare, used, other=given)
