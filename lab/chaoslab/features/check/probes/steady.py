"""status-steady and events-steady: the trouble that any probe met on the way, with any job.

The lab waits such trouble out, to get on with its probes. A plain app does not.
"""

from collections.abc import Iterator

from chaoslab.features.check.client import Caller, sentence
from chaoslab.features.check.findings import Finding, combined
from chaoslab.features.check.jobs import Jobs
from chaoslab.features.check.subscriber import Subscriber, quote
from chaoslab.features.check.watch import Mishap, Watch
from chaoslab_clients.http.messages import Response
from chaoslab_reports.wording import counted

_STORE_FIRST = (
    "Store the job before answering its submit, and read it from where it was written, not from a "
    "replica or a cache that lags. An app takes a 404 for a job that is gone."
)
_OWN_ANSWERS = (
    "Find what answers in the API's place, such as a portal, a sign-in page or a fallback route, "
    "and have it use an error status. An app must never take such a 200 for news of its job."
)
_FIND_CAUSE = "Find the cause in the server's log. An app must ask again after such an error."


def judge_status_steady(jobs: Jobs) -> Finding:
    caller, watches = jobs.caller, list(jobs.watches.values())
    troubles = [trouble for watch in watches for trouble in _status_troubles(jobs, watch)]
    routes = {caller.api.status(watch.job).target for watch in watches}
    troubles += [
        _passing_error(caller, "status route", outage)
        for outage in caller.outages
        if outage.request.target in routes
    ]
    sound = f"Every question about {counted(len(watches), 'job')} got its status."
    return combined(troubles) or Finding("pass", sound)


def _status_troubles(jobs: Jobs, watch: Watch) -> Iterator[Finding]:
    caller = jobs.caller
    for mishap in reversed(watch.mishaps):  # the last of a kind shows how long it lasted
        # It is for status-terminal to say that a job went for good, or that the first was lost.
        lost = watch is jobs.first and watch.problem and mishap.at > watch.answered_at
        if not (lost or (mishap.not_found and mishap.at > watch.over_at)):
            yield _judge_mishap(caller, watch, mishap, lasting=mishap is watch.problem)
    if watch.went_back:
        later, earlier = watch.went_back
        summary = "A job's status went back to an earlier state."
        exchange = [caller.line(later), caller.line(earlier, "a moment later")]
        fix = "Unless the job was retried, a replica or a cache lags: read from the primary."
        yield Finding("warn", summary, exchange, fix)


def _judge_mishap(caller: Caller, watch: Watch, mishap: Mishap, *, lasting: bool) -> Finding:
    response, note = mishap.response, f"{mishap.at - watch.began:.1f} s after the submit's answer"
    if response and mishap.not_found:
        summary = f'A job that had been accepted was "not found" ({response.status}).'
        return Finding("fail", summary, [caller.line(response, note)], _STORE_FIRST)
    if response and mishap.not_json:
        summary = f"The status route answered {response.status} with something that is no status."
        return Finding("fail", summary, [caller.line(response, note)], _OWN_ANSWERS)
    # A state that matches nothing may be a mistake in the file.
    if lasting or (response and response.status < 300):
        return Finding("unknown", "A job's status could not be read.", [sentence(mishap.error)])
    if response is None:
        summary = "A question to the status route got no answer."
        return Finding("warn", summary, [sentence(mishap.error)], _FIND_CAUSE)
    return _passing_error(caller, "status route", response)


def _passing_error(caller: Caller, route: str, response: Response) -> Finding:
    summary, exchange = f"The {route} answered {response.status} for a time.", caller.line(response)
    if response.status >= 500 or response.status in (408, 409, 425, 429):
        return Finding("warn", summary, [exchange], _FIND_CAUSE)
    fix = "An app gives up at such a status. For a passing error, answer 503."
    return Finding("fail", summary, [exchange], fix)


def judge_events_steady(jobs: Jobs) -> Finding:
    caller = jobs.caller
    troubles = [each for pair in jobs.streams for each in _stream_troubles(caller, *pair)]
    # The subscriber who was cut most often has the best evidence.
    watch, stream = max(jobs.streams, key=lambda pair: len(_cuts(*pair)))
    if cuts := _cuts(watch, stream):
        lasted = ", ".join(f"{seconds:.1f} s" for seconds in cuts[:5])
        summary = f"A stream was cut {counted(len(cuts), 'time')} while its job ran."
        fix = (
            "If each lasts as long as the others, a proxy or the server limits a response's total "
            "time, and no heartbeat helps. Lift that limit for streams, or be sure that the app "
            "reconnects and resumes."
        )
        line = f"{caller.request_line(stream.request)} -> 200, cut after {lasted}"
        troubles.append(Finding("warn", summary, [line], fix))
    opened = sum(stream.head is not None for _, stream in jobs.streams)
    sound = f"{counted(opened, 'stream')} opened, and none was cut or garbled."
    return combined(troubles) or Finding("pass", sound)


def _cuts(watch: Watch, stream: Subscriber) -> list[float]:
    return [c.lasted for c in stream.closes if c.at < watch.running_at and not c.deliberate]


def _stream_troubles(caller: Caller, watch: Watch, stream: Subscriber) -> Iterator[Finding]:
    for refusal in stream.overcome:
        if refusal.status == 404:
            summary = 'The stream of a job that had been accepted was "not found" (404).'
            yield Finding("fail", summary, [caller.line(refusal)], _STORE_FIRST)
        elif refusal.status == 200:
            summary = "The stream's route answered 200 with something that is no stream."
            yield Finding("fail", summary, [caller.line(refusal)], _OWN_ANSWERS)
        elif refusal.status != 429 and "retry-after" not in refusal.headers:
            yield _passing_error(caller, "stream", refusal)
    request = caller.request_line(stream.request)
    if garbled := next((event for event in stream.heard if "\ufffd" in event.data), None):
        summary = "An event has U+FFFD, which stands where a character was broken."
        fix = (
            "A relay probably decodes each chunk by itself, and so breaks a character that is "
            "split over two. Pass the bytes on, or use a streaming UTF-8 decoder."
        )
        yield Finding("warn", summary, [f"{request} -> {quote(caller, garbled)}"], fix)
    if stream.end and watch.end and watch.last and stream.end.end != watch.end:
        summary = "The stream and the status route disagree on whether a job succeeded."
        exchange = [f"{request} -> {quote(caller, stream.end)}", caller.line(watch.last)]
        fix = "Send an end event only for the job's own end, or correct the states in [events]."
        yield Finding("fail", summary, exchange, fix)
