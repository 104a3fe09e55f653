import pytest

from chaoslab_reports.analysis import findings
from chaoslab_reports.analysis.costs import costs
from chaoslab_reports.analysis.grid import Grid
from chaoslab_reports.history import events as h
from chaoslab_reports.history.expectations import Expectation
from chaoslab_reports.render.charts.notice import notice_finding
from chaoslab_reports.render.charts.requests import requests_finding
from chaoslab_reports.render.tiles import tile
from chaoslab_reports.stats.confidence import bound, interval
from chaoslab_reports.wording import percent
from reports.made_up_histories import CONTROL, History

LAG = h.LabLagged(1, "gateway", 3)


def grid_of(*histories: History) -> Grid:
    return Grid([history.run() for history in histories])


def good(strategy, scenario="tunnel", **happened):
    return History(strategy=strategy, scenario=scenario).operations(10, **happened)


def bad(strategy, scenario="tunnel"):
    return History(strategy=strategy, scenario=scenario, expectations=CONTROL).operations(
        10, shown=None
    )


@pytest.mark.parametrize(
    ("histories", "headline"),
    [
        ([], "No run finished"),
        ([good("a"), bad("b")], "a held up in tunnel"),
        ([good("a"), good("b")], "a and b tie on outcomes: each held up in tunnel"),
        ([good("a"), good("a", "lift"), good("b")], "a held up in both scenarios"),
        (
            [good("a"), good("b"), bad("b", "lift")],
            "a held up wherever tried; none is known to hold up in both scenarios",
        ),
        ([good("a", jobs=2)], "a went wrong in tunnel"),
        ([good("a", jobs=0, screen="error").operations()], "a went wrong in tunnel"),
        ([bad("a"), bad("b")], "Every strategy went wrong in tunnel"),
        ([bad("a"), good("b").add(LAG)], "No strategy is known to hold up in tunnel"),
        ([bad("a").add(LAG)], "The results are too unclear to say what held up"),
        ([History()], "The results are too unclear to say what held up"),
        (
            [good("a").operations(done=None, shown=None)],
            "The results are too unclear to say what held up",
        ),
    ],
)
def test_the_headline(histories, headline):
    assert findings.headline(grid_of(*histories)) == headline


def test_a_control_that_passes_does_not_look_fine():
    grid = grid_of(bad("a"))
    said = tile(grid, grid.cells[0])
    assert grid.cells[0].verdict == "pass"
    assert (said.tone, said.headline) == ("bad", "10 of 10 missed")
    assert said.notes == ["as expected: a control"]
    assert list(costs(grid)) == []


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
    assert grid_of(history).cells[0].is_control == control


def test_an_unclear_cell_is_named_and_supports_no_claim():
    grid = grid_of(good("a"), good("b", shown=50).add(LAG))
    assert list(findings.outcomes(grid))[-1].startswith("No claim is made for b in tunnel")
    assert list(costs(grid)) == [
        "In tunnel, an operation took 1 request (5 kB) with a.",
        "In tunnel, the median wait from tap to result was 11.0 s with a.",
    ]
    assert notice_finding(grid.cells) == "a showed 99% of results within 1.0 s"
    assert requests_finding(list(grid.runs)) == "a peaked at 10 requests a second"


def test_seeds_pool_operations_and_do_not_average_percentiles():
    (cell,) = grid_of(History().operations(199), History(seed=2).operations(1, shown=50)).cells
    assert (cell.findings(), cell.tally.notice(99)) == (["200 of 200 shown"], 1)


def test_one_inconclusive_seed_withholds_praise_but_not_blame():
    lagged = History(LAG, seed=2).operations(5, shown=None)
    assert grid_of(good("careful"), lagged).cells[0].standing == "unclear"
    (cell,) = grid_of(bad("careful"), lagged).cells
    assert cell.findings() == ["10 of 10 missed", "1 inconclusive seed left out"]


def test_engines_are_never_pooled():
    grid = grid_of(History().operations(), History(engine="live").operations())
    assert list(grid.rows) == ["tunnel (sim)", "tunnel (live)"]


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
    grid = grid_of(history.operations(5, shown=web).operations(5, shown=mobile))
    assert [note for note in tile(grid, grid.cells[0]).notes if ":" in note] == notes


def test_collapsed_progress_is_a_cost():
    grid = grid_of(good("a", progress_delay=5), good("b", progress_delay=1))
    assert [tile(grid, cell).tone for cell in grid.cells] == ["costly", "good"]
    assert list(costs(grid))[-1].endswith("0% with a, against 100% with b.")


def test_progress_that_a_fault_hides_from_all_is_held_against_none():
    grid = grid_of(*(good(name, progress_delay=5).fault("outage", 0.5, 6) for name in "ab"))
    assert [tile(grid, cell).tone for cell in grid.cells] == ["good", "good"]


def test_a_storm_is_a_cost():
    def waiting(name, every):
        history = History(strategy=name).operations(shown=81).fault("o", 20, 80, cuts_off=True)
        return history.add(*(h.RequestSeen(at, 0, "GET", "/") for at in range(20, 80, every)))

    grid = grid_of(waiting("a", 1), waiting("b", 10))
    assert [tile(grid, cell).tone for cell in grid.cells] == ["costly", "good"]
    assert any(sentence.endswith("60 with a, against 6 with b.") for sentence in costs(grid))


def test_a_moment_of_quick_retries_is_no_storm():
    history = History().operations(shown=23).fault("o", 20, 22, cuts_off=True)
    grid = grid_of(history.add(*(h.RequestSeen(at, 0, "GET", "/") for at in (20, 20.5, 21))))
    assert grid.runs[0].metrics["storm_rate"] == 90
    assert tile(grid, grid.cells[0]).tone == "good"


def test_chart_titles_call_a_tie_a_tie():
    grid = grid_of(good("a"), good("b", shown=11.04), good("c", shown=30), bad("d"))
    assert notice_finding(grid.cells) == (
        "a and b tie, with 99% of results within 1.0 s; c took 20.0 s; d left 10 of 10 unshown"
    )
    assert requests_finding(list(grid.runs)) == "a, b, c and d tie, peaking at 10 requests a second"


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
    grid = grid_of(unlucky, History(strategy="b").operations(500))
    assert findings.headline(grid).endswith("; a is within chance of that") == chance
    assert ("within chance of none" in tile(grid, grid.cells[0]).notes) == chance
    assert any("does not rank them" in said for said in findings.outcomes(grid)) == chance


def test_one_harmed_device_says_nothing_about_its_kind():
    history = History(devices=("web",) * 5 + ("mobile",) * 5).operations(jobs=2).operations(9)
    grid = grid_of(history)
    assert tile(grid, grid.cells[0]).notes == []
    assert "only on" not in " ".join(findings.outcomes(grid))
