"""How a real app is judged. The histories are made up in format 1, so each is migrated too."""

import json

import pytest

from chaoslab_reports.analysis.proxy import ProxyFindings
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.metrics.record import Scope
from chaoslab_reports.history.events import HistoryError, LabLagged
from chaoslab_reports.history.stored import decode_proxy_history, encode_proxy_history
from chaoslab_reports.render.html import to_html
from chaoslab_reports.render.proxy_json import proxy_result
from chaoslab_reports.render.reports.proxy import headline, proxy_report


def request(at, route="other", job=None, status=None, **more):
    over = {"ending": "answered", "over_at": at + 0.1} if status else {}
    sent = {"at": at, "method": "GET", "path": "/", "route": route, "job": job, "status": status}
    return sent | over | more


def submit(at, job, key=None, body=1, *, answered=False):
    sent = request(at, "submit", job, ending="answered" if answered else "cut", over_at=at + 0.1)
    accepted = {"accepted_at": at + 0.1 if answered else None}
    return sent | accepted | {"key": key, "body": body, "reached_target": True}


def job(fetched_at=None, told="completed", **more):
    fetches = [{"at": fetched_at, "state": told, "route": "status"}] if fetched_at else []
    times = {"created_at": 0, "running_at": 9.8, "ended_at": 10}
    return times | {"state": "completed", "fetches": fetches} | more


def unended(**more):
    return job(running_at=199, ended_at=None, state=None, **more)


def fault(kind, at, ended_at, touched):
    named = {"kind": kind, "description": kind, "fired_by": "keyboard"}
    traits = {"lasts": kind != "nat-drop", "cuts_off": True}
    return named | traits | {"at": at, "ended_at": ended_at, "touched": touched}


def offline(start, end):
    return fault("offline", start, end, [])


def stored(requests=(), jobs=None, faults=(), until=200, **more):
    jobs = jobs or [job(11) for _ in {each["job"] for each in requests} - {None}]
    jobs = [{"name": f"<b>job{number}"} | each for number, each in enumerate(jobs)]
    start = {"format": 1, "scenario": "<i>", "seed": 1, "patience": 60, "until": until}
    return json.dumps(
        start | {"requests": requests, "jobs": jobs, "faults": faults} | more
    ).encode()


def findings(*parts, **more):
    events = decode_proxy_history(stored(*parts, **more))
    assert decode_proxy_history(encode_proxy_history(events)) == events
    return ProxyFindings(events)


def page(found):
    return to_html(proxy_report(found)).decode()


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
    assert findings([submit(1, 0, key=1)]).run.verdict == "pass"
    assert findings([submit(0, None, key=1), submit(1, 0, key=1)]).run.verdict == "inconclusive"


@pytest.mark.parametrize(
    ("given", "faults", "until", "outcome", "verdict"),
    [
        (job(69), [], 200, "fetched", "pass"),
        (job(69.9), [], 200, "unknown", "inconclusive"),  # it may have ended at 9.8 s
        (job(70), [], 200, "late", "fail"),
        (job(610), [], 700, "late", "fail"),
        (job(610), [offline(20, 600)], 700, "fetched", "pass"),
        (job(610, unread_at=11), [], 700, "unknown", "inconclusive"),
        (job(100, ended_at=90), [], 200, "unknown", "inconclusive"),
        (job(), [], 70, "never_fetched", "fail"),
        (job(), [], 69, "not_fetched_yet", "inconclusive"),
        (job(), [offline(20, None)], 200, "not_fetched_yet", "inconclusive"),
        (job(11, "failed"), [], 200, "unknown", "inconclusive"),
        (job(unread_at=11), [], 200, "unknown", "inconclusive"),
        (job(unread_at=2), [], 200, "never_fetched", "fail"),
        (job(elsewhere=True), [], 200, "unknown", "inconclusive"),
        (
            unended(fetched_at=11, overdue=True),
            [],
            200,
            "unknown",
            "inconclusive",
        ),
        (unended(), [], 200, "running", "inconclusive"),
    ],
)
def test_a_missed_result_needs_an_end_and_patience_spent(given, faults, until, outcome, verdict):
    found = findings([submit(0, 0)], [given], faults, until)
    assert (found.jobs[0].fetch.outcome, found.run.verdict) == (outcome, verdict)


@pytest.mark.parametrize(("status", "verdict"), [(409, "pass"), (503, "inconclusive")])
def test_no_5xx_proves_that_no_job_was_made(status, verdict):
    refused = submit(0, None, key=1) | {"target_status": status}
    assert findings([refused, submit(1, 0, key=1)]).run.verdict == verdict


def test_an_operation_that_got_neither_a_job_nor_a_refusal_spoils_a_pass():
    unsent = submit(20, None, body=2) | {"reached_target": False}
    refused = submit(20, None, body=2) | {"status": 422, "target_status": 422}
    assert findings([submit(0, 0), unsent]).run.verdict == "inconclusive"
    assert findings([submit(0, 0), refused]).run.verdict == "pass"


@pytest.mark.parametrize(("statuses", "outcome"), [([429], "unknown"), ([429, 200], "late")])
def test_a_rate_limit_excuses_only_the_silence_that_follows_it(statuses, outcome):
    polls = [request(at, "status", 0, status) for at, status in enumerate(statuses, 1)]
    assert findings([submit(0, 0), *polls], [job(100)]).jobs[0].fetch.outcome == outcome


def test_time_that_the_person_was_told_to_stay_away_is_not_lateness():
    found = findings([submit(0, 0)], [job(150)], away=[(5, 140)], skipped=["suspend at 5 s"])
    assert (found.jobs[0].fetch.outcome, found.faults, found.exposed) == ("fetched", [], 0)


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
    faults = [fault(kind, at, ended_at, touched)]
    found = findings([submit(1, 0)], [job(11)], faults)
    assert (found.exposed, found.run.verdict) == (exposed, "pass" if exposed else "inconclusive")
    assert ("had no effect" in headline(found)[0]) == (not exposed)
    assert findings([submit(1, 0)], [job()], faults).run.verdict == "fail"


def test_a_fault_that_only_a_person_can_enact_is_never_a_pass():
    assert findings([submit(0, 0)], skipped=["kill at 1 s"]).run.verdict == "inconclusive"


def test_a_websocket_that_names_no_job_exposes_those_that_are_waiting():
    requests = [submit(0, 0), request(1, "socket"), submit(20, 1, body=2)]
    late = job(31, created_at=20, running_at=29.8, ended_at=30)
    assert findings(requests, [job(11), late], [fault("network", 2, 3, [1])]).exposed == 1


def test_no_doubt_cancels_harm_and_an_old_history_s_lag_is_only_noted():
    more = {"doubts": ["the target was down"], "unfired": ["handover"], "worst_lag": 2}
    assert findings([submit(0, 0)], [job()], **more).run.verdict == "fail"
    lagging = findings([submit(0, 0)], worst_lag=2)
    assert lagging.run.verdict == "pass"
    assert "fell up to 2.0 s behind" in page(lagging)


@pytest.mark.parametrize(
    ("parts", "without", "with_lag"),
    [
        ([[submit(0, 0)]], "pass", "inconclusive"),
        ([[submit(0, 0)], [job()]], "fail", "inconclusive"),
        ([[submit(0, 0)], [job(100)]], "fail", "inconclusive"),
        ([[submit(0, 0, key=1), submit(1, 1, key=1)]], "fail", "fail"),
        *(
            ([[submit(0, 0), submit(20, 1)], [job(11), stopped], [offline(22, 23)]], "fail", "fail")
            for stopped in (
                job(31, "failed", created_at=20, running_at=29.8, ended_at=30, state="failed"),
                unended(created_at=20, overdue=True),
            )
        ),
    ],
)
def test_lag_cancels_a_pass_and_only_the_harm_that_delay_can_do(parts, without, with_lag):
    *events, end = decode_proxy_history(stored(*parts))
    lag = LabLagged(end.at, "the proxy's process", 2)
    assert ProxyFindings([*events, end]).run.verdict == without
    assert ProxyFindings([*events, lag, end]).run.verdict == with_lag


def test_a_result_that_was_fetched_is_not_counted_as_shown():
    found = findings([submit(0, 0)])
    shown = METRICS["shown"].measure(Scope(found.history, found.run.operations))
    assert (found.run.verdict, found.run.operations[0].outcome, shown) == ("pass", "fetched", 0)


def test_only_the_metrics_that_decide_the_verdict_are_measured():
    run = findings([submit(0, 0)]).run
    assert set(run.metrics) == {check.expectation.metric for check in run.checks}


FAILED = job(31, "failed", created_at=20, running_at=29.8, ended_at=30, state="failed")
STUCK = unended(created_at=20, problem="it had not ended", overdue=True)


@pytest.mark.parametrize(
    ("second", "body", "faults", "verdict", "said"),
    [
        (FAILED, 1, [], "pass", "but 1 job failed"),
        (FAILED, 1, [offline(30.5, 30.8)], "pass", "but 1 job failed"),
        (FAILED, 1, [offline(22, 23)], "fail", "1 job stopped by a fault"),
        (STUCK, 1, [offline(22, 23)], "fail", "1 job stopped by a fault"),
        (FAILED, 2, [offline(22, 23)], "inconclusive", "1 job failed or never ended after a fault"),
    ],
)
def test_a_job_that_a_fault_makes_fail_is_harm(second, body, faults, verdict, said):
    found = findings([submit(0, 0), submit(20, 1, body=body)], [job(11), second], faults)
    assert (found.run.verdict, found.failed) == (verdict, second is FAILED)
    assert said in headline(found)[0]


@pytest.mark.parametrize(("count", "verdict"), [(2, "inconclusive"), (12, "fail")])
def test_where_jobs_also_fail_by_themselves_the_difference_must_be_significant(count, verdict):
    calm = [job(11, "failed", state="failed"), *[job(11)] * (count - 1)]
    submits = [
        submit(20 * (number >= count) + number / 5, number, key=number + 1, answered=True)
        for number in range(2 * count)
    ]
    found = findings(submits, [*calm, *[FAILED] * count], [offline(27, 28)])
    assert (found.run.verdict, found.stopped) == (verdict, count * (verdict == "fail"))


def test_the_page_names_the_job_that_a_fault_stopped():
    found = findings([submit(0, 0), submit(20, 1)], [job(11), FAILED], [offline(22, 23)])
    assert page(found).count("Stopped by a fault") == 1


def test_a_history_from_before_effects_were_recorded_has_no_value_for_them():
    lost = fault("lost-response", 0, 0.5, None)
    del lost["touched"]

    def judged(first, name="a"):
        return proxy_result(findings([first, submit(1, 0, key=1)], [job(11, name=name)], [lost]))

    result = judged(submit(0, 0, key=1))
    assert (result["verdict"], result["metrics"]["exposed"]) == ("pass", None)
    assert result["faults"][0]["discarded"] is None
    assert judged(submit(0, 0, key=1, answered=True))["verdict"] == "inconclusive"
    assert judged(submit(0, 0, key=1), "#0123abcd")["verdict"] == "inconclusive"


def test_rates_count_overlapping_faults_once_and_start_at_the_first_request():
    requests = [request(at) for at in (20, 21, 22, 23, 35, 60)]
    found = findings(requests, faults=[offline(0, 30), offline(25, 40)], until=100)
    assert (found.during_faults.per_minute, found.outside_faults.per_minute) == (15, 1)
    assert findings(requests).during_faults.per_minute is None


def test_polling_is_a_retry_only_after_a_failure():
    polls = [
        request(at, "status", 0, status) for at, status in enumerate([200, 200, 502, 502, 200, 200])
    ]
    assert findings([submit(0, 0), *polls]).follow_retries == 2


def test_names_stay_text_on_the_page():
    text = page(findings([submit(0, 0), submit(1, 1)], faults=[offline(1, 5)]))
    assert "&lt;b&gt;job" in text
    assert "<b>" not in text
    assert "<i>" not in text


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"format": 3}', "upgrade"),
        (b"{", "damaged"),
        (b'{"format": 2}', "damaged"),
        (b'{"format": 2, "events": []}', "RunStarted"),
        (stored([submit(0, 1)], [job()]), "a job that is not there"),
        (stored([submit(0, 0)], faults=[fault("network", 0, 1, [1])]), "request that is not"),
        (stored([submit(0, 0), submit(1, 1)], [job(name="a")] * 2), "one name"),
        (stored([], [job()]), "no submit made"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_newer_or_damaged_history_is_refused(content, words):
    with pytest.raises(HistoryError, match=words):
        ProxyFindings(decode_proxy_history(content))


@pytest.mark.parametrize("cuts_off", [True, False])
def test_a_fault_on_the_gateway_that_cut_nothing_off_exposes_no_real_app(cuts_off):
    outage = fault("outage", 2, 5, []) | {"cuts_off": cuts_off}
    assert findings([submit(0, 0, answered=True)], faults=[outage]).exposed == cuts_off


@pytest.mark.parametrize(
    ("every", "status", "verdict"),
    [(1, 502, "fail"), (1, 429, "fail"), (5, 502, "pass"), (1, 200, "pass")],
)
def test_a_real_app_that_does_not_back_off_fails(every, status, verdict):
    polls = [request(at, "status", 0, status) for at in range(1, 40, every)]
    found = findings([submit(0, 0, key=1, answered=True), *polls], [job(41)])
    assert (found.run.verdict, headline(found)[0] == "1 polling storm") == (
        verdict,
        verdict == "fail",
    )
    assert proxy_result(found)["metrics"]["storming"] == (verdict == "fail")
