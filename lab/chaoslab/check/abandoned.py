"""key-abandoned: the caller hangs up in the middle of a submit, and then sends it again."""

import socket
from contextlib import suppress
from dataclasses import dataclass

import trio

from chaoslab.check.caller import Caller, Reply
from chaoslab.check.finding import Finding
from chaoslab.check.jobs import Jobs
from chaoslab.check.replay import lacking
from chaoslab.target.network import DirectNetwork, DirectSocket, open_stream
from chaoslab.target.session import POLL_S, TargetError
from chaoslab_clients.http import HttpClient

_LEAVE_AT = 2 / 3  # of a submit's time: late, so that the job is most likely stored by then
_QUICK_S = 0.08  # under this, the time of an answer does not tell a replay from a new job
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


class _HangingUp(DirectNetwork):
    """Its connections hang up if a request is not answered in time.

    With `listening` they close only their sending half. The server sees the same, and one that
    answers anyway still gives the job's ID.
    """

    def __init__(self, caller: Caller, submit_s: float, *, listening: bool) -> None:
        super().__init__(caller.target)
        self.listening = listening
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
        stay = network.server_s * _LEAVE_AT
        if network.listening and network.server_s < _QUICK_S:
            stay = 1.0  # leaving sooner could only end in "cannot tell"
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
) -> tuple[Finding, str | None]:
    """Also the operation to be counted. `retried` is set once other submits would not disturb."""
    caller, earlier = jobs.caller, None
    # Again if need be: a job may fail by chance, and an API may take one job at a time.
    for operation in ("abandoned", "abandoned-2", "abandoned-3"):
        heard, network = await _abandon(jobs, operation, usual)
        left = network.left_after is not None
        if heard and not heard.job and not left:
            refused = caller.submit_line(heard, "to be abandoned")
            if heard.status >= 500:
                caller.note_unseen(operation, refused)
                await jobs.start(operation)
            elif heard.status != 429 or operation != "abandoned":
                await jobs.quiet()
            finding = Finding("unknown", "The submit was refused before it was left.", [refused])
            continue
        note = f"hanging up after {network.left_after:.2f} s" if left else "a new key"
        line = f"{caller.request_line(usual.new.response.request, note)} -> no answer"
        line = caller.submit_line(heard, note) if heard else line
        left_at, unseen = trio.current_time(), caller.operations[operation].unseen
        if not (heard and heard.job):
            caller.note_unseen(operation, line, abandoned=True)
        await trio.sleep(usual.new.took / 2 + POLL_S)  # by then the handler would have finished
        again = await jobs.start(operation)
        retried.set()
        waited = trio.current_time() - left_at
        exchange = [line, caller.submit_line(again, f"the same key, {waited:.1f} s later")]
        if broken := _broken(caller, operation, again, exchange):
            return broken, operation
        if len(unseen) == 1 and unseen[0].abandoned and _is_replay(again, usual, network.server_s):
            unseen.clear()
        watch = jobs.follow(caller.require_job(again))
        await watch.over.wait()
        if not (left and jobs.first.end and (harm := watch.harm(jobs.first))):
            return _sound(network, earlier), operation
        exchange += [caller.line(watch.last)] if watch.last else []
        summary = (
            f"After its submit was abandoned, the job {harm}. One that was left alone did not."
        )
        finding = Finding("fail", summary, exchange, SHIELD)
        if earlier or not watch.end:
            break
        earlier = finding
    return earlier or finding, None


async def _abandon(jobs: Jobs, operation: str, usual: Usual) -> tuple[Reply | None, _HangingUp]:
    """The answer, if there was one after all."""
    caller = jobs.caller
    request, submit_s = caller.submission(operation), usual.new.took - jobs.first.round_trip
    # Where executions are counted, nothing is lost by hanging up altogether.
    network = _HangingUp(caller, submit_s, listening=not caller.target.executions)
    http = HttpClient(network, browser=False)
    await caller.wait_turn(request)
    caller.require_room(request)
    try:
        with caller.explaining(request), trio.move_on_after(caller.target.answer_timeout):
            response = await http.fetch(request)
            caller.heed(response)
            return caller.reply(operation, response, 0.0), network
    except TargetError:
        if network.left_after is None:
            raise
    finally:
        http.close_idle()
    return None, network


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


def _is_replay(again: Reply, usual: Usual, server_s: float) -> bool:
    """Whether the retry found a job and made none, so that the job is the abandoned submit's."""

    def marks(reply: Reply) -> tuple[int, dict[str, str]]:
        headers = reply.response.headers
        return reply.status, {name: headers[name] for name in headers if "replay" in name}

    if marks(usual.new) != marks(usual.replay):
        return marks(again) == marks(usual.replay)
    on_the_way = usual.new.took - server_s
    return server_s >= _QUICK_S and again.took - on_the_way < min(server_s / 2, 0.1)


def _sound(network: _HangingUp, earlier: Finding | None) -> Finding:
    if earlier:
        summary = "Of two jobs whose submits were abandoned, one failed. That may be chance."
        return Finding("warn", summary, earlier.exchange, SHIELD)
    if network.left_after is None:
        summary = "The answer came too soon to hang up before it, and a retry gave the same job."
        hint = "With [executions], the lab hangs up on even the quickest submit."
        return Finding("pass", summary, fix=hint * network.listening)
    after = f"{network.left_after:.3f} s"
    return Finding("pass", f"A submit was abandoned after {after}, and its retry gave a job.")
