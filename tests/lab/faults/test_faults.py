"""Each fault does what the manual says, and the history says when."""

from pkgutil import iter_modules

import pytest

from chaoslab import faults
from chaoslab.faults.record import APP, fault_types
from chaoslab_reports.history import events as h
from chaoslab_reports.history.migration import traits_of
from lab_runs import fault, one_device, play


def failures(played):
    return [(attempt.at, attempt.result) for attempt in played.of(h.Attempted) if not attempt.ok]


def test_every_file_has_its_record_in_the_registry():
    files = {module.name for module in iter_modules(faults.__path__)} - {"record"}
    assert {kind.replace("-", "_") for kind in fault_types()} == files


@pytest.mark.parametrize("kind", fault_types().values(), ids=fault_types())
def test_what_a_proxy_cannot_do_a_person_is_asked_to(kind):
    assert bool(kind.by_hand) == (kind.hits is APP)


@pytest.mark.parametrize(
    "kind", ["network", "lost-response", "outage", "restart", "worker-crash", "kill"]
)
def test_a_history_from_before_traits_is_judged_by_the_same(kind):
    assert traits_of(kind, {}) == fault_types()[kind].traits


def test_network_replaces_the_conditions_for_a_while():
    played = one_device(fault("network", "5s", "5s", 'rtt = "1s"'))
    shown = {event.progress: event.at for event in played.of(h.ProgressShown)}
    for made in played.of(h.JobProgressed):
        # A retransmission on the faster path may overtake a slow packet.
        slowest = 0.5 if 5 <= made.at < 10 else 0.05
        assert min(slowest, 0.3) - 0.01 < shown[made.progress] - made.at < slowest + 0.01


def test_overlapping_network_faults_each_restore_what_was_there():
    both = fault("network", "1s", "30s", 'rtt = "400ms"') + fault(
        "network", "2s", "3s", 'rtt = "600ms"'
    )
    assert one_device(both)["notice_p50_s"] == pytest.approx(0.2, abs=0.01)


def test_total_loss_excuses_patience_and_partial_loss_does_not():
    for loss, cuts_off in (("100%", True), ("99%", False)):
        played = one_device(fault("network", "5s", "2m", f'loss = "{loss}"'), duration="4m")
        assert played.of(h.FaultBegan)[0].cuts_off == cuts_off
        assert played.outcomes == ["shown" if cuts_off else "missed"]


def test_after_a_nat_drop_neither_end_is_told():
    played = one_device(fault("nat-drop", "5s"), base="as-advised", job="10m", duration="5m")
    assert failures(played) == []
    assert played.of(h.ConnectionClosed) == []
    assert max(played.times(h.ProgressShown)) < 5


def test_a_handover_fails_on_the_device_at_once_and_the_gateway_is_not_told():
    played = one_device(fault("handover", "5s"))
    assert failures(played) == [(5, "network changed")]
    assert played["peak_connections"] == 2
    assert played["notice_p50_s"] < 0.06


def test_offline_refuses_new_connections():
    played = one_device(fault("offline", "0s", "30s"))
    assert {result for _, result in failures(played)} == {"no network"}
    assert played.times(h.RequestSeen)[0] == pytest.approx(30.25, abs=0.01)


def test_offline_stalls_an_open_stream_until_tcp_tries_again():
    played = one_device(fault("offline", "5s", "30s"), base="naive")
    assert played["requests"] == 2
    assert len(played.of(h.ProgressShown)) == 12
    assert 36 < played.times(h.EndShown)[0] < 65


def test_a_stream_does_not_outlive_a_very_long_time_offline():
    played = one_device(fault("offline", "5s", "20m"), base="naive", duration="25m")
    assert played.outcomes == ["missed"]


def test_a_lost_response_was_served():
    played = one_device(fault("lost-response", "0s", "1s"))
    assert failures(played)[0] == (pytest.approx(0.3, abs=0.01), "connection reset")
    assert played.of(h.SubmitAnswered)[0].job == played.of(h.JobCreated)[0].job


@pytest.mark.parametrize(
    ("connections", "outcome", "requests"),
    [("silent", "missed", 2), ("reset", "shown", 3), ("kept", "shown", 2)],
)
def test_a_suspended_app_does_nothing(connections, outcome, requests):
    suspend = fault("suspend", "5s", "1m", f'connections = "{connections}"')
    played = one_device(suspend, base="naive")
    by_the_app = (h.ProgressShown, h.EndShown, h.Attempted, h.RequestSeen)
    assert [at for at in played.times(by_the_app) if 5 < at < 65] == []
    assert (played.outcomes, played["requests"]) == ([outcome], requests)


def test_timers_stop_with_the_app():
    played = one_device(
        fault("suspend", "2s", "1m", 'connections = "kept"'), base="poll", own="reconcile = false"
    )
    assert played.times(h.RequestSeen)[1:] == pytest.approx([0.35, 65.55], abs=0.01)


@pytest.mark.parametrize("kind", ["suspend", "kill"])
def test_a_tap_waits_for_the_app_to_be_back(kind):
    assert one_device(fault(kind, "0s", "10s")).times(h.Tapped) == [10]


def test_a_killed_app_has_no_last_word_and_its_connections_close():
    played = one_device(fault("kill", "5s", "6h"), duration="7h")
    assert played.times(h.ConnectionClosed)[0] == pytest.approx(5.05, abs=0.01)
    assert [a.result for a in played.of(h.Attempted)] == ["ok", "app killed", "ok"]
    assert played.times(h.EndShown) == [pytest.approx(6 * 3600 + 5.3, abs=0.01)]


def test_a_kill_inside_a_suspension_relaunches_only_when_both_are_over():
    played = one_device(fault("suspend", "5s", "1m") + fault("kill", "10s", "5s"))
    assert played.times(h.EndShown) == [pytest.approx(65.3, abs=0.01)]


@pytest.mark.parametrize("base", ["default", "long-poll", "websocket", "sync"])
def test_an_outage_cuts_what_is_open_and_jobs_go_on(base):
    played = one_device(fault("outage", "5s", "30s"), base=base)
    assert failures(played)[0][0] == pytest.approx(5.05, abs=0.01)
    assert {r.refused_with for r in played.of(h.RequestSeen) if 5 < r.at < 35} == {502}
    assert played.times(h.JobEnded) == [pytest.approx(20.25, abs=0.01)]
    assert (played.outcomes, played["duplicate_jobs"]) == (["shown"], 0)


@pytest.mark.parametrize("base", ["default", "long-poll", "websocket", "sync"])
def test_a_restart_stops_the_work_and_keeps_what_was_stored(base):
    played = one_device(fault("restart", "5s", "30s") + fault("restart", "9s"), base=base)
    assert [at for at in played.times(h.JobProgressed) if 5 < at < 35] == []
    assert len(played.of(h.JobProgressed)) == 10
    assert 50 < played.times(h.JobEnded)[0] < 52.1
    assert (played.outcomes, played["duplicate_jobs"]) == (["shown"], 0)
    assert {answer.status for answer in played.of(h.SubmitAnswered)} <= {200, 202}


@pytest.mark.parametrize(("after", "at"), [("tap", 9), ("accepted", 9.3)])
def test_after_counts_from_the_devices_own_moment(after, at):
    played = one_device(fault("handover", "2s", more=f'after = "{after}"'), devices='start = "7s"')
    assert played.times(h.FaultBegan) == [pytest.approx(at, abs=0.01)]


def test_share_picks_that_many_victims():
    text = 'duration = "2m"\n[devices]\ncount = 10\n' + fault(
        "nat-drop", "2s", more='share = "30%"'
    )
    played = play(text, "as-advised")
    missed = {o.device for o in played.run.operations if o.outcome == "missed"}
    assert missed == {began.device for began in played.of(h.FaultBegan)}
    assert len(missed) == 3


def test_a_fault_that_meets_nothing_makes_the_run_inconclusive():
    assert one_device(fault("nat-drop", "1m")).run.verdict == "inconclusive"


@pytest.mark.parametrize("strategy", ["default", "long-poll", "websocket"])
def test_of_two_faults_at_one_instant_the_later_in_the_file_wins_on_every_device(strategy):
    both = "".join(fault("network", "1s", more=f'rtt = "{rtt}"') for rtt in ("2s", "200ms"))
    played = play(f'duration = "1m"\n[devices]\ncount = 12\n{both}', strategy)
    assert [o.notice_s for o in played.run.operations] == pytest.approx([0.1] * 12, abs=0.01)


def test_a_slow_spell_ends_when_it_ends():
    dip = fault("network", "1s", "2s", 'bandwidth = "1 kbit/s"')
    text = 'duration = "2m"\ndevices.count = 1\njob.progress_events = 200\n'
    played = play(f'{text}[network]\nbandwidth = "10 Mbit/s"\n{dip}')
    assert played["notice_p50_s"] == pytest.approx(0.05, abs=0.01)


def test_a_very_slow_link_still_delivers():
    assert one_device('[network]\nbandwidth = "8 kbit/s"').outcomes == ["shown"]


def test_a_tap_that_had_to_wait_puts_off_the_later_ones():
    played = one_device(fault("suspend", "21s", "79s"), devices="operations = 3")
    assert played.times(h.Tapped) == [0, 100, 125]


def test_a_kill_at_the_instant_of_a_tap_finds_the_key_saved():
    assert one_device(fault("kill", "0s", more='after = "tap"')).outcomes == ["shown"]


def test_a_later_suspension_hides_neither_a_storm_nor_a_slow_recovery():
    text = 'duration = "15m"\ndevices.count = 10\njob.duration = "{}"\n' + fault(
        "outage", "5s", "1m"
    )
    away = fault("suspend", "2m", "10m", 'share = "10%"')
    assert play(text.format("5m") + away, "naive-poll")["storm_rate"] == pytest.approx(60, abs=1)
    assert play(text.format("9s") + away)["recovery_s"] > 5
    assert one_device(fault("suspend", "5s", "1m"))["storm_rate"] == 0


def test_a_fault_that_makes_the_app_give_up_at_once_has_met_its_operation():
    played = one_device(fault("handover", "5s"), base="sync", own="retries = 0")
    assert (played.outcomes, played.run.verdict) == (["wrong"], "none")


def test_a_job_that_replaces_a_forgotten_one_is_no_duplicate():
    played = one_device(fault("restart", "3s"), base="sync", own='server_flaws = "memory-only"')
    assert len(played.of(h.JobCreated)) == 2
    assert (played.outcomes, played["duplicate_jobs"]) == (["shown"], 0)
