import math

import pytest

from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.checker.delivery import Delivery, judge_delivery
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.history import events as h
from chaoslab_reports.history.events import Expectation
from chaoslab_reports.render.sentences import findings
from chaoslab_reports.render.sentences.timeline import outcome_label
from chaoslab_reports.stats.confidence import percentile
from reports.made_up_histories import History

NEVER = math.inf
SENT = [("a", 1), ("b", 2), ("c", 3)]


def chat(stored, *expectations, end=300, **start):
    """The person sends messages 1 to 3, and `stored` are those that arrive, a second apart."""
    history = History(two_way=True, expectations=expectations, end=end, **start).operations()
    history.add(*(h.MessageSent(number, "d0-1", number) for number in (1, 2, 3)))
    return history.add(*(h.MessageStored(at, "d0-1", n) for at, n in enumerate(stored, 4)))


def stuck(*expectations, planned_s=10, end=300):
    history = History(expectations=expectations, end=end).operations(jobs=0, shown=None)
    return history.add(h.JobCreated(0, "d0-1", "j0", planned_s))


@pytest.mark.parametrize(
    ("arrived", "given_up", "expected"),
    [
        ([("a", 2), ("b", 4), ("c", 6)], True, Delivery(3, 0, 0, 0, (1, 2, 3))),
        ([("a", 2), ("c", 6)], False, Delivery(3, 1, 0, 0, (1, NEVER, 3))),
        ([("a", 2)], False, Delivery(3, 0, 0, 0, (1,))),
        ([("a", 2)], True, Delivery(3, 2, 0, 0, (1, NEVER, NEVER))),
        ([("a", 2), ("a", 3), ("a", 4)], False, Delivery(3, 0, 2, 0, (1,))),
        ([("c", 4), ("a", 5), ("b", 6)], False, Delivery(3, 0, 0, 2, (4, 4, 1))),
        ([("z", 1), ("a", 0.9)], False, Delivery(3, 0, 0, 0, (0,))),
    ],
)
def test_a_delivery(arrived, given_up, expected):
    assert judge_delivery(SENT, arrived, [], lambda _: given_up) == expected


def test_time_in_the_background_is_no_delay():
    assert judge_delivery([("a", 1)], [("a", 50)], [(2, 49)], bool).delays == (2,)


@pytest.mark.parametrize(
    ("arrived", "expected"),
    [
        ([("a", 2), ("b", 3), ("a", 12), ("b", 13)], Delivery(4, 0, 0, 0, (1, 1, 1, 1))),
        ([("b", 3), ("a", 12), ("b", 13)], Delivery(4, 1, 0, 0, (NEVER, 1, 1, 1))),
        ([("a", 2), ("a", 2), ("b", 3)], Delivery(4, 2, 1, 0, (1, 1, NEVER, NEVER))),
    ],
)
def test_a_second_attempt_sends_the_same_progress_again(arrived, expected):
    sent = [("a", 1), ("b", 2), ("a", 11), ("b", 12)]
    assert judge_delivery(sent, arrived, [], lambda _: True) == expected


@pytest.mark.parametrize(
    ("stored", "metric"),
    [
        ([1, 3], "messages_lost"),
        ([1, 2, 2, 3], "messages_repeated"),
        ([2, 1, 3], "messages_reordered"),
    ],
)
def test_a_garbled_operation_is_shown_but_did_not_hold_up(stored, metric):
    run = chat(stored, Expectation(metric, "==", 0)).run()
    assert (run.metrics["shown"], run.metrics[metric], run.verdict) == (1, 1, "fail")
    assert outcome_label(run.operations[0]) == "shown, with garbled messages"
    assert findings.headline(ResultMatrix([run])) == '"careful" did harm in tunnel'


def test_progress_that_the_end_overtook_is_lost_only_in_a_two_way_run():
    def run(two_way):
        return History(h.JobProgressed(9, "j0", 0.9), two_way=two_way).operations().run()

    assert (run(True).metrics["messages_lost"], run(False).metrics["messages_lost"]) == (1, None)
    assert not run(False).operations[0].garbled


@pytest.mark.parametrize(
    "expectation", [Expectation("messages_lost", "==", 0), Expectation("send_p99_s", "<", 5)]
)
def test_a_message_still_on_its_way_settles_nothing(expectation):
    run = chat([1, 2], expectation, end=30).run()
    assert run.verdict == "inconclusive"
    assert "still on their way" in run.reasons[0]
    assert chat([1, 2], expectation).run().verdict == "fail"
    assert chat([1, 2, 3], expectation, end=30).run().verdict == "pass"


def test_a_message_still_on_its_way_is_not_held_up():
    (cell,) = ResultMatrix([chat([1, 2], end=30).run()]).results
    assert (cell.standing, findings.counts(cell)) == ("unclear", ["1 of 1 awaiting messages"])


def test_no_messages_at_all_prove_none_lost():
    history = History(two_way=True, expectations=(Expectation("messages_lost", "==", 0),))
    assert history.operations().run().verdict == "inconclusive"


def test_a_garbled_operation_is_never_put_down_to_chance():
    garbled = History(two_way=True).operations(shown=None).operations(199)
    garbled.add(h.MessageSent(1, "d0-1", 1))
    matrix = ResultMatrix(
        [garbled.run(), History(strategy="other", two_way=True).operations(200).run()]
    )
    assert findings.headline(matrix) == '"careful" did harm, but the sample gives no ranking'


@pytest.mark.parametrize(
    ("history", "overdue"),
    [
        (stuck(end=71), 1),
        (stuck(end=69), 0),
        (stuck(planned_s=None), 0),
        (stuck(end=100).fault("suspend", 20, 60, background=True), 0),
        (stuck().add(h.JobEnded(290, "j0", "completed")), 0),
        (stuck().add(h.JobForgotten(5, "j0")), 0),
    ],
)
def test_a_job_is_overdue_a_whole_patience_after_it_was_due(history, overdue):
    assert history.run().metrics["overdue_jobs"] == overdue


def test_an_overdue_job_went_wrong_and_is_counted_once():
    (cell,) = ResultMatrix([stuck().run()]).results
    assert (cell.standing, findings.counts(cell)) == ("went wrong", ["1 of 1 overdue"])
    assert outcome_label(cell.runs[0].operations[0]) == "undecided, with an overdue job"


@pytest.mark.parametrize(
    ("comparison", "end", "verdict"),
    [
        ("==", 300, "fail"),
        (">", 300, "pass"),
        ("==", 30, "inconclusive"),
        (">", 30, "inconclusive"),
    ],
)
def test_an_expectation_of_overdue_jobs(comparison, end, verdict):
    assert stuck(Expectation("overdue_jobs", comparison, 0), end=end).run().verdict == verdict


def test_a_wait_ends_only_with_the_true_end():
    history = History().operations(tap=2).operations(shown=100).operations(screen="failed")
    history.operations(jobs=0, screen="error").operations(done=None, shown=None)
    operations = history.fault("suspend", 3, 5, device=0, background=True).run().operations
    assert METRICS["wait_p50_s"].estimator.pooled(operations) == ([7, 100, NEVER, NEVER], 1)
    assert METRICS["wait_p50_s"].estimator.sample(operations) == [7, 100, NEVER, NEVER, NEVER]
    assert METRICS["notice_p50_s"].estimator.sample(operations) == [1, 90, NEVER]


def test_a_percentile_is_a_value_that_occurred():
    assert [percentile([4, 1, 3, 2], rank) for rank in (50, 99)] == [2, 4]
    assert percentile([], 50) is None
