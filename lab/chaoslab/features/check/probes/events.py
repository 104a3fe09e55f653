"""Runs the subscribers that the first job's stream probes share, and events-unknown-job."""

import re
from urllib.parse import quote

import trio

from chaoslab.features.check.jobs import ProbeJobs
from chaoslab.features.check.probes.events_delivery import judge_heartbeat, judge_live
from chaoslab.features.check.probes.events_reconnect import (
    Reconnection,
    judge_late,
    judge_resume,
    numbered,
    trackable,
)
from chaoslab.features.check.results import (
    UNENDED,
    ProbeResult,
    attempt,
    failed,
    not_tried,
    passed,
    unknown,
    warned,
)
from chaoslab.features.check.subscriber import NOT_YET, StreamEvent, Subscriber
from chaoslab.features.check.tracked_job import TrackedJob
from chaoslab.systems.target.session import BUSY
from chaoslab.target_file.probes import EVENT_PROBES
from chaoslab_clients.api import JobHandle
from chaoslab_clients.http.messages import split_url

_HEAD_S = 0.25
_LOOK_S = 0.01
# With fewer, a replay that skips its first event could not be told from a snapshot.
_MISSED = 3
# Each character keeps its kind, so that hexadecimal, base 32 and base 58 all stay valid.
_OTHER = str.maketrans(
    "0123456789abcdefghjkmnpqrstvwxyzABCDEFGHJKMNPQRSTVWXYZ",
    "7856723423defabchgkjnmqpsrvtxwzyDEFABCHGKJNMQPSRVTXWZY",
)
_REFUSE = (
    "Look the job up before opening the stream, and answer 404 if there is none. Otherwise an app "
    "with a stale ID waits, or reconnects, for ever."
)


class EventProbes:
    """The stream probes of the first job: runs its subscribers, then judges what each received."""

    def __init__(self, jobs: ProbeJobs, silence_s: float) -> None:
        self._jobs, self._tracked, self._silence_s = jobs, jobs.first, silence_s
        self._plain: Subscriber | None = None
        self._during: Reconnection | None = None
        self._after: Reconnection | None = None
        # Left open while the job runs: on some servers, one leaving unsubscribes the others.
        self._replaced: list[Subscriber] = []

    async def run(self) -> dict[str, ProbeResult]:
        client, tracked = self._jobs.client, self._tracked
        async with trio.open_nursery() as self._nursery:
            self._gzip = self._subscribe(None, *NOT_YET, gzip=True)
            self._nursery.start_soon(self._try_unknown_job)
            await self._gzip.asked.wait()
            with trio.move_on_after(_HEAD_S):
                await self._gzip.answered.wait()
            # A second, plain stream tells compression from other causes, and gets round it.
            if self._gzip.is_compressed or not (self._gzip.head or self._gzip.refusal):
                self._plain = self._subscribe(None, *NOT_YET)
            self._nursery.start_soon(self._return_during)
            await tracked.over.wait()
            late = self._subscribe(None)
            for replaced in self._replaced:
                replaced.stop()
            for stream in (late, self._gzip, self._plain, self._during and self._during.stream):
                if stream:
                    stream.stop_in(client.patience * tracked.has_ended)
            await self._control.done.wait()
            if tracked.has_ended and len(events := trackable(self._control.updates)) > 1:
                self._after = self._come_back(events[max(0, len(events) - _MISSED - 1)])
                self._after.stream.stop_in(client.patience)
        return self._unusable() or self._judge(late)

    @property
    def _control(self) -> Subscriber:
        """The subscriber that never leaves, and from which least is held back."""
        return self._plain if self._plain and not self._plain.refusal else self._gzip

    def _subscribe(self, cursor: str | None, *wait_for: int, gzip: bool = False) -> Subscriber:
        stream = Subscriber(self._tracked, cursor, gzip=gzip)
        return self._jobs.listen(self._nursery, stream, *wait_for)

    def _come_back(self, left: StreamEvent) -> Reconnection:
        return Reconnection(left, self._subscribe(left.cursor))

    async def _return_during(self) -> None:
        """Reconnects after one missed event, and again after enough: a job may have few."""
        best, over = (False, 0), self._tracked.over
        while best < (True, _MISSED) and not (over.is_set() or self._control.done.is_set()):
            updates = self._control.updates[:50]
            events = trackable(updates)
            missed = _MISSED if len(events) > _MISSED else int(len(events) > 1)
            if missed and (stage := (bool(numbered(updates)), missed)) > best:
                if self._during:
                    self._replaced.append(self._during.stream)
                best, self._during = stage, self._come_back(events[-missed - 1])
            await trio.sleep(_LOOK_S)

    async def _try_unknown_job(self) -> None:
        self._unknown_job = await attempt(_probe_unknown_job(self._tracked))

    def _unusable(self) -> dict[str, ProbeResult] | None:
        """The results if the stream does not work, so that refusing a made-up ID does not pass."""
        first = self._gzip
        if problem := first.problem or self._control.problem:
            result = unknown(f"The stream cannot be read: {problem.sentence}")
        elif first.refusal and not first.head:
            status = first.refusal.status
            what = "is not text/event-stream" if status == 200 else f"answered {status}"
            fix = "Check the `path` in [events], and the credentials in [headers]."
            if not first.saw_it_run:
                fix += " If it is refused because the job had ended, tell late subscribers the end."
            result = unknown(f"The stream {what}.", first.transcript(), fix)
        else:
            return None
        blocked = not_tried("the stream did not work", see="events-live")
        return dict.fromkeys(EVENT_PROBES, blocked) | {"events-live": result}

    def _judge(self, late: Subscriber) -> dict[str, ProbeResult]:
        tracked, control = self._tracked, self._control
        found = {"events-unknown-job": self._unknown_job}
        early = (self._gzip, control, self._during and self._during.stream)
        told, watched = any(stream and stream.end for stream in early), control.saw_it_run
        plain = self._plain if control is self._plain else None
        live = found["events-live"] = judge_live(self._gzip, plain, told=told)
        working = live.verdict != "fail"
        streams = [control, self._gzip] if working else [control]
        if self._during and self._during.stream.end and not control.end:
            streams = [self._during.stream]  # the server speaks only to the newest
        held = not working and control.first_data_at > tracked.running_at
        found["events-heartbeat"] = judge_heartbeat(streams, self._silence_s, held=held)
        if not tracked.has_ended:
            return found | {"events-resume": UNENDED, "events-late": UNENDED}
        found["events-late"] = judge_late(late, told=told, watched=watched)
        if not (working or control.updates):
            return found | {"events-resume": not_tried("no events came", see="events-live")}
        resumed = judge_resume(control, self._during, self._after, late=bool(late.end))
        return found | {"events-resume": resumed}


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

    return JobHandle(
        swap(job.id, real, fake), {r: swap_in_link(link) for r, link in job.links.items()}
    )


async def _probe_unknown_job(real: TrackedJob) -> ProbeResult:
    """events-unknown-job: the stream of a job that does not exist is refused."""
    client, fake = real.client, TrackedJob(real.client, made_up(real.job))
    fake.over.set()  # so that its subscriber does not come back
    stream = Subscriber(fake)
    if stream.request == Subscriber(real).request:
        reason = "the stream's URL does not hold the job's ID, so none can be made up"
        return not_tried(reason, 'Add "events-unknown-job" to `accept` in [check].')
    stream.stop_in(client.patience)
    await stream.run()
    if stream.problem:
        return unknown(stream.problem.sentence)
    exchange = stream.transcript("a made-up ID")
    if status := stream.refused_with:
        if status in BUSY:
            return unknown("The target was too busy to say.", exchange)
        if status == 204 or 400 <= status < 500:
            return passed(f"A stream for a made-up ID got {status}.")
        summary = f"A stream for a made-up ID got {status}, which an app may retry."
        return warned(summary, exchange, _REFUSE)
    if any(event.is_error for event in stream.updates):
        summary = "A stream for a made-up ID is refused in an event, and not by its status."
        return warned(summary, exchange, _REFUSE)
    if stream.end:
        if client.api.is_answer("status", (await client.ask(client.api.status(fake.job))).status):
            return unknown("By chance, there is a job with the made-up ID.", exchange)
        summary = "A stream for a made-up ID is not refused: it tells of an end."
        return warned(summary, exchange, _REFUSE)
    return failed("A stream for a made-up ID is not refused.", exchange, _REFUSE)
