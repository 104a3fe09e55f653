"""The stream probes that share the first job, whose subscribers come and go."""

import trio

from chaoslab.features.check.caller import attempt, sentence
from chaoslab.features.check.catch_up import numbered, trackable
from chaoslab.features.check.finding import Finding, blocked_by
from chaoslab.features.check.heard import Heard
from chaoslab.features.check.heartbeat import judge_heartbeat
from chaoslab.features.check.jobs import Jobs
from chaoslab.features.check.late import judge_late
from chaoslab.features.check.live import judge_live, saw_it_run
from chaoslab.features.check.resume import Return, judge_resume
from chaoslab.features.check.subscriber import NOT_YET, Subscriber
from chaoslab.features.check.transcript import is_compressed, transcript
from chaoslab.features.check.unknown_job import probe_unknown_job
from chaoslab.target.probe_names import EVENT_PROBES

_HEAD_S = 0.25
_LOOK_S = 0.01
# With fewer, a replay that skips its first event could not be told from a snapshot.
_MISSED = 3


class EventProbes:
    """Runs the subscribers, and then judges what each has heard."""

    def __init__(self, jobs: Jobs, silence_s: float) -> None:
        self._jobs, self._caller, self._watch = jobs, jobs.caller, jobs.first
        self._silence_s = silence_s
        self._plain: Subscriber | None = None
        self._during: Return | None = None
        self._after: Return | None = None
        # Left open while the job runs: on some servers, one leaving unsubscribes the others.
        self._replaced: list[Subscriber] = []
        self._found: dict[str, Finding] = {}

    async def run(self) -> dict[str, Finding]:
        caller, watch = self._caller, self._watch
        async with trio.open_nursery() as self._nursery:
            self._gzip = self._subscribe(gzip=True, wait_for=NOT_YET)
            self._nursery.start_soon(self._try_unknown_job)
            await self._gzip.asked.wait()
            with trio.move_on_after(_HEAD_S):
                await self._gzip.answered.wait()
            # A second, plain stream tells compression from other causes, and gets round it.
            if is_compressed(self._gzip) or not (self._gzip.head or self._gzip.refusal):
                self._plain = self._subscribe(wait_for=NOT_YET)
            self._nursery.start_soon(self._return_during)
            await watch.over.wait()
            late = self._subscribe()
            for replaced in self._replaced:
                replaced.stop()
            for stream in (late, self._gzip, self._plain, self._during and self._during.stream):
                if stream:
                    stream.stop_in(caller.patience * watch.has_ended)
            await self._whole.done.wait()
            if watch.has_ended and len(events := trackable(self._whole.news)) > 1:
                self._after = self._come_back(events[max(0, len(events) - _MISSED - 1)])
                self._after.stream.stop_in(caller.patience)
        return self._unusable() or self._judge(late)

    @property
    def _whole(self) -> Subscriber:
        """The subscriber that never leaves, and from which least is held back."""
        return self._plain if self._plain and not self._plain.refusal else self._gzip

    def _subscribe(
        self, cursor: str | None = None, *, gzip: bool = False, wait_for: tuple[int, ...] = ()
    ) -> Subscriber:
        return self._jobs.subscribe(
            self._nursery, self._watch, cursor, gzip=gzip, wait_for=wait_for
        )

    def _come_back(self, left: Heard) -> Return:
        return Return(left, self._subscribe(left.cursor))

    async def _return_during(self) -> None:
        """After one missed event, and again after enough of them: a job may not have that many."""
        best = (False, 0)
        while best < (True, _MISSED) and not (
            self._watch.over.is_set() or self._whole.done.is_set()
        ):
            news = self._whole.news[:50]
            events = trackable(news)
            missed = _MISSED if len(events) > _MISSED else int(len(events) > 1)
            if missed and (stage := (bool(numbered(news)), missed)) > best:
                if self._during:
                    self._replaced.append(self._during.stream)
                best, self._during = stage, self._come_back(events[-missed - 1])
            await trio.sleep(_LOOK_S)

    async def _try_unknown_job(self) -> None:
        finding = await attempt(probe_unknown_job(self._caller, self._watch.job))
        self._found["events-unknown-job"] = finding

    def _unusable(self) -> dict[str, Finding] | None:
        """A route that refuses everything must not pass for refusing a made-up ID."""
        first = self._gzip
        if problem := first.problem or self._whole.problem:
            finding = Finding("unknown", f"The stream cannot be read: {sentence(problem)}")
        elif first.refusal and not first.head:
            status = first.refusal.status
            what = "is not text/event-stream" if status == 200 else f"answered {status}"
            fix = "Check the `path` in [events], and the credentials in [headers]."
            if not saw_it_run(self._watch, first):
                fix += " If it is refused because the job had ended, tell late subscribers the end."
            finding = Finding(
                "unknown", f"The stream {what}.", transcript(self._caller, first), fix
            )
        else:
            return None
        others = dict.fromkeys(EVENT_PROBES, blocked_by("events-live", "the stream did not work"))
        return others | {"events-live": finding}

    def _judge(self, late: Subscriber) -> dict[str, Finding]:
        caller, watch, whole, found = self._caller, self._watch, self._whole, self._found
        early = (self._gzip, whole, self._during and self._during.stream)
        told, watched = any(stream and stream.end for stream in early), saw_it_run(watch, whole)
        plain = self._plain if whole is self._plain else None
        live = found["events-live"] = judge_live(caller, watch, self._gzip, plain, told=told)
        working = live.verdict != "fail"
        streams = [whole, self._gzip] if working else [whole]
        if self._during and self._during.stream.end and not whole.end:
            streams = [self._during.stream]  # the server speaks only to the newest
        found["events-heartbeat"] = judge_heartbeat(
            caller,
            watch,
            streams,
            self._silence_s,
            held=not working and whole.first_sound > watch.running_at,
        )
        if not watch.has_ended:
            unfinished = blocked_by("status-terminal", "the job did not end")
            return found | {"events-resume": unfinished, "events-late": unfinished}
        found["events-late"] = judge_late(caller, late, told=told, watched=watched)
        found["events-resume"] = (
            blocked_by("events-live", "no events came")
            if not (working or whole.news)
            else judge_resume(
                caller, whole, self._during, self._after, late=bool(late.end), watched=watched
            )
        )
        return found
