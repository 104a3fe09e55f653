"""The lab's own client, as the app, on every shape of API that a target file can describe."""

from contextlib import closing

import pytest
import trio

from chaoslab.systems.target.preflight import _TransportTrial
from chaoslab.systems.target.session import Session
from chaoslab.systems.target.status_poller import wait_for_end
from chaoslab.target_file.load import parse_target
from chaoslab_clients.transports import TRANSPORTS
from chaoslab_reports.analysis.proxy import ProxyFindings
from lab.features.proxy.running import in_process, scenario
from shaped_api import EXAMPLES, shaped_api

pytestmark = pytest.mark.wall_clock


async def follow_one_job(file, route, variables, found):
    text = file.read_text()
    target = parse_target(text, file.name, variables)
    async with in_process(target, scenario()) as (run, port, _):
        proxied = parse_target(text, file.name, variables | {"API_URL": f"http://127.0.0.1:{port}"})
        with closing(Session(proxied)) as app:
            job = await app.submit("one")
            if target.submit.has_key:
                await app.submit("one")
            if route == "status":
                await wait_for_end(app, job)
            else:
                transport = next(name for name in TRANSPORTS if TRANSPORTS[name].route == route)
                await _TransportTrial(app, transport).follow(job)
        await wait_for_end(run.system.session, next(iter(run.system.jobs.values())).job)
    findings = ProxyFindings(run.history())
    keys = [submit.key for each in findings.history.operations.values() for submit in each.tries]
    assert keys == ([1, 1] if target.submit.has_key else [None])
    (job,) = findings.jobs
    fetches = job.record.fetches
    found[file.stem, route] = fetches[0].route if fetches else job.fetch.outcome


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
