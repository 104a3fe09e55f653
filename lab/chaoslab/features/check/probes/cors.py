"""cors: whether a page on another origin can send and read all that the target file needs.

The rules are those of the Fetch standard. A file that sends a cookie stands for a page whose
credentials mode is "include", and there no wildcard counts.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import trio

from chaoslab.features.check.client import Caller, Reply
from chaoslab.features.check.findings import Finding, combined
from chaoslab.features.check.jobs import Jobs
from chaoslab.systems.target.session import TargetError
from chaoslab.target.selector import HEADER, Selector
from chaoslab_clients.http.client import HttpClient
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
class Page:
    """A web page that makes one of the file's requests. It does no I/O."""

    origin: str
    request: Request

    @property
    def _headers(self) -> dict[str, str]:
        return {name.decode().lower(): text.decode() for name, text in self.request.header_pairs}

    @property
    def named_origin(self) -> str | None:
        """The file's own Origin header."""
        return self._headers.get("origin")

    @property
    def _with_cookie(self) -> bool:
        return "cookie" in self._headers

    @property
    def unsafe_headers(self) -> list[str]:
        return sorted(
            name
            for name, value in self._headers.items()
            if not (_BROWSERS_OWN.fullmatch(name) or _is_safelisted(name, value))
        )

    @property
    def needs_preflight(self) -> bool:
        return bool(self.unsafe_headers) or self.request.method not in ("GET", "POST")

    def preflight(self) -> Request:
        """It has no credentials, and follows no redirect."""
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


async def probe_cors(jobs: Jobs, first: Reply) -> Finding:
    caller, requests = jobs.caller, _requests(jobs, first)
    named = Page("", first.response.request).named_origin
    pages = {what: Page(named or _ANY_PAGE, request) for what, request in requests.items()}
    samples = [await caller.ask(pages["ask for the status"].actual()), first.response]
    with suppress(TargetError):  # a server that has no use for OPTIONS may just hang up
        samples.insert(0, await caller.ask(pages["submit"].preflight()))
    if not any(map(_speaks_cors, samples)):
        summary = "The API sends no CORS headers."
        return Finding(
            "pass", summary, fix="" if named else f"If only some origins get them, {_NAME_IT}"
        )
    given = [each.headers[_ORIGIN] for each in samples if _ORIGIN in each.headers]
    if not named and given and re.fullmatch(r"[\w+.-]+://[\w.:\[\]-]+", given[0], re.ASCII):
        pages = {what: replace(page, origin=given[0]) for what, page in pages.items()}
    welcome, found = bool(named or given), list[Finding]()
    for what, page in pages.items():
        if page.needs_preflight:
            answer = await caller.ask(page.preflight())
            found += _judge_preflight(caller, what, page, answer, welcome=welcome)
    if not welcome:
        summary = "The API speaks CORS, but not to a made-up origin, so not all of it was tried."
        found.append(Finding("warn", summary, fix=f"To try the rest, {_NAME_IT}"))
    elif not found:
        found += await _judge_answers(jobs, first, pages["submit"].origin)
    sound = "A page on another origin can send and read all that the file needs."
    return combined(found) or Finding("pass", sound)


def _speaks_cors(response: Response) -> bool:
    """To an origin that is not on its list, a server may show no more than `Vary: Origin`."""
    varies = re.search(r"(^|,)\s*origin\s*(,|$)", response.headers.get("vary", ""), re.I)
    return bool(varies) or any(name.startswith("access-control-") for name in response.headers)


def _requests(jobs: Jobs, first: Reply) -> dict[str, Request]:
    """By what a page would be doing."""
    api, job, routes = jobs.caller.api, jobs.first.job, jobs.caller.target.routes
    requests = {"submit": first.response.request, "ask for the status": api.status(job)}
    if "events" in routes:
        requests["subscribe"] = api.events(job, None, header_allowed=True)
        heard = (event for _, stream in jobs.streams for event in stream.heard)
        if cursor := next((event.cursor for event in heard if event.cursor), None):
            requests["resume a stream"] = api.events(job, cursor, header_allowed=True)
    if "poll" in routes:
        requests["long-poll"] = api.long_poll(job, None)
    return requests


def _judge_preflight(
    caller: Caller, what: str, page: Page, answer: Response, *, welcome: bool
) -> list[Finding]:
    """To a page that is not `welcome`, an API may still say which headers it would allow."""
    if not welcome:
        problems = list(page.not_allowed(answer)) if _HEADERS in answer.headers else []
    elif answer.status >= 500 or answer.status == 429:
        return [Finding("unknown", "A preflight got an error.", [caller.line(answer)])]
    elif not 200 <= answer.status < 300:
        problems = [f"its preflight, which has no credentials, gets {answer.status} and not a 2xx"]
    else:
        problems = [unshared] if (unshared := page.not_shared(answer)) else []
        problems += page.not_allowed(answer)
    if not problems:
        return []
    note = f"to send {', '.join(map(_spelt, page.unsafe_headers)) or page.request.method}"
    line = caller.header_line(answer, [_ORIGIN, _CREDENTIALS, _METHODS, _HEADERS], note)
    fix = "Answer OPTIONS before any check of credentials, and allow by name what the app sends."
    return [Finding("fail", f"A page cannot {what}: {'; '.join(problems)}.", [line], fix)]


async def _judge_answers(jobs: Jobs, first: Reply, origin: str) -> list[Finding]:
    caller = jobs.caller
    stream = next((stream.head for _, stream in jobs.streams if stream.head), None)
    if not _unreadable(caller, origin, first.response, jobs.first.running, stream):
        return []
    # Most servers add these headers only for a request with an Origin, so it takes one more job.
    caller.operations["page"].headers = {"Origin": origin}
    reply = await jobs.start("page")
    job = caller.require_job(reply)
    status = await caller.ask(Page(origin, caller.api.status(job)).actual())
    if stream:
        stream = await _head(
            caller, Page(origin, caller.api.events(job, None, header_allowed=False))
        )
    return _unreadable(caller, origin, reply.response, status, stream)


async def _head(caller: Caller, page: Page) -> Response | None:
    """Of a stream. None if a proxy holds it back, which is for events-live to say."""
    http, request = HttpClient(caller.network, browser=False), page.actual()
    await caller.wait_turn(request)
    try:
        with caller.explaining(request), trio.move_on_after(caller.patience):
            response = await http.open(request)
            response.close()
            caller.heed(response.head)
            return response.head
        return None
    finally:
        http.close_idle()


def _unreadable(
    caller: Caller, origin: str, submit: Response, status: Response | None, stream: Response | None
) -> list[Finding]:
    target = caller.target
    links = [follow.url for follow in target.routes.values()]
    answers: list[tuple[str, Response | None, list[Selector | None]]] = [
        ("a submit's answer", submit, [target.submit.job_id, *links]),
        ("a status", status, [target.routes["status"].state]),
        ("a stream", stream, []),
    ]
    fix = "Send the CORS headers with every answer, and expose each header that the app reads."
    found = []
    for what, answer, selectors in answers:
        if answer is None or answer.status in (404, 429) or answer.status >= 500:
            continue  # a passing error, which something in front of the API may have written
        if problem := Page(origin, answer.request).not_readable(answer, selectors):
            line = caller.header_line(answer, [_ORIGIN, _CREDENTIALS, _EXPOSE])
            found.append(Finding("fail", f"A page cannot read {what}: {problem}.", [line], fix))
    return found
