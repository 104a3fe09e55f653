"""Each transport and safeguard, through the whole lab, switched on and off."""

import pytest

from chaoslab_clients.strategy import BUILT_IN
from chaoslab_reports.history import events as h
from lab_runs import fault, one_device, play

HELD_OPEN = ["default", "long-poll", "websocket"]


def paths(played):
    return [request.path.split("/")[3:] or request.method for request in played.of(h.RequestSeen)]


@pytest.mark.parametrize("kind", ["web", "mobile"])
@pytest.mark.parametrize("base", BUILT_IN)
def test_every_strategy_works_without_faults(base, kind):
    played = one_device(base=base, kind=kind)
    assert played.outcomes == ["shown"]
    assert played["duplicate_jobs"] == 0
    assert played["notice_p50_s"] <= BUILT_IN[base].poll_interval


@pytest.mark.parametrize(
    ("base", "requests", "connections"),
    [("default", 2, 1), ("websocket", 2, 2), ("long-poll", 13, 1), ("sync", 1, 1), ("poll", 6, 1)],
)
def test_what_each_transport_costs(base, requests, connections):
    played = one_device(base=base)
    assert (played["requests"], len(played.of(h.ConnectionOpened))) == (requests, connections)


@pytest.mark.parametrize("base", [*HELD_OPEN, "sync"])
def test_the_end_takes_half_a_round_trip(base):
    assert one_device(base=base)["notice_p50_s"] == pytest.approx(0.05, abs=0.001)


@pytest.mark.parametrize("base", [*HELD_OPEN, "poll", "sync"])
def test_a_failed_job_is_shown_as_failed(base):
    text = (
        f'duration = "1m"\ncompare = ["{base}"]\n[devices]\ncount = 1\n[job]\nfailure_rate = "100%"'
    )
    played = play(text, base)
    assert [shown.state for shown in played.of(h.EndShown)] == ["failed"]
    assert played.outcomes == ["shown"]


@pytest.mark.parametrize("base", HELD_OPEN)
def test_heartbeats_keep_the_watchdog_quiet(base):
    played = one_device(base=base, kind="web", job="20m", duration="21m")
    assert all(attempt.ok for attempt in played.of(h.Attempted))
    assert played.outcomes == ["shown"]


@pytest.mark.parametrize("base", HELD_OPEN)
def test_the_watchdog_fires_after_35_s_of_silence(base):
    guarded = one_device(fault("nat-drop", "10s"), base=base)
    assert guarded.outcomes == ["shown"]
    last_heard = max(at for at in guarded.times(h.ProgressShown) if at < 10)
    assert [a.at for a in guarded.of(h.Attempted) if not a.ok] == [pytest.approx(last_heard + 35)]


def test_a_browsers_keep_alives_find_the_dead_stream_in_the_end():
    web, mobile = (
        one_device(fault("nat-drop", "10s"), base="as-advised", kind=kind, duration="10m")
        for kind in ("web", "mobile")
    )
    assert web.outcomes == mobile.outcomes == ["missed"]
    assert web.run.operations[0].shown_at == pytest.approx(10 + 45 * 10 + 3, abs=2)
    assert mobile.run.operations[0].shown_at is None


@pytest.mark.parametrize("base", ["default", "sync"])
def test_only_a_key_stops_a_lost_response_from_making_a_second_job(base):
    lost = fault("lost-response", "0s", "25s")
    assert one_device(lost, base=base)["duplicate_jobs"] == 0
    keyless = one_device(lost, base=base, own="idempotency_key = false")
    assert keyless["duplicate_jobs"] == len(keyless.of(h.SubmitAnswered)) - 1 > 0


def test_giving_up_on_a_job_that_ran_is_a_wrong_outcome():
    assert one_device(fault("lost-response", "0s", "5s"), own="retries = 0").outcomes == ["wrong"]


def test_giving_up_with_no_job_is_a_refusal_after_the_stated_retries():
    played = one_device(fault("outage", "0s"), own='retries = 3\nbackoff = "exponential"')
    assert played.outcomes == ["refused"]
    assert played.times(h.RequestSeen) == pytest.approx([0.25, 1.35, 3.45, 7.55], abs=0.01)


@pytest.mark.parametrize(("key", "duplicates"), [("true", 0), ("false", 1)])
def test_a_second_tap(key, duplicates):
    played = one_device(devices='tap_again_after = "4s"', own=f"idempotency_key = {key}")
    assert len(played.of(h.Tapped)) == len(played.of(h.SubmitAnswered)) == 2
    assert played["duplicate_jobs"] == duplicates
    assert played.outcomes == ["shown"]
    assert len(played.of(h.EndShown)) == 1
    assert played["requests"] == 3 + duplicates


def test_nobody_taps_again_once_the_end_is_on_the_screen():
    assert len(one_device(devices='tap_again_after = "30s"').of(h.Tapped)) == 1


@pytest.mark.parametrize("base", HELD_OPEN)
@pytest.mark.parametrize("kind", ["web", "mobile"])
def test_resume_replays_with_no_gap_and_no_repeat(base, kind):
    played = one_device(fault("outage", "5s", "4s"), base=base, kind=kind)
    seen = [event.progress for event in played.of(h.ProgressShown) if event.progress]
    assert seen == [event.progress for event in played.of(h.JobProgressed)]


def test_without_resume_a_stream_repeats_and_a_long_poll_has_gaps():
    for base, more_than_made in (("default", True), ("long-poll", False)):
        played = one_device(fault("outage", "5s", "4s"), base=base, own="resume = false")
        seen = [event for event in played.of(h.ProgressShown) if event.progress]
        assert len(seen) != 10
        assert (len(seen) > 10) == more_than_made
        assert played.outcomes == ["shown"]


@pytest.mark.parametrize("base", HELD_OPEN)
def test_reconcile_asks_once_on_coming_back(base):
    played = one_device(fault("suspend", "5s", "1m"), base=base)
    (after,) = [request for request in played.of(h.RequestSeen) if request.at > 6]
    assert after.path == f"/jobs/{played.of(h.Accepted)[0].job}"
    assert played["notice_p50_s"] == pytest.approx(0.3, abs=0.01)


def test_reconcile_subscribes_again_if_the_job_is_still_running():
    played = one_device(fault("suspend", "5s", "5s"))
    assert paths(played) == ["POST", ["events"], "GET", ["events"]]


def test_without_reconcile_the_watchdog_takes_its_remaining_time():
    played = one_device(fault("suspend", "5s", "1m"), own="reconcile = false")
    assert 33 < played["notice_p50_s"] < 36.5


@pytest.mark.parametrize("base", [*HELD_OPEN, "poll", "sync"])
@pytest.mark.parametrize("at", ["100ms", "270ms", "5s"], ids=["unsent", "unanswered", "accepted"])
def test_persist_outlives_a_kill(base, at):
    played = one_device(fault("kill", at, "1m"), base=base)
    assert (played.outcomes, len(played.of(h.JobCreated))) == (["shown"], 1)


@pytest.mark.parametrize(("at", "outcome"), [("100ms", "lost"), ("270ms", "missed")])
def test_without_persist_a_kill_forgets_the_operation(at, outcome):
    assert one_device(fault("kill", at, "10s"), own="persist = false").outcomes == [outcome]


def test_a_finished_operation_is_not_taken_up_again_after_a_kill():
    assert one_device(fault("kill", "30s"))["requests"] == 2


def test_naive_poll_asks_once_a_second_whatever_happens():
    played = one_device(fault("outage", "5s", "1m"), base="naive-poll")
    assert played["storm_rate"] == pytest.approx(60, abs=1)
    assert one_device(fault("outage", "5s", "1m"), base="poll")["storm_rate"] < 12


@pytest.mark.parametrize("own", ["", 'transport = "websocket"'])
def test_fallback_happens_only_where_streams_do_not_get_through(own):
    proxy = '[proxy]\nbuffering = "always"\nwebsocket = false'
    blocked = one_device(proxy, base="adaptive", own=own, job="2m")
    assert ["poll"] in paths(blocked)
    assert blocked["progress_seen"] == 1
    assert ["poll"] not in paths(one_device(fault("handover", "9s"), base="adaptive", own=own))
