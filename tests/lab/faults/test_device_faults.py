"""A NAT that resets, a handover that is not announced, and a hidden tab, on both protocols."""

import pytest

from chaoslab.config.errors import ConfigError
from chaoslab.features.hunt import shrink
from chaoslab.features.hunt.trial import try_schedule
from chaoslab.scenario.load import parse
from chaoslab_reports.analysis.timeline import timeline_of
from chaoslab_reports.history import events as h
from chaoslab_reports.render.sentences.timeline import explanation
from lab_runs import fault, one_device, play
from link_bench import Bench, BenchWithRelay

RESET = fault("nat-drop", "5s", more='reply = "reset"')
both_protocols = pytest.mark.parametrize("http", ["1.1", "2"])


def over(http):
    return f'[network]\nhttp = "{http}"\n'


def unannounced(at):
    return fault("handover", at, more="announced = false")


def failures(played):
    return [(attempt.at, attempt.result) for attempt in played.of(h.Attempted) if not attempt.ok]


@pytest.mark.parametrize("make", [Bench, BenchWithRelay])
def test_a_nat_resets_only_what_the_device_sends_and_the_server_is_not_told(make):
    bench = make(relayed=make is BenchWithRelay).connect().run(1)
    bench.link.silence_connections(resets=True)
    bench.to_app.feed(b"news")
    assert (bench.run(9).app.data, bench.app.error) == (b"", None)
    bench.to_server.feed(b"hello?")
    assert isinstance(bench.run(5).app.error, ConnectionResetError)
    assert bench.app.error_at == pytest.approx(10.1, abs=0.01)
    assert (bench.server.data, bench.server.error, bench.server.closed_at) == (b"", None, None)


@pytest.mark.parametrize("make", [Bench, BenchWithRelay])
def test_an_ack_that_left_before_the_drop_draws_no_reset_on_either_engine(make):
    bench = make(relayed=make is BenchWithRelay).connect().run(1)
    bench.to_app.feed(b"news")
    bench.run(0.07).link.silence_connections(resets=True)
    assert (bench.run(9).app.data, bench.app.error) == (b"news", None)


@pytest.mark.parametrize("order", [(True, False), (False, True)])
def test_no_reset_comes_through_a_black_hole(order):
    bench = Bench().connect().run(1)
    for resets in order:
        bench.link.silence_connections(resets=resets)
    bench.to_server.feed(b"hello?")
    assert bench.run(60).app.error is None


@both_protocols
def test_a_silent_stream_learns_of_the_reset_only_by_a_keep_alive(http):
    assert failures(one_device(over(http) + RESET, base="as-advised")) == []
    page = one_device(over(http) + RESET, base="as-advised", kind="web")
    last_heard = max(at for at in page.times(h.ProgressShown) if at < 5)
    assert failures(page) == [(pytest.approx(last_heard + 45.1, abs=0.1), "connection reset")]
    assert page.outcomes == ["shown"]


def test_a_ping_draws_the_reset():
    played = one_device(over("2") + RESET, own='ping = "10s"')
    assert failures(played) == [(pytest.approx(10.3, abs=0.1), "connection reset")]


def test_with_a_reset_a_watchdog_is_enough_on_http_2():
    assert one_device(over("2") + RESET, base="watchdog-only").outcomes == ["shown"]
    silent = over("2") + fault("nat-drop", "5s")
    assert one_device(silent, base="watchdog-only").outcomes == ["missed"]


@both_protocols
def test_an_unannounced_handover_tells_neither_end(http):
    played = one_device(over(http) + unannounced("5s"), base="as-advised")
    assert failures(played) == []
    assert (played.outcomes, played["exposed"]) == (["missed"], 1)
    assert one_device(over(http) + unannounced("5s")).outcomes == ["shown"]


@both_protocols
def test_unlike_a_nat_drop_it_strands_a_connection_that_is_being_opened(http):
    assert failures(one_device(over(http) + fault("nat-drop", "20ms"))) == []
    played = one_device(over(http) + unannounced("20ms"))
    assert failures(played) == [(10, h.TIMED_OUT)]
    assert (played.outcomes, played["duplicate_jobs"]) == (["shown"], 0)


def test_nothing_leaves_from_the_old_address_so_no_nat_can_reset_it():
    def spent(faults):
        played = one_device(faults, base="as-advised", kind="web")
        return failures(played), played["bytes"]

    stranded = spent(unannounced("5s"))
    assert spent(unannounced("5s") + RESET) == stranded
    assert stranded[1] < spent(fault("nat-drop", "5s"))[1]  # whose keep-alives do leave


def hidden(at, lasts, rest="", **keys):
    return one_device(rest + fault("hidden-tab", at, lasts), kind="web", duration="5m", **keys)


@both_protocols
def test_a_hidden_page_polls_once_a_minute_and_at_once_when_it_is_visible(http):
    played = hidden("2s", "150s", over(http), base="poll", job="140s", own="reconcile = false")
    assert played.times(h.RequestSeen)[2:] == pytest.approx([62.05, 122.05, 152.05], abs=0.25)
    assert played["notice_p50_s"] == pytest.approx(0.1, abs=0.01)
    assert played["storm_rate"] == pytest.approx(2 / 2.5, abs=0.01)  # it does run meanwhile


@both_protocols
@pytest.mark.parametrize("base", ["default", "long-poll", "websocket", "sync"])
def test_a_hidden_page_still_gets_network_events(http, base):
    played = hidden("2s", "2m", over(http), base=base)
    assert played.times(h.EndShown)[0] - played.times(h.JobEnded)[0] < 0.2
    assert (played["notice_p50_s"], played["exposed"]) == (0, 1)


def test_the_watchdog_is_throttled_and_event_source_s_own_retry_is_not():
    watched = hidden("2s", "4m", fault("nat-drop", "5s"))
    assert failures(watched)[0] == (62, h.TIMED_OUT)
    left = hidden("2s", "4m", fault("handover", "5s"), base="as-advised")
    assert left.times(h.RequestSeen)[2] == pytest.approx(5 + 3.25, abs=0.01)


def test_the_browser_s_own_ping_is_not_throttled():
    def closed_at(rest):
        keys = {"kind": "web", "base": "naive", "devices": 'browser = "firefox"'}
        return failures(one_device(over("2") + fault("nat-drop", "5s") + rest, **keys))[0]

    assert closed_at(fault("hidden-tab", "1s", "170s")) == closed_at("")


def test_patience_waits_for_the_tab_and_the_page_is_told_when_it_is_visible():
    outage = fault("outage", "5s", "5s")  # which ends an EventSource for good
    told = hidden("2s", "3m", outage, base="as-advised")
    assert told.outcomes == ["shown"]
    assert told.times(h.EndShown) == [pytest.approx(182.3, abs=0.25)]
    assert hidden("2s", "3m", outage, base="naive").outcomes == ["missed"]


def test_nobody_taps_or_writes_in_a_hidden_tab_until_the_last_hiding_ends():
    late = hidden("0s", "10s", fault("hidden-tab", "5s", "10s"))
    assert (late.times(h.Tapped), late.run.verdict) == ([15], "inconclusive")
    sent = hidden("5s", "10s", '[messages]\nevery = "1s"\n').times(h.MessageSent)
    assert min(sent) < 5 < 15 < max(sent)
    assert [at for at in sent if 5 < at < 15] == []


def test_a_hidden_tab_s_share_is_of_the_web_devices():
    half = fault("hidden-tab", "2s", "10s", 'share = "50%"')
    played = play(f'duration = "1m"\ndevices.count = 12\n{half}')
    assert [o.kind for o in played.run.operations if o.exposed] == ["web"] * 3
    assert played.run.start.faults == ("hidden-tab at 2 s for 10 s on 50% of web devices",)


def test_a_hidden_tab_without_web_devices_is_refused():
    with pytest.raises(ConfigError, match=r'hits only web devices.*Set kind = "web"'):
        one_device(fault("hidden-tab", "2s"))


def test_shrinking_tries_no_schedule_that_is_refused(monkeypatch):
    faults = fault("hidden-tab", "1s", "9s") + fault("lost-response", "0s", "1s", 'share = "50%"')
    text = f'duration = "2m"\ncompare = "naive"\ndevices.count = 2\n{faults}'
    start = try_schedule(parse(text, "found"))
    tried = []

    def harmless(schedule, server):
        tried.append(try_schedule(schedule))
        return shrink.Trial(schedule)

    monkeypatch.setattr(shrink, "try_schedule", harmless)
    shrink.shrink(start)
    assert {trial.problem for trial in tried} == {""}


def test_explain_says_which_kind_of_drop_it_was():
    played = one_device(RESET)
    told = explanation(played.run, timeline_of(played.events, "d0-1"))
    assert "Fault: nat-drop at 5 s, next packet answered with a reset" in told


@both_protocols
def test_the_event_source_of_a_frozen_page_does_not_reconnect(http):
    cut = fault("stream-cap", "0s", "1s", 'cap = "4s"')
    frozen = fault("suspend", "5s", "20s", 'connections = "kept"')
    played = one_device(cut + frozen + over(http), kind="web", job="30s", base="as-advised")
    began = [attempt.started_at for attempt in played.of(h.Attempted)]
    assert failures(played)[0][0] < 5
    assert not [at for at in began + played.times(h.RequestSeen) if 5 < at < 25]
    assert played.outcomes == ["shown"]
