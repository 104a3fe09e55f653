"""status-terminal and status-cache: whether an app that polls learns how its job ended."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import trio

from chaoslab.config.times import write_time
from chaoslab.features.check.client import ProbeClient
from chaoslab.features.check.results import (
    ProbeResult,
    attempt,
    combined,
    failed,
    inapplicable,
    passed,
    unknown,
    warned,
)
from chaoslab.features.check.tracked_job import TrackedJob
from chaoslab.guests.process import EPOCH
from chaoslab.runtime.virtual_clock import is_virtual
from chaoslab.systems.target.session import POLL_S
from chaoslab_clients.http.messages import Response, read_date

# Two come straight after another, to reach each of two replicas behind a load balancer.
_PAUSES_S = (0, POLL_S, POLL_S, 0, POLL_S, POLL_S)
_KEEP = (
    "Store the end state, never change it, and keep it for longer than a device may be away, "
    "however often it is read. Read it from where it was written, not from a replica that lags."
)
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


async def probe_terminal(tracked: TrackedJob) -> ProbeResult:
    """status-terminal: the job reaches an end state, and stays in it."""
    line = tracked.client.line
    await tracked.over.wait()
    assert tracked.last
    if tracked.vanished:
        assert tracked.running
        exchange = [line(tracked.running), line(tracked.last, "from then on")]
        return failed("The job disappeared without showing an end.", exchange, _KEEP)
    if tracked.final_failure:
        return unknown(tracked.final_failure.sentence)
    if not tracked.end:
        return _never_ended(tracked)
    ended = "succeeded" if tracked.end == "completed" else "failed"
    sound = f"The job {ended} {tracked.took:.1f} s after it was accepted, and stayed so."
    return await stays_ended(tracked) or passed(sound)


async def stays_ended(
    tracked: TrackedJob, pauses: Sequence[float] = _PAUSES_S
) -> ProbeResult | None:
    """Asks again about a job that has ended. None if all is well."""
    assert tracked.last
    for pause in pauses:
        await trio.sleep(pause)
        reading = await tracked.ask()
        if not reading.problem and reading.end != tracked.end:
            problem, tracked.left_end = "The job left its end state.", True
        elif reading.not_found and not tracked.is_unknown_at(reading.response):
            problem = "The job disappeared soon after it had ended."
        else:
            continue  # status-steady tells of any other failed poll
        assert reading.response
        later = f"{trio.current_time() - tracked.over_at:.1f} s later"
        exchange = [tracked.client.line(tracked.last), tracked.client.line(reading.response, later)]
        return failed(problem, exchange, _KEEP)
    return None


def _never_ended(tracked: TrackedJob) -> ProbeResult:
    assert tracked.last
    client, spec = tracked.client, tracked.client.target.routes["status"]
    # A state that is new at the end, or an end state elsewhere in the answer, points to the file.
    unmoved = tracked.state_since < tracked.stream_ended_at - 0.5
    body = tracked.last.body.decode(errors="replace")
    elsewhere = any(f'"{state}"' in body for state in (*spec.succeeded, *spec.failed))
    if not tracked.has_ended:
        summary = client.never_ended()
        fix = "If jobs take longer than that, raise `job_timeout`. See that a worker is running."
        return unknown(f"{summary[0].upper()}{summary[1:]}.", [client.line(tracked.last)], fix)
    late = tracked.running_at - tracked.stream_ended_at
    exchange = [client.line(tracked.last, f"{late:.0f} s after the stream told of the end")]
    if unmoved and not elsewhere and tracked.state != "null":
        fix = "Store a job's end state before announcing it, and let no cache keep a status."
        return failed("The job ended, and its status did not change.", exchange, fix)
    summary = f"No end was recognised: {client.api.describe_states('status')}."
    return unknown(summary, exchange, "Correct [status] in the target file.")


@dataclass(frozen=True)
class CacheLifetime:
    """For how long a cache may serve an answer without asking the server."""

    seconds: float
    cache: str
    guessed: bool = False  # from Last-Modified, so it grows while the job is quiet


async def probe_cache(client: ProbeClient, tracked_jobs: list[TrackedJob]) -> ProbeResult:
    """status-cache: no cache may answer for a running job, by RFC 9111. The first job is over."""
    if (method := client.target.routes["status"].method) != "GET":
        return inapplicable(f"the status is asked for by {method}, whose answers no cache keeps")
    kept = _judge_lifetimes(client, [each.running for each in tracked_jobs if each.running])
    revalidated = await attempt(_revalidate(tracked_jobs[0]))
    return combined(f for f in (kept, revalidated) if f.verdict != "pass") or kept


async def _revalidate(tracked: TrackedJob) -> ProbeResult:
    """Asks about a job that has ended, as a browser does that has kept its running status."""
    sound, running = passed("A status that was kept is replaced."), tracked.running
    if not (running and tracked.end) or tracked.left_end or running.request.method != "GET":
        return sound
    headers, request = running.headers, running.request
    conditions = {ask: headers[name] for name, ask in _VALIDATORS.items() if name in headers}
    if not conditions or "no-store" in _directives(headers.get("cache-control", "")):
        return sound
    answer = await tracked.client.ask(replace(request, headers=request.headers | conditions))
    if answer.status != 304:
        return sound
    exchange = [
        tracked.client.header_line(running, [*_VALIDATORS, "date"], "while the job ran"),
        tracked.client.line(answer, f"after its end, with {' and '.join(conditions)}"),
    ]
    summary = "A browser that kept the running status is told, after the end, that it still holds."
    changed_at, sent_at = (read_date(headers.get(name, "")) for name in ("last-modified", "date"))
    if "etag" not in headers and changed_at and changed_at >= (sent_at or _unix_time() - 1):
        summary += " Last-Modified cannot tell two changes in one second apart."
        return warned(summary, exchange, _RENEW)
    return failed(summary, exchange, _RENEW)


def _judge_lifetimes(client: ProbeClient, running: list[Response]) -> ProbeResult:
    """Judges the cache headers of answers about jobs that had not ended."""
    if not running:
        summary = "No job was seen running, so there was no such status to look at."
        return warned(summary, fix="Use a `body` whose job takes a few seconds.")
    kept = [(lifetime, each) for each in running if (lifetime := longest_lifetime(each))]
    if not kept:
        return passed("No cache would keep the status of a running job.")
    lifetime, response = max(kept, key=lambda pair: pair[0].seconds)
    length = write_time(round(lifetime.seconds, 1))
    if lifetime.guessed:
        length = f"a tenth of the time since its Last-Modified, here {length}"
    summary = f"{lifetime.cache} may keep the status of a running job for {length}."
    exchange = [client.header_line(response, _HEADERS)]
    if lifetime.seconds <= _HARMLESS_S:
        return warned(summary, exchange, _FORBID)
    return failed(f"{summary} Until then, the app sees no change.", exchange, _FORBID)


def longest_lifetime(response: Response) -> CacheLifetime | None:
    headers = response.headers
    if "*" in (name.strip() for name in headers.get("vary", "").split(",")):
        return None  # section 4.1
    said = _directives(headers.get("cache-control", ""))
    # RFC 9213: a CDN that is addressed by name reads nothing else.
    for_cdn = _directives(headers.get("cdn-cache-control", ""))
    found = [
        _lifetime(response, said, "A browser", shared=False),
        _lifetime(response, for_cdn or said, "A CDN or a proxy", shared=True),
    ]
    return max(filter(None, found), key=lambda lifetime: lifetime.seconds, default=None)


def _directives(text: str) -> Directives:
    """Parses Cache-Control. Of a directive that is there twice, the first counts."""
    found = reversed(list(_DIRECTIVE.finditer(text.lower())))
    return {each[1]: each[2] or each[3] for each in found}


def _lifetime(
    response: Response, said: Directives, cache: str, *, shared: bool
) -> CacheLifetime | None:
    def bare(name: str) -> bool:
        """Whether it is there with no list of fields, which would limit it to those."""
        return name in said and not said[name]

    if "no-store" in said or bare("no-cache") or (shared and bare("private")):
        return None
    authorized = any(name.lower() == b"authorization" for name, _ in response.request.header_pairs)
    if shared and authorized and not said.keys() & {"public", "s-maxage", "must-revalidate"}:
        return None  # section 3.5
    headers = response.headers
    now = read_date(headers.get("date", "")) or _unix_time()
    changed_at = read_date(headers.get("last-modified", ""))
    seconds = 0.0
    if shared and "s-maxage" in said:
        seconds = _seconds(said["s-maxage"])
    elif "max-age" in said:
        seconds = _seconds(said["max-age"])
    elif "expires" in headers:  # one that is no date is in the past
        seconds = max(0.0, (read_date(headers["expires"]) or now) - now)
    elif changed_at and (response.status in _HEURISTIC_STATUSES or "public" in said):
        return CacheLifetime(max(0.0, now - changed_at) * _HEURISTIC_SHARE, cache, guessed=True)
    # RFC 5861. The stale answer is served once, so it costs a poller one round, however long.
    if _seconds(said.get("stale-while-revalidate")) and "must-revalidate" not in said:
        seconds = max(seconds, min(_HARMLESS_S, _seconds(said["stale-while-revalidate"])))
    return CacheLifetime(seconds, cache) if seconds else None


def _unix_time() -> float:
    """The time on the server's clock, for an answer with no Date."""
    return EPOCH + trio.current_time() if is_virtual() else time.time()


def _seconds(text: str | None) -> int:
    """A directive's value. One that is no number makes the answer stale."""
    return min(int(text[:12]), _LONGEST_S) if text and re.fullmatch(r"[0-9]+", text) else 0
