"""How much to simulate. It counts work and never reads a clock, so every machine sizes alike."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from chaoslab.config.times import Range
from chaoslab.errors import UsageError
from chaoslab.features.advise.rates import OUTAGE_S
from chaoslab.features.advise.trials import UNGUARDED, Option, job_settings, situations
from chaoslab.features.advise.workload import Workload
from chaoslab_clients.strategy import BUILT_IN

# Work is counted in requests. One core simulates about 1,100 a second.
BUDGET = 50_000
MOST_ASKED = 15 * BUDGET  # with --devices
MOST_DEVICES = 400

# A job is shortened to make room for so many devices, but to no less than so many seconds.
_ROOM = ((60, 600.0), (40, 150.0), (24, 20.0), (12, 2.0))
_LONGEST_S = 1200.0
_FEWEST_MESSAGES = 10
_PROBED_S, _PROBED_MESSAGES = 300.0, 100
_SETUP, _EVENT, _HEARTBEAT, _SOCKET_MESSAGE = 7.0, 0.2, 0.4, 0.45
_HELD, _POST, _RECONNECT = 1.3, 1.6, 4.0
_HTTP2 = 1.25  # times the work of HTTP/1.1


class Sample(NamedTuple):
    """The devices of each run, and their jobs, which may stand in for longer ones."""

    devices: int
    job: Range


def sample_for(workload: Workload, options: Sequence[Option], asked: int | None) -> Sample:
    """The longest jobs that leave room for enough devices, and as many of those as fit."""

    def room(job: Range) -> int:
        return int(BUDGET / work_per_device(workload, options, job))

    job = workload.job
    if workload.waits:  # an app that is away does nothing, however long the job
        shortest = min(_FEWEST_MESSAGES * (workload.message_every or 0), _ROOM[1][1])
        lengths = _shorter_and_shorter(job)
        job = next(each for each in lengths if each.high <= _LONGEST_S)
        for enough, least in _ROOM:
            while room(job) < enough and job.high * 0.9 >= max(least, shortest):
                job = next(lengths)
    if asked is None:
        kinds = len(workload.mix)
        return Sample(max(4, min(MOST_DEVICES, room(job)) // kinds) * kinds, job)
    if asked > (most := room(job) * MOST_ASKED // BUDGET):
        raise UsageError(
            f"--devices: found {asked:,}, expected at most {most:,} for this workload. "
            "More would take over 10 minutes of CPU time."
        )
    return Sample(max(asked, len(workload.mix)), job)


def calm_probe_s(workload: Workload) -> float:
    """The length of the job on which candidates' costs are compared."""
    most = min(_PROBED_S, _PROBED_MESSAGES * (workload.message_every or math.inf))
    return round(min(sum(workload.job) / 2, most if workload.waits else math.inf), 4)


def calm_probe_devices(workload: Workload) -> int:
    """Enough for the number of the person's messages to be near its mean."""
    if not workload.up_every:
        return 1
    return max(1, min(12, round(_PROBED_MESSAGES / 2 * workload.up_every / calm_probe_s(workload))))


def work_per_device(workload: Workload, options: Sequence[Option], job: Range) -> float:
    """The estimated work for one device, over all the options and situations."""
    tried = situations(workload)
    work = len(tried) * sum(_work(workload, option, job) for option in options)
    if "outage" in tried:
        caps = (BUILT_IN[n].backoff.cap if n in UNGUARDED else s.backoff_cap for n, s in options)
        work += sum(2 + OUTAGE_S / cap / 2 for cap in caps)
    framing = _HTTP2 if options[0].settings.http == "2" else 1.0
    return framing * (1 + 2 * workload.link.loss) * work


def _shorter_and_shorter(job: Range) -> Iterator[Range]:
    yield job
    while True:
        job = Range(job.low * 0.9, job.high * 0.9)
        yield Range(*(round(end, 0 if end > 10 else 3) for end in job))


def _work(workload: Workload, option: Option, job: Range) -> float:
    settings = option.settings
    strategy = BUILT_IN[option.name] if option.name in UNGUARDED else settings.strategy()
    if not workload.waits:
        return 2.5 * _SETUP
    length, proxy = sum(job) / 2, workload.proxy
    buffers = proxy.buffering == "always"
    transport = strategy.transports[-1 if buffers else 0]  # any fallback, if no stream gets through
    # Requests go one at a time, and each takes all that has queued up.
    turns = length / max(workload.link.rtt, 0.001)
    down = job_settings(workload, job).events_in(length)
    up = length / (workload.up_every or math.inf)
    work = _SETUP + down * _EVENT
    work += up * _SOCKET_MESSAGE if transport.own_socket else up * _EVENT + min(up, turns) * _POST
    if transport.holds_submit:
        return work
    if transport.polls:
        return work + length / strategy.poll_interval
    beats = length / settings.server().heartbeat
    if not transport.streams:
        return work + (min(down, turns) + beats) * _HELD
    cut_after = proxy.stream_cap or math.inf
    if buffers and not transport.own_socket:
        cut_after = min(cut_after, strategy.watchdog or math.inf, proxy.idle_timeout or math.inf)
    return work + beats * _HEARTBEAT + length / cut_after * _RECONNECT
