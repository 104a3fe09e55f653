"""How `advise` tunes its candidates, and chooses among them."""

import math
from functools import cache

import pytest
from msgspec.structs import replace

from chaoslab.features.advise.probes import CalmReading, Prober, Reading
from chaoslab.features.advise.search import Candidate, criteria, loss_allowance_s, rank, search
from chaoslab.features.advise.settings import Settings, candidates, conflicts, values_of
from chaoslab.features.advise.workload import WorkloadOptions, read_workload
from chaoslab.scenario.load import parse

PAYMENT = {"job": "6s..10s", "patience": "20s"}
SSE = Settings(transport="sse", http="2", heartbeat=15.0, watchdog=35.0)


def workload(**options):
    return read_workload(WorkloadOptions(**options))


@cache
def found(seed=1, **options):
    return search(workload(**options), seed)


def candidate(transport, wait, harms=(), requests=2, size=8000):
    readings = (Reading("late-drop", "react-native", wait, harms),)
    calm = CalmReading(0.3, 1.0, requests, size, 10.0)
    return Candidate(Settings(transport=transport, http="2"), 54.0, readings, calm)


def ranked(*tuned):
    order = rank(tuned, criteria(workload(app="mobile", patience="60s"), 54.0))
    return [(each.settings.transport, each.lost_on) for each in order]


def test_a_worst_wait_of_54_s_loses_to_one_of_29_s_however_cheap_it_is():
    sync = candidate("sync", 54.0, requests=1, size=1000)
    assert ranked(sync, candidate("sse", 29.0)) == [("sse", None), ("sync", "wait")]


def test_harm_outranks_the_wait_and_the_cost():
    harmful = candidate("sync", 1.0, harms=("duplicated",), requests=1, size=1000)
    assert ranked(harmful, candidate("sse", 50.0)) == [("sse", None), ("sync", "harm")]


def test_a_small_difference_is_a_tie_and_keeps_the_fixed_order():
    first, quicker = candidate("sse", 36.0), candidate("websocket", 30.0, size=7000)
    assert ranked(first, quicker) == [("sse", None), ("websocket", None)]
    assert ranked(first, candidate("websocket", 36.0, size=4000))[1] == ("sse", "bytes")


def test_patience_decides_the_timers():
    payment = found(**PAYMENT, app="mobile", http="2")
    transcode = found(job="2m", patience="2m", app="mobile", http="2")
    assert [each.winner.settings.watchdog for each in (payment, transcode)] == [15, 60]
    assert [each.winner.settings.backoff_cap for each in (payment, transcode)] == [15, 30]
    waits = {
        v.settings.watchdog: v.worst.wait for v in payment.variations if v.setting == "watchdog"
    }
    assert waits[15] < payment.limit_s < waits[25]
    (without,) = (each for each in payment.variations if each.setting == "fresh_connection")
    assert payment.winner.settings.fresh_connection
    assert without.worst.wait == math.inf


def test_no_wait_or_timer_depends_on_the_seed():
    one, other = (
        [(each.settings, each.readings, each.lost_on) for each in own.candidates]
        for own in (
            found(**PAYMENT, app="mobile", http="2"),
            found(2, **PAYMENT, app="mobile", http="2"),
        )
    )
    assert one == other


def test_the_cost_of_a_few_messages_is_their_mean_and_not_one_draw():
    sparse = workload(messages="every 8s", direction="both", app="mobile")
    requests = [Prober(sparse, seed).calm(SSE).requests for seed in range(1, 5)]
    assert requests == pytest.approx([4.7] * 4, abs=0.5)


def test_loose_timers_are_tightened_before_they_lose_to_sync():
    own = found(job="6s..10s", patience="2m", progress="0", app="mobile", http="2")
    sync = next(each for each in own.candidates if each.settings.transport == "sync")
    assert own.winner.settings.transport == "sse"
    assert own.winner.wait <= sync.wait + 15 < own.limit_s


def test_chromium_on_http2_cannot_meet_20_s_and_http1_can():
    own = found(**PAYMENT, browser="chromium", http="2")
    assert not any(map(own.meets_patience, own.candidates))
    assert 20 < own.winner.wait < own.patience_for(own.winner) < 30
    assert own.elsewhere.settings.words == "SSE over HTTP/1.1"


def test_a_long_job_gets_no_credit_for_firefox_s_early_keep_alives():
    settings = replace(SSE, http="1.1", heartbeat=25.0, watchdog=60.0)
    short, long = (
        Prober(workload(job=job, browser="firefox"), 1).read(settings, ["late-drop"])[0].wait
        for job in ("5s", "5m")
    )
    assert short < 20 < 60 < long


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"idle_timeout": "1s"},
        {"idle_timeout": "10s"},
        {"proxy": ["cloudfront"]},
        {"proxy": ["api-gateway"]},
        {"mobile": "okhttp", "job": "5s"},
        {"mobile": "okhttp", "rtt": "2s", "loss": "10%"},
    ],
)
@pytest.mark.parametrize("http", ["1.1", "2"])
def test_no_value_that_the_search_may_take_contradicts_another(options, http):
    own = workload(**options)
    for start in candidates(own, http)[0]:
        for timer in ("watchdog", "request_timeout", "ping"):
            for each in (start, *values_of(timer, own, start)):
                assert conflicts(own, each) == []
    assert conflicts(workload(idle_timeout="10s"), SSE)


@pytest.mark.parametrize(
    ("options", "left_out"),
    [
        ({}, set()),
        ({"job": "2m"}, {"sync"}),
        ({"idle_timeout": "10s"}, {"sync"}),
        ({"idle_timeout": "2s"}, {"sync", "long polling"}),
        ({"waits": "no"}, {"sync"}),
        ({"messages": "2/s", "proxy": ["no-ws"]}, {"WebSocket", "poll", "sync"}),
    ],
)
def test_what_cannot_serve_is_left_out(options, left_out):
    assert set(candidates(workload(**options), "2")[1]) == left_out


@pytest.mark.parametrize(
    "settings",
    [
        SSE,
        replace(SSE, fallback="long-poll", heartbeat=4.0, ping=5.0, backoff_cap=7.0),
        Settings(transport="sync", http="1.1", request_timeout=15.0, fresh_connection=False),
    ],
)
def test_what_is_pasted_is_what_was_simulated(settings):
    read = parse(f'duration = "1m"\n{settings.to_paste("mine")}', "pasted")
    assert (read.strategies["mine"], read.network.http) == (settings.strategy(), settings.http)
    assert read.server == settings.server()


def test_more_loss_leaves_less_of_the_patience():
    assert [loss_allowance_s(loss) for loss in (0, 0.01, 0.1)] == [0, 1, 7]
