"""status-cache: whether a cache may answer for a running job, by RFC 9111."""

import re
import time
from dataclasses import dataclass, replace

from chaoslab.config.times import write_time
from chaoslab.features.check.caller import Caller, attempt
from chaoslab.features.check.finding import Finding, combined
from chaoslab.features.check.watch import Watch
from chaoslab_clients.http.messages import Response, read_date

_HARMLESS_S = 2  # about the time between two polls
_LONGEST_S = 2**31  # section 1.2.2
_HEURISTIC_SHARE = 0.1  # of the time since Last-Modified: section 4.2.2, and what browsers do
_HEURISTIC_STATUSES = (200, 203, 204, 206, 300, 301, 308, 404, 405, 410, 414, 501)
_DIRECTIVE = re.compile(r'([^\s,=]+)(?:\s*=\s*(?:"([^"]*)"|([^\s,]*)))?')
_HEADERS = ["cache-control", "cdn-cache-control", "expires", "last-modified", "date"]
_FORBID = (
    "Send Cache-Control: no-store with a job's status, or no-cache if it has an ETag. Only an end "
    "state may be kept."
)
_VALIDATORS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}
_RENEW = "Make the ETag from the whole answer and send no Last-Modified, or else send no-store."

Directives = dict[str, str | None]


@dataclass(frozen=True)
class Reuse:
    """For how long a cache may serve an answer without asking the server."""

    seconds: float
    cache: str
    guessed: bool = False  # from Last-Modified, so it grows while the job is quiet


async def probe_caching(caller: Caller, watches: list[Watch]) -> Finding:
    """The first of `watches` is over."""
    kept = _judge_lifetimes(caller, [watch.running for watch in watches if watch.running])
    revalidated = await attempt(_revalidate(caller, watches[0]))
    return combined(f for f in (kept, revalidated) if f.verdict != "pass") or kept


async def _revalidate(caller: Caller, watch: Watch) -> Finding:
    """Asks about a job that has ended, as a browser does that has kept its running status."""
    sound, running = Finding("pass", "A status that was kept is replaced."), watch.running
    if not (running and watch.end) or watch.left_end or running.request.method != "GET":
        return sound
    headers, request = running.headers, running.request
    conditions = {ask: headers[name] for name, ask in _VALIDATORS.items() if name in headers}
    if not conditions or "no-store" in _directives(headers.get("cache-control", "")):
        return sound
    answer = await caller.ask(replace(request, headers=request.headers | conditions))
    if answer.status != 304:
        return sound
    exchange = [
        caller.header_line(running, [*_VALIDATORS, "date"], "while the job ran"),
        caller.line(answer, f"after its end, with {' and '.join(conditions)}"),
    ]
    summary = "A browser that kept the running status is told, after the end, that it still holds."
    changed_at, sent_at = (read_date(headers.get(name, "")) for name in ("last-modified", "date"))
    if "etag" not in headers and changed_at and changed_at >= (sent_at or time.time() - 1):
        summary += " Last-Modified cannot tell two changes in one second apart."
        return Finding("warn", summary, exchange, _RENEW)
    return Finding("fail", summary, exchange, _RENEW)


def _judge_lifetimes(caller: Caller, running: list[Response]) -> Finding:
    """`running` are answers about jobs that had not ended."""
    if not running:
        summary = "No job was seen running, so there was no such status to look at."
        return Finding("warn", summary, fix="Use a `body` whose job takes a few seconds.")
    kept = [(reuse, response) for response in running if (reuse := longest_reuse(response))]
    if not kept:
        return Finding("pass", "No cache would keep the status of a running job.")
    reuse, response = max(kept, key=lambda pair: pair[0].seconds)
    length = write_time(round(reuse.seconds, 1))
    if reuse.guessed:
        length = f"a tenth of the time since its Last-Modified, here {length}"
    summary = f"{reuse.cache} may keep the status of a running job for {length}."
    exchange = [caller.header_line(response, _HEADERS)]
    if reuse.seconds <= _HARMLESS_S:
        return Finding("warn", summary, exchange, _FORBID)
    return Finding("fail", f"{summary} Until then, the app sees no change.", exchange, _FORBID)


def longest_reuse(response: Response) -> Reuse | None:
    headers = response.headers
    if "*" in (name.strip() for name in headers.get("vary", "").split(",")):
        return None  # section 4.1
    said = _directives(headers.get("cache-control", ""))
    # RFC 9213: a CDN that is addressed by name reads nothing else.
    for_cdn = _directives(headers.get("cdn-cache-control", ""))
    found = [
        _reuse(response, said, "A browser", shared=False),
        _reuse(response, for_cdn or said, "A CDN or a proxy", shared=True),
    ]
    return max(filter(None, found), key=lambda reuse: reuse.seconds, default=None)


def _directives(text: str) -> Directives:
    """Of a directive that is there twice, the first counts."""
    found = reversed(list(_DIRECTIVE.finditer(text.lower())))
    return {each[1]: each[2] or each[3] for each in found}


def _reuse(response: Response, said: Directives, cache: str, *, shared: bool) -> Reuse | None:
    def bare(name: str) -> bool:
        """With a list of fields, it holds for those alone."""
        return name in said and not said[name]

    if "no-store" in said or bare("no-cache") or (shared and bare("private")):
        return None
    authorized = any(name.lower() == b"authorization" for name, _ in response.request.header_pairs)
    if shared and authorized and not said.keys() & {"public", "s-maxage", "must-revalidate"}:
        return None  # section 3.5
    headers = response.headers
    now = read_date(headers.get("date", "")) or time.time()
    if shared and "s-maxage" in said:
        return _fresh_for(_seconds(said["s-maxage"]), said, cache)
    if "max-age" in said:
        return _fresh_for(_seconds(said["max-age"]), said, cache)
    if "expires" in headers:  # one that is no date is in the past
        return _fresh_for(max(0.0, (read_date(headers["expires"]) or now) - now), said, cache)
    changed_at = read_date(headers.get("last-modified", ""))
    if changed_at and (response.status in _HEURISTIC_STATUSES or "public" in said):
        return Reuse(max(0.0, now - changed_at) * _HEURISTIC_SHARE, cache, guessed=True)
    return _fresh_for(0, said, cache)


def _fresh_for(seconds: float, said: Directives, cache: str) -> Reuse | None:
    # RFC 5861. The stale answer is served once, so it costs a poller one round, however long.
    if _seconds(said.get("stale-while-revalidate")) and "must-revalidate" not in said:
        seconds = max(seconds, min(_HARMLESS_S, _seconds(said["stale-while-revalidate"])))
    return Reuse(seconds, cache) if seconds else None


def _seconds(text: str | None) -> int:
    """A value that is no number makes the answer stale."""
    return min(int(text[:12]), _LONGEST_S) if text and re.fullmatch(r"[0-9]+", text) else 0
