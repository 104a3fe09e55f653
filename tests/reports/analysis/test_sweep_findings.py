import math

import pytest

from chaoslab_reports.analysis.overall_verdict import problems
from chaoslab_reports.analysis.sweep_findings import SweepFinding
from chaoslab_reports.history import events as h
from chaoslab_reports.render.sentences import findings
from chaoslab_reports.render.sentences.sweeps import finding, where
from chaoslab_reports.render.sentences.verdict import problem_lines
from reports.made_up_histories import REMEDY, History
from reports.made_up_sweeps import around, length, line, loss, matrix_of, point, sweep_of

NEVER = math.inf


def said(histories):
    sweep = sweep_of(histories)
    return finding(sweep, sweep.asked[0]).partition(": ")[2]


@pytest.mark.parametrize(
    ("waits", "expected"),
    [
        ({"a": [1, 2], "b": [5, 6]}, "a is lowest throughout"),
        ({"a": [1, 2], "b": [1.01, 2.02]}, "both tie within their intervals throughout"),
        ({"a": [1, 1], "b": [1, 1], "c": [5, 5]}, "c is highest throughout"),
        ({"a": [1, 1], "b": [1.08, 1.08], "c": [1.16, 1.16]}, "none is clearly lowest throughout"),
        (
            {"a": [1, 1, 1, 5, 9], "b": [5] * 5},
            "the order crosses over: a is lowest at job length 1s to 3s; "
            "b is lowest at job length 5s; both tie within their intervals elsewhere",
        ),
        (
            {"a": [1, 1], "b": [3, 1], "c": [9, 9]},
            "a is lowest at job length 1s; c is highest throughout",
        ),
        (
            {"a": [1, 1], "b": [5, NEVER]},
            'a is lowest throughout; "never" with b at job length 2s',
        ),
        ({"a": [1, 1], "b": [5]}, "a is lowest at job length 1s; 1 point cannot be compared"),
        ({"a": [1, 5]}, "a goes from 0.99 s at job length 1s to 5.0 s at job length 2s"),
        ({"a": [1, 1.01]}, "a shows no change beyond its intervals"),
    ],
)
def test_a_title_claims_what_the_bands_support(waits, expected):
    assert said(line(**waits)) == expected


def test_a_finding_has_its_leads_and_their_places_as_data():
    found = SweepFinding(sweep_of(line(a=[1, 1, 1, 5, 9], b=[5] * 5)), "wait_p50_s")
    leads = {lead.leaders: lead.region.values[0][1] for lead in found.leads}
    assert leads == {("a",): ["1s", "2s", "3s"], ("b",): ["5s"]}
    assert (found.crosses_over, found.no_lead.reason, found.no_lead.region.size) == (True, "tie", 1)
    assert (found.obstacle, found.trend, found.never, found.not_compared) == (None, None, [], 0)


def test_a_wide_gap_between_open_ended_bands_is_neither_a_lead_nor_a_tie():
    assert (
        said(line(("wait_p99_s",), a=[1, 1], b=[50, 50])) == "open-ended intervals give no ranking"
    )
    assert said(line(("wait_p99_s",), a=[1, 50])) == "open-ended intervals give no trend for a"


def test_a_gap_too_small_to_matter_is_no_lead_however_certain():
    waits = {"a": 10, "b": 10.1}
    histories = [point([length(s)], name, [waits[name]] * 9) for s in (1, 2) for name in waits]
    assert said(histories) == "both tie within their intervals or 2% throughout"


def test_peaks_of_one_seed_are_not_ranked():
    assert said(line(("peak_rps",), a=[1, 1], b=[1, 1])).startswith("one seed gives no interval")


def test_of_a_share_shown_the_highest_leads():
    assert said(line(("shown",), a=[1, 1], b=[NEVER, NEVER])) == "a is highest throughout"


def test_a_tie_of_shares_does_not_hide_harm():
    histories = line(("shown",), a=[1, 1], b=[1, 1])
    histories[-1].operations(shown=None)
    assert said(histories) == "both tie within their intervals throughout, though b went wrong"


def test_a_leader_that_went_wrong_is_given_away():
    histories = line(a=[1, 1], b=[5, 5])
    histories[0].operations(jobs=2, done=0, shown=1)
    assert said(histories) == "a is lowest throughout (but it went wrong at 1 of those)"


def test_an_inconclusive_point_supports_no_claim():
    histories = line(a=[1, 9], b=[5, 5])
    histories[1].add(h.LabLagged(1, "the link", 3))
    assert said(histories) == "a is lowest at job length 1s; 1 point cannot be compared"


def test_a_cost_cut_short_by_the_end_of_the_run_is_inconclusive():
    histories = line(("requests",), a=[1, 1])
    histories[0].operations(done=None, shown=None)
    readings = sweep_of(histories).readings["requests"]
    assert [row["a"].inconclusive for row in readings.values()] == [True, False]


def test_one_gap_in_a_hundred_points_is_no_finding():
    title = said(line(a=[1] * 100, b=[1] * 99 + [5]))
    assert title == "both tie within their intervals at job length 1s to 99s"


def test_seeds_pool_and_values_are_put_in_order():
    sweep = sweep_of(
        point([length(s)], "a", [s] * 3, seed=seed) for s in (10, 9) for seed in (1, 2)
    )
    assert list(sweep.points) == [("9s",), ("10s",)]
    assert sweep.readings["wait_p50_s"]["9s",]["a"].estimate == (9, 9, 9)  # three give no bound


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([("1s", "0%"), ("2s", "0%")], "at packet loss 0%"),
        ([("2s", "5%")], "at job length 2s with packet loss 5%"),
        ([("1s", "0%"), ("2s", "5%")], "at 2 of 4 points"),
    ],
)
def test_values_stand_for_points_only_if_all_their_combinations_are_meant(points, expected):
    sweep = sweep_of(point([length(s), loss(p)], "a", [1]) for s in (1, 2) for p in (0, 5))
    assert where(sweep.region(points)) == expected


def test_a_sweep_is_one_scenario_and_one_bad_point_spoils_it():
    plain = [History(strategy=name).operations() for name in "ab"]
    matrix = matrix_of([*plain, *line(a=[1, 1, 1], b=[1, 1, NEVER])])
    assert findings.headline(matrix) == '"a" does the least harm; "b" does more in Fast sync'
    _, missed, _ = findings.measures(matrix)
    assert missed.found[-1][1] == ": 20 of 20 never shown at 1 of 3 points of Fast sync"
    assert findings.not_never(matrix_of(line(a=[1, 1, 1]))).startswith("0 of 20 ")


def test_a_point_alone_is_a_scenario_and_a_line_alone_says_where_it_lies():
    assert list(matrix_of([point([length(1)], "a", [1])]).plain) == ["Fast sync[job.duration=1s]"]
    sweep = sweep_of(point([length(s), loss(5)], "a", [1]) for s in (1, 2))
    assert (sweep.name, len(sweep.axes)) == ("Fast sync (packet loss 5%)", 1)


def test_like_violations_are_told_once_and_another_kind_apart():
    histories = [point([length(s)], "a", around(NEVER), expectations=REMEDY) for s in range(1, 6)]
    histories[-1].operations(jobs=2)
    common, rare = problems(matrix_of(histories))
    assert (common.alike, common.region.size, rare.alike) == (4, 4, 1)
    assert problem_lines(common)[-1].startswith("the first of 4 such runs, at job length 1s to 4s")
    assert "expected duplicate_jobs = 0, found 1" in problem_lines(rare)
