"""Dating a target's jobs, on the virtual clock."""

import json

import pytest
import trio
from msgspec.structs import replace

from chaoslab.runtime.recorder import Recorder
from chaoslab.systems.target.controls import ControlJobs
from chaoslab.systems.target.job_tracker import JobTracker
from chaoslab.systems.target.session import RateLimiter, Session
from chaoslab.target_file.load import parse_target
from chaoslab.target_file.model import Preflight
from chaoslab_clients.api import JobHandle
from chaoslab_clients.http.messages import Response
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history import events as h
from chaoslab_reports.history.events import Expectation
from chaoslab_reports.history.index import HistoryIndex

TARGET = """
base_url = "http://127.0.0.1:9"
[submit]
path = "/jobs"
job_id = "id"
[status]
path = "/jobs/{job_id}"
state = "status"
succeeded = "completed"
failed = "failed"
"""


async def judged(status_ends_at, shown_at, *, jobs=1, expect=()):
    """A 20 s run in which every job's status turns at one time, and every screen at another."""

    pace = RateLimiter()

    async def ask_in_turn(request):
        await pace.wait()
        state = "completed" if trio.current_time() >= status_ends_at else "running"
        body = json.dumps({"status": state}).encode()
        return Response(request, 200, {}, body), trio.current_time()

    session = Session(parse_target(TARGET, "api.toml"))
    session.ask_in_turn = ask_in_turn
    recorder, names = Recorder(trio.current_time), [str(number) for number in range(jobs)]
    async with trio.open_nursery() as nursery:
        tracker = JobTracker(
            session, recorder, ControlJobs(), Preflight(0, "completed"), print, nursery
        )
        for name in names:
            recorder.add(h.Tapped(0, 0, name))
            tracker.job_seen(name, JobHandle(name), session.api.account)
        await trio.sleep(20)
        nursery.cancel_scope.cancel()
    seen = recorder.events + [h.EndShown(shown_at, name, "completed", name) for name in names]
    start = h.RunStarted(0, 1, "s", "a", "live", 1, 20, 60, ("web",), expectations=expect)
    seen += await tracker.conclude(HistoryIndex([start, *seen, h.RunEnded(20)]), 0.05)
    start = replace(start, end_precision_s=tracker.precision_s)
    return assess([start, *sorted(seen, key=lambda event: event.at), h.RunEnded(20)])


@pytest.mark.parametrize(
    ("status_ends_at", "shown_at", "outcome"),
    [(5, 5.05, "shown"), (12, 5, "shown"), (25, 19, "shown"), (18, 5, "wrong"), (99, 19, "wrong")],
)
async def test_the_status_route_may_lag_by_the_answer_timeout(
    autojump_clock, status_ends_at, shown_at, outcome
):
    run = await judged(status_ends_at, shown_at)
    assert [operation.outcome for operation in run.operations] == [outcome]


@pytest.mark.parametrize(("jobs", "verdict"), [(1, "fail"), (600, "inconclusive")])
async def test_a_slow_stream_never_passes_because_the_lab_asked_too_seldom(
    autojump_clock, jobs, verdict
):
    run = await judged(5, 8, jobs=jobs, expect=(Expectation("notice_p50_s", "<=", 2),))
    assert run.verdict == verdict
