"""A user's own Python client on the lab's devices."""

import re

import pytest

from chaoslab.errors import UsageError
from chaoslab_reports.analysis.stacks import ran_on
from chaoslab_reports.analysis.timeline import timeline_of
from chaoslab_reports.history import events as h
from chaoslab_reports.render.sentences.timeline import explanation
from lab_runs import fault
from own_clients import SOUND, changed, play_client
from shop_app import write_shop

EXPECT = '[[expect]]\nshown = "all"\nduplicate_jobs = 0\n'
LOST = fault("lost-response", "0s", "2s")
NAT_DROP = fault("nat-drop", "5s")
KILL = fault("kill", "5s", "30s")
OVERLAP = 'operations = 3\noverlap = true\nthink = "0.1s"'

NEW_KEY = ('saved["key"]})', "str(uuid.uuid4())})")
NO_KEY = (', headers={"Idempotency-Key": saved["key"]}', "")
OWN_BODY = ('json=saved["body"]', 'json={"duration": 20}')
FOR_SHOP = (
    ('"/jobs', '"/orders'),
    ('["jobId"]', '["id"]'),
    ('"status" in news', '"state" in news'),
)
SHOP_NEWS = (
    '    saved["cursor"] = news["eventId"]\n',
    '    ended = news["state"] == "shipped"\n'
    '    news = {"status": "completed" if ended else "running", "progress": None}\n',
)

AIOHTTP = """
    import asyncio, json, uuid
    import aiohttp, websockets

    def launch(given):
        global device, http, tasks
        limit = aiohttp.ClientTimeout(total=10)
        device, http = given, aiohttp.ClientSession(headers=given.headers, timeout=limit)
        tasks = [asyncio.create_task(follow(each)) for each in device.storage]

    async def tap(operation, body):
        async with http.post(f"{device.address}/jobs", json=body) as answer:
            device.storage[operation] = await answer.text()
        await follow(operation)

    async def follow(operation):
        job = json.loads(device.storage[operation])
        url = f"ws{device.address[4:]}/jobs/{job['jobId']}/socket?token={job['token']}"
        async for socket in websockets.connect(url):
            try:
                async for text in socket:
                    status = json.loads(text).get("status", "waiting")
                    device.show(operation, status, job["jobId"])
                    if status == "completed":
                        return
            except websockets.ConnectionClosed:
                continue
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One for all the tests, so that they share the process that has imported the libraries."""
    folder = tmp_path_factory.mktemp("client")
    (folder / "helper.py").write_text("launches = 0")
    return folder


def logged(played):
    return [(event.at, event.text) for event in played.of(h.Logged)]


def explained(played, operation="d0-1"):
    return " ".join(explanation(played.run, timeline_of(played.events, operation)).split())


@pytest.mark.parametrize(
    "faults",
    [
        LOST,
        NAT_DROP,
        KILL,
        fault("kill", "0.26s", "1s"),  # the server has the submit, and the client no answer
        fault("suspend", "5s", "1m"),
        fault("hidden-tab", "5s", "50s"),
        fault("offline", "0s", "30s"),
        fault("handover", "5s"),
        fault("outage", "5s", "1m"),
        fault("restart", "5s", "5s"),
        fault("captive-portal", "0s", "10s"),
        fault("http-error", "0s", "5s", 'when = "after"\nrate = "100%"'),
        fault("network", "0s", "20s", 'loss = "100%"'),
    ],
    ids=lambda text: text.split('"')[1],
)
def test_the_example_meets_each_fault_and_holds(folder, faults):
    played = play_client(folder, SOUND, faults + EXPECT)
    assert (played.run.verdict, played["exposed"]) == ("pass", 1), played.run.reasons


@pytest.mark.parametrize("faults", [NAT_DROP, KILL, fault("suspend", "5s", "1m")])
def test_aiohttp_and_websockets_run_unmodified(folder, faults, monkeypatch):
    for name in ("HTTP_PROXY", "all_proxy", "ws_proxy"):
        monkeypatch.setenv(name, "http://proxy.invalid:3128")
    played = play_client(folder, AIOHTTP, faults + EXPECT)
    assert played.run.verdict == "pass", played.run.reasons
    assert [each.split()[0] for each in played.run.start.client_stacks] == ["aiohttp", "websockets"]
    assert played["progress_seen"] is None  # it reports none, which is not the same as seeing none


def test_the_report_names_the_real_stack_and_no_model(folder):
    played = play_client(folder, SOUND)
    said = ran_on([played.run.start])
    assert said.startswith("client.py ran on httpx 0.")
    assert said.endswith(", HTTP/1.1.")
    assert (played["progress_seen"], played["requests"]) == (1, 2)


def test_one_seed_gives_one_history(folder):
    first, again, other = (
        play_client(folder, SOUND, LOST + KILL, count=3, seed=seed).events for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("flaws", "cause"),
    [
        ([NEW_KEY], "a retry with a new key"),
        ([NO_KEY], "a retry with no key"),
        ([NEW_KEY, OWN_BODY], "a retry with a new key"),
    ],
)
def test_duplicates_are_counted_whatever_the_body_and_key(folder, flaws, cause):
    played = play_client(folder, changed(*flaws), LOST + EXPECT)
    assert played.run.verdict == "fail"
    assert played["duplicate_jobs"] == len(played.of(h.AnswerDiscarded)) > 0
    assert f"Cause: {cause}." in explained(played)


def test_a_dead_stream_that_is_never_left_is_a_missed_result(folder):
    control = "[[expect]]\nmissed_terminal = 1"
    played = play_client(folder, changed(("read=WATCHDOG_S", "read=None")), NAT_DROP + control)
    assert (played.outcomes, played.run.verdict) == (["missed"], "pass")
    assert "Cause: a dead connection, unnoticed." in explained(played)
    assert not timeline_of(played.events, "d0-1").remedies


def test_what_is_only_in_memory_goes_with_a_kill(folder):
    source = changed(("device.storage", "memory"), ("device: Any", "memory = {}"))
    assert play_client(folder, source, KILL).outcomes == ["missed"]


def test_quick_retries_are_a_storm(folder):
    source = changed(("wait + random.uniform(0, ceiling)", "0.5"))
    assert play_client(folder, source, fault("outage", "5s", "30s"))["storming"] == 1


@pytest.mark.parametrize(
    "shown",
    [
        '"failed", saved["job"]',
        'news["status"], "another-job"',
        'news["status"], saved["job"][::-1]',
    ],
)
def test_a_false_screen_is_wrong(folder, shown):
    played = play_client(folder, changed(('news["status"], saved["job"]', shown)))
    assert played.outcomes == ["wrong"]


def test_one_key_for_every_operation_shows_the_first_job_for_all(folder):
    source = changed(("str(uuid.uuid4())", '"the key"'), OWN_BODY)
    played = play_client(folder, source, devices="operations = 2")
    assert played.outcomes == ["shown", "wrong"]


def test_overlapping_operations_are_told_apart_without_their_names(folder):
    played = play_client(folder, changed(OWN_BODY), LOST + EXPECT, devices=OVERLAP)
    assert (played.run.verdict, played["shown"]) == ("pass", 3), played.run.reasons


def test_a_submit_that_could_be_of_several_operations_is_never_a_pass(folder):
    played = play_client(folder, changed(OWN_BODY, NO_KEY), LOST + EXPECT, devices=OVERLAP)
    assert played.run.verdict == "inconclusive"
    assert "could not tell which" in played.run.reasons[0]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("asyncio.get_running_loop().call_later(1, lambda: 1 / 0)", "raised ZeroDivisionError"),
        ("asyncio.create_task(boom())", "raised KeyError: 'boom'"),
        ("running['kept'] = asyncio.create_task(boom())", "raised KeyError: 'boom'"),
        ("threading.Thread(target=lambda: 1 / 0).start()", "raised ZeroDivisionError"),
        ("asyncio.get_running_loop().call_soon(exit_now)", "raised SystemExit: 3"),
        ("device.show('d9-9', 'completed')", 'showed "d9-9", an operation that was never tapped'),
        ("device.show(operation, 'running', None, 50)", "showed the progress 50"),
        ("device.storage['n'] = 1", "raised TypeError: storage holds text"),
    ],
)
def test_a_crash_fails_a_run_that_is_otherwise_sound(folder, line, said):
    source = f"""{SOUND}
import sys, threading
sound_tap = tap
def exit_now(): sys.exit(3)
async def boom(): raise KeyError("boom")
def tap(operation, body):
    sound_tap(operation, body)
    {line}
"""
    played = play_client(folder, source, EXPECT)
    assert (played.run.verdict, played["shown"], played["crashed"]) == ("fail", 1, 1)
    assert f"in 1 operation, client.py {said}" in played.run.reasons[1]
    assert re.search(rf" [01]\.0\d\d s device client.py {re.escape(said)}", explained(played))


def test_a_failed_task_that_is_awaited_later_is_no_crash(folder):
    source = f"""{SOUND}
sound_tap = tap
async def boom(): raise KeyError
async def tap(operation, body):
    sound_tap(operation, body)
    task = asyncio.create_task(boom())
    await asyncio.sleep(10)
    await asyncio.gather(task, return_exceptions=True)
"""
    assert play_client(folder, source, EXPECT).run.verdict == "pass"


def test_a_client_that_shows_nothing_is_never_a_pass(folder):
    source = changed(("device.show(", "(lambda *_: None)("))
    played = play_client(folder, source, "[[expect]]\nduplicate_jobs = 0")
    assert played.run.verdict == "inconclusive"
    assert "never showed anything" in played.run.reasons[0]


TICKING = """
    import asyncio, atexit, random, time
    import helper

    async def launch(device):
        import helper as again
        helper.launches += 1
        print("launch", again.launches, dict(device.storage), random.random())
        device.storage["was"] = "here"

    async def tap(operation, body):
        atexit.register(print, "atexit")
        wall, own = time.time(), time.monotonic()
        try:
            await asyncio.sleep(10)
            print("woke", round(time.time() - wall), round(time.monotonic() - own))
        finally:
            print("finally")

    def went_away(): print("away")
    def came_back(): print("back")
"""


def test_suspension_stops_timers_but_not_the_wall_clock(folder):
    played = play_client(folder, TICKING, fault("suspend", "4s", "1m"))
    assert logged(played)[1:] == [(4, "away"), (64, "back"), (70, "woke 70 10\nfinally")]


def test_a_hidden_tab_has_its_timers_once_a_minute(folder):
    played = play_client(folder, TICKING, fault("hidden-tab", "4s", "90s"))
    assert logged(played)[1:] == [(4, "away"), (64, "woke 64 64\nfinally"), (94, "back")]


def test_each_life_of_each_copy_has_its_own_modules_and_randomness(folder):
    played = play_client(folder, TICKING, fault("kill", "4s", "1s"), count=2)
    said = [text.rpartition(" ") for _, text in logged(played)]
    assert [each[0] for each in said] == ["launch 1 {}"] * 2 + ["launch 1 {'was': 'here'}"] * 2
    assert len({each[2] for each in said}) == 4


def test_a_client_in_a_package_may_import_from_it(folder):
    (package := folder / "sdk").mkdir()
    (package / "__init__.py").write_text("taps = []")
    source = "from . import taps\nlaunch = id\ndef tap(o, b): taps.append(o); print(taps)"
    played = play_client(package, source, count=2)
    assert sorted(text for _, text in logged(played)) == ["['d0-1']", "['d1-1']"]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import not_installed", r"(?s)client\.py failed as it was imported.*`python` beside"),
        ("def launch(device): pass", r"needs a function `def tap\(operation, body\)`"),
        ("launch = id\ndef tap(body): pass", r"`tap` must be a function like"),
        (
            changed(("base_url=device.address", 'base_url="http://elsewhere.invalid"')),
            r"tried to connect to elsewhere\.invalid:80",
        ),
        (
            changed(("    device = given\n", "    device = given\n    tap('early', {})\n")).replace(
                "for operation in list(device.storage):\n        start(operation)", ""
            ),
            "a submit before any tap",
        ),
    ],
    ids=["import", "no tap", "arguments", "another host", "unasked"],
)
def test_a_client_that_cannot_be_judged_stops_the_run(folder, source, said):
    with pytest.raises(UsageError, match=said):
        play_client(folder, source, devices='start = "5s"')


def test_http2_is_really_spoken_or_the_run_is_inconclusive(folder):
    rest = f'[network]\nhttp = "2"\n{LOST}{EXPECT}'
    played = play_client(folder, SOUND, rest)
    assert played.run.verdict == "inconclusive"
    assert "about HTTP/2, but client.py spoke HTTP/1.1" in played.run.reasons[0]
    played = play_client(
        folder, changed(("timeout=10", "timeout=10, http1=False, http2=True")), rest
    )
    assert (played.run.verdict, played.run.start.client_protocols) == ("pass", ("2",))


def test_against_the_users_own_server(folder):
    target, for_shop = write_shop(folder / "shop"), (*FOR_SHOP, SHOP_NEWS)
    rest = LOST + fault("kill", "3s", "10s") + EXPECT
    played = play_client(folder, changed(*for_shop), rest, target=target, count=2)
    assert played.run.verdict == "pass", played.run.reasons
    played = play_client(folder, changed(*for_shop, NEW_KEY), rest, target=target)
    assert played.run.verdict == "fail"
    assert played["duplicate_jobs"] == len(played.of(h.SubmitForwarded)) - 1 > 0


TOO_SOON = """
    import asyncio, httpx

    def launch(given):
        global device
        device = given

    async def tap(operation, body):
        async with httpx.AsyncClient() as http:
            made = await http.post(f"{device.address}/orders", json=body,
                                   headers={"Idempotency-Key": operation})
        await asyncio.sleep(%s)
        device.show(operation, "completed", made.json()["id"])
"""


@pytest.mark.parametrize(("waits", "outcome"), [(0, "wrong"), (8, "wrong"), (11, "shown")])
def test_an_end_that_is_shown_before_the_users_server_has_it_is_wrong(folder, waits, outcome):
    played = play_client(folder, TOO_SOON % waits, target=write_shop(folder / "shop"))
    (operation,) = played.run.operations
    assert operation.outcome == outcome
    assert operation.server_done_at - operation.submitted_at > 10


LOGIN_APP = """
import time
from fastapi import FastAPI, Header, HTTPException
from starlette.responses import Response

app, jobs = FastAPI(), {}

@app.post("/login")
async def log_in(): return {"token": "s3cret-t0ken-value"}

@app.post("/tasks", status_code=202)
async def submit(authorization: str = Header(), idempotency_key: str = Header()):
    assert authorization == "Bearer s3cret-t0ken-value"
    jobs[idempotency_key] = time.time() + 5
    return Response(status_code=202, headers={"Location": f"/tasks/{idempotency_key}"})

@app.get("/tasks/{name}")
async def status(name: str): return {"state": "done" if time.time() > jobs[name] else "running"}
"""
LOGIN_TARGET = """
app = "tasks:app"
headers = { Authorization = "Bearer {token}" }
[[setup]]
path = "/login"
method = "POST"
capture = { token = "token" }
[submit]
path = "/tasks"
job_id = "header:Location"
[status]
url = "header:Location"
state = "state"
succeeded = ["done"]
"""
POLLING = """
    import asyncio, secrets, httpx

    def launch(given):
        global device, http
        device, http = given, httpx.AsyncClient(base_url=given.address, headers=given.headers)
        print(given.headers)

    async def tap(operation, body):
        key = secrets.token_hex(6)
        while True:
            try:
                answer = await http.post("/tasks", json=body, headers={"Idempotency-Key": key})
                break
            except httpx.TransportError:
                await asyncio.sleep(1)
        while (await http.get(answer.headers["Location"])).json()["state"] != "done":
            await asyncio.sleep(2)
        device.show(operation, "completed", key)
"""


def test_a_target_with_a_login_and_jobs_that_are_urls(folder):
    (folder / "tasks.py").write_text(LOGIN_APP)
    (target := folder / "target.toml").write_text(LOGIN_TARGET)
    played = play_client(folder, POLLING, EXPECT, target=target)
    assert played.run.verdict == "pass", played.run.reasons
    assert {each.route for each in played.of(h.Attempted)} == {"submit", "status"}
    assert "Authorization" in repr(played.events)
    assert "s3cret" not in repr(played.events)
    # Its ID is the client's own key, so it cannot show that the work was begun again.
    played = play_client(folder, POLLING, LOST + EXPECT, target=target)
    assert played.run.verdict == "inconclusive"
    assert "only echoes" in played.run.reasons[0]


@pytest.mark.parametrize("refusal", [403, 404])
@pytest.mark.parametrize("shown", ["completed", "failed"])
def test_a_client_whose_jobs_the_lab_may_not_read_is_never_a_pass(folder, refusal, shown):
    """It logs in as another user, and the server keeps each user's jobs from the others."""
    app = changed(
        ('    assert authorization == "Bearer s3cret-t0ken-value"\n', ""),
        (
            "jobs[idempotency_key] = time.time() + 5",
            "jobs[authorization, n := len(jobs)] = time.time() + 5",
        ),
        ("{idempotency_key}", "job-{n}"),
        ('"/tasks/{name}"', '"/tasks/job-{n}"'),
        (
            "status(name: str): return",
            "status(n: int, authorization: str = Header()):\n"
            f"    if (name := (authorization, n)) not in jobs: raise HTTPException({refusal})\n"
            "    return",
        ),
        source=LOGIN_APP,
    )
    (folder / "tasks.py").write_text(app)
    (target := folder / "target.toml").write_text(LOGIN_TARGET)
    client = changed(
        ("headers=given.headers", 'headers={"Authorization": "Bearer another"}'),
        ('"completed", key', f'"{shown}"'),
        source=POLLING,
    )
    played = play_client(folder, client, EXPECT, target=target)
    # A 404 looks to the lab like a job that the server has lost.
    assert played.run.verdict == ("fail" if refusal == 404 else "inconclusive")
