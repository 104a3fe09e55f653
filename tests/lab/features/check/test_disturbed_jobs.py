"""What happens to a job when its caller leaves, a submit fails, or the work is handed out twice."""

import itertools

import pytest
import trio

from chaoslab.features.check.client import MOST_JOBS
from chaoslab.features.check.probes.submits import is_unbroken_counter
from chaoslab.target_file.probes import KEY_PROBES
from lab.features.check.checking import SHORT, check_varied, unknown

COUNTER = {"job_id": lambda number, key: f"task-{number}"}
COUNTED = {"counted": True}
NO_KEY = {"[status]": "idempotency_key = false\n[status]"}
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


async def caches_its_slow_step(handler, key):
    """It forgets the key if the caller has left, and a second job is then made at once."""
    if not any(earlier.left.is_set() for earlier in callers_of(handler.server, key)):
        await trio.sleep(0.6)
    task = handler.make(key)
    return await forgets_the_key(handler, key, task) if handler.left.is_set() else task


def callers_of(server, key):
    return [each for _, each in server.requests if each.headers.get("idempotency-key") == key]


async def strands_the_job_if_left_early(handler, key, task):
    return await never_queues_the_job(handler, key, task) if task.age < 0.3 else task


def before_any_submit(seconds):
    async def intercept(handler):
        await trio.sleep(seconds * (handler.command == "POST"))

    return {"intercept": intercept}


def compares_no_bodies(handler):
    if known := handler.server.keys.get(handler.headers.get("idempotency-key")):
        known.body = handler.body


SOON = {"[submit]": 'job_timeout = "9s"\n[submit]'}
ABANDONED = {
    "a replay is slow too": (slow(quietly) | before_any_submit(0.15), "pass"),
    "a replay is as slow as a new job": (slow(quietly, 0.01) | before_any_submit(0.5), "pass"),
    "the key is in flight for a while": (slow(quietly) | {"in_flight_s": 2}, "pass"),
    "only its speed shows a replay": (
        slow(quietly) | {"intercept": compares_no_bodies, "edits": accepting("key-mismatch")},
        "warn",
    ),
    "the key is lost, and the retry is quick": ({"accept": caches_its_slow_step}, "unknown"),
    "the key is lost unseen in a quick submit": (slow(forgets_the_key, 0.06), "warn"),
    "the job never starts if the caller leaves early": (
        slow(strands_the_job_if_left_early) | {"edits": SOON},
        "fail",
    ),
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
        slow(never_queues_the_job) | {"edits": SOON},
        "fail",
    ),
}


@pytest.mark.parametrize("name", ABANDONED)
def test_a_submit_is_abandoned_and_retried(name):
    habits, verdict = ABANDONED[name]
    result = check_varied(**habits)
    unusual = {name: said for name, said in result.unusual.items() if name != "key-mismatch"}
    assert unusual == SHORT | ({} if verdict == "pass" else {"key-abandoned": verdict}), result
    assert result.status == {"fail": 1, "unknown": 3}.get(verdict, 0)
    assert any(h.command == "POST" and h.left.is_set() for _, h in result.server.requests)
    runs = result.server.runs
    sent_with_its_key = [label for label in runs if label.endswith(("ned", "ned-other"))]
    assert sum(runs[label] for label in sent_with_its_key) == (2 if "key is lost" in name else 1)


def after_a_grace_period(task):
    async def stop_unless_someone_came():
        await trio.sleep(1)
        if not (task.subscribers or task.ended):
            task.stop()

    trio.lowlevel.spawn_system_task(stop_unless_someone_came)


def stands_still(task):
    """Until it has a subscriber again."""
    task.work.cancel()

    async def go_on():
        left_s = 4 - task.age
        while not task.subscribers:  # noqa: ASYNC110
            await trio.sleep(0.1)
        await trio.sleep(left_s)
        task.record("done")

    trio.lowlevel.spawn_system_task(go_on)


@pytest.mark.parametrize(
    ("on_deserted", "words"),
    [
        (lambda task: task.stop(), 'ended as "stopped"'),
        (after_a_grace_period, 'ended as "stopped"'),
        (lambda task: task.work.cancel(), "had not ended after 9 s"),
        (stands_still, "had not ended after 9 s"),
    ],
)
def test_a_job_that_needs_its_subscriber_fails(on_deserted, words):
    result = check_varied(SOON, seconds=4, on_deserted=on_deserted)
    assert result.unusual == SHORT | {"events-drop": "fail"}, result
    assert f"When its only subscriber left, the job {words}" in result["events-drop"].summary


def test_the_labs_polls_do_not_keep_a_deserted_job_alive():
    seen = {}

    def reaps(handler):
        if (task := handler.task) and not task.ended:
            if not task.subscribers and task.age - seen.get(task.ref, 0) > 1.2:
                task.stop()
            seen[task.ref] = task.age

    result = check_varied(seconds=4, intercept=reaps)
    assert result.unusual == SHORT | {"events-drop": "fail"}, result


def test_a_job_that_is_done_as_soon_as_it_is_deserted_is_no_plain_pass():
    def cuts_it_short(task):
        task.work.cancel()
        task.record("done")

    result = check_varied(seconds=4, on_deserted=cuts_it_short)
    assert result.unusual == SHORT | {"events-drop": "warn"}, result
    assert "cut its work short" in result["events-drop"].summary


def test_a_job_that_is_only_slower_than_the_first_passes():
    def slows_down(handler):
        if handler.label.endswith("lone"):
            handler.habits.seconds = 8

    assert check_varied(seconds=4, intercept=slows_down).unusual == SHORT


def on_repeat(harm):
    """`harm` gets the handler and the job of each submit whose key has a job."""

    def intercept(handler):
        key = handler.server.keys.get(handler.headers.get("idempotency-key"))
        if key and key.task and key.body == handler.body:
            harm(handler, key.task)

    return {"intercept": intercept}


def if_raced(harm):
    async def accept(handler, key):
        await trio.sleep(0.05)
        task = handler.make(key)
        if len(callers_of(handler.server, key)) > 5:
            harm(task)
        return task

    return {"accept": accept, "edits": SOON}


def runs_it_again(handler, task):
    if task.ended:
        task.work = trio.CancelScope()
        handler.server.nursery.start_soon(handler.server.work, task)


def forgets(what):
    """Three seconds after the job's end."""

    def intercept(handler):
        kept = getattr(handler.server, what)
        for name, each in list(kept.items()):
            if (task := getattr(each, "task", each)) and task.age > 11:
                del kept[name]

    return {"intercept": intercept, "seconds": 8}


SPOILT = {
    "a repeat stops the job": (on_repeat(lambda _, task: task.ended or task.stop()), "key-replay"),
    "a raced job fails": (if_raced(lambda task: task.stop()), "key-concurrent"),
    "a raced job never starts": (if_raced(lambda task: task.work.cancel()), "key-concurrent"),
    "a late repeat runs the job again": (
        on_repeat(runs_it_again),
        "key-after-finish",
    ),
    "the key is soon forgotten": (forgets("keys"), "key-after-finish"),
    "the job is soon forgotten": (forgets("tasks"), "status-terminal"),
}


@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.parametrize("name", SPOILT)
def test_a_job_is_followed_to_the_last_whatever_was_done_to_it(name, counted):
    habits, probe = SPOILT[name]
    result = check_varied(**habits, counted=counted)
    assert [name for name, said in result.unusual.items() if said == "fail"] == [probe], result
    assert not any("Correct [executions]" in each.result.fix for each in result.probes)


@pytest.mark.parametrize(
    ("label", "probe"),
    [
        ("lone", "events-drop"),
        ("ned", "key-abandoned"),
        ("first", "key-replay"),
        ("second", "key-concurrent"),
    ],
)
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
    assert is_unbroken_counter(dict.fromkeys(before, 0) | dict.fromkeys(after, 2), 1) is expected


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


@pytest.mark.parametrize("keyed", [True, False])
def test_a_second_run_that_is_counted_long_after_the_end_fails_work_once(keyed):
    async def accept(handler, key):
        async def count_again():
            await trio.sleep(8 * 1.6)
            handler.server.runs[handler.label] += 1

        handler.server.nursery.start_soon(count_again)
        return handler.make(key)

    edits = {} if keyed else accepting(*KEY_PROBES) | NO_KEY
    result = check_varied(edits, accept=accept, seconds=8, **COUNTED)
    assert result.check.deciding("fail") == ["work-once"], result


def test_work_that_subscribing_again_starts_is_not_blamed_on_the_queue():
    deserted = []

    def intercept(handler):
        if "feeds" in handler.path and handler.task in deserted:
            handler.server.runs[handler.task.label] += 1

    result = check_varied(on_deserted=deserted.append, intercept=intercept, **COUNTED)
    assert result.unusual == SHORT | {"events-drop": "fail"}, result
    assert "left and came back" in result["events-drop"].summary


def test_accepting_an_api_without_keys_does_not_accept_redelivery():
    edits = accepting(*KEY_PROBES) | NO_KEY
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
