import random

import pytest

from chaoslab_reports.analysis import findings as analysis
from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.history import events as h
from chaoslab_reports.history.events import Expectation
from chaoslab_reports.render import document as doc
from chaoslab_reports.render.sentences import chart_titles, findings
from chaoslab_reports.stats.confidence import bound, interval
from chaoslab_reports.wording import percent
from reports.made_up_histories import CONTROL, REMEDY, History

LAG = h.LabLagged(1, "gateway", 3)
UNCLEAR = "The results are too unclear to say"


def matrix_of(*histories: History) -> ResultMatrix:
    return ResultMatrix([history.run() for history in histories])


def good(strategy, scenario="tunnel", **happened):
    return History(strategy=strategy, scenario=scenario).operations(10, **happened)


def bad(strategy, scenario="tunnel"):
    return History(strategy=strategy, scenario=scenario, expectations=CONTROL).operations(
        10, shown=None
    )


def some(strategy, count, of=500, harm=None, **start):
    """A run in which `count` results came late, or came to another harm."""
    history = History(strategy=strategy, **start).operations(of - count)
    return history.operations(count, **(harm or {"shown": 90}))


def measures(*histories):
    def text(line):
        return "".join(phrase.text for phrase in doc.phrases(line, "terminal"))

    return {m.name: [*map(text, m.found)] for m in findings.measures(matrix_of(*histories))}


@pytest.mark.parametrize(
    ("histories", "headline"),
    [
        ([], "No run finished"),
        ([good("a"), bad("b")], '"a" does the least harm; "b" does more'),
        ([good("a"), good("b")], '"a" and "b" tie, with little or no harm'),
        (
            [
                good("a"),
                History(strategy="b", steps=1).operations(10).step("work", 1).step("work", 3),
            ],
            '"a" and "b" tie in the app, but only "b" repeated work',
        ),
        ([good("a"), good("a", "lift"), good("b")], '"a" did no harm in tunnel and lift'),
        ([good("a"), good("b"), bad("b", "lift")], '"b" did harm in lift'),
        (
            [good("a"), good("b"), good("a", "lift"), bad("b", "lift")],
            '"a" does the least harm; "b" does more in lift',
        ),
        (
            [bad("a"), good("b"), good("a", "lift"), bad("b", "lift")],
            '"a" does more harm in tunnel, and "b" in lift',
        ),
        (
            [bad("a"), bad("b"), good("a", "lift"), bad("b", "lift")],
            '"a" does the least harm, but not none; "b" does more in lift',
        ),
        ([good("a", jobs=2)], '"a" did harm in tunnel'),
        ([good("a", jobs=0, screen="error").operations()], '"a" did harm in tunnel'),
        ([bad("a"), bad("b")], '"a" and "b" each did harm, with no clear difference'),
        ([some("a", 1, 3), some("b", 0, 3)], '"a" did harm, but the sample gives no ranking'),
        ([bad("a"), good("b").add(LAG)], '"a" did harm in tunnel; "b" is unclear'),
        ([bad("a").add(LAG)], UNCLEAR),
        ([History()], UNCLEAR),
        ([good("a").operations(done=None, shown=None)], UNCLEAR),
    ],
)
def test_the_headline(histories, headline):
    assert findings.headline(matrix_of(*histories)) == headline


def test_a_result_that_may_yet_be_as_bad_is_not_called_better():
    undecided = History(strategy="b").operations(1, jobs=2).operations(9, done=None, shown=None)
    assert matrix_of(bad("a"), undecided).results[0].worse_than == []


def test_one_unlucky_device_with_many_operations_ranks_nobody():
    unlucky = History(strategy="a").operations(10)
    for number in range(2, 30):
        unlucky.add(h.Tapped(0, 0, f"d0-{number}"))
    result, _ = matrix_of(unlucky, good("b")).results
    assert (result.tally.harmed, result.worse_than) == (28, [])


def test_rare_missed_results_give_one_headline_on_any_seed():
    draw = random.Random(1).random

    def seed(number):
        rates = {"a": 0.002, "b": 0.0005}
        late = {name: sum(draw() < rate for _ in range(500)) for name, rate in rates.items()}
        return [some(name, count, seed=number).run() for name, count in late.items()]

    seeds = [seed(number) for number in range(10)]
    assert len({tuple(bool(run.metrics["late"]) for run in runs) for runs in seeds}) > 1
    said = {findings.headline(ResultMatrix(runs)) for runs in seeds}
    assert said == {'"a" and "b" tie, with little or no harm'}


@pytest.mark.parametrize(
    ("histories", "missed"),
    [
        ([some("a", 2), some("b", 0)], ["A tie: 2 with a and 0 with b (at most 1.4%)"]),
        ([some("a", 2), some("b", 1)], ["A tie: 2 with a and 1 with b (at most 1.4%)"]),
        ([some("a", 2, 3000), some("b", 1, 3000)], ["A tie: 2 with a and 1 with b (at most 0.2%)"]),
        ([some("a", 9), some("b", 0)], ['None with "b"', "a: 9 of 500 late in tunnel"]),
        ([some("a", 1, 20), some("b", 0, 20)], ['None with "b"', "a: 1 of 20 late in tunnel"]),
        ([some("a", 2)], ["a: 2 of 500 late in tunnel"]),
        (
            [some("a", 2, expectations=REMEDY), some("b", 0)],
            ['None with "b"', "a: 2 of 500 late in tunnel"],
        ),
        ([some("a", 2), some("b", 0).add(LAG)], ["a: 2 of 500 late in tunnel", 'Unclear with "b"']),
        ([some("a", 3).operations(2, shown=None)], ["a: 2 never shown and 3 late in tunnel"]),
    ],
    ids=[
        *("against none", "against few", "sharper", "significant", "not rare", "alone"),
        *("it fails the run", "no clear peer", "both parts"),
    ],
)
def test_missed_results_are_a_tie_only_if_rare_and_not_significant(histories, missed):
    assert measures(*histories)["Missed terminal states"] == missed


def test_a_tie_in_one_scenario_is_kept_apart_from_harm_in_another():
    histories = some("a", 2), some("b", 0), bad("a", "lift"), good("b", "lift")
    assert measures(*histories)["Missed terminal states"] == [
        "A tie in tunnel: 2 with a and 0 with b (at most 1.4%)",
        "a: 10 of 10 never shown in lift",
    ]


def test_harm_with_much_undecided_is_no_tie():
    cut_short = History(strategy="b").operations(1, shown=None).operations(9, done=290, shown=None)
    said = findings.headline(matrix_of(good("a"), cut_short))
    assert said == '"a" did no harm in tunnel; "b" did harm, and how much is unclear'
    assert "with 9 more undecided" in measures(good("a"), cut_short)["Missed terminal states"][1]


def test_harm_to_all_that_a_rare_fault_reached_is_no_tie():
    def dropped(name, shown):
        history = History(strategy=name).operations(3, shown=shown).operations(297)
        history.fault("nat-drop", 5, device=0)
        return history.add(*(h.Exposed(5, 0, f"d{device}-1") for device in range(3)))

    result, _ = matrix_of(dropped("a", 90), dropped("b", 11)).results
    assert (result.tally.exposed.size, result.did_harm) == (3, True)


def test_a_p99_of_never_is_no_tie():
    assert matrix_of(some("a", 2, 100, harm={"shown": None}), some("b", 0, 100)).results[0].did_harm


def test_no_storm_is_claimed_only_of_those_that_were_turned_away():
    refused = (h.Attempted(at, "d0-1", "status", at, "502", ok=False) for at in (1, 9, 30))
    lines = measures(good("a", done=40, shown=41).add(*refused), good("b"))["Polling storms"]
    assert lines == ['None with "a"']


def test_one_duplicate_is_never_a_tie():
    histories = some("a", 1, harm={"jobs": 2}), some("b", 0)
    assert measures(*histories)["Duplicate jobs"][1] == "a: 1 of 500 duplicated in tunnel"
    assert matrix_of(*histories).results[0].did_harm


def test_the_three_harms_come_first_and_no_other_hides_behind_them():
    assert measures(good("a", screen="error")) == {
        "Duplicate jobs": ["None in 10 operations"],
        "Missed terminal states": [
            "None in 10 operations",
            "Counted apart: 10 screens showed a wrong end",
        ],
        "Polling storms": ["Not tested: no app was turned away for 20 s"],
        "Other harm": ["a: 10 of 10 wrong in tunnel"],
    }


def test_of_many_harmful_strategies_the_rest_are_named():
    lines = measures(*map(bad, "abcdef"))["Missed terminal states"]
    assert (len(lines), lines[-1]) == (4, 'Also "d", "e" and "f"')


@pytest.mark.parametrize(
    ("expectations", "said"),
    [
        (CONTROL, ["expected missed_terminal > 0"]),
        ((Expectation("shown", "<", "all"),), ["expected shown < all"]),
        ((Expectation("duplicate_jobs", "==", 0),), ["no limit on missed"]),
    ],
)
def test_harm_that_passes_shows_what_was_expected(expectations, said):
    (result,) = matrix_of(History(expectations=expectations).operations(10, shown=None)).results
    assert (result.verdict, findings.expected(result)) == ("pass", said)


@pytest.mark.parametrize(
    ("expectation", "control"),
    [
        (("shown", "<", "all"), True),
        (("shown", "==", 0), True),
        (("missed_terminal", "==", "all"), True),
        (("storm_rate", ">", 45), True),
        (("shown", ">=", 50), False),
        (("duplicate_jobs", "==", 0), False),
        (("requests", ">", 1), False),
    ],
)
def test_a_control_is_known_by_its_expectations(expectation, control):
    history = History(expectations=(Expectation(*expectation),)).operations(10, shown=None)
    assert history.run().checks[0].needs_harm == control


def test_a_clear_difference_is_said_but_not_of_the_harmful_or_the_unclear():
    quick = [good("harmful", shown=10.1, jobs=2), good("lagged", shown=10.1).add(LAG)]
    matrix = matrix_of(good("a"), good("b", shown=11.04), good("c", shown=30), *quick)
    assert list(findings.differences(matrix)) == [
        "In tunnel, 99% of results reached the screen within 1.0 s with a and b, against 20.0 s "
        "with c."
    ]


def test_one_slow_result_is_no_difference():
    matrix = matrix_of(good("a"), History(strategy="b").operations(9).operations(1, shown=30))
    assert list(analysis.differences(matrix)) == []
    title = chart_titles.notice(matrix.results, "notice_p99_s")
    assert title == "a and b tie, with a p99 of 1.0 s to 20.0 s"


def test_a_gap_in_the_slowest_few_is_found_although_the_rest_are_alike():
    slow = [some(name, n, harm={"shown": 45}) for name, n in (("a", 3), ("b", 20))]
    (found,) = analysis.differences(matrix_of(*slow))
    assert [[each.strategy for each in side] for side in (found.ahead, found.behind)] == [
        *(["a"], ["b"])
    ]


def test_under_an_outage_the_time_that_counts_is_recovery():
    def waiting(name, shown, done=10):
        history = History(strategy=name, end=900).operations(20, done=done, shown=shown)
        return history.fault("outage", 5, 605, cuts_off=True)

    (found,) = analysis.differences(matrix_of(waiting("a", 607), waiting("b", 620)))
    assert (found.metric, [*found.ahead.values(), *found.behind.values()]) == (
        "recovery_s",
        [2, 15],
    )
    assert analysis.delay_metric(matrix_of(waiting("a", 640, done=610)).results) == "notice_p99_s"


def test_collapsed_progress_is_a_difference():
    matrix = matrix_of(good("a", progress_delay=5), good("b", progress_delay=1))
    assert [matrix.progress_collapsed(result) for result in matrix.results] == [True, False]
    assert next(findings.differences(matrix)).endswith("100% with b, against 0% with a.")


def test_progress_that_a_fault_hides_from_all_is_held_against_none():
    both = (good(name, progress_delay=5).fault("outage", 0.5, 6, cuts_off=True) for name in "ab")
    matrix = matrix_of(*both)
    assert not any(map(matrix.progress_collapsed, matrix.results))


@pytest.mark.parametrize(
    ("transports", "labels"),
    [
        ({"default": "SSE"}, ["SSE"]),
        ({"default": "SSE", "as-advised": "SSE"}, ["SSE", "SSE as advised"]),
        ({"default": "SSE", "no-key": "SSE"}, ["SSE (default)", "no-key"]),
        ({"default": "SSE", "long-poll": "long polling"}, ["SSE", "long polling"]),
        ({"default": "WebSocket", "long-poll": "long polling"}, ["default", "long polling"]),
        ({"default": "SSE", "SSE": "WebSocket"}, ["default", "SSE"]),
    ],
)
def test_a_label_says_sse_only_where_that_is_what_it_means(transports, labels):
    histories = (
        History(strategy=name, strategy_description=f"{words}; every safeguard on").operations()
        for name, words in transports.items()
    )
    assert [result.label for result in matrix_of(*histories).results] == labels


def test_seeds_pool_operations_and_do_not_average_percentiles():
    (result,) = matrix_of(
        History().operations(199), History(seed=2).operations(1, shown=50)
    ).results
    assert (findings.counts(result), result.tally.notice(99)) == (["200 of 200 shown"], 1)


def test_engines_are_never_pooled():
    matrix = matrix_of(History().operations(), History(engine="live").operations())
    assert list(matrix.rows) == ["tunnel (sim)", "tunnel (live)"]


def test_the_bounds_are_the_rates_1_96_standard_errors_from_the_count():
    scores = [(81 / 263 - rate) / (rate * (1 - rate) / 263) ** 0.5 for rate in interval(81, 263)]
    assert scores == pytest.approx([1.96, -1.96], abs=1e-3)
    assert (bound(0, 100), bound(100, 100)) == ("up to 3.7%", "at least 96.3%")


def test_a_share_is_never_rounded_to_none_or_all():
    assert [percent(share) for share in (0, 0.00004, 0.99996, 1)] == [
        *("0%", "0.004%", "99.996%", "100%")
    ]


def test_one_inconclusive_seed_withholds_praise_but_not_blame():
    lagged = History(LAG, seed=2).operations(5, shown=None)
    assert matrix_of(good("careful"), lagged).results[0].standing == "unclear"
    (result,) = matrix_of(bad("careful"), lagged).results
    assert findings.counts(result) == ["10 of 10 never shown", "1 inconclusive seed left out"]
