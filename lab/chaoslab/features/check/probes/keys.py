"""The key probes, in an order in which none spoils another."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import trio

from chaoslab.features.check.client import IN_FLIGHT, Caller, Reply, attempt, sentence
from chaoslab.features.check.findings import Finding, blocked_by
from chaoslab.features.check.jobs import Disturbance, Jobs, judge_harm
from chaoslab.features.check.probes.executions import COUNT_LAG_S, Executions
from chaoslab.features.check.probes.key_abandoned import SHIELD, Usual, probe_abandoned
from chaoslab.features.check.probes.key_repeats import (
    LEAVE_ALONE,
    lacking,
    probe_after_finish,
    probe_mismatch,
    probe_replay,
    why_untriable,
)
from chaoslab.features.check.probes.status import stays_ended
from chaoslab.features.check.watch import Watch
from chaoslab.systems.target.network import DirectNetwork, DirectSocket
from chaoslab.systems.target.session import BUSY, TargetError
from chaoslab.target.model import KEY_PROBES
from chaoslab_clients.http.client import HttpClient
from chaoslab_clients.http.events import ProtocolError
from chaoslab_clients.http.messages import Response, Unreadable


class KeyProbes:
    """They take three steps: while the first job runs, after it, and when all can be counted."""

    def __init__(self, jobs: Jobs, executions: Executions, first: Reply) -> None:
        self._jobs, self._caller, self._executions = jobs, jobs.caller, executions
        self._first = first
        self._replay: Reply | None = None  # if it gave the first job
        self._count_at_end: int | Finding | None = None  # of the first job, before the late repeat
        self._raced: list[str] = []  # operations, whose work has to be counted
        self._abandoned: list[str] = []
        self._repeated_after_end = False  # and got the first job
        self._found: dict[str, Finding] = {}

    @property
    def hold(self) -> bool:
        """Whether a plain repeat gave the same job."""
        return self._replay is not None

    async def during_first_job(self) -> None:
        try:
            self._found["key-replay"], again = await probe_replay(self._jobs, self._first)
        except TargetError as error:
            self._found["key-replay"] = Finding("unknown", sentence(error))
        else:
            self._replay = again if self._found["key-replay"].verdict != "fail" else None

    async def after_first_job(self, other: Reply | None, polled: trio.Event) -> None:
        """`other` is the answer to a new key. `polled` is set once status-terminal has asked."""
        if self._replay is None:
            # Twenty more jobs would only say the same again.
            self._block("even a plain repeat did not give the same job")
        elif other and other.job and other.job.id == self._jobs.first.job.id:
            self._found["key-replay"], self._replay = self._merged(), None
            self._block("a new key does not give a new job")
        else:
            news = [reply for reply in (self._first, other) if reply and reply.job]
            usual, retried = Usual(min(news, key=lambda r: r.took), self._replay), trio.Event()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._after_finish, polled)
                nursery.start_soon(self._abandon, usual, retried)
                await retried.wait()
                await self._race()
            if other and other.job:
                await self._judge_replayed(self._jobs.follow(other.job))

    async def conclude(self) -> dict[str, Finding]:
        found, confirm = self._found, self._executions.confirm
        if self._replay is None:
            return found
        first = self._first.operation
        found["key-replay"] = await confirm(found["key-replay"], first, self._count_at_end)
        for operation in self._raced:
            found["key-concurrent"] = await confirm(found["key-concurrent"], operation)
        found["key-after-finish"] = await self._confirm_after_finish()
        if found["key-replay"].verdict == "fail" and found["key-abandoned"].verdict != "fail":
            found["key-abandoned"] = blocked_by("key-replay", "even a plain repeat did harm")
        else:
            for name in self._abandoned:
                found["key-abandoned"] = await confirm(found["key-abandoned"], name, fix=SHIELD)
        # Last of all, for a key that is kept only a little while.
        if self._repeated_after_end and found["key-after-finish"].verdict != "fail":
            last = await attempt(probe_after_finish(self._jobs, self._first))
            if last.verdict != "pass":
                found["key-after-finish"] = last
        return found

    async def _judge_replayed(self, unrepeated: Watch) -> None:
        """The first job is the measure of the others, but its submit was repeated."""
        jobs, caller = self._jobs, self._caller

        async def repeat() -> Watch:
            reply = await jobs.start("replayed-again")
            watch = jobs.follow(caller.require_job(reply))
            await watch.answered.wait()
            await jobs.settle(reply.operation)
            return watch

        await unrepeated.over.wait()
        if self._replay and unrepeated.end == "completed" and jobs.first.end:
            disturbance = Disturbance("its submit was repeated", LEAVE_ALONE, repeat)
            exchange = [caller.submit_line(self._replay, "the same key and body")]
            if harm := await judge_harm(caller, jobs.first, unrepeated, disturbance, exchange):
                self._found["key-replay"] = harm

    async def _abandon(self, usual: Usual, retried: trio.Event) -> None:
        try:
            finding, self._abandoned = await probe_abandoned(self._jobs, usual, retried)
        except TargetError as error:
            finding = Finding("unknown", sentence(error))
        self._found["key-abandoned"] = finding
        retried.set()

    async def _race(self) -> None:
        jobs, caller, found = self._jobs, self._caller, self._found

        async def race(name: str) -> tuple[Finding, Reply]:
            finding, settled = await probe_concurrent(jobs, name)
            if settled.job:
                self._raced.append(settled.operation)
                found["key-mismatch"] = why_untriable(caller) or await attempt(
                    probe_mismatch(jobs, settled)
                )
            return finding, settled

        async def repeat() -> Watch:
            return jobs.follow(caller.require_job((await race("raced-again"))[1]))

        found["key-mismatch"] = blocked_by("key-concurrent", "its key gave no job")
        try:
            finding, settled = await race("second")
        except TargetError as error:
            found["key-concurrent"] = Finding("unknown", sentence(error))
            return
        if settled.job and finding.verdict != "fail":
            what = "its key was sent many times at once"
            what += ", and then with another body" * found["key-mismatch"].was_tried
            disturbance = Disturbance(what, f"{ATOMIC} {LEAVE_ALONE}", repeat)
            watch, exchange = jobs.follow(settled.job), [caller.submit_line(settled, "that key")]
            harm = await judge_harm(caller, watch, jobs.first, disturbance, exchange)
            if harm and (harm.verdict, finding.verdict) != ("warn", "unknown"):
                finding = harm
        found["key-concurrent"] = finding

    async def _after_finish(self, polled: trio.Event) -> None:
        watch, counted = self._jobs.first, self._caller.target.executions
        if counted:
            self._count_at_end = await self._executions.count(self._first.operation)
        if not watch.has_ended:
            self._found["key-after-finish"] = blocked_by("status-terminal", "the job did not end")
            return
        await polled.wait()  # so that what a repeat does is not put down to the status route
        finding = await attempt(probe_after_finish(self._jobs, self._first))
        self._found["key-after-finish"] = finding
        if finding.verdict != "pass":
            return
        self._repeated_after_end, repeated_at = True, trio.current_time()
        may_move = watch.end and not watch.left_end
        if may_move and (moved := await stays_ended(self._caller, watch)) and watch.left_end:
            summary = "Once its job had ended, a repeated submit took it out of its end state."
            self._found["key-after-finish"] = Finding("fail", summary, moved.exchange, LEAVE_ALONE)
        elif counted:
            # Work may be counted as it ends.
            await trio.sleep_until(repeated_at + watch.took + COUNT_LAG_S)

    async def _confirm_after_finish(self) -> Finding:
        finding, count = self._found["key-after-finish"], None
        if self._caller.target.executions and finding.verdict == "pass":
            count = await self._executions.count(self._first.operation)
            if isinstance(count, int) and count == self._count_at_end:
                return replace(finding, summary=f"{finding.summary} The work did not run again.")
        return await self._executions.confirm(finding, self._first.operation, count)

    def _merged(self) -> Finding:
        name = self._caller.name(self._jobs.first.job)
        summary = (
            f"Two different submits both gave job {name}, so a repeat that does proves nothing."
        )
        fix = "Check `job_id` in [submit]. If equal requests are merged, put {operation} in `body`."
        return Finding("unknown", summary, fix=fix)

    def _block(self, reason: str) -> None:
        others = dict.fromkeys((*KEY_PROBES, "key-abandoned"), blocked_by("key-replay", reason))
        self._found = others | {"key-replay": self._found["key-replay"]}


ATOMIC = (
    "Claim the key and make the job in one step, such as an insert under a unique index, and not "
    "a look-up followed by an insert. Answer the others with that job, or with 409."
)


async def probe_concurrent(jobs: Jobs, name: str) -> tuple[Finding, Reply]:
    """Also what the key gives afterwards."""
    caller = jobs.caller
    # A race that the rate limit spoilt is run again, now that the lab asks less often.
    for operation in (name, f"{name}-again"):
        await jobs.wait_for_room()
        replies = await burst(caller, operation)
        if replies and all(400 <= reply.status < 500 or reply.status == 503 for reply in replies):
            await jobs.quiet()
            replies = await burst(caller, operation)
        settled = await jobs.start(operation)
        finding = _judge_race(caller, operation, replies, settled)
        if finding.verdict != "unknown":
            break
    return finding, settled


def _judge_race(caller: Caller, operation: str, replies: list[Reply], settled: Reply) -> Finding:
    note = f"one key, {AT_ONCE} at once"
    lines = Counter(caller.submit_line(reply, note) for reply in replies).most_common()
    exchange = [f"{count} x {line}" if count > 1 else line for line, count in lines[:4]]
    if len(lines) > 4:
        exchange.append(f"and {sum(count for _, count in lines[4:])} more")
    if len(replies) < AT_ONCE:
        exchange.append(f"{AT_ONCE - len(replies)} got no answer")
    exchange.append(caller.submit_line(settled, "afterwards"))
    jobs = len(caller.operations[operation].jobs)
    if jobs > 1:
        summary = f"{AT_ONCE} submits at once with one key made {jobs} jobs."
        return Finding("fail", summary, exchange, ATOMIC)
    if short := next((reply for reply in (*replies, settled) if reply.lacks), None):
        return lacking(short, exchange)
    tried = [reply for reply in replies if reply.status not in (401, 403, *BUSY)]
    if len(tried) < 2 or not any(reply.job for reply in tried):
        summary = "Too few of the submits got through for a race to show."
        return Finding("unknown", summary, exchange, "Lift the rate limit for this client.")
    caller.require_tried(settled)
    if not settled.job:
        return Finding("fail", "After the race, the key gave no job.", exchange, ATOMIC)
    if any(not reply.job and reply.status not in IN_FLIGHT for reply in tried):
        return Finding("warn", "One job was made, but some submits got errors.", exchange, ATOMIC)
    rest = f" ({len(tried)} got through)" if len(tried) < AT_ONCE else ""
    return Finding("pass", f"{AT_ONCE} submits at once with one key gave one job{rest}.")


AT_ONCE = 20
# A server with a short backlog cannot accept the last until it has answered the first.
_CONNECTING_S = 0.5


class _StartingLine(DirectNetwork):
    """No request leaves until all have connected: handshakes would spread them past a race."""

    def __init__(self, caller: Caller) -> None:
        super().__init__(caller.target)
        self._waiting = 0
        self._go = trio.Event()

    async def connect(self, origin: str) -> DirectSocket:
        socket = await super().connect(origin)
        self._waiting += 1
        if self._waiting < AT_ONCE:
            # Shielded, so that the socket always reaches someone who will close it.
            with trio.move_on_after(_CONNECTING_S, shield=True):
                await self._go.wait()
        self._go.set()
        return socket


async def burst(caller: Caller, operation: str) -> list[Reply]:
    """Requests that got no answer are left out."""
    request = caller.submission(operation)
    line, responses = _StartingLine(caller), list[Response]()

    async def send() -> None:
        http = HttpClient(line, browser=False)
        try:
            with (
                suppress(OSError, Unreadable, ProtocolError),
                trio.move_on_after(caller.target.answer_timeout),
            ):
                responses.append(await http.fetch(request))
        finally:
            http.close_idle()

    await caller.wait_turn(request)
    with caller.room_for(request, AT_ONCE):
        async with trio.open_nursery() as nursery:
            for _ in range(AT_ONCE):
                nursery.start_soon(send)
    for response in responses:
        caller.heed(response)
        if response.status >= 500:
            caller.note_unseen(operation, caller.line(response))
    for _ in range(AT_ONCE - len(responses)):
        caller.note_unseen(operation, f"{caller.request_line(request)} -> no answer")
    return [caller.reply(operation, response, 0.0) for response in responses]
