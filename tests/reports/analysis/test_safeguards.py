"""The grid of safeguards, on histories that are made up to have a known answer."""

import pytest

from chaoslab_reports.analysis.safeguards import SafeguardMatrix, Sample, Shift, effect_of
from chaoslab_reports.history import events as h
from chaoslab_reports.render.sentences import safeguards as said
from reports.made_up_histories import History
from reports.rendered import data_files

FINE = {"count": 20}


def run(*groups, transport="sse", without=None, scenario="drop", fault_at=5, requests=0):
    """Each group holds the arguments of `History.operations`."""
    history = History(
        scenario=scenario,
        strategy=f"{transport}-{without}",
        trial=h.SafeguardTrial(transport, without),
    )
    for group in groups:
        history.operations(**group)
    for device in range(sum(group["count"] for group in groups)):
        history.add(*[h.RequestSeen(6, device, "GET", "/jobs/j")] * requests)
    return (history if scenario == "calm" else history.fault("nat-drop", fault_at)).run()


def effect(all_on, without):
    return effect_of(Sample(all_on), Sample(without))


def missed(count):
    return {"count": count, "shown": None}, {"count": 20 - count}


@pytest.mark.parametrize(
    ("all_on", "without", "answer"),
    [
        ([FINE], [FINE], "same"),
        ([FINE], missed(20), "needed"),
        ([FINE], missed(1), "perhaps"),
        ([FINE], [{"count": 1, "jobs": 2}, {"count": 19}], "needed"),
        ([FINE], [{"count": 20, "jobs": 0, "screen": "error"}], "needed"),
        ([FINE], [{"count": 1, "done": None, "shown": None}, {"count": 19}], "inconclusive"),
        ([{"count": 1, "done": None, "shown": None}, {"count": 19}], missed(20), "inconclusive"),
        (missed(1), missed(20), "helps"),
        (missed(2), missed(3), "harm_anyway"),
        (missed(2), [FINE], "harm_anyway"),
        ([FINE], [{"count": 20, "shown": 41}], "saves"),
        ([{"count": 20, "shown": 41}], [FINE], "costs"),
        ([FINE], [{"count": 20, "shown": 11.5}], "same"),
        ([FINE], [{"count": 2, "shown": 65}, {"count": 18}], "same"),
        ([{"count": 3}], [{"count": 3, "shown": 41}], "same"),
    ],
)
def test_a_cell_claims_only_what_its_two_runs_show(all_on, without, answer):
    assert effect(run(*all_on), run(*without)).need == answer


def test_a_fault_that_met_nothing_clears_no_safeguard():
    assert effect(run(FINE, fault_at=200), run(FINE, fault_at=200)).need == "inconclusive"


def test_a_trade_shows_both_its_sides():
    found = effect(run({"count": 20, "shown": 15}), run(FINE, requests=12))
    assert (found.need, found.shifts) == ("saves", (Shift("time", -4), Shift("requests", 12)))
    matrix = SafeguardMatrix(
        [run({"count": 20, "shown": 15}), run(FINE, without="key", requests=12)]
    )
    assert texts(said.fault_rows(matrix, matrix.faults[0]))["key"] == ["-4 s, +12 req"]


@pytest.fixture
def grid():
    runs = [
        run(FINE, scenario="calm", requests=1),
        run(FINE, scenario="calm", transport="poll", requests=6),
        run(FINE, requests=3),
        run(FINE, transport="poll", requests=8),
        run({"count": 20, "jobs": 2}, without="key"),
        run({"count": 7, "jobs": 2}, {"count": 13}, transport="poll", without="key"),
        run(*missed(20), without="watchdog"),
        run(FINE, without="resume", requests=3),
    ]
    return SafeguardMatrix(runs, unfinished=8)


def texts(rows):
    return {heading: [label.text for label in row] for heading, row in rows.items()}


def test_cells_tell_apart_not_needed_not_applying_and_not_run(grid):
    rows = texts(said.fault_rows(grid, grid.faults[0], every=True))
    assert rows["key"] == ["needed: 20 duplicated", "needed: 7 duplicated"]
    assert rows["resume"] == ["no difference", "does not apply"]
    assert rows["persist"] == ["not run", "not run"]
    assert texts(said.summary_rows(grid))["persist"] == ["unclear", "unclear"]
    assert "resume" not in said.fault_rows(grid, grid.faults[0])


def test_the_headlines_come_from_the_runs(grid):
    assert said.headline(grid) == (
        "So far, across 1 fault, SSE and poll need the idempotency key; SSE needs the watchdog"
    )
    assert "Operations there without it: 27 duplicated." in said.finding(grid, "key")
    assert "Cut short: 8 planned runs" in data_files(grid.runs, unfinished=8)["safeguards.md"]


def test_a_time_that_rests_on_a_few_slow_devices_has_a_wide_interval():
    grid = SafeguardMatrix([run({"count": 2, "shown": 61}, {"count": 18})])
    assert texts(said.fault_rows(grid, grid.faults[0]))["(all on)"] == [
        "ok, 16\N{PLUS-MINUS SIGN}8 s"
    ]


def test_harm_with_every_safeguard_on_is_said():
    grid = SafeguardMatrix([run(*missed(2)), run(*missed(3), without="key")])
    assert texts(said.fault_rows(grid, grid.faults[0]))["(all on)"] == ["went wrong: 2 missed"]
    assert said.all_on(grid) == ("2 of 20 operations went wrong: sse in drop (2 missed).")


def test_costs_are_per_operation_and_over_the_faults_that_all_transports_ran(grid):
    one_sided = run(FINE, scenario="other", requests=100)
    matrix = SafeguardMatrix([*grid.runs, one_sided])
    assert len(matrix.costed) == 1
    assert [matrix.cost(name, "1.1", "requests") for name in matrix.transports] == [(2, 4), (7, 9)]
    assert "| sse | 2.0 / 4.0 | 0.0 / 0.0 | 5.0 / 5.0 |" in data_files(matrix.runs)["summary.md"]


STACKS = {"web": h.ClientStack("chromium", "Chromium"), "mobile": h.ClientStack("okhttp", "OkHttp")}
EIGHT, LOST = {"count": 8}, {"count": 8, "shown": None}


def on_stacks(http, without, web=EIGHT, mobile=EIGHT):
    unused = {"web": ("fresh_connection",), "mobile": ()}
    trial = h.SafeguardTrial(
        "sse", without, safeguards=("key", "fresh_connection"), situation="drop", unused=unused
    )
    devices = ("web",) * 8 + ("mobile",) * 8
    history = History(
        scenario=f"drop-{http}", trial=trial, protocols=(http,), stacks=STACKS, devices=devices
    )
    return history.operations(**web).operations(**mobile).fault("nat-drop", 5).run()


def test_each_protocol_and_stack_gets_its_own_answer_and_those_alike_share_a_row():
    twice = {"count": 8, "jobs": 2}
    runs = [on_stacks(http, None) for http in ("1.1", "2")]
    runs += [on_stacks(http, "key", twice, twice) for http in ("1.1", "2")]
    runs += [on_stacks("1.1", "fresh_connection"), on_stacks("2", "fresh_connection", mobile=LOST)]
    grid = SafeguardMatrix(runs)
    assert texts(said.summary_rows(grid)) == {
        "key": ["needed in 1 of 1"],
        "fresh_connection on okhttp over HTTP/1.1": ["no difference"],
        "fresh_connection on chromium": ["does not apply"],
        "fresh_connection on okhttp over HTTP/2": ["needed in 1 of 1"],
    }
    assert said.headline(grid) == (
        "Across 1 fault, SSE needs the idempotency key; "
        "on okhttp over HTTP/2, SSE needs fresh_connection"
    )
    assert said.finding(grid, "fresh_connection").endswith("It cannot act on chromium.")


def test_harm_on_one_stack_with_all_on_does_not_blur_the_answer_for_another():
    runs = [on_stacks("2", None, web=LOST), on_stacks("2", "fresh_connection", LOST, LOST)]
    grid = SafeguardMatrix(runs)
    rows = texts(said.fault_rows(grid, grid.faults[0]))
    assert rows["(all on) on chromium"] == ["went wrong: 8 missed"]
    assert rows["fresh_connection on okhttp"] == ["needed: 8 missed"]
    assert said.all_on(grid).endswith("sse in drop on chromium (8 missed).")


def test_a_change_on_one_stack_is_not_lent_to_the_other():
    slow = on_stacks("2", "key", mobile={"count": 8, "shown": 41})
    grid = SafeguardMatrix([on_stacks("2", None), slow])
    rows = texts(said.fault_rows(grid, grid.faults[0], every=True))
    assert (rows["key on okhttp"], rows["key on chromium"]) == (["+30 s"], ["no difference"])
