"""The status poller: learns what became of a target's job by asking, outside the faults."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import trio

from chaoslab.systems.target.session import BUSY, GONE, POLL_S, Session, TargetError
from chaoslab.target_file.selector import Answer, as_text
from chaoslab_clients.api import JobHandle
from chaoslab_clients.follower import NOT_FOUND_GRACE_S
from chaoslab_clients.http.messages import Request, Response
from chaoslab_clients.platform import EndState

_SLOWING = 0.05  # so a day costs a few hundred questions


@dataclass(frozen=True)
class StatusReading:
    """What one question to the status route found, at some time between asking and answer."""

    asked_at: float
    answered_at: float
    response: Response | None
    end: EndState | None = None
    state: str = ""  # as the target names it, so not yet safe to show
    problem: TargetError | None = None  # why it has no state

    @property
    def not_found(self) -> bool:
        return self.problem is not None and self.problem.status in GONE


class StatusPoller:
    """Asks about one job, and keeps what it has learnt. Its times are on `clock`."""

    def __init__(
        self, session: Session, job: JobHandle, clock: Callable[[], float] = trio.current_time
    ) -> None:
        self.job = job
        self.end: EndState | None = None
        self.ended_at = math.inf  # when the lab learnt of it, so never too early
        self.running_at = -math.inf  # it had not ended by then
        self.state = ""  # then
        self.problem: TargetError | None = None  # of the last question
        self.gave_up = False
        self._session = session
        self._clock = clock
        self._news: object = None  # what the last answer came to
        self._news_since = clock()

    async def poll(self, is_settled: Callable[[], bool] = lambda: False) -> None:
        """Asks until the job ends, `gave_up` is set, or it has asked since `is_settled`."""
        while True:
            last = is_settled()
            await self.ask()
            if self.end or self.gave_up or (last and is_settled()):
                return
            await trio.sleep(self.pause())

    async def ask(self) -> StatusReading:
        """Puts one question, and takes in the answer."""
        session, response, sent_at = self._session, None, trio.current_time()
        end, state, problem = None, "", None
        try:
            response, sent_at = await session.ask_in_turn(self.question())
            end = session.read("status", response, session.api.read_status).end
            state = as_text(session.target.routes["status"].state.select(Answer.of(response)))
        except TargetError as error:
            problem = error
        now = self._clock()
        reading = StatusReading(
            now - (trio.current_time() - sent_at), now, response, end, state, problem
        )
        if (news := (state, problem and (problem.status or 0))) != self._news:
            self._news, self._news_since = news, now
        self.learn(reading)
        return reading

    def question(self) -> Request:
        return self._session.api.status(self.job)

    def learn(self, reading: StatusReading) -> None:
        """Takes in one answer. A subclass adds what it needs to remember."""
        self.problem = reading.problem
        if self.end or reading.problem:
            return
        if reading.end:
            self.end, self.ended_at = reading.end, reading.answered_at
        else:
            self.running_at, self.state = reading.asked_at, reading.state

    def pause(self) -> float:
        """The time until the next question. It grows once the answer has long been the same."""
        target = self._session.target
        is_refused = self.problem is not None and self.problem.status not in (None, *BUSY)
        usual = target.answer_timeout if is_refused else target.job_timeout
        return max(POLL_S, (self._clock() - self._news_since - usual) * _SLOWING)


async def wait_for_end(
    session: Session, job: JobHandle, on_running: Callable[[], None] = lambda: None
) -> EndState:
    """The end of a job that has just been made. Raises TargetError if none can be had."""
    poller, known_by = StatusPoller(session, job), trio.current_time() + NOT_FOUND_GRACE_S
    with trio.move_on_after(session.target.job_timeout):
        while not (reading := await poller.ask()).end:
            if not reading.problem:
                on_running()
            elif reading.problem.status != 404 or reading.answered_at > known_by:
                raise reading.problem
            await trio.sleep(POLL_S)
        return reading.end
    raise TargetError(session.never_ended())
