"""A fault counts only where it had its effect."""

import json

import pytest

from chaoslab_reports.analysis.overall_verdict import overall
from chaoslab_reports.history import events as h
from chaoslab_reports.render.data_files import results_json
from lab_runs import fault, one_device, play
from reports.made_up_histories import REMEDY, History
from reports.rendered import data_files


@pytest.mark.parametrize(
    ("faults", "exposed"),
    [
        ("", 1),
        (fault("lost-response", "0s", "400ms"), 1),
        (fault("lost-response", "0s", "400ms") + '[network]\nrtt = "300ms"', 0),
        (fault("lost-response", "0s", more="answers = 1") + '[network]\nrtt = "3s"', 1),
        (fault("lost-response", "2.5s", "1s"), 0),  # between two events
        (fault("network", "2.5s", "1s", 'loss = "100%"'), 0),
        (fault("network", "3.5s", "1s", 'loss = "100%"'), 1),
        (fault("nat-drop", "0s"), 0),  # just before the tap
        (fault("nat-drop", "0s", more='after = "tap"'), 1),
        (fault("nat-drop", "30s"), 0),
        (fault("outage", "0s", "200ms"), 0),  # over before the submit gets there
        (fault("outage", "0s", "300ms"), 1),
        (fault("suspend", "0s", "5s"), 0),  # the tap waits for it
        (fault("suspend", "1s", "5s"), 1),
        (fault("offline", "0s", "50ms"), 1),
        (fault("restart", "0s", "100ms"), 0),
        (fault("restart", "5s"), 1),
        (fault("restart", "30s"), 0),
        (fault("suspend", "1s", "60s") + fault("restart", "30s"), 1),  # it asks for what was stored
    ],
)
def test_each_kind_of_fault(faults, exposed):
    played = one_device(faults)
    assert played["exposed"] == exposed
    assert [effect.exposed for effect in played.run.fault_effects] in ([exposed], [1, 1], [])
    assert played.run.verdict == ("none" if exposed else "inconclusive")


def test_a_later_operation_on_a_connection_that_the_fault_killed_is_exposed():
    later = 'operations = 2\nthink = "10s"'
    played = one_device(fault("nat-drop", "8s"), kind="web", job="2s", devices=later)
    assert [operation.exposed for operation in played.run.operations] == [False, True]
    assert played.run.operations[1].wait_s > 10


def test_answers_counts_what_is_lost_and_says_how_many_were_to_submits():
    submits = one_device(fault("lost-response", "0s", more="answers = 3"), base="naive")
    assert (submits["duplicate_jobs"], submits["shown"]) == (3, 1)
    stream = one_device(fault("lost-response", "3s", more="answers = 1"))
    counts = [
        (effect.answers_discarded, effect.submit_answers_discarded)
        for played in (submits, stream)
        for effect in played.run.fault_effects
    ]
    assert counts == [(3, 3), (1, 0)]


def test_a_refusal_is_not_the_answer_that_is_lost():
    faults = fault("outage", "0s", "1s") + fault("lost-response", "0s", more="answers = 1")
    assert one_device(faults, own="idempotency_key = false")["duplicate_jobs"] == 1
    by_the_clock = one_device(fault("outage", "0s", "1s") + fault("lost-response", "0s", "500ms"))
    assert [effect.exposed for effect in by_the_clock.run.fault_effects] == [1, 0]


def test_rates_and_bounds_are_given_over_the_exposed_too():
    text = 'duration = "2m"\ndevices.start = "0s..10s"\njob.duration = "4.9s"\n'
    run = play(text + fault("nat-drop", "15s"), "as-advised").run
    count = run.metrics["exposed"]
    assert 0 < count == run.metrics["missed_terminal"] == run.metrics["never_shown"] < 10
    assert f"{count}/{count} exposed harmed" in data_files([run])["summary.md"]
    missed = json.loads(results_json([run], overall([run])))["runs"][0]["over_exposed"]["missed"]
    assert (missed["count"], missed["rate"], missed["high"]) == (count, 1, 1)
    assert 0.3 < missed["low"] < 0.8


def test_late_and_never_shown_are_the_two_parts_of_missed():
    metrics = History().operations(2, shown=90).operations(3, shown=None).run().metrics
    assert (metrics["late"], metrics["never_shown"], metrics["missed_terminal"]) == (2, 3, 5)


def test_a_history_that_recorded_no_effects_has_no_value_and_keeps_its_verdict():
    def run(**start):
        history = History(expectations=REMEDY, **start).operations()
        return history.fault("lost-response", 1, 2, cuts_off=True).run()

    assert (run(format=1).metrics["exposed"], run(format=1).verdict) == (None, "pass")
    assert (run(format=h.FORMAT).metrics["exposed"], run().verdict) == (0, "inconclusive")
