"""Runs the subscribers that one transport's probes share, and gathers those probes' results."""

from collections.abc import Sequence

import trio

from chaoslab.features.check.jobs import ProbeJobs
from chaoslab.features.check.probes.events_delivery import judge_heartbeat, judge_live
from chaoslab.features.check.probes.events_drop import DropTrial, judge_drop, try_drops
from chaoslab.features.check.probes.events_reconnect import (
    Events,
    Reconnection,
    judge_late,
    judge_resume,
    numbered,
    trackable,
)
from chaoslab.features.check.probes.events_shared import FAN_OUT, judge_shared
from chaoslab.features.check.probes.events_unknown_job import probe_unknown_job
from chaoslab.features.check.probes.transient_errors import judge_events_steady
from chaoslab.features.check.replicas import HOME, across_replicas
from chaoslab.features.check.results import (
    ProbeResult,
    attempt,
    failed,
    inapplicable,
    not_tried,
    unknown,
)
from chaoslab.features.check.subscriber import NOT_YET, StreamEvent, Subscriber
from chaoslab.features.check.tracked_job import TrackedJob
from chaoslab.features.check.transports import Transport
from chaoslab.systems.target.session import TargetError

_HEAD_S = 0.25
_LOOK_S = 0.01
_END_S = 1.0
# With fewer, a replay that skips its first event could not be told from a snapshot.
_MISSED = 3
_STORE = "Store each job's events where all replicas can read them, such as the database or Redis."

Results = dict[str, ProbeResult]  # by what follows the transport's prefix in a probe's ID


class StreamProbes:
    """One transport's probes: subscribers to the first job, and one who leaves another job."""

    def __init__(self, jobs: ProbeJobs, transport: Transport, silence_s: float) -> None:
        self.transport = transport
        self.undropped = jobs.first.unended
        self.drops: list[DropTrial] = []
        self._jobs, self._tracked, self._silence_s = jobs, jobs.first, silence_s
        self._replicas = jobs.client.replicas
        self._early: list[Subscriber] = []  # there from start to end; the first accepts gzip
        self._plain: Subscriber | None = None  # of those, if the first may be held back
        # Each of these has one for every replica, or none.
        self._late: list[Subscriber] = []
        self._during: list[Reconnection] = []
        self._after: list[Reconnection] = []
        # Left open to the last: on some servers, one leaving unsubscribes the others.
        self._replaced: list[Subscriber] = []

    async def watch_first_job(self) -> None:
        client, tracked = self._jobs.client, self._tracked
        async with trio.open_nursery() as self._nursery:
            await self._subscribe_early()
            if self.transport.can_open():
                self._nursery.start_soon(self._try_unknown_job)
                self._nursery.start_soon(self._return_during)
            await tracked.over.wait()
            # A latecomer must not take an end that was on its way to someone else.
            with trio.move_on_after(_END_S * tracked.has_ended):
                while not any(each.end for each in self._present):
                    await trio.sleep(_LOOK_S)
                    if all(each.done.is_set() for each in self._present):
                        break
            self._come_late()
            for stream in (*self._late, *self._present, *self._replaced):
                stream.stop_in(client.patience * tracked.has_ended)
            for stream in self._peers:
                await stream.done.wait()
            if tracked.has_ended and len(events := trackable(self._updates)) > 1:
                self._after = self._come_back(events[max(0, len(events) - _MISSED - 1)])
                for each in self._after:
                    each.stream.stop_in(client.patience)

    async def drop(self, tracked: TrackedJob, listening: trio.Event) -> None:
        """Leaves a job that has no other subscriber. `listening` is set after its turn."""
        try:
            self.drops = await try_drops(self._jobs, self.transport, tracked, listening)
        except TargetError as error:
            self.undropped = unknown(error.sentence)
        listening.set()

    async def _subscribe_early(self) -> None:
        first = self._subscribe(None, HOME, *NOT_YET, gzip=True)
        self._early = [first]
        if not self.transport.can_open():
            return
        await first.asked.wait()
        with trio.move_on_after(_HEAD_S * self.transport.stays_open):
            await first.answered.wait()
        # A plain stream tells compression from other causes, and gets round it.
        if self.transport.compresses and (first.is_compressed or not (first.head or first.refusal)):
            self._plain = self._subscribe(None, HOME, *NOT_YET)
            self._early.append(self._plain)
        self._early += [self._subscribe(None, replica, *NOT_YET) for replica in self._replicas]

    def _come_late(self) -> None:
        cursor = None
        if not self.transport.can_open():  # then it is one who left just before the end
            before = [event for event in self._control.received if not event.end]
            cursor = before[-1].cursor if before else None
        if self.transport.can_open(cursor):
            self._late = [self._subscribe(cursor, replica) for replica in self._replicas]

    @property
    def _present(self) -> list[Subscriber]:
        """All who were listening when the job ended."""
        return [*self._early, *(each.stream for each in self._during)]

    @property
    def _control(self) -> Subscriber:
        """The subscriber that never leaves, and from which least is held back."""
        return self._plain if self._plain and not self._plain.refusal else self._early[0]

    @property
    def _peers(self) -> list[Subscriber]:
        """The early subscribers who should all get the same at the same time."""
        return self._early[self._control is self._plain :]

    @property
    def _updates(self) -> Events:
        """The job's events: the control's, unless others got what it did not."""
        control, present = self._control, [*self._peers, *(each.stream for each in self._during)]
        if all(stream.end for stream in self._peers) or not any(each.end for each in present):
            return control.updates
        known: dict[object, StreamEvent] = {}
        for stream in present:
            for event in stream.updates:
                known.setdefault(event.identity if event.moves_cursor else event.content, event)
        return sorted(known.values(), key=lambda event: (bool(event.end), event.at))

    def _subscribe(
        self, cursor: str | None, replica: int, *wait_for: int, gzip: bool = False
    ) -> Subscriber:
        stream = Subscriber(self.transport, self._tracked, cursor, replica=replica, gzip=gzip)
        return self._jobs.listen(self._nursery, stream, *wait_for)

    def _come_back(self, left: StreamEvent) -> list[Reconnection]:
        if self._cannot_resume or not self.transport.can_open(left.cursor):
            return []
        return [Reconnection(left, self._subscribe(left.cursor, each)) for each in self._replicas]

    @property
    def _cannot_resume(self) -> bool:
        return self.transport.tells_only_states and not self.transport.spec.cursor

    async def _return_during(self) -> None:
        """Reconnects after one missed event, and again after enough: a job may have few."""
        best, over = (False, 0), self._tracked.over
        while best < (True, _MISSED) and not (over.is_set() or self._control.done.is_set()):
            updates = self._control.updates[:50]
            events = trackable(updates)
            missed = _MISSED if len(events) > _MISSED else int(len(events) > 1)
            if missed and (stage := (bool(numbered(updates)), missed)) > best:
                self._replaced += [each.stream for each in self._during]
                best, self._during = stage, self._come_back(events[-missed - 1])
            await trio.sleep(_LOOK_S)

    async def _try_unknown_job(self) -> None:
        self._unknown_job = await attempt(probe_unknown_job(self.transport, self._tracked))

    def conclude(self) -> dict[str, ProbeResult]:
        """The results, by probe ID."""
        found = (self._unusable() or self._judge()) | self._inapplicable()
        told = all(found[name].verdict in ("pass", "warn") for name in ("live", "late"))
        # A subscriber hears nothing on a replica whose process does not run the job.
        told &= len(self._replicas) == 1 or found["shared"].verdict != "fail"
        drop = self.undropped
        if self.drops:
            drop = judge_drop(self._tracked, self.drops, tells_ends=told)
        steady = judge_events_steady(self._jobs, self.transport)
        for name, result in {"drop": drop, "steady": steady}.items():
            # They have been marked as untried if the first job's stream did not work.
            if name not in found or result.verdict == "fail":
                found[name] = result
        return {self.transport.probe(name): result for name, result in found.items()}

    def _unusable(self) -> Results | None:
        """The results if the stream does not work, so that refusing a made-up ID does not pass."""
        first, transport = self._early[0], self.transport
        if problem := first.problem or self._control.problem:
            result = unknown(f"The {transport.noun} cannot be read: {problem.sentence}")
        elif first.refusal and not first.head:
            status = first.refusal.status
            what = transport.not_one if status == 200 else f"answered {status}"
            fix = f"Check the `path` in {transport.table}, and the credentials in [headers]."
            if not first.saw_it_run:
                fix += " If it is refused because the job had ended, tell late subscribers the end."
            result = unknown(f"The {transport.noun} {what}.", first.transcript(), fix)
        else:
            return None
        blocked = not_tried(f"the {transport.noun} did not work", see=transport.probe("live"))
        names = ("resume", "shared", "late", "drop", "steady", "heartbeat", "unknown-job")
        return dict.fromkeys(names, blocked) | {"live": result}

    def _judge(self) -> Results:
        tracked, control, first = self._tracked, self._control, self._early[0]
        present = self._present
        told = any(stream.end for stream in present)
        lacking = self._inapplicable()
        shared = lacking.get("shared") or self._judge_shared(present)
        divided = shared.verdict == "fail"
        if divided:  # so that the other probes do not fail for the same
            first = control = max(present, key=lambda each: (len(each.updates), bool(each.end)))
        live = judge_live(first, control if control is not first else None, told=told)
        if divided and not told:
            live = not_tried("its subscribers were not told the end", see=self._id("shared"))
        working = live.verdict != "fail"
        held = not working and control.first_data_at > tracked.running_at
        streams = [control, first] if working else [control]
        heartbeat = judge_heartbeat(streams, self._silence_s, held=held)
        if divided and heartbeat.verdict == "fail" and len(control.updates) < len(self._updates):
            heartbeat = not_tried("no subscriber got every event", see=self._id("shared"))
        found = {"live": live, "shared": shared, "heartbeat": heartbeat}
        found["unknown-job"] = lacking.get("unknown-job") or self._unknown_job
        if not tracked.has_ended:
            return found | dict.fromkeys(("resume", "late"), tracked.unended)
        watched = self._control.saw_it_run and not divided
        lates = [judge_late(late, told=told or divided, watched=watched) for late in self._late]
        found["late"] = not_tried("it had no event's ID to come back with", see=self._id("resume"))
        if lates:
            found["late"] = across_replicas(lates, "a job's events", _STORE)
        if working or control.updates:
            return found | {"resume": self._judge_resume([] if divided else self._during)}
        return found | {"resume": not_tried("no events came", see=self._id("live"))}

    def _inapplicable(self) -> Results:
        transport, table = self.transport, self.transport.table
        if not transport.spec.can_open:
            result = inapplicable(f"{table} has no `path`, so only a submit gives a stream")
            return dict.fromkeys(("resume", "shared", "late", "unknown-job"), result)
        if not transport.can_open():
            result = inapplicable(f"{table} names no job, and only resumes a submit's stream")
            return dict.fromkeys(("shared", "unknown-job"), result)
        if self._cannot_resume:
            return {"resume": inapplicable(f"{table} has no `cursor`, and tells only states")}
        return {}

    def _judge_shared(self, present: Sequence[Subscriber]) -> ProbeResult:
        if not self._tracked.has_ended:
            return self._tracked.unended
        if any(stream.end for stream in self._peers) or not self._control.saw_it_run:
            return judge_shared(self._peers)
        # The end may have gone to a newer subscriber, even one of another transport.
        alone = [drop.back for drop in self.drops if drop.back and drop.back.saw_it_run]
        if not (lucky := next((each for each in (*present, *alone) if each.end), None)):
            return judge_shared(self._peers)
        who = "its job's only subscriber" if lucky in alone else "a newer subscriber"
        summary = f"Once a job has other subscribers, the first is not told the end, as {who} is."
        exchange = self._control.transcript("one of several") + lucky.transcript(who)
        return failed(summary, exchange, FAN_OUT)

    def _judge_resume(self, during: list[Reconnection]) -> ProbeResult:
        updates = self._control.updates if during else self._updates
        results = [
            judge_resume(
                self._control,
                updates,
                during[replica] if during else None,
                self._after[replica] if self._after else None,
                late=bool(self._late and self._late[replica].end),
            )
            for replica in self._replicas
        ]
        return across_replicas(results, "a job's events", _STORE)

    def _id(self, name: str) -> str:
        return self.transport.probe(name)
