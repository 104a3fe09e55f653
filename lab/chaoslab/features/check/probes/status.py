"""status-terminal."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import trio

from chaoslab.config.times import write_time
from chaoslab.features.check.client import Caller, attempt, sentence
from chaoslab.features.check.findings import Finding, combined
from chaoslab.features.check.watch import Mishap, Watch
from chaoslab.systems.target.session import POLL_S
from chaoslab_clients.http.messages import Response, read_date

# Two come straight after another, to reach each of two replicas that take turns.
_PAUSES_S = (0, POLL_S, POLL_S, 0, POLL_S, POLL_S)
_KEEP = (
    "Store the end state, never change it, and keep it for longer than a device may be away, "
    "however often it is read. Read it from where it was written, not from a replica that lags."
)


async def probe_status(caller: Caller, watch: Watch) -> Finding:
    await watch.over.wait()
    assert watch.last
    if watch.vanished:
        assert watch.running
        exchange = [caller.line(watch.running), caller.line(watch.last, "from then on")]
        return Finding("fail", "The job disappeared without showing an end.", exchange, _KEEP)
    if watch.problem:
        return Finding("unknown", sentence(watch.problem.error))
    if not watch.end:
        return _never_ended(caller, watch)
    ended = "succeeded" if watch.end == "completed" else "failed"
    sound = f"The job {ended} {watch.took:.1f} s after it was accepted, and stayed so."
    return await stays_ended(caller, watch) or Finding("pass", sound)


async def stays_ended(
    caller: Caller, watch: Watch, pauses: Sequence[float] = _PAUSES_S
) -> Finding | None:
    """Asks again about a job that has ended. None if all is well."""
    assert watch.last
    for pause in pauses:
        await trio.sleep(pause)
        answer = await watch.ask()
        if not isinstance(answer, Mishap):
            if caller.api.read_status(answer).end == watch.end:
                continue
            problem, watch.left_end = "The job left its end state.", True
        elif answer.not_found and answer.response:
            problem, answer = "The job disappeared soon after it had ended.", answer.response
        else:
            continue  # status-steady tells of it
        later = f"{trio.current_time() - watch.over_at:.1f} s later"
        exchange = [caller.line(watch.last), caller.line(answer, later)]
        return Finding("fail", problem, exchange, _KEEP)
    return None


def _never_ended(caller: Caller, watch: Watch) -> Finding:
    assert watch.last
    follow = caller.target.routes["status"]
    # A state that is new at the end, or an end state elsewhere in the answer, points to the file.
    unmoved = watch.state_since < watch.stream_ended_at - 0.5
    body = watch.last.body.decode(errors="replace")
    elsewhere = any(f'"{state}"' in body for state in (*follow.succeeded, *follow.failed))
    if not watch.has_ended:
        summary = caller.never_ended()
        fix = "If jobs take longer than that, raise `job_timeout`. See that a worker is running."
        exchange = [caller.line(watch.last)]
        return Finding("unknown", f"{summary[0].upper()}{summary[1:]}.", exchange, fix)
    late = watch.running_at - watch.stream_ended_at
    exchange = [caller.line(watch.last, f"{late:.0f} s after the stream told of the end")]
    if unmoved and not elsewhere and watch.state != "null":
        fix = "Store a job's end state before announcing it, and let no cache keep a status."
        return Finding("fail", "The job ended, and its status did not change.", exchange, fix)
    summary = f"No end was recognised: {caller.api.describe_states('status')}."
    return Finding("unknown", summary, exchange, "Correct [status] in the target file.")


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
