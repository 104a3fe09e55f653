"""key-abandoned: the caller hangs up in the middle of a submit, and then sends it again."""

import socket
from contextlib import suppress
from dataclasses import dataclass, replace

import trio

from chaoslab.features.check.client import IN_FLIGHT, Caller, Reply
from chaoslab.features.check.findings import Finding, Verdict, combined
from chaoslab.features.check.jobs import Disturbance, Jobs, judge_harm
from chaoslab.features.check.probes.key_repeats import lacking, mismatched, why_untriable
from chaoslab.features.check.watch import Watch
from chaoslab.systems.target.network import DirectNetwork, DirectSocket, open_stream
from chaoslab.systems.target.session import POLL_S, TargetError, retry_after
from chaoslab_clients.http.client import HttpClient

_LATE, _EARLY = 2 / 3, 1 / 3  # when to hang up, as shares of a submit's time
_QUICK_S = 0.08  # in a shorter submit, the lab cannot tell one moment from another
_NOT_NOW = (429, *IN_FLIGHT)
SHIELD = (
    "A caller's leaving must not cancel the handler halfway. Store the job, its key and its place "
    "in the queue in one transaction, shield that from cancellation, and give the job a context "
    "of its own, not the request's."
)


@dataclass(frozen=True)
class Usual:
    """How the API answers when nobody hangs up."""

    new: Reply  # the quickest submit that made a job
    replay: Reply


@dataclass(frozen=True)
class _Trial:
    """One hang-up and its retry, which gave a job to watch or else a finding."""

    operation: str
    share: float
    left_after: float | None  # None if the answer came first
    exchange: list[str]
    result: Watch | Finding


class _HangingUp(DirectNetwork):
    """Its connections hang up if a request is not answered in time.

    With `listening` they close only their sending half. The server sees the same, and one that
    answers anyway still gives the job's ID.
    """

    def __init__(self, caller: Caller, submit_s: float, share: float, *, listening: bool) -> None:
        super().__init__(caller.target)
        self.share, self.listening = share, listening
        self.left_after: float | None = None
        self.server_s = submit_s  # without the way there and back

    async def connect(self, origin: str) -> DirectSocket:
        began = trio.current_time()
        stream = await open_stream(self._target, origin)
        self.server_s = max(0.0, self.server_s - (trio.current_time() - began))
        return _HangingUpSocket(stream, self)


class _HangingUpSocket(DirectSocket):
    def __init__(self, stream: trio.abc.Stream, network: _HangingUp) -> None:
        super().__init__(stream)
        self._network = network

    async def receive(self) -> bytes:
        network = self._network
        if not self._unsent:
            return await super().receive()
        request, self._unsent = self._unsent, bytearray()
        with suppress(trio.BrokenResourceError):
            await self._stream.send_all(request)
        stay = network.server_s * network.share
        with trio.move_on_after(stay):
            return await super().receive()
        network.left_after = stay
        if network.listening:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_WR)
                if data := await super().receive():
                    return data
        # Not a reset, after which the HTTP client might send the request again.
        raise ConnectionAbortedError("the lab hung up")


async def probe_abandoned(
    jobs: Jobs, usual: Usual, retried: trio.Event
) -> tuple[Finding, list[str]]:
    """Also the operations to be counted. `retried` is set once other submits would not disturb."""
    trials = [late := await _try(jobs, "abandoned", usual, _LATE)]
    if isinstance(late.result, Watch):
        if late.left_after is None:
            trials.append(await _try(jobs, "abandoned-early", usual, 0.0))
        elif late.left_after >= _QUICK_S * _LATE:
            trials.append(await _try(jobs, "abandoned-early", usual, _EARLY))
    retried.set()
    operations, found = [trial.operation for trial in trials], list[Finding]()
    for trial in trials:
        if finding := await _judge(jobs, trial, usual, operations):
            found.append(finding)
            if finding.verdict == "fail":
                break
    times = " and ".join(f"{t.left_after:.3f} s" for t in trials if t.left_after is not None)
    sound = Finding("pass", f"A submit was abandoned after {times}, and its retry gave a job.")
    return combined(found) or sound, operations


async def _judge(jobs: Jobs, trial: _Trial, usual: Usual, operations: list[str]) -> Finding | None:
    async def repeat() -> Watch:
        again = await _try(jobs, f"{trial.operation}-again", usual, trial.share)
        operations.append(again.operation)
        if isinstance(again.result, Finding):
            raise TargetError(again.result.summary)
        return again.result

    if isinstance(trial.result, Finding):
        return trial.result
    disturbance = Disturbance("its submit was abandoned", SHIELD, repeat)
    return await judge_harm(jobs.caller, trial.result, jobs.first, disturbance, trial.exchange)


async def _try(jobs: Jobs, name: str, usual: Usual, share: float) -> _Trial:
    caller = jobs.caller
    # Again if need be: an API may take one job at a time.
    for operation in (name, f"{name}-2", f"{name}-3"):
        await jobs.wait_for_room()
        heard, left_after = await _abandon(jobs, operation, usual, share)
        # After a hang-up, any other error may be the server's word for that.
        if not heard or heard.job or (left_after is not None and heard.status not in _NOT_NOW):
            break
        refused = caller.submit_line(heard, "to be abandoned")
        if heard.status >= 500:
            caller.note_unseen(operation, refused)
            await jobs.start(operation)
        elif heard.status != 429 or operation != name:
            await jobs.quiet()
    else:
        finding = Finding("unknown", "The submit was refused before it was left.", [refused])
        return _Trial(operation, share, None, [], finding)
    note = "a new key" if left_after is None else f"hanging up after {left_after:.2f} s"
    line = f"{caller.request_line(usual.new.response.request, note)} -> no answer"
    line = caller.submit_line(heard, note) if heard else line
    left_at, known = trio.current_time(), caller.operations[operation]
    if not known.jobs:
        caller.note_unseen(operation, line, abandoned=True)
    await trio.sleep(usual.new.took * (1.2 - share) + POLL_S)  # until the handler has finished
    if known.jobs or caller.target.executions:
        again = await jobs.start(operation)
    else:
        again, doubt = await _retry_uncounted(jobs, operation, usual)
        # So early a hang-up may reach any server before its handler has begun.
        if doubt == "unknown" and (left_after or 0) < _QUICK_S * _LATE:
            doubt = "warn"
        known.unseen[:1] = [replace(known.unseen[0], doubt=doubt)] if doubt else []
    waited = trio.current_time() - left_at
    exchange = [line, caller.submit_line(again, f"the same key, {waited:.1f} s later")]
    result = _broken(caller, operation, again, exchange) or jobs.follow(caller.require_job(again))
    return _Trial(operation, share, left_after, exchange, result)


async def _abandon(
    jobs: Jobs, operation: str, usual: Usual, share: float
) -> tuple[Reply | None, float | None]:
    """The answer, if there was one after all, and when the lab hung up, if it did."""
    caller = jobs.caller
    request, submit_s = caller.submission(operation), usual.new.took - jobs.first.round_trip
    # Where executions are counted, nothing is lost by hanging up altogether.
    network = _HangingUp(caller, submit_s, share, listening=not caller.target.executions)
    http = HttpClient(network, browser=False)
    await caller.wait_turn(request)
    try:
        with (
            caller.room_for(request),
            caller.explaining(request),
            trio.move_on_after(caller.target.answer_timeout),
        ):
            response = await http.fetch(request)
            caller.heed(response)
            return caller.reply(operation, response, 0.0), network.left_after
    except TargetError:
        if network.left_after is None:
            raise
    finally:
        http.close_idle()
    return None, network.left_after


def _broken(caller: Caller, operation: str, again: Reply, exchange: list[str]) -> Finding | None:
    if again.lacks:
        return lacking(again, exchange)
    caller.require_tried(again)
    if not again.job or again.operation != operation:
        errors = caller.operations[operation].errors
        summary = "After a submit was abandoned, its key never gave a job."
        return Finding("fail", summary, [exchange[0], (errors or exchange)[-1]], SHIELD)
    if len(caller.operations[operation].jobs) > 1:
        summary = "After a submit was abandoned, its key made a second job."
        return Finding("fail", summary, exchange, SHIELD)
    return None


async def _retry_uncounted(
    jobs: Jobs, operation: str, usual: Usual
) -> tuple[Reply, Verdict | None]:
    """The retry, and any doubt that its job is the abandoned submit's and not a second one."""
    if _marks(usual.new) != _marks(usual.replay):
        again = await jobs.start(operation)
        return again, None if _marks(again) == _marks(usual.replay) else "unknown"
    other, again = await _test_key(jobs, operation)
    if other and other.job and not again.job:
        # The key was free, and now belongs to the other body.
        jobs.caller.operations[operation].jobs[other.job.id] = other.job
        return replace(other, operation=operation), "unknown"
    was_held = bool(other and 400 <= other.status < 500)
    took = max(other.took, again.took) if other and other.job else again.took
    saving = usual.new.took - usual.replay.took
    if saving < _QUICK_S:
        return again, None if was_held else "unknown"
    if took > usual.replay.took + saving / 2:
        return again, "unknown"  # a key that was never settled may be taken over
    # Speed alone proves nothing: a second job may find the slow step cached.
    return again, None if was_held else "warn"


async def _test_key(jobs: Jobs, operation: str) -> tuple[Reply | None, Reply]:
    """Sends the key with another body just before the retry. Only a key that is held refuses it."""
    caller, name = jobs.caller, f"{operation}-other"
    deadline = trio.current_time() + caller.patience + jobs.first.took
    while not why_untriable(caller) and trio.current_time() < deadline:
        request = mismatched(caller, operation, name)
        other = await caller.send(name, request)
        if other.status >= 500:
            caller.note_unseen(operation, caller.submit_line(other, "another body"))
            break
        caller.require_tried(other)
        again = await caller.send(operation, caller.submission(operation))
        if again.status >= 500:
            caller.note_unseen(operation, caller.submit_line(again))
        if other.job or again.job:
            return other, again
        if again.status not in IN_FLIGHT:
            break
        await trio.sleep(retry_after(again.response))
    return None, await jobs.start(operation)


def _marks(reply: Reply) -> tuple[int, dict[str, str]]:
    """By which an API may tell a replay from a new job."""
    headers = reply.response.headers
    return reply.status, {name: headers[name] for name in headers if "replay" in name}
