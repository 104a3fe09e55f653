"""HTTP errors, deploys, the stream cap and the captive portal: what they do, and to whom."""

import pytest
from msgspec.structs import replace

from chaoslab.config.errors import ConfigError
from chaoslab.engines.sim.engine import simulate
from chaoslab.features.safeguards import select_trials
from chaoslab.scenario.load import parse
from chaoslab_reports.analysis.safeguards import Sample
from chaoslab_reports.analysis.timeline import timeline_of
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history import events as h
from chaoslab_reports.render.sentences.timeline import explanation
from flawed_api import FlawedApi
from lab.systems.target.virtual_target import run_against
from lab_runs import fault, one_device, play

HTTP_2 = '[network]\nhttp = "2"\n'
NO_KEY = "idempotency_key = false"
both_protocols = pytest.mark.parametrize("http", ["", HTTP_2], ids=["http1", "http2"])


def failures(played):
    return [(each.route, each.result) for each in played.of(h.Attempted) if not each.ok]


def exposed_by_fault(played):
    return [effect.exposed for effect in played.run.fault_effects]


def explained(played):
    return explanation(played.run, timeline_of(played.events, "d0-1"))


@both_protocols
@pytest.mark.parametrize(("when", "jobs"), [("before", 1), ("after", 2)])
def test_an_error_comes_before_or_after_the_server_acts(http, when, jobs):
    keys = f'status = 429\nretry_after = "7s"\nwhen = "{when}"'
    played = one_device(fault("http-error", "0s", "1s", keys) + http, own=NO_KEY)
    assert failures(played) == [("submit", "429")]
    assert len(played.of(h.JobCreated)) == len(played.of(h.SubmitAnswered)) == jobs
    assert played.times(h.RequestSeen)[1] > 7
    assert (played["exposed"], played["duplicate_jobs"]) == (1, jobs - 1)
    said = "answers 429 itself" if when == "before" else "429 in place of the server, which has"
    assert said in explained(played)


@pytest.mark.parametrize("base", ["default", "websocket", "long-poll"])
def test_an_error_after_the_server_acts_takes_the_place_of_a_stream_too(base):
    played = one_device(fault("http-error", "280ms", "5s", 'when = "after"'), base=base)
    assert {result for _, result in failures(played)} == {"503"}
    assert (played.outcomes, played["exposed"]) == (["shown"], 1)


def test_errors_follow_their_rate_and_the_seed():
    text = 'duration = "20s"\ndevices.count = 5\njob.duration = "1m"\n'
    text += fault("http-error", "0s", more='rate = "20%"')
    text += '[strategies.fast]\nbase = "poll"\npoll_interval = "100ms"\nbackoff = "fixed"'
    first, again, other = (play(text, "fast", seed) for seed in (1, 1, 2))
    assert first.events == again.events

    def refused(played, device):
        return [bool(r.refused_with) for r in played.of(h.RequestSeen) if r.device == device]

    assert refused(other, 0)[:30] != refused(first, 0)[:30] != refused(first, 1)[:30]
    requests = first.of(h.RequestSeen)
    assert 0.13 < sum(bool(each.refused_with) for each in requests) / len(requests) < 0.27


@pytest.mark.parametrize(("rate", "outcome"), [("100%", "shown"), ("99.9%", "lost")])
def test_only_errors_on_every_answer_hold_the_persons_patience(rate, outcome):
    errors = fault("http-error", "0s", "2m", f'rate = "{rate}"')
    played = one_device(errors, duration="4m" if outcome == "shown" else "90s")
    assert played.outcomes == [outcome]
    assert played.of(h.FaultBegan)[0].cuts_off == (outcome == "shown")


def test_an_error_before_the_server_acts_is_a_refusal_to_an_app_that_gives_up():
    played = one_device(fault("http-error", "0s", "1s"), own="retries = 0")
    assert (played.outcomes, played["exposed"]) == (["refused"], 1)


@both_protocols
def test_a_target_has_its_duplicate_seen_and_is_not_taken_to_have_a_rate_limit(http):
    text = 'duration = "1m"\ndevices.count = 1\ndevices.start = "0s"\n'
    text += fault("http-error", "0s", "1s", 'status = 429\nretry_after = "2s"\nwhen = "after"')
    sound, keyless = (run_against(FlawedApi(flaw), text + http) for flaw in ("none", "no-key"))
    assert (sound.status, sound["exposed"], sound["duplicate_jobs"]) == (0, 1, 0)
    assert (keyless.status, keyless["duplicate_jobs"]) == (1, 1)
    assert not [each for each in keyless.events if isinstance(each, h.RateLimited)]


@pytest.mark.parametrize(
    "rest",
    [fault("deploy", "2s", more='drain = "0s"'), fault("captive-portal", "2s", "3s")],
    ids=["deploy", "captive-portal"],
)
def test_a_target_is_followed_through_a_cut(rest):
    text = 'duration = "1m"\ndevices.count = 2\ndevices.start = "0s"\n'
    tried = run_against(FlawedApi("none"), text + rest)
    assert (tried.status, tried["exposed"], tried["shown"]) == (0, 2, 2)


@pytest.mark.parametrize(
    ("kind", "key", "words"),
    [
        ("http-error", "status = 200", "408, 429, or 500 to 599"),
        ("http-error", "status = 409", "408, 429, or 500 to 599"),
        ("http-error", 'rate = "0%"', "would do nothing"),
        ("http-error", 'retry_after = "500ms"', "whole seconds"),
        ("http-error", 'when = "during"', '"before" or "after"'),
        ("http-error", 'share = "20%"', "every device at once"),
        ("deploy", 'for = "5s"', "as long as its `drain`"),
    ],
)
def test_a_value_that_makes_no_sense_is_refused(kind, key, words):
    with pytest.raises(ConfigError, match=words):
        parse('duration = "1m"\n' + fault(kind, "0s", more=key), "test")


@both_protocols
@pytest.mark.parametrize("base", ["default", "websocket"])
def test_a_deploy_lets_a_stream_go_on_until_its_drain_is_over(http, base):
    short = one_device(fault("deploy", "5s", more='drain = "4s"') + http, base=base)
    assert [each.at for each in short.of(h.Attempted) if not each.ok] == [pytest.approx(9.05, 0.01)]
    assert (short.times(h.FaultEnded), short.outcomes) == ([9], ["shown"])
    assert "(enacted by gateway)\n    5.000 s  gateway drains" in explained(short)
    assert "9.000 s  gateway cuts the request under way" in explained(short)
    long = one_device(fault("deploy", "5s") + http, base=base)
    assert (failures(long), long["exposed"], long["requests"]) == ([], 1, 2)
    assert max(long.times(h.ConnectionClosed)) < 21


@both_protocols
def test_a_deploy_moves_a_poller_to_a_new_connection_which_it_spares(http):
    played = one_device(fault("deploy", "3s", more='drain = "5s"') + http, base="poll")
    assert (failures(played), played["exposed"], played["connections"]) == ([], 1, 2)
    closed = played.times(h.ConnectionClosed)
    assert closed[0] == 3 < 20 < closed[1]


@both_protocols
@pytest.mark.parametrize(("base", "route"), [("default", "events"), ("websocket", "socket")])
def test_the_cap_cuts_a_stream_that_is_never_idle(http, base, route):
    played = one_device('[proxy]\nstream_cap = "12s"\n' + http, base=base)
    (cut,) = [each for each in played.of(h.Attempted) if not each.ok]
    assert (cut.route, played.outcomes) == (route, ["shown"])
    assert 12 < cut.at - cut.started_at < 12.4
    assert "has reached the stream cap" in explained(played)
    assert "after 12 s in all" in dict(played.run.start.assumptions)["Proxy"]


@both_protocols
def test_the_cap_gives_a_held_request_a_504(http):
    played = one_device('[proxy]\nstream_cap = "12s"\n' + http, base="sync")
    assert (failures(played), played.outcomes) == ([("submit", "504")], ["shown"])


@both_protocols
def test_the_cap_begins_when_a_long_upload_has_ended(http):
    text = 'duration = "15s"\ndevices.count = 1\njob.duration = "1m"\njob.upload = "1400 kB"\n'
    text += 'proxy.stream_cap = "500ms"\n' + (http or "[network]\n") + 'bandwidth = "2 Mbit/s"\n'
    played = play(text + '[strategies.held]\nbase = "sync"', "held")
    cut = played.of(h.Disrupted)[0]
    assert cut.at == pytest.approx(played.times(h.JobCreated)[0] + 0.5, abs=0.01)


def test_safeguards_knows_that_a_cap_cannot_meet_a_poller():
    specs = select_trials(["sse", "poll"], ["stream-cap"], devices=1, seed=1)
    runs = [assess(simulate(s)) for s in specs if s.scenario.faults and not s.trial.without]
    found = {
        (r.start.trial.transport, r.metrics["exposed"], r.verdict, Sample(r).is_sound) for r in runs
    }
    assert found == {("sse", 1, "none", True), ("poll", 0, "inconclusive", True)}


@both_protocols
@pytest.mark.parametrize("base", ["default", "websocket", "long-poll", "poll", "sync"])
def test_no_request_gets_past_a_captive_portal(http, base):
    played = one_device(fault("captive-portal", "3s", "90s") + http, base=base)
    assert not [at for at in played.times(h.RequestSeen) if 3 < at < 93]
    assert {"unreadable answer", "200"} & {result for _, result in failures(played)}
    assert (played.outcomes, played["exposed"], played["duplicate_jobs"]) == (["shown"], 1, 0)


def test_a_portal_lasts_until_the_last_of_two_is_over_and_its_page_is_no_lost_response():
    portals = fault("captive-portal", "0s", "60s") + fault("captive-portal", "0s", "5s")
    played = one_device(portals + fault("lost-response", "0s", "9s"))
    assert played.times(h.RequestSeen)[0] > 60
    assert exposed_by_fault(played) == [1, 1, 0]


@both_protocols
@pytest.mark.parametrize(
    ("faults", "exposed"),
    [
        (fault("http-error", "5s", "10s"), [0]),  # its stream was open already
        (fault("http-error", "0s", "1s", 'rate = "0.001%"'), [0]),
        (fault("outage", "0s", "5s") + fault("http-error", "0s", "4s"), [1, 0]),
        (fault("deploy", "0s"), [0]),
        (fault("deploy", "30s"), [0]),  # it closes the connection of a finished operation
        (fault("stream-cap", "0s", more='cap = "30s"'), [0]),
        (fault("stream-cap", "0s", more='cap = "8s"'), [1]),
        (fault("stream-cap", "0s", more='cap = "8s"') + '[proxy]\nstream_cap = "8s"\n', [0]),
        # The gateway still serves the stream that it cuts, but the app has left that.
        (fault("stream-cap", "0s", "1s", 'cap = "8s"') + fault("handover", "2s"), [0, 1]),
        (fault("captive-portal", "30s"), [0]),
    ],
    ids=lambda value: "" if isinstance(value, list) else " ".join(value.split('"')[1::2]),
)
def test_only_what_a_fault_really_did_counts(http, faults, exposed):
    played = one_device(faults + http)
    assert exposed_by_fault(played) == exposed
    assert played.run.verdict == ("none" if all(exposed) else "inconclusive")


@both_protocols
def test_an_error_exposes_its_own_operation_and_no_other_of_that_device(http):
    two = 'operations = 2\noverlap = true\nthink = "5s"'
    for at in ("5s", "5.1s" if http else "5.3s"):  # the second one's submit, and then its stream
        played = one_device(fault("http-error", at, "300ms") + http, devices=two)
        assert [each.exposed for each in played.run.operations] == [False, True]


def test_a_refusal_by_capacity_is_no_outages_but_in_a_history_that_cannot_tell():
    text = 'duration = "1m"\ndevices = { count = 2, start = "0s" }\nproxy.capacity = 1\n'
    text += 'job.duration = "5s"\n' + fault("outage", "0s", "300ms")
    played = play(text)
    assert [each.refused_with for each in played.of(h.RequestSeen)[:2]] == [502, 503]
    assert played["exposed"] == 1
    start, *rest = (each for each in played.events if not isinstance(each, h.Disrupted))
    assert assess([replace(start, attributes_refusals=False), *rest]).metrics["exposed"] == 2


def test_a_request_that_shows_no_operation_is_put_down_to_the_one_that_it_ended():
    two = 'operations = 2\noverlap = true\nthink = "5s"'
    played = one_device(
        fault("stream-cap", "5s", "1s", 'cap = "3s"'), base="websocket", devices=two
    )
    blind = [replace(e, operation=None) if type(e) is h.Disrupted else e for e in played.events]
    assert [each.exposed for each in assess(blind).operations] == [False, True]


@both_protocols
def test_a_backlog_brings_two_taps_to_the_server_at_one_microsecond(http):
    backlog = fault("backlog", "0s", "2.000123s")
    played = one_device(backlog + http, devices='tap_again_after = "1s"')
    assert played.times(h.RequestSeen)[:2] == [2.000123, 2.000123]
    assert (played.outcomes, played["exposed"], played["duplicate_jobs"]) == (["shown"], 1, 0)
    assert "queues a request" in explained(played)


@both_protocols
def test_a_backlog_drops_a_request_that_its_device_gave_up_and_waits_for_a_second_backlog(http):
    played = one_device(fault("backlog", "0s", "12s") + fault("backlog", "5s", "10s") + http)
    assert failures(played) == [("submit", h.TIMED_OUT)]
    assert [at for at in played.times(h.RequestSeen) if at <= 15] == [15]


def test_a_backlog_leaves_an_open_stream_alone():
    played = one_device(fault("backlog", "2s", "1m"))
    assert (played["notice_p50_s"], played["exposed"]) == (pytest.approx(0.05, abs=0.01), 0)
