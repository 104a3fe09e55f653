"""What happens to a job when its caller leaves, a submit fails, or the work is handed out twice."""

import itertools

import pytest
import trio

from chaoslab.check.caller import MOST_JOBS
from chaoslab.check.executions import leaves_no_room
from chaoslab.check.names import KEY_PROBES
from lab.check.checking import SHORT, check_varied, unknown

COUNTER = {"job_id": lambda number, key: f"task-{number}"}
COUNTED = {"counted": True}
REPEATS = ("key-replay", "key-concurrent", "key-after-finish", "key-abandoned")


def accepting(*probes):
    return {"[submit]": f"[check]\naccept = {list(probes)}\n[submit]"}


def slow(if_left, seconds=0.6):
    """The job is stored early in a slow submit, which `if_left` ends if the caller leaves."""

    async def accept(handler, key):
        task = handler.make(key)
        with trio.move_on_after(seconds):
            await handler.left.wait()
            return await if_left(handler, key, task)
        return task

    return {"accept": accept, "seconds": 4}


async def answers_anyway(handler, key, task):
    return task


async def quietly(handler, key, task):
    handler.answer = lambda *_, **__: True
    return task


async def forgets_the_key(handler, key, task):
    del handler.server.keys[key]


async def keeps_the_key_locked(handler, key, task):
    return None


async def cancels_the_job(handler, key, task):
    task.stop()
    return task


async def never_queues_the_job(handler, key, task):
    task.work.cancel()
    return task


async def rolls_back(handler, key):
    with trio.move_on_after(0.6):
        await handler.left.wait()
        del handler.server.keys[key]
        return None
    return handler.make(key)


ABANDONED = {
    "it answers anyway": (slow(answers_anyway), "pass"),
    "the retry is as quick as a replay": (slow(quietly), "pass"),
    "the retry is marked as a replay": (slow(quietly) | {"replayed": 200}, "pass"),
    "it rolls back, and runs are counted": ({"accept": rolls_back} | COUNTED, "pass"),
    "it rolls back, and IDs are a counter": ({"accept": rolls_back} | COUNTER, "pass"),
    "it rolls back, and nothing shows that": ({"accept": rolls_back}, "unknown"),
    "the key is lost": (slow(forgets_the_key) | COUNTED, "fail"),
    "the key is lost in a quick submit": (slow(forgets_the_key, 0.03) | COUNTED, "fail"),
    "the key is lost, far away": (slow(forgets_the_key) | COUNTED | {"latency_s": 0.1}, "fail"),
    "the key is lost unseen": (slow(forgets_the_key), "unknown"),
    "the key is lost, and the counter has a gap": (slow(forgets_the_key) | COUNTER, "unknown"),
    "the key is lost, and the retry is not marked": (
        slow(forgets_the_key) | {"replayed": 200},
        "unknown",
    ),
    "the key stays locked": (slow(keeps_the_key_locked), "fail"),
    "the job is cancelled with the request": (slow(cancels_the_job), "fail"),
    "the job never starts": (
        slow(never_queues_the_job) | {"edits": {"[submit]": 'job_timeout = "9s"\n[submit]'}},
        "fail",
    ),
}


@pytest.mark.parametrize("name", ABANDONED)
def test_a_submit_is_abandoned_and_retried(name):
    habits, verdict = ABANDONED[name]
    result = check_varied(**habits)
    assert result.unusual == SHORT | ({} if verdict == "pass" else {"key-abandoned": verdict}), (
        result
    )
    assert any(h.command == "POST" and h.left.is_set() for _, h in result.server.requests)
    assert max(result.server.runs.values()) == (2 if "key is lost" in name else 1)


def after_a_grace_period(task):
    async def stop_unless_someone_came():
        await trio.sleep(1)
        if not (task.subscribers or task.ended):
            task.stop()

    trio.lowlevel.spawn_system_task(stop_unless_someone_came)


@pytest.mark.parametrize(
    ("on_deserted", "words"),
    [
        (lambda task: task.stop(), 'ended as "stopped"'),
        (after_a_grace_period, 'ended as "stopped"'),
        (lambda task: task.work.cancel(), "had not ended after 9 s"),
    ],
)
def test_a_job_that_needs_its_subscriber_fails(on_deserted, words):
    edits = {"[submit]": 'job_timeout = "9s"\n[submit]'}
    result = check_varied(edits, seconds=4, on_deserted=on_deserted)
    assert result.unusual == SHORT | {"events-drop": "fail"}, result
    assert f"When its only subscriber left, the job {words}" in result["events-drop"].summary


@pytest.mark.parametrize(("label", "probe"), [("lone", "events-drop"), ("ned", "key-abandoned")])
def test_one_job_that_fails_by_chance_is_no_proof(label, probe):
    def last(task):
        return "crashed" if task.label.endswith(label) else "done"

    result = check_varied(last=last, **slow(answers_anyway))
    assert result.unusual == SHORT | {probe: "warn"}, result


def test_a_subscriber_who_comes_back_must_be_told_the_end():
    deserted = []

    def intercept(handler):
        return "feeds" in handler.path and handler.task in deserted and handler.answer(410)

    result = check_varied(on_deserted=deserted.append, intercept=intercept)
    assert result.unusual == SHORT | {"events-drop": "fail"}, result
    assert "-> 410" in result["events-drop"].evidence


def erring(status, nth, *, makes_job=False, stored=False):
    """The nth new key gets an error."""
    keys = itertools.count(1)

    async def accept(handler, key):
        if next(keys) != nth:
            await trio.sleep(0.03)
            return handler.make(key)
        if makes_job:
            handler.make(key)
        if stored:
            handler.server.keys[key].error = status
        else:
            del handler.server.keys[key]
        handler.answer(status)
        return None

    return {"accept": accept}


EVERY_KEY = range(1, 6)


@pytest.mark.parametrize("nth", EVERY_KEY)
def test_a_stored_error_is_named_in_whichever_probe_it_is_met(nth):
    result = check_varied(**erring(500, nth, stored=True), **COUNTED)
    assert result.unusual == SHORT | {"submit-errors": "fail"}, result
    assert "A 500 was stored as its key's answer" in result["submit-errors"].summary


@pytest.mark.parametrize("nth", EVERY_KEY)
def test_a_passing_error_passes_where_runs_are_counted(nth):
    result = check_varied(**erring(500, nth), **COUNTED)
    assert (result.status, result["submit-errors"].verdict) == (0, "pass"), result
    assert "-> 500" in result["submit-errors"].evidence


@pytest.mark.parametrize("nth", EVERY_KEY)
@pytest.mark.parametrize(("shown_by", "status"), [(COUNTED, 1), (COUNTER, 3), ({}, 3)])
def test_no_5xx_proves_that_no_job_was_made(nth, shown_by, status):
    result = check_varied(**erring(503, nth, makes_job=True), **shown_by)
    assert max(result.server.runs.values()) == 2
    assert result.status == status, result
    assert result["submit-errors"].verdict == ("fail" if status == 1 else "unknown")


@pytest.mark.parametrize(("shown_by", "status"), [(COUNTER, 0), ({}, 3)])
def test_without_executions_a_passing_error_needs_ids_that_leave_no_room(shown_by, status):
    assert check_varied(**erring(500, 2), **shown_by).status == status


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (["7", "8"], ["9"], True),
        (["/jobs/j9/status?sig=1"], ["/jobs/j10/status?sig=7"], True),
        (["7"], ["9"], False),
        ([], ["1", "2"], False),
        (["1", "2"], [], False),
        (["a1"], ["b2"], False),
        (["8"], ["7"], False),
        (["left"], ["right"], False),
    ],
)
def test_only_an_unbroken_counter_leaves_no_room_for_another_job(before, after, expected):
    assert leaves_no_room(dict.fromkeys(before, 0) | dict.fromkeys(after, 2), 1) is expected


def test_an_id_that_echoes_the_key_proves_nothing():
    echo = {"job_id": lambda number, key: key}
    result = check_varied(**echo)
    assert result.unusual == SHORT | unknown(*REPEATS), result
    assert "comes from the key" in result["key-replay"].summary
    assert check_varied(**echo, **COUNTED).unusual == SHORT


def test_a_replay_that_lacks_what_the_file_selects_fails():
    result = check_varied(
        {'path = "/v2/tasks/{job_id}"': 'url = "header:Location"'},
        headers=lambda handler: {"Location": None} if handler.is_replay else {},
    )
    assert result.status == 1
    assert "lacks the Location header (`url` in [status])" in result["key-replay"].summary


async def redelivers(handler, key):
    handler.make(key)
    return handler.make(key)


def test_work_that_runs_twice_unasked_is_not_blamed_on_the_key():
    result = check_varied(accept=redelivers, **COUNTED)
    assert [name for name, verdict in result.unusual.items() if verdict == "fail"] == ["work-once"]
    assert "redelivery" in result["work-once"].fix
    assert "proxy retries" in result["work-once"].fix


def test_accepting_an_api_without_keys_does_not_accept_redelivery():
    edits = accepting(*KEY_PROBES) | {"[status]": "idempotency_key = false\n[status]"}
    assert check_varied(edits, **COUNTED).status == 0
    assert check_varied(edits, accept=redelivers, **COUNTED).status == 1


def test_accepting_the_other_key_probes_does_not_accept_a_lost_key():
    assert check_varied(accepting(*KEY_PROBES), **slow(forgets_the_key), **COUNTED).status == 1


def test_accepting_work_that_a_repeat_runs_again_hides_no_other_probe():
    def runs_again(handler):
        if handler.command == "POST" and handler.label.endswith("first"):
            handler.server.runs[handler.label] += handler.label in handler.server.runs

    result = check_varied(accepting("key-replay"), intercept=runs_again, mismatch=500, **COUNTED)
    assert (result["key-replay"].verdict, result["key-mismatch"].verdict) == ("fail", "fail")
    assert result.status == 1


def test_it_makes_no_more_jobs_than_it_says_whatever_the_answers():
    def makes_a_job_and_fails(handler):
        is_later = handler.command == "POST" and not handler.label.endswith("first")
        return is_later and handler.make("") and handler.answer(503)

    result = check_varied(intercept=makes_a_job_and_fails)
    assert result.status == 3
    assert 20 < result.jobs <= MOST_JOBS
