"""status-steady and events-steady: the trouble that any probe met on the way, with any job.

The lab waits such trouble out, to get on with its probes. A plain app does not.
"""

from collections.abc import Iterator

from chaoslab.features.check.client import ProbeClient
from chaoslab.features.check.jobs import ProbeJobs
from chaoslab.features.check.results import ProbeResult, combined, failed, passed, unknown, warned
from chaoslab.features.check.subscriber import Subscriber
from chaoslab.features.check.tracked_job import TrackedJob
from chaoslab.features.check.transports import Transport
from chaoslab.systems.target.session import is_rate_limit
from chaoslab.systems.target.status_poller import StatusReading
from chaoslab.target_file.selector import Answer
from chaoslab_clients.http.messages import Response, Unreadable
from chaoslab_reports.wording import counted

_STATUS_LAG_S = 1.0  # by which a status may follow its stream
_STORE_FIRST = (
    "Store the job before answering its submit, and read it from where it was written, not from a "
    "replica or a cache that lags. An app takes a 404 for a job that is gone."
)
_SHARE = "Keep jobs in a store that all replicas share, such as the database or Redis."
_OWN_ANSWERS = (
    "Find what answers in the API's place, such as a portal, a sign-in page or a fallback route, "
    "and have it use an error status. An app must never take such a 200 for news of its job."
)
_FIND_CAUSE = "Find the cause in the server's log. An app must ask again after such an error."


def judge_status_steady(jobs: ProbeJobs) -> ProbeResult:
    """status-steady: every poll of every job got a status."""
    client, tracked_jobs = jobs.client, list(jobs.by_id.values())
    troubles = [trouble for tracked in tracked_jobs for trouble in _status_troubles(jobs, tracked)]
    routes = {client.api.status(tracked.job).target for tracked in tracked_jobs}
    troubles += [
        _judge_error_status(client, "status route", outage)
        for outage in client.outages
        if outage.request.target in routes
    ]
    sound = f"Every question about {counted(len(tracked_jobs), 'job')} got its status."
    return combined(troubles) or passed(sound)


def _status_troubles(jobs: ProbeJobs, tracked: TrackedJob) -> Iterator[ProbeResult]:
    client = jobs.client
    for failure in reversed(tracked.failures):  # the last of a kind shows how long it lasted
        # It is for status-terminal to say that a job went for good, or that the first was lost.
        at = failure.answered_at
        lost = tracked is jobs.first and tracked.final_failure and at > tracked.answered_at
        if not (lost or (failure.not_found and at > tracked.over_at)):
            yield _judge_failed_poll(tracked, failure)
    if tracked.went_back:
        later, earlier = tracked.went_back
        summary = "A job's status went back to an earlier state."
        exchange = [client.line(later), client.line(earlier, "a moment later")]
        fix = "Unless the job was retried, a replica or a cache lags: read from the primary."
        yield warned(summary, exchange, fix)


def _judge_failed_poll(tracked: TrackedJob, failure: StatusReading) -> ProbeResult:
    assert failure.problem
    client, response = tracked.client, failure.response
    note = f"{failure.answered_at - tracked.began:.1f} s after the submit's answer"
    if response and failure.not_found and tracked.is_unknown_at(response):
        summary = (
            f'A job is "not found" ({response.status}) on one replica, while another knows it: '
            "jobs are kept in one process's memory."
        )
        assert tracked.last
        return failed(summary, [client.line(tracked.last), client.line(response, note)], _SHARE)
    if response and failure.not_found:
        summary = f'A job that had been accepted was "not found" ({response.status}).'
        return failed(summary, [client.line(response, note)], _STORE_FIRST)
    if response and 200 <= response.status < 300 and not _has_json(response):
        summary = f"The status route answered {response.status} with something that is no status."
        return failed(summary, [client.line(response, note)], _OWN_ANSWERS)
    # A state that matches nothing may be a mistake in the file.
    if failure.problem is tracked.final_failure or (response and response.status < 300):
        return unknown("A job's status could not be read.", [failure.problem.sentence])
    if response is None:
        summary = "A question to the status route got no answer."
        return warned(summary, [failure.problem.sentence], _FIND_CAUSE)
    return _judge_error_status(client, "status route", response)


def _has_json(response: Response) -> bool:
    """Whether a selector could read an answer, as it cannot a sign-in page or `null`."""
    try:
        return bool(Answer.of(response).json())
    except Unreadable:
        return False


def _judge_error_status(client: ProbeClient, route: str, response: Response) -> ProbeResult:
    summary, exchange = f"The {route} answered {response.status} for a time.", client.line(response)
    if response.status >= 500 or response.status in (408, 409, 425, 429):
        return warned(summary, [exchange], _FIND_CAUSE)
    fix = "An app gives up at such a status. For a passing error, answer 503."
    return failed(summary, [exchange], fix)


def judge_events_steady(jobs: ProbeJobs, transport: Transport) -> ProbeResult:
    """events-steady: every stream opened, and stayed whole until its job's end."""
    streams = [stream for stream in jobs.streams if stream.transport is transport]
    troubles = [each for stream in streams for each in _stream_troubles(stream)]
    # The subscriber who was cut most often has the best evidence.
    stream = max(streams, key=lambda each: len(_cuts(each)))
    if cuts := _cuts(stream):
        lasted = ", ".join(f"{seconds:.1f} s" for seconds in cuts[:5])
        summary = f"A {transport.noun} was cut {counted(len(cuts), 'time')} while its job ran."
        fix = (
            "If each lasts as long as the others, a proxy or the server limits a response's total "
            "time, and no heartbeat helps. Lift that limit for streams, or be sure that the app "
            "reconnects and resumes."
        )
        line = f"{jobs.client.request_line(stream.request)} was cut after {lasted}"
        troubles.append(warned(summary, [line], fix))
    opened = sum(stream.head is not None for stream in streams)
    sound = f"{counted(opened, 'subscriber')} got through, and nothing was cut or garbled."
    return combined(troubles) or passed(sound)


def _cuts(stream: Subscriber) -> list[float]:
    running_at = stream.tracked.running_at
    return [c.lasted for c in stream.disconnects if c.at < running_at and not c.deliberate]


def _stream_troubles(stream: Subscriber) -> Iterator[ProbeResult]:
    client, tracked, noun = stream.client, stream.tracked, stream.transport.noun
    for refusal in stream.past_refusals:
        if refusal.status == 404:
            summary = f'The {noun} of a job that had been accepted was "not found" (404).'
            yield failed(summary, [client.line(refusal)], _STORE_FIRST)
        elif refusal.status == 200:
            summary = f"The {noun}'s route answered 200 with something that is no {noun}."
            yield failed(summary, [client.line(refusal)], _OWN_ANSWERS)
        elif not is_rate_limit(refusal):
            yield _judge_error_status(client, noun, refusal)
    request = client.request_line(stream.request)
    if garbled := next((event for event in stream.received if "\ufffd" in event.data), None):
        summary = "An event has U+FFFD, which stands where a character was broken."
        fix = (
            "A relay probably decodes each chunk by itself, and so breaks a character that is "
            "split over two. Pass the bytes on, or use a streaming UTF-8 decoder."
        )
        yield warned(summary, [f"{request} -> {stream.quote(garbled)}"], fix)
    if stream.end and stream.end.is_close:
        if (early := tracked.running_at - stream.end.at) > _STATUS_LAG_S:
            summary = f"A stream ended properly {early:.1f} s before its job did."
            fix = "Close a stream only at its job's end, or remove `ends_by_closing` from [events]."
            yield failed(summary, stream.transcript(), fix)
    elif stream.end and tracked.end and tracked.last and stream.end.end != tracked.end:
        summary = f"The {noun} and the status route disagree on whether a job succeeded."
        exchange = [f"{request} -> {stream.quote(stream.end)}", client.line(tracked.last)]
        table = stream.transport.table
        fix = f"Send an end event only for the job's own end, or correct the states in {table}."
        yield failed(summary, exchange, fix)
