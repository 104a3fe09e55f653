"""Findings from histories that are made up."""

import json

import pytest
from msgspec.structs import replace

from chaoslab_reports.history.events import HistoryError
from chaoslab_reports.proxy import history as h
from chaoslab_reports.proxy import sentences
from chaoslab_reports.proxy.findings import Findings
from chaoslab_reports.proxy.page import report_html


def submit(at, job, key=None, body=1, *, answered=False):
    return h.Request(
        at,
        "POST",
        "/jobs",
        "submit",
        job,
        ending="answered" if answered else "cut",
        over_at=at + 0.1,
        key=key,
        body=body,
        reached_target=True,
        accepted_at=at + 0.1 if answered else None,
    )


def job(fetched_at=None, state="completed", **more):
    fetches = [h.Fetch(fetched_at, state, "status")] if fetched_at else []
    return h.Job("<b>job", 0, 9.8, 10, "completed", fetches=fetches, **more)


def offline(start, end):
    return h.Fault(start, "offline", "offline", "keyboard", True, True, end, [])


def findings(requests=(), jobs=None, faults=(), until=200):
    jobs = jobs or [job(11), job(11), job(11)]
    return Findings(h.History(1, "<i>", 1, 60, [], until, list(requests), jobs, list(faults)))


@pytest.mark.parametrize(
    ("submits", "confirmed", "suspected", "retries"),
    [
        ([submit(0, 0, key=1), submit(1, 0, key=1)], 0, 0, 1),
        ([submit(0, 0, key=1), submit(150, 1, key=1, body=2)], 1, 0, 1),
        ([submit(0, 0), submit(1, 1), submit(2, 2)], 0, 2, 2),
        ([submit(0, 0, answered=True), submit(1, 1)], 0, 1, 1),  # a second tap
        ([submit(0, 0, answered=True), submit(12, 1)], 0, 0, 0),  # again, after the result
        ([submit(0, 0), submit(1, 1, body=2)], 0, 0, 0),
        ([submit(0, 0, key=1), submit(1, 1, key=2)], 0, 1, 1),
        ([submit(0, 0, key=1, answered=True), submit(1, 1, key=2)], 0, 0, 0),
        ([submit(0, 0, key=1), submit(100, 1, key=2)], 0, 0, 0),
        ([submit(0, 0, key=1), submit(1, 1, key=2), submit(2, 2, key=2)], 1, 1, 2),
        ([submit(0, 0), submit(1, 0)], 0, 0, 1),  # the server merges equal requests
        ([submit(0, None, key=1), submit(1, 0, key=1)], 0, 0, 1),
    ],
)
def test_only_a_key_confirms_a_duplicate(submits, confirmed, suspected, retries):
    found = findings(submits)
    assert (found.confirmed, found.suspected, found.submit_retries) == (
        confirmed,
        suspected,
        retries,
    )


def test_time_cut_off_does_not_part_a_retry_from_its_first_try():
    assert findings([submit(0, 0, key=1), submit(100, 1, key=2)], faults=[offline(1, 99)]).suspected


def test_a_submit_with_no_answer_from_the_target_spoils_a_pass():
    assert findings([submit(1, 0, key=1)]).verdict == "pass"
    assert findings([submit(0, None, key=1), submit(1, 0, key=1)]).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("given", "faults", "until", "outcome", "verdict"),
    [
        (job(69), [], 200, "fetched", "pass"),
        (job(610), [], 700, "late", "fail"),
        (job(610), [offline(20, 600)], 700, "fetched", "pass"),
        (job(610, unread_at=11), [], 700, "unknown", "inconclusive"),
        (replace(job(100), ended_at=90), [], 200, "unknown", "inconclusive"),
        (job(), [], 70, "never_fetched", "fail"),
        (job(), [], 69, "not_fetched_yet", "inconclusive"),
        (job(), [offline(20, None)], 200, "not_fetched_yet", "inconclusive"),
        (job(11, "failed"), [], 200, "unknown", "inconclusive"),
        (job(unread_at=11), [], 200, "unknown", "inconclusive"),
        (job(unread_at=2), [], 200, "never_fetched", "fail"),
        (job(elsewhere=True), [], 200, "unknown", "inconclusive"),
        (
            replace(job(11), running_at=199, ended_at=None, state=None, overdue=True),
            [],
            200,
            "unknown",
            "inconclusive",
        ),
        (h.Job("job", 0, 199), [], 200, "running", "inconclusive"),
    ],
)
def test_a_missed_result_needs_an_end_and_patience_spent(given, faults, until, outcome, verdict):
    found = findings([submit(0, 0)], [given], faults, until)
    assert (found.results[0].outcome, found.verdict) == (outcome, verdict)


@pytest.mark.parametrize(("status", "verdict"), [(409, "pass"), (503, "inconclusive")])
def test_no_5xx_proves_that_no_job_was_made(status, verdict):
    refused = replace(submit(0, None, key=1), target_status=status)
    assert findings([refused, submit(1, 0, key=1)]).verdict == verdict


def test_an_operation_that_got_neither_a_job_nor_a_refusal_spoils_a_pass():
    unsent = replace(submit(20, None, body=2), reached_target=False)
    refused = replace(submit(20, None, body=2), status=422, target_status=422)
    assert findings([submit(0, 0), unsent]).verdict == "inconclusive"
    assert findings([submit(0, 0), refused]).verdict == "pass"


@pytest.mark.parametrize(("statuses", "outcome"), [([429], "unknown"), ([429, 200], "late")])
def test_a_rate_limit_excuses_only_the_silence_that_follows_it(statuses, outcome):
    polls = [
        h.Request(at, "GET", "/", "status", 0, status, "answered", at + 0.1)
        for at, status in enumerate(statuses, 1)
    ]
    assert findings([submit(0, 0), *polls], [job(100)]).results[0].outcome == outcome


def test_time_that_the_person_was_told_to_stay_away_is_not_lateness():
    history = replace(findings([submit(0, 0)], [job(150)]).history, away=[(5, 140)])
    assert Findings(history).results[0].outcome == "fetched"


@pytest.mark.parametrize(
    ("kind", "at", "ended_at", "touched", "exposed"),
    [
        ("lost-response", 0, 20, [], 0),
        ("lost-response", 0, 20, [0], 1),
        ("network", 2, 20, [], 0),
        ("offline", 2, 3, [], 1),
        ("offline", 12, 20, [], 0),
        ("nat-drop", 5, None, [], 1),
        ("nat-drop", 0.5, None, [], 0),
        ("nat-drop", 0.5, None, [0], 1),
    ],
)
def test_a_fault_counts_only_where_it_had_its_effect(kind, at, ended_at, touched, exposed):
    fault = h.Fault(at, kind, kind, "keyboard", kind != "nat-drop", True, ended_at, touched)
    found = findings([submit(1, 0)], [job(11)], [fault])
    assert (found.exposed, found.verdict) == (exposed, "pass" if exposed else "inconclusive")
    assert ("had no effect" in sentences.headline(found)) == (not exposed)
    assert findings([submit(1, 0)], [job()], [fault]).verdict == "fail"


def test_a_fault_that_only_a_person_can_enact_is_never_a_pass():
    history = replace(findings([submit(0, 0)]).history, skipped=["kill at 1 s"])
    assert Findings(history).verdict == "inconclusive"


FAILED = h.Job("a", 20, 29.8, 30, "failed", fetches=[h.Fetch(31, "failed", "status")])
STUCK = h.Job("a", 20, 199, problem="it had not ended", overdue=True)


@pytest.mark.parametrize(
    ("second", "body", "fault", "verdict", "said"),
    [
        (FAILED, 1, [], "pass", "but 1 job failed"),
        (FAILED, 1, [offline(30.5, 30.8)], "pass", "but 1 job failed"),
        (FAILED, 1, [offline(22, 23)], "fail", "1 job stopped by a fault"),
        (STUCK, 1, [offline(22, 23)], "fail", "1 job stopped by a fault"),
        (FAILED, 2, [offline(22, 23)], "inconclusive", "1 job failed or never ended after a fault"),
    ],
)
def test_a_job_that_a_fault_makes_fail_is_harm(second, body, fault, verdict, said):
    found = findings([submit(0, 0), submit(20, 1, body=body)], [job(11), second], fault)
    assert (found.verdict, len(found.failed)) == (verdict, second is FAILED)
    assert said in sentences.headline(found)


def test_the_page_names_the_job_that_a_fault_stopped():
    found = findings([submit(0, 0), submit(20, 1)], [job(11), FAILED], [offline(22, 23)])
    assert report_html(found).decode().count("Stopped by a fault") == 1


def test_a_history_from_before_effects_were_recorded_has_no_value_for_them():
    lost = h.Fault(0, "lost-response", "lost-response", "keyboard", True, True, 0.5)

    def stored(first, name="a"):
        history = findings([first, submit(1, 0, key=1)], [replace(job(11), name=name)], [lost])
        encoded = h.encode(history.history)
        assert "touched" not in json.loads(encoded)["faults"][0]
        return Findings(h.decode(encoded)).as_data()

    result = stored(submit(0, 0, key=1))
    assert (result["verdict"], result["metrics"]["exposed"]) == ("pass", None)
    assert result["faults"][0]["discarded"] is None
    assert stored(submit(0, 0, key=1, answered=True))["verdict"] == "inconclusive"
    assert stored(submit(0, 0, key=1), "#0123abcd")["verdict"] == "inconclusive"


def test_rates_count_overlapping_faults_once_and_start_at_the_first_request():
    requests = [h.Request(at, "GET", "/") for at in (20, 21, 22, 23, 35, 60)]
    found = findings(requests, faults=[offline(0, 30), offline(25, 40)], until=100)
    assert (found.during_faults.per_minute, found.outside_faults.per_minute) == (15, 1)
    assert findings(requests).during_faults.per_minute is None


def test_polling_is_a_retry_only_after_a_failure():
    polls = [
        h.Request(at, "GET", "/", "status", 0, status, "answered", at + 0.1)
        for at, status in enumerate([200, 200, 502, 502, 200, 200])
    ]
    assert findings(polls).follow_retries == 2


def test_names_stay_text_on_the_page():
    page = report_html(findings([submit(0, 0), submit(1, 1)], faults=[offline(1, 5)])).decode()
    assert "&lt;b&gt;job" in page
    assert "<b>" not in page
    assert "<i>" not in page


@pytest.mark.parametrize(("stored", "words"), [(b'{"format": 2}', "upgrade"), (b"{", "damaged")])
def test_a_newer_or_damaged_history_is_refused(stored, words):
    with pytest.raises(HistoryError, match=words):
        h.decode(stored)
