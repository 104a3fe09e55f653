import pytest

from chaoslab_reports.analysis import findings as analysis
from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.history import events as h
from chaoslab_reports.history.events import Expectation
from chaoslab_reports.render.sentences import chart_titles, findings
from chaoslab_reports.render.sentences.findings import costs
from chaoslab_reports.render.sentences.scorecard import tile_lines, tone
from chaoslab_reports.stats.confidence import bound, interval
from chaoslab_reports.wording import percent
from reports.made_up_histories import CONTROL, History

LAG = h.LabLagged(1, "gateway", 3)


def matrix_of(*histories: History) -> ResultMatrix:
    return ResultMatrix([history.run() for history in histories])


def good(strategy, scenario="tunnel", **happened):
    return History(strategy=strategy, scenario=scenario).operations(10, **happened)


def bad(strategy, scenario="tunnel"):
    return History(strategy=strategy, scenario=scenario, expectations=CONTROL).operations(
        10, shown=None
    )


@pytest.mark.parametrize(
    ("histories", "claim", "headline"),
    [
        ([], "no_runs", "No run finished"),
        ([good("a"), bad("b")], "held_up", "a held up in tunnel"),
        ([good("a"), good("b")], "held_up", "a and b tie on outcomes: each held up in tunnel"),
        ([good("a"), good("a", "lift"), good("b")], "held_up", "a held up in both scenarios"),
        (
            [good("a"), good("b"), bad("b", "lift")],
            "held_up_where_tried",
            "a held up wherever tried; none is known to hold up in both scenarios",
        ),
        ([good("a", jobs=2)], "all_wrong", "a went wrong in tunnel"),
        ([good("a", jobs=0, screen="error").operations()], "all_wrong", "a went wrong in tunnel"),
        ([bad("a"), bad("b")], "all_wrong", "Every strategy went wrong in tunnel"),
        ([bad("a"), good("b").add(LAG)], "none_known", "No strategy is known to hold up in tunnel"),
        ([bad("a").add(LAG)], "unclear", "The results are too unclear to say what held up"),
        ([History()], "unclear", "The results are too unclear to say what held up"),
        (
            [good("a").operations(done=None, shown=None)],
            "unclear",
            "The results are too unclear to say what held up",
        ),
    ],
)
def test_the_headline(histories, claim, headline):
    assert analysis.headline(matrix_of(*histories)).claim == claim
    assert findings.headline(matrix_of(*histories)) == headline


def test_a_control_that_passes_does_not_look_fine():
    matrix = matrix_of(bad("a"))
    assert matrix.results[0].verdict == "pass"
    assert tone(matrix, matrix.results[0]) == "bad"
    assert tile_lines(matrix, matrix.results[0]) == ["10 of 10 missed", "as expected: a control"]
    assert analysis.costs(matrix) == []


@pytest.mark.parametrize(
    ("expectation", "control"),
    [
        (("shown", "<", "all"), True),
        (("shown", "==", 0), True),
        (("missed_terminal", "==", "all"), True),
        (("shown", ">=", 50), False),
        (("duplicate_jobs", "==", 0), False),
        (("requests", ">", 1), False),
    ],
)
def test_a_control_is_known_by_its_expectations(expectation, control):
    history = History(expectations=(Expectation(*expectation),)).operations(10, shown=None)
    assert matrix_of(history).results[0].is_control == control


def test_an_unclear_cell_is_named_and_supports_no_claim():
    matrix = matrix_of(good("a"), good("b", shown=50).add(LAG))
    assert list(findings.outcomes(matrix))[-1].startswith("No claim is made for b in tunnel")
    assert list(costs(matrix)) == [
        "In tunnel, an operation took 1 request (5 kB) with a.",
        "In tunnel, the median wait from tap to result was 11.0 s with a.",
    ]
    assert chart_titles.notice(matrix.results) == "a showed 99% of results within 1.0 s"
    assert chart_titles.requests(list(matrix.runs)) == "a peaked at 10 requests a second"


def test_seeds_pool_operations_and_do_not_average_percentiles():
    (result,) = matrix_of(
        History().operations(199), History(seed=2).operations(1, shown=50)
    ).results
    assert (findings.counts(result), result.tally.notice(99)) == (["200 of 200 shown"], 1)


def test_one_inconclusive_seed_withholds_praise_but_not_blame():
    lagged = History(LAG, seed=2).operations(5, shown=None)
    assert matrix_of(good("careful"), lagged).results[0].standing == "unclear"
    (result,) = matrix_of(bad("careful"), lagged).results
    assert findings.counts(result) == ["10 of 10 missed", "1 inconclusive seed left out"]


def test_engines_are_never_pooled():
    matrix = matrix_of(History().operations(), History(engine="live").operations())
    assert list(matrix.rows) == ["tunnel (sim)", "tunnel (live)"]


@pytest.mark.parametrize(
    ("web", "mobile", "notes"),
    [
        (None, 11, ["web: 5 of 5", "mobile: 0 of 5"]),
        (11, 40, ["web: 1.0 s", "mobile: 30.0 s"]),
        (11, 11.5, []),
        (None, None, []),
    ],
)
def test_web_and_mobile_are_apart_only_where_they_differ(web, mobile, notes):
    history = History(devices=("web",) * 5 + ("mobile",) * 5)
    matrix = matrix_of(history.operations(5, shown=web).operations(5, shown=mobile))
    assert [note for note in tile_lines(matrix, matrix.results[0])[1:] if ":" in note] == notes


def test_collapsed_progress_is_a_cost():
    matrix = matrix_of(good("a", progress_delay=5), good("b", progress_delay=1))
    assert [tone(matrix, result) for result in matrix.results] == ["costly", "good"]
    assert list(costs(matrix))[-1].endswith("0% with a, against 100% with b.")


def test_progress_that_a_fault_hides_from_all_is_held_against_none():
    both = (good(name, progress_delay=5).fault("outage", 0.5, 6, cuts_off=True) for name in "ab")
    matrix = matrix_of(*both)
    assert [tone(matrix, result) for result in matrix.results] == ["good", "good"]


def test_a_storm_is_a_cost():
    def waiting(name, every):
        history = History(strategy=name).operations(shown=81).fault("o", 20, 80, cuts_off=True)
        return history.add(*(h.RequestSeen(at, 0, "GET", "/") for at in range(20, 80, every)))

    matrix = matrix_of(waiting("a", 1), waiting("b", 10))
    assert [tone(matrix, result) for result in matrix.results] == ["costly", "good"]
    (storm,) = (cost for cost in analysis.costs(matrix) if cost.metric == "storm_rate")
    assert (storm.paid_by, storm.spared) == (matrix.results[:1], matrix.results[1:])
    assert any(sentence.endswith("60 with a, against 6 with b.") for sentence in costs(matrix))


def test_a_moment_of_quick_retries_is_no_storm():
    history = History().operations(shown=23).fault("o", 20, 22, cuts_off=True)
    matrix = matrix_of(history.add(*(h.RequestSeen(at, 0, "GET", "/") for at in (20, 20.5, 21))))
    assert matrix.runs[0].metrics["storm_rate"] == 90
    assert tone(matrix, matrix.results[0]) == "good"


def test_chart_titles_call_a_tie_a_tie():
    matrix = matrix_of(good("a"), good("b", shown=11.04), good("c", shown=30), bad("d"))
    assert chart_titles.notice(matrix.results) == (
        "a and b tie, with 99% of results within 1.0 s; c took 20.0 s; d left 10 of 10 unshown"
    )
    assert (
        chart_titles.requests(list(matrix.runs))
        == "a, b, c and d tie, peaking at 10 requests a second"
    )


def test_the_bounds_are_the_rates_1_96_standard_errors_from_the_count():
    scores = [(81 / 263 - rate) / (rate * (1 - rate) / 263) ** 0.5 for rate in interval(81, 263)]
    assert scores == pytest.approx([1.96, -1.96], abs=1e-3)
    assert (bound(0, 100), bound(100, 100)) == ("up to 3.7%", "at least 96.3%")


def test_a_share_is_never_rounded_to_none_or_all():
    assert [percent(share) for share in (0, 0.00004, 0.99996, 1)] == [
        *("0%", "0.004%", "99.996%", "100%")
    ]


@pytest.mark.parametrize(
    ("harm", "count", "chance"),
    [({"shown": None}, 2, True), ({"shown": None}, 5, False), ({"jobs": 2}, 1, False)],
)
def test_a_few_missed_results_do_not_rank_strategies(harm, count, chance):
    unlucky = History(strategy="a").operations(500 - count).operations(count, **harm)
    matrix = matrix_of(unlucky, History(strategy="b").operations(500))
    assert analysis.headline(matrix).within_chance == ["a"] * chance
    assert findings.headline(matrix).endswith("; a is within chance of that") == chance
    assert ("within chance of none" in tile_lines(matrix, matrix.results[0])[1:]) == chance
    assert any("does not rank them" in said for said in findings.outcomes(matrix)) == chance


def test_one_harmed_device_says_nothing_about_its_kind():
    history = History(devices=("web",) * 5 + ("mobile",) * 5).operations(jobs=2).operations(9)
    matrix = matrix_of(history)
    assert tile_lines(matrix, matrix.results[0])[1:] == []
    assert "only on" not in " ".join(findings.outcomes(matrix))


def test_every_strategy_is_in_one_list_of_the_outcomes():
    matrix = matrix_of(good("a"), good("a", "lift"), good("b"), good("c"), bad("c", "lift"))
    assert analysis.outcomes(matrix) == analysis.Outcomes(["a"], ["b"], ["c"], [])


def test_the_notice_title_claims_no_lead_that_is_not_significant():
    one_slow = History(strategy="b").operations(9).operations(1, shown=30)
    assert chart_titles.notice(matrix_of(good("a"), one_slow).results) == (
        "a and b are not clearly apart, with 99% of results within 20.0 s"
    )
    assert chart_titles.notice(matrix_of(good("a"), good("b", shown=30)).results) == (
        "a showed 99% of results within 1.0 s; b took 20.0 s"
    )
