"""One request of the app's: what it sent, what the target made of it, and what came back."""

from dataclasses import dataclass

from chaoslab.features.proxy.director import Director
from chaoslab.features.proxy.jobs import Jobs, Known
from chaoslab.features.proxy.journal import Journal
from chaoslab.features.proxy.news import News, routes_of
from chaoslab.features.proxy.recognise import Asked, Recogniser, is_echo
from chaoslab.features.proxy.submit_body import SubmitBody
from chaoslab.target.api import TargetApi
from chaoslab_clients.http.coding import Decoder, WholeBody
from chaoslab_clients.http.events import RequestHead, ResponseHead
from chaoslab_clients.http.messages import Request, Response, Unreadable
from chaoslab_reports.proxy import history as h
from chaoslab_reports.proxy import sentences
from chaoslab_reports.proxy.operations import operations


@dataclass(frozen=True)
class Observers:
    journal: Journal
    jobs: Jobs
    director: Director
    api: TargetApi


class Exchange:
    """To the link it is an operation of its own, since retries are only joined afterwards."""

    def __init__(self, head: RequestHead, observers: Observers) -> None:
        self.head = head
        self.news: News | None = None
        self._observers = observers
        self._journal = journal = observers.journal
        self._recogniser = Recogniser(observers.jobs.target)
        self._asked = asked = Asked.of(head)
        self._request = Request(asked.method, observers.jobs.target.origin, head.target)
        self._body: SubmitBody | None = None
        self._known: Known | None = None
        self._key: str | None = None
        self._sent = b""  # the start of a submit's body, until the target has answered
        self.record = record = h.Request(journal.now(), asked.method, "")
        if self._recogniser.is_submit(asked):
            record.route, self._body = "submit", SubmitBody(asked)
            record.key = journal.key_number(self._recogniser.key(asked, b""))
        elif routes := routes_of(asked, observers.jobs):
            record.route, known = routes[0]
            record.job = known.index if known else None
        record.path = journal.path(asked)
        self.operation, self.route = str(len(journal.history.requests)), str(record.route)
        journal.history.requests.append(record)
        observers.director.reach(None, record.at)
        if record.route == "submit":
            observers.director.reach("tap", record.at)

    @property
    def is_open(self) -> bool:
        """Whether the app is waiting on it for a job, or for news of one."""
        return self.record.ending == "open" and self.record.route != "other"

    def sent(self, data: bytes) -> None:
        if self._body:
            self._body.add(data)

    def sent_all(self) -> None:
        record, journal, detail = self.record, self._journal, ""
        body, self._body = self._body, None
        if body:
            key = self._recogniser.key(self._asked, bytes(body.start))
            self._key, self._sent = key, bytes(body.start)
            record.key = journal.key_number(key)
            record.body = journal.body_number(body.fingerprint(key))
            detail = f"  (submit, {f'key {record.key}' if key else 'no key'})"
        if record.route != "other":
            journal.say("request", f"> {record.method} {record.path}{detail}")

    def answer_began(self, head: ResponseHead | None) -> None:
        """At the app. None is the start of a WebSocket."""
        self.record.status = head.status if head else 101
        if head and head.status == 429:
            self._observers.jobs.give_way(Response(self._request, head.status, head.headers))
        self.news = News(self._asked, head, self._observers.jobs, self._observers.api)
        if self._known and not self._observers.jobs.target.submit.job_id.reads_body:
            self._accepted()

    def over(self, ending: h.Ending) -> None:
        record = self.record
        record.ending, record.over_at = ending, self._journal.now()
        if ending == "answered" and self.news:
            self.news.ended()
            self._accepted()
        troubled = ending == "cut" or (record.status or 500) >= 500
        text = f"< {record.method} {record.path}  {sentences.what_the_app_got(record)}"
        self._journal.say("warning" if troubled else "request", text)

    def watch(self) -> "_SubmitWatch | None":
        """The gateway is passing it on to the target."""
        self.record.reached_target = self.record.route == "submit"
        return _SubmitWatch(self) if self.record.reached_target else None

    def target_answered(self, head: ResponseHead, body: WholeBody) -> None:
        api, jobs = self._observers.api, self._observers.jobs
        sent, self._sent = self._sent, b""
        self.record.target_status = head.status
        if not api.is_answer("submit", head.status):
            return
        try:
            job = api.read_job(Response(self._request, head.status, head.headers, body.content()))
        except Unreadable:
            self._journal.doubt(
                "a submit's answer had no job that `job_id` and each `url` in the target file "
                "could read"
            )
            return
        is_new = job.id not in jobs.by_id
        self._known = jobs.add(job, self._asked)
        if is_new:
            self._known.record.echoed = is_echo(job.id, self._key, self._asked, sent)
        self.record.job = self._known.index
        for operation in operations(self._journal.history) if is_new else ():
            if self.record.job in operation.jobs and len(operation.jobs) > 1:
                self._journal.say("harm", f"duplicate. {sentences.duplicate(operation)}")

    def _accepted(self) -> None:
        record = self.record
        if self._known and record.status == record.target_status and record.accepted_at is None:
            record.accepted_at = self._journal.now()
            self._observers.director.reach("accepted", record.accepted_at)


class _SubmitWatch:
    outlives_device = True

    def abandoned(self) -> None:
        """The answer is still read, since nothing else names the job."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def began(self, head: ResponseHead) -> None:
        self._head, self._body = head, WholeBody(Decoder(head.headers))

    def continued(self, data: bytes) -> None:
        self._body.add(data)

    def ended(self) -> None:
        self._exchange.target_answered(self._head, self._body)
