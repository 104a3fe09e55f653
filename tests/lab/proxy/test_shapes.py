"""The lab's own client, as the app, on every shape of API that a target file can describe."""

from contextlib import closing

import pytest
import trio

from chaoslab.features.proxy.journal import Journal
from chaoslab.features.proxy.passage import Passage
from chaoslab.features.proxy.run import build_way, new_history
from chaoslab.runtime.sockets import listen
from chaoslab.scenario.load import parse
from chaoslab.systems.target.preflight import _Stream
from chaoslab.systems.target.session import Session
from chaoslab.systems.target.status_poller import wait_for_end
from chaoslab.target.load import parse_target
from chaoslab_clients.transports import TRANSPORTS
from chaoslab_reports.proxy.findings import Findings
from lab.proxy.running import scenario
from shaped_api import EXAMPLES, shaped_api

pytestmark = pytest.mark.wall_clock


async def follow_one_job(file, route, variables, found):
    setting, text = parse(scenario(), "tried"), file.read_text()
    target = parse_target(text, file.name, variables)
    history = new_history(setting, target, 1)
    journal = Journal(history, target.redact, trio.current_time, lambda *line: None)
    listener, port = await listen()
    proxied = parse_target(text, file.name, variables | {"API_URL": f"http://127.0.0.1:{port}"})
    with closing(Session(target)) as truth, closing(Session(proxied)) as app:
        async with trio.open_nursery() as nursery:
            way = build_way(setting, truth, journal, trio.current_time, nursery)
            nursery.start_soon(trio.serve_listeners, lambda s: Passage(way, s).carry(), [listener])
            job = await app.submit("one", "key")
            if target.submit.has_key:
                await app.submit("one", "key")
            if route == "status":
                await wait_for_end(app, job)
            else:
                transport = next(name for name in TRANSPORTS if TRANSPORTS[name].route == route)
                await _Stream(app, transport).follow(job)
            await wait_for_end(truth, next(iter(way.observers.jobs.by_id.values())).job)
            await way.observers.jobs.ask_once_more()
            nursery.cancel_scope.cancel()
    findings = Findings(journal.so_far())
    keys = [submit.key for submit in findings.submits]
    assert keys == ([1, 1] if target.submit.has_key else [None])
    (result,), (job,) = findings.results, history.jobs
    found[file.stem, route] = job.fetches[0].route if job.fetches else result.outcome


async def test_the_end_is_seen_on_each_route_of_each_shape():
    found = {}
    with shaped_api() as variables:
        async with trio.open_nursery() as nursery:
            for file in EXAMPLES.glob("*.toml"):
                for route in parse_target(file.read_text(), file.name, variables).routes:
                    nursery.start_soon(follow_one_job, file, route, variables, found)
    assert found.pop(("stream-url", "events")) == "unknown"  # it is on another origin
    assert {route for _, route in found} == {"status", "events", "poll", "socket"}
    assert found == {(shape, route): route for shape, route in found}
