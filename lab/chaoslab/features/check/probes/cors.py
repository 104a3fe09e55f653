"""cors: whether a page on another origin can send and read all that the target file needs.

The rules are those of the Fetch standard. A file that sends a cookie stands for a page whose
credentials mode is "include", and there no wildcard counts.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from chaoslab.features.check.client import ProbeClient, SubmitAnswer
from chaoslab.features.check.jobs import ProbeJobs
from chaoslab.features.check.results import ProbeResult, combined, failed, passed, unknown, warned
from chaoslab.features.check.subscriber import Subscriber
from chaoslab.systems.target.session import TargetError
from chaoslab.target_file.selector import HEADER, Selector
from chaoslab_clients.http.messages import Request, Response, media_type

_ANY_PAGE = "https://app.example"  # only ever the value of a header
_NAME_IT = "name your page as `Origin` in [headers]."
_ORIGIN, _CREDENTIALS, _METHODS, _HEADERS = (
    f"access-control-allow-{name}" for name in ("origin", "credentials", "methods", "headers")
)
_EXPOSE = "access-control-expose-headers"
# The browser writes these itself, so a page needs no leave to send them.
_BROWSERS_OWN = re.compile(
    r"accept-(charset|encoding)|cookie2?|date|dnt|expect|keep-alive|origin|referer|te|trailer"
    r"|user-agent|via|(proxy|sec)-.*"
)
_UNSAFE_BYTE = re.compile(r'["():<>?@\[\\\]{}]')
_SIMPLE_TYPES = ("application/x-www-form-urlencoded", "multipart/form-data", "text/plain")
_ALWAYS_READABLE = re.compile(
    r"cache-control|content-(language|length|type)|expires|last-modified|pragma"
)


@dataclass(frozen=True)
class WebPage:
    """A web page that makes one of the file's requests. It does no I/O."""

    origin: str
    request: Request

    @property
    def headers(self) -> dict[str, str]:
        return {name.decode().lower(): text.decode() for name, text in self.request.header_pairs}

    @property
    def _with_cookie(self) -> bool:
        return "cookie" in self.headers

    @property
    def unsafe_headers(self) -> list[str]:
        return sorted(
            name
            for name, value in self.headers.items()
            if not (_BROWSERS_OWN.fullmatch(name) or _is_safelisted(name, value))
        )

    @property
    def needs_preflight(self) -> bool:
        return bool(self.unsafe_headers) or self.request.method not in ("GET", "POST")

    def preflight(self) -> Request:
        """The browser's preflight request. It has no credentials, and follows no redirect."""
        request = self.request
        headers = {"User-Agent": "chaoslab", "Accept": "*/*", "Origin": self.origin}
        headers["Access-Control-Request-Method"] = request.method
        if self.unsafe_headers:
            headers["Access-Control-Request-Headers"] = ",".join(self.unsafe_headers)
        return Request("OPTIONS", request.origin, request.target, headers, wants_body=False)

    def actual(self) -> Request:
        return replace(self.request, headers=self.request.headers | {"Origin": self.origin})

    def not_shared(self, response: Response) -> str | None:
        """What is wrong with an answer that the browser would keep from the page."""
        allowed = response.headers.get(_ORIGIN)
        if allowed != self.origin and (allowed != "*" or self._with_cookie):
            anyone = " or *" * (not self._with_cookie)
            return f"Access-Control-Allow-Origin is not the page's origin{anyone}"
        if self._with_cookie and response.headers.get(_CREDENTIALS) != "true":
            return "a cookie needs Access-Control-Allow-Credentials: true"
        return None

    def not_allowed(self, preflight: Response) -> Iterator[str]:
        """What the answer to a preflight does not let the page send."""
        method = self.request.method
        if method not in ("GET", "POST") and not self._lists(preflight, _METHODS, method):
            yield f"Access-Control-Allow-Methods lacks {method}"
        if refused := [n for n in self.unsafe_headers if not self._lists(preflight, _HEADERS, n)]:
            star = refused == ["authorization"] and "*" in preflight.headers.get(_HEADERS, "")
            names = ", ".join(map(_spelt, refused)) + ", which * does not cover" * star
            yield f"Access-Control-Allow-Headers lacks {names}"

    def not_readable(self, response: Response, selectors: list[Selector | None]) -> str | None:
        names = {s.text.removeprefix(HEADER) for s in selectors if s and s.text.startswith(HEADER)}
        hidden = [
            _spelt(name)
            for name in sorted(names)
            if not (_ALWAYS_READABLE.fullmatch(name) or self._lists(response, _EXPOSE, name))
        ]
        unexposed = hidden and f"Access-Control-Expose-Headers lacks {', '.join(hidden)}"
        return self.not_shared(response) or unexposed or None

    def _lists(self, response: Response, header: str, name: str) -> bool:
        text = response.headers.get(header, "")
        names = [each.strip() for each in (text if header == _METHODS else text.lower()).split(",")]
        return name in names or ("*" in names and not self._with_cookie and name != "authorization")


def _is_safelisted(name: str, value: str) -> bool:
    if len(value.encode()) > 128:
        return False
    if name in ("accept-language", "content-language"):
        return bool(re.fullmatch(r"[0-9A-Za-z *,.;=-]*", value))
    if name == "range":
        return bool(re.fullmatch(r"bytes=\d+-\d*", value))
    simple = name == "accept" or (name == "content-type" and media_type(value) in _SIMPLE_TYPES)
    return simple and not _UNSAFE_BYTE.search(value)


def _spelt(name: str) -> str:
    return "Last-Event-ID" if name == "last-event-id" else name.title()


async def probe_cors(jobs: ProbeJobs, first: SubmitAnswer) -> ProbeResult:
    client, requests = jobs.client, _requests(jobs, first)
    named = WebPage("", first.response.request).headers.get("origin")  # the file's own
    pages = {what: WebPage(named or _ANY_PAGE, request) for what, request in requests.items()}
    samples = [first.response]
    if "ask for the status" in pages:
        samples.insert(0, await client.ask(pages["ask for the status"].actual()))
    with suppress(TargetError):  # a server that has no use for OPTIONS may just hang up
        samples.insert(0, await client.ask(pages["submit"].preflight()))
    if not any(map(_speaks_cors, samples)):
        summary = "The API sends no CORS headers."
        return passed(summary, fix="" if named else f"If only some origins get them, {_NAME_IT}")
    given = [each.headers[_ORIGIN] for each in samples if _ORIGIN in each.headers]
    if not named and given and re.fullmatch(r"[\w+.-]+://[\w.:\[\]-]+", given[0], re.ASCII):
        pages = {what: replace(page, origin=given[0]) for what, page in pages.items()}
    welcome, found = bool(named or given), list[ProbeResult]()
    for what, page in pages.items():
        if page.needs_preflight:
            answer = await client.ask(page.preflight())
            found += _judge_preflight(client, what, page, answer, welcome=welcome)
    if not welcome:
        summary = "The API speaks CORS, but not to a made-up origin, so not all of it was tried."
        found.append(warned(summary, fix=f"To try the rest, {_NAME_IT}"))
    elif not found:
        found += await _judge_answers(jobs, first, pages["submit"].origin)
    sound = "A page on another origin can send and read all that the file needs."
    return combined(found) or passed(sound)


def _speaks_cors(response: Response) -> bool:
    """Whether an answer shows CORS. To an origin not on its list, that may be `Vary: Origin`."""
    varies = re.search(r"(^|,)\s*origin\s*(,|$)", response.headers.get("vary", ""), re.I)
    return bool(varies) or any(name.startswith("access-control-") for name in response.headers)


def _requests(jobs: ProbeJobs, first: SubmitAnswer) -> dict[str, Request]:
    """The requests that the file needs, by what a page would be doing."""
    api, job, routes = jobs.client.api, jobs.first.job, jobs.client.target.routes
    requests = {"submit": first.response.request}
    if "status" in routes:
        requests["ask for the status"] = api.status(job)
    if api.can_open("events"):
        requests["subscribe"] = api.events(job, None, header_allowed=True)
    if "events" in routes and routes["events"].can_open:
        received = (event for stream in _event_streams(jobs) for event in stream.received)
        if cursor := next((event.cursor for event in received if event.cursor), None):
            requests["resume a stream"] = api.events(job, cursor, header_allowed=True)
    if "poll" in routes:
        requests["long-poll"] = api.long_poll(job, None)
    return {what: _as_sent(jobs.client, request) for what, request in requests.items()}


def _as_sent(client: ProbeClient, request: Request) -> Request:
    """The request with its captured values, and with its cookies if those are its login."""
    sent, steps = client.api.account.signed(request), client.target.setup
    by_cookie = steps and not any(step.capture for step in steps)
    return sent if by_cookie else replace(sent, credentials=request.credentials)


def _event_streams(jobs: ProbeJobs) -> list[Subscriber]:
    return [stream for stream in jobs.streams if stream.transport.route == "events"]


def _judge_preflight(
    client: ProbeClient, what: str, page: WebPage, answer: Response, *, welcome: bool
) -> list[ProbeResult]:
    """Judges a preflight. Even to a page that is not `welcome`, an API may list its headers."""
    if not welcome:
        problems = list(page.not_allowed(answer)) if _HEADERS in answer.headers else []
    elif answer.status >= 500 or answer.status == 429:
        return [unknown("A preflight got an error.", [client.line(answer)])]
    elif not 200 <= answer.status < 300:
        problems = [f"its preflight, which has no credentials, gets {answer.status} and not a 2xx"]
    else:
        problems = [unshared] if (unshared := page.not_shared(answer)) else []
        problems += page.not_allowed(answer)
    if not problems:
        return []
    note = f"to send {', '.join(map(_spelt, page.unsafe_headers)) or page.request.method}"
    line = client.header_line(answer, [_ORIGIN, _CREDENTIALS, _METHODS, _HEADERS], note)
    fix = "Answer OPTIONS before any check of credentials, and allow by name what the app sends."
    return [failed(f"A page cannot {what}: {'; '.join(problems)}.", [line], fix)]


async def _judge_answers(jobs: ProbeJobs, first: SubmitAnswer, origin: str) -> list[ProbeResult]:
    client = jobs.client
    stream = next((stream.head for stream in _event_streams(jobs) if stream.head), None)
    if not _unreadable(client, origin, first.response, jobs.first.running, stream):
        return []
    # Most servers add these headers only for a request with an Origin, so it takes one more job.
    client.operations["page"].headers = {"Origin": origin}
    answer = await jobs.new_job("page")
    job = client.require_job(answer)
    status = None
    if "status" in client.target.routes:
        status = await client.ask(WebPage(origin, client.api.status(job)).actual())
    if not client.api.can_open("events"):
        stream = None  # it is the submit's answer
    if stream:
        request = WebPage(origin, client.api.events(job, None, header_allowed=False)).actual()
        stream = None  # if a proxy holds its head back, that is for events-live to say
        await client.wait_turn(request)
        with client.connection_for(request, client.patience) as http:
            stream = await http.fetch(replace(request, wants_body=False))
            client.heed(stream)
    return _unreadable(client, origin, answer.response, status, stream)


def _unreadable(client: ProbeClient, origin: str, *answers: Response | None) -> list[ProbeResult]:
    """What a page could not read of the answers to a submit, a status and a stream."""
    target = client.target
    links = [spec.url for spec in target.routes.values()]
    status: list[Selector | None] = (
        [target.routes["status"].state] if "status" in target.routes else []
    )
    read = {
        "a submit's answer": [target.submit.job_id, *links, *target.submit.capture.values()],
        "a status": status,
        "a stream": [],
    }
    fix = "Send the CORS headers with every answer, and expose each header that the app reads."
    found = []
    for (what, selectors), answer in zip(read.items(), answers, strict=True):
        if answer is None or answer.status in (404, 429) or answer.status >= 500:
            continue  # a passing error, which something in front of the API may have written
        if problem := WebPage(origin, _as_sent(client, answer.request)).not_readable(
            answer, selectors
        ):
            line = client.header_line(answer, [_ORIGIN, _CREDENTIALS, _EXPOSE])
            found.append(failed(f"A page cannot read {what}: {problem}.", [line], fix))
    return found
