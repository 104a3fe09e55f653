"""events-unknown-job: a subscriber to a job that does not exist is refused."""

import re
from urllib.parse import quote

from chaoslab.features.check.results import (
    ProbeResult,
    failed,
    not_tried,
    passed,
    unknown,
    warned,
)
from chaoslab.features.check.subscriber import Subscriber
from chaoslab.features.check.tracked_job import TrackedJob
from chaoslab.features.check.transports import Transport
from chaoslab.systems.target.session import BUSY
from chaoslab_clients.api import JobHandle
from chaoslab_clients.http.messages import media_type, split_url

# Each character keeps its kind, so that hexadecimal, base 32 and base 58 all stay valid.
_OTHER = str.maketrans(
    "0123456789abcdefghjkmnpqrstvwxyzABCDEFGHJKMNPQRSTVWXYZ",
    "7856723423defabchgkjnmqpsrvtxwzyDEFABCHGKJNMQPSRVTXWZY",
)
_REFUSE = (
    "Look the job up before opening the stream, and answer 404 if there is none. Otherwise an app "
    "with a stale ID waits, or reconnects, for ever."
)
_REFUSE_SOCKET = (
    "Look the job up, and if there is none, send an error or close with a code such as 4404. "
    "Otherwise an app with a stale ID waits, or reconnects, for ever."
)
_JSON = "application/json"
_POLICY_VIOLATION, _FIRST_OWN_CODE = 1008, 3000  # close codes: RFC 6455, section 7.4


def made_up(job: JobHandle) -> JobHandle:
    """A job with an ID of the same form, since a malformed one may be refused before a look-up."""
    # In a URL or a path, the ID is most likely the last part with a digit.
    path, _, query = re.sub(r"^\w+://[^/]*", "", job.id).partition("?")
    parts = [part for part in path.split("/") if part and not re.fullmatch(r"v\d+", part)]
    values = [pair.partition("=")[2] for pair in query.split("&") if "version" not in pair]
    numbered = [part for part in (*values, *parts) if re.search(r"\d", part)]
    real = (numbered or parts or [job.id])[-1]
    counter = re.fullmatch(r"(\d{1,8}|[A-Za-z]+[-_:]\d{1,5})", real) and re.search(r"\d+$", real)
    if counter:
        fake = real[: counter.start()] + str(int(counter[0]) + 900_000).zfill(len(counter[0]))
    else:
        fake = real[:-6] + real[-6:].translate(_OTHER)

    def swap(text: str, old: str, new: str) -> str:
        found = list(re.finditer(rf"(?<![^\W_]){re.escape(old)}(?![^\W_])", text))
        found = [each for each in found if "?" not in text[: each.start()]] or found
        return text[: found[-1].start()] + new + text[found[-1].end() :] if found else text

    def swap_in_link(link: str) -> str:
        origin, target = split_url(link)
        return origin + swap(target, quote(real, safe="%:"), quote(fake, safe="%:"))

    links = {route: swap_in_link(link) for route, link in job.links.items()}
    others = {name: swap(value, real, fake) for name, value in job.values.items()}
    if "operation" in others:
        others["operation"] = f"{job.values['operation']}-none"
    return JobHandle(swap(job.id, real, fake), links, values=others)


async def probe_unknown_job(transport: Transport, real: TrackedJob) -> ProbeResult:
    client, fake = real.client, TrackedJob(real.client, made_up(real.job))
    fake.over.set()  # so that its subscriber does not come back
    named = transport.spec.placeholders & {"job_id", "operation"}
    if not named and fake.job.links.get(transport.route) == real.job.links.get(transport.route):
        reason = (
            f"the {transport.noun}'s request does not hold the job's ID, so none can be made up"
        )
        return not_tried(reason, f'Add "{transport.probe("unknown-job")}" to `accept` in [check].')
    stream, subject = Subscriber(transport, fake), f"A {transport.noun} for a made-up ID"
    stream.stop_in(client.patience)
    await stream.run()
    if stream.problem:
        return unknown(stream.problem.sentence)
    exchange = stream.transcript("a made-up ID")
    fix = _REFUSE if transport.shows_status else _REFUSE_SOCKET
    if status := stream.refused_with:
        if status in BUSY:
            return unknown("The target was too busy to say.", exchange)
        if status == 204 or 400 <= status < 500:
            return passed(f"{subject} got {status}.")
        summary = f"{subject} got {status}, which an app may retry."
        return warned(summary, exchange, fix)
    complains = any(event.is_error for event in stream.updates)
    if not transport.shows_status and not stream.end:
        code = stream.disconnects[-1].code if stream.disconnects else None
        if complains:
            return passed(f"{subject} was sent an error.")
        if code and (code == _POLICY_VIOLATION or code >= _FIRST_OWN_CODE):
            return passed(f"{subject} was closed with code {code}.")
        if stream.disconnects:
            return warned(
                f"{subject} is closed with no reason, so an app may retry.", exchange, fix
            )
    if (
        complains
        and stream.head
        and media_type(stream.head.headers.get("content-type", "")) == _JSON
    ):
        return passed(f"{subject} got an error in place of a stream, as JSON-RPC gives it.")
    if complains:
        summary = f"{subject} is refused in an event, and not by its status."
        return warned(summary, exchange, fix)
    if stream.end:
        if stream.end.end == "failed" and "status" not in client.target.routes:
            return warned(f"{subject} is told that its job failed.", exchange, fix)
        if "status" in client.target.routes and not (await fake.ask()).problem:
            return unknown("By chance, there is a job with the made-up ID.", exchange)
        summary = f"{subject} is not refused: it tells of an end."
        return warned(summary, exchange, fix)
    return failed(f"{subject} is not refused.", exchange, fix)
