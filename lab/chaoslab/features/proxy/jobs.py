"""The jobs that the app has made, and their ends by the status route, asked outside the faults."""

from dataclasses import dataclass

import trio

from chaoslab.config.times import write_time
from chaoslab.features.proxy.journal import Journal, Tone
from chaoslab.features.proxy.recognise import Asked
from chaoslab.systems.target.session import POLL_S, Session, TargetError, retry_after
from chaoslab.systems.target.status_poller import StatusPoller
from chaoslab_clients.api import Job
from chaoslab_clients.http.messages import Response
from chaoslab_reports.history.events import EndState
from chaoslab_reports.proxy import history as h
from chaoslab_reports.proxy.results import ROUTE_NAMES, result_of

_SLOW_POLL_S = 2.0


@dataclass(frozen=True)
class Known:
    index: int
    job: Job  # with its real ID, which is never stored
    record: h.Job


class Jobs:
    def __init__(self, session: Session, journal: Journal, nursery: trio.Nursery) -> None:
        self.target = session.target
        self.by_id: dict[str, Known] = {}
        self._session = session
        self._journal = journal
        self._nursery = nursery

    def add(self, job: Job, submit: Asked) -> Known:
        if job.id not in self.by_id:
            journal, now = self._journal, self._journal.now()
            record = h.Job(journal.job_name(job.id, submit), now, now)
            home = self.target.origin + "/"
            record.elsewhere = any(not link.startswith(home) for link in job.links.values())
            self.by_id[job.id] = Known(len(journal.history.jobs), job, record)
            journal.history.jobs.append(record)
            journal.say("job", f"job {record.name} was made")
            self._nursery.start_soon(self._watch, self.by_id[job.id])
        return self.by_id[job.id]

    def fetched(self, known: Known, state: EndState, route: h.Route) -> None:
        if all(fetch.state != state for fetch in known.record.fetches):
            known.record.fetches.append(h.Fetch(self._journal.now(), state, route))
            text = f'the app got "{state}" for job {known.record.name} through {ROUTE_NAMES[route]}'
            self._journal.say("good", text)

    def unread(self, known: Known) -> None:
        if not known.record.fetches:
            known.record.unread_at = self._journal.now()

    def give_way(self, refusal: Response) -> None:
        """The app has met a rate limit, which the proxy's own questions may have used up."""
        self._session.pace.limited(retry_after(refusal))

    async def ask_once_more(self) -> None:
        async with trio.open_nursery() as nursery:
            for known in self.by_id.values():
                if known.record.state is None:
                    nursery.start_soon(self._ask, known)

    async def _watch(self, known: Known) -> None:
        journal, record = self._journal, known.record
        await self._ask(known)
        while record.state is None:
            await trio.sleep(_SLOW_POLL_S if record.problem else POLL_S)
            await self._ask(known)
        result = result_of(record, journal.so_far())
        while result.outcome == "not_fetched_yet":
            await trio.sleep(1)
            result = result_of(record, journal.so_far())
        if result.outcome in ("late", "never_fetched"):
            journal.say("harm", f"job {record.name} was not fetched in time: {result.reason}")

    async def _ask(self, known: Known) -> None:
        journal, record = self._journal, known.record
        reading = await StatusPoller(self._session, known.job).ask()
        state, age = reading.end, reading.answered_at - reading.asked_at
        problem = _without_the_body(reading.problem) if reading.problem else ""
        if record.state is not None:
            return
        if state:
            record.state, record.ended_at = state, journal.now()
            tone: Tone = "warning" if state == "failed" else "job"
            journal.say(tone, f"job {record.name} has {state} on the target")
        elif not problem:
            record.running_at = asked_at = journal.now() - age
            if asked_at - record.created_at > self.target.job_timeout:
                record.overdue = True
                limit = write_time(self.target.job_timeout)
                problem = f"it had not ended after {limit} (`job_timeout`)"
                if not any(job.state for job in journal.history.jobs):
                    problem += "; check `succeeded` and `failed` in [status]"
        if problem and problem != record.problem:
            journal.say("warning", f"job {record.name}: {problem}")
        record.problem = problem


def _without_the_body(error: TargetError) -> str:
    if error.status is None:
        return "its status route could not be asked"
    if error.status == 429:
        return "its status route told the proxy to slow down, for longer than `job_timeout`"
    if error.status >= 500:
        return f"its status route answered the proxy with {error.status}"
    if error.status < 300:
        return "`state` in [status] could not be read from its status route"
    return (
        f"its status route answered the proxy with {error.status}; check [status], and that "
        "[headers] may read the app's jobs"
    )
