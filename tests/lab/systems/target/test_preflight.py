"""A target that cannot work gets a clear message before any run."""

import socket

import pytest

from chaoslab.systems.target.preflight import run_preflight
from chaoslab.systems.target.session import Session, TargetError
from chaoslab.systems.target.status_poller import StatusPoller
from chaoslab.target_file.load import parse_target
from chaoslab_clients.transports import TRANSPORTS
from lab.systems.target.virtual_target import against
from shaped_api import EXAMPLES, IN_PROCESS, TOKEN, ShapedApi


def example(name, old="", new="", environment=IN_PROCESS):
    text = (EXAMPLES / f"{name}.toml").read_text()
    assert old in text
    return parse_target(text.replace(old, new), name, environment)


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("stream-url", "Bearer $", "Token $", "answered 401. Check the credentials"),
        ("stream-url", 'origins = ["${STREAM_URL}"]', "", "not listed in `origins`"),
        ("stream-url", '["done"]', '["finished"]', '"done"; if one of those is an end'),
        ("stream-url", '"urls.get"', '"urls.got"', "`url` in [status] (urls.got) matched no URL"),
        ("polling-only", '"/tasks"', '"/bad/html/tasks"', "should be JSON, and is HTML"),
        ("polling-only", '"/tasks"', '"/bad/endless/tasks"', "longer than 1 MiB"),
        ("polling-only", '"/tasks"', '"/bad/elsewhere/tasks"', "not listed in `origins`"),
        ("polling-only", '"/tasks"', '"/jobs"', "answered 404"),
        ("polling-only", '"task_id"', '"id"', "`job_id` in [submit] (id) matched nothing"),
        ("polling-only", '"task_status"', '"status"', "(status) matched nothing"),
        ("polling-only", '"30s"', '"1s"', "after 1 s (`job_timeout`): `state` in [status]"),
        (
            "polling-only",
            '[submit]\npath = "',
            'answer_timeout = "1s"\n[submit]\npath = "/bad/silent',
            "no whole answer within 1 s",
        ),
        ("query-cursor", "/responses/{job_id}?", "/bad/endless/{job_id}?", "longer than 1 MiB"),
        ("query-cursor", "/responses/{job_id}?", "/bad/html/{job_id}?", "not text/event-stream"),
        ("query-cursor", "/responses/{job_id}?", "/nowhere/{job_id}?", "answered 404"),
        ("query-cursor", 'state = "type"', 'state = "kind"', "(kind) matched nothing"),
        ("subscribe-message", '"/cable', '"/nowhere', "[websocket] does not work"),
        ("form-key", "length(entries)", "total", "(total) matched no number"),
    ],
)
def test_it_says_what_is_wrong(name, old, new, said):
    target = example(name, old, new)
    transports = [name for name, each in TRANSPORTS.items() if each.route in target.routes]
    with pytest.raises(TargetError) as raised:
        against(ShapedApi(), lambda _: run_preflight(target, transports))
    assert said in str(raised.value)
    assert TOKEN not in str(raised.value)
    assert IN_PROCESS["API_URL"].removeprefix("http://") + "/" not in str(raised.value)


async def test_a_target_that_is_down():
    with socket.socket() as unlistened:
        unlistened.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistened.getsockname()[1]}"
        with pytest.raises(TargetError, match=r"cannot connect \(Connection refused\)"):
            await run_preflight(example("polling-only", environment={"API_URL": url}), [])


def test_a_redirect_within_the_origin_is_followed():
    async def submit_and_ask(_):
        session = Session(example("polling-only", '"/tasks', '"/bad/moved/tasks'))
        return await StatusPoller(session, await session.submit("one")).ask()

    reading = against(ShapedApi(), submit_and_ask)
    assert (reading.end, reading.problem) == (None, None)


def test_a_status_route_that_is_not_there_yet_and_then_busy_is_no_mistake():
    target = example("polling-only", "/tasks/{job_id}", "/bad/reluctant/{job_id}")
    assert against(ShapedApi(), lambda _: run_preflight(target, [])).took >= 0.75
