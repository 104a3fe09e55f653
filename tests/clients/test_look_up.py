"""An app that has been away for long looks its job up before it submits again."""

import pytest

from chaoslab_reports.history import events as h
from lab_runs import fault, one_device

# When each fault lets the submit through, and keeps its answer from the app.
IN_BETWEEN = {"kill": "270ms", "suspend": "270ms", "offline": "220ms"}


def routes(played):
    return [each.route for each in played.of(h.Attempted)]


@pytest.mark.parametrize("away", IN_BETWEEN)
@pytest.mark.parametrize("base", ["default", "long-poll", "websocket", "poll", "sync"])
def test_a_job_is_found_after_its_key_has_expired(base, away):
    rest = '[server]\nkey_lifetime = "90m"\n' + fault(away, IN_BETWEEN[away], "2h")
    played = one_device(rest, base=base, duration="2h5m")
    assert (played.outcomes, played["duplicate_jobs"]) == (["shown"], 0)
    without = one_device(rest, base=base, duration="2h5m", own="lookup_after = false")
    assert without["duplicate_jobs"] == 1


def test_a_submit_that_never_arrived_is_made_after_the_look_up():
    played = one_device(fault("kill", "10ms", "2h"), duration="2h5m")
    assert routes(played)[:3] == ["submit", "lookup", "submit"]
    assert (played.outcomes, len(played.of(h.JobCreated))) == (["shown"], 1)


def test_a_recent_submit_is_simply_sent_again():
    assert "lookup" not in routes(one_device(fault("kill", IN_BETWEEN["kill"], "1m")))


def test_an_app_that_never_subscribes_asks_once_when_it_is_back():
    played = one_device(fault("suspend", "1s", "1m"), own='transport = "on-return"')
    assert (routes(played), played.outcomes) == (["submit", "status"], ["shown"])
