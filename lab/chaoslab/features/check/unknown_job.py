"""events-unknown-job."""

import re
from urllib.parse import quote

from chaoslab.features.check.caller import Caller, sentence
from chaoslab.features.check.finding import Finding
from chaoslab.features.check.subscriber import Subscriber
from chaoslab.features.check.transcript import transcript
from chaoslab.systems.target.session import BUSY
from chaoslab_clients.api import Job
from chaoslab_clients.http.messages import split_url

# Each character keeps its kind, so that hexadecimal, base 32 and base 58 all stay valid.
_OTHER = str.maketrans(
    "0123456789abcdefghjkmnpqrstvwxyzABCDEFGHJKMNPQRSTVWXYZ",
    "7856723423defabchgkjnmqpsrvtxwzyDEFABCHGKJNMQPSRVTXWZY",
)
_NOTE = "a made-up ID"
_REFUSE = (
    "Look the job up before opening the stream, and answer 404 if there is none. Otherwise an app "
    "with a stale ID waits, or reconnects, for ever."
)


def made_up(job: Job) -> Job:
    """An ID of the same form, since a malformed one may be refused before any look-up."""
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

    return Job(swap(job.id, real, fake), {r: swap_in_link(link) for r, link in job.links.items()})


async def probe_unknown_job(caller: Caller, job: Job) -> Finding:
    fake = made_up(job)
    stream = Subscriber(caller, fake)
    if stream.request == Subscriber(caller, job).request:
        summary = "Not tried: the stream's URL does not hold the job's ID, so none can be made up."
        return Finding("unknown", summary, fix='Add "events-unknown-job" to `accept` in [check].')
    stream.stop_in(caller.patience)
    await stream.run(lambda: True)
    if stream.problem:
        return Finding("unknown", sentence(stream.problem))
    exchange = transcript(caller, stream, _NOTE)
    if stream.refusal:
        status = stream.refusal.status
        if status in BUSY:
            return Finding("unknown", "The target was too busy to say.", exchange)
        if status == 204 or 400 <= status < 500:
            return Finding("pass", f"A stream for a made-up ID got {status}.")
        summary = f"A stream for a made-up ID got {status}, which an app may retry."
        return Finding("warn", summary, exchange, _REFUSE)
    if any(event.is_error for event in stream.news):
        summary = "A stream for a made-up ID is refused in an event, and not by its status."
        return Finding("warn", summary, exchange, _REFUSE)
    if stream.end:
        if await _exists(caller, fake):
            return Finding("unknown", "By chance, there is a job with the made-up ID.", exchange)
        summary = "A stream for a made-up ID is not refused: it tells of an end."
        return Finding("warn", summary, exchange, _REFUSE)
    return Finding("fail", "A stream for a made-up ID is not refused.", exchange, _REFUSE)


async def _exists(caller: Caller, job: Job) -> bool:
    return caller.api.is_answer("status", (await caller.ask(caller.api.status(job))).status)
