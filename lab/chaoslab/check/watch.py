"""Follows one job on the status route, which is the truth that the other probes are timed by."""

import math
import re

import trio

from chaoslab.check.caller import Caller
from chaoslab.target.selector import Answer, as_text
from chaoslab.target.session import BUSY, NOT_THERE_YET_S, TargetError
from chaoslab_clients.api import Job
from chaoslab_clients.messages import Response
from chaoslab_clients.platform import EndState

# Fields that change with the clock, whether or not anything happens.
_CLOCK_FIELD = re.compile(
    rb'"\w*((?i:time|elapsed|duration|date|now|_at|_ms|request_?id)\w*|At|eta|ts|age)"\s*:[^,}]*'
)


class Watch:
    def __init__(self, caller: Caller, job: Job) -> None:
        self.job = job
        self.began = trio.current_time()
        self.running_at = -math.inf  # it had not ended by then
        self.running: Response | None = None  # the last answer that said so
        self.state = ""  # in that answer
        self.state_since = math.inf
        self.changes: list[float] = []  # when the answer changed while the job ran
        self.end: EndState | None = None
        self.last: Response | None = None
        self.vanished = False
        self.stream_ended_at = math.inf
        self.answered = trio.Event()
        self.over = trio.Event()  # it has ended, or the wait has
        self._caller = caller

    @property
    def has_ended(self) -> bool:
        return bool(self.end) or self.stream_ended_at < math.inf

    @property
    def took(self) -> float:
        return max(0.0, min(self.running_at, self.stream_ended_at) - self.began)

    async def run(self) -> None:
        """Raises TargetError if the status route cannot be read."""
        target, failing_since = self._caller.target, math.inf
        while not (self.end or self.vanished):
            now = trio.current_time()
            try:
                await self._ask()
                failing_since = math.inf
            except TargetError as error:
                failing_since = min(failing_since, now)
                if trio.current_time() - failing_since >= self._tolerance(error):
                    raise
            if self.end or now > self.began + target.job_timeout:
                break
            if now > self.stream_ended_at + target.answer_timeout:
                break
            await trio.sleep(min(1.0, max(0.2, (now - self.began) / 20)))
        if self.last is None:
            await self._ask()  # it never answered, and this says why
        self.over.set()

    def _tolerance(self, error: TargetError) -> float:
        if error.status == 404:
            return NOT_THERE_YET_S
        passing = error.status is None or error.status >= 500
        # `ask` has already waited for a busy one.
        return self._caller.patience if self.running and passing and error.status not in BUSY else 0

    async def _ask(self) -> None:
        caller, asked_at = self._caller, trio.current_time()
        response = await caller.ask(caller.api.status(self.job))
        gone = response.status in (404, 410) and not caller.api.is_answer("status", response.status)
        if gone and self.running and asked_at - self.running_at >= NOT_THERE_YET_S:
            self.vanished, self.last = True, response
            return
        self.end = caller.read("status", response, caller.api.read_status).end
        self.last = response
        if not self.end:
            self._note_running(response, asked_at)
        self.answered.set()

    def _note_running(self, response: Response, asked_at: float) -> None:
        state = as_text(self._caller.target.routes["status"].state.select(Answer.of(response)))
        if state != self.state:
            self.state, self.state_since = state, trio.current_time()
        if self.running and _gist(response) != _gist(self.running):
            self.changes.append(asked_at)
        self.running, self.running_at = response, asked_at


def _gist(response: Response) -> bytes:
    return _CLOCK_FIELD.sub(b"", response.body[:4096])
