"""events-shared: each of a job's subscribers gets every event, and the end."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import permutations

from chaoslab.features.check.probes.events_delivery import LONGER_JOB
from chaoslab.features.check.probes.events_reconnect import Events, numbered
from chaoslab.features.check.replicas import name_replica
from chaoslab.features.check.results import ProbeResult, failed, not_tried, passed, unknown, warned
from chaoslab.features.check.subscriber import NOTICEABLE_S, TOGETHER_S, StreamEvent, Subscriber
from chaoslab.systems.target.session import BUSY
from chaoslab_reports.wording import counted

FAN_OUT = (
    "Give each subscriber its own copy of every event, and not one queue or one slot for the job. "
    "A job may be open in two tabs, and after a reconnection the dead connection still counts."
)
_BROKER = (
    "Publish events through something that all replicas share, such as Redis or the database. "
    "Sticky sessions help only until a device changes network or a replica restarts."
)


def judge_shared(streams: Sequence[Subscriber]) -> ProbeResult:
    """Judges subscribers who all came at a job's start: two on one replica, one on each other."""
    transport = streams[0].transport
    for stream in streams:
        if stream.problem:
            return unknown(stream.problem.sentence)
        if not stream.head and stream.refused_with in BUSY:
            return unknown("A second subscriber was turned away for now.", stream.transcript())
    if not any(stream.end for stream in streams):
        return not_tried("no subscriber at all heard of the end", see=transport.probe("live"))
    told_at = min(stream.end.at for stream in streams if stream.end)
    if not all(_came_in_time(stream, told_at) for stream in streams):
        lift = ", or lift the rate limit" * transport.client.pace.was_limited
        return not_tried("the job ended before two could subscribe", f"{LONGER_JOB}{lift}.")
    missed = {stream: Events() for stream in streams}
    differ = False
    for stream, other in permutations(streams, 2):
        lacking = _lacking(stream, other)
        differ |= bool(lacking)
        missed[stream] = max(missed[stream], _never_sent(stream, other, lacking), key=len)
    if short := [stream for stream in streams if missed[stream] or not stream.end]:
        return _failure(streams, short, missed)
    if differ and not transport.tells_only_states:
        summary = (
            "Every subscriber was told the end, but their other events differ and have no IDs. "
            "Unless each is written for its own subscriber, they are shared out."
        )
        return warned(summary, _transcripts(streams[:2]), FAN_OUT)
    replicas = len({stream.replica for stream in streams})
    where = f", on {replicas} replicas," * (replicas > 1)
    what = "the job's state" if transport.tells_only_states else "every event"
    return passed(f"{len(streams)} subscribers{where} each got {what} and the end.")


def _came_in_time(stream: Subscriber, told_at: float) -> bool:
    """Whether it was there while the job ran, or was refused then."""
    tracked, refused = stream.tracked, stream.refusal and not stream.head
    # Under a rate limit, the status route is seldom asked.
    until = max(tracked.running_until, told_at - tracked.round_trip)
    return until - (stream.asked_at[0] if refused else stream.began) >= NOTICEABLE_S


def _lacking(stream: Subscriber, other: Subscriber) -> Events:
    """The events before the end that `other` got while both were there, and `stream` did not."""
    # A long poll has no head until it has news.
    there = (min(each.head_at, each.began + 2 * NOTICEABLE_S) for each in (stream, other))
    since = max(there) + NOTICEABLE_S / 2
    ids = {event.identity for event in stream.updates if event.moves_cursor and not event.batched}
    contents = Counter(event.content for event in stream.updates)
    by_id, lacking = _has_ids(other), Events()
    for event in other.updates:
        # With no ID and no state, it may be a heartbeat under any name.
        if event.at < since or event.end or not (by_id or event.batched or event.state):
            continue
        if by_id and (not event.moves_cursor or event.identity in ids):
            continue
        contents[event.content] -= 1
        if contents[event.content] < 0:
            lacking.append(event)
    return lacking


def _has_ids(stream: Subscriber) -> bool:
    """Whether each of its events has an ID of its own."""
    return bool(numbered(stream.updates)) and not any(event.batched for event in stream.updates)


def _never_sent(stream: Subscriber, other: Subscriber, lacking: Events) -> Events:
    """Those of `lacking` that cannot be put down to a server that samples the job for each."""
    if _has_ids(other) and not stream.transport.tells_only_states:
        return lacking
    # Subscribers who came together are sampled together.
    step = abs(stream.began - other.began) + 2 * TOGETHER_S
    moments = {(math.floor(event.at / step), event.shape) for event in stream.updates}

    def has_twin(event: StreamEvent) -> bool:
        return any((math.floor(event.at / step) + n, event.shape) in moments for n in (-1, 0, 1))

    alone = [event for event in lacking if not has_twin(event)]
    return alone if len(alone) >= max(2, len(other.updates) / 3) else []


def _failure(
    streams: Sequence[Subscriber], short: list[Subscriber], missed: dict[Subscriber, Events]
) -> ProbeResult:
    worst = max(short, key=lambda stream: (not stream.end, len(missed[stream])))
    others = [stream for stream in streams if stream is not worst]
    best = max(others, key=lambda stream: (stream not in short, len(stream.updates)))
    lost = [counted(len(missed[worst]), "event")] * bool(missed[worst])
    harm = f"never got {' or '.join(lost + ['the end'] * (not worst.end))}"
    if worst.refusal and not worst.head:
        harm = f"was refused ({worst.refusal.status})"
    exchange = _transcripts([best, worst])
    failing = {stream.replica for stream in short}
    # If those on one replica all fare alike, it is where they are that matters.
    if (
        all(stream in short for stream in streams if stream.replica in failing)
        and best not in short
    ):
        summary = (
            f"A subscriber on {name_replica(worst.replica)} {harm}, while one on "
            f"{name_replica(best.replica)} got everything: a job's subscribers, or its events, "
            "are kept in one process's memory."
        )
        return failed(summary, exchange, _BROKER)
    cause = ": they share the events out" * (best in short)
    summary = f"Of {len(streams)} subscribers to one job, one {harm}{cause}."
    return failed(summary, exchange, FAN_OUT)


def _transcripts(streams: Sequence[Subscriber]) -> list[str]:
    one, other = streams
    return one.transcript("one subscriber") + other.transcript("another, at the same time")
