"""The idempotency key probes, and an order for them in which none spoils another."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

import trio

from chaoslab.features.check.client import IN_FLIGHT, NOT_ABOUT_THE_KEY, ProbeClient, SubmitAnswer
from chaoslab.features.check.jobs import ProbeJobs
from chaoslab.features.check.probes.key_abandoned import SHIELD, AbandonedProbe
from chaoslab.features.check.probes.key_replay import HARMLESS, ReplayProbe
from chaoslab.features.check.probes.status import stays_ended
from chaoslab.features.check.probes.submits import (
    COUNT_LAG_S,
    Count,
    ExecutionCounter,
    incomplete_replay,
    mismatched,
    why_untriable,
)
from chaoslab.features.check.replicas import pinned
from chaoslab.features.check.results import (
    ProbeResult,
    attempt,
    failed,
    inapplicable,
    not_tried,
    passed,
    unknown,
    warned,
)
from chaoslab.features.check.tracked_job import TrackedJob
from chaoslab.systems.target.session import Started, TargetError
from chaoslab.target_file.probes import KEY_PROBES
from chaoslab_clients.http.messages import Request
from chaoslab_clients.platform import Connector, Socket

_LEAVE_ALONE = (
    "Answer a repeated key with its job as it stands: do not reset, replace or cancel it."
)
_ATOMIC = (
    "Claim the key and make the job in one step, such as an insert under a unique index, and not "
    "a look-up followed by an insert. Answer the others with that job, or with 409."
)
_REFUSALS = (400, 409, 422)
_COMPARE = (
    "Store a digest of the whole request with its key, and answer 422 when the key comes back "
    "with another."
)

_AT_ONCE = 20
# A server with a short backlog cannot accept the last until it has answered the first.
_CONNECTING_S = 0.5


class KeyProbes:
    """The key probes, in three steps: while the first job runs, after it, and at the count."""

    def __init__(self, jobs: ProbeJobs, executions: ExecutionCounter, first: SubmitAnswer) -> None:
        self._jobs, self._client, self._executions = jobs, jobs.client, executions
        self._first = first
        self._repeat = ReplayProbe(jobs, first)
        self._replay: SubmitAnswer | None = None  # if it gave the first job
        self._count_at_end: Count | None = None  # of the first job, before the late repeat
        self._raced: list[str] = []  # operations, whose work has to be counted
        self._abandoned: list[str] = []
        self._repeated_after_end = False  # and got the first job
        self._results: dict[str, ProbeResult] = {}

    @property
    def hold(self) -> bool:
        """Whether a plain repeat gave the same job."""
        return self._replay is not None

    async def during_first_job(self) -> None:
        if not self._repeat.must_wait:
            self._results["key-replay"] = await attempt(self._repeat.run())

    async def after_first_job(
        self, other: SubmitAnswer | None, polled: trio.Event, watched: trio.Event
    ) -> None:
        """Runs the probes that need jobs of their own, and key-after-finish.

        `other` is the answer to a new key. `polled` is set once status-terminal has asked, and
        `watched` once the first job's subscribers have gone.
        """
        submit, repeat = self._client.target.submit, self._repeat
        if repeat.must_wait:
            await watched.wait()
            self._results["key-replay"] = await attempt(repeat.run())
        if submit.harmless_repeats:
            await self._spare_repeats()
            return
        if repeat.replay and not submit.job_id:
            self._results["key-replay"] = await attempt(self._count_unnamed())
        self._replay = repeat.replay
        if self._replay is None:
            # Twenty more jobs would only say the same again.
            seen = self._results["key-replay"].verdict == "fail"
            self._block(
                f"even a plain repeat {'did not' if seen else 'was not seen to'} give the same job"
            )
        elif other and other.gives(self._jobs.first.job):
            self._results["key-replay"], self._replay = self._merged(), None
            self._block("a new key does not give a new job")
        else:
            new = other if other and other.job and other.took < self._first.took else self._first
            abandoned = AbandonedProbe(self._jobs, new, self._replay)  # timed by the quicker
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._after_finish, polled)
                nursery.start_soon(self._abandon, abandoned)
                await abandoned.retried.wait()
                await self._race()
            if other and other.job:
                await self._judge_replayed(self._jobs.track(other.job))

    async def conclude(self) -> dict[str, ProbeResult]:
        found, confirm = self._results, self._executions.confirm
        if self._replay is None:
            return found
        if self._client.target.executions and self._jobs.first.has_ended:
            await self._executions.drain_queue()
        first = self._first.operation
        found["key-replay"] = await confirm(found["key-replay"], first, count=self._count_at_end)
        found["key-concurrent"] = await confirm(found["key-concurrent"], *self._raced)
        found["key-after-finish"] = await self._confirm_after_finish()
        if found["key-replay"].verdict == "fail" and found["key-abandoned"].verdict != "fail":
            found["key-abandoned"] = not_tried("even a plain repeat did harm", see="key-replay")
        else:
            abandoned = found["key-abandoned"]
            found["key-abandoned"] = await confirm(abandoned, *self._abandoned, fix=SHIELD)
        # Last of all, for a key that is kept only a little while.
        if (
            self._repeated_after_end
            and self._client.target.submit.job_id
            and found["key-after-finish"].verdict != "fail"
        ):
            last = await attempt(self._probe_after_finish())
            if last.verdict != "pass":
                found["key-after-finish"] = last
        return found

    async def _count_unnamed(self) -> ProbeResult:
        return await self._repeat.count_unnamed() or self._results["key-replay"]

    async def _spare_repeats(self) -> None:
        """Where a second job does no harm, all that is left to fear is a key that misleads."""
        found, submit = self._results, self._client.target.submit
        found |= dict.fromkeys((*KEY_PROBES[1:], "key-abandoned"), HARMLESS)
        if self._repeat.replay and submit.has_key and submit.job_id:
            mismatch = await attempt(_probe_mismatch(self._jobs, self._first, harmless=True))
            found["key-mismatch"] = mismatch

    async def _probe_after_finish(self) -> ProbeResult:
        """key-after-finish: repeats the first submit once its job has ended."""
        again = await self._jobs.submit(self._first.operation)
        self._client.require_tried(again)
        if again.gives(self._jobs.first.job):
            return passed("The same job came back after it had ended.")
        exchange = [
            self._client.submit_line(self._first, "a new key"),
            self._client.submit_line(again, "the same key and body, after the job had ended"),
        ]
        if again.lacks:
            return incomplete_replay(again, exchange)
        harm = "made a second job" if again.job else "was refused"
        fix = (
            "Keep each key, with its job, for longer than a device may be away: 24 hours is usual."
        )
        return failed(f"Once its job had ended, the key {harm}.", exchange, fix)

    async def _judge_replayed(self, unrepeated: TrackedJob) -> None:
        """Judges the first job, the control for all others, since its own submit was repeated."""
        jobs, client = self._jobs, self._client

        async def repeat() -> TrackedJob:
            answer = await jobs.new_job("replayed-again")
            tracked = jobs.track_answer(answer)
            await tracked.answered.wait()
            await jobs.submit(answer.operation)
            return tracked

        await unrepeated.over.wait()
        if self._replay and unrepeated.end == "completed" and jobs.first.end:
            what, fix = "its submit was repeated", _LEAVE_ALONE
            lines = [client.submit_line(self._replay, "the same key and body")]
            if harm := await jobs.judge_disturbed(jobs.first, what, lines, fix, repeat, unrepeated):
                self._results["key-replay"] = harm

    async def _abandon(self, probe: AbandonedProbe) -> None:
        self._results["key-abandoned"] = await attempt(probe.run())
        self._abandoned = probe.to_count
        probe.retried.set()

    async def _race(self) -> None:
        jobs, client, found = self._jobs, self._client, self._results

        async def race(name: str) -> tuple[ProbeResult, SubmitAnswer]:
            result, settled = await _probe_concurrent(jobs, name)
            if settled.job:
                self._raced.append(settled.operation)
                found["key-mismatch"] = await attempt(_probe_mismatch(jobs, settled))
            return result, settled

        async def repeat() -> TrackedJob:
            return jobs.track_answer((await race("raced-again"))[1])

        found["key-mismatch"] = not_tried("its key gave no job", see="key-concurrent")
        try:
            result, settled = await race("second")
        except TargetError as error:
            found["key-concurrent"] = unknown(error.sentence)
            return
        if settled.job and result.verdict != "fail":
            what = "its key was sent many times at once"
            what += ", and then with another body" * found["key-mismatch"].tried
            fix = f"{_ATOMIC} {_LEAVE_ALONE}"
            tracked, exchange = jobs.track(settled.job), [client.submit_line(settled, "that key")]
            harm = await jobs.judge_disturbed(tracked, what, exchange, fix, repeat)
            if harm and (harm.verdict, result.verdict) != ("warn", "unknown"):
                result = harm
        found["key-concurrent"] = result

    async def _after_finish(self, polled: trio.Event) -> None:
        tracked, counted = self._jobs.first, self._client.target.executions
        if counted:
            self._count_at_end = await self._executions.count(self._first.operation)
        if not tracked.has_ended:
            self._results["key-after-finish"] = tracked.unended
            return
        await polled.wait()  # so that what a repeat does is not put down to the status route
        result = await attempt(self._probe_after_finish())
        self._results["key-after-finish"] = result
        if result.verdict != "pass":
            return
        self._repeated_after_end, repeated_at = True, trio.current_time()
        may_move = tracked.last and tracked.end and not tracked.left_end
        if may_move and (moved := await stays_ended(tracked)) and tracked.left_end:
            summary = "Once its job had ended, a repeated submit took it out of its end state."
            self._results["key-after-finish"] = failed(summary, moved.exchange, _LEAVE_ALONE)
        elif counted:
            # Work may be counted as it ends.
            await trio.sleep_until(repeated_at + tracked.took + COUNT_LAG_S)

    async def _confirm_after_finish(self) -> ProbeResult:
        result, count = self._results["key-after-finish"], None
        if self._client.target.executions and result.verdict == "pass":
            count = await self._executions.count(self._first.operation)
            if isinstance(count, int) and count == self._count_at_end:
                return replace(result, summary=f"{result.summary} The work did not run again.")
        return await self._executions.confirm(result, self._first.operation, count=count)

    def _merged(self) -> ProbeResult:
        name = self._client.target.redact.job_name(self._jobs.first.job.id)
        summary = (
            f"Two different submits both gave job {name}, so a repeat that does proves nothing."
        )
        fix = "Check `job_id` in [submit]. If equal requests are merged, put {operation} in `body`."
        return unknown(summary, fix=fix)

    def _block(self, reason: str) -> None:
        blocked = not_tried(reason, see="key-replay")
        if not self._client.target.submit.has_key:
            blocked = inapplicable("the API takes no key")
        others = dict.fromkeys((*KEY_PROBES, "key-abandoned"), blocked)
        self._results = others | {"key-replay": self._results["key-replay"]}


async def _probe_mismatch(
    jobs: ProbeJobs, original: SubmitAnswer, *, harmless: bool = False
) -> ProbeResult:
    """key-mismatch, on the second job's key: a server that overwrites it spoils no other probe."""
    client = jobs.client
    if untried := why_untriable(client):
        return untried
    given = client.target.submit.other_body is not None
    operation = original.operation if given else "third"
    request = mismatched(client, original.operation, "third")
    answer = await client.send(operation, request)
    client.require_tried(answer)
    change = "the other body" if given else "another {operation} in the body"
    exchange = [
        client.submit_line(original, "a key"),
        client.submit_line(answer, f"the same key, {change}"),
    ]
    if answer.job or answer.lacks:
        same = answer.gives(original.job)
        if harmless and not same:
            return HARMLESS
        harm = "was answered with the first one's job" if same else "made a second job"
        harm = harm if answer.job and client.target.submit.job_id else "was accepted"
        return failed(f"Another request under the same key {harm}.", exchange, _COMPARE)
    fresh = await jobs.new_job("third", other=given)
    exchange.append(client.submit_line(fresh, f"a new key, {change}"))
    if not fresh.job:
        summary = "The second body is refused under a new key too, so its refusal proves nothing."
        fix = "Give [submit] an `other_body` or `other_form` that the API accepts."
        return unknown(summary, exchange, fix)
    if answer.status in _REFUSALS:
        return passed(f"The same key with another body got {answer.status}; a new key got a job.")
    summary = f"The same key with another body got {answer.status}, and not 400, 409 or 422."
    if answer.status >= 500:
        return failed(f"{summary} An app will keep retrying.", exchange, _COMPARE)
    return warned(summary, exchange, _COMPARE)


async def _probe_concurrent(jobs: ProbeJobs, name: str) -> tuple[ProbeResult, SubmitAnswer]:
    """key-concurrent: races one new key. Also gives the answer to that key afterwards."""
    client = jobs.client
    # A race that the rate limit spoilt is run again, now that the lab asks less often.
    for operation in (name, f"{name}-again"):
        await jobs.wait_for_slot()
        answers = await _burst(client, operation)
        if answers and all(400 <= a.status < 500 or a.status == 503 for a in answers):
            await jobs.wait_until_idle()
            answers = await _burst(client, operation)
        settled = await jobs.new_job(operation)
        result = _judge_race(client, operation, answers, settled)
        if result.verdict != "unknown":
            break
    return result, settled


def _judge_race(
    client: ProbeClient, operation: str, answers: list[SubmitAnswer], settled: SubmitAnswer
) -> ProbeResult:
    note = f"one key, {_AT_ONCE} at once"
    lines = Counter(client.submit_line(answer, note) for answer in answers).most_common()
    exchange = [f"{count} x {line}" if count > 1 else line for line, count in lines[:4]]
    if len(lines) > 4:
        exchange.append(f"and {sum(count for _, count in lines[4:])} more")
    if len(answers) < _AT_ONCE:
        exchange.append(f"{_AT_ONCE - len(answers)} got no answer")
    exchange.append(client.submit_line(settled, "afterwards"))
    jobs = len(client.operations[operation].jobs)
    if jobs > 1:
        summary = f"{_AT_ONCE} submits at once with one key made {jobs} jobs."
        return failed(summary, exchange, _ATOMIC)
    if short := next((answer for answer in (*answers, settled) if answer.lacks), None):
        return incomplete_replay(short, exchange)
    tried = [answer for answer in answers if answer.status not in NOT_ABOUT_THE_KEY]
    if len(tried) < 2 or not any(answer.job for answer in tried):
        summary = "Too few of the submits got through for a race to show."
        return unknown(summary, exchange, "Lift the rate limit for this client.")
    client.require_tried(settled)
    if not settled.job:
        return failed("After the race, the key gave no job.", exchange, _ATOMIC)
    if any(not answer.job and answer.status not in IN_FLIGHT for answer in tried):
        return warned("One job was made, but some submits got errors.", exchange, _ATOMIC)
    rest = f" ({len(tried)} got through)" if len(tried) < _AT_ONCE else ""
    return passed(f"{_AT_ONCE} submits at once with one key gave one job{rest}.")


class _Barrier:
    """Lets no request leave until all have connected: handshakes would spread them past a race."""

    def __init__(self) -> None:
        self._waiting, self._go = 0, trio.Event()

    async def wait(self) -> None:
        self._waiting += 1
        if self._waiting < _AT_ONCE:
            # Shielded, so that the socket always reaches someone who will close it.
            with trio.move_on_after(_CONNECTING_S, shield=True):
                await self._go.wait()
        self._go.set()


@dataclass(frozen=True)
class _BarrierNetwork:
    network: Connector
    barrier: _Barrier

    async def connect(self, origin: str) -> Socket:
        socket = await self.network.connect(origin)
        await self.barrier.wait()
        return socket


async def _burst(client: ProbeClient, operation: str) -> list[SubmitAnswer]:
    """Sends one submit many times, as nearly at once as can be, and gives the answers that came."""
    request, barrier, answers = client.submission(operation), _Barrier(), list[Started]()

    async def send(request: Request) -> None:
        with suppress(TargetError):
            network = _BarrierNetwork(client.network_for(request), barrier)
            answers.append(await client.start(request, network))

    await client.wait_turn(request)
    with client.within_job_limit(request, _AT_ONCE):
        async with trio.open_nursery() as nursery:
            for turn in range(_AT_ONCE):
                nursery.start_soon(send, pinned(request, turn % len(client.replicas)))
    for response in (started.response for started in answers):
        client.heed(response)
        if response.status >= 500:
            client.note_unconfirmed(operation, client.line(response))
    for _ in range(_AT_ONCE - len(answers)):
        client.note_unconfirmed(operation, f"{client.request_line(request)} -> no answer")
    return [client.record(operation, started, 0.0) for started in answers]
