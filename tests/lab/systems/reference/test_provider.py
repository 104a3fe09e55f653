"""The provider retries, repeats, reorders and forges, and the server takes it all."""

from collections import Counter

import pytest

from chaoslab_reports.history import events as h
from lab_runs import fault, play


def provided(provider="", rest="", *, flaws="[]", devices=10, duration="3m"):
    text = f"""
        duration = "{duration}"
        devices.count = {devices}
        job = {{ duration = "10s", progress_events = 4, failure_rate = 0.5, run_by = "provider" }}
        strategies.tried.server_flaws = {flaws}
        [provider]
        {provider}
        {rest}
    """
    return play(text, "tried")


def test_reordered_and_repeated_webhooks_never_move_the_screen_backwards():
    played = provided('delay = "0s..9s"\nrepeat_rate = "50%"')
    deliveries = played.of(h.WebhookDelivered)
    last_word = {each.job: each.says for each in deliveries}
    assert "processing" in last_word.values()
    assert len(deliveries) > 10 * 5
    assert (played["shown"], played["duplicate_jobs"]) == (10, 0)
    for job in last_word:
        shown = [e.progress for e in played.of(h.ProgressShown) if e.job == job]
        assert shown == sorted(shown)


def test_a_webhook_that_finds_the_server_down_is_sent_again_on_schedule():
    played = provided(rest=fault("restart", "9.5s", "10s"), devices=1, duration="7m")
    ends = [e for e in played.of(h.WebhookDelivered) if e.says != "processing"]
    assert [each.result for each in ends] == ["no connection", "no connection", "204"]
    assert [round(each.at - ends[0].at) for each in ends] == [0, 5, 305]
    assert played.of(h.EndShown)[0].state == played.of(h.JobEnded)[0].state


def test_every_kind_of_forgery_is_refused_and_only_a_flawed_server_takes_them():
    def results(played):
        return Counter(each.result for each in played.of(h.WebhookDelivered) if each.forged)

    right = provided('forgery_rate = "100%"', devices=30)
    assert results(right).keys() == {"400", "401"}
    assert right["shown"] == 30
    flawed = provided('forgery_rate = "100%"', devices=30, flaws='"webhook-unverified"')
    assert results(flawed) == {"204": 30}
    assert flawed["wrong_outcome"] == 30


@pytest.mark.parametrize(
    ("flaws", "work", "executions"),
    [
        ("[]", "40s", 1),
        ('["webhook-work-before-ack"]', "14s", 1),  # answered in time
        ('["webhook-work-before-ack"]', "17s", 1),  # done before the retry at 20 s
        ('["webhook-work-before-ack"]', "25s", 2),
        ('["webhook-work-before-ack", "webhook-work-per-delivery"]', "17s", 2),
    ],
)
def test_how_often_slow_work_runs(flaws, work, executions):
    played = provided(f'work = "{work}"', flaws=flaws, devices=1)
    assert played.run.operations[0].jobs_created == executions


def test_a_server_that_tells_only_open_streams_serves_an_app_that_stays():
    assert provided(flaws='"webhook-to-streams-only"')["shown"] == 10
