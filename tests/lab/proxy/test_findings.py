"""Findings from histories that are made up."""

import pytest

from chaoslab_reports.history import HistoryError
from chaoslab_reports.proxy import history as h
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
    return h.Fault(start, "offline", "offline", "keyboard", True, True, end)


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
        (job(150), [], 200, "fetched", "pass"),
        (job(), [], 70, "never_fetched", "fail"),
        (job(), [], 69, "not_fetched_yet", "inconclusive"),
        (job(), [offline(20, None)], 200, "not_fetched_yet", "inconclusive"),
        (job(11, "failed"), [], 200, "unknown", "inconclusive"),
        (job(unread_at=11), [], 200, "unknown", "inconclusive"),
        (job(unread_at=2), [], 200, "never_fetched", "fail"),
        (job(elsewhere=True), [], 200, "unknown", "inconclusive"),
        (h.Job("job", 0, 199), [], 200, "running", "inconclusive"),
    ],
)
def test_never_fetched_needs_an_end_and_patience_spent(given, faults, until, outcome, verdict):
    found = findings([submit(0, 0)], [given], faults, until)
    assert (found.results[0].outcome, found.verdict) == (outcome, verdict)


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
