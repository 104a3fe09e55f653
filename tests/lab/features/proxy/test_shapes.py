"""The lab's own client, as the app, on every shape of API that a target file can describe."""

from contextlib import closing
from functools import partial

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
from streaming_api import StreamingApi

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
        await next(iter(run.system.jobs.values())).poll()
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


BEHIND_A_LOGIN = """
base_url = "${API_URL}"
headers = { Authorization = "Bearer {token}" }
[[setup]]
path = "/login"
body = { name = "ada", password = "open-sesame" }
capture = { token = "token" }
[submit]
path = "/jobs"
body = { operation = "{operation}" }
job_id = "id"
idempotency_key = false
capture = { shelf = "shelf" }
[status]
path = "/status/{job_id}/{shelf}"
method = "POST"
state = "state"
succeeded = "done"
[events]
path = "/events/{job_id}"
format = "json-lines"
[websocket]
path = "/socket"
replies = { "0*" = "40", "40*" = '42["watch","{job_id}"]', "2" = "3" }
prefix = "42"
state = "[1].state"
"""


async def test_the_end_is_seen_behind_a_login_in_lines_and_in_prefixed_frames(tmp_path, nursery):
    api = StreamingApi(tmp_path / "jobs.log", "login", "sticky", "lines", job_s=1)
    await nursery.start(api.run)
    serve = partial(trio.serve_tcp, api.serve, 0, host="127.0.0.1")
    port = (await nursery.start(serve))[0].socket.getsockname()[1]
    (file := tmp_path / "login.toml").write_text(BEHIND_A_LOGIN)
    found, routes = {}, ("status", "events", "socket")
    async with trio.open_nursery() as apps:
        for route in routes:
            apps.start_soon(
                follow_one_job, file, route, {"API_URL": f"http://127.0.0.1:{port}"}, found
            )
    assert found == {("login", route): route for route in routes}
