"""Runs against APIs that stream, log in or have no status route, judged against their own log."""

from collections import Counter

import pytest

from chaoslab.systems.target.session import TargetError
from chaoslab_reports.history.events import EndShown
from lab.systems.target.virtual_target import run_on
from streaming_api import StreamingApi

TOP = 'base_url = "http://127.0.0.1:9"\njob_timeout = "20s"\n'
STATES = 'state = "state"\nsucceeded = "done"\nfailed = "cancelled"\n'
PLAIN = '[submit]\npath = "/jobs"\nbody = { operation = "{operation}" }\njob_id = "id"\n'
STREAM = '[submit]\npath = "/stream"\nstream = true\nbody = { operation = "{operation}" }\n'
NAMED_STREAM = STREAM + 'job_id = "id"\n'
EVENTS = '[events]\npath = "/events/{job_id}"\n' + STATES
BY_CURSOR = '[events]\npath = "/events"\n' + STATES
NO_WAY_BACK = "[events]\n" + STATES
CLOSING = EVENTS + "ends_by_closing = true\n"
STATUS = '[status]\npath = "/status/{job_id}"\n' + STATES
RPC_STATUS = '[status]\npath = "/status"\nbody = { id = "{job_id}" }\n' + STATES
SOCKET = """[websocket]
path = "/socket"
replies = { "0*" = "40", "40*" = '42["watch","{job_id}"]', "2" = "3" }
prefix = "42"
state = "[1].state"
succeeded = "done"
failed = "cancelled"
"""
STARTS = '[executions]\nfile = "jobs.log"\nstarted = "start {operation}"\n'
LOG = STARTS + 'succeeded = "done {operation}"\nfailed = "cancelled {operation}"\n'
LOGIN = """headers = { Authorization = "Bearer {token}" }
[[setup]]
path = "/login"
body = { name = "{user}", password = "open-sesame" }
capture = { token = "token" }
"""

LOST = 'kind = "lost-response"\nanswers = 1'
CUT = 'kind = "handover"\nafter = "accepted"\nat = "1.5s"'
KILL = 'kind = "kill"\nafter = "accepted"\nat = "1.5s"\nfor = "10s"'
SILENCE = 'kind = "nat-drop"\nafter = "accepted"\nat = "1.5s"'


@pytest.fixture
def run(tmp_path):
    def run(file, *habits, fault="", strategy="default", http="1.1"):
        scenario = (
            f'duration = "120s"\npatience = "60s"\n[devices]\ncount = 4\n'
            f'[network]\nhttp = "{http}"\n' + f"[[faults]]\n{fault}" * bool(fault)
        )
        api = StreamingApi(tmp_path / "jobs.log", *habits)
        return run_on(api, TOP + file, scenario, strategy, folder=tmp_path)

    return run


def of_run(tried):
    return [job for job in tried.api.jobs.values() if "-salt-d" in job.operation]


def duplicates(tried):
    return sum(count - 1 for count in Counter(job.operation for job in of_run(tried)).values())


@pytest.mark.parametrize("http", ["1.1", "2"])
@pytest.mark.parametrize(
    ("file", "habits", "fault"),
    [
        (STREAM + BY_CURSOR + LOG, (), CUT),
        (STREAM + BY_CURSOR + LOG, (), KILL),
        (STREAM + BY_CURSOR + LOG, (), SILENCE),
        (NAMED_STREAM + EVENTS + RPC_STATUS, ("keys", "no-ids"), LOST),
        (NAMED_STREAM + EVENTS + RPC_STATUS, ("no-ids",), KILL),
        (NAMED_STREAM + NO_WAY_BACK + STATUS, (), CUT),
        (NAMED_STREAM + NO_WAY_BACK + 'format = "json-lines"\n', ("lines", "keys"), CUT),
        (PLAIN + EVENTS, (), CUT),
        (PLAIN + CLOSING, ("closes",), ""),
        (PLAIN + CLOSING + LOG, ("closes",), CUT),
        (PLAIN + CLOSING + STATUS, ("closes", "unframed"), ""),
    ],
)
def test_a_sound_api_passes(run, file, habits, fault, http):
    tried = run(file, *habits, fault=fault, http=http)
    assert (tried.run.verdict, tried["shown"]) == ("pass", 4), tried
    assert [job.states[-1] for job in of_run(tried)] == ["done"] * 4


@pytest.mark.parametrize(
    ("file", "habits", "fault"),
    [
        (STREAM + BY_CURSOR + LOG, (), LOST),
        (STREAM + BY_CURSOR + LOG, ("no-ids",), CUT),
        (NAMED_STREAM + NO_WAY_BACK, (), CUT),
        (NAMED_STREAM + EVENTS + RPC_STATUS, (), LOST),
        (PLAIN + EVENTS + STARTS, (), LOST),
    ],
)
def test_duplicates_are_counted_as_the_server_has_them(run, file, habits, fault):
    tried = run(file, *habits, fault=fault)
    assert (tried.run.verdict, tried["duplicate_jobs"], duplicates(tried)) == ("fail", 4, 4), tried


def test_a_stream_with_no_id_and_no_count_cannot_pass_a_repeat(run):
    tried = run(STREAM + BY_CURSOR, fault=LOST)
    assert (tried.run.verdict, duplicates(tried)) == ("inconclusive", 4)
    assert "[executions]" in tried.said


def test_an_app_that_comes_back_keeps_a_stream_that_it_cannot_get_again(run):
    hidden = 'kind = "hidden-tab"\nafter = "accepted"\nat = "1s"\nfor = "1s"'
    tried = run(NAMED_STREAM + "idempotency_key = false\n" + NO_WAY_BACK, fault=hidden)
    assert (tried.run.verdict, duplicates(tried)) == ("pass", 0), tried


def test_a_harmless_repeat_is_named_and_passes(run):
    tried = run(PLAIN + "harmless_repeats = true\n" + STATUS + EVENTS, fault=LOST)
    assert (tried.run.verdict, tried["duplicate_jobs"], duplicates(tried)) == ("pass", 0, 4)
    assert "harmless; the lab saw 4" in tried.said


def test_the_lab_neither_subscribes_nor_hangs_up(run):
    tried = run(PLAIN + EVENTS, "cancels", "once")
    assert tried.run.verdict == "pass"
    followed = Counter(path for path, _ in tried.api.requests if "events" in path)
    assert set(followed.values()) == {1}
    assert not [name for _, headers in tried.api.requests for name in headers if "chaoslab" in name]


@pytest.mark.parametrize("file", [PLAIN + EVENTS + LOG, NAMED_STREAM + EVENTS + STATUS])
def test_a_job_that_a_disconnect_cancels_fails(run, file):
    tried = run(file, "cancels", fault=KILL)
    assert (tried.run.verdict, tried["failed_jobs"]) == ("fail", 4), tried


def test_an_end_that_went_into_a_dead_connection_is_missed(run):
    tried = run(PLAIN + EVENTS, "once", fault=SILENCE)
    assert (tried.run.verdict, tried["missed_terminal"]) == ("fail", 4), tried


def test_an_end_that_nothing_saw_is_inconclusive(run):
    tried = run(PLAIN + CLOSING, "closes", fault=KILL)
    assert tried.run.verdict == "inconclusive"
    assert "add [status], or a log" in tried.said


def test_a_cut_is_not_an_end(run):
    tried = run(NAMED_STREAM + NO_WAY_BACK + "ends_by_closing = true\n" + LOG, "closes", "crashes")
    assert tried.run.verdict == "fail"
    assert "completed" not in [end.state for end in tried.events if isinstance(end, EndShown)]


def test_the_log_outweighs_a_stream_that_closes_too_soon(run):
    tried = run(PLAIN + CLOSING + LOG, "closes", "closes-early")
    assert (tried.run.verdict, tried["wrong_outcome"]) == ("fail", 4), tried


def test_a_socket_is_shaken_hands_with_and_its_pings_are_answered(run):
    tried = run(PLAIN + SOCKET, fault=CUT, strategy="websocket")
    assert (tried.run.verdict, tried["shown"]) == ("pass", 4), tried


def test_a_socket_logs_in_again_without_waiting_on_a_dead_connection(run):
    file = LOGIN + PLAIN + SOCKET.replace("/socket", "/socket?token={token}") + LOG
    tried = run(file, "login", fault=SILENCE, strategy="websocket")
    assert tried.run.verdict == "pass", tried


def test_a_second_id_reaches_the_routes(run):
    capture = 'capture = { shelf = "shelf" }\n'
    tried = run(PLAIN + capture + (STATUS + EVENTS).replace("{job_id}", "{job_id}/{shelf}"))
    assert tried.run.verdict == "pass"
    assert "shelf-job" not in repr(tried.events)


@pytest.mark.parametrize("fault", [LOST, KILL])
def test_each_device_logs_in_again_and_keeps_its_cookies(run, fault):
    tried = run(LOGIN + PLAIN + STATUS + EVENTS, "login", "sticky", "keys", fault=fault)
    assert (tried.run.verdict, tried["exposed"]) == ("pass", 4), tried
    assert len({job.owner for job in of_run(tried)}) == 4


def test_the_lost_answer_is_the_submits_and_not_the_logins(run):
    tried = run(LOGIN + PLAIN + STATUS + EVENTS, "login", "sticky", fault=LOST)
    assert (tried["duplicate_jobs"], tried["lost"], tried["shown"]) == (4, 0, 4), tried


def test_no_token_is_stored_even_from_a_path(run):
    file = LOGIN + PLAIN.replace("/jobs", "/jobs/{token}") + STATUS + EVENTS
    tried = run(file, "login", fault=KILL)
    text = repr(tried.events)
    assert "/jobs/[token]" in text
    assert "Zq81xw" not in text


def test_logins_that_end_each_other_are_not_the_apis_fault(run):
    tried = run(LOGIN.replace("{user}", "ada") + PLAIN + STATUS + EVENTS, "login", "one-login")
    assert tried.run.verdict != "fail", tried


USERS = '[[users]]\npass = "open-sesame"\n[[users]]\npass = "mistyped-secret"\n'


@pytest.mark.parametrize(
    ("file", "habits", "message"),
    [
        (PLAIN + EVENTS + LOG, ("closes",), "say `ends_by_closing = true`"),
        (PLAIN + CLOSING + LOG, ("closes", "unframed"), "its end looks like a cut"),
        (STREAM + NO_WAY_BACK.replace('"done"', '"ok"'), (), 'was "running", "done"'),
        (STREAM + NO_WAY_BACK, ("lines",), "never told of the job's end"),
        (STREAM + 'job_id = "nr"\n' + NO_WAY_BACK, (), "before any event had named the job"),
        (STREAM + BY_CURSOR.replace("/events", "/other"), (), "answered 405"),
        (PLAIN + EVENTS + '[executions]\nfile = "jobs.log"', (), "matched 2 lines"),
        (PLAIN + EVENTS + STARTS.replace("jobs.log", "other.log"), (), "cannot be read"),
        (PLAIN + EVENTS + LOG.replace("done {", "over {"), (), "did not say so just once"),
        (LOGIN.replace('= "token"', '= "jwt"') + PLAIN + EVENTS, (), r"`token` \(jwt\) matched no"),
        (
            LOGIN.replace("open-sesame", "{pass}") + USERS + PLAIN + EVENTS,
            (),
            r"users]] number 2: .*answered 403.*wrong: \[pass",
        ),
    ],
)
def test_a_mistake_in_the_file_stops_the_run_before_it_starts(run, file, habits, message):
    with pytest.raises(TargetError, match=message) as caught:
        run(file, *habits)
    assert "Zq81xw" not in str(caught.value)
