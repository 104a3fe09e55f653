"""key-abandoned: the caller hangs up in the middle of a submit, and then sends it again."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import trio

from chaoslab.features.check.client import IN_FLIGHT, SubmitAnswer
from chaoslab.features.check.jobs import ProbeJobs
from chaoslab.features.check.probes.submits import incomplete_replay, mismatched, why_untriable
from chaoslab.features.check.replicas import HOME, replica_of
from chaoslab.features.check.results import (
    ProbeResult,
    ProbeVerdict,
    combined,
    failed,
    not_tried,
    passed,
    unknown,
)
from chaoslab.features.check.tracked_job import TrackedJob
from chaoslab.systems.target.network import DirectSocket, open_stream
from chaoslab.systems.target.session import POLL_S, TargetError, retry_after
from chaoslab.target_file.model import Target

_LATE, _EARLY = 2 / 3, 1 / 3  # when to hang up, as shares of a submit's time
_QUICK_S = 0.08  # in a shorter submit, the lab cannot tell one moment from another
_MID_UPLOAD = -1.0  # in place of such a share: before the whole request has been sent
_NOT_NOW = (429, *IN_FLIGHT)
SHIELD = (
    "A caller's leaving must not cancel the handler halfway. Store the job, its key and its place "
    "in the queue in one transaction, shield that from cancellation, and give the job a context "
    "of its own, not the request's."
)


class _Trial(NamedTuple):
    """One hang-up and its retry, which gave a job to watch or else a result."""

    operation: str
    share: float
    left_after: float | None  # None if the answer came first
    exchange: list[str]
    result: TrackedJob | ProbeResult


class _HangUpNetwork:
    """A network whose connections hang up if a request is not answered in time.

    With `listening` they close only their sending half. The server sees the same, and one that
    answers anyway still gives the job's ID.
    """

    def __init__(self, target: Target, replica: int, submit_s: float, share: float) -> None:
        # Where executions are counted, nothing is lost by hanging up altogether.
        self.target, self.share, self.listening = target, share, not target.executions
        self.replica = replica
        self.left_after: float | None = None
        self.server_s = submit_s  # without the way there and back

    async def connect(self, origin: str) -> DirectSocket:
        began = trio.current_time()
        stream = await open_stream(self.target, origin, self.replica)
        self.server_s = max(0.0, self.server_s - (trio.current_time() - began))
        return _HangUpSocket(stream, self)


class _HangUpSocket(DirectSocket):
    def __init__(self, stream: trio.abc.Stream, network: _HangUpNetwork) -> None:
        super().__init__(stream)
        self._network = network

    async def receive(self) -> bytes:
        network = self._network
        if not self._unsent:
            return await super().receive()
        request, self._unsent = self._unsent, bytearray()
        cut = network.share == _MID_UPLOAD
        body_bytes = len(request.partition(b"\r\n\r\n")[2])
        with suppress(trio.BrokenResourceError):
            await self._stream.send_all(request[: len(request) - cut * body_bytes // 2])
        if cut:
            await trio.sleep(POLL_S)  # for the server to begin on it
            network.left_after = POLL_S
            raise ConnectionAbortedError("the lab hung up")
        stay = network.server_s * network.share
        with trio.move_on_after(stay):
            return await super().receive()
        network.left_after = stay
        if network.listening:
            with suppress(OSError):
                self._endpoint.stop_sending()
                if data := await super().receive():
                    return data
        # Not a reset, after which the HTTP client might send the request again.
        raise ConnectionAbortedError("the lab hung up")


class AbandonedProbe:
    """Abandons submits and retries them. `new` and `replay` are the answers with no hang-up."""

    def __init__(self, jobs: ProbeJobs, new: SubmitAnswer, replay: SubmitAnswer) -> None:
        self.retried = trio.Event()  # set once other submits would not disturb it
        self.to_count: list[str] = []  # the operations whose work has to be counted
        self._jobs, self._client, self._new, self._replay = jobs, jobs.client, new, replay

    async def run(self) -> ProbeResult:
        trials = [late := await self._trial("abandoned", _LATE)]
        if isinstance(late.result, TrackedJob):
            if late.left_after is None:
                trials.append(await self._trial("abandoned-early", 0.0))
            elif late.left_after >= _QUICK_S * _LATE:
                trials.append(await self._trial("abandoned-early", _EARLY))
        if self._client.target.submit.files:
            trials.insert(0, await self._trial("abandoned-upload", _MID_UPLOAD))
        self.retried.set()
        self.to_count, found = [trial.operation for trial in trials], list[ProbeResult]()
        for trial in trials:
            if result := await self._judge(trial):
                found.append(result)
                if result.verdict == "fail":
                    break
        times = " and ".join(f"{t.left_after:.3f} s" for t in trials if t.left_after is not None)
        sound = passed(f"A submit was abandoned after {times}, and its retry gave a job.")
        return combined(found) or sound

    async def _judge(self, trial: _Trial) -> ProbeResult | None:
        async def repeat() -> TrackedJob:
            again = await self._trial(f"{trial.operation}-again", trial.share)
            self.to_count.append(again.operation)
            if isinstance(again.result, ProbeResult):
                raise TargetError(again.result.summary)
            return again.result

        if isinstance(trial.result, ProbeResult):
            return trial.result
        what = "its submit was abandoned"
        return await self._jobs.judge_disturbed(trial.result, what, trial.exchange, SHIELD, repeat)

    async def _trial(self, name: str, share: float) -> _Trial:
        jobs, client = self._jobs, self._client
        # Again if need be: an API may take one job at a time.
        for operation in (name, f"{name}-2", f"{name}-3"):
            await jobs.wait_for_slot()
            answer, left_after = await self._abandon(operation, share)
            # After a hang-up, any other error may be the server's word for that.
            if not answer or answer.job or not (left_after is None or answer.status in _NOT_NOW):
                break
            refused = client.submit_line(answer, "to be abandoned")
            if answer.status >= 500:
                client.note_unconfirmed(operation, refused)
                await jobs.new_job(operation)
            elif answer.status != 429 or operation != name:
                await jobs.wait_until_idle()
        else:
            refusal = unknown("The submit was refused before it was left.", [refused])
            return _Trial(operation, share, None, [], refusal)
        note = "a new key" if left_after is None else f"hanging up after {left_after:.2f} s"
        if cut := share == _MID_UPLOAD:
            note = "hanging up halfway through the upload"
        line = f"{client.request_line(self._new.response.request, note)} -> no answer"
        line = client.submit_line(answer, note) if answer else line
        left_at, known = trio.current_time(), client.operations[operation]
        if not (known.jobs or cut):  # half a request makes no job
            client.note_unconfirmed(operation, line, abandoned=True)
        await trio.sleep(
            self._new.took * (1.2 - max(0.0, share)) + POLL_S
        )  # until the handler has finished
        if known.jobs or cut or client.target.executions:
            again = await jobs.new_job(operation)
        else:
            again, doubt = await self._retry_uncounted(operation)
            # So early a hang-up may reach any server before its handler has begun.
            if doubt == "unknown" and (left_after or 0) < _QUICK_S * _LATE:
                doubt = "warn"
            known.unconfirmed[:1] = [replace(known.unconfirmed[0], doubt=doubt)] if doubt else []
        waited = trio.current_time() - left_at
        exchange = [line, client.submit_line(again, f"the same key, {waited:.1f} s later")]
        result = self._judge_retry(operation, again, exchange) or jobs.track_answer(again)
        return _Trial(operation, share, left_after, exchange, result)

    async def _abandon(self, name: str, share: float) -> tuple[SubmitAnswer | None, float | None]:
        """Submits and hangs up. Gives any answer that came anyway, and when it hung up, if ever."""
        client, submit_s = self._client, self._new.took - self._jobs.first.round_trip
        request = client.submission(name)
        network = _HangUpNetwork(client.target, replica_of(request) or HOME, submit_s, share)
        await client.wait_turn(request)
        try:
            with client.within_job_limit(request):
                started = await client.start(request, network)
            client.heed(started.response)
            return client.record(name, started, 0.0), network.left_after
        except TargetError:
            if network.left_after is None:
                raise
        return None, network.left_after

    def _judge_retry(self, name: str, again: SubmitAnswer, lines: list[str]) -> ProbeResult | None:
        known = self._client.operations[name]
        if again.lacks:
            return incomplete_replay(again, lines)
        self._client.require_tried(again)
        if again.operation != name and not known.errors:
            return not_tried("its key was spoilt by a rate limit", see="submit-errors")
        if not again.job or again.operation != name:
            summary = "After a submit was abandoned, its key never gave a job."
            return failed(summary, [lines[0], (known.errors or lines)[-1]], SHIELD)
        if len(known.jobs) > 1:
            return failed("After a submit was abandoned, its key made a second job.", lines, SHIELD)
        return None

    async def _retry_uncounted(self, operation: str) -> tuple[SubmitAnswer, ProbeVerdict | None]:
        """The retry, and any doubt that its job is the abandoned submit's and not a second one."""
        new, replay = self._new, self._replay
        if _replay_signs(new) != _replay_signs(replay):
            again = await self._jobs.new_job(operation)
            return again, None if _replay_signs(again) == _replay_signs(replay) else "unknown"
        other, again = await self._test_key(operation)
        if other and other.job and not again.job:
            # The key was free, and now belongs to the other body.
            self._client.operations[operation].jobs[other.job.id] = other.job
            return replace(other, operation=operation), "unknown"
        was_held = bool(other and 400 <= other.status < 500)
        took = max(other.took, again.took) if other and other.job else again.took
        if (saving := new.took - replay.took) < _QUICK_S:
            return again, None if was_held else "unknown"
        if took > replay.took + saving / 2:
            return again, "unknown"  # a key that was never settled may be taken over
        # Speed alone proves nothing: a second job may find the slow step cached.
        return again, None if was_held else "warn"

    async def _test_key(self, operation: str) -> tuple[SubmitAnswer | None, SubmitAnswer]:
        """Sends the key with another body, then the retry. Only a key that is held refuses."""
        client, name = self._client, f"{operation}-other"
        deadline = trio.current_time() + client.patience + self._jobs.first.took
        while not why_untriable(client) and trio.current_time() < deadline:
            other = await client.send(name, mismatched(client, operation, name))
            if other.status >= 500:
                client.note_unconfirmed(operation, client.submit_line(other, "another body"))
                break
            client.require_tried(other)
            again = await client.send(operation, client.submission(operation))
            if again.status >= 500:
                client.note_unconfirmed(operation, client.submit_line(again))
            if other.job or again.job:
                return other, again
            if again.status not in IN_FLIGHT:
                break
            await trio.sleep(retry_after(again.response))
        return None, await self._jobs.new_job(operation)


def _replay_signs(answer: SubmitAnswer) -> tuple[int, dict[str, str]]:
    """The status and headers by which an API may tell a replay from a new job."""
    headers = answer.response.headers
    return answer.status, {name: headers[name] for name in headers if "replay" in name}
